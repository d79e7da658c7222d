"""A p-value from null draws, however far beyond them the observed gap lies."""

import math

import numpy as np
import scipy

from evalstore.estimates.arrays import Floats

# The share of the draws that the far tail is continued from.
_TAIL = 0.05


def upper_tail(draws: Floats, observed: float) -> float:
    """The chance of a draw at least as high as `observed`, with the observed value counted as one more draw.

    Counting gives nothing under one in the number of draws, which is too coarse for a correction over many classes.
    So beyond the highest draw, the top of the draws is continued as a normal tail. Only the top is used, because a
    tiny class splits the draws into clumps, whose distance apart says nothing of how fast the last one thins out.
    """
    beyond = int(np.count_nonzero(draws >= observed - 1e-9 * abs(observed)))
    counted = (beyond + 1) / (len(draws) + 1)
    top = max(round(len(draws) * _TAIL), 20)
    if beyond or len(draws) < 4 * top:
        return counted
    highest = np.partition(draws, -top)[-top:]
    if highest.std() <= 1e-9 * abs(observed):
        return counted
    quantiles = -scipy.special.ndtri((np.arange(top) + 0.5) / len(draws))
    further = (observed - highest.mean()) / highest.std() * quantiles.std()
    # The tail's slope comes from few draws, and its error grows with the distance that it is continued over.
    z = (quantiles.mean() + further) / math.hypot(1, further / math.sqrt(top))
    return min(counted, math.erfc(z / math.sqrt(2)) / 2)


def permutation_p(null: Floats, gap: float, shrink: float, *, symmetric: bool) -> float:
    """Twice the tail on the gap's side, with the gap first moved towards the middle of the draws by `shrink`."""
    draws = null * math.copysign(1, gap)
    middle = 0.0 if symmetric else float(draws.mean())
    if symmetric:
        draws = np.concatenate([draws, -draws])
    return min(1.0, 2 * upper_tail(draws, middle + (abs(gap) - middle) * shrink))
