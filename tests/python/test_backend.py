"""onnxrun.backend, by itself and under ONNX's own runner."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxrun
from onnxrun import backend

# The runner takes len() of each item of a sequence, and this case expects a scalar there.
BREAKS_THE_RUNNER = "test_loop16_seq_none"

PAIR = """pair (float[n] a, float[n] b) => (float[n] sum, float[n] difference) {
    sum = Add (a, b)
    difference = Sub (a, b)
}"""
A = np.float32([5, 7])
B = np.float32([1, 2])


@pytest.fixture
def pair(model_bytes):
    return onnx.load_from_string(model_bytes(PAIR))


def test_the_runner_fails_only_the_cases_that_validate_does(known_failures):
    script = Path(__file__).with_name("run_onnx_suite.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    *faults, counts = result.stdout.splitlines()
    failed = {line.partition("_cpu: ")[0] for line in faults}
    assert failed == known_failures | {BREAKS_THE_RUNNER}, result.stdout + result.stderr
    assert counts == f"{2033 - len(failed)} passed, {len(failed)} failed"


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
