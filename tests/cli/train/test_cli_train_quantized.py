"""Tuning models that ONNX Runtime has quantized."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import port, report, save_model, save_npy
from onnx.helper import make_node
from onnxruntime import quantization
from training_task import cross_entropy

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((64, 2, 4, 4), np.float32)
LABELS = X[:, 0].mean((1, 2)) > X[:, 1].mean((1, 2))
WEIGHTS = {
    name: 0.3 * RANDOM.standard_normal(shape, np.float32)
    for name, shape in [("filters", (4, 2, 3, 3)), ("bias", 4), ("w1", (16, 12)), ("w2", (12, 2))]
}
LINE = "train quantized.onnx -o tuned.onnx -i x.npy --target y.npy --batch 64 --no-shuffle --json"


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        # With a margin, so that nothing saturates.
        self.batches = iter([{"x": X}, {"x": 1.2 * X}])

    def get_next(self):
        return next(self.batches, None)


@pytest.fixture(autouse=True)
def float_model(in_empty_folder):
    nodes = [
        make_node("Conv", ["x", "filters", "bias"], ["c"], pads=[1] * 4),
        make_node("Relu", ["c"], ["r"]),
        make_node("MaxPool", ["r"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Flatten", ["p"], ["f"]),
        make_node("MatMul", ["f", "w1"], ["h"], name="first"),
        make_node("MatMul", ["h", "w2"], ["y"], name="second"),
    ]
    save_model(nodes, [port("x", ["n", 2, 4, 4])], [port("y", ["n", 2])], weights=WEIGHTS)
    save_npy("x.npy", X)
    save_npy("y.npy", LABELS.astype(int))


def loss_in_onnxruntime(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (logits,) = onnxruntime.InferenceSession(path, options).run(None, {"x": X})
    return cross_entropy(logits, LABELS.astype(int))


def stored(path):
    tensors = onnx.load(path).graph.initializer
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def check_tuning(onnxrun, flags):
    losses = report(onnxrun(*LINE.split(), "--steps", "80", "--lr", "0.01", *flags))["losses"]
    assert losses[0] == pytest.approx(loss_in_onnxruntime("quantized.onnx"), rel=1e-3)
    assert loss_in_onnxruntime("tuned.onnx") < 0.7 * losses[0]
    onnx.checker.check_model("tuned.onnx", full_check=True)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("kinds", [None, ["MatMul"]])
def test_a_qdq_model_is_tuned_and_stays_qdq(onnxrun, per_channel, kinds):
    quantization.quantize_static(
        "model.onnx",
        "quantized.onnx",
        Calibration(),
        per_channel=per_channel,
        op_types_to_quantize=kinds,
    )
    check_tuning(onnxrun, ["--train-quantized"] if kinds else [])
    before, after = stored("quantized.onnx"), stored("tuned.onnx")
    assert {name: (x.dtype, x.shape) for name, x in after.items()} == {
        name: (x.dtype, x.shape) for name, x in before.items()
    }
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {name.removesuffix("_quantized") for name in changed} == WEIGHTS.keys()
    assert onnx.load("tuned.onnx").graph.node == onnx.load("quantized.onnx").graph.node


@pytest.mark.parametrize("per_channel", [False, True])
def test_lora_trains_through_dynamically_quantized_layers(onnxrun, per_channel):
    # Without VNNI, ONNX Runtime's sums saturate unless the weights have 7 bits.
    options = {"per_channel": per_channel, "reduce_range": True}
    quantization.quantize_dynamic("model.onnx", "quantized.onnx", **options)
    check_tuning(onnxrun, ["--lora", "first*"])


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_the_gradient_is_near_that_of_the_float_model(onnxrun, form):
    if form == "dynamic":
        quantization.quantize_dynamic(
            "model.onnx", "quantized.onnx", op_types_to_quantize=["MatMul"]
        )
    else:
        options = {
            "quant_format": quantization.QuantFormat[form],
            "op_types_to_quantize": ["MatMul"],
        }
        quantization.quantize_static("model.onnx", "quantized.onnx", Calibration(), **options)
    steps = []
    for model in ("model.onnx", "quantized.onnx"):
        line = LINE.replace("quantized.onnx", model) + " --optimizer sgd --lr 1 --train filters"
        report(onnxrun(*line.split()))
        steps.append(stored("tuned.onnx")["filters"] - WEIGHTS["filters"])
    assert np.linalg.norm(steps[1] - steps[0]) < 0.05 * np.linalg.norm(steps[0])


def test_a_resumed_run_keeps_the_float_copies(onnxrun):
    quantization.quantize_static("model.onnx", "quantized.onnx", Calibration())
    report(onnxrun(*LINE.split(), "--steps", "9"))
    whole = Path("tuned.onnx").read_bytes()
    for steps in ("4", "9"):
        report(onnxrun(*LINE.split(), "--steps", steps, "--resume"))
    assert Path("tuned.onnx").read_bytes() == whole != Path("quantized.onnx").read_bytes()


def test_a_frozen_body_stays_in_int8(onnxrun):
    quantization.quantize_static("model.onnx", "quantized.onnx", Calibration())
    plan = report(onnxrun(*LINE.split(), "--classes", "2", "--features", "y", "--plan"))["plan"]
    assert "integer_convolution" in plan
