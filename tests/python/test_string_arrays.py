"""Strings go in and come out."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxrun

TRANSPOSE = helper.make_node("Transpose", ["x"], ["y"])


def transposer():
    port = helper.make_tensor_value_info("x", TensorProto.STRING, ["n", "m"])
    graph = helper.make_graph([TRANSPOSE], "g", [port], [helper.make_empty_tensor_value_info("y")])
    return onnxrun.Model(helper.make_model(graph).SerializeToString())


@pytest.mark.parametrize("dtype", [object, str, np.dtypes.StringDType()])
def test_strings_of_any_dtype_come_back_as_objects(dtype):
    x = np.array([["", "zwölf"], ["a\0b", "😀"]], dtype)
    y = transposer().run({"x": x})["y"]
    assert (y.dtype, y.tolist()) == (object, x.T.tolist())


def test_bytes_that_are_not_utf8_survive():
    model = transposer()
    once = model.run({"x": np.array([[b"\xff"]])})["y"]
    assert model.run({"x": once})["y"].item().encode("utf-8", "surrogateescape") == b"\xff"


def test_other_objects_are_refused():
    with pytest.raises(onnxrun.UnsupportedError, match=r'input "x".*holds int'):
        transposer().run({"x": np.array([["a", 1]], object)})
