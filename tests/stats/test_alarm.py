import numpy as np
import pytest

from benchmarks.alarm import correlated, false_alarms, found_soon
from evalstore.stats.alarm import Reading, find_shifts

NOISE = np.random.default_rng(0).normal(size=60)


def stretches(values, **details):
    return [(it.start, it.end, it.fell) for it in find_shifts([Reading(value, **details) for value in values])]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([(0, 60)], []),
        ([(0, 25), (-6, 35)], [(25, None, True)]),
        ([(0, 25), (-12, 6), (0, 29)], [(25, 31, True)]),
        ([(0, 25), (-30, 6), (-12, 29)], [(25, None, True)]),
        ([(0, 20), (12, 20), (5, 20)], [(20, None, False), (40, None, True)]),
        ([(0, 20), (30, 2), (0, 38)], [(20, 22, False)]),
        ([(0, 3), (-40, 20)], [(3, None, True)]),
        ([(0, 30), (-5, 1), (0, 10)], []),
    ],
    ids=["steady", "fall", "dip", "half made up", "fall from a new level", "leak", "early break", "one odd night"],
)
def test_shapes(levels, expected):
    shape = np.repeat(*zip(*levels, strict=True))
    assert stretches(shape + NOISE[: len(shape)]) == expected


def test_a_series_that_never_varied_alarms_only_beyond_its_grain():
    assert stretches([0.9] * 40 + [0.899] * 40, least_deviation=0.0015) == []
    assert stretches([0.9] * 40 + [0.85], least_deviation=0.0015) == [(40, None, True)]


def test_a_small_run_may_stray_further():
    readings = [Reading(value) for value in NOISE[:30]]
    assert [len(find_shifts([*readings, Reading(-12, weight)])) for weight in (1, 0.02)] == [1, 0]


def test_later_nights_take_back_no_alarm():
    values = np.repeat([0, -3, 0, -4], 15) + NOISE
    readings = [Reading(value) for value in values]
    whole = [(shift.start, shift.noticed) for shift in find_shifts(readings)]
    assert len(whole) == 2
    for night in range(1, len(values)):
        so_far = [(shift.start, shift.noticed) for shift in find_shifts(readings[:night])]
        assert so_far == [pair for pair in whole if pair[1] < night]


def test_false_alarms_are_rare_and_drops_are_found():
    rng = np.random.default_rng(1)
    assert max(false_alarms(rng.normal(size=(300, 90)))) <= 0.06
    assert false_alarms(correlated(rng, 300, 0.3))[0] <= 0.06
    assert found_soon(rng, 200, 30, 3) >= 0.9
