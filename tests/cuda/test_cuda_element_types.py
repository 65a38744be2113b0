"""Types other than float32. The official cases cover the casts."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

NUMBERS = np.arange(12).reshape(3, 4)
ARRAYS = {
    "string": NUMBERS.astype(str).astype(object),
    "complex64": (NUMBERS + 0.5j * NUMBERS).astype(np.complex64),
    "complex128": NUMBERS - 0.25j * NUMBERS,
}


def assert_gives(gpu, tmp_path, graph, x, y):
    onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    onnx.save_tensor(numpy_helper.from_array(x), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(y), data / "output_0.pb")
    result = gpu("validate", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ARRAYS)
def test_pairs_are_moved_whole(gpu, tmp_path, name):
    x = ARRAYS[name]
    weights = {"rows": np.int64([2, 0]), "places": np.int64([[0], [2]]), "keep": NUMBERS % 3 == 0}
    nodes = [
        helper.make_node("Gather", ["x", "rows"], ["gathered"]),
        helper.make_node("ScatterND", ["x", "places", "gathered"], ["flipped"]),
        helper.make_node("Where", ["keep", "x", "flipped"], ["chosen"]),
        helper.make_node("Concat", ["chosen", "x"], ["y"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, key) for key, array in weights.items()],
    )
    y = np.concatenate([np.where(weights["keep"], x, x[::-1]), x], axis=1)
    assert_gives(gpu, tmp_path, graph, x, y)


@pytest.mark.parametrize("depth", [64, 700])
def test_float16_sums_are_scaled_before_they_are_rounded(gpu, tmp_path, depth):
    x = np.random.default_rng(0).uniform(30, 50, (3, depth)).astype(np.float16)
    weight = np.ascontiguousarray(x.T)
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "w"], ["y"], alpha=2**-8)],
        "g",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT16, x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(weight, "w")],
    )
    sums = x.astype(np.float64) @ weight.astype(np.float64)
    assert sums.min() > np.finfo(np.float16).max
    assert_gives(gpu, tmp_path, graph, x, (sums * 2**-8).astype(np.float16))
