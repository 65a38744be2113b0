"""What a float32 matmul by a weight promises, whichever method the processor takes for each row."""

import numpy as np
import pytest
from small_models import model, node

import onnxrun

ROWS, DEPTH, COLUMNS = 96, 900, 256
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape)


def scales(count, decades):
    return 10 ** RANDOM.uniform(-decades, decades, count)


def with_outliers(x, share, size):
    return x * np.where(RANDOM.random(x.shape) < share, size, 1)


WEIGHTS = {
    "normal": normal(DEPTH, COLUMNS) / 30,
    "positive": abs(normal(DEPTH, COLUMNS)),
    "heavy-tailed": RANDOM.laplace(size=(DEPTH, COLUMNS)),
    "outliers": with_outliers(normal(DEPTH, COLUMNS), 1e-3, 20),
    "uneven-columns": normal(DEPTH, COLUMNS) * scales(COLUMNS, 0.55),
    "mixed-columns": normal(DEPTH, COLUMNS) * scales(COLUMNS, 6),
    "mixed-rows": normal(DEPTH, COLUMNS) * scales(DEPTH, 3)[:, None],
    "nearly-pruned": normal(DEPTH, COLUMNS) * (np.arange(DEPTH) % 14 > 0)[:, None],
    "uneven-rows": normal(DEPTH, COLUMNS) * np.where(np.arange(DEPTH) % 3, 1, 0.25)[:, None],
    "uneven-and-pruned": normal(DEPTH, COLUMNS)
    * scales(COLUMNS, 0.5)
    * (np.arange(DEPTH) % 25 > 0)[:, None],
    "triangular": np.tril(normal(DEPTH, COLUMNS)),
    "huge": normal(DEPTH, COLUMNS) * 1e20,
}


def multiply(rows, weight, **options):
    rows, weight = np.float32(rows), np.float32(weight)
    proto = model([node("MatMul", "x w")], {"x": rows}, weights={"w": weight})
    return onnxrun.Model(proto.SerializeToString(), **options).run({"x": rows})["y"]


def awkward_rows(weight):
    """The last kinds are large only where a column is small."""
    ranks = abs(weight[:, :ROWS].T).argsort(1).argsort(1)
    kinds = [
        normal(ROWS, DEPTH) * scales(ROWS, 14)[:, None],
        normal(ROWS, DEPTH) * scales(DEPTH, 1),
        np.maximum(normal(ROWS, DEPTH), 0),
        normal(ROWS, DEPTH) + 50,
        np.eye(ROWS, DEPTH),
        *(with_outliers(normal(ROWS, DEPTH), 2e-3, size) for size in (10, 30, 1e5)),
        *((ranks < share * DEPTH) * np.sign(normal(ROWS, DEPTH)) for share in (0.07, 0.3, 0.42)),
    ]
    for share, outlier in ((0.44, 60), (0.44, 80), (0.6, 115), (1, 190)):
        faint = (ranks < share * DEPTH) * RANDOM.uniform(1, 1.1, (ROWS, DEPTH))
        kinds.append(faint + (ranks == 0) * outlier)
    return np.concatenate(kinds)


@pytest.mark.parametrize("name", WEIGHTS)
def test_each_error_is_small_beside_the_sum_of_its_terms_magnitudes(name):
    weight = np.float64(np.float32(WEIGHTS[name]))
    rows = np.float64(np.float32(awkward_rows(weight)))
    errors = abs(multiply(rows, weight) - rows @ weight)
    assert (errors <= 1e-5 * (abs(rows) @ abs(weight))).all()


def test_zeros_infinities_and_nans_fall_where_they_should():
    rows, weight = normal(ROWS, DEPTH), WEIGHTS["normal"].copy()
    rows[3], rows[4, 7], rows[5, 800] = 0, np.inf, np.nan
    weight[11, 70], weight[850, 200] = -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.einsum("ik,kj->ij", rows, weight)
    result = multiply(rows, weight)
    np.testing.assert_allclose(result, expected, atol=1e-4)
    assert not result[3, np.isfinite(expected[3])].any()


def test_a_rows_bits_do_not_depend_on_its_neighbours():
    weight = WEIGHTS["normal"]
    rows = awkward_rows(weight)
    chosen = RANDOM.permutation(len(rows))[:ROWS]
    np.testing.assert_array_equal(multiply(rows[chosen], weight), multiply(rows, weight)[chosen])


# Not every processor's best kernels have i16, and the plain ones do.
each_isa = pytest.mark.parametrize("isa", ["auto", "plain"])


def distances(rows, weight, axis=None, **options):
    rows, weight = np.float64(np.float32(rows)), np.float64(np.float32(weight))
    exact = rows @ weight
    errors = multiply(rows, weight, **options) - exact
    return np.linalg.norm(errors, axis=axis) / np.linalg.norm(exact, axis=axis)


@each_isa
@pytest.mark.parametrize("name", ["normal", "positive", "heavy-tailed", "outliers"])
def test_i16_has_under_a_quarter_of_bfloat16s_error(name, isa):
    rows = normal(ROWS, DEPTH)
    rounded = distances(rows, WEIGHTS[name], precision="bf16", isa="plain")
    assert distances(rows, WEIGHTS[name], precision="i16", isa=isa) < rounded / 4


@each_isa
def test_i16_gives_each_row_and_column_its_own_scale(isa):
    rows = normal(ROWS, DEPTH) * np.logspace(-25, 30, ROWS)[:, None]
    assert distances(rows, WEIGHTS["normal"], 1, precision="i16", isa=isa).max() < 2e-3
    weight = WEIGHTS["mixed-columns"]
    assert distances(normal(ROWS, DEPTH), weight, 0, precision="i16", isa=isa).max() < 1e-3


@each_isa
@pytest.mark.parametrize("depth", [33, 1536, 16384])
def test_i16_sums_do_not_overflow_when_a_row_is_parallel_to_a_column(depth, isa):
    lines = np.concatenate([np.ones((32, depth)), np.eye(32, depth), normal(32, depth)])
    errors = multiply(-lines, lines.T, precision="i16", isa=isa).diagonal() / (lines**2).sum(1) + 1
    assert abs(errors).max() < 4e-3


@each_isa
def test_i16_keeps_zeros_and_never_makes_a_special_value_finite(isa):
    rows, weight = normal(ROWS, DEPTH), WEIGHTS["normal"].copy()
    rows[3], rows[4, 7], rows[5, 800] = 0, np.inf, np.nan
    weight[:, 9], weight[11, 70], weight[850, 200] = 0, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.einsum("ik,kj->ij", rows, weight)
    result = multiply(rows, weight, precision="i16", isa=isa)
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(expected))
    np.testing.assert_array_equal(result[expected == 0], 0)


@each_isa
def test_i16_leaves_a_filter_bank_in_float32(isa):
    bank = np.maximum(1 - abs(np.arange(257)[:, None] - np.linspace(2, 254, 64)) / 4, 0)
    powers = np.logspace(4, -6, 257) * RANDOM.uniform(1, 2, (ROWS, 257))
    result = multiply(powers, bank, precision="i16", isa=isa)
    np.testing.assert_allclose(result, powers @ bank, rtol=1e-5)
