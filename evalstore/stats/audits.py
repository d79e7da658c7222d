"""Intervals for a run whose weights are so unequal that it is an audit of a larger population."""

from dataclasses import dataclass

import numpy as np

from evalstore.db.session import Session
from evalstore.estimates.arrays import Floats
from evalstore.metrics.registry import Metric
from evalstore.stats.cells import Sample
from evalstore.stats.inference import ALPHA, Interval
from evalstore.stats.replicates import Replicates, ReplicateSums, affordable
from evalstore.stats.scorers import CountScorer

# Up to this many times the lightest rows' weight, the usual intervals already allow for what a stratum could hide.
_HEAVY = 2.0
TP, FP, FN = range(3)


@dataclass(frozen=True)
class Audit:
    """Replicates in the columns of `Replicates`: for each class against the rest, and for the classes together."""

    replicates: Replicates
    of_classes: Floats
    of_all: Floats

    def of_spec(self, number: int, value: float, usual: Interval | None) -> Interval | None:
        spec = self.replicates.scorer.specs[number]
        return _wider(spec.metric, value, (self.of_classes if spec.of_one_class else self.of_all)[:, number], usual)

    def of_class(self, metric: Metric, klass: int, value: float, usual: Interval | None) -> Interval | None:
        return _wider(metric, value, self.of_classes[:, self.replicates.column(metric.name, klass)], usual)


def _wider(metric: Metric, value: float, replicates: Floats, usual: Interval | None) -> Interval | None:
    if (found := interval(value, replicates)) is None:
        return usual
    low, high = max(found[0], metric.low), min(found[1], metric.high)
    return (low, high) if usual is None else (min(low, usual[0]), max(high, usual[1]))


def audit_of(session: Session, sample: Sample, resamples: int, seed: int) -> Audit | None:
    """None unless the sample is of counts, and some prediction's rows are far heavier than the lightest."""
    if not (sample.weighted and isinstance(sample.scorer, CountScorer) and len(sample.n)):
        return None
    replicates, side = Replicates(session, [sample]), sample.sides[0]
    held = side.values[:, TP] + side.values[:, FP] > 0
    key, cell = np.searchsorted(replicates.klass, side.klass[side.key[held]]), side.unit[held]
    inside = [np.bincount(key, sums[cell], len(replicates.klass)) for sums in (sample.w, sample.w2)]
    outside = [sums.sum() - part for sums, part in zip((sample.w, sample.w2), inside, strict=True)]
    # A row's weight, as met by a random member of the population.
    predicted, others = (
        np.divide(w2, w, out=np.zeros(len(w)), where=w > 1e-9 * sample.w.sum()) for w, w2 in (inside, outside)
    )
    least = _HEAVY * (sample.w / sample.n).min()
    if max(predicted.max(initial=0), others.max(initial=0)) <= least:
        return None
    predicted, others = (np.where(weights > least, weights, 0.0) for weights in (predicted, others))

    def draw(rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        seen = replicates.summarise(
            0, rng.gamma(sample.units, size=(count, len(sample.n))) * sample.mass / sample.units
        )
        each = phantoms_of_each_class(rng, predicted, others, count)
        if not sample.datasets[0].task.has_confusion:
            return [ReplicateSums(seen.sums + each.reshape(count, -1), seen.totals, 0)] * 2
        together = phantoms_of_one_label(rng, predicted, count)
        added = together[:, TP].sum(axis=1) + together[:, FP].sum(axis=1)
        return [ReplicateSums(seen.sums + it.reshape(count, -1), seen.totals + added, 0) for it in (each, together)]

    chunks = [values for _, values in replicates.drawn([(draw, affordable([sample], resamples))], seed)]
    return Audit(replicates, *(np.concatenate(part) for part in zip(*chunks, strict=True)))


def _phantoms(rng: np.random.Generator, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Each stratum's phantom weight where it is right, and where it is wrong."""
    drawn = rng.exponential(size=(count, len(weights))) * weights
    is_right = rng.random(drawn.shape) < 0.5
    return drawn * is_right, drawn * ~is_right


def phantoms_of_each_class(rng: np.random.Generator, predicted: Floats, others: Floats, count: int) -> Floats:
    """For each class against the rest. The arguments are the rows' weight where it was predicted, and where not."""
    return np.stack([*_phantoms(rng, predicted, count), _phantoms(rng, others, count)[1]], axis=1)


def phantoms_of_one_label(rng: np.random.Generator, predicted: Floats, count: int) -> Floats:
    """For all classes together, where a wrong phantom is a miss of another class, picked at random."""
    right, wrong = _phantoms(rng, predicted, count)
    classes, missed = len(predicted), np.zeros_like(wrong)
    true = (np.arange(classes) + rng.integers(1, max(classes, 2), wrong.shape)) % classes
    np.add.at(missed, (np.arange(count)[:, None], true), wrong)
    return np.stack([right, wrong, missed], axis=1)


def interval(value: float, replicates: Floats) -> Interval | None:
    """The percentiles, with one end moved out by as much as the phantoms have pulled the median from the value."""
    if len(known := replicates[~np.isnan(replicates)]) < 2:
        return None
    low, median, high = np.quantile(known, [ALPHA / 2, 0.5, 1 - ALPHA / 2])
    return float(min(low + min(value - median, 0), value)), float(max(high + max(value - median, 0), value))
