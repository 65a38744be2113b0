"""Training against PyTorch's stored results, which models/training_references.py makes."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import outputs_of, report, save_npy

TASK = Path(__file__).resolve().parents[2] / "models" / "training"
REFERENCES = json.loads((TASK / "pytorch.json").read_text())


@pytest.mark.parametrize("name", REFERENCES)
def test_twenty_steps_end_where_pytorchs_do(onnxrun, name):
    reference = REFERENCES[name]
    flags = reference["flags"].split()
    data = np.load(TASK / "data.npz")
    if "--loss" not in flags:
        flags += ["--target", f"{TASK / 'data.npz'}:target"]
    elif "output" not in flags:
        flags += ["--target", save_npy("one-hot.npy", np.eye(4, dtype="f4")[data["target"]])]
    line = ["train", TASK / "model.onnx", "-o", "tuned.onnx", "-i", TASK / "data.npz", *flags]
    losses = report(onnxrun(*line, "--no-shuffle", "--json"))["losses"]
    np.testing.assert_allclose(losses, reference["losses"], rtol=1e-4, atol=1e-5)

    onnx.checker.check_model("tuned.onnx", full_check=True)
    expected = np.reshape(reference["outputs"], (-1, 4))
    images = data["image"][: len(expected)]
    (ours,) = outputs_of(onnxrun, "tuned.onnx", "-i", save_npy("images.npy", images))
    (theirs,) = onnxruntime.InferenceSession("tuned.onnx").run(None, {"image": images})
    largest = np.abs(expected).max()
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4 * largest)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * largest)
