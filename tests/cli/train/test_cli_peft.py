"""Adapters in PEFT's folders, and patterns of modules. `bench/run tuning` runs PEFT itself."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, outputs_of, port, save_model, save_npy, succeeded
from onnx.helper import make_node
from safetensors.numpy import load_file, save_file

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 6), np.float32)
WEIGHTS = {
    "q_proj": RANDOM.standard_normal((6, 5), np.float32),
    "o_proj": RANDOM.standard_normal((5, 3), np.float32),
}
KEY = "base_model.model.model.layers.0.{}.lora_{}.weight".format
TRAIN = "train model.onnx -i x.npy --target y.npy --steps 5 --lr 0.1 --lora-rank 2 --lora-alpha 6"


@pytest.fixture(autouse=True, params=["metadata", "node names"])
def exported(request, in_empty_folder):
    """As PyTorch's two exporters name things: neither has the modules in the weights' names."""
    nodes = []
    for index, (module, names) in enumerate(zip(WEIGHTS, ["xh", "hy"], strict=True)):
        nodes.append(make_node("MatMul", [names[0], f"val_{index}"], [names[1]]))
        if request.param == "metadata":
            scopes = f": Net/model: Model/model.layers.0: Layer/model.layers.0.{module}: Linear"
            nodes[-1].metadata_props.add(key="namespace", value=f"{scopes}/linear: aten.linear")
        else:
            nodes[-1].name = f"/model/layers.0/{module}/MatMul"
    weights = {f"val_{index}": weight for index, weight in enumerate(WEIGHTS.values())}
    save_model(nodes, [port("x", ["n", 6])], [port("y", ["n", 3])], weights=weights)
    save_npy("x.npy", X)
    save_npy("y.npy", np.arange(8) % 3)


def as_peft_computes(tensors, scale):
    x = X
    for module, weight in WEIGHTS.items():
        change = 0
        if KEY(module, "A") in tensors:
            down, up = (np.float32(tensors[KEY(module, factor)]) for factor in "AB")
            change = scale * (up @ down).T
        x = x @ (weight + change)
    return x


def save_folder(dtype=np.float32, module="o_proj", **settings):
    shapes = {"A": (4, 5), "B": (3, 4)}
    tensors = {KEY(module, k): RANDOM.standard_normal(s).astype(dtype) for k, s in shapes.items()}
    Path("lora").mkdir(exist_ok=True)
    save_file(tensors, "lora/adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 2, "rank_pattern": {}} | settings
    Path("lora/adapter_config.json").write_text(json.dumps(config, indent=2))
    return tensors


def run_with(onnxrun, adapters):
    return outputs_of(onnxrun, "model.onnx", "--adapters", adapters, "-i", "x.npy")[0]


@pytest.mark.parametrize("pattern", ["*q_proj*", "q_proj"])
def test_a_written_folder_has_the_names_and_scale_of_peft(onnxrun, pattern):
    succeeded(onnxrun(*TRAIN.split(), "--lora", pattern, "--save-adapters", "a/b/", "-o", "m.onnx"))
    config = json.loads(Path("a/b/adapter_config.json").read_text())
    tensors = load_file("a/b/adapter_model.safetensors")
    assert config["target_modules"] == ["model.layers.0.q_proj"]
    assert tensors.keys() == {KEY("q_proj", "A"), KEY("q_proj", "B")}
    expected = as_peft_computes(tensors, config["lora_alpha"] / config["r"])
    assert np.abs(expected - as_peft_computes({}, 0)).max() > 0.1
    np.testing.assert_allclose(run_with(onnxrun, "a/b"), expected, atol=1e-5)
    np.testing.assert_allclose(outputs_of(onnxrun, "m.onnx", "-i", "x.npy")[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "settings", "scale"), [(np.float32, {}, 0.5), (np.float16, {"use_rslora": True}, 1)]
)
def test_a_folder_of_peft_is_read(onnxrun, dtype, settings, scale):
    expected = as_peft_computes(save_folder(dtype, **settings), scale)
    config = Path("lora/adapter_config.json")
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    for path in ("lora", "lora/adapter_model.safetensors"):
        np.testing.assert_allclose(run_with(onnxrun, path), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"use_dora": True}, "use_dora is not supported"),
        ({"peft_type": "IA3"}, "only LORA"),
        ({"module": "k_proj"}, "k_proj"),
        ({"module": "q_proj"}, "does not have the shape"),
    ],
)
def test_what_cannot_be_read_is_named(onnxrun, options, cause):
    save_folder(**options)
    assert_refused(onnxrun("run", "model.onnx", "--adapters", "lora", "-i", "x.npy"), cause)


def test_a_head_is_not_lost_in_a_folder(onnxrun):
    flags = ["--lora", "q_proj", "--classes", "3", "--save-adapters", "lora/"]
    assert_refused(onnxrun(*TRAIN.split(), *flags), "LoRA alone")


@pytest.mark.parametrize("written", ["lora", "lora/", "lora/adapter_model.safetensors"])
@pytest.mark.parametrize("read", ["lora", "lora/adapter_model.safetensors"])
def test_the_adapters_that_are_read_are_not_overwritten(onnxrun, read, written):
    save_folder()
    before = Path("lora/adapter_model.safetensors").read_bytes()
    line = [*TRAIN.split()[:6], "--adapters", read, "--save-adapters", written]
    assert_refused(onnxrun(*line), "would write over")
    assert Path("lora/adapter_model.safetensors").read_bytes() == before
