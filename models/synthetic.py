"""Benchmark models that are made from a seed. Each function describes what it wrote."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from exporting import OPSET
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn import datasets, ensemble
from stored_cases import write_data_sets


def save_graph(graph: onnx.GraphProto, folder: Path) -> None:
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    onnx.save(model, folder / "model.onnx")


def write_single_operator(operator: str, attributes: dict[str, Any], folder: Path) -> str:
    shape = (1000, 1000)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in "xy")
    node = helper.make_node(operator, ["x"], ["y"], **attributes)
    save_graph(helper.make_graph([node], operator, [x], [y]), folder)
    # The range covers every piece of each activation, in an order that defeats branch prediction.
    write_data_sets(folder, [{"x": np.random.default_rng(0).normal(0, 2, shape).astype("f4")}])
    return f"one {operator} node"


def write_recurrent_layer(operator: str, gates: int, options: dict[str, Any], folder: Path) -> str:
    steps, batch, width = 100, 4, 256
    rng = np.random.default_rng(0)
    rows = gates * width
    shapes = {"w": (2, rows, width), "r": (2, rows, width), "b": (2, 2 * rows)}
    weights = [
        numpy_helper.from_array(rng.normal(0, width**-0.5, shape).astype("f4"), name)
        for name, shape in shapes.items()
    ]
    node = helper.make_node(
        operator, [*"xwrb"], ["y"], hidden_size=width, direction="bidirectional", **options
    )
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (steps, batch, width))
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (steps, 2, batch, width))
    save_graph(helper.make_graph([node], operator, [x], [y], weights), folder)
    write_data_sets(folder, [{"x": rng.normal(size=(steps, batch, width)).astype("f4")}])
    return f"one {operator} node"


def write_chain(node_count: int, folder: Path) -> str:
    """Residual layers of four nodes, each with weights of its own."""
    width = 16
    rng = np.random.default_rng(0)
    layers = node_count // 4
    nodes, weights = [], []
    for layer in range(layers):
        x, w, b, product, biased, branch = (f"{name}{layer}" for name in "xwbpsh")
        for name, shape in ((w, (width, width)), (b, (width,))):
            weights.append(numpy_helper.from_array(rng.normal(0, 0.002, shape).astype("f4"), name))
        nodes += [
            helper.make_node("MatMul", [x, w], [product]),
            helper.make_node("Add", [product, b], [biased]),
            helper.make_node("Tanh", [biased], [branch]),
            helper.make_node("Add", [x, branch], [f"x{layer + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{layer}", onnx.TensorProto.FLOAT, (1, width))
        for layer in (0, layers)
    )
    save_graph(helper.make_graph(nodes, "chain", [first], [last], weights), folder)
    write_data_sets(folder, [{"x0": rng.normal(size=(1, width)).astype("f4")}])
    return f"{len(nodes)} nodes"


def write_attention(length: int, folder: Path) -> str:
    """Eight heads of 64, spelt out as exporters do."""
    shape = (1, 8, length, 64)
    nodes = [
        helper.make_node("Transpose", ["k"], ["columns"], perm=[0, 1, 3, 2]),
        helper.make_node("MatMul", ["q", "columns"], ["products"]),
        helper.make_node("Mul", ["products", "scale"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    *inputs, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in "qkvy")
    scale = numpy_helper.from_array(np.array(shape[-1] ** -0.5, "f4"), "scale")
    save_graph(helper.make_graph(nodes, "attention", inputs, [y], [scale]), folder)
    rng = np.random.default_rng(0)
    write_data_sets(folder, [{name: rng.normal(size=shape).astype("f4") for name in "qkv"}])
    return f"attention over {length} tokens"


def write_small_cnn(dtype: type[np.floating[Any]], folder: Path) -> str:
    """Three blocks of convolution, ReLU and pooling, and a layer for ten classes."""
    rng = np.random.default_rng(0)
    widths = (3, 32, 64, 128)
    nodes = []
    shapes: dict[str, tuple[int, ...]] = {"w": (10, widths[-1]), "b": (10,)}
    for block, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        x, w, b, convolved, active = (f"{name}{block}" for name in "xwbca")
        shapes |= {w: (outputs, inputs, 3, 3), b: (outputs,)}
        nodes += [
            helper.make_node("Conv", [x, w, b], [convolved], pads=[1] * 4),
            helper.make_node("Relu", [convolved], [active]),
            helper.make_node(
                "MaxPool", [active], [f"x{block + 1}"], kernel_shape=[2, 2], strides=[2, 2]
            ),
        ]
    nodes += [
        helper.make_node("GlobalAveragePool", ["x3"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "w", "b"], ["logits"], transB=1),
    ]
    weights = [
        numpy_helper.from_array(rng.normal(0, 0.05, shape).astype(dtype), name)
        for name, shape in shapes.items()
    ]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    image = helper.make_tensor_value_info("x0", element, ("batch", 3, 32, 32))
    logits = helper.make_tensor_value_info("logits", element, ("batch", 10))
    save_graph(helper.make_graph(nodes, "cnn", [image], [logits], weights), folder)
    write_data_sets(folder, [{"x0": rng.normal(size=(16, 3, 32, 32)).astype(dtype)}])
    return f"{len(nodes)} nodes"


def write_forest(folder: Path) -> str:
    """Boosted regression trees, fitted by scikit-learn to the first of the rows that are timed."""
    rows, targets = datasets.make_friedman1(100_000, 30, noise=1, random_state=0)
    rows = rows.astype(np.float32)
    forest = ensemble.GradientBoostingRegressor(
        n_estimators=300, max_depth=6, max_features=0.3, random_state=0
    ).fit(rows[:5000], targets[:5000])
    ports = [("x", FloatTensorType([None, rows.shape[1]]))]
    onnx.save(to_onnx(forest, initial_types=ports, target_opset=OPSET), folder / "model.onnx")
    write_data_sets(folder, [{"x": rows}])
    return f"{sum(tree.tree_.node_count for tree in forest.estimators_.flat)} nodes"
