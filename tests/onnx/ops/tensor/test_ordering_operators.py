"""CumSum, CumProd, TopK, NonZero and Compress: corners, derivatives, and how often they compile."""

import itertools

import numpy as np
import pytest
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    gradient,
    integers,
    model,
    node,
    outputs_of,
    save,
)

NAN, INF = np.nan, np.inf
DYNAMIC = {"x": ["batch", "length"]}


def accumulated(ufunc, x, exclusive, reverse):
    x = x[:, ::-1] if reverse else x
    if exclusive:
        x = np.insert(x, 0, ufunc.identity, axis=1)[:, :-1]
    y = ufunc.accumulate(x, axis=1, dtype=x.dtype)
    return y[:, ::-1] if reverse else y


@pytest.mark.parametrize(("operator", "ufunc"), [("CumSum", np.add), ("CumProd", np.multiply)])
@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product((0, 1), repeat=2)))
def test_cumulative_sums_and_products_have_one_plan(
    onnxrun, tmp_path, operator, ufunc, exclusive, reverse
):
    feeds = [{"x": floats(1 + length % 3, length)} for length in (6, 0, 1, 2, 70)]
    nodes = [node(operator, "x axis", exclusive=exclusive, reverse=reverse)]
    proto = model(nodes, feeds[0], "y", {"axis": np.array(-1, np.int32)}, DYNAMIC, opset=26)
    runs = [(feed, [accumulated(ufunc, feed["x"], exclusive, reverse)]) for feed in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


def test_a_cumulative_sum_of_integers_is_exact(onnxrun, tmp_path):
    feed = {"x": np.uint64([2**63, 1, 2**63, 5])}
    proto = model([node("CumSum", "x axis")], feed, "y", {"axis": np.array(0)})
    assert outputs_of(onnxrun, tmp_path, proto, feed)["y"].tolist() == [2**63, 2**63 + 1, 1, 6]


def test_the_gradient_of_a_cumulative_product_survives_zeros_and_underflow(onnxrun, tmp_path):
    feed = {"x": np.float32([[2, 0, 3, 4], [0, 5, 0, 7], [1e-30, 1e-30, 2, 1]])}
    nodes = [node("CumProd", "x axis"), gradient("x", "y", "dx")]
    proto = model(nodes, feed, "dx", {"axis": np.array(1)}, opset=26)
    expected = [[1, 32, 0, 0], [6, 0, 0, 0], [1, 5e-30, 0, 0]]
    np.testing.assert_allclose(outputs_of(onnxrun, tmp_path, proto, feed)["dx"], expected, 1e-6)


@pytest.mark.parametrize(
    ("largest", "order"), [(1, [1, 6, 4, 0, 7, 2, 3, 5]), (0, [5, 2, 3, 0, 7, 4, 1, 6])]
)
def test_top_k_keeps_ties_in_order_and_takes_nan_as_largest(onnxrun, tmp_path, largest, order):
    feed = {"x": np.float32([1, NAN, 0, -0.0, INF, -INF, -NAN, 1])}
    nodes = [node("TopK", "x k", "y i", largest=largest)]
    found = outputs_of(onnxrun, tmp_path, model(nodes, feed, "y i", {"k": integers(8)}), feed)
    assert found["i"].tolist() == order
    np.testing.assert_array_equal(found["y"], feed["x"][order])


@pytest.mark.parametrize("opset", [10, 11])
def test_top_k_has_one_plan_for_every_k(onnxrun, tmp_path, opset):
    sizes = [(9, 4), (9, 9), (1, 1), (5, 0), (300, 1), (300, 77), (1000, 1000)]
    feeds = [{"x": np.round(floats(1 + k % 3, n) * 3), "k": integers(k)} for n, k in sizes]
    proto = model([node("TopK", "x k", "y i")], feeds[0], "y i", shapes=DYNAMIC, opset=opset)
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    assert_only_the_first_run_compiles(onnxrun, tmp_path, proto, runs)


def test_top_k_sends_gradients_to_the_chosen(onnxrun, tmp_path):
    feed = {"x": np.float32([3, 1, 5, 3])}
    nodes = [node("TopK", "x k", "y i"), gradient("x", "y", "dx")]
    proto = model(nodes, feed, "dx", {"k": integers(2)})
    assert_gives(onnxrun, tmp_path, proto, (feed, [np.float32([1, 0, 1, 0])]))


def assert_only_the_first_run_compiles(onnxrun, folder, proto, runs):
    first = assert_gives(onnxrun, folder / "first", proto, runs[0])
    every = assert_gives(onnxrun, folder / "every", proto, *runs)
    assert (every["traces"], every["compiles"]) == (first["traces"], first["compiles"])


def sparse(rows, columns, count):
    """Has exactly `count` elements that are not zero."""
    x = floats(rows * columns)
    x[np.argsort(floats(x.size, seed=1))[count:]] = 0
    return x.reshape(rows, columns)


SPARSE = [sparse(*sizes) for sizes in [(3, 4, 5), (3, 4, 12), (2, 9, 0), (1, 1, 1), (30, 7, 99)]]


def test_non_zero_has_one_plan_for_every_count(onnxrun, tmp_path):
    proto = model([node("NonZero", "x")], {"x": SPARSE[0]}, shapes=DYNAMIC)
    runs = [({"x": x}, [np.array(np.nonzero(x))]) for x in [*SPARSE, floats(2, 0)]]
    assert_only_the_first_run_compiles(onnxrun, tmp_path, proto, runs)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.float32([-0.0, NAN, 1e-40, 0]), integers(1, 2)[None]),
        (np.array(3, np.int32), np.zeros((0, 1), np.int64)),
        (np.array(False), np.zeros((0, 0), np.int64)),
    ],
)
def test_non_zero_of_special_values_and_scalars(onnxrun, tmp_path, x, expected):
    proto = model([node("NonZero", "x")], {"x": x})
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [expected]))


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_compress_has_one_plan_for_every_count(onnxrun, tmp_path, axis):
    feeds = [{"x": floats(x.size + 1, x.size), "keep": x.ravel() != 0} for x in SPARSE]
    nodes = [node("Compress", "x keep", axis=axis)]
    proto = model(nodes, feeds[0], shapes=DYNAMIC | {"keep": ["count"]})
    runs = [(feed, [np.compress(feed["keep"], feed["x"], axis)]) for feed in feeds]
    assert_only_the_first_run_compiles(onnxrun, tmp_path, proto, runs)


@pytest.mark.parametrize(
    ("operator", "argument", "cause"),
    [
        ("CumSum", np.array(1), "axis 1"),
        ("CumSum", integers(0, 0), "a single value is needed"),
        ("TopK", integers(4), "cannot choose 4 of the 3 elements"),
        ("TopK", integers(-1), "cannot choose -1 of the 3 elements"),
        ("TopK", integers(1, 1), "expected at most 1 element"),
        ("Compress", integers(1, 0), "not bool"),
        ("Compress", np.array([[True]]), "must have rank 1"),
        ("Compress", np.array([True, False, False, True]), "out of range"),
    ],
)
def test_a_bad_argument_is_refused(onnxrun, tmp_path, operator, argument, cause):
    nodes = [node(operator, "x w", "y i" if operator == "TopK" else "y")]
    proto = model(nodes, {"x": floats(3)}, "y", {"w": argument})
    assert_refused(onnxrun, save(tmp_path, proto), operator, cause)
