from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from evalstore.stats.drift import Observation, find_drift

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)


def drifts(shares, sizes=10_000, vouched=()):
    """By night: whether the drift is gross."""
    rng, series = np.random.default_rng(0), []
    for night, (share, size) in enumerate(zip(shares, np.broadcast_to(sizes, len(shares)), strict=True)):
        seen = rng.binomial(size, share) / size
        series.append(Observation(MONDAY + timedelta(night), size, np.array([1 - seen, seen]), night in vouched))
    found = find_drift(series, np.full(2, 0.002), np.ones(2, bool))
    return {night: bool(it.is_gross.any()) for night, it in enumerate(found) if it}


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        (0.1 + 0.004 * np.sin(np.arange(30) * 2), 10**7),
        ([0.1] * 5 + [0.2] * 2 + [0.1] * 5 + [0.2] * 2 + [0.1] * 5, 10_000),
        ([0.1] * 20, [10_000] * 19 + [60]),
        ([0.1, 0.1, 0.9], 10_000),
    ],
    ids=["a huge night", "weekends", "a quiet day", "only two earlier runs"],
)
def test_no_drift(shares, sizes):
    assert drifts(shares, sizes) == {}


def test_a_drift_lasts_until_it_ends_or_is_vouched_for():
    shares = [0.1] * 8 + [0.2] * 10
    assert drifts(shares) == dict.fromkeys(range(8, 18), False)
    assert drifts(shares, vouched=[10]) == {8: False, 9: False}


def test_gross_is_five_times_or_a_fifth_even_at_the_first_weekend():
    assert drifts([0.1] * 5 + [0.6, 0.01, 0.1, 0.4]) == {5: True, 6: True, 8: False}


def test_a_day_of_the_week_that_is_always_odd_drifts_once():
    assert drifts([0.1, 0.1, 0.1, 0.2, 0.1, 0.1, 0.1] * 4) == {3: False}
