"""Draws over cells, and the mean and deviation of what the registry's SQL makes of them.

A multinomial draw over cells of equal examples has the distribution of a bootstrap over the examples themselves.
Where weights differ within a cell, it stands in as `w²/w2` examples of weight `w2/w`, which keeps its mean and
its variance.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalstore.db.session import Session
from evalstore.db.sql import Select
from evalstore.metrics.registry import Metric
from evalstore.sampling.cells import Entries, Sample
from evalstore.sampling.scorers import REPLICATES
from evalstore.stats.arrays import Floats

FEWEST_RESAMPLES = 200
# Numbers held at once while drawing, and in all before fewer resamples are taken.
_CHUNK = 2_000_000
_MOST_ENTRIES = 600_000_000
_MOST_KEYS = 20_000_000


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
    """Of one run's values, or of the second run's minus the first's. `classes` has a column for each class key."""

    resamples: int
    specs: Moments
    classes: dict[str, Moments]


class _Side:
    """Sums one run's entries into replicates and has them scored."""

    def __init__(self, session: Session, sample: Sample, side: int) -> None:
        self.session, self.sample, self.entries = session, sample, sample.sides[side]
        scorer, dataset, entries = sample.scorer, sample.datasets[side], self.entries
        index = {key: number for number, key in enumerate(sample.keys)}
        self.query = scorer.score(dataset, index) if scorer.specs else None
        self.class_query = scorer.score_classes(dataset, index) if scorer.per_class else None

        # Entries as a sparse matrix from units to columns, which are the keys' three values in turn.
        width, units = len(entries.klass), len(sample.n)
        row, part = np.nonzero(entries.values)
        column = part * width + entries.key[row]
        order = np.argsort(column, kind="stable")
        self.unit, self.value = entries.unit[row][order], entries.values[row, part][order]
        self.used, self.starts = np.unique(column[order], return_index=True)
        self.dense = None
        if units * len(self.used) < min(60 * len(row), 30_000_000):
            self.dense = np.zeros((units, len(self.used)))
            self.dense[self.unit, np.searchsorted(self.used, column[order])] = self.value
        self.flags = self._flags(side, index)

    def _flags(self, side: int, index: dict[str, int]) -> dict[str, np.ndarray]:
        entries, averaging = self.entries, self.sample.scorer.averaging
        declared, positive, picked, supported = np.zeros((4, len(index) + 1), dtype=bool)
        for found in self.sample.datasets[side].classes:
            number = index[found.key]
            declared[number], positive[number] = found.declared, found.positive
            picked[number] = averaging.keys is None or found.key in averaging.keys
        klass = entries.klass[entries.key]
        supported[klass[entries.values[:, 0] + entries.values[:, 2] > 0]] = True
        listed = supported.copy()
        if averaging.truth_only:
            declared[:] = False
        else:
            listed[klass] = True
        flags = {"listed": listed | declared, "picked": picked, "positive": positive, "fixed": declared & ~supported}
        return {"klass": entries.klass, "step": entries.step} | {
            name: flag[entries.klass] for name, flag in flags.items()
        }

    def summarise(self, draws: Floats) -> Floats:
        """Three values for each replicate and key."""
        sums = np.zeros((len(draws), 3 * len(self.entries.klass)))
        if self.dense is not None:
            sums[:, self.used] = draws @ self.dense
        elif len(self.used):
            sums[:, self.used] = np.add.reduceat(draws.take(self.unit, axis=1) * self.value, self.starts, axis=1)
        return sums.reshape(len(draws), 3, -1)

    def score(self, sums: Floats, totals: Floats) -> tuple[Floats, dict[str, Floats]]:
        count, _, width = sums.shape
        columns = {"replicate": np.repeat(np.arange(count), width), "total": np.repeat(totals, width)}
        columns |= {name: sums[:, part].ravel() for part, name in enumerate("abc")}
        columns |= {name: np.tile(flag, count) for name, flag in self.flags.items()}
        scorer = self.sample.scorer
        specs = np.full((count, len(scorer.specs)), np.nan)
        classes = {metric.name: np.full((count, len(self.sample.keys)), np.nan) for metric in scorer.per_class}
        if width:
            with self.session.borrowing(columns, REPLICATES.name):
                if self.query is not None:
                    found = self._fetch(self.query)
                    for number in range(len(scorer.specs)):
                        specs[found["replicate"], number] = found[f"m{number}"]
                if self.class_query is not None:
                    found = self._fetch(self.class_query)
                    for name, values in classes.items():
                        values[found["replicate"], found["klass"]] = found[name]
        return specs, classes

    def _fetch(self, query: Select) -> dict[str, np.ndarray]:
        found = self.session.arrays(query)
        return {name: column.filled(np.nan) if np.ma.is_masked(column) else column for name, column in found.items()}


def _size_of(entries: Entries) -> int:
    return max(int(np.count_nonzero(entries.values)), 3 * len(entries.klass))


def affordable(sample: Sample, resamples: int) -> int:
    """`resamples`, or fewer where the summary is so wide that they would take minutes."""
    keys = max(max(len(entries.klass) for entries in sample.sides), 1)
    entries = 1 if sample.block_weights is not None else max(1, *map(_size_of, sample.sides))
    return min(resamples, max(FEWEST_RESAMPLES, min(_MOST_KEYS // keys, _MOST_ENTRIES // entries)))


def _replicates(sample: Sample, sides: list[_Side], resamples: int, seed: int) -> Iterator[tuple[list[Floats], Floats]]:
    """Chunks of each side's replicated summaries, with each replicate's summed weight."""
    if sample.block_weights is None:
        # Rounded, since sums of weights differ in their last bits with the order of the rows.
        examples = (sample.w**2 / sample.w2).astype(np.float32).astype(np.float64) if _weighted(sample) else sample.n
        mass, per_draw = sample.w, np.ones(len(examples))
    else:
        examples = mass = np.ones(len(sample.n))
        per_draw = sample.block_weights
    size, chances = max(round(examples.sum()), 1), examples / examples.sum()
    scale = mass / (size * chances) if _weighted(sample) else 1.0

    def draw(job: tuple[int, int]) -> tuple[list[Floats], Floats]:
        start, count = job
        draws = np.random.default_rng([seed, start]).multinomial(size, chances, size=count) * scale
        return [side.summarise(draws) for side in sides], draws @ per_draw

    widest = max(len(chances), *(len(side.used) if side.dense is not None else len(side.unit) for side in sides))
    step = max(1, _CHUNK // max(widest, *(len(side.entries.klass) for side in sides)))
    jobs = [(start, min(step, resamples - start)) for start in range(0, resamples, step)]
    if len(jobs) == 1:
        yield draw(jobs[0])
        return
    # Scoring has a fixed cost, so it takes several chunks at once. NumPy draws without the interpreter's lock.
    batch = max(2, _CHUNK // 4 // (step * max(1, *(len(side.entries.klass) for side in sides))))
    with ThreadPoolExecutor(2) as pool:
        for first in range(0, len(jobs), batch):
            sums, totals = zip(*pool.map(draw, jobs[first : first + batch]), strict=True)
            yield [np.concatenate(parts) for parts in zip(*sums, strict=True)], np.concatenate(totals)


def _weighted(sample: Sample) -> bool:
    return sample.datasets[0].schema.weighted


def class_values(session: Session, sample: Sample, metric: Metric) -> list[Floats]:
    """Each run's value for each class key, on the cells as they are."""
    sample = replace(sample, scorer=replace(sample.scorer, specs=(), per_class=(metric,)))
    weights = sample.w if sample.block_weights is None else np.ones(len(sample.w))
    sides = (_Side(session, sample, side) for side in range(len(sample.sides)))
    total = sample.w.sum(keepdims=True)
    return [side.score(side.summarise(weights[None]), total)[1][metric.name][0] for side in sides]


def spread(session: Session, sample: Sample, resamples: int, seed: int) -> Spread:
    resamples = affordable(sample, resamples)
    scorer, sides = sample.scorer, [_Side(session, sample, side) for side in range(len(sample.sides))]
    found = Spread(resamples, Moments(len(scorer.specs)), {m.name: Moments(len(sample.keys)) for m in scorer.per_class})
    if not len(sample.n):
        return found
    for summaries, totals in _replicates(sample, sides, resamples, seed):
        (specs, classes), *second = (side.score(sums, totals) for side, sums in zip(sides, summaries, strict=True))
        found.specs.add(second[0][0] - specs if second else specs)
        for name, moments in found.classes.items():
            moments.add(second[0][1][name] - classes[name] if second else classes[name])
    return found
