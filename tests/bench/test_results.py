"""The arithmetic behind the benchmark's tables, above all that a wrong result earns no ratio."""

import numpy as np
import pytest
import results

EXPECTED = [np.array([1, -4], np.float32)]


def row(**times):
    return {
        engine: results.Measurement([{"median_ms": time} for time in rounds])
        for engine, rounds in times.items()
    }


def test_error_is_relative_to_the_largest_expected_value():
    assert results.relative_error([np.array([2, -4], np.float32)], EXPECTED) == 0.25


def test_ratio_is_against_the_faster_peer():
    assert results.peer_ratio(row(onnxrun=[3], onnxruntime=[6], openvino=[4])) == 0.75


def test_ratio_compares_turns_of_one_round_so_that_drift_cancels():
    # The machine slows tenfold in the middle of the second round.
    assert results.peer_ratio(row(onnxrun=[1, 1, 10], openvino=[2, 20, 20])) == 0.5


def test_mean_is_geometric():
    rows = {
        "a": row(onnxrun=[8], onnxruntime=[1], openvino=[2]),
        "b": row(onnxrun=[1], onnxruntime=[3], openvino=[2]),
    }
    assert results.geometric_mean(rows) == pytest.approx(2)


def test_a_peer_with_a_wrong_result_is_no_baseline():
    measured = row(onnxrun=[3], onnxruntime=[6], openvino=[1])
    measured["onnxrun"].check(EXPECTED, EXPECTED, 1e-4)
    measured["openvino"].check([-EXPECTED[0]], EXPECTED, 1e-4)
    assert results.peer_ratio(measured) == 0.5


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        pytest.param([np.array([1.001, -4])], EXPECTED, id="too far"),
        pytest.param([np.array([np.nan, -4])], EXPECTED, id="not a number"),
        pytest.param([np.array([[1, -4]])], EXPECTED, id="another shape"),
        pytest.param([], EXPECTED, id="no output"),
        pytest.param(EXPECTED, None, id="no reference"),
    ],
)
def test_an_unconfirmed_result_voids_its_ratio_and_the_mean(actual, expected):
    rows = {name: row(onnxrun=[1], onnxruntime=[2], openvino=[2]) for name in "ab"}
    rows["b"]["onnxrun"].check(actual, expected, 1e-4)
    assert results.peer_ratio(rows["b"]) is None
    assert results.geometric_mean(rows) is None
    assert "| b | failed | 2.00 | 2.00 | none |" in results.ratio_table("", rows)
