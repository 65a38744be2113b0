"""The operator benchmark covers the operator table, and its cases give right results."""

import argparse
import math

import environment
import numpy as np
import pytest
import results
from operators import catalog, timing
from parts import operators
from results import Measurement


@pytest.fixture
def library(build_dir, is_sanitized):
    if is_sanitized:
        pytest.skip("a library with sanitizers cannot be loaded into Python")
    return build_dir / ".libs" / "libonnxrun.so"


def test_every_operator_has_a_case(onnxrun):
    names = [line.split()[0] for line in onnxrun("ops").stdout.splitlines()[1:]]
    assert catalog.without_a_case([*names, "Novel"]) == ["Novel"]


def test_the_library_lists_the_same_operators_as_the_command(onnxrun, library):
    names = [line.split()[0] for line in onnxrun("ops").stdout.splitlines()[1:]]
    assert environment.operator_names(library) == names


def test_no_two_cases_share_a_name():
    names = [case.name for case in catalog.all_cases()]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("Gelu", {"Gelu", "com.microsoft.Gelu"}),
        ("ArgM*", {"ArgMax", "ArgMin"}),
        ("*/vocabulary/float16", {"ArgMax", "TopK", "Softmax", "LogSoftmax"}),
    ],
)
def test_patterns_choose_operators_and_variants(pattern, expected):
    chosen = [case for case in catalog.all_cases() if case.matches(pattern)]
    assert {case.variant.operator for case in chosen} == expected


@pytest.mark.parametrize("family", catalog.FAMILIES)
def test_the_small_cases_agree_with_their_peers(family, library):
    options = argparse.Namespace(
        library=library, threads=1, rounds=1, quick=False, type=None, size="small"
    )
    rows = operators.measure([family], options)
    assert rows
    assert results.failures(rows) == []


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        (np.uint8([1, 4]), np.uint8([2, 4]), 0.25),
        (np.float16([1, 4]), np.float32([1, 4]), 0),
        (np.array([True, False]), np.array([True, True]), 1),
        (np.array(["a"], object), np.array(["b"], object), math.inf),
        (np.zeros((2, 1)), np.zeros(2), math.inf),
    ],
)
def test_the_check_measures_a_difference_in_any_type(actual, expected, error):
    assert timing.difference([actual], [expected]) == error


def test_the_worst_case_comes_first_and_a_stand_in_is_kept_apart():
    def row(ours, peer):
        return {
            "onnxrun": Measurement([{"median_ms": ours}]),
            peer: Measurement([{"median_ms": 1.0}]),
        }

    rows = {
        "Add/same/int32/small": row(0.5, "onnxruntime"),
        "Add/same/int32/large": row(8.0, "onnxruntime"),
        "Erf/plain/float64/large": row(100.0, timing.STAND_IN),
    }
    slowest, lacking, summary = operators.tables(rows)
    assert slowest.index("int32/large") < slowest.index("int32/small")
    assert "Erf" in lacking and "Erf" not in slowest
    assert "| All | 2 | 2.00 | 8.00 | 1 | 1 |" in summary
    assert operators.targets(rows) == []
