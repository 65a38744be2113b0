"""Training on the GPU: what a step launches, the lower precisions, and loss scaling."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from small_models import floats, model, node, save

MODELS = Path(__file__).resolve().parents[1] / "models"
TASK = MODELS / "training"
TASK_DATA = ("-i", TASK / "data.npz", "--target", f"{TASK / 'data.npz'}:target", "--no-shuffle")


def report_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def weights_of(path):
    tensors = onnx.load(path).graph.initializer
    tensors = [tensor for tensor in tensors if tensor.data_type == onnx.TensorProto.FLOAT]
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def export_task(folder, name):
    """The arguments that fit a stored export's first output to noise."""
    case = MODELS / "exports" / name
    graph = onnx.load(case / "model.onnx").graph

    def stored(file):
        return onnx.numpy_helper.to_array(onnx.load_tensor(case / "test_data_set_0" / file))

    inputs = {port.name: stored(f"input_{index}.pb") for index, port in enumerate(graph.input)}
    np.savez(folder / "inputs.npz", **inputs)
    np.save(folder / "target.npy", floats(*stored("output_0.pb").shape))
    data = ("-i", folder / "inputs.npz", "--target", folder / "target.npy", "--loss", "mse")
    return ("train", case / "model.onnx", *data, "--no-dropout", "--no-shuffle", "--json")


def steps_of(plan):
    """The kernel and the operators of each step."""
    return re.findall(r"^ *\d+  (\S+)(?: \((.*?)\))?", plan, re.MULTILINE)


def test_a_transformers_step_is_fused_and_counted(gpu, tmp_path):
    line = (*export_task(tmp_path, "bert-dynamo"), "-o", tmp_path / "out.onnx")
    result = gpu(*line, "--steps", 1, "--plan")
    plan = report_of(result)["plan"]
    kernels = [kernel for kernel, _ in steps_of(plan)]
    assert kernels.count("adam") == 1
    assert kernels.count("attention_gradient") == kernels.count("attention") > 0
    assert kernels.count("norm_gradient") == kernels.count("norm") > 0
    launched = [event for event in result.events if event.split()[0] in ("launch", "matmul")]
    assert re.search(rf"^{len(launched)} launches, \d+ bytes moved$", plan, re.MULTILINE)


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_inference_has_no_pass_for_a_bias_or_an_activation(gpu, precision):
    path = MODELS / "exports" / "mobilenetv3-dynamo" / "model.onnx"
    result = gpu("inspect", path, "--plan", "--dim", "batch=32", "--precision", precision)
    assert result.returncode == 0, result.stderr
    passes = {operators for kernel, operators in steps_of(result.stdout) if "pointwise" in kernel}
    assert passes
    assert {word for operators in passes for word in operators.split("+")} <= {"multiply", "cast"}


@pytest.mark.parametrize("name", ["mobilenetv3-dynamo", "bert-dynamo", "llama-dynamo"])
@pytest.mark.parametrize(("precision", "error"), [("f32", 1e-4), ("f16", 1e-2), ("bf16", 8e-2)])
def test_a_steps_gradients_are_the_cpus(onnxrun, gpu, tmp_path, name, precision, error):
    line = (*export_task(tmp_path, name), "--steps", 1, "--optimizer", "sgd", "--lr", 1)
    report_of(onnxrun(*line, "-o", tmp_path / "cpu.onnx"))
    report_of(gpu(*line, "-o", tmp_path / "gpu.onnx", "--precision", precision))
    start = weights_of(line[1])

    def gradient(file):
        trained = weights_of(tmp_path / file)
        return np.concatenate([np.ravel(start[key] - trained[key]) for key in start])

    expected = gradient("cpu.onnx")
    assert np.linalg.norm(gradient("gpu.onnx") - expected) < error * np.linalg.norm(expected)


def linear_task(folder, size):
    """A dense layer of zeros, whose targets and so whose gradients are about `size`."""
    x = floats(8, 16)
    weights = {"w": np.zeros((16, 4), np.float32)}
    proto = model([node("MatMul", "x w")], {"x": x}, "y", weights, {"x": ["n", 16]})
    np.savez(folder / "data.npz", x=x, target=floats(8, 4, seed=1) * np.float32(size))
    data = ("-i", folder / "data.npz", "--target", f"{folder / 'data.npz'}:target")
    flags = ("--loss", "mse", "--optimizer", "sgd", "--lr", 0.1, "--batch", 4, "--no-shuffle")
    return ("train", save(folder, proto), *data, *flags, "--json")


@pytest.mark.parametrize("size", [1e-7, 1, 1e4])
@pytest.mark.parametrize("flags", [(), ("--accumulate", 2), ("--clip-norm", 0.01)])
def test_f16_gradients_neither_vanish_nor_overflow(onnxrun, gpu, tmp_path, size, flags):
    line = (*linear_task(tmp_path, size), "--steps", 1, *flags)
    report_of(onnxrun(*line, "-o", tmp_path / "cpu.onnx"))
    report_of(gpu(*line, "-o", tmp_path / "gpu.onnx", "--precision", "f16"))
    expected = weights_of(tmp_path / "cpu.onnx")["w"]
    actual = weights_of(tmp_path / "gpu.onnx")["w"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-3 * np.abs(expected).max())


def test_a_checkpoint_keeps_the_loss_scale(gpu, tmp_path):
    line = (*linear_task(tmp_path, 1e3), "--precision", "f16", "-o", tmp_path / "out.onnx")
    line = (*line, "--checkpoint", tmp_path / "run.checkpoint", "--resume", "--stats")
    assert report_of(gpu(*line, "--steps", 2))["stats"]["runs"] > 2
    assert report_of(gpu(*line, "--steps", 4))["stats"]["runs"] == 2


def test_a_gradient_that_no_scale_mends_is_an_error(gpu, tmp_path):
    x = floats(4, 16)
    nodes = [node("MatMul", "x w", "sums"), node("Sqrt", "sums")]
    proto = model(nodes, {"x": x}, "y", {"w": np.zeros((16, 4), np.float32)})
    np.savez(tmp_path / "data.npz", x=x, target=floats(4, 4))
    data = ("-i", tmp_path / "data.npz", "--target", f"{tmp_path / 'data.npz'}:target")
    line = ("train", save(tmp_path, proto), *data, "--loss", "mse", "-o", tmp_path / "out.onnx")
    result = gpu(*line, "--precision", "f16")
    assert result.returncode == 2
    assert "a gradient is NaN or infinite" in result.stderr


@pytest.mark.parametrize("captures", [1, 0])
def test_graphs_train_to_the_same_bits(gpu, tmp_path, captures):
    """The last batch of each epoch is smaller, which binds the plan again. The updates are a
    graph of their own."""
    line = ("train", TASK / "model.onnx", *TASK_DATA, "--batch", 7, "--epochs", 2, "--json")
    plain = gpu(*line, "-o", tmp_path / "plain.onnx")
    settings = {"ONNXRUN_CUDA_GRAPHS": 1, "STANDIN_CAPTURES": captures}
    replayed = gpu(*line, "-o", tmp_path / "replayed.onnx", **settings)
    assert report_of(replayed)["losses"] == report_of(plain)["losses"]
    assert (tmp_path / "replayed.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()
    assert "capture" not in plain.events
    assert replayed.events.count("capture") == 4 * captures
    assert (replayed.events.count("replay") > 4) == captures
