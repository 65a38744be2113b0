"""Comparing results, and finding the first node that differs."""

import numpy as np
import pytest

import onnxrun

X = np.float32([1, 2])
CHAIN = "g (float[2] x) => (float[2] y) {{ a = Neg (x) b = {} (a) y = Exp (b) }}"


def test_a_comparison_says_how_they_differ():
    assert onnxrun.compare(X, X * 1.0001)
    assert onnxrun.compare([X, X], [X, X]).evidence == "values"
    assert onnxrun.compare(X * np.nan, X * np.nan).evidence == "all_nan"
    result = onnxrun.compare(X, X * 1.0001, rtol=1e-5)
    assert not result
    assert result.error == pytest.approx(1e-4, rel=0.01)
    assert "1.0001" in result.mismatch or "2.0002" in result.mismatch


def test_the_first_wrong_node_is_found_against_a_model_or_stored_tensors(model_bytes):
    right, wrong = (onnxrun.Model(model_bytes(CHAIN.format(name))) for name in ("Sin", "Cos"))
    inputs = {"x": X}
    for reference in (right, right.run(inputs, ["a", "b", "y"])):
        assert onnxrun.find_divergence(right, reference, inputs) is None
        found = onnxrun.find_divergence(wrong, reference, inputs)
        assert (found.tensor, found.node.operator, found.is_fused) == ("b", "Cos", False)
