"""Heads, adapters, checkpoints, custom losses, image files, ranks and the progress bar."""

import dataclasses
import os
import pty
import subprocess
import sys
import termios
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import onnxrun

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (16, 28, 28), np.uint8)
LABELS = np.arange(16) % 2
IMAGES = {"image": (PIXELS[:, None] / 255).astype(np.float32)}
LINE = "g (float[n,1] x) => (float[n,1] y) <float[1,1] w = {1}> { y = MatMul (x, w) }"
X = np.float32([[1], [2], [3], [4]])


@pytest.fixture
def base(root):
    return onnxrun.Model(root / "models/fashion/fashion-mnist.onnx", threads=1)


@pytest.fixture
def data():
    return onnxrun.Dataset({"image": PIXELS}, LABELS, scale={"image": 1 / 255})


@pytest.fixture
def line(model_bytes):
    def trainer(**settings):
        made = onnxrun.Trainer(onnxrun.Model(model_bytes(LINE), threads=1), **settings)
        made.select("w")
        return made

    return trainer


def weights(trainer):
    return {name: item.value for name, item in trainer.parameters().items()}


def test_a_head_and_adapters_train_and_come_back_from_each_kind_of_file(base, data, tmp_path):
    model = base.adapt(classes=["even", "odd"], lora="0.9.*", lora_rank=2, metadata={"by": "me"})
    trainer = onnxrun.Trainer(model, learning_rate=0.02)
    trainer.fit(data, 30)
    assert trainer.evaluate(data).accuracy > 0.9
    trained = {name for name, item in trainer.parameters().items() if item.is_trained}
    assert {name.rpartition(".")[2] for name in trained} == {"lora_A", "lora_B", "weight", "bias"}

    trainer.save_adapters(tmp_path / "lora.safetensors")
    trainer.save(tmp_path / "tuned.onnx")
    loaded = base.load_adapters(tmp_path / "lora.safetensors")
    loaded.save(tmp_path / "merged.onnx")
    expected = loaded.run(IMAGES)["logits"]
    assert (expected.argmax(1) == LABELS).mean() > 0.9
    for name in ("tuned.onnx", "merged.onnx"):
        saved = onnxrun.Model(tmp_path / name)
        assert_allclose(saved.run(IMAGES)["logits"], expected, atol=1e-4)
        assert (saved.metadata["labels"].split(), saved.metadata["by"]) == (["even", "odd"], "me")
        assert saved.preprocessing("image").scale == 1 / 255
    assert base.outputs[0].name == "probabilities"


def test_a_resumed_training_is_the_same_to_the_bit(base, data, tmp_path):
    whole, first, second = (onnxrun.Trainer(base, batch_size=4) for _ in range(3))
    whole.fit(data, 2)
    first.fit(data, 2, callback=lambda now: now.step < 3)
    first.save_checkpoint(tmp_path / "run.checkpoint", "zwölf")
    assert second.load_checkpoint(tmp_path / "run.checkpoint") == "zwölf"
    assert second.progress.step == 3
    second.fit(data, 2)
    np.testing.assert_equal(weights(second), weights(whole))


def test_a_loss_is_a_function_or_an_expression(line):
    graph = onnxrun.Graph()
    expression = np.square(graph.variable(name="y") - graph.variable(name=""))
    results = []
    for loss in ("mse", lambda output, target: (output - target) ** 2, expression):
        trainer = line(loss=loss, optimizer="sgd", learning_rate=0.01)
        progress = trainer.step(onnxrun.Dataset({"x": X}, 3 * X))
        results.append([progress.loss, weights(trainer)["w"].item()])
    assert_allclose(results, [[30, 1.3]] * 3, rtol=1e-6)
    with pytest.raises(TypeError, match="must return a Lazy"):
        line(loss=lambda output, target: 1.0)


def test_some_weights_get_a_rate_of_their_own(base, data):
    trainer = onnxrun.Trainer(base.adapt(classes=2), learning_rate=0)
    trainer.configure_for("head.*", learning_rate=0.1)
    before = weights(trainer)
    trainer.set_profiling(True)
    trainer.step(data)
    moved = {name for name, value in weights(trainer).items() if (value != before[name]).any()}
    assert moved == {"head.weight", "head.bias"}
    assert max(step.flops for step in trainer.profile()) > 0
    assert "arena" in trainer.describe()


def test_image_files_train_as_their_pixels_do(base, data, tmp_path):
    paths = [tmp_path / f"{index}é.png" for index in range(len(PIXELS))]
    for path, pixels in zip(paths, PIXELS, strict=True):
        Image.fromarray(pixels).save(path)
    recipe = onnxrun.ImageRecipe(channels=1, height=28, width=28)
    trainer = onnxrun.Trainer(base)
    progress = trainer.step(onnxrun.Dataset({"image": onnxrun.ImageFiles(paths, recipe)}, LABELS))
    assert progress.loss == pytest.approx(onnxrun.Trainer(base).step(data).loss)
    trainer.save(tmp_path / "tuned.onnx")
    assert onnxrun.Model(tmp_path / "tuned.onnx").preprocessing("image").image == recipe


def test_a_validation_set_is_split_off_and_columns_are_recorded(line, tmp_path):
    data = onnxrun.Dataset({"x": X.copy()}, X.copy(), columns={"x": ["länge"]})
    validation = data.split_off(0.25)
    trainer = line(loss="mse")
    assert (trainer.step(data).samples, trainer.evaluate(validation).samples) == (3, 1)
    trainer.save(tmp_path / "line.onnx")
    assert onnxrun.Model(tmp_path / "line.onnx").preprocessing("x").columns == ("länge",)


def test_early_stopping_counts_from_the_best(line):
    progress = line(loss="mse").evaluate(onnxrun.Dataset({"x": X}, X))
    stopping = onnxrun.EarlyStopping(patience=2)
    seen = [
        (stopping.update(dataclasses.replace(progress, step=step, loss=loss)), stopping.should_stop)
        for step, loss in enumerate([3, 1, 2, 1])
    ]
    assert seen == [(True, False), (True, False), (False, False), (False, True)]
    assert (stopping.best_step, stopping.best_loss) == (1, 1)


def test_two_ranks_take_the_step_of_one(line):
    shares, meeting = [None, None], threading.Barrier(2, timeout=30)

    def train(rank, count=2):
        def all_reduce(numbers):
            shares[rank] = numbers.copy()
            meeting.wait()
            numbers[:] = sum(shares)
            meeting.wait()

        trainer = line(loss="mse", optimizer="sgd")
        trainer.set_ranks(rank, count, all_reduce)
        trainer.step(onnxrun.Dataset({"x": X}, 3 * X))
        return weights(trainer)["w"]

    with ThreadPoolExecutor(2) as pool:
        assert_allclose(list(pool.map(train, range(2))), [train(0, 1)] * 2, rtol=1e-6)


def test_overlapped_ranks_sum_on_another_thread_and_refuse_a_bad_gradient(model_bytes):
    graph = """g (float[n,1] x) => (float[n,1] y) <float[1,1] w = {1}>
        { product = MatMul (x, w) y = Sqrt (product) }"""
    threads = set()

    def double(numbers):
        """As if the other rank were alike. Its statuses and hash are the float64 numbers."""
        threads.add(threading.get_ident())
        if numbers.dtype == np.float32 and numbers.size == 1:
            numbers *= 2
        elif numbers.dtype == np.float64:
            numbers[3] = numbers[2]

    def step(x, count):
        trainer = onnxrun.Trainer(onnxrun.Model(model_bytes(graph)), loss="output", optimizer="sgd")
        trainer.select("w")
        trainer.set_ranks(0, count, double, overlap=True)
        trainer.step(onnxrun.Dataset({"x": np.float32([[x], [x]])}))
        return weights(trainer)["w"]

    assert_allclose(step(4, 2), step(4, 1), rtol=1e-6)
    assert step(4, 2) != 1
    assert threads - {threading.get_ident()}
    with pytest.raises(onnxrun.InputError, match="a gradient is NaN or infinite"):
        step(0, 2)


def test_a_cancelled_trainer_changes_nothing(line):
    trainer = line(loss="mse")
    trainer.set_cancelled(True)
    with pytest.raises(onnxrun.CancelledError):
        trainer.step(onnxrun.Dataset({"x": X}, 3 * X))
    assert_array_equal(weights(trainer)["w"], [[1]])


FIT = """
import sys, numpy, onnxrun
data = onnxrun.Dataset({"image": numpy.zeros((8, 28, 28), "uint8")}, numpy.arange(8))
onnxrun.Trainer(onnxrun.Model(sys.argv[1]), batch_size=4).fit(data, 3)
"""


def test_a_progress_bar_shows_on_a_terminal_and_in_a_notebook_only(python, root):
    model = root / "models/fashion/fashion-mnist.onnx"
    assert python(FIT, model).stderr == ""
    assert "6/6" in python("import sys; sys.modules['ipykernel'] = sys" + FIT, model).stderr
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    subprocess.run([sys.executable, "-c", FIT, model], stderr=terminal, check=True, timeout=60)
    shown = os.read(reader, 1 << 16).decode()
    for descriptor in (reader, terminal):
        os.close(descriptor)
    assert all(part in shown for part in ("epoch 3", "6/6", "loss", "accuracy")), shown
