"""Intervals, exact tests and corrections. Plain arithmetic on plain numbers."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # Its `special` loads when first used, which Wilson's interval never does.

ALPHA = 0.05
Z = 1.959963984540054  # 95% of a normal distribution lies within this many deviations

Interval = tuple[float, float]


def wilson(share: float, size: float) -> Interval:
    """Wilson's interval for a proportion of `size` trials, which may be an effective size."""
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(max(share * (1 - share), 0) / size + (Z / (2 * size)) ** 2) / (1 + Z**2 / size)
    return (0.0 if share <= 0 else max(centre - half, 0.0), 1.0 if share >= 1 else min(centre + half, 1.0))


def debiased(estimate: float, mean: float) -> float:
    """Replicates of a macro average over thin classes are biased, as far as the estimate itself is."""
    return 2 * estimate - mean


def student(freedom: float) -> float:
    """95% of Student's distribution lies within this many standard errors."""
    return float(scipy.special.stdtrit(freedom, 1 - ALPHA / 2))


def student_p(t: float, freedom: float) -> float:
    return float(2 * scipy.special.stdtr(freedom, -abs(t)))


def widened(deviation: float, size: float) -> float:
    """A bootstrap's deviation, so that `Z` of them span Student's interval. It matters with a few dozen units."""
    freedom = max(size - 1, 1)
    return deviation * math.sqrt(1 + 1 / freedom) * student(freedom) / Z


def around(estimate: float, centre: float, deviation: float, low: float, high: float) -> Interval:
    """A normal interval about `centre`, stretched to hold the estimate and cut to what is possible."""
    return (
        min(max(centre - Z * deviation, low), estimate),
        max(min(centre + Z * deviation, high), estimate),
    )


def unseen(size: float) -> float:
    """The share of mistakes that `size` flawless examples can't rule out: the width of Wilson's interval at 1."""
    return Z**2 / (size + Z**2)


def agreeing(interval: Interval, delta: float, p_value: float) -> Interval:
    """The interval of a gap, extended to 0 or cut there, so that it holds 0 just when the test finds nothing."""
    low, high = interval
    if p_value >= ALPHA:
        return min(low, 0.0), max(high, 0.0)
    # The cut falls just short of 0, so that a program can test `low > 0`.
    return (max(low, 1e-15), high) if delta > 0 else (low, min(high, -1e-15))


def all_one_way(units: float) -> float:
    """The p-value where every one of so many units went the same way. No test of them can claim less."""
    return min(1.0, math.pow(2, 1 - min(units, 1000)))


def is_too_few(units: int, tests: int) -> bool:
    return all_one_way(units) * tests >= ALPHA


def power_factor(tests: float, freedom: float = math.inf) -> float:
    """The gap, in standard errors, that comes out significant four times in five at 5% corrected over `tests`."""
    return float(scipy.special.stdtrit(freedom, [1 - ALPHA / 2 / tests, 0.8]).sum())


def normal_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def normal_quantile(share: float) -> float:
    return statistics.NormalDist().inv_cdf(share)


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value for examples that changed one way and the other."""
    fewer, more = sorted((gained, lost))
    return 1.0 if more - fewer <= 1 else min(1.0, 2 * float(scipy.special.betainc(more, fewer + 1, 0.5)))


def fisher(hits: int, size: int, other_hits: int, other_size: int) -> float:
    """The exact p-value for two independent proportions: twice the smaller tail."""
    if hits * other_size > other_hits * size:
        hits, size, other_hits, other_size = other_hits, other_size, hits, size

    def log_choose(n: float, k: Any) -> Any:
        return -scipy.special.betaln(k + 1, n - k + 1) - math.log(n + 1)

    found = hits + other_hits
    # Terms more than 20 deviations further out add nothing, and there may be billions of them.
    tail = np.arange(max(0, found - other_size, hits - 20 * math.isqrt(hits + 25)), hits + 1)
    logs = log_choose(size, tail) + log_choose(other_size, found - tail) - log_choose(size + other_size, found)
    return min(1.0, 2 * float(np.exp(logs).sum()))


def holm(p_values: Sequence[float | None], tests: int | None = None) -> list[float | None]:
    """Holm's step-down correction. `tests` may exceed the number given, where these were picked from more."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    count = max(len(ranked), tests or 0)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = max(highest, min(1.0, (count - rank) * p))
    return adjusted
