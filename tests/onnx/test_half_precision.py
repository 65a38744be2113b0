"""float16 is storage: a value is rounded at a Cast and at an output, and nowhere else."""

import numpy as np
import pytest
from onnx import TensorProto
from small_models import floats, graph, integers, model, node, outputs_of

MODES = pytest.mark.parametrize(
    "flags", [(), ("--no-optimize",), ("--isa", "reference")], ids=["default", "plain", "reference"]
)


def halves(values):
    return np.array(values, np.float16)


def result(onnxrun, folder, nodes, inputs, weights, flags):
    return outputs_of(onnxrun, folder, model(nodes, inputs, "y", weights), inputs, *flags)["y"]


@MODES
@pytest.mark.parametrize(
    "between",
    [
        node("Identity", "square", "moved"),
        node("Transpose", "square", "moved"),
        node("Gather", "square order", "moved"),
        node("Pad", "square pads", "moved"),
        node("Concat", "square", "moved", axis=0),
        node("Cast", "square", "moved", to=TensorProto.FLOAT16),
    ],
    ids=lambda n: n.op_type,
)
def test_a_value_keeps_its_range_between_nodes(onnxrun, tmp_path, between, flags):
    x = halves([[300, 1e-4], [1e-4, 4000]])
    nodes = [node("Mul", "x x", "square"), between, node("Sqrt", "moved")]
    weights = {"order": integers(0, 1), "pads": integers(0, 0, 0, 0)}
    np.testing.assert_array_equal(result(onnxrun, tmp_path, nodes, {"x": x}, weights, flags), x)


@MODES
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_cast_rounds(onnxrun, tmp_path, is_constant, flags):
    x = np.array([1 + 2**-12, 1e5, 1e-9, 0.1], np.float32)
    nodes = [
        node("Cast", "w" if is_constant else "x", "half", to=TensorProto.FLOAT16),
        node("Neg", "half", "negative"),
        node("Cast", "negative", to=TensorProto.FLOAT),
    ]
    with np.errstate(over="ignore"):
        expected = -x.astype(np.float16).astype(np.float32)
    actual = result(onnxrun, tmp_path, nodes, {"x": x}, {"w": x}, flags)
    np.testing.assert_array_equal(actual, expected)


@MODES
def test_a_factor_below_the_range_holds_inside_a_loop(onnxrun, tmp_path, flags):
    x = np.full((2, 2), 1000, np.float16)
    body = graph(
        [node("Gemm", "a x", "next", alpha=1e-8), node("Identity", "go", "again")],
        {"i": np.array(0), "go": np.array(True), "a": x},
        "again next",
    )
    nodes = [node("Loop", "count _ x", body=body)]
    actual = result(onnxrun, tmp_path, nodes, {"x": x, "count": np.array(1)}, {}, flags)
    np.testing.assert_array_equal(actual, np.full((2, 2), 0.02, np.float16))


@MODES
@pytest.mark.parametrize("operator", ["Add", "MatMul", "Concat", "Where"])
def test_a_large_weight_reaches_any_reader(onnxrun, tmp_path, operator, flags):
    x, w = floats(3, 80, 80), floats(80, 80).astype(np.float16)
    wide = w.astype(np.float32).T
    reader, expected = {
        "Add": (node("Add", "x t"), x + wide),
        "MatMul": (node("MatMul", "t x"), wide @ x),
        "Concat": (node("Concat", "t t", axis=0), np.concatenate([wide, wide])),
        "Where": (node("Where", "keep x t"), np.where(x > 0, x, wide)),
    }[operator]
    nodes = [node("Cast", "w", "c", to=TensorProto.FLOAT), node("Transpose", "c", "t"), reader]
    actual = result(onnxrun, tmp_path, nodes, {"x": x, "keep": x > 0}, {"w": w}, flags)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
