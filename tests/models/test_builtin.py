"""The built-in Fashion-MNIST classifier."""

import onnx
import pytest


@pytest.fixture(scope="module")
def folder(root):
    return root / "models" / "fashion"


@pytest.fixture(scope="module")
def model(folder):
    return onnx.load(folder / "fashion-mnist.onnx")


def test_model_is_small_and_has_its_three_activations(model):
    assert model.ByteSize() < 400_000
    assert {node.op_type for node in model.graph.node} >= {"HardSigmoid", "Selu", "Shrink"}


def test_run_names_the_true_class_of_the_sample_image(onnxrun, folder, model):
    result = onnxrun("run", "builtin:fashion-mnist", "-i", folder / "ankle-boot.png", "--top", 1)
    assert result.returncode == 0, result.stderr
    labels = {entry.key: entry.value for entry in model.metadata_props}["labels"].splitlines()
    assert len(labels) == 10
    assert [label for label in labels if label in result.stdout] == ["Ankle boot"]
