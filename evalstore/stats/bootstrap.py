"""The bootstrap: draws over cells, and the mean and deviation of a metric over them.

A multinomial draw over cells of equal examples has the distribution of a bootstrap over the examples themselves.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalstore.db.session import Session
from evalstore.estimates.arrays import Floats
from evalstore.stats.cells import Sample
from evalstore.stats.draws import redraw
from evalstore.stats.replicates import Replicates, ReplicateSums, affordable


class Moments:
    """The running mean and standard deviation of each column of replicates, leaving out undefined values."""

    def __init__(self, columns: int) -> None:
        self.count, self._sum, self._squares = np.zeros((3, columns))
        self._origin: Floats | None = None

    def add(self, values: Floats) -> None:
        defined = ~np.isnan(values)
        if self._origin is None:  # Summing about a typical value keeps a tiny variance from drowning in rounding.
            self._origin = np.nan_to_num(np.fmax.reduce(values, axis=0))
        shifted = np.where(defined, values - self._origin, 0.0)
        self.count += defined.sum(axis=0)
        self._sum += shifted.sum(axis=0)
        self._squares += (shifted**2).sum(axis=0)

    @cached_property
    def _enough(self) -> Floats:
        return np.where(self.count > 1, self.count, np.nan)

    @cached_property
    def mean(self) -> Floats:
        return self._sum / self._enough + (0.0 if self._origin is None else self._origin)

    @cached_property
    def deviation(self) -> Floats:
        variance: Floats = np.maximum(self._squares - self._sum**2 / self._enough, 0) / (self._enough - 1)
        return np.sqrt(variance)


@dataclass(frozen=True)
class Spread:
    """Of one run's values. `classes` has a column for each class key."""

    specs: Moments
    classes: dict[str, Moments]
    # The values on the cells as they are, in the columns of `Replicates`. A curve's or a quantile's is only close.
    observed: Floats

    def mean_around(self, value: float, column: int) -> float:
        """The replicates' mean, moved by as much as the exact `value` differs from the cells' own."""
        return float(self._means[column] + np.nan_to_num(value - self.observed[column]))

    @cached_property
    def _means(self) -> Floats:
        return np.concatenate([it.mean for it in (self.specs, *self.classes.values())])


def resample(rng: np.random.Generator, sample: Sample, count: int) -> tuple[Floats, Floats]:
    """How many units each replicate draws from each cell, and the mass of each such unit."""
    units = sample.units.sum()
    drawn = redraw(rng, sample.units, max(round(units), 1), count)
    # Every replicate stands for a test set of the same size, which matters to a total.
    return drawn, np.outer(units / drawn.sum(axis=1), sample.mass / sample.units)


def spread(session: Session, sample: Sample, resamples: int, seed: int) -> Spread:
    resamples, scorer, classes = affordable([sample], resamples), sample.scorer, len(sample.keys)
    per_class = {metric.name: Moments(classes) for metric in scorer.per_class}
    found = Spread(Moments(len(scorer.specs)), per_class, np.full(len(scorer.specs) + len(per_class) * classes, np.nan))
    if not len(sample.n):
        return found
    replicates = Replicates(session, [sample])

    def draw(rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        drawn, mass = resample(rng, sample, count)
        return [replicates.summarise(0, drawn * mass)]

    for number, (values,) in replicates.drawn([(draw, resamples), (lambda *_: replicates.as_observed(), 1)], seed):
        if number:
            found.observed[:] = values[0]
            continue
        found.specs.add(values[:, : len(scorer.specs)])
        for name, moments in found.classes.items():
            moments.add(values[:, replicates.column(name, 0) :][:, :classes])
    return found


def on_common_blocks(
    session: Session, samples: Mapping[int, Sample], blocks: int, resamples: int, seed: int
) -> dict[int, Floats]:
    """Each run's value on the same resampled test sets, from samples that were dealt into `blocks` blocks.

    A sample that was not is resampled by itself.
    """
    common = redraw(np.random.default_rng(seed), np.ones(blocks), blocks, resamples)
    common *= blocks / common.sum(axis=1, keepdims=True)
    found = {}
    for run_id, sample in samples.items():
        replicates = Replicates(session, [sample])
        if sample.blocks is None:
            drawn, mass = resample(np.random.default_rng([seed, run_id]), sample, resamples)
        taken = drawn * mass if sample.blocks is None else common[:, sample.blocks]
        chunks = np.array_split(taken, min(1 + resamples * len(replicates.klass) // 1_000_000, resamples))
        found[run_id] = np.concatenate([replicates.score([replicates.summarise(0, it)])[0][:, 0] for it in chunks])
    return found
