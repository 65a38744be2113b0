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


def multiply(rows, weight):
    rows, weight = np.float32(rows), np.float32(weight)
    proto = model([node("MatMul", "x w")], {"x": rows}, weights={"w": weight})
    return onnxrun.Model(proto.SerializeToString()).run({"x": rows})["y"]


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
