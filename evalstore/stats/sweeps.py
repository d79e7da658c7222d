"""Tests between groups of runs, from their values: two groups, or all the groups of a sweep."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from evalstore.estimates.arrays import Floats
from evalstore.metrics.names import MetricSpec
from evalstore.stats import inference, training
from evalstore.stats.inference import Interval
from evalstore.stats.significance import GapResult, concluded, corrected, untested, verdict
from evalstore.stats.training import SeedVariance, Uncertainty

K = TypeVar("K")
_MODERATED = "moderated t over seeds"
# Far out in its tail, where Holm's correction reads it, a moderated test is too sure of a group that is less steady
# than its few seeds show. Counting each pair so many times makes up for that in simulation.
_FAR_TAIL = 10


@dataclass(frozen=True)
class GroupValues:
    """One group's values: one for each run, or for each split the mean of its runs."""

    values: Sequence[float]
    folds: Sequence[Hashable] | None = None
    # For seeds, the mean over them on each of the test sets that a bootstrap draws for all groups alike.
    resampled: Floats | None = None
    units: float = math.inf
    # The variance between its seeds that comes from their erring on different examples.
    of_examples: float = 0.0
    # Where other groups helped to estimate how much its seeds vary.
    lent: SeedVariance | None = None

    @property
    def seeds(self) -> SeedVariance:
        return self.lent or SeedVariance.of(self.values)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None


def _variance(draws: Floats) -> float:
    defined = draws[~np.isnan(draws)]
    return float(defined.var(ddof=1)) if len(defined) > 1 else math.nan


def _half_width(spec: MetricSpec, found: Uncertainty, units: float) -> float:
    """Runs that all agree still leave what so many examples could have missed."""
    return max(inference.student(found.freedom) * math.sqrt(found.variance), spec.metric.span * inference.unseen(units))


def interval_of(spec: MetricSpec, scores: GroupValues, folds: float) -> Interval | None:
    if len(scores.values) < 2 or scores.mean is None:
        return None
    if scores.resampled is None:
        found = training.over_folds(scores.values, folds)
    else:
        found = training.over_seeds([scores.seeds], _variance(scores.resampled), scores.units)
    if not math.isfinite(found.variance):
        return None
    half = _half_width(spec, found, scores.units)
    return max(scores.mean - half, spec.metric.low), min(scores.mean + half, spec.metric.high)


def between(spec: MetricSpec, before: GroupValues, after: GroupValues, folds: float) -> GapResult:
    """The second group's mean minus the first's. Folds are compared on those that both groups have."""
    if before.folds is not None and after.folds is not None:
        first, second = (dict(zip(it.folds or (), it.values, strict=True)) for it in (before, after))
        if len(common := [fold for fold in first if fold in second]) < 2:
            return untested((before.mean, after.mean))
        before, after = (replace(it, values=[own[f] for f in common]) for it, own in ((before, first), (after, second)))
    values, units = (before.mean, after.mean), min(before.units, after.units)
    if values[0] is None or values[1] is None or not (before.seeds.freedom and after.seeds.freedom):
        return untested(values)
    if before.resampled is None or after.resampled is None:
        gaps = [b - a for a, b in zip(before.values, after.values, strict=True)]
        test, found, least = "corrected resampled t", training.over_folds(gaps, folds), inference.all_one_way(len(gaps))
    else:
        test_set = _variance(after.resampled - before.resampled)
        found = training.over_seeds([before.seeds, after.seeds], test_set, units)
        is_moderated = any(it.seeds != SeedVariance.of(it.values) for it in (before, after))
        test, least = _MODERATED if is_moderated else "Welch over seeds", inference.all_one_way(units)
    if not math.isfinite(found.variance):
        return untested(values)
    delta, error = values[1] - values[0], math.sqrt(found.variance)
    # Gaps that are all the same have no spread to measure them by, and only their signs are left.
    p_value = inference.student_p(delta / error, found.freedom) if error > 1e-12 else least
    if before.resampled is not None:
        # Seeds that agree are one run, and a gap of so many examples' worth needs that many to have changed.
        p_value = max(p_value, inference.all_one_way(_fewest_changed(delta, found.variance - found.training)))
    half = _half_width(spec, found, units)
    tested = concluded(spec.metric, values, (delta - half, delta + half), p_value, test, error)
    return replace(tested, training=math.sqrt(found.training), freedom=found.freedom)


def _fewest_changed(delta: float, test_set: float) -> float:
    """The number of equal changes, all one way, that would give this gap and this variance over test sets."""
    return delta**2 / test_set if test_set > 0 else math.inf


def of_seeds(values: Sequence[float], resampled: Floats, units: float) -> GroupValues:
    """`resampled` has a row for each seed, and a column for each test set that was drawn."""
    mean = resampled.mean(axis=0)
    apart = sum(_variance(row - mean) for row in resampled) / max(len(resampled) - 1, 1)
    return GroupValues(values, None, mean, units, apart)


def lending(groups: Mapping[K, GroupValues]) -> dict[K, GroupValues]:
    """The groups of seeds, each with what the others say of its variance."""
    seeds = {key: it for key, it in groups.items() if it.resampled is not None and it.values}
    lent = training.moderated([it.values for it in seeds.values()], [it.of_examples for it in seeds.values()])
    return dict(groups) | {key: replace(it, lent=own) for (key, it), own in zip(seeds.items(), lent, strict=True)}


def _choices(groups: int) -> float:
    """What choosing the leader costs a two-sided p-value. More rivals are more chances to lead, and more to beat."""
    return min(max(groups / 2, 1), 2)


def corrected_in_sweep(spec: MetricSpec, tests: Sequence[GapResult], rivals: int, groups: int) -> list[GapResult]:
    """Corrected over every pair of so many `groups`. The first `rivals` tests are of the leader against each other.

    That the leader beats them all is one claim, which needs correcting only for the choice of the leader. It is as
    strong as its weakest test, and where it holds, so does each of its parts.
    """
    is_moderated = any(it.test == _MODERATED for it in tests) and groups >= training.SWEEP
    found = corrected(tests, spec.metric, math.comb(groups, 2) * (_FAR_TAIL if is_moderated else 1))
    parts = [it.p_value if spec.is_worse(it.delta or 0) else 1.0 for it in tests[:rivals] if it.p_value is not None]
    claim = max(parts, default=1.0) * _choices(groups)
    for place, test in enumerate(found[:rivals]):
        if test.p_adjusted is not None and claim < test.p_adjusted:
            found[place] = replace(test, p_adjusted=claim, verdict=verdict(spec.metric, test.delta, claim))
    return found


def seeds_needed(leader: GroupValues, rival: GroupValues, groups: int) -> int | None:
    """For each of the two, if the gap between their means is the true one."""
    if leader.resampled is None or rival.resampled is None or leader.mean is None or rival.mean is None:
        return None
    test_set, units = _variance(rival.resampled - leader.resampled), min(leader.units, rival.units)
    return training.seeds_needed(
        rival.mean - leader.mean, [leader.seeds, rival.seeds], test_set, units, _choices(groups)
    )
