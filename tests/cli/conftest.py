import dataclasses
import subprocess

import pytest
from cli_support import report, save_npy
from training_task import LABELS, LINE, X, classifier


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Each test makes its files under short relative names, as a user would."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def task(in_empty_folder):
    classifier()
    save_npy("x.npy", X)
    save_npy("y.npy", LABELS)


@pytest.fixture
def train(onnxrun, task):
    """Trains the task with more flags, and gives the report."""
    return lambda flags="": report(onnxrun(*LINE, *flags.split(), "--json"))


@pytest.fixture(scope="session")
def faulty(onnxrun, build_dir):
    """See planted_faults.c and heap_gauge.c."""
    subprocess.run(["make", "-s", "-C", build_dir, "tests/onnxrun-faulty"], check=True)
    return dataclasses.replace(onnxrun, path=build_dir / "tests/onnxrun-faulty")
