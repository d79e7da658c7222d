"""From two values and the cells behind them to an interval and a p-value.

Exact tests where a metric is a plain proportion; otherwise a normal test on the bootstrap's deviation, which,
unlike counting among the draws, gives p-values small enough to survive a correction over a thousand classes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from evalstore.db.session import Session
from evalstore.metrics.names import Measure
from evalstore.metrics.registry import Metric
from evalstore.results import Difference, Verdict
from evalstore.sampling import statistics
from evalstore.sampling.bootstrap import Moments, spread
from evalstore.sampling.cells import Floats, Sample
from evalstore.sampling.lenses import CountLens, ExampleLens

ALPHA = 0.05

D = TypeVar("D", bound=Difference)


class Observed(NamedTuple):
    """One run's value, and the effective number of examples behind it."""

    value: float | None
    size: float
    # For a plain proportion, its effective number of trials.
    trials: float | None = None


@dataclass(frozen=True)
class Tested(Difference):
    deviation: float | None = None


class _Changes(NamedTuple):
    """Examples whose first value rose, fell, and in which anything differs: by class, and last for no class."""

    gained: Floats
    lost: Floats
    differing: Floats
    examples: float


def _changes(sample: Sample) -> _Changes | None:
    if (
        len(sample.sides) < 2
        or sample.block_weights is not None
        or not isinstance(sample.lens, CountLens | ExampleLens)
    ):
        return None
    width = len(sample.keys) + 1
    cells = np.concatenate([side.unit * width + side.klass[side.key] % width for side in sample.sides])
    distinct, cell = np.unique(cells, return_inverse=True)
    values = np.concatenate([-sample.sides[0].values, sample.sides[1].values])
    change = np.column_stack([np.bincount(cell, column, len(distinct)) for column in values.T])
    unit, klass = np.divmod(distinct, width)
    differs = (np.abs(change) > 1e-12).any(axis=1)
    by_class = (
        np.bincount(klass, sample.n[unit] * flag, width) for flag in (change[:, 0] > 0, change[:, 0] < 0, differs)
    )
    gained, lost, differing = (counts.astype(np.float64) for counts in by_class)
    return _Changes(gained, lost, differing, float(sample.n[np.unique(unit[differs])].sum()))


class Drawn:
    """The bootstrap of one paired sample, or of two independent ones."""

    def __init__(self, session: Session, samples: Sequence[Sample], resamples: int, seed: int) -> None:
        self.samples, self.paired = samples, len(samples) == 1
        self.spreads = [spread(session, sample, resamples, seed * 2 + side) for side, sample in enumerate(samples)]
        self.resamples = min(found.resamples for found in self.spreads)
        self.changes = _changes(samples[0]) if self.paired else None
        subjects = [subject for sample in samples for subject in sample.subjects]
        self.task, self.weighted = subjects[0].task, any(subject.layout.weighted for subject in subjects)
        self.index = {key: number for number, key in enumerate(samples[0].keys)}
        self.positive = next((found.key for found in subjects[0].classes if found.positive), None)

    def of_measure(self, before: Observed, after: Observed, variance: float | None = None) -> Tested:
        """The lens's one measure. `variance` is DeLong's, which then replaces the bootstrap."""
        (measure,) = self.samples[0].lens.measures
        key = (measure.key or self.positive) if measure.of_one_class else None
        klass = None if key is None else self.index.get(key)
        return self._test(
            measure.metric,
            [found.measures for found in self.spreads],
            0,
            before,
            after,
            klass,
            self._is_sum(measure),
            variance,
        )

    def of_class(self, metric: Metric, key: str, before: Observed, after: Observed) -> Tested:
        klass = self.index[key]
        exact = metric.name in ("recall", "fnr") and self.task.counts_once
        return self._test(
            metric, [found.classes[metric.name] for found in self.spreads], klass, before, after, klass, exact, None
        )

    def _is_sum(self, measure: Measure) -> bool:
        """Whether the measure counts examples that are right, over a denominator that both runs share."""
        name = measure.metric.name
        if name in ("recall", "fnr"):
            return (
                self.task.counts_once if measure.of_one_class else self.task.has_confusion and measure.scope != "macro"
            )
        return name in ("accuracy", "exact_match")

    def _test(
        self,
        metric: Metric,
        moments: Sequence[Moments],
        column: int,
        before: Observed,
        after: Observed,
        klass: int | None,
        is_sum: bool,
        variance: float | None,
    ) -> Tested:
        if before.value is None or after.value is None:
            return Tested(before.value, after.value, None, None, None, None, None, "inconclusive", None)
        delta = after.value - before.value
        delta = 0.0 if abs(delta) < 1e-14 else delta
        name = "paired bootstrap" if self.paired else "unpaired bootstrap"
        if variance is not None:
            name, centre, deviation = "DeLong", delta, math.sqrt(variance)
        else:
            mean = moments[-1].mean[column] - (0.0 if self.paired else moments[0].mean[column])
            centre = statistics.debiased(delta, float(mean))
            deviation = math.hypot(*(float(found.deviation[column]) for found in moments))
        span = min(metric.high, 1.0) - metric.low
        if not self.paired:
            # A few examples that all went the same way show no spread, and yet have some.
            deviation = math.hypot(deviation, *(span * math.sqrt(2) / (side.size + 2) for side in (before, after)))
        if not math.isfinite(deviation + centre):
            return Tested(before.value, after.value, delta, None, None, None, None, "inconclusive", None)

        size = min(before.size, after.size)
        p_value = self._normal_p(delta, centre, deviation, size, klass)
        if variance is not None:
            # With no variance at all, as when every pair changed alike, the cautious value above stands.
            p_value = statistics.normal_p(delta / deviation) if deviation > 1e-12 else p_value
        elif self.weighted:
            pass
        elif is_sum and self.changes is not None:
            gained, lost = (counts.sum() if klass is None else counts[klass] for counts in self.changes[:2])
            name, p_value = "exact McNemar", statistics.mcnemar(round(gained), round(lost))
        elif not self.paired and before.trials and after.trials:
            counts = (round(before.value * before.trials), round(before.trials))
            name, p_value = (
                "Fisher's exact",
                statistics.fisher(*counts, round(after.value * after.trials), round(after.trials)),
            )
        if self.paired and variance is None:
            deviation = statistics.widened(deviation, size)
        widest = metric.high - metric.low
        low, high = statistics.around(delta, centre, deviation, -widest, widest)
        return Tested(before.value, after.value, delta, low, high, p_value, p_value, "inconclusive", name, deviation)

    def _normal_p(self, delta: float, centre: float, deviation: float, size: float, klass: int | None) -> float:
        if delta * centre <= 0:
            return 1.0
        # The bootstrap spreads about the observed gap. A test needs the spread about zero, which is wider.
        z = abs(centre) / math.hypot(deviation, centre / math.sqrt(max(size, 1)) if self.paired else 0.0)
        if self.changes is None:
            return statistics.normal_p(z)
        # With few changed examples: a continuity correction, and nothing rarer than all of them going one way.
        differing = max(self.changes.examples if klass is None else float(self.changes.differing[klass]), 1)
        return max(statistics.normal_p(max(z - 1 / math.sqrt(differing), 0)), 2.0 ** (1 - min(differing, 1000)))


def verdict(metric: Metric, delta: float | None, p_adjusted: float | None, alpha: float = ALPHA) -> Verdict:
    if not delta or p_adjusted is None or p_adjusted >= alpha:
        return "inconclusive"
    return "better" if (delta > 0) == metric.higher_is_better else "worse"


def corrected(tests: Sequence[D], metric: Metric, among: int | None = None) -> list[D]:
    """Holm's correction over `tests`, or over `among` where they were picked from more, and the verdicts."""
    adjusted = statistics.holm([test.p_value for test in tests], among)
    return [
        replace(test, p_adjusted=p, verdict=verdict(metric, test.delta, p))
        for test, p in zip(tests, adjusted, strict=True)
    ]
