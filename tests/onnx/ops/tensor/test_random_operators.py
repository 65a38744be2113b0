"""Dropout and the random distributions. Each bound is over five standard errors wide."""

import json

import numpy as np
import pytest
from onnx import TensorProto
from small_models import call, floats, function, gradient, model, node, outputs_of, save

X = {"x": floats(200, 200)}
TRAINS = {"on": np.array(True)}


def ratio(share):
    return {"ratio": np.array(share, np.float32)}


def assert_drops(y, share):
    assert (y == 0).mean() == pytest.approx(share, abs=0.015)
    np.testing.assert_allclose(y[y != 0], X["x"][y != 0] / (1 - share), rtol=1e-5)


def test_dropout_takes_its_ratio_as_data_and_reports_its_mask(onnxrun, tmp_path):
    inputs = X | ratio(0.3) | TRAINS
    proto = model([node("Dropout", "x ratio on", "y mask")], inputs, "y mask")
    outputs = outputs_of(onnxrun, tmp_path, proto, inputs)
    assert_drops(outputs["y"], 0.3)
    assert np.array_equal(outputs["mask"], outputs["y"] != 0)


def test_old_dropout_follows_its_attributes(onnxrun, tmp_path):
    nodes = [
        node("Dropout", "x", "a", ratio=0.25),
        node("Dropout", "x", "b", ratio=0.75),
        node("Dropout", "x", "c", ratio=0.75, is_test=1),
    ]
    outputs = outputs_of(onnxrun, tmp_path, model(nodes, X, "a b c", opset=6), X)
    for name, share in (("a", 0.25), ("b", 0.75), ("c", 0)):
        assert_drops(outputs[name], share)


DROP = function("Drop", [node("Dropout", "x _ on")], "x on")


@pytest.mark.parametrize(
    "drop",
    [lambda y: node("Dropout", "x _ on", y), lambda y: call("Drop", "x on", y)],
    ids=["node", "function"],
)
def test_each_dropout_has_its_own_mask_and_a_gradient_shares_it(onnxrun, tmp_path, drop):
    nodes = [drop("a"), drop("b"), gradient("x", "b", "d")]
    proto = model(nodes, X, "a b d", TRAINS, functions=[DROP])
    outputs = outputs_of(onnxrun, tmp_path, proto, X)
    assert ((outputs["a"] == 0) == (outputs["b"] == 0)).mean() == pytest.approx(0.5, abs=0.015)
    assert np.array_equal(outputs["d"], 2.0 * (outputs["b"] != 0))


def test_the_seed_decides_the_numbers(onnxrun, tmp_path):
    proto = model([node("RandomUniform", "", shape=[50])])
    first, again, other = (
        outputs_of(onnxrun, tmp_path, proto, {}, "--seed", seed)["y"] for seed in "112"
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def draws(onnxrun, folder, name, **attributes):
    """By the operator and its Like form in one graph, with the defaults and with `attributes`."""
    nodes = [
        node(name, "", "a", shape=[100, 400]),
        node(f"{name}Like", "x", "b"),
        node(name, "", "c", shape=[40000], dtype=TensorProto.DOUBLE, **attributes),
        node(f"{name}Like", "x", "d", dtype=TensorProto.DOUBLE, **attributes),
    ]
    outputs = outputs_of(onnxrun, folder, model(nodes, X, "a b c d"), X)
    found = [outputs[key] for key in "abcd"]
    assert [y.shape for y in found] == [(100, 400), (200, 200), (40000,), (200, 200)]
    assert [y.dtype for y in found] == [np.float32] * 2 + [np.float64] * 2
    assert abs(np.corrcoef([y.ravel() for y in found]) - np.eye(4)).max() < 0.03
    return found


def test_uniform_numbers_fill_their_range_evenly(onnxrun, tmp_path):
    a, b, c, d = draws(onnxrun, tmp_path, "RandomUniform", low=-3.0, high=5.0)
    for y in (a, b, (c + 3) / 8, (d + 3) / 8):
        counts, _ = np.histogram(y, 10, (0, 1))
        assert counts.sum() == y.size
        assert counts / y.size == pytest.approx(0.1, abs=0.01)


def test_normal_numbers_have_the_normal_quantiles(onnxrun, tmp_path):
    a, b, c, d = draws(onnxrun, tmp_path, "RandomNormal", mean=-3.0, scale=5.0)
    for y in (a, b, (c + 3) / 5, (d + 3) / 5):
        below = [(y < bound).mean() for bound in (-2, -1, 0, 1, 2)]
        assert below == pytest.approx([0.0228, 0.1587, 0.5, 0.8413, 0.9772], abs=0.015)


@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_a_seeded_dropout_has_the_masks_of_numpy(onnxrun, tmp_path, seed):
    nodes = [node("Dropout", "x ratio on", "y mask", seed=seed)]
    proto = model(nodes, X, "mask", ratio(0.25) | TRAINS, {"x": ["rows", "columns"]})
    expected = np.random.RandomState(seed).uniform(size=X["x"].shape) >= 0.25
    assert np.array_equal(outputs_of(onnxrun, tmp_path, proto, X)["mask"], expected)


@pytest.mark.parametrize(
    "name", ["RandomUniformLike", "RandomNormalLike", "Bernoulli", "Multinomial"]
)
def test_a_node_s_seed_replaces_that_of_the_options(onnxrun, tmp_path, name):
    feed = {"x": np.full((100, 2), 0.5, np.float32)}

    def draw(own, given):
        proto = model([node(name, "x", seed=own)], feed)
        return outputs_of(onnxrun, tmp_path, proto, feed, "--seed", given)["y"]

    assert np.array_equal(draw(1.0, "1"), draw(1.0, "2"))
    assert not np.array_equal(draw(1.0, "1"), draw(1.5, "1"))


def test_bernoulli_gives_ones_as_often_as_asked(onnxrun, tmp_path):
    feed = {"x": np.tile(np.float16([0, 0.125, 0.75, 1]), (40000, 1))}
    nodes = [node("Bernoulli", "x", "a"), node("Bernoulli", "x", "b", dtype=TensorProto.BOOL)]
    a, b = outputs_of(onnxrun, tmp_path, model(nodes, feed, "a b"), feed).values()
    assert (a.dtype, b.dtype) == (np.float16, bool)
    for y in (a, b):
        assert y.mean(0, np.float64) == pytest.approx([0, 0.125, 0.75, 1], abs=0.015)
        assert not y[:, 0].any()
        assert y[:, 3].all()


@pytest.mark.parametrize("classes", [1, 2, 5, 8, 11])
def test_multinomial_follows_the_softmax_of_each_row(onnxrun, tmp_path, classes):
    logits = floats(3, classes) + np.float32([[0], [1000], [-1000]])
    logits[0, 1::2] = logits[1, :-1:2] = -np.inf
    nodes = [
        node("Multinomial", "x", "many", sample_size=40000, dtype=TensorProto.INT64),
        node("Multinomial", "x", "one"),
    ]
    feed = {"x": logits}
    many, one = outputs_of(onnxrun, tmp_path, model(nodes, feed, "many one"), feed).values()
    assert (many.dtype, one.dtype, one.shape) == (np.int64, np.int32, (3, 1))
    weights = np.exp(logits - logits.max(1, keepdims=True))
    shares = np.array([np.bincount(row, minlength=classes) for row in many]) / 40000
    assert shares == pytest.approx(weights / weights.sum(1, keepdims=True), abs=0.015)
    assert not shares[weights == 0].any()


def test_a_trainer_draws_fresh_masks_for_a_seeded_dropout(onnxrun, tmp_path):
    """The loss is the mean of what is kept, and the weight hardly moves."""
    nodes = [node("Mul", "x w", "h"), node("Dropout", "h _ on", seed=0)]
    feed = {"x": floats(4, 50)}
    path = save(tmp_path, model(nodes, feed, "y", {"w": floats(50)} | TRAINS))
    np.save(tmp_path / "x.npy", feed["x"])
    flags = "--train w --loss output --lr 1e-12 --epochs 3 --batch 4 --no-shuffle --json"
    result = onnxrun(
        "train", path, "-i", tmp_path / "x.npy", "-o", tmp_path / "tuned.onnx", *flags.split()
    )
    assert result.returncode == 0, result.stderr
    assert np.diff(np.sort(json.loads(result.stdout)["losses"])).min() > 1e-4
