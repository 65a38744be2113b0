"""Real exports of tiny networks, made by models/tiny.py, against ONNX Runtime's outputs."""

import json
from pathlib import Path

import pytest

CASES = sorted(path.parent for path in Path(__file__).parent.glob("exports/*/model.onnx"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def test_each_architecture_comes_from_both_exporters():
    assert {case.name for case in CASES} >= {
        f"{architecture}-{exporter}"
        for architecture in ("bert", "gpt2", "llama", "mobilenetv3", "vit", "whisper")
        for exporter in ("dynamo", "torchscript")
    }


@each_case
def test_export_gives_its_stored_outputs(onnxrun, case):
    result = onnxrun("validate", case, "--rtol", "1e-4", "--atol", "1e-5")
    assert result.returncode == 0, result.stdout + result.stderr
    passed, failed = result.stdout.splitlines()[-1].split(", ")
    assert failed == "0 failed"
    assert passed != "0 passed"


@each_case
def test_export_has_the_right_derivatives_in_both_modes(onnxrun, case):
    result = onnxrun("gradcheck", case / "model.onnx", "--data", case / "test_data_set_0", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert report["resolved"] > 0
    assert report["compiles"] <= 4


@each_case
def test_export_holds_no_stack_trace(case):
    content = (case / "model.onnx").read_bytes()
    assert b"site-packages" not in content
    assert b'.py"' not in content
