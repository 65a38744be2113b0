"""Operators that Python functions compute."""

import dataclasses
import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxrun

X = np.float32([1, 2, 3])
POWER = onnxrun.CustomOperator(
    "example::Power",
    lambda x, exponent: x**exponent,
    vjp=lambda xs, _, gradients, exponent: gradients[0] * exponent * xs[0] ** (exponent - 1),
    jvp=lambda xs, _, tangents, exponent: tangents[0] * exponent * xs[0] ** (exponent - 1),
)
CUBE = "g (float[n] x) => (float[n] y) { y = example.Power <exponent = 3> (x) }"


def test_a_model_uses_it_after_the_definition_is_dropped(model_bytes):
    model = onnxrun.Model(model_bytes(CUBE), operators=[dataclasses.replace(POWER)])
    context = onnxrun.Context(model)
    del model
    gc.collect()
    for x in (X, X[:2]):
        assert_array_equal(context.run({"x": x})["y"], x**3)


def test_several_outputs_whose_shapes_depend_on_the_data(model_bytes):
    def split(text, separator):
        words = np.array(text.item().split(separator), object)
        return words, np.int64([len(word) for word in words])

    operator = onnxrun.CustomOperator("example::Words", split, shape=split, shape_reads_data=True)
    graph = 'g (string x) => (words, sizes) { words, sizes = example.Words <separator = "-"> (x) }'
    model = onnxrun.Model(model_bytes(graph), operators=[operator])
    for text in ("zwölf-a", "a-bb-ccc"):
        words, sizes = model.run({"x": text}).values()
        assert words.tolist() == text.split("-")
        assert sizes.tolist() == list(map(len, words))


def test_the_shape_function_gets_types(model_bytes):
    def shape(x, exponent):
        return onnxrun.TensorType(np.dtype("float64"), (exponent, *x.shape))

    def compute(x, exponent):
        return x ** np.arange(exponent)[:, None]

    operator = onnxrun.CustomOperator("example::Power", compute, shape=shape)
    source = model_bytes(CUBE.replace("float[n] y", "y"))
    found = onnxrun.Model(source, operators=[operator]).run({"x": X})["y"]
    assert_array_equal(found, compute(X, 3), strict=True)


def test_its_derivatives_are_used_and_checked():
    def cube(operator):
        x = onnxrun.Graph(operators=[operator]).variable(X)
        return x, x.apply("example::Power", exponent=3)

    x, y = cube(POWER)
    assert_allclose([y.gradient(x).numpy(), y.jvp({x: [1, 1, 1]}).numpy()], [3 * X**2] * 2)
    assert y.check_gradients([x], "full")
    x, y = cube(dataclasses.replace(POWER, vjp=lambda xs, ys, gradients, exponent: gradients[0]))
    report = y.check_gradients([x])
    assert (report.passed, report.is_reverse_mode) == (False, True)


def test_training_passes_through_it(model_bytes):
    source = """g (float[n,1] x) => (float[n,1] y) <float[1,1] w = {1}> {
        scaled = MatMul (x, w) y = example.Power <exponent = 2> (scaled) }"""
    model = onnxrun.Model(model_bytes(source), operators=[POWER])
    trainer = onnxrun.Trainer(model, loss="mse", optimizer="sgd", learning_rate=0.1)
    trainer.select("w")
    trainer.step(onnxrun.Dataset({"x": np.float32([[1]])}, np.float32([[4]])))
    assert_allclose(trainer.parameters()["w"].value, [[1 + 0.1 * 2 * 3 * 2]], rtol=1e-6)


@pytest.mark.parametrize(
    ("compute", "error", "words"),
    [
        (lambda x, exponent: 1 // 0, ZeroDivisionError, 'node "y"'),
        (lambda x, exponent: x[:1], onnxrun.ArgumentError, r"\(1,\) in place of \(3,\)"),
        (lambda x, exponent: (), onnxrun.ArgumentError, "0 results"),
        (lambda x, exponent: x * 1j, TypeError, "complex"),
    ],
)
def test_a_failure_is_raised_by_the_run(model_bytes, compute, error, words):
    operator = onnxrun.CustomOperator("example::Power", compute)
    with pytest.raises(error, match=words):
        onnxrun.Model(model_bytes(CUBE), operators=[operator]).run({"x": X})
