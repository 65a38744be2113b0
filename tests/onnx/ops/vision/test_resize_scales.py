"""Resize by a scale that does not give a whole length, or that arrives as data."""

import numpy as np
import pytest
from small_models import assert_gives, by_onnxruntime, floats, gradient, integers, model, node, save

X = {"x": floats(1, 2, 7, 9)}
CORNERS = {"coordinate_transformation_mode": "align_corners"}
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}


@pytest.mark.parametrize("transformation", [CORNERS, CROP], ids=["corners", "crop"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("size", [0.5, 0.25, 1.7, "not_larger", "not_smaller"])
def test_it_agrees_with_onnxruntime(onnxrun, tmp_path, transformation, mode, size):
    options = transformation | {"mode": mode, "axes": [2, 3]}
    weights = {"roi": np.float32([0.125, 0.25, 0.875, 1])}
    if isinstance(size, str):
        weights["sizes"] = integers(4, 4)
        resize = node("Resize", "x roi _ sizes", keep_aspect_ratio_policy=size, **options)
    else:
        weights["scales"] = np.float32([size, size])
        resize = node("Resize", "x roi scales", **options)
    proto = model([resize], X, weights=weights)
    assert_gives(onnxrun, tmp_path, proto, (X, by_onnxruntime(proto, X)))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_agrees_with_onnxruntime(onnxrun, tmp_path, mode):
    resize = node("Resize", "x _ scales", mode=mode, antialias=1, **CORNERS)
    proto = model([resize], X, weights={"scales": np.float32([1, 1, 0.5, 0.7])})
    assert_gives(onnxrun, tmp_path, proto, (X, by_onnxruntime(proto, X)))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_scale_that_changes_no_size_copies_the_input(onnxrun, tmp_path, mode):
    resize = node("Resize", "x _ scales", mode=mode, coordinate_transformation_mode="asymmetric")
    weights = {"scales": np.float32([1, 1, 1.125, 1.1])}
    proto = model([resize], X, weights=weights, shapes={"x": [1, 2, "height", "width"]})
    larger = {"x": floats(1, 2, 9, 13)}
    runs = (X, [X["x"]]), (larger, by_onnxruntime(proto, larger))
    assert_gives(onnxrun, tmp_path, proto, *runs, runs[0])


def test_the_gradient_goes_to_the_corners(onnxrun, tmp_path):
    inputs = {"x": np.arange(5, dtype=np.float32)}
    nodes = [node("Resize", "x _ half", mode="linear", **CORNERS), gradient("x", "y", "dx")]
    proto = model(nodes, inputs, "y dx", weights={"half": np.float32([0.5])})
    expected = [np.float32([0, 4]), np.float32([1, 0, 0, 0, 1])]
    assert_gives(onnxrun, tmp_path, proto, (inputs, expected))


def assert_needs_no_more_plans(onnxrun, folder, proto, feeds):
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    first = assert_gives(onnxrun, folder / "first", proto, runs[0])
    every = assert_gives(onnxrun, folder / "every", proto, *runs)
    assert every["compiles"] == first["compiles"]


@pytest.mark.parametrize(
    "options",
    [{"mode": "nearest"}, {"mode": "linear"}, {"mode": "cubic", "antialias": 1}],
    ids=lambda options: options["mode"],
)
def test_new_scales_need_no_new_plan(onnxrun, tmp_path, options):
    pairs = [(1.7, 0.55), (0.5, 2), (2.31, 1.45), (0.45, 0.83), (3, 1.25), (0.77, 4.1)]
    feeds = [X | {"scales": np.float32([1, 1, *pair])} for pair in pairs]
    proto = model([node("Resize", "x _ scales", **options)], feeds[0])
    assert_needs_no_more_plans(onnxrun, tmp_path, proto, feeds)


def test_a_new_region_needs_no_new_plan(onnxrun, tmp_path):
    feeds = [X | {"roi": np.float32([0, 0, t, -t, 1, 1, 0.9, 1 - t])} for t in (0.1, 0.23, 0.37)]
    resize = node("Resize", "x roi _ sizes", mode="linear", extrapolation_value=7.0, **CROP)
    proto = model([resize], feeds[0], weights={"sizes": integers(1, 2, 5, 6)})
    assert_needs_no_more_plans(onnxrun, tmp_path, proto, feeds)


def test_new_sizes_that_keep_the_aspect_ratio_need_no_new_plan(onnxrun, tmp_path):
    feeds = [X | {"sizes": integers(n, 40)} for n in (3, 5, 11, 20)]
    options = {"mode": "linear", "axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
    proto = model([node("Resize", "x _ _ sizes", **options)], feeds[0])
    assert_needs_no_more_plans(onnxrun, tmp_path, proto, feeds)


def test_scales_from_data_may_change_other_axes_or_none(onnxrun, tmp_path):
    rows = [(1, 1, 2, 2), (1, 1, 1, 1), (1, 1, 1.125, 1.1), (1, 2, 1, 0.5), (1, 1, 2, 2)]
    feeds = [X | {"scales": np.float32(row)} for row in rows]
    proto = model([node("Resize", "x _ scales")], feeds[0])
    assert_gives(onnxrun, tmp_path, proto, *[(feed, by_onnxruntime(proto, feed)) for feed in feeds])


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf])
def test_a_bad_scale_from_data_is_named(onnxrun, tmp_path, scale):
    scales = np.float32([1, 1, 2, scale])
    path = save(tmp_path, model([node("Resize", "x _ scales")], X | {"scales": scales}))
    np.save(tmp_path / "scales.npy", scales)
    result = onnxrun("run", path, "--random", "-i", f"scales={tmp_path / 'scales.npy'}")
    assert result.returncode != 0
    assert "a scale must be positive" in result.stderr
