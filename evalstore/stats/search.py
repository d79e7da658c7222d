"""A search for subgroups with a high loss, among the values and ranges of features and their crossings.

Every candidate is paid for by a weighted Bonferroni correction. Single features share half of the 5% and crossings
the other half, so a crossing is preferred to one of its parts only where it is clearly the better account. Each
finding's examples are then taken out, and with them the significance of its overlapping variants.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalstore.estimates.arrays import Flags, Floats, Ints
from evalstore.stats.inference import ALPHA
from evalstore.stats.subgroups import Losses

SMALLEST = 5
# Only so many of a feature's values, the first ones, are crossed with another's.
_CROSSED = 100
# No subgroup under this many standard deviations is worth the full test.
_LEAST_Z = 1.9
# The full test reads every row, so a round gives it to this many candidates at most.
_TRIES = 100
# So many rows at a time stay in the processor's cache while every crossing counts them.
_CHUNK = 50_000
# Families are counted together until their tables have so many cells.
_CELLS = 1_000_000
# Past this many crossings of two ranges, those begin and end only at every second or third bin.
_MOST_RANGES = 8_000_000
_GRID = np.arange(_LEAST_Z, 12, 0.25)


@dataclass(frozen=True)
class Feature:
    """A code under `size` for each row, or `size` itself for a row that no subgroup of this feature holds."""

    # Features of one column are not crossed.
    column: str
    codes: NDArray[Any]
    size: int
    # Whether subgroups are ranges of codes, and not single ones.
    ordered: bool = False


class CodeRange(NamedTuple):
    """The codes of one feature from `first` to `last`."""

    feature: int
    first: int
    last: int


class Finding(NamedTuple):
    parts: tuple[CodeRange, ...]
    # The logarithms of the corrected p-value, and of the factor that corrected it.
    log_p: float
    log_factor: float
    criterion: int


class _Family:
    """The subgroups of one feature, or of one crossing, and a table of sums from which all of theirs follow."""

    def __init__(self, features: Sequence[Feature], numbers: tuple[int, ...], stride: int) -> None:
        self.numbers, self.features = numbers, [features[number] for number in numbers]
        self.sizes = [it.size if len(numbers) == 1 else min(it.size, _CROSSED) for it in self.features]
        self.shape = tuple(size + 1 for size in self.sizes)
        self.stride = stride if sum(it.ordered for it in self.features) == 2 else 1
        # It is held only while the family is looked at.
        self.table = np.zeros(0)

    @cached_property
    def spans(self) -> list[tuple[Ints, Ints]]:
        """Along each axis, every subgroup's first and last code. Narrow ones come first, and so win ties."""
        found = []
        for axis, (feature, size) in enumerate(zip(self.features, self.sizes, strict=True)):
            first, last = np.triu_indices(size) if feature.ordered else (np.arange(size), np.arange(size))
            order = np.argsort(last - first, kind="stable")
            if self.stride > 1:
                ends = (last[order] + 1) % self.stride == 0
                order = order[(first[order] % self.stride == 0) & (ends | (last[order] == size - 1))]
            # The widest range says nothing where it holds every row.
            if feature.ordered and not self.table[0].take(-1, axis=axis).any():
                order = order[:-1]
            found.append((first[order], last[order]))
        return found

    def count(self, codes: Sequence[Ints], columns: Sequence[Floats | None]) -> Floats:
        """From every feature's `codes` of some rows, a table for each column of values. None counts the rows."""
        cell: Any = 0
        for number, feature, size in zip(self.numbers, self.features, self.sizes, strict=True):
            cell = cell * (size + 1) + (codes[number] if size == feature.size else np.minimum(codes[number], size))
        tables = [np.bincount(cell, values, math.prod(self.shape)).reshape(self.shape) for values in columns]
        return np.array(tables, dtype=np.float64)

    def sums(self) -> Floats:
        """The same sums for each subgroup, flat."""
        found = self.table
        for axis, (feature, (first, last)) in enumerate(zip(self.features, self.spans, strict=True), 1):
            if feature.ordered:
                upto = np.cumsum(found, axis=axis)
                found = upto.take(last, axis=axis) - (upto - found).take(first, axis=axis)
            else:
                found = found.take(first, axis=axis)
        return found.reshape(len(found), -1)

    def parts(self, index: int) -> tuple[CodeRange, ...]:
        places = np.unravel_index(index, [len(first) for first, _ in self.spans])
        return tuple(
            CodeRange(number, int(first[place]), int(last[place]))
            for number, (first, last), place in zip(self.numbers, self.spans, places, strict=True)
        )


def members(features: Sequence[Feature], parts: Sequence[CodeRange]) -> Flags:
    inside = ((features[number].codes >= first) & (features[number].codes <= last) for number, first, last in parts)
    found: Flags = np.logical_and.reduce(list(inside))
    return found


def _hull(
    features: Sequence[Feature], one: Sequence[CodeRange], other: Sequence[CodeRange]
) -> tuple[CodeRange, ...] | None:
    """The subgroup that covers both, where they differ only by ranges that touch."""
    if [part.feature for part in one] != [part.feature for part in other]:
        return None
    pairs = list(zip(one, other, strict=True))
    if any(max(a.first, b.first) > min(a.last, b.last) + features[a.feature].ordered for a, b in pairs):
        return None
    return tuple(CodeRange(a.feature, min(a.first, b.first), max(a.last, b.last)) for a, b in pairs)


class Search:
    """`criteria` each give the same rows a loss. A subgroup may stand out by any, and the search pays for each."""

    def __init__(self, features: Sequence[Feature], criteria: Sequence[Losses]) -> None:
        self.features, self.whole, self.criteria = features, criteria, criteria
        self.left = np.ones(len(criteria[0].loss), dtype=bool)
        pairs = itertools.combinations(range(len(features)), 2)
        crossings = [pair for pair in pairs if features[pair[0]].column != features[pair[1]].column]
        ranges = [it.size**2 / 2 * it.ordered for it in features]
        stride = min(math.ceil((sum(ranges[a] * ranges[b] for a, b in crossings) / _MOST_RANGES) ** 0.25), 3)
        # The rows that the families' tables are kept for.
        self._held: Flags | None = None
        families = [
            _Family(features, numbers, stride) for numbers in [*((n,) for n in range(len(features))), *crossings]
        ]
        counts = {it: int(np.count_nonzero(self._is_sizeable(it.sums()[0]))) for it in self._counted(families)}
        self.candidates = sum(counts.values())
        tiers = [len(family.numbers) for family in families if counts[family]]
        # The last factor makes the test two-sided, as every other is.
        self.log_factors = {
            family: math.log(count * tiers.count(len(family.numbers)) * len(set(tiers)) * len(criteria) * 2)
            for family, count in counts.items()
            if count
        }

    def _tables(self, families: Sequence[_Family]) -> list[Floats]:
        """Of the rows that are left: the number of examples, and each criterion's excess."""
        places, count = np.flatnonzero(self.left), self.criteria[0].count
        columns = [count if (count != 1).any() else None, *(criterion.excess * count for criterion in self.criteria)]
        tables: list[Any] = [0.0] * len(families)
        for start in range(0, max(len(places), 1), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            codes = [feature.codes[places[chunk]].astype(np.intp) for feature in self.features]
            values = [None if column is None else column[chunk] for column in columns]
            tables = [table + family.count(codes, values) for table, family in zip(tables, families, strict=True)]
        return tables

    def _counted(self, families: Sequence[_Family]) -> Iterator[_Family]:
        """Each with its table for the rows that are left. Tables are kept only if they all fit in one batch."""
        if self._held is self.left:
            yield from families
            return
        ends = np.cumsum([math.prod(family.shape) for family in families]) // _CELLS
        for _, group in itertools.groupby(zip(ends, families, strict=True), lambda pair: pair[0]):
            batch = [family for _, family in group]
            for family, table in zip(batch, self._tables(batch), strict=True):
                family.table = table
                yield family
                family.table = np.zeros(0) if ends[-1] else table
        self._held = None if ends.any() else self.left

    def _is_sizeable(self, sizes: Floats) -> Flags:
        return (sizes >= SMALLEST) & (sizes <= self.criteria[0].size - SMALLEST)

    @staticmethod
    def _surest(criterion: Losses) -> Floats:
        """For each z of the grid, the least log p that a subgroup of any size could have with it."""
        if not criterion.squares or criterion.size < 2 * SMALLEST:
            return np.zeros(len(_GRID))
        small = np.geomspace(SMALLEST, criterion.size / 2, 12)
        sizes = np.concatenate([small, criterion.size - small])[:, None]
        totals = _GRID * np.sqrt(sizes / criterion.size * (1 - sizes / criterion.size) * criterion.squares)
        found = criterion.screen(np.broadcast_to(sizes, totals.shape).ravel(), totals.ravel())
        return np.minimum.accumulate(found.reshape(totals.shape).min(axis=0))

    def _promising(self, family: _Family, surest: Sequence[Floats]) -> Iterator[tuple[int, int, float, float]]:
        """The criterion, place, size and total of the worst subgroup of each order of size.

        Between subgroups of one size the normal approximation gives the right order, however skewed the loss is.
        """
        sizes, *sums = family.sums()
        sizeable = np.flatnonzero(self._is_sizeable(sizes))
        shares = sizes[sizeable] / self.criteria[0].size
        for number, (criterion, totals) in enumerate(zip(self.criteria, sums, strict=True)):
            if not criterion.squares:
                continue
            z = totals[sizeable] / np.sqrt(shares * (1 - shares) * criterion.squares)
            hopeless = int(np.count_nonzero(surest[number] + self.log_factors[family] >= 0))
            high = np.flatnonzero(z > _GRID[max(hopeless - 2, 0)])
            places = sizeable[high[np.argsort(-z[high].astype(np.float32), kind="stable")]]
            # One cluster can fill the first places, so where there are clusters each single value gets its turn.
            if criterion.cluster is None or len(family.numbers) > 1 or family.features[0].ordered:
                places = places[np.unique((2 * np.log2(sizes[places])).astype(np.intp), return_index=True)[1]]
            yield from ((number, int(place), sizes[place], totals[place]) for place in places)

    def _shortlist(self) -> list[Finding]:
        """Candidates that pass the permutation test, the best first."""
        surest, families = list(map(self._surest, self.criteria)), self._counted(list(self.log_factors))
        rows = [(family, *found) for family in families for found in self._promising(family, surest)]
        passed = []
        for number, criterion in enumerate(self.criteria):
            own = [row for row in rows if row[1] == number]
            screened = criterion.screen(
                *(np.array([row[column] for row in own], dtype=np.float64) for column in (3, 4))
            )
            for (family, _, place, _, _), log_p in zip(own, screened, strict=True):
                factor = self.log_factors[family]
                # An exact test may be a little surer than this approximation.
                if log_p + factor < (0.0 if criterion.cluster is None else math.log(ALPHA)):
                    passed.append(Finding(family.parts(place), log_p + factor, factor, number))
        return sorted(passed, key=lambda item: round(item.log_p, 6))

    def _best(self) -> Finding | None:
        shortlist = self._shortlist()
        clustered = self.criteria[0].cluster is not None
        if clustered:
            # The permutation test took examples to be independent, so its order is only a guide.
            singles, crossings = ([it for it in shortlist if len(it.parts) == n][:_TRIES] for n in (1, 2))
            shortlist = singles + crossings
        tested = (
            found._replace(
                log_p=self.criteria[found.criterion].log_p(members(self.features, found.parts)[self.left])
                + found.log_factor
            )
            for found in shortlist[: 2 * _TRIES if clustered else _TRIES]
        )
        significant = (found for found in tested if found.log_p < math.log(ALPHA))
        return min(significant, key=lambda found: found.log_p, default=None) if clustered else next(significant, None)

    def _take_out(self, parts: Sequence[CodeRange]) -> None:
        self.left = self.left & ~members(self.features, parts)
        self.criteria = [criterion.of(self.left) for criterion in self.whole]

    def _widened(self, earlier: Finding, later: Finding) -> Finding | None:
        """Two findings as one, where the later only carries on the earlier one's range."""
        if (parts := _hull(self.features, earlier.parts, later.parts)) is None:
            return None
        inside = members(self.features, parts)
        log_p = self.whole[earlier.criterion].log_p(inside) + earlier.log_factor
        return earlier._replace(parts=parts, log_p=log_p) if log_p < math.log(ALPHA) else None

    def findings(self, most: int) -> list[Finding]:
        found: list[Finding] = []
        while len(found) < most and self.left.any() and (best := self._best()):
            for place, earlier in enumerate(found):
                if wider := self._widened(earlier, best):
                    found[place] = best = wider
                    break
            else:
                found.append(best)
            self._take_out(best.parts)
        return found
