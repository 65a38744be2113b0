"""The stand-ins for NVIDIA's libraries compute correctly, and catch each fault of misuse.c."""

import os
import re
import signal
import subprocess

import pytest

# The fault, and the line with which a stand-in ends the program.
VIOLATIONS = {
    "no-init": "cuDeviceGet: cuInit has not succeeded",
    "no-context": "cuStreamCreate: no context is current",
    "empty-allocation": "cuMemAlloc_v2: the size is zero",
    "host-read": "host: host code touched device memory",
    "copy-overrun": "cuMemcpyDtoH_v2: the source overruns",
    "copy-direction": "cuMemcpyHtoD_v2: the destination, .* is not device memory",
    "double-free": "cuMemFree_v2: .* is in no live allocation",
    "destroyed-stream": "cuStreamSynchronize: the stream was destroyed",
    "blocking-capture": "cuStreamBeginCapture_v2: the capture would make any use of the legacy",
    "upload-in-capture": "cuMemcpyHtoDAsync_v2: this thread is capturing",
    "wait-in-capture": "cuStreamSynchronize: this thread is capturing",
    "destroyed-graph": "cuGraphLaunch: the executable graph was destroyed",
    "host-pointer": "cuLaunchKernel: sum is given a host pointer, at byte 0",
    "overrun": "sum: a write fell past the end",
    "far-overrun": "sum: an access to .* no live allocation",
    "use-after-free": "sum: an access to .* no live allocation",
    "misaligned-access": "sum: a misaligned access",
    "large-block": "cuLaunchKernel: sum: a block of 257 threads",
    "unloaded-module": "cuLaunchKernel: the module was destroyed",
    "divergent-barrier": "sum: divergent barrier: .* thread 255 has ended",
    "divergent-shuffle": "sum: divergent shuffle: .* thread 255 waits elsewhere",
    "leading-dimension": "cublasLtMatmulAlgoGetHeuristic: the leading dimension of A",
    "attribute-size": "cublasLtMatmulDescSetAttribute: the attribute has 4 bytes",
    "misaligned-operand": "cublasLtMatmul: A, .* is not aligned to 256",
    "matmul-workspace": "cublasLtMatmul: the workspace has 4095 bytes",
    "matmul-overrun": "cublasLtMatmul: B overruns",
    "foreign-algorithm": "cublasLtMatmul: the algorithm was chosen for other descriptors",
    "misaligned-bias": "cublasLtMatmul: the bias, .* is not aligned to 256",
    "no-handle": "cudnnBackendFinalize: the graph was given no handle",
    "wrong-uid": "cudnnBackendExecute: the variant pack lacks tensor y",
    "uneven-pads": "cudnnBackendExecute: real engines get a filter's gradient wrong",
    "misaligned-tensor": "cudnnBackendExecute: tensor x, .* is not aligned to 16",
    "convolution-workspace": "cudnnBackendExecute: the workspace overruns",
}

# Faults that show as an error code or as wrong numbers, and the program's own complaint.
FAILURES = {
    "no-wait": "wrong copy",
    "unknown-option": "unrecognized option --quickly",
    "damaged-image": "CUDA_ERROR_INVALID_IMAGE",
    "other-architecture": "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "missing-barrier": "wrong sum",
    "tf32": "wrong matmul",
}


@pytest.fixture
def misuse(standins, tmp_path):
    path = standins / "misuse"
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("STANDIN_")}

    def run(case, **settings):
        return subprocess.run(
            [path, case],
            env=inherited | {f"STANDIN_{name.upper()}": str(settings[name]) for name in settings},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    return run


def test_every_case_has_an_expected_outcome(misuse):
    assert set(misuse("--list").stdout.split()) == {"none", *VIOLATIONS, *FAILURES}


@pytest.mark.parametrize(
    "settings", [{}, {"thread_order": "backward", "optimize": 1, "protection_keys": 0}]
)
def test_correct_use_gives_correct_numbers(misuse, settings):
    result = misuse("none", **settings)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("case", VIOLATIONS)
def test_a_violation_aborts_with_its_cause(misuse, case):
    result = misuse(case)
    assert result.returncode == -signal.SIGABRT
    assert re.fullmatch(f"stand-in: {VIOLATIONS[case]}.*\n", result.stderr)


@pytest.mark.parametrize("case", ["host-read", "far-overrun", "use-after-free"])
def test_memory_is_separate_without_protection_keys(misuse, case):
    assert re.match(f"stand-in: {VIOLATIONS[case]}", misuse(case, protection_keys=0).stderr)


@pytest.mark.parametrize("case", FAILURES)
def test_a_fault_shows_in_the_results(misuse, case):
    result = misuse(case)
    assert result.returncode == 1
    assert FAILURES[case] in result.stderr


@pytest.mark.parametrize(
    ("settings", "call"), [({"devices": 0}, "cuInit"), ({"memory": 100}, "cuMemAlloc")]
)
def test_a_lack_of_resources_is_an_error_code(misuse, settings, call):
    result = misuse("none", **settings)
    assert (result.returncode, result.stderr) == (1, f"misuse: {call} failed\n")


def test_events_are_logged_and_sources_saved(misuse, tmp_path):
    assert misuse("none", log="log", sources="sources").returncode == 0
    events = {" ".join(line.split()[:2]) for line in (tmp_path / "log").read_text().splitlines()}
    assert events >= {"allocate 16", "upload 16", "download 16", "free 16", "nvrtc", "launch sum"}
    assert "matmul CUBLAS_COMPUTE_32F" in events
    for direction in ("forward", "data", "filter"):
        assert events >= {f"plan {direction}", f"convolution {direction}"}
    [source] = (tmp_path / "sources").iterdir()
    assert source.read_text().startswith("namespace sum_space")


def test_the_cache_spares_a_second_compilation(misuse, tmp_path):
    assert misuse("missing-barrier", cache="cache").stderr == "misuse: wrong sum\n"
    [entry] = (tmp_path / "cache").iterdir()
    inode = entry.stat().st_ino
    assert misuse("missing-barrier", cache="cache").stderr == "misuse: wrong sum\n"
    assert entry.stat().st_ino == inode
