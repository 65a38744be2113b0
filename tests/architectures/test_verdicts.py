"""The comparison must tell a bug in the engine from a bug in the export."""

import math

import numpy as np
import pytest
from compare import Outcome, relative_error, verdict

RIGHT = 1e-6
WRONG = 2e-4


@pytest.mark.parametrize(
    ("ours", "peer", "expected"),
    [
        ([RIGHT, RIGHT], [RIGHT, WRONG], "pass"),
        ([RIGHT, WRONG], [RIGHT, RIGHT], "FAIL"),
        ([RIGHT, math.nan], [RIGHT, RIGHT], "FAIL"),
        ([WRONG, WRONG], [RIGHT, WRONG], "FAIL"),
        ([RIGHT, WRONG], [RIGHT, WRONG], "fixed-size"),
        ([WRONG, WRONG], [WRONG, WRONG], "bad-export"),
    ],
)
def test_an_export_is_blamed_only_where_both_engines_miss(ours, peer, expected):
    assert verdict(Outcome(ours), Outcome(peer)) == expected


def test_an_error_is_a_share_of_the_largest_value():
    assert relative_error(np.array([1.0, -8.0]), np.array([0.0, -8.0])) == 1 / 8


def test_integers_must_be_equal_and_floats_finite():
    assert relative_error(np.array([100_001]), np.array([100_000])) == math.inf
    assert relative_error(np.array([1.0, math.nan]), np.array([1.0, 2.0])) == math.inf


def test_shapes_are_not_broadcast():
    with pytest.raises(ValueError, match=r"\[1\], not float64\[2\]"):
        relative_error(np.ones(1), np.ones(2))
