"""From two values and the cells behind them to an interval and a p-value.

Exact tests where a metric is a plain proportion; otherwise a normal test on the bootstrap's deviation, which,
unlike counting among the draws, gives p-values small enough to survive a correction over a thousand classes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from evalstore.compare import evidence
from evalstore.db.session import Session
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Metric
from evalstore.results.compare import Difference, Verdict
from evalstore.sampling import bootstrap
from evalstore.sampling.bootstrap import Moments
from evalstore.sampling.cells import Sample
from evalstore.sampling.scorers import CountScorer, ExampleScorer
from evalstore.scoring.values import THIN
from evalstore.stats import inference
from evalstore.stats.arrays import Floats

ALPHA = 0.05
# A slice or a second look needs only a deviation, which this many resamples give to 3%.
FEW_RESAMPLES = 500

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


class _Spread(NamedTuple):
    """Of the resampled differences. DeLong's deviation comes with no mean."""

    mean: float | None
    deviation: float
    thin: float = 0.0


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
        or not isinstance(sample.scorer, CountScorer | ExampleScorer)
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


class BootstrapTest:
    """The bootstrap of one paired sample, or of two independent ones."""

    def __init__(self, session: Session, samples: Sequence[Sample], resamples: int, seed: int) -> None:
        self.session, self.samples, self.seed, self.paired = session, samples, seed, len(samples) == 1
        self.spreads = [
            bootstrap.spread(session, sample, resamples, seed * 2 + side) for side, sample in enumerate(samples)
        ]
        self.resamples = min(found.resamples for found in self.spreads)
        self.changes = _changes(samples[0]) if self.paired else None
        datasets = [dataset for sample in samples for dataset in sample.datasets]
        self.task, self.weighted = datasets[0].task, any(dataset.schema.weighted for dataset in datasets)
        self.index = {key: number for number, key in enumerate(samples[0].keys)}
        self.class_sizes = {
            metric.name: [evidence.class_sizes(samples[end], end, metric) for end in (0, -1)]
            for metric in samples[0].scorer.per_class
            if metric.trials is None
        }
        self.positive = next((found.key for found in datasets[0].classes if found.positive), None)

    def of_metric(self, before: Observed, after: Observed, variance: float | None = None) -> Tested:
        """The scorer's one spec. `variance` is DeLong's, which then replaces the bootstrap."""
        (spec,) = self.samples[0].scorer.specs
        key = (spec.key or self.positive) if spec.of_one_class else None
        klass = None if key is None else self.index.get(key)
        before, after = (
            seen if seen.trials else seen._replace(size=evidence.size_behind(self.samples[end], end, spec, klass))
            for seen, end in ((before, 0), (after, -1))
        )
        if variance is not None:
            return self._test(spec.metric, _Spread(None, math.sqrt(variance)), before, after, klass, False)
        spread = self._spread([found.specs for found in self.spreads], 0)
        plain = self._test(spec.metric, spread, before, after, klass, self._is_sum(spec))
        if (parts := evidence.MeanOfClasses.of(self.session, self.samples, spec)) is None:
            return plain
        wary = self._test(spec.metric, spread._replace(thin=parts.luck), before, after, klass, False)
        if plain.p_value is None or wary.p_value is None or plain.p_value >= ALPHA:
            return wary
        # A small class's luck can't explain away what the larger classes show without it. That is a second look.
        p_value = max(plain.p_value, 2 * self._p_without_small_classes(parts, plain))
        return replace(plain, p_value=p_value, p_adjusted=p_value) if p_value < min(wary.p_value, ALPHA) else wary

    def _p_without_small_classes(self, parts: evidence.MeanOfClasses, whole: Tested) -> float:
        if (found := parts.without_small_classes(self.samples)) is None:
            return 1.0
        samples, values = found
        before, after = (Observed(float(value), math.nan) for value in values)
        test = BootstrapTest(self.session, samples, min(self.resamples, FEW_RESAMPLES), self.seed).of_metric(
            before, after
        )
        return test.p_value if test.p_value is not None and (test.delta or 0) * (whole.delta or 0) > 0 else 1.0

    def of_class(self, metric: Metric, key: str, before: Observed, after: Observed) -> Tested:
        klass = self.index[key]
        if metric.trials is None:
            before, after = (
                seen._replace(size=float(sizes[klass]))
                for seen, sizes in zip((before, after), self.class_sizes[metric.name], strict=True)
            )
        spread = self._spread([found.classes[metric.name] for found in self.spreads], klass)
        return self._test(
            metric, spread, before, after, klass, metric.name in ("recall", "fnr") and self.task.counts_once
        )

    def _spread(self, moments: Sequence[Moments], column: int) -> _Spread:
        mean = moments[-1].mean[column] - (0.0 if self.paired else moments[0].mean[column])
        return _Spread(float(mean), math.hypot(*(float(found.deviation[column]) for found in moments)))

    def _is_sum(self, spec: MetricSpec) -> bool:
        """Whether the spec counts examples that are right, over a denominator that both runs share."""
        name = spec.metric.name
        if name in ("recall", "fnr"):
            return self.task.counts_once if spec.of_one_class else self.task.has_confusion and spec.scope != "macro"
        return name in ("accuracy", "exact_match")

    def _test(
        self, metric: Metric, spread: _Spread, before: Observed, after: Observed, klass: int | None, is_sum: bool
    ) -> Tested:
        if before.value is None or after.value is None:
            return Tested(before.value, after.value, None, None, None, None, None, "inconclusive", None)
        delta = after.value - before.value
        delta = 0.0 if abs(delta) < 1e-14 else delta
        centre = delta if spread.mean is None else inference.debiased(delta, spread.mean)
        deviation, fewest = math.hypot(spread.deviation, spread.thin), min(before.size, after.size)
        if not math.isfinite(deviation + centre):
            return Tested(before.value, after.value, delta, None, None, None, None, "inconclusive", None)
        # DeLong's test stands as published, but for the few examples at which it is far too sure.
        is_delong = spread.mean is None and fewest >= THIN and deviation > 1e-12
        # A few examples that all went the same way show no spread, and yet have some.
        span = min(metric.high, 1.0) - metric.low
        apart = math.hypot(deviation, *(span * math.sqrt(2) / (side.size + 2) for side in (before, after)))
        if not (self.paired or is_delong):
            deviation = apart

        name = "DeLong" if spread.mean is None else "paired bootstrap" if self.paired else "unpaired bootstrap"
        counted = spread.mean is not None and not self.weighted
        if is_delong:
            p_value = inference.normal_p(delta / deviation)
        elif counted and is_sum and self.changes is not None:
            gained, lost = (counts.sum() if klass is None else counts[klass] for counts in self.changes[:2])
            name, p_value = "exact McNemar", inference.mcnemar(round(gained), round(lost))
        elif counted and not self.paired and before.trials and after.trials:
            counts = (round(before.value * before.trials), round(before.trials))
            others = (round(after.value * after.trials), round(after.trials))
            name, p_value = "Fisher's exact", inference.fisher(*counts, *others)
        else:
            gap = min(abs(delta), abs(centre)) if delta * centre > 0 else 0.0
            # Each way to look has a deviation and a size. Two equal, independent samples have the size of both.
            looks = [(deviation, max(fewest, 1))] if self.paired else []
            # Where one run leans on far more examples, as when it floods a class, pairing ties the two little.
            if not self.paired or max(before.size, after.size) > 2 * fewest:
                looks.append((apart, max(4 * before.size * after.size / max(before.size + after.size, 1), 1)))
            deciding = min(self._changed(klass), (gap / spread.thin) ** 2 if spread.thin else math.inf)
            p_value = min(inference.cautious_p(gap, width, size, min(size, deciding)) for width, size in looks)
        if self.paired and not is_delong:
            deviation = inference.widened(deviation, fewest)
        widest = metric.high - metric.low
        low, high = inference.around(delta, centre, deviation, -widest, widest)
        return Tested(before.value, after.value, delta, low, high, p_value, p_value, "inconclusive", name, deviation)

    def _changed(self, klass: int | None) -> float:
        if self.changes is None:
            return math.inf
        return self.changes.examples if klass is None else float(self.changes.differing[klass])


def verdict(metric: Metric, delta: float | None, p_adjusted: float | None, alpha: float = ALPHA) -> Verdict:
    if not delta or p_adjusted is None or p_adjusted >= alpha:
        return "inconclusive"
    return "better" if (delta > 0) == metric.higher_is_better else "worse"


def corrected(tests: Sequence[D], metric: Metric, among: int | None = None) -> list[D]:
    """Holm's correction over `tests`, or over `among` where they were picked from more, and the verdicts."""
    adjusted = inference.holm([test.p_value for test in tests], among)
    return [
        replace(test, p_adjusted=p, verdict=verdict(metric, test.delta, p))
        for test, p in zip(tests, adjusted, strict=True)
    ]
