"""Valid models of kinds that other engines have got wrong. Each name says which."""

from pathlib import Path

import pytest
from small_models import validate

CASES = sorted((Path(__file__).parent / "cases" / "field").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda c: c.name)
def test_case_gives_its_stored_outputs(onnxrun, case):
    report = validate(onnxrun, case)
    assert report["status"] == "pass", report["message"]
