"""Runs the official ONNX backend cases through `onnxrun validate`.

known_failures.txt names one case a line, and `#` starts a comment. The list may only shrink: a
case that passes must leave it. No case may crash, listed or not.
"""

import json
from pathlib import Path

import pytest
from write_cases import SETS


def validate(onnxrun, folders):
    """Maps each case's name to its report. Halves a run that crashes, to find the culprits."""
    result = onnxrun("validate", "--json", *folders)
    if result.returncode in (0, 1) and result.stdout.rstrip().endswith("}"):
        return {Path(case["name"]).name: case for case in json.loads(result.stdout)["cases"]}
    assert result.returncode != 2, result.stderr
    if len(folders) == 1:
        return {folders[0].name: {"status": "crash", "exit status": result.returncode}}
    half = len(folders) // 2
    return validate(onnxrun, folders[:half]) | validate(onnxrun, folders[half:])


@pytest.fixture(scope="module", params=SETS)
def reports(request, onnxrun, cases):
    folders = sorted((cases / request.param).iterdir())
    assert folders
    reports = validate(onnxrun, folders)
    assert reports.keys() == {folder.name for folder in folders}
    return reports


def fail_if_any(what, lines):
    if lines:
        pytest.fail("\n".join([f"{len(lines)} {what}:", *lines]), pytrace=False)


def test_unlisted_cases_pass(reports, known_failures):
    failed = [
        f"{name}: {report}"
        for name, report in reports.items()
        if report["status"] != "pass" and name not in known_failures
    ]
    fail_if_any("failed", failed)


def test_listed_cases_still_fail(reports, known_failures):
    passed = [name for name, report in reports.items() if report["status"] == "pass"]
    fail_if_any("pass and must leave known_failures.txt", sorted(known_failures & set(passed)))


def test_no_case_crashes(reports):
    fail_if_any("crashed", [name for name in reports if reports[name]["status"] == "crash"])


def test_listed_cases_exist(cases, known_failures):
    names = [folder.name for name in SETS for folder in (cases / name).iterdir()]
    assert len(set(names)) == len(names), "a name alone no longer identifies a case"
    fail_if_any("are not cases", sorted(known_failures - set(names)))
