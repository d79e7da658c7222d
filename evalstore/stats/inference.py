"""Intervals, exact tests and corrections. Plain arithmetic on plain numbers."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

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


def widened(deviation: float, size: float) -> float:
    """A bootstrap's deviation, so that `Z` of them span Student's interval. It matters with a few dozen queries."""
    freedom = max(size - 1, 1)
    # The series for Student's 97.5% point in powers of 1/freedom (Abramowitz and Stegun 26.7.5), at Z.
    student = Z + 2.37227 / freedom + 2.82250 / freedom**2 + 2.55585 / freedom**3 + 1.58953 / freedom**4
    return deviation * math.sqrt(1 + 1 / freedom) * student / Z


def around(estimate: float, centre: float, deviation: float, low: float, high: float) -> Interval:
    """A normal interval about `centre`, stretched to hold the estimate and cut to what is possible."""
    return (
        min(max(centre - Z * deviation, low), estimate),
        max(min(centre + Z * deviation, high), estimate),
    )


def unseen(size: float) -> float:
    """The share of mistakes that `size` flawless examples can't rule out: the width of Wilson's interval at 1."""
    return Z**2 / (size + Z**2)


def is_too_few(examples: int, tests: int) -> bool:
    """Whether even every example going one way would not be significant."""
    return 2.0 ** (1 - min(examples, 100)) * tests >= 0.05


def detectable(deviation: float | None, tests: int, examples: int) -> float | None:
    """The gap that comes out significant four times in five, at 5% corrected over `tests`."""
    if deviation is None or deviation < 1e-12 or is_too_few(examples, tests):
        return None
    return (NormalDist().inv_cdf(1 - 0.025 / tests) + NormalDist().inv_cdf(0.8)) * deviation


def normal_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def cautious_p(gap: float, deviation: float, size: float, deciding: float) -> float:
    """A normal test of a gap over `size` examples, of which only `deciding` ones bear on it."""
    if not gap:
        return 1.0
    # The bootstrap spreads about the observed gap. A test needs the spread about zero, which is wider.
    z, deciding = gap / math.hypot(deviation, gap / math.sqrt(size)), max(deciding, 1)
    # A continuity correction, and nothing rarer than all of the deciding examples going one way.
    return max(normal_p(max(z - 1 / math.sqrt(deciding), 0)), 2.0 ** (1 - min(deciding, 1000)))


def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _lower_tail(log_first: float, start: int, least: int, ratio: Callable[[int], float]) -> float:
    """Sum a distribution from `start` down to `least`. `ratio(k)` is P(k - 1) / P(k)."""
    term = total = 1.0
    for k in range(start, least, -1):
        term *= ratio(k)
        total += term
        if term < total * 1e-17:
            break
    return math.exp(log_first) * total


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value for examples that changed one way and the other."""
    changed, fewer = gained + lost, min(gained, lost)
    if changed - 2 * fewer <= 1:
        return 1.0
    first = _log_choose(changed, fewer) - changed * math.log(2)
    return min(1.0, 2 * _lower_tail(first, fewer, 0, lambda k: k / (changed - k + 1)))


def fisher(hits: int, size: int, other_hits: int, other_size: int) -> float:
    """The exact p-value for two independent proportions: twice the smaller tail."""
    if hits * other_size > other_hits * size:
        hits, size, other_hits, other_size = other_hits, other_size, hits, size
    found = hits + other_hits
    first = _log_choose(size, hits) + _log_choose(other_size, other_hits) - _log_choose(size + other_size, found)

    def ratio(k: int) -> float:
        return k * (other_size - found + k) / ((size - k + 1) * (found - k + 1))

    return min(1.0, 2 * _lower_tail(first, hits, max(0, found - other_size), ratio))


def holm(p_values: Sequence[float | None], tests: int | None = None) -> list[float | None]:
    """Holm's step-down correction. `tests` may exceed the number given, where these were picked from more."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    count = max(len(ranked), tests or 0)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = max(highest, min(1.0, (count - rank) * p))
    return adjusted
