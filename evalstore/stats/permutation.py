"""Draws of the gap between two runs: as it would vary over test sets, and as it would if the runs were alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalstore.estimates.arrays import Floats, Ints
from evalstore.stats.bootstrap import Moments, resample
from evalstore.stats.cells import Sample
from evalstore.stats.draws import half_of, redraw
from evalstore.stats.replicates import MIXED, Draw, Replicates, ReplicateSums

# NumPy's hypergeometric draws stop here. With so many units, tossing a coin for each is as good.
_MOST_DEALT = 10**9


def _whole_units(sample: Sample) -> Ints:
    return np.maximum(np.rint(sample.units), 1).astype(np.int64)


class _Paired:
    """A null draw swaps each unit's two predictions on the toss of a coin."""

    def __init__(self, replicates: Replicates) -> None:
        self.replicates, self.sample = replicates, replicates.samples[0]
        change = replicates.matrices[1] - replicates.matrices[0]
        self.changed = np.flatnonzero(abs(change).sum(axis=1))
        self.change, self.observed = change[self.changed], replicates.as_observed()

    def _both(self, taken: Floats) -> list[ReplicateSums]:
        return [self.replicates.summarise(side, taken) for side in (0, 1)]

    def _swapped(self, runs: Sequence[ReplicateSums], swapped: Floats) -> list[ReplicateSums]:
        moved = swapped @ self.change
        totals = np.broadcast_to(runs[0].totals, len(moved))
        # Where all of a sum has moved, only rounding is left of it, and a metric would divide by that.
        dust = 1e-12 * (np.abs(runs[0].sums) + np.abs(runs[1].sums))
        both = (runs[0].sums + moved, runs[1].sums - moved)
        return [ReplicateSums(np.where(np.abs(sums) > dust, sums, 0.0), totals, MIXED) for sums in both]

    def bootstrap(self, rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        drawn, mass = resample(rng, self.sample, count)
        return self._both(drawn * mass)

    def null(self, rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        units = _whole_units(self.sample)[self.changed]
        return self._swapped(self.observed, half_of(rng, units, count) * (self.sample.mass[self.changed] / units))

    def null_bootstrap(self, rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        drawn, mass = resample(rng, self.sample, count)
        swapped = half_of(rng, drawn[:, self.changed].astype(np.int64), count) * mass[:, self.changed]
        return self._swapped(self._both(drawn * mass), swapped)


class _Unpaired:
    """A null draw pools the units of both runs and deals them out again."""

    def __init__(self, replicates: Replicates) -> None:
        self.replicates, self.observed = replicates, replicates.as_observed()
        # The same run goes first whichever is the baseline, so swapping them mirrors the result.
        marks = [
            (sample.n.tobytes(), seen.sums.astype(np.float32).tobytes())
            for sample, seen in zip(replicates.samples, self.observed, strict=True)
        ]
        self.order = [0, 1] if marks[0] <= marks[1] else [1, 0]
        samples = [replicates.samples[side] for side in self.order]
        units = [_whole_units(sample) for sample in samples]
        self.units, self.sizes, self.cut = np.concatenate(units), [int(part.sum()) for part in units], len(units[0])
        # One run's weights may be on another scale than the other's, and its units would then outweigh them.
        means = [sample.w.sum() / size for sample, size in zip(samples, self.sizes, strict=True)]
        self.mass = np.concatenate([samples[i].mass / units[i] * (np.mean(means) / means[i]) for i in (0, 1)])

    def _in_order(self, runs: Sequence[ReplicateSums]) -> list[ReplicateSums]:
        return [runs[place] for place in self.order]

    def _mixed(self, drawn: Ints | Floats) -> ReplicateSums:
        parts = np.hsplit(drawn * self.mass, [self.cut])
        first, second = (self.replicates.summarise(side, part) for side, part in zip(self.order, parts, strict=True))
        return ReplicateSums(first.sums + second.sums, first.totals + second.totals, MIXED)

    def bootstrap(self, rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        drawn = [(side, *resample(rng, self.replicates.samples[side], count)) for side in self.order]
        return self._in_order([self.replicates.summarise(side, units * mass) for side, units, mass in drawn])

    def null(self, rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        if sum(self.sizes) < _MOST_DEALT:
            dealt = rng.multivariate_hypergeometric(self.units, self.sizes[0], size=count)
        else:
            dealt = rng.binomial(self.units, self.sizes[0] / sum(self.sizes), size=(count, len(self.units)))
        return self._in_order([self._mixed(dealt), self._mixed(self.units - dealt)])

    def null_bootstrap(self, rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        pooled = self.units.astype(np.float64)
        return self._in_order([self._mixed(redraw(rng, pooled, size, count)) for size in self.sizes])


@dataclass(frozen=True)
class Gaps:
    """The second run's value minus the first's, in the columns of `Replicates`."""

    # Each run's own values.
    observed: Sequence[Floats]
    bootstrap: Moments
    # A row for each null draw. There are none where the runs' summaries can't be mixed, or no test needs them.
    null: Floats
    # The bootstrap of a test set on which the two runs are interchangeable.
    null_bootstrap: Moments


def draw_gaps(replicates: Replicates, resamples: int, seed: int, *, permute: bool) -> Gaps:
    runs = _Paired(replicates) if len(replicates.samples[0].sides) == 2 else _Unpaired(replicates)
    draws: list[tuple[Draw, int]] = [(lambda rng, count: runs.observed, 1), (runs.bootstrap, resamples)]
    # The last only gives a deviation, and a quarter as many draws do for that.
    draws += [(runs.null, resamples), (runs.null_bootstrap, max(resamples // 4, 100))] if permute else []
    bootstrap, alike = Moments(replicates.width), Moments(replicates.width)
    observed, null = list[Floats](), [np.empty((0, replicates.width))]
    for number, (before, after) in replicates.drawn(draws, seed):
        if number == 0:
            observed = [before[0], after[0]]
        else:
            (bootstrap.add, null.append, alike.add)[number - 1](after - before)
    return Gaps(observed, bootstrap, np.concatenate(null), alike)
