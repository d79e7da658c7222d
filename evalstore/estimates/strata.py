"""Strata: groups of examples that are alike in all that is known before they are labelled.

Labels are taken to be a random draw within each stratum. So whatever the labelled examples are seen to favour, be it a
range of scores or a slice, has to part the strata further.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalstore.estimates.arrays import Flags, Floats, Ints, numbered

NO_ANSWER = NO_POOL = -1
# A stratum with fewer labels is thin, and so many thin ones of one kind lend each other their labels.
_THIN, _FEWEST_POOLED = 10, 3
# A stratum with this share of the run is too important to be judged by other strata's labels alone.
_LARGE_SHARE = 0.1
# An answer that no label has named, and that was wrong this often, is taken to be no class at all.
_STRAY = 3
# Kolmogorov's 5% point, the fewest labels that are tested with it, and how often a range of scores is halved.
_KOLMOGOROV, _FEWEST_TESTED, _MOST_CUTS = 1.36, 5, 4
_SLICE_P_VALUE = 0.01


@dataclass(frozen=True)
class ExampleArrays:
    """What is known of each example, or of each of a large run's `entries`.

    An answer is a label or a set of labels, by its place in `answers`.
    """

    # Each answer's classes.
    answers: Sequence[tuple[int, ...]]
    are_sets: bool
    # A column for each run's answer, and then one for the judges'.
    named: Ints
    # `NO_ANSWER` while it is pending.
    truth: Ints
    # The rows that it stands for, and the sum of their counts.
    members: Ints
    copies: Floats
    # NaN where the weight comes with the label.
    weight: Floats
    # The group that it was sampled from, if any.
    drawn: Ints
    scores: Sequence[Floats]
    # Its slice in each column that is known for pending examples too.
    slices: Sequence[Ints]

    @property
    def labelled(self) -> Flags:
        found: Flags = self.truth != NO_ANSWER
        return found

    @property
    def times_named(self) -> Ints:
        """How often the columns name no answer, and then each one."""
        counts = [np.bincount(column + 1, self.members, len(self.answers) + 1) for column in self.named.T]
        return np.asarray(np.sum(counts, axis=0), dtype=np.int64)

    @property
    def patterns(self) -> Ints:
        """For each column, the first that names the same answer."""
        first = np.column_stack([(self.named == column[:, None]).argmax(axis=1) for column in self.named.T])
        return np.where(self.named == NO_ANSWER, NO_ANSWER, first)

    @property
    def roles(self) -> Ints:
        """The first column that names the truth. Any other truth has the role after the last column."""
        is_named = np.column_stack([self.named == self.truth[:, None], np.ones(len(self.truth), dtype=bool)])
        return np.asarray(is_named.argmax(axis=1))


@dataclass(frozen=True)
class Strata:
    of_example: Ints
    # For each stratum: its labels, its examples and its pool.
    labels: Floats
    sizes: Floats
    pool: Ints
    # Whether scores or slices had to part them.
    by_score: bool = False
    by_slice: bool = False

    @property
    def is_blind(self) -> Flags:
        """Whether no label says anything of a stratum."""
        found: Flags = (self.labels == 0) & (self.pool == NO_POOL)
        return found


def _counts(examples: ExampleArrays, groups: Ints) -> tuple[Floats, Floats]:
    """Each group's labels and examples."""
    labels, sizes = (np.bincount(groups, examples.copies * it) for it in (examples.labelled, 1.0))
    return labels.astype(np.float64), sizes.astype(np.float64)


def _favoured_slices(examples: ExampleArrays, groups: Ints) -> Ints:
    """Parts off each slice that has far more labels, or far fewer, than its examples' groups usually have."""
    labels, sizes = _counts(examples, groups)
    rate, parts = (labels / sizes)[groups], [np.zeros_like(groups)]
    for column in examples.slices:
        surplus, variance = (
            np.bincount(column, examples.copies * it) for it in (examples.labelled - rate, rate * (1 - rate))
        )
        bar = statistics.NormalDist().inv_cdf(1 - _SLICE_P_VALUE / 2 / max(int(np.count_nonzero(variance)), 1))
        # One label in a tiny slice is many deviations from none.
        is_favoured = np.abs(surplus) > bar * np.sqrt(variance) + 1
        parts.append(np.where(is_favoured[column], column + 1, 0))
    return numbered(*parts)


def _by_likeliest_label(examples: ExampleArrays, groups: Ints, kinds: Ints) -> Ints:
    """Most sets of labels are rare. Thin ones are joined by their label that most often gets an example labelled."""
    sets = examples.named[:, 0]
    labels, sizes = _counts(examples, sets + 1)
    seen, held = np.zeros((2, 1 + max((klass for answer in examples.answers for klass in answer), default=0)))
    for answer, count, size in zip(examples.answers, labels[1:], sizes[1:], strict=False):
        seen[list(answer)] += count
        held[list(answer)] += size
    rates = (seen / np.maximum(held, 1)).tolist()
    likeliest = np.array([*(max(answer, key=rates.__getitem__, default=-1) for answer in examples.answers), -1])
    is_thin = (_counts(examples, groups)[0] < _THIN)[groups]
    return numbered(np.where(is_thin, -1, groups), np.where(is_thin, likeliest[sets], -1), kinds)


def _cuts(scores: Floats, labelled: Flags, members: Ints, depth: int) -> list[int]:
    """Places in the sorted `scores` at which the share that is labelled changes by more than chance."""
    sides = members * labelled, members * ~labelled
    if not depth or min(side.sum() for side in sides) < _FEWEST_TESTED:
        return []
    gaps = np.abs(np.subtract(*(np.cumsum(side) / side.sum() for side in sides)))[:-1]
    gaps[scores[1:] == scores[:-1]] = 0
    # For each side, this is one over Kish's effective size.
    if gaps.max() < _KOLMOGOROV * math.sqrt(sum(((side / side.sum()) ** 2).sum() for side in sides)):
        return []
    cut = int(gaps.argmax()) + 1
    below, above = (_cuts(scores[it], labelled[it], members[it], depth - 1) for it in (slice(cut), slice(cut, None)))
    return [*below, cut, *(cut + place for place in above)]


def _score_bins(examples: ExampleArrays, groups: Ints) -> Ints:
    """0 in a group whose labels favour no range of scores, and otherwise a number for each group and range."""
    bins, labelled = np.zeros_like(groups), examples.labelled
    for scores in examples.scores:
        parts = numbered(groups, bins)
        order, ends = np.lexsort((scores, parts)), np.cumsum(np.bincount(parts))
        for own in np.split(order, ends[:-1]):
            if cuts := _cuts(scores[own], labelled[own], examples.members[own], _MOST_CUTS):
                bins[own] = bins.max() + 1 + np.searchsorted(cuts, np.arange(len(own)), side="right")
    return bins


def _pools(examples: ExampleArrays, strata: Ints, kinds: Ints) -> Ints:
    labels, sizes = _counts(examples, strata)
    first = np.unique(strata, return_index=True)[1]
    is_stray = ~np.isin(examples.named[first, 0], [NO_ANSWER, *np.unique(examples.truth)]) & (labels >= _STRAY)
    may_pool = (labels < _THIN) & ((labels > 0) | (sizes < _LARGE_SHARE * sizes.sum()))
    may_pool &= examples.are_sets | ~is_stray
    kind = kinds[first]
    members, pooled_labels = (np.bincount(kind, may_pool * it) for it in (1.0, labels))
    is_pooled = may_pool & ((members >= _FEWEST_POOLED) & (pooled_labels > 0))[kind]
    pool = np.full(len(labels), NO_POOL)
    pool[is_pooled] = numbered(kind[is_pooled])
    return pool


def stratify(examples: ExampleArrays) -> Strata:
    is_empty = np.array([*(not answer for answer in examples.answers), False])
    kinds = numbered(*examples.patterns.T, *is_empty[examples.named].T, examples.drawn)
    groups = numbered(*examples.named.T, examples.drawn)
    if examples.are_sets:
        groups = _by_likeliest_label(examples, groups, kinds)
    pool = _pools(examples, groups, kinds)[groups]
    coarse = numbered(np.where(pool == NO_POOL, groups, -1), pool)
    slices = _favoured_slices(examples, coarse)
    bins = _score_bins(examples, numbered(coarse, slices))
    strata = numbered(groups, slices, bins)
    pools = _pools(examples, strata, numbered(kinds, slices, bins))
    return Strata(strata, *_counts(examples, strata), pools, by_score=bool(bins.any()), by_slice=bool(slices.any()))
