"""How many independent units a value rests on, and in how many two runs differ.

Resampling shows only the spread that the test set happens to hold. Two examples that are both right show none at all,
so an interval also needs to know that there were only two.
"""

from typing import NamedTuple

import numpy as np

from evalstore.estimates.arrays import Floats, Ints
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability, Kind, Metric, Terms
from evalstore.stats.cells import Sample


def _by_cell_and_class(sample: Sample, side: int) -> tuple[Ints, Ints, Floats]:
    """One run's entries summed over each class's steps. Those under no class come last."""
    entries, width = sample.sides[side], len(sample.keys) + 1
    distinct, row = np.unique(entries.unit * width + entries.klass[entries.key] % width, return_inverse=True)
    values = np.column_stack([np.bincount(row, column, len(distinct)) for column in entries.values.T])
    return distinct // width, distinct % width, values.astype(np.float64)


def class_trials(sample: Sample, side: int, metric: Metric) -> Floats:
    """Each class's denominator, for a metric that is a plain proportion."""
    assert metric.trials is not None
    cell, klass, values = _by_cell_and_class(sample, side)
    tp, fp, fn = (np.bincount(klass, column * sample.mass[cell], len(sample.keys)) for column in values.T)
    return np.asarray(metric.trials(Terms(tp=tp, fp=fp, fn=fn, tn=sample.w.sum() - tp - fp - fn)))


def class_sizes(sample: Sample, side: int, metric: Metric | None = None) -> Floats:
    """The effective number of units behind each class's value of `metric`, or else of those that truly hold it."""
    cell, klass, values = _by_cell_and_class(sample, side)
    w, w2 = (1.0, 1.0) if sample.summed else (sample.w[cell], sample.w2[cell])

    def effective(held: Floats) -> Floats:
        total, squares = (np.bincount(klass, part, len(sample.keys) + 1)[:-1] for part in (held * w, held**2 * w2))
        sizes: Floats = np.divide(total**2, squares, out=np.zeros(len(total)), where=squares > 0)
        return sizes

    tp, fp, fn = values.T
    if metric is None:
        return effective(tp + fn)
    if metric.kind is Kind.CURVE:
        return np.minimum(effective(tp), effective(fp))
    if Capability.NEGATIVES not in metric.needs:
        return effective(metric.trials(Terms(tp=tp, fp=fp, fn=fn)) if metric.trials else tp + fp + fn)
    if metric.trials is None:
        return effective(tp + fn)
    # True negatives have no entries, so they are taken to be spread over the units as all examples are.
    shares = class_trials(sample, side, metric) / sample.w.sum()
    return np.asarray(np.minimum(shares * sample.effective_size, sample.effective_units))


def whole_size(sample: Sample, side: int, metric: Metric) -> float:
    """The same for a value of the whole run."""
    if metric.kind is Kind.CURVE:
        # A pooled curve has no classes.
        return min(float(class_sizes(sample, side, metric).sum()) or np.inf, sample.effective_units)
    if metric.kind is Kind.RUN and metric.low < 0:
        # A correlation learns nothing from the largest class alone.
        cell, klass, values = _by_cell_and_class(sample, side)
        supports = np.bincount(klass, (values[:, 0] + values[:, 2]) * sample.mass[cell])
        return min(float(1 - supports.max() / supports.sum()) * sample.effective_size, sample.effective_units)
    return sample.effective_units


def class_of(sample: Sample, spec: MetricSpec) -> int | None:
    """The number of a one-class spec's class, if the runs have it."""
    key = spec.key or next((found.key for found in sample.datasets[0].classes if found.positive), None)
    return sample.keys.index(key) if key in sample.keys else None


def size_of(sample: Sample, spec: MetricSpec) -> float:
    """The units behind one run's value. For a plain proportion over independent examples, these are its trials."""
    if spec.of_one_class:
        klass = class_of(sample, spec)
        return 0.0 if klass is None else float(class_sizes(sample, 0, spec.metric)[klass])
    if spec.scope == "micro" and sample.datasets[0].task.is_proportion(spec):
        background = {found.key for found in sample.datasets[0].classes if found.background}
        trials = class_trials(sample, 0, spec.metric)[[key not in background for key in sample.keys]]
        return float(trials.sum() / sample.w.sum()) * sample.effective_units
    return whole_size(sample, 0, spec.metric)


class Changes(NamedTuple):
    """Units whose hits rose, whose hits fell, and in which anything differs: for each class, and last in all."""

    gained: Floats
    lost: Floats
    differing: Floats


def changes(sample: Sample) -> Changes:
    """Between the two runs of a paired sample."""
    classes, (before, after) = len(sample.keys), sample.sides
    klass = np.concatenate([side.klass[side.key] % (classes + 1) for side in (before, after)])
    _, step = np.unique(np.concatenate([side.step[side.key] for side in (before, after)]), return_inverse=True)
    steps = int(step.max(initial=0)) + 1
    place = np.concatenate([before.unit, after.unit]) * (classes + 1) + klass
    distinct, row = np.unique(place * steps + step, return_inverse=True)
    values = np.concatenate([-before.values, after.values])
    change = np.column_stack([np.bincount(row, column, len(distinct)) for column in values.T])

    def tally(cell: Ints, klass: Ints, width: int) -> list[Floats]:
        places, row = np.unique(cell * width + klass, return_inverse=True)
        hits, differs = (np.bincount(row, part, len(places)) for part in (change[:, 0], np.abs(change).sum(axis=1)))
        flags = (hits > 1e-12, hits < -1e-12, differs > 1e-12)
        return [np.bincount(places % width, sample.units[places // width] * it, width).astype(float) for it in flags]

    cell, klass = np.divmod(distinct // steps, classes + 1)
    each, whole = tally(cell, klass, classes + 1), tally(cell, klass * 0, 1)
    return Changes(*(np.append(part[:-1], total) for part, total in zip(each, whole, strict=True)))
