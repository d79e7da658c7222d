"""Whether probabilities come true as often as they say, judged on the scale of log odds.

There an error is as large at 1 in 1,000 as at one half, so a rare class is held to the same standard as a common one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from evalstore.estimates.arrays import Floats


class Recalibration(NamedTuple):
    """Cox's logistic regression of the outcomes on the stated log odds. A calibrated model needs a `slope` of 1."""

    slope: float
    slope_error: float
    # What it adds to the stated log odds on average, and in root mean square, with the standard error of either.
    shift: float
    distance: float
    error: float
    p_value: float


def recalibrate(logits: Floats, hits: Floats, sizes: Floats) -> Recalibration:
    """Of groups of forecasts, each with its log odds, and the effective numbers of its hits and of all its cases."""
    design = np.column_stack([np.ones_like(logits), logits - np.average(logits, weights=sizes)])

    def deviance(fitted: Floats) -> float:
        return 2 * float(hits @ np.logaddexp(0, -fitted) + (sizes - hits) @ np.logaddexp(0, fitted))

    fitted, change = logits, np.zeros(2)
    for _ in range(50):
        chance = special.expit(fitted)
        weights = sizes * chance * (1 - chance) + 1e-12
        covariance = np.linalg.pinv(design.T * weights @ design)
        newton = covariance @ design.T @ (hits - sizes * chance)
        steps = [newton / 2**halvings for halvings in range(30)]
        step = next((it for it in steps if deviance(fitted + design @ it) < deviance(fitted) - 1e-6), None)
        if step is None:
            break
        fitted, change = fitted + design @ step, change + step
    return Recalibration(
        slope=1 + float(change[1]),
        slope_error=math.sqrt(covariance[1, 1]) or math.inf,
        shift=float(np.average(fitted - logits, weights=weights)),
        distance=math.sqrt(np.average((fitted - logits) ** 2, weights=weights)),
        error=1 / math.sqrt(weights.sum()),
        # The likelihood ratio's chi-squared, on two degrees of freedom.
        p_value=math.exp((deviance(fitted) - deviance(logits)) / 2),
    )


def binomial_p(stated: float, rate: float, size: float) -> float:
    """The exact test, two-sided. The beta function takes an effective size that is not whole."""
    hits = min(max(rate, 0), 1) * size
    at_most = special.betainc(size - hits, hits + 1, 1 - stated) if hits < size else 1
    at_least = special.betainc(hits, size - hits + 1, stated) if hits > 0 else 1
    return min(1.0, 2 * float(min(at_most, at_least)))
