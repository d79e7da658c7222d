"""Means over runs that were trained apart: seeds on one test set, or the folds of a cross-validation."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from evalstore.estimates.arrays import Floats
from evalstore.stats.inference import power_factor

# How many times too small a variance from a few seeds is taken to be, in judging how much it is trusted.
_DOUBT = 3.0
# So many groups with seeds make a sweep. What they lend one of them is worth at most so many degrees of freedom.
SWEEP, _MOST_LENT = 4, 4.0
# The share of groups that are expected to be far less steady than the rest.
_UNSTEADY = 0.1
_MOST_SEEDS = 50


class Uncertainty(NamedTuple):
    """The variance of a mean or of a gap between two, the part that is training's, and its degrees of freedom."""

    variance: float
    training: float
    freedom: float


class SeedVariance(NamedTuple):
    """How much one of a group's `runs` differs from the next.

    `of_examples` is the part of that which resampling the test set finds too, where it is to be counted only once.
    """

    variance: float
    freedom: float
    runs: int
    of_examples: float = 0.0
    doubt: float = _DOUBT

    @classmethod
    def of(cls, values: Sequence[float]) -> "SeedVariance":
        return cls(statistics.variance(values) if values[1:] else 0.0, len(values) - 1, len(values))


def _prior(groups: Sequence[SeedVariance]) -> tuple[float, Floats]:
    """The variance that most groups share, and for each the chance that it is one of those.

    The others, which may be far less steady, are taken to scatter widely around ten times that variance.
    """
    variances, half = np.array([it.variance for it in groups]), np.array([it.freedom / 2 for it in groups])
    shared = np.median(variances * half / special.gammaincinv(half, 0.5))
    for _ in range(2):
        ratio = half * variances / max(shared, 1e-14)
        against = special.gammaln(half + 1) - half * np.log(10) - (half + 1) * np.log1p(ratio / 10) + ratio
        alike = special.expit(special.logit(1 - _UNSTEADY) - against)
        shared = np.average(variances, weights=alike * half + 1e-300)
    return float(shared), alike


def moderated(groups: Sequence[Sequence[float]], of_examples: Sequence[float]) -> list[SeedVariance]:
    """Each group's variance, helped out by the others' if they are a sweep. A lone run is given their mean."""
    own = [SeedVariance.of(values) for values in groups]
    if not (seeded := [it for it in own if it.freedom]):
        return own
    usual = SeedVariance(
        statistics.fmean(it.variance for it in seeded), min(sum(it.freedom for it in seeded), _MOST_LENT), 1
    )
    if len(seeded) < SWEEP:
        return [it if it.freedom else usual for it in own]
    shared, alike = _prior(seeded)
    lent, found = iter(alike * min(_MOST_LENT, len(seeded) - 1)), []
    for it, part in zip(own, of_examples, strict=True):
        freedom = it.freedom + float(next(lent)) if it.freedom else usual.freedom
        variance = shared + (it.variance - shared) * it.freedom / freedom
        found.append(SeedVariance(variance, freedom, it.runs, part, doubt=1.0) if it.freedom else usual)
    return found


def over_seeds(groups: Sequence[SeedVariance], test_set: float, units: float) -> Uncertainty:
    """Welch's, for one group's mean or the gap between two, with the variance that the test set's `units` add.

    Satterthwaite's degrees of freedom trust a sum most when its unsure part happens to come out small. So the seeds'
    part is given more weight there than it has in the variance.
    """
    training = sum(max(it.variance - it.of_examples, 0) / it.runs for it in groups)
    parts = [(it.doubt * it.variance / it.runs, it.freedom) for it in groups]
    parts.append((max(test_set - sum(it.of_examples / it.runs for it in groups), 0), max(units - 1, 1)))
    unsure = sum(variance**2 / freedom for variance, freedom in parts)
    freedom = sum(variance for variance, _ in parts) ** 2 / unsure if unsure else min(max(units - 1, 1), 1e9)
    return Uncertainty(training + test_set, training, freedom)


def seeds_needed(gap: float, groups: Sequence[SeedVariance], test_set: float, units: float, tests: float) -> int | None:
    """How many runs of each group would show `gap` four times in five. None where no likely number would."""
    lasting = max(test_set - sum(it.of_examples / it.runs for it in groups), 0)
    for runs in range(max(it.runs for it in groups) + 1, _MOST_SEEDS + 1):
        more = [it._replace(runs=runs, freedom=it.freedom + runs - it.runs) for it in groups]
        found = over_seeds(more, lasting + sum(it.of_examples for it in groups) / runs, units)
        if abs(gap) >= power_factor(tests, found.freedom) * math.sqrt(found.variance):
            return runs
    return None


def over_folds(values: Sequence[float], folds: float) -> Uncertainty:
    """Nadeau and Bengio's, for values from some of `folds` folds. Each is tested on one part and trained on the rest.

    Training sets overlap, so the folds agree more than independent runs would, and the plain variance is too small.
    """
    variance = statistics.variance(values) * (1 / len(values) + 1 / (folds - 1))
    return Uncertainty(variance, variance, len(values) - 1)
