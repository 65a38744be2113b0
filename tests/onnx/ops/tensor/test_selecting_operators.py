"""NonMaxSuppression, Unique, and the scatters that choose or multiply."""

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


def with_oracle(proto, feeds):
    return [(feed, by_onnxruntime(proto, feed)) for feed in feeds]


# ---- NonMaxSuppression ----

DYNAMIC_BOXES = {"boxes": ["batch", "count", 4], "scores": ["batch", "classes", "count"]}


def detections(batch, classes, count, seed=0):
    """Scores have one decimal, so that many tie."""
    boxes = abs(floats(batch, count, 4, seed=seed))
    return {"boxes": boxes, "scores": floats(batch, classes, count, seed=seed).round(1)}


def suppression(feed, inputs="most overlap lowest", most=20, overlap=0.3, **attributes):
    weights = {"most": integers(most), "overlap": np.float32([overlap]), "lowest": np.float32([0])}
    weights = {name: weights[name] for name in inputs.split() if name not in feed}
    nodes = [node("NonMaxSuppression", f"boxes scores {inputs}", **attributes)]
    return model(nodes, feed, "y", weights, DYNAMIC_BOXES)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    ("inputs", "most"),
    [
        ("", 0),
        ("most", 5),
        ("most overlap", -1),
        ("most overlap", 2**63 - 1),
        ("most overlap lowest", 20),
    ],
)
def test_suppression_has_two_plans_for_all_sizes(onnxrun, tmp_path, inputs, most, center_point_box):
    sizes = [(2, 3, 50), (1, 1, 1), (1, 2, 0), (1, 0, 4), (2, 30, 400)]
    feeds = [detections(*size) for size in sizes]
    proto = suppression(feeds[0], inputs, most, center_point_box=center_point_box)
    stats = assert_gives(onnxrun, tmp_path, proto, *with_oracle(proto, feeds))
    assert stats["traces"] == 1
    assert stats["compiles"] <= 2


def test_suppression_runs_once_though_its_count_ends_a_segment(onnxrun, tmp_path):
    path = save(tmp_path, suppression(detections(1, 2, 9)))
    plan = onnxrun("inspect", path, "--plan").stdout
    assert "segment 1" in plan
    assert plan.count("host (non_max_suppression)") == 1


def test_an_overlap_threshold_outside_its_range_fails_the_run(onnxrun, tmp_path):
    path = save(tmp_path, suppression(detections(1, 2, 9), overlap=1.5))
    assert_refused(onnxrun, path, "NonMaxSuppression", "between 0 and 1, but is 1.5")


def test_scores_for_other_boxes_are_refused(onnxrun, tmp_path):
    feed = {"boxes": floats(1, 3, 4), "scores": floats(1, 2, 5)}
    path = save(tmp_path, model([node("NonMaxSuppression", "boxes scores")], feed))
    assert_refused(onnxrun, path, "the boxes [1,3,4] and the scores [1,2,5]")


def test_counts_that_depend_on_data_stop_causing_traces(onnxrun, tmp_path):
    """Each count decides the sizes that the next operator sees, and each is 0 and 1 at times."""
    nodes = [
        node("NonMaxSuppression", "boxes scores most overlap lowest", "chosen"),
        node("GatherND", "scores chosen", "best"),
        node("Unique", "best", "levels _ _ counts"),
        node("Greater", "counts one", "repeats"),
        node("NonZero", "repeats", "places"),
        node("Gather", "levels places"),
    ]
    base = detections(1, 3, 40) | {"scores": floats(1, 3, 40).clip(-1, 1).round(1)}
    base["scores"][0, :, 0] = [2, 3, 3.5]
    feeds = [base | {"lowest": np.float32([lowest])} for lowest in np.arange(-1, 4, 0.1)]
    weights = {"most": integers(40), "overlap": np.float32([0.5]), "one": integers(1)}
    proto = model(nodes, feeds[0], "y chosen levels", weights)
    runs = with_oracle(proto, feeds)
    for index, axis in enumerate((1, 0, 0)):
        assert {outputs[index].shape[axis] for _, outputs in runs} > {0, 1, 2}
    stats = assert_gives(onnxrun, tmp_path, proto, *runs)
    assert (stats["traces"], stats["compiles"]) == (1, 4)


# ---- Unique ----

LISTS = "y firsts groups counts"


def by_numpy(x, axis, is_sorted):
    _, firsts, groups, counts = np.unique(x, True, True, True, axis=axis)
    order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
    firsts = firsts[order]
    return [np.take(x, firsts, axis), firsts, np.argsort(order)[groups.ravel()], counts[order]]


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_unique_has_two_plans_for_all_sizes(onnxrun, tmp_path, axis, is_sorted):
    sizes = [(9, 2, 1), (1, 1, 1), (2, 1, 70), (2, 33, 2), (0, 0, 0)]
    feeds = [{"x": np.sign(floats(*size)).astype(np.int8)} for size in sizes]
    attributes = {"sorted": is_sorted} | ({} if axis is None else {"axis": axis})
    proto = model([node("Unique", "x", LISTS, **attributes)], feeds[0], LISTS, shapes={"x": "abc"})
    runs = [(feed, by_numpy(feed["x"], axis, is_sorted)) for feed in feeds]
    stats = assert_gives(onnxrun, tmp_path, proto, *runs)
    assert (stats["traces"], stats["compiles"]) == (1, 2)


@pytest.mark.parametrize(
    "x",
    [
        np.float32([NAN, 0, -0.0, INF, -1, -INF, -NAN, 1e-45, -1]),
        np.float16([3, -2, 3]),
        np.uint64([2**63, 1, 2**64 - 1, 2**63 + 1, 2**63]),
        np.int64([2**62 + 1, -(2**63), 2**62, -1]),
        np.complex64([1 + 2j, 1 - 2j, -3 + 5j, 1 + 2j]),
        np.complex128([1j, -1j, 0, 1j]),
        np.array([True, False, True]),
        np.array(["b", "", "ab", "é", "a", "b", ""], object),
        np.array(7, np.int32),
    ],
    ids=lambda x: x.dtype.name,
)
def test_unique_orders_each_kind_of_element_as_numpy_does(onnxrun, tmp_path, x):
    proto = model([node("Unique", "x", LISTS)], {"x": x}, LISTS)
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_numpy(x, None, True)))


# ---- Scatters ----


def scatter_gradients(onnxrun, folder, reduction, x, places, updates):
    feed = {"x": np.float32(x), "u": np.float32(updates)}
    nodes = [node("ScatterElements", "x i u", reduction=reduction), gradient("x u", "y", "dx du")]
    proto = model(nodes, feed, "y dx du", {"i": integers(*places)})
    return [array.tolist() for array in outputs_of(onnxrun, folder, proto, feed).values()]


def test_a_scattered_product_has_its_gradients_at_zeros(onnxrun, tmp_path):
    found = scatter_gradients(
        onnxrun, tmp_path, "mul", [2, 0, 3, 5], [0, 0, 1, 2, 2], [0, 7, 4, 0, 0]
    )
    assert found == [[0, 0, 0, 5], [0, 4, 0, 1], [14, 0, 0, 0, 0]]


@pytest.mark.parametrize(("reduction", "sign"), [("max", 1), ("min", -1)])
def test_scattered_ties_share_with_the_old_element(onnxrun, tmp_path, reduction, sign):
    x, updates = sign * np.array([2, 0, 9]), sign * np.array([2, 1, 4, 4, 3])
    found = scatter_gradients(onnxrun, tmp_path, reduction, x, [0, 0, 1, 1, 2], updates)
    assert found == [[2 * sign, 4 * sign, 9 * sign], [0.5, 0, 1], [0.5, 0, 0.5, 0.5, 0]]


@pytest.mark.parametrize("reduction", ["max", "min"])
def test_a_scattered_nan_wins_and_stays(onnxrun, tmp_path, reduction):
    y, _, _ = scatter_gradients(onnxrun, tmp_path, reduction, [NAN, 1, 2], [0, 1, 1], [3, NAN, 3])
    np.testing.assert_equal(y, [NAN, NAN, 2])
