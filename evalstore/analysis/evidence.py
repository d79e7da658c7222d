"""How few examples a difference may rest on.

A class with two examples can move F1 from 1 to 0, however large the test set, and resampling two equal examples
shows no spread at all. So a test counts the examples that the metric leans on, and not the rows.
"""

from collections.abc import Sequence

import numpy as np

from evalstore.db.session import Session
from evalstore.metrics.names import Measure
from evalstore.metrics.registry import PER_CLASS, Feature
from evalstore.sampling.bootstrap import class_values
from evalstore.sampling.cells import Floats, Sample
from evalstore.sampling.lenses import CountLens, CurveLens


def _supports(sample: Sample) -> Floats:
    """The effective number of examples that truly hold each class, and last of those under no class."""
    entries, width = sample.sides[0], len(sample.keys) + 1
    held = entries.values[:, 0] + entries.values[:, 2]
    w, w2 = (sums[entries.unit] if sample.block_weights is None else 1.0 for sums in (sample.w, sample.w2))
    klass = entries.klass[entries.key] % width
    total, squares = np.bincount(klass, held * w, width), np.bincount(klass, held**2 * w2, width)
    supports: Floats = np.divide(total**2, squares, out=np.zeros(width), where=squares > 0)
    return supports


def size_behind(sample: Sample, measure: Measure, klass: int | None) -> float:
    """For a metric that is no plain proportion. `klass` is its class, if it has one."""
    if not isinstance(sample.lens, CountLens | CurveLens):
        return sample.effective_size
    supports = _supports(sample)
    if klass is not None:
        return float(supports[klass])
    # A correlation learns nothing from the largest class alone.
    is_correlation = Feature.ONE_LABEL in measure.needs and measure.metric.low < 0
    return min(float(supports.sum() - is_correlation * supports.max()), sample.effective_size)


def deviation_of_thin_classes(session: Session, samples: Sequence[Sample], measure: Measure) -> float:
    """What a mean over classes would vary by if each class's change were its examples' luck. 0 for other metrics."""
    balanced = measure.metric.name == "balanced_accuracy"
    if not (balanced or measure.scope == "macro") or not isinstance(samples[0].lens, CountLens | CurveLens):
        return 0.0
    metric = PER_CLASS["recall"] if balanced else measure.metric
    before, after = (np.nan_to_num(side) for sample in samples for side in class_values(session, sample, metric))
    supports = np.sum([_supports(sample)[:-1] for sample in samples], axis=0)
    held = supports > 0
    return float(np.sqrt(np.sum((after - before)[held] ** 2 / supports[held])) / max(held.sum(), 1))
