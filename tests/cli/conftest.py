import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Each test makes its files under short relative names, as a user would."""
    monkeypatch.chdir(tmp_path)
