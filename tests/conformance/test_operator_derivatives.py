"""Checks both autodiff modes of every operator that `onnxrun ops` calls differentiable.

The official cases supply the models and their inputs. An operator counts as checked only by a model
that has no other operator, and in which finite differences resolved some derivative. One that has
no such case needs a model in EXTRA_MODELS.
"""

import json
from dataclasses import dataclass

import onnx
import pytest
from onnx import parser

# Their derivatives are zero wherever they exist.
STEP_FUNCTIONS = {"Ceil", "Floor", "Hardmax", "Round", "Sign"}

# The few larger cases differ from others only in size, and are slow in float64.
MOST_INPUT_BYTES = 1 << 16

# Refusals that are about a case's types or values, and are no fault of the engine.
NOTHING_TO_CHECK = (
    "no derivative to check",
    "no floating-point output",
    "no finite element",
    "finite differences are too coarse",
)

# Their inputs are made up.
EXTRA_MODELS = [
    "cast (float[5] x) => (double[5] y) { y = Cast <to = 11> (x) }",
    "cast_like (float[5] x) => (float16[5] y) <float16 z = {0}> { y = CastLike (x, z) }",
    "global_lp_pool (float[2,3,4] x) => (float[2,3,1] y) { y = GlobalLpPool <p = 3> (x) }",
    "trilu (float[2,3,4] x) => (float[2,3,4] y) { y = Trilu <upper = 0> (x) }",
    """max_roi_pool (float[1,2,4,5] x) => (float[1,2,2,2] y) <float[1,5] r = {0, 1, 0, 4, 2}> {
        y = MaxRoiPool <pooled_shape = [2, 2]> (x, r)
    }""",
    """branch (float[3] x) => (float[3] y) <bool c = {0}> {
        y = If (c) <then_branch = a () => (float[3] t) { t = Sin (x) },
                    else_branch = b () => (float[3] e) { e = Exp (x) }>
    }""",
]

# Gradient needs other nodes to differentiate, so only its own result is an output here.
GRADIENT_MODEL = """gradient (float[3] x) => (float[3] slope) {
    y = Sin (x)
    slope = ai.onnx.preview.training.Gradient <xs = ["x"], y = "y"> (x)
}"""


@dataclass
class Check:
    name: str
    operators: set
    status: int
    message: str
    report: dict

    @property
    def has_resolved(self):
        return self.status == 0 and self.report["resolved"] > 0


def operators_of(path):
    return {node.op_type for node in onnx.load(path).graph.node} - {"Constant"}


def run_check(onnxrun, path, operators, *flags):
    result = onnxrun("gradcheck", path, "--json", "--threads", 1, *flags, timeout=60)
    report = json.loads(result.stdout) if result.returncode in (0, 1) else {}
    name = f"{path.parent.name}/{path.name}"
    return Check(name, operators, result.returncode, result.stderr, report)


def official_checks(onnxrun, cases, known_failures):
    for path in sorted(cases.glob("*/*/model.onnx")):
        data = path.with_name("test_data_set_0")
        size = sum(file.stat().st_size for file in data.glob("input_*"))
        if path.parent.name not in known_failures and size <= MOST_INPUT_BYTES:
            yield run_check(onnxrun, path, operators_of(path), "--data", data)


def save_text(folder, text):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.preview.training" : 1]>'
    model = parser.parse_model(header + text)
    path = folder / f"{model.graph.name}.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def checks(onnxrun, cases, known_failures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extra")
    paths = [save_text(folder, text) for text in EXTRA_MODELS]
    return [
        *official_checks(onnxrun, cases, known_failures),
        *(run_check(onnxrun, path, operators_of(path), "--mode", "full") for path in paths),
        run_check(onnxrun, save_text(folder, GRADIENT_MODEL), {"Gradient"}, "--mode", "full"),
    ]


@pytest.fixture(scope="module")
def differentiable(onnxrun):
    table = json.loads(onnxrun("ops", "--json").stdout)["operators"]
    return {row["name"] for row in table if row["differentiable"]}


def test_no_derivative_disagrees_with_finite_differences(checks):
    assert not {check.name: check.report["failure"] for check in checks if check.status == 1}


def test_a_case_is_refused_only_when_it_has_nothing_to_check(checks):
    assert not {
        check.name: (check.status, check.message)
        for check in checks
        if check.status not in (0, 1)
        and not (check.status == 2 and any(cause in check.message for cause in NOTHING_TO_CHECK))
    }


def test_exactly_the_differentiable_operators_show_a_derivative(checks, differentiable):
    alone = (check for check in checks if len(check.operators) == 1 and check.has_resolved)
    shown = set().union(*(check.operators for check in alone))
    assert shown == differentiable - STEP_FUNCTIONS


@pytest.mark.parametrize("operator", sorted(STEP_FUNCTIONS))
def test_a_step_function_has_only_zero_derivatives(checks, operator):
    own = [check for check in checks if check.operators == {operator}]
    assert own
    for check in own:
        is_flat = check.status == 0 and check.report["resolved"] == 0
        assert is_flat or "no floating-point path" in check.message, check
