"""The Python programs of examples/, and the samples of the reference that stand alone."""

import re

import numpy as np
import onnx
import pytest
from PIL import Image

import onnxrun

CLASSIFIER = """g (float[n,3,224,224] image) => (float[n,1] scores)
<float[3,1] weight = {1, 2, 3}> {
    pooled = GlobalAveragePool (image) flat = Flatten (pooled) scores = MatMul (flat, weight)
}"""
ENCODER = """g (int64[n,length] input_ids) => (float[n,length,2] last_hidden_state)
<float[2,2] table = {1, 0, 0, 1}, float[2,2] q = {1, 2, 3, 4}, float[2,2] v = {4, -3, 2, 1}> {
    tokens = Gather (table, input_ids)
    queries = MatMul (tokens, q)
    last_hidden_state = MatMul (queries, v)
}"""


@pytest.fixture
def run_example(python, root):
    def run(name, *arguments):
        result = python((root / "examples" / name).read_text(), *arguments)
        assert result.stderr == ""
        return result.stdout

    return run


def test_images_are_fine_tuned(run_example, model_bytes, tmp_path):
    (tmp_path / "net.onnx").write_bytes(model_bytes(CLASSIFIER))
    for colour in ("blue", "red"):
        (tmp_path / "images" / colour).mkdir(parents=True)
        Image.new("RGB", (30, 20), colour).save(tmp_path / "images" / colour / "0.png")
    paths = [tmp_path / name for name in ("net.onnx", "images", "images", "tuned.onnx")]
    assert run_example("finetune_images.py", *paths).startswith("test accuracy")
    tuned = onnxrun.Model(paths[-1])
    assert tuned.metadata["labels"].split() == ["blue", "red"]
    assert tuned.preprocessing("image").image.short_side == 256


def test_text_is_fine_tuned(run_example, model_bytes, tmp_path):
    source = onnx.load_from_string(model_bytes(ENCODER))
    for node, name in zip(source.graph.node[1:], ("query", "value"), strict=True):
        node.name = f"/layer/{name}/MatMul"
    onnx.save(source, tmp_path / "net.onnx")
    topics = np.arange(3200) % 2
    for part in ("train", "test"):
        np.savez(tmp_path / part, input_ids=np.repeat(topics[:, None], 3, 1), topic=topics)
    (tmp_path / "names.txt").write_text("art\nlaw\n")
    shown = run_example("finetune_text.py", tmp_path / "net.onnx", tmp_path, tmp_path / "out.onnx")
    assert shown == "test accuracy: 100.00%\n"
    tuned = onnxrun.Model(tmp_path / "net.onnx").load_adapters(tmp_path / "out.safetensors")
    assert tuned.run({"input_ids": [[0], [1]]})["logits"].argmax(1).tolist() == [0, 1]


def test_the_samples_of_the_reference_run(root, tmp_path, monkeypatch):
    page = (root / "docs/reference/python.md").read_text()
    (tmp_path / "models").symlink_to(root / "models")
    (tmp_path / "net.onnx").symlink_to(root / "models/fashion/fashion-mnist.onnx")
    monkeypatch.chdir(tmp_path)
    names = {"pixels": np.zeros((10, 28, 28), np.uint8), "labels": np.arange(10)}
    for sample in re.findall(r"```python\n(.*?)```", page, re.S):
        if "Context" not in sample:
            exec(sample, names)
    assert names["probabilities"].shape == (8, 10)
    assert names["hessian_times_v"].shape == (3,)
    assert onnxrun.Model("best.onnx").outputs[0].name == "logits"
