"""Fixtures for the tests that drive what scripts/build made."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from write_cases import write_cases

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()

# `import onnxrun`, here and in any Python that a test starts, finds this build's package.
sys.path.insert(0, str(BUILD / "site-packages"))
os.environ["PYTHONPATH"] = str(BUILD / "site-packages")
os.environ.pop("ONNXRUN_LIBRARY", None)

# ONNX Runtime uploads telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The CUDA stand-ins compile each kernel with a C++ compiler."""
    for item in items:
        if "standins" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@dataclass(frozen=True)
class Program:
    path: Path

    def __call__(self, *arguments, env=None, timeout=300, **options):
        """Runs the program to its end, and returns a CompletedProcess with text output.

        `env` adds to the environment. Other options go to subprocess.run. The exit status is for
        the test to check.
        """
        defaults = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
            "errors": "backslashreplace",
        }
        return subprocess.run(
            [self.path, *map(str, arguments)],
            env=os.environ | (env or {}),
            timeout=timeout,
            check=False,
            **(defaults | options),
        )


@pytest.fixture(scope="session")
def root():
    """The top of the source tree."""
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def onnxrun(build_dir):
    """The built program: `onnxrun("inspect", model, "--json").stdout`."""
    path = build_dir / "onnxrun"
    if not path.exists():
        pytest.fail(f"{path} is missing; run scripts/build", pytrace=False)
    return Program(path)


@pytest.fixture(scope="session")
def cases(build_dir):
    """The folder of the official cases. Builds with sanitizers share the main build's."""
    folder = Path(os.environ.get("ONNXRUN_CASES", build_dir / "conformance"))
    write_cases(folder)
    return folder


@pytest.fixture(scope="session")
def is_sanitized(build_dir):
    return "define HAVE_SANITIZER" in (build_dir / "config.h").read_text()


@pytest.fixture(scope="session")
def known_failures():
    """The names of the official cases that do not pass."""
    listed = (ROOT / "tests" / "conformance" / "known_failures.txt").read_text()
    lines = (line.partition("#")[0].strip() for line in listed.splitlines())
    return {line for line in lines if line}
