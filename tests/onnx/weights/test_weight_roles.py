"""Which constants are trained by default. The names say what is expected, and decide nothing."""

import json

import numpy as np
import pytest
from onnx import numpy_helper
from small_models import call, floats, function, graph, integers, model, node, save

X = {"x": floats(2, 4, 4), "ids": integers(0, 1, 2, 3)}
MATRIX, VECTOR, ONE, SCALAR = floats(4, 4), floats(4), floats(1), np.array(0.5, np.float32)
ZEROS = np.zeros((1, 4, 4), np.float32)
TRIANGLE = np.tri(4, dtype=np.float32)
ANGLES = np.float32(np.arange(4)[:, None] * [1, 0.1, 1, 0.1])
BRANCH = graph([node("MatMul", "x w", "b")], outputs="b", weights={"w": MATRIX})


def chain(*steps):
    """Each step is an operator and its inputs, among which "." is the step before."""
    nodes = []
    for index, step in enumerate(steps):
        operator, _, inputs = step.partition(" ")
        output = "y" if index == len(steps) - 1 else f"t{index}"
        nodes.append(node(operator, inputs.replace(".", f"t{index - 1}"), output))
    return nodes


# Weights that are learned have names that begin with "w".
CASES = {
    "through_identity": (chain("Identity w", "MatMul x ."), {"w": MATRIX}),
    "tied_and_transposed": (chain("Gather w ids", "Transpose w", "MatMul t0 ."), {"w": MATRIX}),
    "scaled_weight": (chain("Mul w c", "PRelu x ."), {"w": VECTOR, "c": SCALAR}),
    "one_element_bias": (chain("MatMul x w", "Add . w1"), {"w": floats(4, 1), "w1": 0 * ONE}),
    "one_slope": (chain("PRelu x w"), {"w": SCALAR}),
    "new_layer_scale": (chain("Mul x w", "Add . w1"), {"w": VECTOR**0, "w1": 0 * VECTOR}),
    "new_position_table": (chain("Add x w"), {"w": ZEROS}),
    "class_token": (chain("Shape x", "Expand w .", "Add x ."), {"w": floats(1, 1, 4)}),
    "new_bias_before_softmax": (chain("Add x w", "Softmax ."), {"w": 0 * VECTOR}),
    "attention_bias": (chain("Add x w", "Softmax ."), {"w": MATRIX}),
    "snake": (chain("Mul x w", "Sin ."), {"w": VECTOR}),
    "scalars": (chain("Add x c", "Mul . d", "Pow . e"), {"c": SCALAR, "d": ONE, "e": VECTOR}),
    "masks": (
        chain("Mul x c", "Add . d", "Add . e"),
        {"c": TRIANGLE, "d": np.where(TRIANGLE, 0, np.float32(-np.inf)), "e": TRIANGLE * -100},
    ),
    "open_mask": (chain("Add x c", "Softmax ."), {"c": ZEROS}),
    "fills": (chain("IsNaN x", "Where . c x", "Where t0 d ."), {"c": ZEROS, "d": ONE}),
    "image_statistics": (chain("Sub x c", "Div . d"), {"c": floats(4, 1), "d": floats(4, 1)}),
    "bounds_and_pads": (
        chain("Clip x c", "Pad . p d"),
        {"c": SCALAR, "p": integers(*[0] * 6), "d": SCALAR},
    ),
    "resize_scales": (chain("Resize x _ c"), {"c": np.float32([1, 2, 3])}),
    "rotary_frequencies": (chain("Mul x c", "Sin .", "Cos t0", "Add t1 ."), {"c": VECTOR}),
    "rotary_frequencies_by_einsum": (
        [node("Einsum", "x c", "a", equation="bij,k->bijk"), *chain("Sin a", "Cos a", "Add t0 .")],
        {"c": VECTOR},
    ),
    "einsum_layer": ([node("Einsum", "x w", equation="bij,k->bik")], {"w": ONE}),
    "quantization_scales": (
        chain("QuantizeLinear x c", "DequantizeLinear . c", "MatMul . w"),
        {"c": abs(VECTOR), "w": MATRIX},
    ),
    "rotary_tables": (
        chain("Gather c ids", "Mul x .", "Add . d"),
        {"c": np.cos(ANGLES), "d": np.sin(ANGLES)},
    ),
    "batch_norm": (
        chain("Identity c", "BatchNormalization x w w1 . d"),
        dict.fromkeys(["w", "w1", "c", "d"], VECTOR),
    ),
    "unused": (chain("Relu x"), {"c": MATRIX}),
    "constant_nodes": (
        [
            node("Constant", "", "w", value=numpy_helper.from_array(MATRIX)),
            node("Constant", "", "w1", value_floats=VECTOR.tolist()),
            node("Constant", "", "c", value_float=0.5),
            *chain("MatMul x w", "Add . w1", "Mul . c"),
        ],
        {},
    ),
    "in_a_branch": (
        [node("If", "on", then_branch=BRANCH, else_branch=graph([], outputs="x"))],
        {"on": np.array(True)},
    ),
    "through_a_function": ([call("Layer", "x w c")], {"w": ONE, "c": VECTOR}),
}
LAYER = function("Layer", chain("PRelu x a", "Pow . b"), "x a b")


@pytest.mark.parametrize("name", CASES)
def test_weights_are_told_from_other_constants(onnxrun, tmp_path, name):
    nodes, weights = CASES[name]
    path = save(tmp_path, model(nodes, X, weights=weights, functions=[LAYER]))
    result = onnxrun("train", path, "--list", "--json")
    assert result.returncode == 0, result.stderr
    found = {item["name"]: item["trained"] for item in json.loads(result.stdout)["parameters"]}
    assert found
    assert found.keys() >= {key for key, array in weights.items() if array.dtype == np.float32}
    assert found == {key: key.startswith("w") for key in found}
