"""Engines in their workers, taking turns on a real model."""

import argparse
from functools import partial

import interleaving
import numpy as np
import onnx
import pytest
import results
from engines.jobs import Setup

X = np.array([[-1, 2, -3, 4]], np.float32)


@pytest.fixture
def entry(tmp_path):
    text = '<ir_version: 9, opset_import: ["": 20]>'
    text += "g (float[n, 4] x) => (float[n, 4] y) {y = Relu(x)}"
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")

    def make(model="model.onnx"):
        setup = Setup(str(tmp_path / model), 1, {"x": X}, sizes={"n": 1})
        return interleaving.Entry("onnxruntime", "Inference", setup)

    return make


@pytest.mark.parametrize("compare", [interleaving.compare_warm, interleaving.compare_cold])
def test_an_engine_that_dies_leaves_its_last_message_and_the_others_go_on(entry, compare):
    options = argparse.Namespace(library="", seconds=1e-3, rounds=2)
    check_outputs = partial(results.Measurement.check, expected=[np.maximum(X, 0)], tolerance=0)
    row = compare({"broken": entry("absent.onnx"), "working": entry()}, check_outputs, options)
    assert "absent.onnx" in row["broken"].failure
    assert row["working"].failure is None
    assert len(row["working"].values("median_ms")) == 2


def test_a_wrong_result_from_a_worker_voids_its_times(entry):
    options = argparse.Namespace(library="", seconds=1e-3, rounds=1)
    check_outputs = partial(results.Measurement.check, expected=[X], tolerance=1e-4)
    assert (
        interleaving.compare_warm({"engine": entry()}, check_outputs, options)["engine"].median()
        is None
    )
