"""onnxrun.Trainer and onnxrun.Dataset."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxrun

LINEAR = """linear (float[batch,3] x) => (float[batch,2] y)
<float[3,2] weight = {0.1, -0.2, 0.3, 0.4, -0.5, 0.6}, float[2] bias = {0.1, -0.1}> {
    product = MatMul (x, weight)
    y = Add (product, bias)
}"""
WEIGHT = np.float32([[0.1, -0.2], [0.3, 0.4], [-0.5, 0.6]])
BIAS = np.float32([0.1, -0.1])
X = np.random.default_rng(0).standard_normal((64, 3), np.float32)
LABELS = (X[:, 0] > X[:, 1]).astype(np.int64)
TARGET = np.eye(2, dtype=np.float32)[LABELS]


@pytest.fixture
def model(model_bytes):
    return onnxrun.Model(model_bytes(LINEAR), threads=1)


@pytest.fixture
def data():
    return onnxrun.Dataset({"x": X}, LABELS)


def trained_names(trainer):
    return [name for name, parameter in trainer.parameters().items() if parameter.is_trained]


def test_a_step_is_that_of_the_formula(model):
    trainer = onnxrun.Trainer(model, loss="mse", optimizer="sgd", learning_rate=0.5)
    before = trainer.parameters()
    progress = trainer.step(onnxrun.Dataset({"x": X}, TARGET))
    error = X @ WEIGHT + BIAS - TARGET
    assert (progress.step, progress.samples, progress.learning_rate) == (1, 64, 0.5)
    assert progress.loss == pytest.approx(np.mean(error**2), rel=1e-5)
    expected = WEIGHT - 0.5 * X.T @ (2 * error / error.size)
    assert_allclose(trainer.parameters()["weight"].value, expected, atol=1e-6)
    assert_array_equal(before["weight"].value, WEIGHT, strict=True)
    assert_array_equal(before["bias"].value, BIAS, strict=True)


def test_the_loss_and_its_output_change_apart(model):
    data = onnxrun.Dataset({"x": X}, TARGET)
    trainer = onnxrun.Trainer(model, output="product", loss="l1")
    assert trainer.evaluate(data).loss == pytest.approx(np.abs(X @ WEIGHT - TARGET).mean(), 1e-5)
    trainer.configure(output=None)
    expected = np.abs(X @ WEIGHT + BIAS - TARGET).mean()
    assert trainer.evaluate(data).loss == pytest.approx(expected, 1e-5)
    trainer.configure(loss="output")
    expected = (X @ WEIGHT + BIAS).mean()
    assert trainer.evaluate(onnxrun.Dataset({"x": X})).loss == pytest.approx(expected, 1e-5)


def test_fits_and_saves(model, data, tmp_path):
    trainer = onnxrun.Trainer(model, learning_rate=0.2, batch_size=16)
    trainer.fit(data, 10)
    assert trainer.counters["runs"] == 40
    accuracy = trainer.evaluate(data).accuracy
    assert accuracy > 0.9
    trainer.save(tmp_path / "tuned.onnx")
    logits = onnxrun.Model(tmp_path / "tuned.onnx").run({"x": X})["y"]
    assert (logits.argmax(1) == LABELS).mean() == accuracy
    assert_allclose(model.run({"x": X})["y"], X @ WEIGHT + BIAS, atol=1e-6)
    with pytest.raises(onnxrun.FileError, match="absent"):
        trainer.save(tmp_path / "absent" / "tuned.onnx")


def test_trains_only_the_chosen_weights(model, data):
    trainer = onnxrun.Trainer(model)
    trainer.select("b*")
    assert trained_names(trainer) == ["bias"]
    trainer.step(data)
    assert_array_equal(trainer.parameters()["weight"].value, WEIGHT)
    trainer.select("weight", "bias")
    trainer.freeze("bias")
    assert trained_names(trainer) == ["weight"]
    with pytest.raises(onnxrun.ArgumentError, match="encoder"):
        trainer.freeze("encoder.*")


def test_a_dataset_keeps_and_scales_its_arrays(model):
    pixels = np.full((8, 3), 100, np.uint8)
    data = onnxrun.Dataset({"x": pixels}, np.zeros((2, 8), np.float32).T, scale={"x": 0.01})
    pixels.fill(200)
    del pixels
    trainer = onnxrun.Trainer(model, loss="mse")
    gc.collect()
    expected = np.mean((2 * WEIGHT.sum(0) + BIAS) ** 2)
    assert trainer.evaluate(data).loss == pytest.approx(expected, 1e-5)


def test_threads_may_share_a_trainer(model, data):
    trainer = onnxrun.Trainer(model)
    with ThreadPoolExecutor(4) as pool:
        steps = pool.map(lambda _: trainer.step(data).step, range(100))
    assert sorted(steps) == list(range(1, 101))


# ---- The callback ----


def test_the_callback_sees_each_step(model, data):
    seen = []
    trainer = onnxrun.Trainer(model, schedule="linear", learning_rate=1, batch_size=40)
    trainer.fit(data, epochs=2, callback=seen.append)
    assert [(p.step, p.epoch, p.samples, p.ends_epoch, p.learning_rate) for p in seen] == [
        (1, 0, 40, False, 1),
        (2, 0, 24, True, 0.75),
        (3, 1, 40, False, 0.5),
        (4, 1, 24, True, 0.25),
    ]
    assert {progress.total_steps for progress in seen} == {4}


def test_the_callback_may_use_the_trainer_and_stop_it(model, data):
    trainer = onnxrun.Trainer(model)
    losses = []

    def callback(progress):
        losses.append(trainer.evaluate(data).loss)
        trainer.configure(learning_rate=0)
        return np.bool_(progress.step < 3)

    trainer.fit(data, 100, callback=callback)
    assert losses == [losses[0]] * 3


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt, SystemExit, StopIteration])
def test_an_exception_of_the_callback_ends_the_training(model, data, kind):
    trainer = onnxrun.Trainer(model)
    failure = kind("enough")

    def callback(_):
        raise failure

    with pytest.raises(kind) as caught:
        trainer.fit(data, 100, callback=callback)
    assert caught.value is failure
    assert trainer.step(data).step == 2


def test_ctrl_c_inside_the_library_ends_the_training(python, root):
    # Nearly all the time is spent in C, so that is where the signals arrive.
    source = """
        import os, signal, sys, threading, numpy, onnxrun
        signal.signal(signal.SIGINT, signal.default_int_handler)
        trainer = onnxrun.Trainer(onnxrun.Model(sys.argv[1], threads=1))
        data = onnxrun.Dataset({"image": numpy.ones((32, 28, 28), "uint8")}, [0] * 32)
        for callback in (None, lambda progress: True) * 2:
            try:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                trainer.fit(data, 10**9, callback=callback)
            except KeyboardInterrupt:
                print("interrupted")
    """
    result = python(source, root / "models/fashion/untrained.onnx")
    assert (result.stdout, result.stderr) == ("interrupted\n" * 4, "")


# ---- Refusals ----


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"lr": 0.1}, TypeError, 'unknown setting "lr".*learning_rate'),
        ({"learning_rate": "0.1"}, TypeError, "str"),
        ({"learning_rate": -1}, onnxrun.ArgumentError, "the learning rate must be"),
        ({"batch_size": 1.5}, onnxrun.ArgumentError, "whole number"),
        ({"optimizer": "lion"}, onnxrun.ArgumentError, "choose from sgd, adam, adamw"),
        ({"schedule": "steps"}, onnxrun.ArgumentError, "unknown schedule"),
        ({"loss": "hinge"}, onnxrun.ArgumentError, "unknown loss"),
        ({"output": "z"}, onnxrun.ArgumentError, '"z"'),
    ],
)
def test_refuses_a_wrong_setting(model, settings, error, words):
    with pytest.raises(error, match=words):
        onnxrun.Trainer(model, **settings)


def test_refuses_wrong_data(model, data):
    trainer = onnxrun.Trainer(model)
    with pytest.raises(onnxrun.InputError, match="NaN"):
        trainer.fit(onnxrun.Dataset({"x": X * np.nan}, LABELS))
    with pytest.raises(onnxrun.InputError, match="63"):
        trainer.step(onnxrun.Dataset({"x": X}, LABELS[1:]))
    with pytest.raises(onnxrun.ArgumentError, match="epochs is out of range"):
        trainer.fit(data, 2**64 + 1)
    with pytest.raises(onnxrun.ArgumentError, match='no input "z" to scale'):
        onnxrun.Dataset({"x": X}, scale={"z": 2})
    assert_array_equal(trainer.parameters()["weight"].value, WEIGHT)


def test_refuses_an_object_of_another_class(model, data):
    with pytest.raises(TypeError, match="must be a Model"):
        onnxrun.Trainer(data)
    with pytest.raises(TypeError, match="must be a Dataset"):
        onnxrun.Trainer(model).fit(model)
