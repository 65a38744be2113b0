"""Training finishes on the files that it started with, whatever is written over them meanwhile."""

import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import port, save_model, save_npy, succeeded
from onnx import helper
from training_task import LINE, started, wait_for_a_step

ROWS, WIDTH = 4096, 128


def write_task(seed, is_external):
    random = np.random.default_rng(seed)
    shapes = {"table": (ROWS, WIDTH), "body": (WIDTH, WIDTH), "head": (WIDTH, 3)}
    nodes = [
        helper.make_node("Gather", ["table", "x"], ["rows"]),
        helper.make_node("MatMul", ["rows", "body"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "head"], ["y"]),
    ]
    ids = helper.make_tensor_value_info("x", onnx.TensorProto.INT64, ["n"])
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    save_model(nodes, [ids], [port("y", ["n", 3])], weights=weights)
    if is_external:
        onnx.save(onnx.load("model.onnx"), "model.onnx", save_as_external_data=True, location="w")
    save_npy("x.npy", random.integers(0, ROWS, 2000))
    save_npy("y.npy", random.integers(0, 3, 2000))


@pytest.mark.parametrize("is_external", [False, True], ids=["inside", "external"])
@pytest.mark.parametrize("is_cut", [False, True], ids=["copied_over", "truncated"])
@pytest.mark.parametrize("flags", ["--freeze table --freeze body", "--lora body"])
def test_the_saved_model_is_that_of_an_undisturbed_run(onnxrun, flags, is_cut, is_external):
    write_task(1, is_external)
    others = {file: file.rename(f"other-{file}") for file in sorted(Path().iterdir())}
    write_task(0, is_external)
    line = [*LINE, *flags.split(), "--batch", "4", "--epochs", "6"]
    succeeded(onnxrun(*line))
    undisturbed = onnx.load("tuned.onnx")
    Path("tuned.onnx").unlink()
    with started([onnxrun.path, *line]) as process:
        wait_for_a_step(process)
        process.send_signal(signal.SIGSTOP)
        assert not Path("tuned.onnx").exists()
        for file, other in others.items():
            file.write_bytes(b"") if is_cut else shutil.copyfile(other, file)
        process.send_signal(signal.SIGCONT)
        messages = process.stderr.read()
        assert process.wait() == 0, messages
    assert onnx.load("tuned.onnx") == undisturbed
