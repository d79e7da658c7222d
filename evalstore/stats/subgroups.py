"""Whether a subgroup of examples has a higher loss than the rest.

Two tests must agree. A permutation test asks how often a random subgroup of the same size does as badly. It is right
for skewed losses, but takes every example to be as variable as any other. A second test uses the subgroup's own
spread, so long sentences or heavy weights are not weak merely for being noisy. Both tails are saddlepoint
approximations, since a search over thousands of subgroups needs p-values that no number of draws would give.

With strata, such as the true classes, an example is held only against the others of its own stratum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_ndtr

from evalstore.estimates.arrays import Flags, Floats, Ints
from evalstore.stats import inference

# A histogram has this many bins between a number and its double, which keeps both its variance and its tails.
_BINS_AN_OCTAVE = 8
_OCTAVES = 24
_AT_ONCE = 2000


def _histogram(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The mean value and the count of each bin that holds any."""
    largest = np.abs(values).max(initial=0.0) or 1.0
    size = np.log2(np.maximum(np.abs(values) / largest, 2.0**-_OCTAVES)) + _OCTAVES
    bins = 2 * (size * _BINS_AN_OCTAVE).astype(np.intp) + (values > 0)
    held, sums = np.bincount(bins, counts).astype(np.float64), np.bincount(bins, counts * values)
    return sums[held > 0] / held[held > 0], held[held > 0]


def _solve(is_too_small: Callable[[Floats], Flags], guess: Floats) -> Floats:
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
    """For units that sum to 0: how often a random share of them sums to each total or more.

    `shares` has a row for each total, with one share for all bins or one for each.
    """
    values, counts = histogram
    variance = (shares * (1 - shares) * counts * values**2).sum(axis=1)
    found = np.full(len(shares), math.log(0.5))
    live = (totals > 0) & (variance > 0)
    shares, totals, odds = shares[live], totals[live], np.log(shares[live] / (1 - shares[live]))
    tilt = _solve(lambda t: expit(odds + t[:, None] * values) @ (counts * values) < totals, totals / variance[live])
    cumulant = (np.logaddexp(0, odds + tilt[:, None] * values) + np.log1p(-shares)) @ counts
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
    stratum: Ints | None = None

    def of(self, rows: Flags) -> "Losses":
        cluster, stratum = (None if numbers is None else numbers[rows] for numbers in (self.cluster, self.stratum))
        return Losses(self.loss[rows], self.weight[rows], self.count[rows], cluster, stratum)

    def negated(self) -> "Losses":
        return replace(self, loss=-self.loss)

    @cached_property
    def mass(self) -> Floats:
        return self.weight * self.count

    @cached_property
    def size(self) -> float:
        return float(self.count.sum())

    def _mean_of(self, values: Floats | Flags) -> Floats | float:
        """For each row, over its stratum."""
        if self.stratum is None:
            return float(values @ self.mass / self.mass.sum())
        totals, masses = (np.bincount(self.stratum, it) for it in (values * self.mass, self.mass))
        means: Floats = (totals / np.maximum(masses, 1e-300))[self.stratum]
        return means

    @cached_property
    def excess(self) -> Floats:
        """What one example of each row adds to a subgroup's total. All examples together sum to 0."""
        if not self.size:
            return np.zeros(len(self.loss))
        gaps = self.loss - self._mean_of(self.loss)
        return np.where(np.abs(gaps) > 1e-6 * np.abs(self.loss).max(), gaps * self.weight, 0.0)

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
        is_plain = self.cluster is None and self.stratum is None and not np.ptp(self.weight)
        return self.count * failed if is_binary and is_plain else None

    @cached_property
    def _two_outcomes(self) -> tuple[Ints, Floats, Floats] | None:
        """Where each stratum has one better and one worse outcome: each row's, and each outcome's excess and count."""
        if self.stratum is None or np.ptp(self.weight):
            return None
        kind, size = 2 * self.stratum + (self.excess > 0), 2 * int(self.stratum.max()) + 2
        counts = np.bincount(kind, self.count, size).astype(np.float64)
        values = np.bincount(kind, self.excess * self.count, size) / np.maximum(counts, 1e-300)
        is_binary = np.abs(self.excess - values[kind]).max() <= 1e-3 * np.abs(self.excess).max()
        return (kind, values, counts) if is_binary else None

    @cached_property
    def _clusters(self) -> tuple[Floats, Floats]:
        """Each cluster's summed excess and summed weight."""
        assert self.cluster is not None
        excess, mass = (np.bincount(self.cluster, values) for values in (self.excess * self.count, self.mass))
        return excess.astype(np.float64), mass.astype(np.float64)

    def screen(self, sizes: Floats, totals: Floats) -> Floats:
        """The permutation test alone, over independent examples, for many subgroups: log one-sided p-values."""
        parts = np.array_split(np.arange(len(sizes)), 1 + len(sizes) // _AT_ONCE)
        shares = (sizes / self.size)[:, None]
        return np.concatenate([_log_p_of_random_share(self._histogram, shares[it], totals[it]) for it in parts])

    def log_p(self, inside: Flags) -> float:
        """The logarithm of the one-sided p-value for the rows `inside`."""
        size, total = float(self.count[inside].sum()), float(self.excess[inside] @ self.count[inside])
        if not 0 < size < self.size or total <= 1e-9 * math.sqrt(self.squares):
            return 0.0
        share = self._mean_of(inside)
        if self.cluster is not None:
            return self._log_p_of_clusters(inside, share, total)
        if self._two_outcomes is not None:
            return self._log_p_within_strata(inside, total)
        permuted = float(self.screen(np.array([size]), np.array([total]))[0])
        if self._failures is None:
            return max(permuted, _log_p_of_own_spread(self.excess * (inside - share), self.count))
        failed = round(self._failures[inside].sum())
        exact = inference.fisher(failed, round(size), round(self._failures.sum()) - failed, round(self.size - size))
        return math.log(exact / 2) if exact > 1e-300 else permuted

    def _log_p_within_strata(self, inside: Flags, total: float) -> float:
        """Examples are dealt out again within their strata. With two outcomes in each, that alone sets the spread."""
        assert self._two_outcomes is not None
        kind, values, counts = self._two_outcomes
        taken = np.bincount(kind[inside], self.count[inside], len(counts)).reshape(-1, 2).sum(axis=1)
        shares = np.repeat(taken / np.maximum(counts.reshape(-1, 2).sum(axis=1), 1), 2)
        steps = np.repeat(np.diff(values.reshape(-1, 2))[:, 0], 2)
        if not (free := (shares > 0) & (shares < 1) & (steps > 0)).any():
            return 0.0
        # The total moves in steps, so its tail begins half a step lower.
        total -= steps[free].min() / 2
        return float(_log_p_of_random_share((values[free], counts[free]), shares[None, free], np.array([total]))[0])

    def _log_p_of_clusters(self, inside: Flags, shares: Floats | float, total: float) -> float:
        assert self.cluster is not None
        (excess, mass), members = self._clusters, self.cluster[inside]
        share = float(self.mass[inside].sum() / self.mass.sum())
        terms = np.bincount(self.cluster, self.excess * self.count * (inside - shares))
        if not terms.any():
            return 0.0
        # The sandwich variance under the null. A subgroup that rests on a few clusters can't get far from 0 by it.
        sandwich = float(log_ndtr(-total / math.sqrt((terms**2).sum())))
        touched = np.count_nonzero(np.bincount(members)) / np.count_nonzero(mass)
        if touched == 1:
            return sandwich
        # As many whole clusters, picked at random, with the subgroup's mean loss.
        histogram = _histogram(excess, (mass > 0).astype(np.float64))
        permuted = _log_p_of_random_share(histogram, np.array([[touched]]), np.array([total * touched / share]))
        return max(sandwich, float(permuted[0]))
