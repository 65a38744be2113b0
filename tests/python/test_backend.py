"""onnxrun.backend, and a sample of ONNX's own runner. run_onnx_suite.py runs all of it."""

import importlib
import re
import unittest

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.backend.test import BackendTest, loader
from onnx.backend.test.case import node as node_cases

import onnxrun
from onnxrun import backend

# Generating the cases of every operator would take far longer than running these.
GENERATORS = ("add", "concat", "equal", "gemm", "shape", "softmax", "split", "where")
SAMPLE = re.compile(
    r"test_(add|add_uint8|concat_2d_axis_1|equal_bcast|gemm_all_attributes|shape|softmax_example"
    r"|split_zero_size_splits_opset18|where_long_example|single_relu_model|Conv2d|operator_mm"
    r"|squeezenet)_cpu"
)

PAIR = """pair (float[n] a, float[n] b) => (float[n] sum, float[n] difference) {
    sum = Add (a, b)
    difference = Sub (a, b)
}"""
A = np.float32([5, 7])
B = np.float32([1, 2])


@pytest.fixture
def pair(model_bytes):
    return onnx.load_from_string(model_bytes(PAIR))


def test_passes_a_sample_of_the_runner(monkeypatch, tmp_path):
    for name in GENERATORS:
        importlib.import_module(f"{node_cases.__name__}.{name}")
    monkeypatch.setattr(loader, "import_recursive", lambda _: None)
    monkeypatch.setenv("ONNX_MODELS", str(tmp_path))
    runner = BackendTest(backend, test_kwargs={"test_add": {"rtol": 1e-6}})
    sample = [test for test in runner.test_suite if SAMPLE.fullmatch(test.id().split(".")[-1])]
    result = unittest.TestSuite(sample).run(unittest.TestResult())
    assert result.errors + result.failures + result.skipped == []
    assert result.testsRun == SAMPLE.pattern.count("|") + 1


@pytest.mark.parametrize("inputs", [[A, B], (A, B), {"b": B, "a": A}])
def test_inputs_and_outputs_go_by_position_or_name(pair, inputs):
    outputs = backend.run_model(pair, inputs, threads=1)
    assert_array_equal(outputs, [A + B, A - B])
    assert outputs["difference"] is outputs[1]


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        (A, onnxrun.InputError, 'missing input: "b"'),
        ([A, B, A], onnxrun.InputError, "got 3 inputs"),
        ([A, None], onnxrun.UnsupportedError, "holds NoneType"),
    ],
)
def test_refuses_wrong_inputs(pair, inputs, error, words):
    with pytest.raises(error, match=words):
        backend.run_model(pair, inputs)


def test_says_what_it_supports(pair):
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:999")
    assert not backend.supports_device("ABACUS")
    assert backend.is_compatible(pair)
    assert not backend.is_compatible(pair, "CUDA:999")
    pair.graph.node[0].domain = "example"
    assert not backend.is_compatible(pair)
    with pytest.raises(onnxrun.UnsupportedError, match="Add"):
        backend.prepare(pair)


def test_runs_a_node_with_an_input_left_out():
    node = onnx.helper.make_node("Clip", ["x", "", "highest"], ["y"])
    assert_array_equal(backend.run_node(node, [A, np.float32(6)]), [[5, 6]])
    with pytest.raises(onnxrun.InputError, match='"highest"'):
        backend.run_node(node, [A])


def test_runs_a_node_in_the_chosen_opset():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    x = np.zeros((1, 2, 4), np.float32)
    assert_allclose(backend.run_node(node, [x])["y"], 1 / 4)
    assert_allclose(backend.run_node(node, [x], opset_version=11)["y"], 1 / 8)
