"""Values in order of merit, whichever way their metric runs."""

import math

from evalstore.metrics.registry import Metric


def merit(metric: Metric, value: float | None) -> float:
    """Higher is better, and an undefined value is the worst. Rounded, since equal sums differ in their last bits."""
    return -math.inf if value is None else round(value if metric.higher_is_better else -value, 12)
