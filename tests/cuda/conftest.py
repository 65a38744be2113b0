"""Fixtures that put the stand-ins of standins/ in the place of NVIDIA's libraries."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "bench/gpu"))


@pytest.fixture(scope="session")
def toolkit(build_dir):
    """The folder of the real libraries."""
    found = re.search(r'#define CUDA_LIBRARY_FOLDER "(.*)"', (build_dir / "config.h").read_text())
    if not found:
        pytest.skip("this build has no CUDA back end")
    return Path(found[1])


@pytest.fixture(scope="session")
def standins(toolkit, build_dir):
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    subprocess.run(["make", "-s", jobs, "-C", build_dir, "standins", "tests/unit-cuda"], check=True)
    return build_dir / "standins"


@pytest.fixture(scope="session")
def gpu_environment(standins, tmp_path_factory):
    """Every program that is compiled under this environment is kept in STANDIN_SOURCES."""
    return {
        "ONNXRUN_CUDA_PATH": str(standins),
        "ONNXRUN_CACHE_DIR": str(tmp_path_factory.mktemp("kernels")),
        "STANDIN_SOURCES": str(tmp_path_factory.mktemp("sources")),
    }


@pytest.fixture
def gpu(onnxrun, gpu_environment, tmp_path):
    """Runs a command with `--device cuda`. Its `events` are the lines that the stand-ins logged."""

    def run(*arguments, device="cuda", **settings):
        log = tmp_path / "events.log"
        log.write_text("")
        environment = gpu_environment | {"STANDIN_LOG": log} | settings
        environment = {name: str(value) for name, value in environment.items()}
        result = onnxrun(*arguments, "--device", device, env=environment)
        result.events = log.read_text().splitlines()
        return result

    return run
