from pathlib import Path

import pytest
from write_cases import write_cases


@pytest.fixture(scope="session")
def known_failures():
    listed = Path(__file__).with_name("known_failures.txt").read_text()
    lines = (line.partition("#")[0].strip() for line in listed.splitlines())
    return {line for line in lines if line}


@pytest.fixture(scope="session")
def cases(build_dir):
    folder = build_dir / "conformance"
    write_cases(folder)
    return folder
