"""A test that takes `ort` runs on ONNX Runtime, which proves it right, and on onnxrun.ort."""

import importlib

import pytest
from onnx import parser

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3, "example" : 1]>'


@pytest.fixture(autouse=True)
def skip_if_sanitized(is_sanitized):
    if is_sanitized:
        pytest.skip("a sanitized library ends a process that did not start with its runtime")


@pytest.fixture(params=["onnxruntime", "onnxrun.ort"])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def ours():
    """For what only onnxrun.ort does."""
    return importlib.import_module("onnxrun.ort")


@pytest.fixture
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


@pytest.fixture(scope="session")
def parse():
    """Turns a graph in ONNX's text syntax into a model."""
    return lambda graph: parser.parse_model(HEADER + graph)


@pytest.fixture
def load(ort, parse):
    """Makes a session from such a graph, and InferenceSession's other arguments."""
    return lambda graph, *rest, **keywords: ort.InferenceSession(
        parse(graph).SerializeToString(), *rest, **keywords
    )


@pytest.fixture(scope="session")
def two_outputs(parse):
    graph = "g(float[N] x) => (float[N] y, float[N] z) { y = Neg(x) z = Mul(x, x) }"
    return parse(graph).SerializeToString()


@pytest.fixture
def session(ort, two_outputs):
    return ort.InferenceSession(two_outputs)
