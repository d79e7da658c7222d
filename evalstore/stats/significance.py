"""From the cells of two runs to a gap's interval, p-value and verdict.

There is one test, a permutation test on the independent units. Where its distribution is known, that is used in place
of draws: McNemar's for paired proportions, and Fisher's for unpaired ones. Two models' scores are on different scales
and can't be swapped, so areas under curves are tested on their standard error, which is DeLong's or the bootstrap's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from evalstore.db.session import Session
from evalstore.estimates.arrays import Floats
from evalstore.metrics import names
from evalstore.metrics.averages import THIN
from evalstore.metrics.names import AVERAGES, MetricSpec
from evalstore.metrics.registry import Capability, Kind, Metric
from evalstore.stats import evidence, inference
from evalstore.stats.cells import Sample
from evalstore.stats.inference import ALPHA, Interval, Z
from evalstore.stats.permutation import draw_gaps
from evalstore.stats.replicates import Replicates, affordable
from evalstore.stats.results import Difference, Verdict, WithinMargin, fields_of
from evalstore.stats.tails import permutation_p

_ALL_CLASSES = -1

D = TypeVar("D", bound=Difference)
Values = tuple[float | None, float | None]


@dataclass(frozen=True)
class GapResult(Difference):
    deviation: float | None = None
    # What the value moves by when one example goes from wrong to right, for a metric of counts.
    step: float = 0.0
    # The part of the deviation that comes from training, and that a larger test set leaves as it is.
    training: float = 0.0
    freedom: float = math.inf


def gap_of(values: Values) -> float | None:
    """Equal values differ in their last bits with the order of the rows."""
    before, after = values
    if before is None or after is None:
        return None
    return 0.0 if math.isclose(before, after, rel_tol=1e-13, abs_tol=1e-14) else after - before


def untested(values: Values) -> GapResult:
    return GapResult(*values, gap_of(values), None, None, None, None, "inconclusive", None)


def concluded(metric: Metric, values: Values, interval: Interval, p_value: float, test: str, error: float) -> GapResult:
    """The one place where a test's result is put together, so that its interval and verdict follow its p-value."""
    delta, widest = gap_of(values) or 0.0, metric.high - metric.low
    p_value = float(p_value) if delta else 1.0
    possible = (min(max(interval[0], -widest), delta), max(min(interval[1], widest), delta))
    low, high = map(float, inference.agreeing(possible, delta, p_value))
    return GapResult(*values, delta, low, high, p_value, p_value, verdict(metric, delta, p_value), test, float(error))


def weakened(metric: Metric, test: GapResult, p_value: float) -> GapResult:
    """A test that must also pass another, whose p-value is given."""
    if test.p_value is None or test.low is None or test.high is None or p_value <= test.p_value:
        return test
    low, high = inference.agreeing((test.low, test.high), test.delta or 0.0, p_value)
    return replace(
        test, low=low, high=high, p_value=p_value, p_adjusted=p_value, verdict=verdict(metric, test.delta, p_value)
    )


def confirmed(metric: Metric, test: GapResult, other: GapResult | None) -> GapResult:
    """`test`, with a gap that counts only so far as `other` finds it too."""
    if other is None or other.p_value is None or (other.delta or 0) * (test.delta or 0) <= 0:
        return weakened(metric, test, 1.0)
    return weakened(metric, test, other.p_value)


def difference(test: GapResult) -> Difference:
    """Without what only the product needs."""
    return Difference(**fields_of(test))


def by_standard_error(
    metric: Metric, values: Values, error: float, size: float, test: str, bias: float = 0
) -> GapResult:
    """Student's test of a gap that rests on `size` units. A few that all went one way show no spread, yet have some."""
    delta = gap_of(values)
    if delta is None or not math.isfinite(error + bias):
        return untested(values)
    deviation = inference.widened(error, size) if error > 1e-12 else metric.span * inference.unseen(size) / Z
    freedom, centre = max(size - 1, 1), delta - bias
    gap = min(abs(delta), abs(centre)) if delta * centre > 0 else 0.0
    t = gap / deviation * inference.student(freedom) / Z if deviation else math.inf
    p_value = max(inference.student_p(t, freedom), inference.all_one_way(size))
    return concluded(metric, values, (centre - Z * deviation, centre + Z * deviation), p_value, test, error)


def by_delong(metric: Metric, values: Values, variance: float, size: float) -> GapResult:
    """DeLong's test as published, but for the few positives or negatives at which it is far too sure."""
    delta, error = gap_of(values), math.sqrt(variance)
    if delta is None or size < THIN or not error > 1e-12:
        return by_standard_error(metric, values, error, size, "DeLong")
    interval = (delta - Z * error, delta + Z * error)
    return concluded(metric, values, interval, inference.normal_p(delta / error), "DeLong", error)


class _Question(NamedTuple):
    """One value to test: its column among the replicates, its class, and each run's units and trials behind it."""

    spec: MetricSpec
    column: int
    klass: int
    sizes: Sequence[float]
    trials: Sequence[float]


class GapTest:
    """The draws of one paired sample, or of two independent ones, and the tests that follow from them."""

    def __init__(self, session: Session, samples: Sequence[Sample], resamples: int, seed: int) -> None:
        self.samples, self.paired, self.scorer = samples, len(samples) == 1, samples[0].scorer
        self.resamples, self.replicates = affordable(samples, resamples), Replicates(session, samples)
        self.task, self.index = samples[0].datasets[0].task, {key: i for i, key in enumerate(samples[0].keys)}
        self.changes = evidence.changes(samples[0]) if self.paired and self.scorer.swappable else None
        self._classes: dict[str, tuple[Floats, Floats]] = {}
        asked = [*self.scorer.specs, *(names.of_class(metric.name, "", "") for metric in self.scorer.per_class)]
        # A total grows with the test set, so dealing out two runs of unlike size says nothing about it.
        is_total = any(spec.metric.grows_with_size for spec in self.scorer.specs)
        self.permutes = self.scorer.swappable and (self.paired or not is_total)
        permute = self.permutes and not all(map(self._is_exact, asked))
        self.gaps = draw_gaps(self.replicates, self.resamples, seed, permute=permute)

    def of_metric(self, values: Values | None = None) -> GapResult:
        """The scorer's one spec. `values` replace the cells' own, which for a curve are only close."""
        (spec,) = self.scorer.specs
        if not spec.of_one_class:
            sizes = [evidence.whole_size(self.samples[end], end, spec.metric) for end in (0, -1)]
            trials = [float(self.samples[end].w.sum()) for end in (0, -1)]
            if spec.scope == "micro" and spec.metric.trials:
                trials = list(self._of_classes(spec.metric)[1].sum(axis=1))
            return self._test(_Question(spec, 0, _ALL_CLASSES, sizes, trials), values)
        klass = evidence.class_of(self.samples[0], spec)
        return untested(values or (None, None)) if klass is None else self._of_class(spec, 0, klass, values)

    def of_class(self, metric: Metric, key: str, values: Values | None = None) -> GapResult:
        spec, klass = names.of_class(metric.name, key, key), self.index[key]
        return self._of_class(spec, self.replicates.column(metric.name, klass), klass, values)

    def _of_class(self, spec: MetricSpec, column: int, klass: int, values: Values | None) -> GapResult:
        sizes, trials = (list(map(float, found[:, klass])) for found in self._of_classes(spec.metric))
        return self._test(_Question(spec, column, klass, sizes, trials), values)

    def _of_classes(self, metric: Metric) -> tuple[Floats, Floats]:
        """For each run and class, the units behind a metric, and its trials if it has them."""
        if metric.name not in self._classes:
            sizes = np.array([evidence.class_sizes(self.samples[end], end, metric) for end in (0, -1)])
            trials = [evidence.class_trials(self.samples[end], end, metric) for end in (0, -1) if metric.trials]
            self._classes[metric.name] = sizes, np.array(trials) if trials else sizes
        return self._classes[metric.name]

    def _is_exact(self, spec: MetricSpec) -> bool:
        if any(sample.weighted or sample.summed for sample in self.samples):
            return False
        return self._shares_trials(spec) if self.paired else self.task.is_proportion(spec)

    def _shares_trials(self, spec: MetricSpec) -> bool:
        """The counts of changed hits in all classes include a background class's, which an average doesn't."""
        has_background = Capability.BACKGROUND in self.samples[0].datasets[0].capabilities
        return self.task.shares_trials(spec) and not (has_background and spec.scope in AVERAGES)

    def _test(self, question: _Question, values: Values | None) -> GapResult:
        spec, column, klass, sizes, trials = question
        before, after = (None if math.isnan(seen[column]) else float(seen[column]) for seen in self.gaps.observed)
        own, values = gap_of((before, after)), values or (before, after)
        delta, error = gap_of(values), float(self.gaps.bootstrap.deviation[column])
        if delta is None or own is None or before is None or after is None or not math.isfinite(error):
            return untested(values)
        bias = float(self.gaps.bootstrap.mean[column]) - own if delta else 0.0
        kind = "paired" if self.paired else "unpaired"
        if not self.permutes:
            return by_standard_error(spec.metric, values, error, min(sizes), f"{kind} bootstrap", bias)

        span = spec.metric.span
        error = math.hypot(error, span * self._lopsided(sizes))
        if not self._is_exact(spec):
            least = inference.all_one_way(self._changed(question))
            test, p_value = f"{kind} permutation", max(self._permuted(column, own, error), least)
        elif self.changes is not None:
            gained, lost = (round(counts[klass]) for counts in self.changes[:2])
            test, p_value = "exact McNemar", inference.mcnemar(gained, lost)
        else:
            counts = (before * trials[0], trials[0], after * trials[1], trials[1])
            test, p_value = "Fisher's exact", inference.fisher(*map(round, counts))

        fewest = min(*sizes, *(sample.effective_units for sample in self.samples))
        half = Z * math.hypot(inference.widened(error, fewest), self._unseen(question, error, own))
        found = concluded(spec.metric, values, (delta - bias - half, delta - bias + half), p_value, test, error)
        counts_hits = spec.metric.kind in (Kind.CLASS, Kind.RUN) or spec.metric.trials is not None
        return replace(found, step=span / max(fewest, 1) if counts_hits and not self.samples[0].summed else 0.0)

    def _changed(self, question: _Question) -> float:
        """The units that bear on the gap."""
        if self.changes is None:
            return sum(question.sizes)
        gained, lost, differing = (float(counts[question.klass]) for counts in self.changes)
        return gained + lost if self._shares_trials(question.spec) else differing

    def _lopsided(self, sizes: Sequence[float]) -> float:
        """The doubt that is added where one run's value rests on far fewer units than a null draw's would.

        A precision over two predictions, both right, shows no spread. Mixing it with one over a thousand hides that.
        """
        totals = [self.samples[end].effective_units for end in (0, -1)]
        mixed = [sum(sizes) * total / sum(totals) for total in totals]
        own, shared = (sum((inference.unseen(size) / Z) ** 2 for size in both) for both in (sizes, mixed))
        return math.sqrt(max(own - shared, 0))

    def _unseen(self, question: _Question, error: float, gap: float) -> float:
        """The deviation to add for changes that are too rare for this test set to have shown.

        For runs that agree on every example, this gives Wilson's interval for none out of that many.
        """
        span, sizes = question.spec.metric.span, question.sizes
        if not self.paired:
            examples = (n * it.effective_size / it.effective_units for n, it in zip(sizes, self.samples, strict=True))
            return span * math.hypot(*(math.sqrt(2) / (size + 2) for size in examples))
        # The typical change of one unit, among those seen and one more that is as large as can be.
        size = max(min(sizes), 1)
        squares = error**2 + gap**2 / size + (span / (size + Z**2)) ** 2
        change = math.sqrt(squares / (self._changed(question) + 1))
        if question.spec.mean_of_classes and self.changes is not None:
            # A change in a small class counts for most, and is the least likely to have been seen.
            supports = evidence.class_sizes(self.samples[0], 0)
            each = (span / (supports + Z**2) / np.sqrt(self.changes.differing[:-1] + 1))[supports > 0]
            change = max(change, float(each.max(initial=0)) / max(len(each), 1))
        return Z * change

    def _permuted(self, column: int, gap: float, error: float) -> float:
        null = self.gaps.null[:, column]
        null = null[~np.isnan(null)]
        if not gap or len(null) < 2:
            return 1.0
        # Swapping takes the models to be interchangeable. Where they aren't, as with one precision at unlike
        # recalls, the gap varies more than the null draws do, and is shrunk by as much. Small classes widen every
        # bootstrap. To cancel that, compare with a bootstrap of randomly swapped predictions.
        alike = float(np.fmax(null.std(), self.gaps.null_bootstrap.deviation[column]))
        return permutation_p(null, gap, min(1.0, alike / error) if error else 1.0, symmetric=self.paired)


def verdict(metric: Metric, delta: float | None, p_adjusted: float | None) -> Verdict:
    if not delta or p_adjusted is None or p_adjusted >= ALPHA:
        return "inconclusive"
    return "better" if (delta > 0) == metric.higher_is_better else "worse"


def corrected(tests: Sequence[D], metric: Metric, among: int | None = None) -> list[D]:
    """Holm's correction over `tests`, or over `among` where they were picked from more, and the verdicts."""
    adjusted = inference.holm([test.p_value for test in tests], among)
    return [
        replace(test, p_adjusted=p, verdict=verdict(metric, test.delta, p))
        for test, p in zip(tests, adjusted, strict=True)
    ]


def losses(metric: Metric, test: Difference) -> Interval | None:
    """The interval of how much worse the run is."""
    if test.low is None or test.high is None:
        return None
    return (-test.high, -test.low) if metric.higher_is_better else (test.low, test.high)


def within_margin(metric: Metric, test: Difference, margin: float | None) -> WithinMargin | None:
    """Read from the 95% interval, so that the two never disagree."""
    if margin is None:
        return None
    if (loss := losses(metric, test)) is None:
        return "unknown"
    # An interval that was extended to 0 has not shown that the run is no worse.
    return "yes" if loss[1] < margin else "no" if loss[0] > margin else "unknown"


def detectable(test: GapResult, tests: int, units: int) -> float | None:
    """The gap that this test set would show four times in five: the one for which `examples_needed` is its size."""
    if test.deviation is None or test.deviation < 1e-12 or inference.is_too_few(units, tests):
        return None
    factor = inference.power_factor(tests, test.freedom)
    half = factor**2 * test.step / 2
    return max(factor * test.deviation, half + math.hypot(half, factor * test.training))


def examples_needed(test: GapResult, gap: float | None, examples: int, tests: int = 1) -> int | None:
    """The size of a test set like this one that would show `gap` four times in five. None where no size would."""
    if gap is None or test.deviation is None:
        return None
    room = (gap / inference.power_factor(tests, test.freedom)) ** 2 - test.training**2
    # Runs that are `gap` apart differ on at least so many examples, however alike these two are.
    variance = max(test.deviation**2 - test.training**2, gap * test.step)
    return math.ceil(examples * variance / room) if room > 0 and variance > 1e-24 else None
