"""Draws of an estimated run's values, which allow for how few labels each stratum has, and intervals from them.

Each draw gives every labelled cell a Gamma weight, and adds one phantom label to each stratum or pool. So where no
miss was seen, there may still be some. docs/appendix/estimates.md has the method.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evalstore.db.session import Session
from evalstore.estimates.arrays import Flags, Floats, Ints, numbered
from evalstore.estimates.design import BORROWED, Design
from evalstore.estimates.rows import REAL
from evalstore.estimates.strata import NO_POOL
from evalstore.estimates.summaries import is_unknown
from evalstore.metrics.registry import Metric
from evalstore.stats import inference
from evalstore.stats.audits import FN, FP, TP, interval
from evalstore.stats.bootstrap import resample
from evalstore.stats.cells import Sample
from evalstore.stats.inference import ALPHA, Interval, Z
from evalstore.stats.replicates import FEWEST_RESAMPLES, Replicates, ReplicateSums, affordable
from evalstore.stats.scorers import CountScorer

_MOST_DRAWS = 20_000_000


def _summed(values: Floats, groups: Ints, size: int) -> Floats:
    """Each row's sum by the group of its columns."""
    places = (np.arange(len(values))[:, None] * size + groups).ravel()
    return np.bincount(places, values.ravel(), len(values) * size).astype(np.float64).reshape(len(values), size)


def _ratio(top: Any, bottom: Any) -> Floats:
    found: Floats = np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)
    return found


class _Cells:
    """The cells of an estimated sample, and random masses for them.

    A unit is what gets one phantom label: a stratum by itself, or a pool.
    """

    def __init__(self, sample: Sample, *, of_future: bool) -> None:
        assert sample.origins is not None
        self.sample, self.of_future, self.w = sample, of_future, sample.w
        self.design: Design = sample.datasets[0].estimate.design
        self.stratum, self.role, self.imagined, self.block = sample.origins
        strata, made = self.design.strata, self.design.imagined
        self.is_real, self.is_pooled = self.imagined == REAL, (strata.pool != NO_POOL)[self.stratum]
        self.is_blind = strata.is_blind[self.stratum]
        self.unit_of = numbered(np.where(strata.pool == NO_POOL, np.arange(len(strata.pool)), -1), strata.pool)
        self.unit, self.units = self.unit_of[self.stratum], int(self.unit_of.max()) + 1
        self.share = made.share[self.imagined] * ~self.is_real
        self.total = np.bincount(self.unit, self.w, self.units)
        self.sizes, self.labels = (np.bincount(self.unit_of, it) for it in (strata.sizes, strata.labels))
        self.label_weight = _ratio(
            *(np.bincount(self.unit, it * self.is_real, self.units) for it in (sample.w2, self.w))
        )

    @cached_property
    def borrows(self) -> bool:
        """Whether counts by class take borrowed labels, and so differ from those of the labelled rows."""
        dataset = self.sample.datasets[0]
        is_counts = (
            isinstance(self.sample.scorer, CountScorer)
            and dataset.task.has_confusion
            and dataset.cells is not dataset.rows
        )
        return is_counts and self.sample.slice_share is None and bool(self.is_pooled.any())

    def point(self, *, by_class: bool) -> Floats:
        if not (by_class and self.borrows):
            return self.w
        own = self.w * (self.design.own_factor / self.design.factor)[self.stratum]
        return np.asarray(np.where(self.is_real, own, self.w + self.design.borrowed[self.imagined]))

    @cached_property
    def extremes(self) -> Floats:
        """What the cells of strata with no label weigh under each extreme guess."""
        masses = self.design.extremes[:, self.imagined]
        return np.asarray(masses * self.is_blind * _ratio(self.w, self.design.guessed[self.imagined]))

    @cached_property
    def _phantom_cells(self) -> tuple[Ints, Floats, Ints]:
        """The cells that can be drawn, where each ends on a line with a stretch for each unit, and those units."""
        cells = np.flatnonzero(~self.is_real & ~self.is_blind)
        cells = cells[np.argsort(self.unit[cells], kind="stable")]
        units, rank = np.unique(self.unit[cells], return_inverse=True)
        chance = self.share[cells] * self.design.strata.sizes[self.stratum[cells]]
        return cells, np.cumsum(chance / np.bincount(rank, chance)[rank]), units

    def _phantoms(self, rng: np.random.Generator, count: int) -> Floats:
        """In labels."""
        (cells, ends, units), drawn = self._phantom_cells, np.zeros((count, len(self.w)))
        if len(cells):
            taken = np.minimum(
                np.searchsorted(ends, np.arange(len(units)) + rng.random((count, len(units)))), len(cells) - 1
            )
            # A slice has its share of all the phantoms, and at least two.
            present = rng.random(taken.shape) < (self.sample.slice_share or 1) + 2 / len(units)
            drawn[np.arange(count)[:, None], cells[taken]] = rng.exponential(size=taken.shape) * present
        return drawn

    def _luck(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """What each real cell is multiplied by, and each unit's size in another test set."""
        if (clusters := self.design.clusters) is None:
            units = np.where(self.is_real, self.sample.units, 1.0)
            return rng.gamma(units, size=(count, len(units))) / units, rng.gamma(
                self.sizes, size=(count, self.units)
            ) / self.sizes
        blocks = int(clusters.max()) + 1
        each = rng.exponential(size=(count, blocks))
        return each[:, self.block], each @ self._shares_by_block

    @cached_property
    def _shares_by_block(self) -> Floats:
        clusters, units = self.design.clusters, self.unit_of[self.design.strata.of_example]
        assert clusters is not None
        members = self.sample.datasets[0].estimate.examples.members
        sizes = np.bincount(clusters * self.units + units, members, (clusters.max() + 1) * self.units)
        sizes = sizes.reshape(-1, self.units)
        return np.asarray(sizes / sizes.sum(axis=0))

    def _by_class(self, rng: np.random.Generator, luck: Floats, phantoms: Floats) -> Floats:
        """Pooled strata, whose pending examples go by their own labels and by four in their pool's shares."""
        design, count, roles = self.design, len(luck), self.design.roles
        strata, own = len(design.factor), self.w * self.is_real / design.factor[self.stratum]
        labels = luck * own * _ratio(design.strata.labels, design.labelled)[self.stratum]
        in_pool = _summed(labels + phantoms, self.unit * roles + self.role, self.units * roles).reshape(
            count, -1, roles
        )
        shares = _ratio(in_pool, in_pool.sum(axis=2, keepdims=True))[:, self.unit_of]
        borrowed = rng.gamma(BORROWED * shares).reshape(count, -1)[:, self.stratum * roles + self.role] * self.share
        taken = _ratio(labels + borrowed, _summed(labels + borrowed, self.stratum, strata)[:, self.stratum])
        waiting = np.maximum(design.strata.sizes - design.strata.labels, 1)
        if self.of_future:
            return np.asarray(
                luck * own
                + taken * (design.pending * rng.gamma(waiting, size=(count, strata)) / waiting)[:, self.stratum]
            )
        # A few pending examples don't split in their stratum's shares exactly.
        taken = rng.gamma(taken * waiting[self.stratum]) + 1e-12 * taken
        return np.asarray(
            own + design.pending[self.stratum] * _ratio(taken, _summed(taken, self.stratum, strata)[:, self.stratum])
        )

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Flags]:
        """The masses, those for counts by class, and whether the strata with no label were drawn as all wrong."""
        (luck, sizes), phantoms = self._luck(rng, count), self._phantoms(rng, count)
        masses = luck * self.w * self.is_real + phantoms * self.label_weight[self.unit]
        if self.sample.slice_share is None:
            masses *= _ratio(self.total, _summed(masses, self.unit, self.units))[:, self.unit]
        guess = rng.integers(len(self.extremes), size=count)
        masses += self.extremes[guess]
        if not self.of_future:
            point, unlabelled = np.where(self.is_blind, 0, self.w), (1 - self.labels / self.sizes)[self.unit]
            masses = point + np.sqrt(unlabelled) * (masses - point)
        elif self.sample.slice_share is None:
            masses *= sizes[:, self.unit]
        by_class = np.where(self.is_pooled, self._by_class(rng, luck, phantoms), masses) if self.borrows else masses
        return masses, by_class, guess == len(self.extremes) - 1

    def unseen_misses(self, replicates: Replicates, side: int) -> tuple[Floats, Floats]:
        """For each class, among the examples not predicted as it: one label's weight, and that of blind strata."""
        matrix, keys = replicates.matrices[side], len(replicates.klass)
        unlabelled = 1 - self.labels / self.sizes if not self.of_future else np.ones(self.units)
        per_label = self.w * (self.label_weight * np.sqrt(unlabelled))[self.unit]
        sums = [(it.sum(), (it[None] @ matrix).reshape(3, keys)) for it in (per_label, self.w, self.w * self.is_blind)]
        weighted, others, blind = (np.maximum(whole - parts[TP] - parts[FP], 0) for whole, parts in sums)
        return _ratio(weighted, others), blind


class Drawn(NamedTuple):
    """One run's values in the columns of `Replicates`: as estimated, in each draw, and under each extreme guess."""

    point: Floats
    draws: Floats
    extremes: Floats

    def is_unknown(self, metric: Metric, column: int) -> bool:
        return is_unknown(metric, self.extremes[:, column].tolist())


@dataclass(frozen=True)
class EstimatedDraws:
    replicates: Replicates
    sides: Sequence[Drawn]
    # By how much deviations grow, for few clusters and for several looks at the labels.
    widening: float

    def interval(self, metric: Metric, point: float, draws: Floats, *, is_gap: bool = False) -> Interval | None:
        if (found := interval(point, draws)) is None:
            return None
        low, high = (-metric.high + metric.low, metric.high - metric.low) if is_gap else (metric.low, metric.high)
        return max(point + self.widening * (found[0] - point), low), min(
            point + self.widening * (found[1] - point), high
        )

    def of_column(self, metric: Metric, column: int, value: float | None) -> Interval | None:
        """The interval about a run's own `value`, or its bounds where it has none."""
        (side,) = self.sides
        point, extremes = float(side.point[column]), side.extremes[:, column]
        if value is not None and not math.isnan(point):
            return self.interval(metric, value, side.draws[:, column] + (value - point))
        if math.isnan(point) or not len(
            known := np.concatenate([it[~np.isnan(it)] for it in (extremes, side.draws[:, column])])
        ):
            return None
        low, high = np.quantile(known, [ALPHA / 2, 1 - ALPHA / 2])
        return float(np.fmin.reduce([low, *extremes])), float(np.fmax.reduce([high, *extremes]))


def looks_factor(rounds: int) -> int:
    """What a p-value is multiplied by after several rounds of labels, any of which might have been the last.

    The first look spends 5%, and look k a further 2.5% / k. They overlap so much that all together stay near 6%.
    """
    return 1 if rounds < 2 else 2 * rounds


def _choice_of_columns(replicates: Replicates) -> Ints:
    """Which masses each column takes: 0 the plain ones, 1 those by class, and 2 those of a class against the rest."""
    kinds = [
        2 if it.of_one_class else int(it.metric.trials is None and it.scope != "micro")
        for it in replicates.scorer.specs
    ]
    return np.array([*kinds, *[2] * (replicates.width - len(kinds))])


def draw_estimates(
    session: Session, samples: Sequence[Sample], resamples: int, seed: int, *, of_future: bool
) -> EstimatedDraws:
    """One sample of one run or of two paired ones, or two independent ones, of which one may be an ordinary run's.

    Draws `of_future` data are for verdicts. The others are of these very examples, and vary less the more are labelled.
    """
    replicates = Replicates(session, samples)
    cells = [None if sample.origins is None else _Cells(sample, of_future=of_future) for sample in samples]
    owner = [number for number, sample in enumerate(samples) for _ in sample.sides]
    is_counts, keys = isinstance(replicates.scorer, CountScorer), len(replicates.klass)
    kinds = _choice_of_columns(replicates) * is_counts
    kinds[(kinds == 1) & (not any(it and it.borrows for it in cells))] = 0
    # With two classes, a stratum's own phantom already is the miss that was not seen.
    has_others = len(replicates.class_keys) > 2 or not samples[0].datasets[0].task.has_confusion
    misses = [
        it.unseen_misses(replicates, side) if (it := cells[own]) and is_counts and has_others else None
        for side, own in enumerate(owner)
    ]
    wanted = np.unique(kinds).tolist()

    def draw(rng: np.random.Generator, count: int) -> list[ReplicateSums]:
        drawn = [
            it.draw(rng, count)
            if it
            else (taken := np.multiply(*resample(rng, sample, count)), taken, np.zeros(count, dtype=bool))
            for it, sample in zip(cells, samples, strict=True)
        ]
        phantom = [rng.exponential(size=(count, keys)) * (rng.random((count, keys)) < 0.5) for _ in samples]
        found = []
        for kind, (side, own) in itertools.product(wanted, enumerate(owner)):
            found.append(sums := replicates.summarise(side, drawn[own][min(kind, 1)]))
            if kind == 2 and (unseen := misses[side]):
                sums.sums[:, FN * keys :] += phantom[own] * unseen[0] + drawn[own][2][:, None] * unseen[1]
        return found

    def fixed() -> list[ReplicateSums]:
        """The estimate, and then each extreme guess. The last comes again with all that it could hide of each class."""
        found = []
        for kind, (side, own) in itertools.product(wanted, enumerate(owner)):
            it = cells[own]
            point = it.point(by_class=kind > 0) if it else samples[own].mass
            guesses = list(point * ~it.is_blind + it.extremes) if it else []
            found.append(sums := replicates.summarise(side, np.vstack([point, *guesses, *guesses[-1:]])))
            if kind == 2 and (unseen := misses[side]):
                sums.sums[-1, FN * keys :] += unseen[1]
        return found

    count = min(affordable(samples, resamples), max(FEWEST_RESAMPLES, _MOST_DRAWS // max(len(it.n) for it in samples)))
    chunks = [
        replicates.score(fixed()),
        *(it for _, it in replicates.drawn([(draw, count)], seed)),
    ]
    sides, choice = [], np.searchsorted(wanted, kinds)
    for side in range(len(owner)):
        first, *rest = (np.choose(choice, chunk[side :: len(owner)]) for chunk in chunks)
        sides.append(Drawn(first[0], np.concatenate(rest), first[1:] if len(first) > 1 else first))
    return EstimatedDraws(replicates, sides, _widening(samples))


def looks_of(samples: Sequence[Sample]) -> int:
    return looks_factor(max(it.datasets[0].estimate.design.rounds for it in samples if it.origins is not None))


def _widening(samples: Sequence[Sample]) -> float:
    clusters = min((sample.clusters for sample in samples if sample.clusters), default=None)
    for_looks = inference.normal_quantile(1 - ALPHA / 2 / looks_of(samples)) / Z
    return for_looks * (inference.widened(1.0, clusters) if clusters else 1.0)
