"""Dropout and the random distributions. Each bound is over five standard errors wide."""

import numpy as np
import pytest
from onnx import TensorProto
from small_models import call, floats, function, gradient, model, node, outputs_of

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
