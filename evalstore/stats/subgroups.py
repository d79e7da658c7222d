"""Whether a subgroup of examples has a higher loss than the rest.

Two tests must agree. A permutation test asks how often a random subgroup of the same size does as badly. It is right
for skewed losses, but takes every example to be as variable as any other. A second test uses the subgroup's own
spread, so long sentences or heavy weights are not weak merely for being noisy. Both tails are saddlepoint
approximations, since a search over thousands of subgroups needs p-values that no number of draws would give.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_ndtr

from evalstore.stats import inference
from evalstore.stats.arrays import Floats, Ints

Mask = NDArray[np.bool_]
# A histogram has this many bins between a number and its double, which keeps both its variance and its tails.
_BINS_AN_OCTAVE = 8
_OCTAVES = 24


def _histogram(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The mean value and the count of each bin that holds any."""
    largest = np.abs(values).max(initial=0.0) or 1.0
    size = np.log2(np.maximum(np.abs(values) / largest, 2.0**-_OCTAVES)) + _OCTAVES
    bins = 2 * (size * _BINS_AN_OCTAVE).astype(np.intp) + (values > 0)
    held, sums = np.bincount(bins, counts).astype(np.float64), np.bincount(bins, counts * values)
    return sums[held > 0] / held[held > 0], held[held > 0]


def _solve(is_too_small: Callable[[Floats], Mask], guess: Floats) -> Floats:
    """Bisection on a logarithmic scale, within a factor of a thousand of the guess."""
    low, high = guess / 1024, guess * 1024
    for _ in range(16):
        middle = np.sqrt(low * high)
        small = is_too_small(middle)
        low, high = np.where(small, middle, low), np.where(small, high, middle)
    return low


def _log_tail(rate: Floats) -> Floats:
    """The logarithm of a one-sided p-value, from the exponent of Chernoff's bound."""
    found: Floats = log_ndtr(-np.sqrt(2 * np.maximum(rate, 0)))
    return found


def _log_p_of_random_share(histogram: tuple[Floats, Floats], shares: Floats, totals: Floats) -> Floats:
    """For units that sum to 0: how often a random share of them sums to each total or more."""
    values, counts = histogram
    variance = shares * (1 - shares) * (counts @ values**2)
    found = np.full(len(shares), math.log(0.5))
    live = (totals > 0) & (variance > 0)
    shares, totals, odds = shares[live], totals[live], np.log(shares[live] / (1 - shares[live]))[:, None]
    tilt = _solve(lambda t: expit(odds + t[:, None] * values) @ (counts * values) < totals, totals / variance[live])
    cumulant = (np.logaddexp(0, odds + tilt[:, None] * values) + np.log1p(-shares)[:, None]) @ counts
    found[live] = _log_tail(tilt * totals - cumulant)
    return found


def _log_p_of_own_spread(terms: Floats, counts: Floats) -> float:
    """How often a bootstrap of independent terms sums to 0 or less."""
    values, counts = _histogram(terms, counts)
    if (total := counts @ values) <= 0:
        return math.log(0.5)

    def shrunk(tilt: Floats) -> Floats:
        return np.exp(np.minimum(-tilt[:, None] * values, 50.0))

    tilt = _solve(lambda t: shrunk(t) @ (counts * values) > 0, np.array([total / (counts @ values**2)]))
    return float(_log_tail((1 - shrunk(tilt)) @ counts)[0])


@dataclass(frozen=True)
class Losses:
    """Rows that each stand for `count` equal examples. `cluster` numbers the independent units from 0."""

    loss: Floats
    weight: Floats
    count: Floats
    cluster: Ints | None = None

    def of(self, rows: Mask) -> "Losses":
        cluster = None if self.cluster is None else self.cluster[rows]
        return Losses(self.loss[rows], self.weight[rows], self.count[rows], cluster)

    def negated(self) -> "Losses":
        return Losses(-self.loss, self.weight, self.count, self.cluster)

    @cached_property
    def mass(self) -> Floats:
        return self.weight * self.count

    @cached_property
    def size(self) -> float:
        return float(self.count.sum())

    @cached_property
    def mean(self) -> float:
        return float(self.loss @ self.mass / self.mass.sum()) if self.size else 0.0

    @cached_property
    def excess(self) -> Floats:
        """What one example of each row adds to a subgroup's total. All examples together sum to 0."""
        if not self.size or np.ptp(self.loss) <= 1e-6 * np.abs(self.loss).max():
            return np.zeros(len(self.loss))
        return (self.loss - self.mean) * self.weight

    @cached_property
    def squares(self) -> float:
        return float(self.count @ self.excess**2)

    @cached_property
    def _histogram(self) -> tuple[Floats, Floats]:
        return _histogram(self.excess, self.count)

    @cached_property
    def _failures(self) -> Floats | None:
        """Each row's number of failures, where every example is an equal and independent success or failure."""
        low, high = self.loss.min(), self.loss.max()
        failed = self.loss > (low + high) / 2
        is_binary = np.abs(self.loss - np.where(failed, high, low)).max() <= 1e-3 * (high - low)
        return self.count * failed if is_binary and self.cluster is None and not np.ptp(self.weight) else None

    @cached_property
    def _clusters(self) -> tuple[Floats, Floats]:
        """Each cluster's summed excess and summed weight."""
        assert self.cluster is not None
        excess, mass = (np.bincount(self.cluster, values) for values in (self.excess * self.count, self.mass))
        return excess.astype(np.float64), mass.astype(np.float64)

    def screen(self, sizes: Floats, totals: Floats) -> Floats:
        """The permutation test alone, over independent examples, for many subgroups: log one-sided p-values."""
        return _log_p_of_random_share(self._histogram, sizes / self.size, totals)

    def log_p(self, inside: Mask) -> float:
        """The logarithm of the one-sided p-value for the rows `inside`."""
        size, total = float(self.count[inside].sum()), float(self.excess[inside] @ self.count[inside])
        if not 0 < size < self.size or total <= 0:
            return 0.0
        share = float(self.mass[inside].sum() / self.mass.sum())
        if self.cluster is not None:
            return self._log_p_of_clusters(inside, share, total)
        permuted = float(self.screen(np.array([size]), np.array([total]))[0])
        if self._failures is None:
            return max(permuted, _log_p_of_own_spread(self.excess * (inside - share), self.count))
        failed = round(self._failures[inside].sum())
        exact = inference.fisher(failed, round(size), round(self._failures.sum()) - failed, round(self.size - size))
        return math.log(exact / 2) if exact > 1e-300 else permuted

    def _log_p_of_clusters(self, inside: Mask, share: float, total: float) -> float:
        assert self.cluster is not None
        (excess, mass), members = self._clusters, self.cluster[inside]
        own = np.bincount(members, (self.excess * self.count)[inside], len(excess))
        # The sandwich variance under the null. A subgroup that rests on a few clusters can't get far from 0 by it.
        sandwich = float(log_ndtr(-total / math.sqrt(((own - share * excess) ** 2).sum())))
        touched = np.count_nonzero(np.bincount(members)) / np.count_nonzero(mass)
        if touched == 1:
            return sandwich
        # As many whole clusters, picked at random, with the subgroup's mean loss.
        histogram = _histogram(excess, (mass > 0).astype(np.float64))
        permuted = _log_p_of_random_share(histogram, np.array([touched]), np.array([total * touched / share]))
        return max(sandwich, float(permuted[0]))
