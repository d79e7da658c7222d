"""Means over runs that were trained apart: seeds on one test set, or the folds of a cross-validation."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

# How many times too small a variance from a few seeds is taken to be, in judging how much it is trusted.
_DOUBT = 3.0


class Uncertainty(NamedTuple):
    """The variance of a mean or of a gap between two, the part that is training's, and its degrees of freedom."""

    variance: float
    training: float
    freedom: float


def over_seeds(groups: Sequence[Sequence[float]], test_set: float, units: float) -> Uncertainty:
    """Welch's, for one group's mean or the gap between two, with the variance that the test set's `units` add.

    Satterthwaite's degrees of freedom trust a sum most when its unsure part happens to come out small. So the seeds'
    part is given more weight there than it has in the variance.
    """
    parts = [(statistics.variance(values) / len(values), len(values) - 1.0) for values in groups]
    training = sum(variance for variance, _ in parts)
    parts = [*((variance * _DOUBT, freedom) for variance, freedom in parts), (test_set, max(units - 1, 1))]
    unsure = sum(variance**2 / freedom for variance, freedom in parts)
    freedom = sum(variance for variance, _ in parts) ** 2 / unsure if unsure else max(units - 1, 1)
    return Uncertainty(training + test_set, training, freedom)


def over_folds(values: Sequence[float], folds: float) -> Uncertainty:
    """Nadeau and Bengio's, for values from some of `folds` folds. Each is tested on one part and trained on the rest.

    Training sets overlap, so the folds agree more than independent runs would, and the plain variance is too small.
    """
    variance = statistics.variance(values) * (1 / len(values) + 1 / (folds - 1))
    return Uncertainty(variance, variance, len(values) - 1)
