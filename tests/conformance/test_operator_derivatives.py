"""Checks the JVP and the VJP of every operator that `onnxrun ops` calls differentiable.

The official cases supply the models and their inputs. An operator counts as checked only by a model
that has no other operator, and in which finite differences resolved some derivative. One that has
no such case needs a model in derivative_models/.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest
from onnx import parser

# Their derivatives are zero wherever they exist.
STEP_FUNCTIONS = {"Ceil", "Floor", "Hardmax", "Round", "Sign"}

# None of these both takes and gives tensors alone, so a model may have several.
ON_CONTAINERS = {"ConcatFromSequence", "Optional", "OptionalGetElement", "SplitToSequence"}
ON_CONTAINERS |= {f"Sequence{name}" for name in ("At", "Construct", "Erase", "Insert", "Map")}

# The few larger cases differ from others only in size, and are slow in float64.
MOST_INPUT_BYTES = 1 << 16

# Refusals that are about a case's types or values, and are no fault of the engine.
NOTHING_TO_CHECK = (
    "no derivative to check",
    "no floating-point output",
    "no finite element",
    "finite differences are too coarse",
)

# In ONNX's text form, with a blank line after each. Their inputs are made up. One that needs an
# old opset has its own header.
EXTRA_MODELS = [
    text
    for path in sorted(Path(__file__).with_name("derivative_models").glob("*.txt"))
    for text in path.read_text().split("\n\n")
]

# The inputs, any constants, and the node, for each operator that only ONNX Runtime defines.
QUANTIZED = "uint8[2,2] q = {1, 9, 4, 7}, uint8 z = {3}"
FUSED = [
    ("float[1,3,4] x, float[4,12] w, float[12] b", "", "Attention <num_heads = 2> (x, w, b)"),
    ("float[2,3] x, float[3] b", "", "BiasGelu (x, b)"),
    ("float s", QUANTIZED, "DequantizeLinear (q, s, z)"),
    (
        "float s, float[2] b",
        QUANTIZED + ", float[1,2] x = {1, 2}",
        "DynamicQuantizeMatMul (x, q, s, z, b)",
    ),
    (
        "float[3,4] w, float[2,4] p, float[4] g, float[4] b",
        "int32[1,2] i = {2, 0}",
        'EmbedLayerNormalization (i, "", w, p, "", g, b)',
    ),
    ("float[2,3] x, float[3] b", "", "FastGelu (x, b)"),
    ("float[1,2,4] x, float[2,2,3] w", "", 'FusedConv <activation = "Tanh"> (x, w)'),
    ("float[3,2] a, float[3,4] b", "", "FusedMatMul <transA = 1, alpha = 0.5> (a, b)"),
    ("float[5] x", "", "Gelu (x)"),
    (
        "float[1,2,8] x, float[1,1,1,2] k, float[1,1,1,2] v",
        "int32[1] last = {2}, int32 total = {3}",
        'GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (x, "", "", k, v, last, total)',
    ),
    ("float s, float[2] t", QUANTIZED, "MatMulIntegerToFloat (q, q, s, t)"),
    (
        "float[1,2,4] q, float[1,3,4] k, float[1,3,4] v",
        "",
        "MultiHeadAttention <num_heads = 2> (q, k, v)",
    ),
    ("float s, float[2] t", QUANTIZED, "QGemm (q, s, z, q, t, z)"),
    ("float[5] x", "", "QuickGelu (x)"),
    (
        "float[1,2,4] x, float[3,2] c, float[3,2] s",
        "int64[1] p = {1}",
        "RotaryEmbedding (x, p, c, s)",
    ),
    ("float[2,4] x, float[2,4] s, float[4] g", "", "SkipLayerNormalization (x, s, g)"),
    ("float[2,4] x, float[2,4] s, float[4] g", "", "SkipSimplifiedLayerNormalization (x, s, g)"),
]
EXTRA_MODELS += [
    f"{node.split()[0]} ({inputs}) => (y) <{constants}> {{ y = com.microsoft.{node} }}"
    for inputs, constants, node in FUSED
]
EXTRA_MODELS.append(
    "simplified (float[2,4] x, float[4] g) => (y) { y = SimplifiedLayerNormalization (x, g) }"
)

# Gradient needs other nodes to differentiate, so only its own result is an output here.
GRADIENT_MODEL = """gradient (float[3] x) => (float[3] dx) {
    y = Sin (x)
    dx = ai.onnx.preview.training.Gradient <xs = ["x"], y = "y"> (x)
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


def full_name(domain, name):
    """Only ONNX Runtime's domain repeats names."""
    return f"{domain}.{name}" if domain == "com.microsoft" else name


def operators_of(path):
    return {full_name(node.domain, node.op_type) for node in onnx.load(path).graph.node} - {
        "Constant"
    }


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
    opsets = '"" : 21, "ai.onnx.preview.training" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 5'
    header = f"<ir_version: 10, opset_import: [{opsets}]>"
    model = parser.parse_model(text if text.startswith("<") else header + text)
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
    return {full_name(row["domain"], row["name"]) for row in table if row["differentiable"]}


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
    alone = (c for c in checks if len(c.operators) == 1 or c.operators <= ON_CONTAINERS)
    shown = set().union(*(check.operators for check in alone if check.has_resolved))
    assert shown == differentiable - STEP_FUNCTIONS


@pytest.mark.parametrize("operator", sorted(STEP_FUNCTIONS))
def test_a_step_function_has_only_zero_derivatives(checks, operator):
    own = [check for check in checks if check.operators == {operator}]
    assert own
    for check in own:
        is_flat = check.status == 0 and check.report["resolved"] == 0
        assert is_flat or "no floating-point path" in check.message, check
