"""The Gradient operator: stored cases, what its attributes may name, and derivatives at kinks."""

from pathlib import Path

import numpy as np
import pytest
from small_models import (
    assert_gives,
    assert_refused,
    call,
    floats,
    function,
    gradient,
    graph,
    integers,
    model,
    node,
    save,
    validate,
)

CASES = Path(__file__).parents[1] / "cases" / "gradients"


@pytest.mark.parametrize("name", sorted(case.name for case in CASES.iterdir()))
def test_case_gives_its_stored_gradients(onnxrun, name):
    report = validate(onnxrun, CASES / name, rtol=1e-3, atol=1e-4)
    assert report["status"] == "pass", report["message"]


A, B, W = (floats(2, 3, seed=seed) for seed in range(3))
# y = sin(a * w) * b
CHAIN = [node("Mul", "a w", "h"), node("Sin", "h", "s"), node("Mul", "s b")]
COSINE = np.cos(A * W)
BRANCH = graph(
    [node("Mul", "a b", "p"), node("Mul", "p p", "q"), gradient("p", "q", "r")], outputs="r"
)

# The nodes that follow the chain, and what they give as d and e.
STRUCTURES = {
    "initializer": ([gradient("w", "y", "d", "a b")], [COSINE * A * B]),
    "intermediate": ([gradient("h b", "y", "d e")], [COSINE * B, np.sin(A * W)]),
    "at_another_point": ([gradient("h", "y", "d", "b", at="b a")], [np.cos(B) * A]),
    "at_equal_points": ([gradient("s b", "y", "d e", at="a a")], [A, A]),
    "unused": ([gradient("a b", "s", "d e")], [COSINE * W, 0 * B]),
    "held_by_zs": ([gradient("a", "y", "d", "h b")], [0 * A]),
    "output_left_out": ([gradient("a b", "y", "_ d")], [np.sin(A * W)]),
    "of_itself": ([gradient("a", "a", "d")], [np.ones_like(A)]),
    "two_functions": ([gradient("a", "h", "d"), gradient("a", "s", "e")], [W, COSINE * W]),
    "second_order": (
        [gradient("a", "y", "first", "b"), gradient("a b", "first", "d e")],
        [-np.sin(A * W) * W * W * B, COSINE * W],
    ),
    "through_a_function": ([call("Square", "a", "q"), gradient("a", "q", "d")], [2 * A]),
    "inside_a_branch": (
        [
            node("Constant", "", "one", value_int=1),
            node("Cast", "one", "yes", to=9),
            node("If", "yes", "d", then_branch=BRANCH, else_branch=BRANCH),
        ],
        [2 * A * B],
    ),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_gradient_of_the_named_function(onnxrun, tmp_path, name):
    nodes, expected = STRUCTURES[name]
    inputs = {"a": A, "b": B}
    square = function("Square", [node("Mul", "x x")])
    outputs = " ".join("de"[: len(expected)])
    proto = model(CHAIN + nodes, inputs, outputs, {"w": W}, functions=[square])
    assert_gives(onnxrun, tmp_path, proto, (inputs, expected))


def test_equal_initializers_are_separate_variables(onnxrun, tmp_path):
    nodes = [node("Mul", "x u", "p"), node("Add", "p v"), gradient("u v", "y", "d e", "x")]
    proto = model(nodes, {"x": A}, "d e", {"u": 0 * A, "v": 0 * A})
    assert_gives(onnxrun, tmp_path, proto, ({"x": A}, [A, np.ones_like(A)]))


def kink(operator, operands, expected, fixed=(), **attributes):
    """The gradients of a node's sum by its first inputs. `fixed` are the inputs after those."""
    inputs = {f"x{i}": np.array(operand, np.float32) for i, operand in enumerate(operands)}
    weights = {f"w{i}": np.asarray(weight) for i, weight in enumerate(fixed)}
    outputs = " ".join(f"d{i}" for i in range(len(inputs)))
    nodes = [
        node(operator, " ".join([*inputs, *weights]), **attributes),
        gradient(" ".join(inputs), "y", outputs),
    ]
    proto = model(nodes, inputs, outputs, weights, opset=20)
    return pytest.param(proto, inputs, [np.array(e, np.float32) for e in expected], id=operator)


NAN, INF = np.nan, np.inf
SELU_GAMMA, SELU_ALPHA = 1.0507010, 1.6732632
LABELS = integers(1, -100)
KINKS = [
    kink("Relu", [[-1, 0, 1]], [[0, 0, 1]]),
    kink("Abs", [[-1, 0, 1]], [[-1, 0, 1]]),
    kink("LeakyRelu", [[-1, 0, 1]], [[0.25, 0.25, 1]], alpha=0.25),
    kink("PRelu", [[-2, 0, 1], [0.25]], [[0.25, 0.25, 1], [-2]]),
    kink("Elu", [[0, 1]], [[0.5, 1]], alpha=0.5),
    kink("Selu", [[0, 1]], [[SELU_GAMMA * SELU_ALPHA, SELU_GAMMA]]),
    kink("HardSigmoid", [[-3, 0, 3]], [[0, 1 / 6, 0]], alpha=1 / 6),
    kink("HardSwish", [[-3, 0, 3]], [[0, 0.5, 1]]),
    kink("Shrink", [[-1, -0.5, 0.5, 1]], [[1, 0, 0, 1]], bias=0.25),
    kink("Clip", [[-1, 0, 3, 6, 7]], [[0, 0, 1, 0, 0]], np.float32([0, 6])),
    kink("Clip", [[-1, 0, 3, 6, 7, 8], 0, 6], [[0, 0, 1, 0, 0, 0], 2, 3]),
    kink("Max", [[1, 2], [1, 0]], [[0.5, 1], [0.5, 0]]),
    kink("Min", [[1, 2], [1, 0], [1]], [[1 / 3, 0], [1 / 3, 1], [1 / 3]]),
    kink("ReduceMax", [[2, 1, 2]], [[0.5, 0, 0.5]]),
    kink("ReduceProd", [[2, 0, 3]], [[0, 6, 0]]),
    kink("ReduceL1", [[0, -2]], [[0, -1]]),
    kink("ReduceL2", [[[0, 0], [3, 4]]], [[[0, 0], [0.6, 0.8]]], [integers(1)]),
    kink("ReduceLogSumExp", [[-INF, 1e4, 1e4]], [[0, 0.5, 0.5]]),
    kink("LpNormalization", [[[0, 0], [0, 2]]], [[[0, 0], [0.5, 0]]]),
    kink("LpPool", [[[[0, 0, 3, 4]]]], [[[[0, 0, 0.6, 0.8]]]], kernel_shape=[2], strides=[2]),
    kink("MeanVarianceNormalization", [[0, 0]], [[0, 0]], axes=[0]),
    kink("MaxPool", [[[[1, 1]]]], [[[[1, 0]]]], kernel_shape=[2]),
    kink(
        "GridSample",
        [[[[1, 2, 4]]], [[[-1], [0], [1]]]],
        [[[[1, 1, 1]]], [[[1], [2], [-4]]]],
        align_corners=1,
    ),
    kink(
        "GridSample",
        [[[[1, 2, 4]]], [[[-1], [0], [1]]]],
        [[[[1, 1, 1]]], [[[0], [2], [0]]]],
        align_corners=1,
        padding_mode="border",
    ),
    kink(
        "MaxRoiPool",
        [[[[[1, 1]]]]],
        [[[[[1, 0]]]]],
        [np.float32([[0, 0, 0, 1, 0]])],
        pooled_shape=[1, 1],
    ),
    kink("Pow", [[0, 0, 2], [2, 0, 3]], [[0, 0, 12], [0, 0, 8 * np.log(2)]]),
    kink(
        "SoftmaxCrossEntropyLoss",
        [[[1, 1], [NAN, -INF]]],
        [[[0.5, -0.5], [0, 0]]],
        [LABELS],
        ignore_index=-100,
    ),
    kink(
        "NegativeLogLikelihoodLoss",
        [[[1, 1], [NAN, -INF]]],
        [[[0, -1], [0, 0]]],
        [LABELS, np.float32([2, 3])],
        ignore_index=-100,
    ),
]


@pytest.mark.parametrize(("proto", "inputs", "expected"), KINKS)
def test_derivative_at_a_kink(onnxrun, tmp_path, proto, inputs, expected):
    assert_gives(onnxrun, tmp_path, proto, (inputs, expected))


@pytest.mark.parametrize("operator", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("output", ["y", "d"])
@pytest.mark.parametrize("label", [3, -1])
def test_a_label_out_of_range_is_an_error(onnxrun, tmp_path, operator, output, label):
    nodes = [node(operator, "x t", ignore_index=-100), gradient("x", "y", "d")]
    proto = model(nodes, {"x": A}, output, {"t": integers(-100, label)})
    assert_refused(onnxrun, save(tmp_path, proto), f"the label {label} is out of range")
