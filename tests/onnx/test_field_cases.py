"""Valid models of kinds that other engines have got wrong. Each name says which."""

from pathlib import Path

import pytest
from small_models import validate

CASES = sorted((Path(__file__).parent / "cases" / "field").iterdir())
NEEDS_LOOP = "loop_zero_iterations"


@pytest.mark.parametrize("case", [c for c in CASES if c.name != NEEDS_LOOP], ids=lambda c: c.name)
def test_case_gives_its_stored_outputs(onnxrun, case):
    report = validate(onnxrun, case)
    assert report["status"] == "pass", report["message"]


def test_loop_is_reported_as_unsupported(onnxrun):
    (case,) = (c for c in CASES if c.name == NEEDS_LOOP)
    report = validate(onnxrun, case)
    assert report["status"] == "unsupported"
    assert "Loop" in report["message"]
