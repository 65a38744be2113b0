import pytest
from write_cases import write_cases


@pytest.fixture(scope="session")
def cases(build_dir):
    folder = build_dir / "conformance"
    write_cases(folder)
    return folder
