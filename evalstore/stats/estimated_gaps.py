"""The test of a gap where a run is estimated. Its p-value is read from the interval, so that the two agree."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evalstore.db.session import Session
from evalstore.estimates.summaries import is_unknown
from evalstore.metrics.registry import Metric
from evalstore.stats import evidence, inference
from evalstore.stats.cells import Sample
from evalstore.stats.estimates import draw_estimates, looks_of
from evalstore.stats.inference import ALPHA, Z
from evalstore.stats.significance import GapResult, GapTest, Values, concluded, gap_of, untested


class EstimatedGapTest:
    """As `GapTest`. A gap may have a value where neither run has, since examples that both answer alike cancel."""

    def __init__(self, session: Session, samples: Sequence[Sample], resamples: int, seed: int) -> None:
        self.samples, self.scorer, self.paired = samples, samples[0].scorer, len(samples) == 1
        self.drawn = draw_estimates(session, samples, resamples, seed, of_future=True)
        self.resamples = len(self.drawn.sides[0].draws)
        self.looks = looks_of(samples)
        self.differing = evidence.changes(samples[0]).differing if self.paired and self.scorer.swappable else None

    def of_metric(self, values: Values | None = None) -> GapResult:
        (spec,) = self.scorer.specs
        klass = evidence.class_of(self.samples[0], spec) if spec.of_one_class else -1
        return untested(values or (None, None)) if klass is None else self._test(spec.metric, 0, klass, values)

    def of_class(self, metric: Metric, key: str, values: Values | None = None) -> GapResult:
        klass = list(self.samples[0].keys).index(key)
        return self._test(metric, self.drawn.replicates.column(metric.name, klass), klass, values)

    def _test(self, metric: Metric, column: int, klass: int, values: Values | None) -> GapResult:
        before, after = self.drawn.sides
        own = float(before.point[column]), float(after.point[column])
        if values is None:
            first, second = (
                None if it.is_unknown(metric, column) or math.isnan(value) else value
                for it, value in zip((before, after), own, strict=True)
            )
            values = first, second
        if math.isnan(sum(own)):
            return untested(values)
        draws, gap = after.draws[:, column] - before.draws[:, column], gap_of(own) or 0.0
        lower, upper = before.extremes[:, column], after.extremes[:, column]
        extremes = upper - lower if self.paired else np.subtract.outer(upper, lower).ravel()
        if is_unknown(metric, extremes.tolist()) or (None in values and not self.paired):
            every = np.concatenate([extremes, np.nanquantile(draws, [ALPHA / 2, 1 - ALPHA / 2])])
            return replace(untested(values), delta=None, low=float(np.nanmin(every)), high=float(np.nanmax(every)))
        exact = own if None in values else values
        delta = gap_of(exact) or 0.0
        if (found := self.drawn.interval(metric, delta, draws + (delta - gap), is_gap=True)) is None:
            return untested(values)
        error = abs(delta - found[delta < 0]) / Z / self.drawn.widening
        z = abs(delta) / error if error > 1e-12 else math.inf
        clusters = min((it.clusters for it in self.samples if it.clusters), default=None)
        p_value = inference.normal_p(z / inference.widened(1.0, clusters) if clusters else z)
        labels = sum(float(it.n.sum()) for it in self.samples) if self.differing is None else self.differing[klass]
        p_value = min(self.looks * max(p_value, inference.all_one_way(min(labels, clusters or math.inf))), 1.0)
        name = f"{'paired' if self.paired else 'unpaired'} stratified bootstrap"
        tested = concluded(metric, exact, found, p_value, name, (found[1] - found[0]) / 2 / Z)
        return replace(tested, baseline_value=values[0], value=values[1])


def gap_test(session: Session, samples: Sequence[Sample], resamples: int, seed: int) -> GapTest | EstimatedGapTest:
    is_estimated = any(sample.origins is not None for sample in samples)
    return (EstimatedGapTest if is_estimated else GapTest)(session, samples, resamples, seed)
