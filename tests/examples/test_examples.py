"""The programs of examples/, as the build made them."""

import subprocess

import numpy as np
import onnxruntime
import pytest


@pytest.fixture
def model(root):
    return root / "models/fashion/fashion-mnist.onnx"


@pytest.fixture
def infer(build_dir, model, tmp_path):
    def run(array):
        np.save(tmp_path / "input.npy", array)
        command = [build_dir / "examples/infer", model, tmp_path / "input.npy"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_infer_prints_what_onnx_runtime_computes(infer, model):
    image = np.random.default_rng(0).random((1, 1, 28, 28), np.float32)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"image": image})
    result = infer(image)
    heading, _, values = result.stdout.partition(":")
    assert (result.returncode, heading) == (0, "probabilities (10 values)")
    np.testing.assert_allclose(np.array(values.split(), float), expected[0], rtol=1e-4, atol=1e-7)


def test_infer_passes_on_the_librarys_message(infer):
    result = infer(np.zeros(3, np.float32))
    assert result.returncode == 1
    assert '"image"' in result.stderr
