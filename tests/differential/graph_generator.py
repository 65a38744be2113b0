"""A seed gives a valid graph, and inputs of several sizes for it."""

import contextlib
from dataclasses import replace

import control_recipes  # noqa: F401
import operator_recipes  # noqa: F401
import pattern_recipes  # noqa: F401
from graph_builder import RECIPES, Builder, UnsuitableError
from graph_case import TRAINING
from onnx import helper


def with_gradient(b, case):
    """Of its last floating result, by each floating input that this depends on."""
    results = [x.name for x in b.values if x.name in case.outputs and x.dtype.kind == "f"]
    inputs = case.showing(results[-1:]).runs[0]
    xs = [name for name, array in inputs.items() if array.dtype.kind == "f"]
    if not xs:
        return case
    gradients = [f"by_{name}" for name in xs]
    node = helper.make_node("Gradient", xs, gradients, domain=TRAINING, xs=xs, y=results[-1])
    return replace(case, nodes=[*case.nodes, node], outputs=case.outputs + gradients)


def generate(seed):
    b = Builder(seed)
    wanted = b.between(2, 22)
    while len(b.nodes) < wanted:
        with contextlib.suppress(UnsuitableError):
            b.pick(RECIPES)(b)
    return with_gradient(b, b.case()) if not b.specials and b.chance(0.3) else b.case()
