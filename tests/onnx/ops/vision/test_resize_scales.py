"""Resize by a scale that does not give a whole length."""

import numpy as np
import pytest
from small_models import assert_gives, by_onnxruntime, floats, gradient, integers, model, node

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
