"""Models that are easy to get wrong or to refuse. Some are slightly lax, as real exports are."""

from pathlib import Path

import pytest
from small_models import validate

CASES = sorted((Path(__file__).parent / "cases" / "faults").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda c: c.name)
def test_one_loaded_model_gives_each_data_set_its_outputs(onnxrun, case):
    report = validate(onnxrun, case, rtol=1e-3, atol=1e-5)
    assert report["status"] == "pass", report["message"]
