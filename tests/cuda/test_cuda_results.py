"""The whole back end gives right results on the stand-ins, and NVRTC compiles all that it wrote."""

import ctypes
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import device_cases
import numpy as np
import onnx
import onnxruntime
import pytest

JOBS = len(os.sched_getaffinity(0))
TASK = Path(__file__).resolve().parents[1] / "models" / "training"
REFERENCES = json.loads((TASK / "pytorch.json").read_text())
LABELLED = [name for name in REFERENCES if "--loss" not in REFERENCES[name]["flags"]]
# The least that each set must offer, so that a fault on the CPU cannot empty this test.
MIN_CASES = {"conformance": 1800, "gradients": 15, "field": 19, "exports": 13}
# Neither library multiplies int32, so these take a plain kernel, which counts as a fallback.
INTEGER_MATMULS = {"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"}
# These may call the host, as may any operator of ai.onnx.ml and any on strings.
HOST_OPERATORS = {
    "ImageDecoder",
    "MelWeightMatrix",
    "NonMaxSuppression",
    "TfIdfVectorizer",
    "Unique",
}


@pytest.fixture(scope="module")
def kernel_runs(gpu_environment, build_dir, root):
    """With one multiprocessor a grid is 32 blocks, so most grid-stride loops repeat. That run also
    replays graphs, and its libraries refuse every epilogue."""

    def run(settings):
        environment = os.environ | gpu_environment | settings
        program = build_dir / "tests" / "unit-cuda"
        return subprocess.run(
            [program], cwd=root, env=environment, capture_output=True, text=True, check=False
        )

    backward = {"STANDIN_THREAD_ORDER": "backward", "STANDIN_MULTIPROCESSORS": "1"}
    backward |= {"STANDIN_EPILOGUES": "0", "ONNXRUN_CUDA_GRAPHS": "1"}
    with ThreadPoolExecutor(JOBS) as pool:
        return dict(zip(("forward", "backward"), pool.map(run, ({}, backward)), strict=True))


def graph_of(case):
    return onnx.load(case / "model.onnx", load_external_data=False).graph


def count_integer_matmuls(case):
    return sum(node.op_type in INTEGER_MATMULS for node in graph_of(case).node)


def cause_of_fallbacks(case):
    graph = graph_of(case)
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    if onnx.TensorProto.STRING in types or any(
        node.op_type in HOST_OPERATORS or node.domain == "ai.onnx.ml" for node in graph.node
    ):
        return "host"
    return "integers" if count_integer_matmuls(case) else None


@pytest.fixture(scope="module")
def chosen_cases(onnxrun, cases, root):
    """By the name of the set, and by why the model may have a fallback."""
    groups = {}
    for name, chosen in device_cases.choose(onnxrun.path, root, cases).items():
        for case in chosen:
            groups.setdefault((name, cause_of_fallbacks(case)), []).append(case)
    return groups


@pytest.fixture(scope="module")
def case_runs(onnxrun, gpu_environment, chosen_cases):
    """Backward, since a block that reads what an earlier one wrote gets away with it forward."""
    environment = os.environ | gpu_environment | {"STANDIN_THREAD_ORDER": "backward"}
    return {
        key: device_cases.run_on_device(onnxrun.path, key[0], cases, JOBS, environment)
        for key, cases in chosen_cases.items()
    }


@pytest.mark.parametrize("order", ["forward", "backward"])
def test_kernels_match_the_reference_in_either_order_of_threads(kernel_runs, order):
    result = kernel_runs[order]
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", MIN_CASES)
def test_cases_that_pass_on_the_cpu_pass_with_no_fallback(case_runs, name):
    passed, failures, fallbacks = case_runs[name, None]
    assert not failures, "\n".join(failures)
    assert passed >= MIN_CASES[name]
    assert fallbacks == 0


def test_each_integer_matmul_passes_with_one_fallback(chosen_cases, case_runs):
    assert len(chosen_cases["conformance", "integers"]) >= 12
    for key in (key for key in chosen_cases if key[1] == "integers"):
        _, failures, fallbacks = case_runs[key]
        assert not failures, "\n".join(failures)
        assert fallbacks == sum(map(count_integer_matmuls, chosen_cases[key]))


def test_cases_that_call_the_host_pass(chosen_cases, case_runs):
    assert len(chosen_cases["conformance", "host"]) >= 17
    for key in (key for key in chosen_cases if key[1] == "host"):
        _, failures, _ = case_runs[key]
        assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", LABELLED)
def test_twenty_training_steps_end_where_pytorchs_do(gpu, tmp_path, name):
    reference = REFERENCES[name]
    data = ("-i", TASK / "data.npz", "--target", f"{TASK / 'data.npz'}:target", "--no-shuffle")
    saved = tmp_path / "tuned.onnx"
    flags = (*reference["flags"].split(), "--json", "--stats")
    result = gpu("train", TASK / "model.onnx", "-o", saved, *data, *flags)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    np.testing.assert_allclose(report["losses"], reference["losses"], rtol=1e-4, atol=1e-5)
    assert report["stats"]["fallbacks"] == 0
    assert {"plan forward", "plan data", "plan filter"} <= set(result.events)

    expected = np.reshape(reference["outputs"], (-1, 4))
    images = np.load(TASK / "data.npz")["image"][: len(expected)]
    (actual,) = onnxruntime.InferenceSession(saved).run(None, {"image": images})
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["bert-dynamo", "mobilenetv3-dynamo"])
def test_derivatives_are_right_in_both_modes(gpu, root, name):
    case = root / "tests" / "models" / "exports" / name
    result = gpu("gradcheck", case / "model.onnx", "--data", case / "test_data_set_0", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["resolved"] > 0


def compile_with_nvrtc(library, source, architecture):
    """Returns the compiler's log if it fails or warns, and otherwise nothing."""
    program = ctypes.c_void_p()
    status = library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    assert status == 0
    options = [f"-arch={architecture}", "--std=c++17", "--fmad=false", "-default-device"]
    listed = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = library.nvrtcCompileProgram(program, len(options), listed)
    size = ctypes.c_size_t()
    library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    library.nvrtcGetProgramLog(program, log)
    library.nvrtcGetCUBINSize(program, ctypes.byref(size))
    library.nvrtcDestroyProgram(ctypes.byref(program))
    return log.value.decode() or ("no code" if status != 0 or size.value == 0 else "")


@pytest.mark.usefixtures("kernel_runs", "case_runs")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_real_nvrtc_compiles_every_kernel(toolkit, gpu_environment, root, architecture):
    kernels = set()
    for path in Path(gpu_environment["STANDIN_SOURCES"]).glob("*.cu"):
        prelude, *written = re.split(r"^(?=namespace )", path.read_text(), flags=re.MULTILINE)
        kernels |= {kernel.strip() for kernel in written}
    everything = "".join([prelude, *kernels])
    unused = [
        path.name
        for path in (root / "cuda/kernels").iterdir()
        if path.read_text() not in everything
    ]
    assert not unused

    library = ctypes.CDLL(str(toolkit / "libnvrtc.so"))
    ordered = sorted(kernels)
    batches = ["\n".join([prelude, *ordered[first::16]]) for first in range(16)]
    with ThreadPoolExecutor(JOBS) as pool:
        logs = pool.map(lambda source: compile_with_nvrtc(library, source, architecture), batches)
        assert "".join(logs) == ""
