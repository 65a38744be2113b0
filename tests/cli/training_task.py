"""A small classifier with its data, for the tests of `train`."""

import contextlib
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
from cli_support import port, save_model
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((40, 6), np.float32)
LABELS = X[:, :3].argmax(1)
WEIGHTS = {
    "body.weight": RANDOM.standard_normal((6, 5), np.float32),
    "head.weight": RANDOM.standard_normal((5, 3), np.float32),
    "head.bias": RANDOM.standard_normal(3, np.float32),
}
LINE = ["train", "model.onnx", "-o", "tuned.onnx", "-i", "x.npy", "--target", "y.npy"]


def classifier(batch="batch", dropout=0.0):
    ratio = numpy_helper.from_array(np.float32(dropout))
    nodes = [
        helper.make_node("MatMul", ["x", "body.weight"], ["hidden"], name="body"),
        helper.make_node("Constant", [], ["ratio"], value=ratio),
        helper.make_node("Dropout", ["hidden", "ratio"], ["kept"]),
        helper.make_node("Gemm", ["kept", "head.weight", "head.bias"], ["logits"], name="head"),
    ]
    save_model(nodes, [port("x", [batch, 6])], [port("logits", [batch, 3])], weights=WEIGHTS)


def saved_weights(path="tuned.onnx"):
    return {x.name: numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}


def stored_labels(path="tuned.onnx"):
    stored = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return stored["labels"].split("\n") if "labels" in stored else None


def changed_weights(path="tuned.onnx"):
    saved = saved_weights(path)
    return {name for name, array in WEIGHTS.items() if not np.array_equal(saved[name], array)}


def cross_entropy(logits, labels):
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels])


def first_logits(x):
    return x @ WEIGHTS["body.weight"] @ WEIGHTS["head.weight"] + WEIGHTS["head.bias"]


def folder_contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@contextlib.contextmanager
def started(line, **options):
    """A process that Ctrl-C can reach, and that does not outlive the block."""
    # A background job's children would inherit an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, **streams | options) as process:
        signal.signal(signal.SIGINT, inherited)
        try:
            yield process
        finally:
            process.kill()


def wait_for_a_step(process):
    next(message for message in process.stderr if message.startswith("step "))
