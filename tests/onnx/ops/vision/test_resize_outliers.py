"""A NaN or an infinity reaches only the pixels whose antialiasing filter covers it."""

import numpy as np
import pytest
from small_models import floats, gradient, model, node, outputs_of


@pytest.mark.parametrize("isa", ["auto", "reference"])
@pytest.mark.parametrize("outlier", [np.nan, np.inf])
@pytest.mark.parametrize("scale", [0.75, 0.4])
def test_an_outlier_stays_under_its_filter(onnxrun, tmp_path, scale, outlier, isa):
    inputs = {"x": floats(1, 1, 20), "up": floats(1, 1, int(20 * scale))}
    inputs["x"][..., 10] = inputs["up"][..., 5] = outlier
    nodes = [
        node("Resize", "x _ scales", mode="linear", antialias=1),
        node("Mul", "y up", "z"),
        gradient("x", "z", "by_x", zs="up"),
    ]
    proto = model(nodes, inputs, "y by_x", {"scales": np.float32([1, 1, scale])})
    results = outputs_of(onnxrun, tmp_path, proto, inputs, "--isa", isa)

    centres = (np.arange(int(20 * scale)) + 0.5) / scale - 0.5
    covers = np.abs(centres[:, None] - np.arange(20)) * scale < 1
    for name, is_reached in (("y", covers[:, 10]), ("by_x", covers[5])):
        result = results[name].ravel()
        np.testing.assert_array_equal(~np.isfinite(result), is_reached)
        np.testing.assert_array_equal(result[is_reached], outlier)
