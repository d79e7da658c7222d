"""Replicates of a weighted sample in which a few rows stand for most of the data.

In an audit, 300 unflagged rows may stand for 90,000. If none of them is a miss, no resample holds one either, although
hundreds may be there. So each cell is drawn as Gamma(its count), as in the Bayesian bootstrap, and each stratum gets
one phantom row of weight Exp(1) times that of its rows, as likely right as wrong. A stratum is the rows that were given
one prediction.

Counts are arrays of replicates by TP, FP and FN by classes.
"""

import numpy as np

from evalstore.stats.arrays import Floats
from evalstore.stats.inference import ALPHA, Interval

TP, FP, FN = range(3)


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
