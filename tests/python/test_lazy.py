"""Lazy tensors, against NumPy."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxrun
from onnxrun._arithmetic import UFUNCS

X = np.linspace(0.1, 0.9, 24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def graph():
    return onnxrun.Graph(threads=1)


FORMULAS = [
    "(x + 1) * (2 - x) / 3 - 1 / x",
    "x ** 2 + 2 ** x - x ** 0.5 + abs(-x)",
    "X * x - np.float32(2) * x",
    "x.astype(float) + [1, 2, 3, 4.5]",
    "x @ X[0].T + (X[0] @ x[1].T)",
    "((x > 0.3) & (x <= 0.8)) ^ ~(x >= 0.5) | (0.2 > x)",
    "(x == X[0]) | (x != X[1]) & (X[1] != x)",
    "np.square(x).sum()",
    "x.mean((0, -1), keepdims=True) + x.max(1)[:, None] - x.min()",
    "x.sum(())",
    "x.reshape(4, -1).T + x.reshape([6, 4])",
    "x.transpose(2, 0, -2)",
    "(x * 10).astype('int32') * 2 + 1",
    "x.astype(np.float64) * 0.1",
    "x[1]",
    "x[-1, ::2, -3:]",
    "x[..., 0]",
    "x[None, 0, ..., None, ::-1]",
    "x[..., 1, 2:0:-1, None]",
    "x[:, 5:]",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_gives_what_numpy_does(graph, formula):
    found, expected = (eval(formula, {"np": np, "X": X, "x": x}) for x in (graph.variable(X), X))
    assert_allclose(found.numpy(), expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc_builds_an_expression(graph, name):
    ufunc = getattr(np, name)
    x = X[0, :, :3] + (name == "arccosh")
    x = x > 0.2 if name.startswith("logical") else x
    others = [x.T] * (ufunc.nin - 1)
    found = ufunc(graph.variable(x), *others)
    assert isinstance(found, onnxrun.Lazy)
    assert_allclose(found.numpy(), ufunc(x, *others), rtol=1e-5, strict=True)


def test_numbers_keep_their_digits(graph):
    assert (graph.variable(np.int64(0)) + (2**62 + 1)).numpy() == 2**62 + 1
    assert (graph.variable(np.float64(1)) * 0.1).numpy() == 0.1
    assert graph.variable([0.5]).numpy().dtype == np.float32


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("(x.astype(int) * 0.5).numpy()", onnxrun.Error, "int64"),
        ("(x + X.astype(float)).numpy()", onnxrun.Error, "float64"),
        ("x.apply('Relux')", onnxrun.Error, "Relux"),
        ("x.apply('Elu', beta=1)", onnxrun.Error, "beta"),
        ("x.apply('Elu', alpha={})", TypeError, "dict"),
        ("x + onnxrun.Graph().variable(X)", onnxrun.ArgumentError, "another graph"),
        ("x.graph.variable(name='empty').numpy()", onnxrun.Error, "empty"),
        ("(x + 1).assign(X)", onnxrun.ArgumentError, "variable"),
        ("x.gradient(X)", TypeError, "lazy tensor"),
        ("bool(x)", TypeError, "no value"),
        ("list(x)", TypeError, "not iterable"),
        ("x[[0, 1]]", TypeError, "integer"),
        ("np.cumsum(x.apply('Neg'), out=x)", TypeError, "."),
    ],
)
def test_a_wrong_formula_is_refused(graph, formula, error, words):
    with pytest.raises(error, match=words):
        eval(formula, {"np": np, "onnxrun": onnxrun, "X": X, "x": graph.variable(X)})


def test_any_operator_takes_attributes_of_each_kind(graph):
    x = graph.variable(X)
    padded = x.apply("Pad", [0, 0, 1, 0, 0, 0], mode="edge")
    assert_array_equal(padded, np.pad(X, [(0, 0), (0, 0), (1, 0)], "edge"))
    assert_allclose(x.apply("HardSigmoid", alpha=0.25, beta=None), X / 4 + 0.5)
    assert_array_equal(graph.apply("ConstantOfShape", [2], value=np.int8([7])), np.int8([7, 7]))
    assert_array_equal(graph.apply("Einsum", x, equation="ijk -> kji"), X.T)
    assert_array_equal(x.apply("Clip", None, np.float32(0.5)), np.minimum(X, 0.5))
    values, places = graph.evaluate(*graph.apply_many("TopK", 2, x, [1], largest=False))
    assert_array_equal(values, X[..., :1])
    assert not places.any()


def test_a_variable_takes_new_sizes_without_a_new_plan(graph):
    x = graph.variable(X.copy())
    for size in (3, 5, 9):
        x.assign(np.ones((2, size, 4), np.float32))
        gc.collect()
        assert (x * 2.5).sum().numpy() == 20 * size
    assert graph.counters["compiles"] == 1
    assert "reduce" in x.sum().describe()


def test_a_constant_does_not_follow_its_array(graph):
    array = X.copy()
    constant = graph.constant(array)
    array.fill(0)
    assert_array_equal(constant, X)


def test_both_modes_give_the_derivatives_and_compose(graph):
    x, v = graph.variable(X, "x"), X[::-1]
    f = (x * np.sin(x)).sum()
    gradient = np.sin(X) + X * np.cos(X)
    assert_allclose(f.gradient(x), gradient, rtol=1e-5)
    assert_allclose(f.gradient(x, 3), 3 * gradient, rtol=1e-5)
    assert_allclose(f.jvp({x: v}), (gradient * v).sum(), rtol=1e-5)
    assert_allclose(f.gradient(x).jvp({x: v}), (2 * np.cos(X) - X * np.sin(X)) * v, rtol=1e-5)
    assert_allclose((x * x.detach()).gradient(x), X)
    assert_allclose(x.scale_derivatives(1, -1).gradient(x), -np.ones_like(X))


def test_the_gradient_check_passes_a_right_derivative_and_places_a_wrong_one(graph):
    x, unused = graph.variable(X, "x"), graph.variable(X, "unused")
    report = np.tanh(x).check_gradients([x, unused], "full")
    assert report and report.resolved > 0
    assert report.idle == ("unused",)
    report = np.tanh(x).scale_derivatives(1, 2).check_gradients([x])
    assert (bool(report), report.is_reverse_mode, report.variable) == (False, True, "x")
    assert report.computed == pytest.approx(2 * report.measured)


def test_strided_views(graph):
    x = graph.variable(np.arange(6, dtype=np.float32))
    windows = x.as_strided([2, 3], [1, 1], 1)
    assert windows.numpy().tolist() == [[1, 2, 3], [2, 3, 4]]
    assert windows.gradient(x).numpy().tolist() == [0, 1, 2, 2, 1, 0]
    assert x.as_strided_scatter([8, 9], [2], [3]).numpy().tolist() == [8, 1, 2, 9, 4, 5]


def test_a_model_is_called_with_expressions_for_its_weights(graph, model_bytes):
    source = "g (float[2] x) => (y) <float[2] w = {3, 4}> { y = Mul (x, w) }"
    x, w = graph.variable([1.0, 2.0]), graph.variable([5.0, 6.0])
    y = graph.call(onnxrun.Model(model_bytes(source)), {"x": x, "w": w})
    gc.collect()
    assert_array_equal(graph.evaluate(y, *y.gradients([x, w])), [[5, 12], [5, 6], [1, 2]])
