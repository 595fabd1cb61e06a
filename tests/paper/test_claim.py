"""The rules that turn estimates into a claim's status."""

import math

import pytest

from capaudit.paper.claim import ClaimStatus, check_above, check_all, check_below
from capaudit.paper.evidence import Number

SUPPORTED = ClaimStatus.SUPPORTED
CONTRADICTED = ClaimStatus.CONTRADICTED
INCONCLUSIVE = ClaimStatus.INCONCLUSIVE


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (-35, SUPPORTED),
        (0, INCONCLUSIVE),
        (60, CONTRADICTED),
        (Number(-20, -30, -10), INCONCLUSIVE),
    ],
)
def test_check_above_needs_whole_interval(threshold, expected):
    assert check_above(Number(20, -14, 53), threshold) == expected
    assert check_below(Number(-20, -53, 14), -threshold) == expected


@pytest.mark.parametrize(
    ("p_value", "expected"), [(0.01, SUPPORTED), (0.15, INCONCLUSIVE), (math.nan, INCONCLUSIVE)]
)
def test_check_above_zero_needs_adjusted_test(p_value, expected):
    row = {"value": 1.5, "low": 0.1, "high": 2.9, "p_adjusted": p_value}
    assert check_above(Number.from_row(row), 0) == expected


def test_check_all_returns_worst_status():
    assert check_all(SUPPORTED, SUPPORTED) == SUPPORTED
    assert check_all(SUPPORTED, INCONCLUSIVE) == INCONCLUSIVE
    assert check_all(CONTRADICTED, INCONCLUSIVE) == CONTRADICTED


@pytest.mark.parametrize(
    ("p_value", "expected"),
    [(None, "no test"), (math.nan, "not tested"), (0.0, "< 1e-12"), (0.0312, "0.031")],
)
def test_format_p_value_is_never_blank(p_value, expected):
    assert Number(1, 0, 2, p_value).format_p_value() == expected
