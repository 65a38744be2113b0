"""What a user of `--device cuda` sees: refusals, precisions, plans and the cache on disk."""

import ctypes
import json
from pathlib import Path

import numpy as np
import pytest
from small_models import floats, gradient, model, node, save

EXPORTS = Path(__file__).resolve().parents[1] / "models" / "exports"
BUILTIN = ("run", "builtin:fashion-mnist", "--random")
LIBRARIES = ("libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9")


def stored(name):
    return (EXPORTS / name / "model.onnx", "--data", EXPORTS / name / "test_data_set_0")


def link(folder, source, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).symlink_to(source / name)
    return folder


def assert_refused(result, *words):
    assert result.returncode == 2, result.stderr
    assert result.stdout == ""
    for word in words:
        assert word in result.stderr


def events_of(result, kind):
    assert result.returncode == 0, result.stderr
    return [event for event in result.events if event.split()[0] == kind]


# ---- What is missing ----


def has_driver():
    try:
        return bool(ctypes.CDLL(LIBRARIES[0]))
    except OSError:
        return False


@pytest.mark.skipif(has_driver(), reason="this machine has a driver")
def test_no_driver(gpu, tmp_path):
    result = gpu(*BUILTIN, ONNXRUN_CUDA_PATH=tmp_path)
    assert_refused(result, "NVIDIA driver", "libcuda.so.1 was not found", "install it")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"STANDIN_DEVICES": 0}, ["finds no GPU", "nvidia-smi"]),
        ({"device": "cuda:1"}, ["there is no cuda:1", "cuda:0"]),
        ({"device": "cuda:x"}, ['unknown device "cuda:x"']),
        ({"STANDIN_DRIVER_VERSION": 11080}, ["driver is too old", "CUDA 11.8", "update"]),
        ({"STANDIN_DRIVER_VERSION": 12040}, ["libnvrtc.so.12", "nvidia-cuda-nvrtc-cu12"]),
        ({"STANDIN_CUDNN_VERSION": 90000}, ["version 9.0 is too old", "nvidia-cudnn-cu13"]),
        ({"STANDIN_CAPABILITY": 61}, ["6.1", "7.0 is needed"]),
        ({"STANDIN_CAPABILITY": 70}, ["7.0", "libnvrtc.so.12", "nvidia-cuda-nvrtc-cu12"]),
        ({"STANDIN_CAPABILITY": 150}, ["too old", "15.0", "a newer CUDA toolkit"]),
        ({"STANDIN_MEMORY": 100_000}, ["cuda:0", "too little memory", "smaller inputs"]),
    ],
)
def test_what_is_wrong_is_named_with_its_remedy(gpu, settings, words):
    assert_refused(gpu(*BUILTIN, **settings), *words)


def test_validate_stops_at_a_missing_device(gpu):
    assert_refused(gpu("validate", EXPORTS, STANDIN_DEVICES=0), "finds no GPU")


def test_a_batch_too_large_for_the_gpu_is_refused(gpu):
    result = gpu(*BUILTIN, "--dim", "batch=4000", STANDIN_MEMORY=50_000_000)
    assert_refused(result, "too little memory")


@pytest.mark.parametrize("missing", LIBRARIES[1:])
def test_a_missing_library_is_named(gpu, standins, tmp_path, missing):
    folder = link(tmp_path / "some", standins, *set(LIBRARIES) - {missing})
    result = gpu(*BUILTIN, ONNXRUN_CUDA_PATH=folder)
    assert_refused(result, f"{missing} was not found", "pip install nvidia-", "ONNXRUN_CUDA_PATH")


def test_a_damaged_library_is_named(gpu, standins, tmp_path):
    folder = link(tmp_path / "some", standins, *LIBRARIES[:3])
    (folder / LIBRARIES[3]).write_text("not a library")
    assert_refused(gpu(*BUILTIN, ONNXRUN_CUDA_PATH=folder), "libcudnn.so.9 cannot be loaded")


def test_a_model_without_convolutions_needs_no_cudnn(gpu, standins, tmp_path):
    folder = link(tmp_path / "some", standins, *LIBRARIES[:3])
    assert events_of(gpu("run", *stored("bert-dynamo"), ONNXRUN_CUDA_PATH=folder), "matmul")


def test_a_v100_takes_release_12_under_a_driver_for_13(gpu, standins, toolkit, tmp_path):
    folder = link(tmp_path / "both", standins, LIBRARIES[0], LIBRARIES[3])
    link(folder, toolkit, *LIBRARIES[1:3])
    for name in LIBRARIES[1:3]:
        (folder / name.replace("13", "12")).symlink_to(standins / name)
    v100 = {"ONNXRUN_CUDA_PATH": folder, "STANDIN_CAPABILITY": 70, "STANDIN_NVRTC_RELEASE": 12}
    result = gpu(*BUILTIN, **v100, STANDIN_CUDNN_VERSION=91002)
    assert all(events_of(result, kind) for kind in ("nvrtc", "matmul", "convolution"))
    result = gpu(*BUILTIN, **v100, STANDIN_CUDNN_VERSION=91100)
    assert_refused(result, "version 9.11 is too new", "nvidia-cudnn-cu12~=9.10.0")


def test_a_second_gpu_can_be_chosen(gpu):
    result = gpu("inspect", *stored("vit-dynamo"), "--plan", device="cuda:1", STANDIN_DEVICES=2)
    assert "copy input0 to cuda:1" in result.stdout


def test_libraries_are_found_among_pips_packages(gpu, standins, tmp_path):
    packages = tmp_path / "env [1]" / "lib" / "python3.12" / "site-packages" / "nvidia"
    link(packages / "cu13" / "lib", standins, *LIBRARIES[1:3])
    link(packages / "cudnn" / "lib", standins, LIBRARIES[3])
    driver = link(tmp_path / "driver", standins, LIBRARIES[0])
    assert events_of(gpu(*BUILTIN, ONNXRUN_CUDA_PATH=f"{driver}:{packages}"), "convolution")

    # No convolutions here, or the real cuDNN would find the stand-in driver on this path too.
    activated = {"VIRTUAL_ENV": tmp_path / "env [1]", "LD_LIBRARY_PATH": driver}
    assert events_of(
        gpu("run", *stored("bert-dynamo"), **activated, ONNXRUN_CUDA_PATH=""), "matmul"
    )


def test_the_real_nvrtc_takes_the_back_ends_own_calls(gpu, standins, toolkit, tmp_path):
    """The stand-in driver cannot run the result, but it reaches the cache first."""
    folder = link(tmp_path / "some", standins, *set(LIBRARIES) - {LIBRARIES[1]})
    result = gpu(*BUILTIN, ONNXRUN_CUDA_PATH=f"{folder}:{toolkit}", ONNXRUN_CACHE_DIR=tmp_path)
    assert_refused(result, "cannot load the kernels")
    (entry,) = (tmp_path / "cuda").iterdir()
    assert b"\x7fELF" in entry.read_bytes()


# ---- Precision ----


def output_at(gpu, folder, precision):
    result = gpu("run", *stored("vit-dynamo"), "--precision", precision, "-o", folder)
    assert result.returncode == 0, result.stderr
    return np.load(folder / "output_0.npy"), result


def test_f32_uses_no_tensor_cores_and_nothing_that_varies(gpu, tmp_path):
    data = EXPORTS.parent / "training" / "data.npz"
    line = ("train", data.with_name("model.onnx"), "-o", tmp_path / "out.onnx", "--steps", 1)
    trained = gpu(*line, "-i", data, "--target", f"{data}:target")
    for result in (trained, gpu(*BUILTIN, "--dim", "batch=8")):
        assert set(events_of(result, "matmul")) == {"matmul CUBLAS_COMPUTE_32F"}
        notes = {word for event in events_of(result, "convolution") for word in event.split()}
        assert "forward" in notes
        assert not notes & {"tensor_core", "nondeterministic", "runtime_compilation"}


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_no_convolution_takes_a_transform_that_spreads_a_nan(gpu, tmp_path, precision):
    nodes = [node("Conv", "x w", pads=[1] * 4), gradient("x w", "y", "by_x by_w")]
    inputs = {"x": floats(8, 64, 28, 28), "w": floats(64, 64, 3, 3)}
    path = save(tmp_path, model(nodes, inputs, "y by_x by_w"))
    result = gpu("run", path, "--random", "--precision", precision)
    engines = events_of(result, "convolution")
    assert {event.split()[1] for event in engines} == {"forward", "data", "filter"}
    assert not [event for event in engines if "winograd" in event or "fft" in event]


@pytest.mark.parametrize(("precision", "bits"), [("tf32", 11), ("f16", 11), ("bf16", 8)])
def test_lower_precisions_are_used_and_lose_only_their_share(gpu, tmp_path, precision, bits):
    exact, _ = output_at(gpu, tmp_path / "exact", "f32")
    rough, result = output_at(gpu, tmp_path / "rough", precision)
    assert rough.dtype == np.float32
    error = np.abs(rough - exact).max() / np.abs(exact).max()
    assert 2.0**-bits / 50 < error < 2.0**-bits * 10
    assert not any("nondeterministic" in event for event in events_of(result, "convolution"))


def test_a_precision_that_the_device_lacks_is_refused(gpu):
    assert_refused(gpu(*BUILTIN, "--precision", "tf32", device="cpu"), "needs the device cuda")
    assert_refused(gpu(*BUILTIN, "--precision", "bf16", STANDIN_CAPABILITY=75), "too old for bf16")


# ---- Plans, counters and the cache ----


def test_the_plan_shows_its_libraries_and_copies(gpu):
    result = gpu("inspect", *stored("vit-dynamo"), "--plan")
    for part in ("cudnn (", "cublaslt (", "attention (", "norm (", " 0 fallbacks"):
        assert part in result.stdout
    copies = [line.strip() for line in result.stdout.splitlines() if "cuda:0" in line]
    assert copies == ["copy input0 to cuda:0", "copy output0 from cuda:0"]
    assert not events_of(result, "launch")


def test_the_counter_of_copies_agrees_with_the_driver(gpu):
    result = gpu(*BUILTIN, "--json", "--stats")
    seen = len(events_of(result, "upload")) + len(events_of(result, "download"))
    assert json.loads(result.stdout)["stats"]["copies"] == seen


def test_a_resident_benchmark_downloads_nothing_and_can_be_profiled(gpu):
    line = ("bench", "builtin:fashion-mnist", "--seconds", 0.01, "--profile")
    assert events_of(gpu(*line), "download")
    result = gpu(*line, "--resident")
    assert not events_of(result, "download")
    assert "cudnn" in result.stdout


def test_kernels_are_cached_by_source_and_architecture(gpu, tmp_path):
    def compiles(*line, **settings):
        result = gpu(*line, "--json", "--stats", ONNXRUN_CACHE_DIR=tmp_path / "a" / "b", **settings)
        count = len(events_of(result, "nvrtc"))
        assert json.loads(result.stdout)["stats"]["kernel_compiles"] == count
        return count

    assert compiles(*BUILTIN, "--dim", "batch=2") == 1
    (entry,) = (tmp_path / "a" / "b" / "cuda").iterdir()
    assert compiles(*BUILTIN, "--dim", "batch=3") == 0
    assert compiles(*BUILTIN, "--dim", "batch=2", STANDIN_CAPABILITY=80) == 1
    assert compiles("run", *stored("bert-dynamo")) == 1

    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-1] + b"?", whole[:40] + b"?" + whole[41:]):
        entry.write_bytes(damaged)
        assert compiles(*BUILTIN, "--dim", "batch=2") == 1
    assert compiles(*BUILTIN, "--dim", "batch=2") == 0


@pytest.mark.parametrize("folder", ["", "/dev/null/cache"])
def test_it_runs_without_a_cache(gpu, folder):
    assert events_of(gpu(*BUILTIN, ONNXRUN_CACHE_DIR=folder), "nvrtc")


def test_all_memory_is_given_back(gpu):
    result = gpu("validate", EXPORTS / "gpt2-dynamo", EXPORTS / "vit-dynamo")
    assert len(events_of(result, "allocate")) == len(events_of(result, "free")) > 0
