"""Chooses the stored cases that a GPU must pass, and runs them there."""

import json
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# A few cases are megabytes of one operator, which the stand-ins would take minutes over.
LARGEST_CASE = 400_000
# For one process. A kernel that hangs must not take the other checks with it.
MOST_SECONDS = 240
# Each set's flags for `onnxrun validate`. A conformance case has tolerances of its own.
TOLERANCES = {
    "conformance": [],
    "gradients": ["--rtol", "1e-3", "--atol", "1e-4"],
    "field": ["--rtol", "1e-4", "--atol", "1e-5"],
    "exports": ["--rtol", "1e-4", "--atol", "1e-5"],
}
# These pass on the CPU and are known to fail on a GPU; docs/reference/cuda.md has the reason.
KNOWN_FAILURES = {"test_attention_4d_causal_fp16_expanded"}


def size_of(case: Path) -> int:
    return sum(path.stat().st_size for path in case.rglob("*") if path.is_file())


def validate(
    program: Path, cases: list[Path], flags: list[str], environment: Mapping[str, str] | None
) -> dict[str, Any]:
    command = [str(program), "validate", "--json", "--stats", *flags, *map(str, cases)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=MOST_SECONDS, check=False
    )
    if result.returncode not in (0, 1):
        raise RuntimeError(f"exit status {result.returncode}: {result.stderr.strip()}")
    return dict(json.loads(result.stdout))


def choose(program: Path, root: Path, conformance: Path) -> dict[str, list[Path]]:
    """The small cases of each set that pass on the CPU."""
    found = {
        "conformance": conformance.glob("*/*/"),
        "gradients": (root / "tests/onnx/cases/gradients").iterdir(),
        "field": (root / "tests/onnx/cases/field").iterdir(),
        "exports": (root / "tests/models/exports").iterdir(),
    }
    chosen = {}
    for name, folders in found.items():
        small = sorted(case for case in folders if size_of(case) <= LARGEST_CASE)
        reports = validate(program, small, TOLERANCES[name], None)["cases"]
        passing = {Path(report["name"]).name for report in reports if report["status"] == "pass"}
        chosen[name] = [case for case in small if case.name in passing - KNOWN_FAILURES]
    return chosen


def run_on_device(
    program: Path,
    name: str,
    cases: list[Path],
    jobs: int,
    environment: Mapping[str, str] | None = None,
) -> tuple[int, list[str], int]:
    """Returns the number that passed, a line for each failure, and the count of fallbacks."""
    flags = ["--device", "cuda", "--threads", "1", *TOLERANCES[name]]
    shares = [cases[first::jobs] for first in range(min(jobs, len(cases)))]
    with ThreadPoolExecutor(jobs) as pool:
        reports = list(pool.map(lambda share: validate(program, share, flags, environment), shares))
    failures = [
        f"{case['name']}: {case['status']}: {case['message']}"
        for report in reports
        for case in report["cases"]
        if case["status"] != "pass"
    ]
    passed = sum(report["passed"] for report in reports)
    return passed, failures, sum(report["stats"]["fallbacks"] for report in reports)
