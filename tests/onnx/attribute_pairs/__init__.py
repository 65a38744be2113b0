"""Pairs of nodes that differ in one attribute, for test_attribute_identity.py.

Each module of this package has a list PAIRS, and a dictionary WITHOUT_PAIR that gives a reason for
each (operator, attribute) that cannot change a result on its own. An operator of None is any.
"""

from dataclasses import dataclass, field

from onnx.reference import ReferenceEvaluator
from small_models import by_onnxruntime, model, node

FIXED_BY_SHAPES = "only one value suits the inputs' shapes"
RANDOM = "no oracle gives the same numbers; test_random_operators.py compares their statistics"
NAMES_TENSORS = "it names tensors of the graph; test_gradient_operator.py varies it"
PRECISION = "it sets the least precision of intermediate values, and no formula"
REFUSED = "it belongs to a mode that is refused"


def by_reference(proto, inputs):
    return ReferenceEvaluator(proto).run(None, inputs)


@dataclass
class Pair:
    """A node, and two values for one of its attributes."""

    operator: str
    attribute: str
    values: tuple
    inputs: list
    opset: int = 22
    others: dict = field(default_factory=dict)
    output_count: int = 1
    oracle: object = by_onnxruntime
    # In place of the oracle, where none runs the opset: (value, *inputs) -> the first output.
    formula: object = None

    @property
    def feeds(self):
        return {f"x{i}": array for i, array in enumerate(self.inputs) if array is not None}

    def outputs(self, prefix):
        return " ".join(f"{prefix}{index}" for index in range(self.output_count))

    def node(self, value, prefix):
        names = " ".join("_" if x is None else f"x{i}" for i, x in enumerate(self.inputs))
        attributes = self.others | {self.attribute: value}
        return node(self.operator, names, self.outputs(prefix), **attributes)

    def expected(self, value):
        if self.formula:
            return [self.formula(value, *self.inputs)]
        alone = model([self.node(value, "y")], self.feeds, self.outputs("y"), opset=self.opset)
        return self.oracle(alone, self.feeds)


def pairs(operator, inputs, varied, others=None, **options):
    return [
        Pair(operator, attribute, values, inputs, others=others or {}, **options)
        for attribute, values in varied.items()
    ]
