"""New heads, LoRA, and files of adapters."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import assert_refused, outputs_of, port, report, save_model, save_npy, succeeded
from onnx import TensorProto, helper
from training_task import LINE, WEIGHTS, X, cross_entropy, saved_weights, stored_labels

pytestmark = pytest.mark.usefixtures("task")

RANDOM = np.random.default_rng(1)
node = helper.make_node


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def in_onnxruntime(path, **inputs):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def operators(path):
    return [entry.op_type for entry in onnx.load(path).graph.node]


# ---- Heads ----

LAST_LAYERS = {
    "gemm": [node("Gemm", ["h", "w", "b"], ["y"])],
    "softmax": [
        node("MatMul", ["h", "w"], ["p"]),
        node("Add", ["b", "p"], ["s"]),
        node("Softmax", ["s"], ["y"]),
    ],
    "unbiased": [node("MatMul", ["h", "w"], ["y"])],
}


@pytest.mark.parametrize("ending", LAST_LAYERS)
def test_a_new_head_takes_the_place_of_the_last_layer(train, ending):
    nodes = [node("MatMul", ["x", "body"], ["h"]), *LAST_LAYERS[ending]]
    weights = {"body": noise(6, 5), "w": noise(5, 9), "b": noise(9)}
    old_labels = {"labels": "\n".join("abcdefghi")}
    save_model(
        nodes, [port("x", ["n", 6])], [port("y", ["n", 9])], weights=weights, metadata=old_labels
    )
    result = train("--classes 4 --train head.* --epochs 30 --lr 0.05")
    assert result["trained_parameters"] == 24
    assert result["losses"][-1] < result["losses"][0] / 2
    saved = saved_weights()
    assert saved.keys() == {"body", "head.weight", "head.bias"}
    assert stored_labels() is None
    expected = X @ weights["body"] @ saved["head.weight"] + saved["head.bias"]
    np.testing.assert_allclose(in_onnxruntime("tuned.onnx", x=X), expected, atol=1e-4)


def test_a_convolution_can_be_the_last_layer(train):
    nodes = [
        node("Conv", ["x", "w"], ["c"]),
        node("GlobalAveragePool", ["c"], ["p"]),
        node("Flatten", ["p"], ["y"]),
    ]
    save_model(
        nodes, [port("x", ["n", 4, 3, 3])], [port("y", ["n", 9])], weights={"w": noise(9, 4, 1, 1)}
    )
    images = np.load(save_npy("x.npy", noise(40, 4, 3, 3)))
    train("--classes 3")
    saved = saved_weights()
    expected = images.mean((2, 3)) @ saved["head.weight"] + saved["head.bias"]
    np.testing.assert_allclose(in_onnxruntime("tuned.onnx", x=images), expected, atol=1e-5)


@pytest.mark.parametrize("pool", ["mean", "first", "none"])
def test_a_head_pools_an_encoders_tokens(onnxrun, pool):
    table = noise(20, 8)
    nodes = [node("Gather", ["table", "ids"], ["rows"]), node("Tanh", ["rows"], ["tokens"])]
    inputs = [port(name, ["n", "length"], np.int64) for name in ("ids", "attention_mask")]
    save_model(nodes, inputs, [port("tokens", ["n", "length", 8])], weights={"table": table})
    ids = RANDOM.integers(20, size=(30, 5))
    mask = (np.arange(5) <= RANDOM.integers(5, size=(30, 1))).astype(np.int64)
    np.savez(
        "data.npz", ids=ids, attention_mask=mask, y=ids % 3 if pool == "none" else ids[:, 0] % 3
    )
    line = [*LINE[:4], "-i", "data.npz", "--target", "y", "--classes", "3", "--train", "head.*"]
    assert_refused(onnxrun(*line), "as in --features tokens")
    succeeded(onnxrun(*line, "--features", "tokens", "--pool", pool))
    tokens = np.tanh(table[ids])
    mean = (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
    features = {"mean": mean, "first": tokens[:, 0], "none": tokens}[pool]
    expected = features @ saved_weights()["head.weight"] + saved_weights()["head.bias"]
    actual = in_onnxruntime("tuned.onnx", ids=ids, attention_mask=mask)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


# ---- LoRA ----

WIDE = noise(40, 32)
MATRIX = noise(32, 3) / 4
NIBBLES = RANDOM.integers(256, size=(3, 2, 8), dtype=np.uint8)
HALF, SINGLE = {"to": TensorProto.FLOAT16}, {"to": TensorProto.FLOAT}
NBITS = {"domain": "com.microsoft", "K": 32, "N": 3, "bits": 4, "block_size": 16}

# The nodes, the weights, and whether an adapter can be added into the weight.
LAYERS = {
    "matmul": ([node("MatMul", ["x", "w"], ["y"])], {"w": MATRIX}, True),
    "gemm": (
        [node("Gemm", ["x", "w", "b"], ["y"], transB=1)],
        {"w": MATRIX.T, "b": noise(3)},
        True,
    ),
    "scaled gemm": ([node("Gemm", ["x", "w"], ["y"], alpha=0.5)], {"w": MATRIX}, False),
    "transposed": (
        [node("Transpose", ["w"], ["t"]), node("MatMul", ["x", "t"], ["y"])],
        {"w": MATRIX.T},
        True,
    ),
    "stored as float16": (
        [node("Cast", ["w"], ["c"], **SINGLE), node("MatMul", ["x", "c"], ["y"])],
        {"w": MATRIX.astype("f2")},
        True,
    ),
    "all float16": (
        [
            node("Cast", ["x"], ["h"], **HALF),
            node("MatMul", ["h", "w"], ["p"]),
            node("Cast", ["p"], ["y"], **SINGLE),
        ],
        {"w": MATRIX.astype("f2")},
        True,
    ),
    "int8": (
        [node("DequantizeLinear", ["w", "s"], ["d"]), node("MatMul", ["x", "d"], ["y"])],
        {"w": (MATRIX * 64).astype("i1"), "s": np.float32(1 / 64)},
        False,
    ),
    "4 bits": (
        [node("MatMulNBits", ["x", "w", "s"], ["y"], **NBITS)],
        {"w": NIBBLES, "s": np.full(6, 0.05, "f4")},
        False,
    ),
    "shared": (
        [
            node("MatMul", ["x", "w"], ["p"]),
            node("ReduceMax", ["w"], ["m"]),
            node("Mul", ["p", "m"], ["y"]),
        ],
        {"w": MATRIX},
        False,
    ),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_lora_learns_and_its_three_forms_agree(onnxrun, train, layer):
    nodes, weights, is_merged = LAYERS[layer]
    save_model(nodes, [port("x", ["n", 32])], [port("y", ["n", 3])], weights=weights)
    save_npy("x.npy", WIDE)
    labels = np.load("y.npy")
    tolerance = 2e-2 if "float16" in layer else 1e-4
    (before,) = outputs_of(onnxrun, "model.onnx", "-i", "x.npy")
    result = train(
        "--lora w --lora-rank 2 --lora-alpha 6 --batch 40 --steps 30 --lr 0.02 "
        "--save-adapters a.safetensors"
    )
    assert result["trained_parameters"] == 2 * (32 + 3)
    assert result["losses"][0] == pytest.approx(cross_entropy(before, labels), rel=1e-3)
    (adapted,) = outputs_of(onnxrun, "model.onnx", "--adapters", "a.safetensors", "-i", "x.npy")
    assert cross_entropy(adapted, labels) < result["losses"][0] / 2
    assert (operators("tuned.onnx") == operators("model.onnx")) == is_merged
    options = onnxruntime.SessionOptions()
    # Otherwise it would round the activations of a quantized layer to 8 bits.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (merged,) = onnxruntime.InferenceSession("tuned.onnx", options).run(None, {"x": WIDE})
    np.testing.assert_allclose(merged, adapted, atol=tolerance)
    succeeded(onnxrun("merge", "model.onnx", "--adapters", "a.safetensors", "-o", "merged.onnx"))
    assert Path("merged.onnx").read_bytes() == Path("tuned.onnx").read_bytes()


def adapters_in(onnxrun, name):
    save_model(
        [node("Identity", ["x"], ["y"])], [port("x", None)], [port("y", None)], path="echo.onnx"
    )
    return outputs_of(onnxrun, "echo.onnx", "-i", f"a.safetensors:{name}")[0]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_weights_of_many_blocks_are_merged_as_they_are_written(
    onnxrun, train, dtype, is_transposed
):
    sizes = {"first": (6, 700), "second": (700, 131), "third": (131, 3)}
    weights = {name: (noise(*size) / size[0] ** 0.5).astype(dtype) for name, size in sizes.items()}
    nodes = [node("Cast", ["x"], ["h0"], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))]
    for i, name in enumerate(sizes):
        nodes.append(node("Gemm", [f"h{i}", name], [f"h{i + 1}"], transB=is_transposed))
    nodes.append(node("Cast", ["h3"], ["y"], **SINGLE))
    stored = {name: w.T if is_transposed else w for name, w in weights.items()}
    save_model(nodes, [port("x", ["n", 6])], [port("y", ["n", 3])], weights=stored)
    train(
        "--lora * --lora-rank 5 --lora-alpha 10 --steps 3 --lr 0.01 --save-adapters a.safetensors"
    )
    merged = saved_weights()
    for name, weight in weights.items():
        a, b = (adapters_in(onnxrun, f"{name}.lora_{letter}").astype("f8") for letter in "AB")
        assert b.any()
        found = merged[name].T if is_transposed else merged[name]
        assert found.dtype == dtype
        np.testing.assert_allclose(found, weight + 2 * (b @ a).T, np.finfo(dtype).eps, 1e-7)


def test_the_first_step_of_lora_follows_its_formula(onnxrun, train):
    flags = "--lora body --lora-rank 2 --lora-alpha 6 --optimizer sgd --lr 0.1 --batch 40"
    train(f"{flags} --save-adapters a.safetensors")
    a, b = (adapters_in(onnxrun, f"body.weight.lora_{letter}") for letter in "AB")
    logits = X @ WEIGHTS["body.weight"] @ WEIGHTS["head.weight"] + WEIGHTS["head.bias"]
    error = np.exp(logits) / np.exp(logits).sum(1, keepdims=True) - np.eye(3)[np.load("y.npy")]
    gradient = (error @ WEIGHTS["head.weight"].T).T @ (3 * X @ a.T) / 40
    assert 0.2 < np.abs(a).max() <= 1 / np.sqrt(6)
    np.testing.assert_allclose(b, -0.1 * gradient, atol=1e-6)
    np.testing.assert_allclose(
        saved_weights()["body.weight"], WEIGHTS["body.weight"] + 3 * (b @ a).T, atol=1e-6
    )


def test_frozen_weights_get_no_state_and_no_second_copy(train, is_sanitized):
    def peak_and_checkpoint(width):
        names = [f"w{index}" for index in range(8)]
        weights = {name: noise(width, width) / np.float32(width**0.5) for name in names}
        nodes = [
            node("MatMul", [f"h{index}", name], [f"h{index + 1}"])
            for index, name in enumerate(names)
        ]
        save_model(nodes, [port("h0", ["n", width])], [port("h8", ["n", width])], weights=weights)
        save_npy("x.npy", noise(40, width))
        result = train("--lora * --lora-rank 1 --batch 20 --checkpoint run")
        return result["peak_mb"], Path("run").stat().st_size / 2**20

    small, _ = peak_and_checkpoint(16)
    large, checkpoint = peak_and_checkpoint(1448)
    assert is_sanitized or large - small < 1.5 * 64
    assert checkpoint < 0.5


def test_training_goes_on_from_adapters_with_their_head_and_labels(onnxrun, train):
    Path("names.txt").write_text("ant\nbee\ncat\n")
    flags = "--batch 40 --lr 0.05 --optimizer sgd --save-adapters a.safetensors"
    whole = train(f"{flags} --classes 3 --lora body --labels names.txt --steps 6")
    train(f"{flags} --classes 3 --lora body --labels names.txt --steps 3")
    Path("a.safetensors").rename("first.safetensors")
    rest = train(f"{flags} --adapters first.safetensors --steps 3")
    assert rest["losses"] == pytest.approx(whole["losses"][3:], rel=1e-5)
    assert stored_labels() == ["ant", "bee", "cat"]
    adapted = ["--adapters", "a.safetensors", "-i", save_npy("one.npy", X[:1])]
    assert "bee" in succeeded(onnxrun("run", "model.onnx", *adapted, "--top", "3"))
    assert_refused(onnxrun("run", "tuned.onnx", *adapted), "for another model")
    assert_refused(onnxrun(*LINE, *adapted[:2], "--lora", "*"), "`onnxrun merge` makes one")


# ---- Other ways to train ----


def test_a_causal_loss_predicts_the_next_token(onnxrun):
    table = noise(7, 7)
    save_model(
        [node("Gather", ["table", "ids"], ["logits"])],
        [port("ids", ["n", "length"], np.int64)],
        [port("logits", ["n", "length", 7])],
        weights={"table": table},
    )
    ids = (np.arange(7) + np.arange(12)[:, None]) % 7
    line = [*LINE[:4], "-i", save_npy("ids.npy", ids), "--loss", "causal-lm", "--json"]
    result = report(onnxrun(*line, "--steps", "40", "--lr", "0.2"))
    expected = cross_entropy(table[ids[:, :-1].ravel()], ids[:, 1:].ravel())
    assert result["losses"][0] == pytest.approx(expected)
    assert result["epochs"][-1]["accuracy"] == 1
    targets = save_npy("targets.npy", np.where(np.arange(7) < 4, -100, ids))
    (loss,) = report(onnxrun(*line, "--target", targets))["losses"]
    assert loss == pytest.approx(cross_entropy(table[ids[:, 3:-1].ravel()], ids[:, 4:].ravel()))


def test_bf16_training_keeps_updates_that_bf16_weights_would_lose(train):
    weights = {"w": noise(64, 64) / 8}
    save_model(
        [node("MatMul", ["x", "w"], ["y"])],
        [port("x", ["n", 64])],
        [port("y", ["n", 64])],
        weights=weights,
    )
    save_npy("x.npy", noise(40, 64))
    # Only the plain kernels round to bfloat16 on every processor.
    flags = "--steps 10 --lr 5e-5 --optimizer sgd --isa plain"
    exact = train(flags)["losses"]
    expected = saved_weights()["w"] - weights["w"]
    rounded = train(f"{flags} --precision bf16")["losses"]
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=1e-2)
    assert np.abs(expected).max() < 2**-9 * np.abs(weights["w"]).mean()
    np.testing.assert_allclose(
        saved_weights()["w"] - weights["w"], expected, atol=0.02 * np.abs(expected).max()
    )
