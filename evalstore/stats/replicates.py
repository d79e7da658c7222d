"""From how often each cell is taken to the metric's value, by the registry's own SQL."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import Select
from evalstore.estimates.arrays import Floats, Ints
from evalstore.stats.cells import Entries, Sample
from evalstore.stats.scorers import FLAGS, REPLICATES, Scorer

FEWEST_RESAMPLES = 200
# Numbers held at once while drawing, and in all before fewer resamples are taken.
_CHUNK = 2_000_000
_MOST_ENTRIES = 600_000_000
_MOST_KEYS = 8_000_000
# Up to this size, multiplying by a full matrix takes less time than importing sparse ones.
_MOST_DENSE = 1_500_000
# In the place of a side: replicates that mix the examples of both.
MIXED = -1


class ReplicateSums(NamedTuple):
    """Replicates of one run: a row of the keys' three values in turn, and the summed weight."""

    sums: Floats
    totals: Floats
    side: int


# Gives so many replicates of one run, or of each of two.
Draw = Callable[[np.random.Generator, int], Sequence[ReplicateSums]]


def affordable(samples: Sequence[Sample], resamples: int) -> int:
    """`resamples`, or fewer where the summary is so wide that they would take minutes."""
    keys = max(1, *(len(side.klass) for sample in samples for side in sample.sides))
    entries = max(1, *(int(np.count_nonzero(side.values)) for s in samples for side in s.sides))
    return min(resamples, max(FEWEST_RESAMPLES, min(_MOST_KEYS // keys, _MOST_ENTRIES // entries)))


def _key_codes(entries: Entries) -> Ints:
    return ((entries.klass + 1) << 32) + entries.step


@lru_cache(maxsize=32)
def _queries(
    scorer: Scorer, capabilities: frozenset[str], index: tuple[tuple[str, int], ...]
) -> tuple[Select | None, Select | None]:
    """Kept, because building them takes longer than running them, and every slice and pair of runs has the same."""
    return (
        scorer.score(capabilities, dict(index)) if scorer.specs else None,
        scorer.score_classes(capabilities) if scorer.per_class else None,
    )


class Replicates:
    """The runs of one paired sample, or of independent ones, laid over the same keys so that they can be mixed.

    Values come as a row for each replicate: a column for each spec, and then one for each per-class metric and class.
    """

    def __init__(self, session: Session, samples: Sequence[Sample]) -> None:
        self.session, self.scorer, self.class_keys = session, samples[0].scorer, samples[0].keys
        self.samples = [sample for sample in samples for _ in sample.sides]
        sides = [side for sample in samples for side in sample.sides]
        datasets = [dataset for sample in samples for dataset in sample.datasets]
        codes = np.unique(np.concatenate([_key_codes(side) for side in sides]))
        self.klass, self.step = (codes >> 32) - 1, codes & 0xFFFFFFFF
        self.width = len(self.scorer.specs) + len(self.scorer.per_class) * len(self.class_keys)

        # For each run, a matrix from its cells to its summary.
        self.matrices: list[Any] = []
        size = max(len(sample.n) for sample in samples) * 3 * len(codes)
        is_dense = size <= max(_MOST_DENSE, 20 * max(len(side.unit) for side in sides))
        for sample, side in zip(self.samples, sides, strict=True):
            row, part = np.nonzero(side.values)
            place = (side.unit[row], part * len(codes) + np.searchsorted(codes, _key_codes(side))[side.key[row]])
            shape = (len(sample.n), 3 * len(codes))
            if is_dense:
                matrix = np.zeros(shape)
                matrix[place] = side.values[row, part]
            else:
                matrix = scipy.sparse.csr_array((side.values[row, part], place), shape=shape)
            self.matrices.append(matrix)

        index = {key: number for number, key in enumerate(self.class_keys)}
        self._flags = [self._flags_of(side, it.classes, index) for side, it in zip(sides, datasets, strict=True)]
        self._flags.append(np.logical_or.reduce(self._flags))
        named = tuple((spec.key, index[spec.key]) for spec in self.scorer.specs if spec.key and spec.key in index)
        self._query, self._class_query = _queries(self.scorer, datasets[0].capabilities, named)

    def column(self, metric: str, klass: int) -> int:
        number = [found.name for found in self.scorer.per_class].index(metric)
        return len(self.scorer.specs) + number * len(self.class_keys) + klass

    def _flags_of(self, entries: Entries, classes: Sequence[Class], index: dict[str, int]) -> np.ndarray:
        averaging = self.scorer.averaging
        declared, positive, picked, supported = np.zeros((4, len(index) + 1), dtype=bool)
        for found in classes:
            number = index[found.key]
            declared[number], positive[number] = found.declared, found.positive
            picked[number] = not found.background if averaging.keys is None else found.key in averaging.keys
        klass = entries.klass[entries.key]
        supported[klass[entries.values[:, 0] + entries.values[:, 2] > 0]] = True
        listed = supported.copy()
        if averaging.truth_only:
            declared[:] = False
        else:
            listed[klass] = True
        flags = {"listed": listed | declared, "picked": picked, "positive": positive, "fixed": declared & ~supported}
        return np.array([flags[name][self.klass] for name in FLAGS])

    def summarise(self, side: int, taken: Floats) -> ReplicateSums:
        """`taken` has a row for each replicate, of what each cell's entries are multiplied by."""
        sample = self.samples[side]
        return ReplicateSums(
            taken @ self.matrices[side], taken @ sample.w if sample.summed else taken.sum(axis=1), side
        )

    def as_observed(self) -> list[ReplicateSums]:
        return [self.summarise(side, sample.mass[None]) for side, sample in enumerate(self.samples)]

    def score(self, parts: Sequence[ReplicateSums]) -> list[Floats]:
        counts, keys = [len(part.totals) for part in parts], len(self.klass)
        count, specs = sum(counts), len(self.scorer.specs)
        values = np.full((count, self.width), np.nan)
        if keys:
            columns = {
                "replicate": np.repeat(np.arange(count), keys),
                "total": np.repeat(np.concatenate([part.totals for part in parts]), keys),
                "klass": np.tile(self.klass, count),
                "step": np.tile(self.step, count),
            }
            for number, name in enumerate("abc"):
                columns[name] = np.concatenate([p.sums[:, number * keys : (number + 1) * keys] for p in parts]).ravel()
            flags = np.hstack([np.tile(self._flags[part.side], len(part.totals)) for part in parts])
            columns |= zip(FLAGS, np.ascontiguousarray(flags), strict=True)
            with self.session.borrowing(columns, REPLICATES.name):
                if self._query is not None:
                    found = self._fetch(self._query)
                    for number in range(specs):
                        values[found["replicate"], number] = found[f"m{number}"]
                if self._class_query is not None:
                    found = self._fetch(self._class_query)
                    for metric in self.scorer.per_class:
                        values[found["replicate"], self.column(metric.name, 0) + found["klass"]] = found[metric.name]
        return np.split(values, np.cumsum(counts)[:-1])

    def _fetch(self, query: Select) -> dict[str, np.ndarray]:
        found = self.session.arrays(query)
        return {name: column.filled(np.nan) if np.ma.is_masked(column) else column for name, column in found.items()}

    def drawn(self, draws: Sequence[tuple[Draw, int]], seed: int) -> Iterator[tuple[int, list[Floats]]]:
        """Chunks of each run's values, with the number of the draw that they come from."""
        keys = max(len(self.klass), 1)
        step = max(1, _CHUNK // max(3 * keys, *(len(sample.n) for sample in self.samples)))
        jobs = [
            (number, start, min(step, count - start))
            for number, (_, count) in enumerate(draws)
            for start in range(0, count, step)
        ]

        def run(job: tuple[int, int, int]) -> Sequence[ReplicateSums]:
            number, start, count = job
            return draws[number][0](np.random.default_rng([seed, number, start]), count)

        # Scoring has a fixed cost, so it takes several chunks at once. NumPy draws without the interpreter's lock.
        batch = max(2, _CHUNK // 4 // (max(count for *_, count in jobs) * keys))
        with ThreadPoolExecutor(2) as pool:
            for first in range(0, len(jobs), batch):
                chosen = jobs[first : first + batch]
                chunks = list(pool.map(run, chosen) if len(jobs) > len(draws) else map(run, chosen))
                scored = iter(self.score([part for chunk in chunks for part in chunk]))
                for (number, _, _), chunk in zip(chosen, chunks, strict=True):
                    yield number, [next(scored) for _ in chunk]
