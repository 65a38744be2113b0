"""How training moves the running statistics of a BatchNormalization."""

import numpy as np
import onnx
from onnx import numpy_helper
from small_models import call, floats, function, model, node, save

X = floats(3, 2, 2) * 2 + 1
WEIGHTS = {"s": floats(2), "b": floats(2, seed=1), "m": floats(2, seed=2), "v": floats(2) ** 2}


def train(onnxrun, folder, proto):
    path = save(folder, proto)
    np.save(folder / "x.npy", X)
    line = ["-i", folder / "x.npy", "-o", path, "--loss", "output", "--train-batch-norm"]
    return onnxrun("train", path, *line)


def test_a_layer_that_is_applied_twice_moves_them_twice(onnxrun, tmp_path):
    layer = function("Layer", [node("BatchNormalization", "x s b m v", momentum=0.75)], "x s b m v")
    nodes = [
        node("Identity", "m", "alias"),
        node("Add", "x x", "doubled"),
        call("Layer", "x s b alias v", "first"),
        call("Layer", "doubled s b m v", "second"),
        node("Mul", "first second"),
    ]
    result = train(onnxrun, tmp_path, model(nodes, {"x": X}, weights=WEIGHTS, functions=[layer]))
    assert result.returncode == 0, result.stderr
    mean, variance = WEIGHTS["m"], WEIGHTS["v"]
    for x in (X, 2 * X):
        mean = 0.75 * mean + 0.25 * x.mean((0, 2))
        variance = 0.75 * variance + 0.25 * x.var((0, 2), ddof=1)
    initializers = onnx.load(tmp_path / "model.onnx").graph.initializer
    saved = {tensor.name: numpy_helper.to_array(tensor) for tensor in initializers}
    np.testing.assert_allclose([saved["m"], saved["v"]], [mean, variance], rtol=1e-5)


def test_a_statistic_that_is_also_the_bias_is_refused(onnxrun, tmp_path):
    nodes = [node("Identity", "b", "alias"), node("BatchNormalization", "x s b alias v")]
    result = train(onnxrun, tmp_path, model(nodes, {"x": X}, weights=WEIGHTS))
    assert result.returncode == 2
    assert "the same tensor is the scale or the bias" in result.stderr
