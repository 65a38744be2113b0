"""Fixtures for the tests of the Python package."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from onnx import parser

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()

# Such a library ends a process that did not start with the sanitizer's runtime.
MAKEFILE = BUILD / "Makefile"
if MAKEFILE.exists() and re.search(r"-fsanitize=\S*(address|thread)", MAKEFILE.read_text()):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def model_bytes():
    """Turns a graph in ONNX's text syntax into the bytes of a file."""

    def convert(graph):
        header = '<ir_version: 10, opset_import: ["" : 21, "example" : 1]>'
        return parser.parse_model(header + graph).SerializeToString()

    return convert


@pytest.fixture(scope="session")
def python():
    """Runs source text in a new interpreter. Keywords set variables, and None removes one."""

    def run(source, *arguments, **variables):
        environment = os.environ | variables
        return subprocess.run(
            [sys.executable, "-c", textwrap.dedent(source), *arguments],
            env={name: str(value) for name, value in environment.items() if value is not None},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    return run
