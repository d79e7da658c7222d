"""How few examples a difference may rest on.

A class with two examples can move F1 from 1 to 0, however large the test set, and resampling two equal examples
shows no spread at all. So a test counts the examples that the metric leans on, and not the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalstore.db.session import Session
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, Capability, Kind, Metric, Summary
from evalstore.sampling.bootstrap import class_values
from evalstore.sampling.cells import Sample
from evalstore.sampling.scorers import CountScorer, CurveScorer
from evalstore.scoring.values import THIN
from evalstore.stats.arrays import Floats


def class_sizes(sample: Sample, side: int = 0, metric: Metric | None = None) -> Floats:
    """The effective number of examples behind each class, and last of those under no class.

    They are those that truly hold it, unless `metric` is made of TP, FP and FN alone, and so says which count.
    """
    entries, width = sample.sides[side], len(sample.keys) + 1
    tp, fp, fn = entries.values.T
    held = tp + fn
    if metric and metric.kind is Kind.CLASS and Capability.NEGATIVES not in metric.needs:
        held = metric.trials(Summary(tp=tp, fp=fp, fn=fn)) if metric.trials else tp + fp + fn
    w, w2 = (sums[entries.unit] if sample.block_weights is None else 1.0 for sums in (sample.w, sample.w2))
    klass = entries.klass[entries.key] % width
    total, squares = np.bincount(klass, held * w, width), np.bincount(klass, held**2 * w2, width)
    sizes: Floats = np.divide(total**2, squares, out=np.zeros(width), where=squares > 0)
    return sizes


def size_behind(sample: Sample, side: int, spec: MetricSpec, klass: int | None) -> float:
    """For a metric that is no plain proportion. `klass` is its class, if it has one."""
    if not isinstance(sample.scorer, CountScorer | CurveScorer):
        return sample.effective_size
    if klass is not None:
        return float(class_sizes(sample, side, spec.metric)[klass])
    supports = class_sizes(sample)
    # A correlation learns nothing from the largest class alone.
    is_correlation = Capability.ONE_LABEL in spec.needs and spec.metric.low < 0
    return min(float(supports.sum() - is_correlation * supports.max()), sample.effective_size)


@dataclass(frozen=True)
class MeanOfClasses:
    """The parts of a macro average: each class's key, its value in both runs, and its support in each sample."""

    metric: Metric
    keys: Sequence[str]
    values: Floats
    supports: Floats

    @classmethod
    def of(cls, session: Session, samples: Sequence[Sample], spec: MetricSpec) -> "MeanOfClasses | None":
        scorer, balanced = samples[0].scorer, spec.metric.name == "balanced_accuracy"
        if not (balanced or spec.scope == "macro") or not isinstance(scorer, CountScorer | CurveScorer):
            return None
        metric, keys = PER_CLASS["recall"] if balanced else spec.metric, np.array(samples[0].keys, dtype=object)
        values = np.nan_to_num([side for sample in samples for side in class_values(session, sample, metric)])
        supports = np.array([class_sizes(sample)[:-1] for sample in samples])
        held = supports.sum(axis=0) > 0
        if scorer.averaging.keys is not None and not balanced:
            picked = set(scorer.averaging.keys)
            held &= [key in picked for key in keys]
        return cls(metric, list(keys[held]), values[:, held], supports[:, held])

    @property
    def luck(self) -> float:
        """What the mean would vary by if each class's change were its examples' luck."""
        squares = (self.values[1] - self.values[0]) ** 2 / self.supports.sum(axis=0)
        return float(np.sqrt(squares.sum()) / max(len(self.keys), 1))

    def without_small_classes(self, samples: Sequence[Sample]) -> tuple[list[Sample], Floats] | None:
        """The samples with the mean taken over the larger classes, and its two values. None if no class divides so."""
        ample = self.supports.min(axis=0) >= THIN
        if ample.all() or not ample.any():
            return None
        scorer, keys = samples[0].scorer, tuple(key for key, kept in zip(self.keys, ample, strict=True) if kept)
        spec = MetricSpec(f"macro_{self.metric.name}", self.metric, "macro")
        scorer = replace(scorer, specs=(spec,), per_class=(), averaging=replace(scorer.averaging, keys=keys))
        return [replace(sample, scorer=scorer) for sample in samples], self.values[:, ample].mean(axis=1)
