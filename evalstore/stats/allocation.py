"""Which examples to label: Neyman's allocation over groups that the runs' answers alone decide."""

import heapq
import itertools
from dataclasses import dataclass

import numpy as np

from evalstore.db.session import Session
from evalstore.estimates.arrays import Floats, Ints, numbered, owners
from evalstore.estimates.design import Design
from evalstore.estimates.rows import REAL, Estimate
from evalstore.estimates.strata import ExampleArrays
from evalstore.stats.cells import Sample
from evalstore.stats.replicates import Replicates

# This share of the labels is spread evenly, in case the guesses are wrong and for other metrics' sake.
_EVEN_SHARE = 0.07
# Up to this many combinations of answers are each a group. More are grouped by how rare their classes are.
_MOST_ANSWERS = 16
# A group this large is cut where these shares of it are surer of their answer.
_LARGE_GROUP, _BANDS = 200, (0.75, 0.95)
# What a stratum's guessed shares count for, in labels.
_PRIOR_LABELS = 4
_DRAWS, _NUDGE = 100, 1e-3


def doubt_of(examples: ExampleArrays, *, is_lone: bool) -> Floats:
    """The chance that the first run gives of being wrong, from probabilities."""
    scores = np.clip(examples.scores[0], 0, 1)
    return np.minimum(scores, 1 - scores) if is_lone else 1 - scores


def groups_of(examples: ExampleArrays, answer: int | None, doubt: Floats | None) -> Ints:
    """`answer` is the class that the metric is about, if any.

    No label has a say, so every round has the same groups.
    """
    groups = numbered(*examples.named.T)
    if groups.max() >= _MOST_ANSWERS:
        sizes = examples.times_named
        held = np.zeros(1 + max((klass for it in examples.answers for klass in it), default=0))
        for classes, size in zip(examples.answers, sizes[1:], strict=True):
            held[list(classes)] += size
        rarest = np.array([*(min(held[list(it)], default=sizes.sum()) for it in examples.answers), sizes.sum()])
        rarity = np.log(held.max() / np.maximum(rarest[examples.named].min(axis=1), 1)) // np.log(4)
        names_it = np.array([*(answer in it for it in examples.answers), False])[examples.named]
        groups = numbered(*examples.patterns.T, rarity.astype(np.int64), *names_it.T)
    bands = np.zeros_like(groups)
    if doubt is not None and groups.max() < 4:
        for group in np.flatnonzero(np.bincount(groups, examples.members) >= _LARGE_GROUP):
            own = np.flatnonzero(groups == group)
            own = own[np.argsort(doubt[own])]
            members = examples.members[own]
            edges = doubt[own[owners(members, np.array(_BANDS) * (members.sum() - 1))]]
            bands[own] = np.searchsorted(edges, doubt[own])
    return numbered(groups, bands)


@dataclass(frozen=True)
class Variances:
    """With n labels, a group adds `plain / n + phantom / n**2` to the variance of a value, or of a gap."""

    plain: Floats
    phantom: Floats

    def __add__(self, other: "Variances") -> "Variances":
        return Variances(self.plain + other.plain, self.phantom + other.phantom)

    def at(self, labels: Floats) -> Floats:
        known = np.maximum(labels, 0.5)
        return np.asarray(self.plain / known + self.phantom / known**2)


def variances_of(session: Session, sample: Sample, groups: Ints, doubt: Floats | None, seed: int) -> Variances:
    """From how much the metric moves when each group's truths are nudged about the best guess at them."""
    assert sample.origins is not None
    design: Design = sample.datasets[0].estimate.design
    stratum, _, imagined, _ = sample.origins
    made, strata, is_real = design.imagined, design.strata, imagined == REAL
    weights, trust = design.labelled + design.pending, strata.labels / (strata.labels + _PRIOR_LABELS)
    prior = made.prior
    if doubt is not None:
        is_wrong = made.role == design.roles - 1
        wrong = np.maximum(doubt[made.template], 0.1 * np.where(is_wrong, prior, 1 - prior))
        prior = np.where(is_wrong, wrong, 1 - wrong)

    def scaled(masses: Floats, totals: Floats) -> Floats:
        return np.asarray(masses * (totals / np.maximum(np.bincount(stratum, masses, len(totals)), 1e-300))[stratum])

    likely = scaled(sample.w * is_real, weights * trust) + scaled(
        (prior * made.share)[imagined] * ~is_real, weights * (1 - trust)
    )
    even = scaled(made.share[imagined] * ~is_real, weights)
    group_of = np.zeros(len(weights), dtype=np.int64)
    group_of[strata.of_example] = groups
    # The mean of a block varies less than its examples do.
    spread = np.maximum(sample.n, 1) if sample.dealt else np.ones(len(sample.n))
    replicates, rng, found = Replicates(session, [sample]), np.random.default_rng(seed), []
    for group, masses in itertools.product(range(groups.max() + 1), (likely, even)):
        cells = np.flatnonzero(group_of[stratum] == group)
        nudges, inner = (
            _NUDGE * np.sqrt((masses * spread)[cells]) * rng.standard_normal((_DRAWS, len(cells))),
            numbered(stratum[cells]),
        )
        # A stratum's size is known, so only its shares move.
        sums = np.array([np.bincount(inner, row) for row in nudges])
        taken = np.tile(likely, (_DRAWS, 1))
        taken[:, cells] += nudges - sums[:, inner] * masses[cells] / weights[stratum[cells]]
        first, *second = replicates.score([replicates.summarise(side, taken) for side in range(len(sample.sides))])
        values = second[0][:, 0] - first[:, 0] if second else first[:, 0]
        found.append(np.nan_to_num(values.var()) / _NUDGE**2 * weights[group_of == group].sum())
    return Variances(np.array(found[::2]), 3 * np.array(found[1::2]))


def allocate(variances: Variances, labels: Floats, pending: Ints, size: int) -> Ints:
    """How many of each group's pending examples to label. Each has two labels first, where `size` allows."""
    taken = np.zeros(len(pending), dtype=np.int64)
    floors = np.maximum(2 - labels, np.floor(_EVEN_SHARE * size * pending / pending.sum()))

    def priority(group: int) -> tuple[bool, float, int]:
        now, after = (variances.at(labels + taken + more)[group] for more in (0, 1))
        # Where labels would change nothing, the groups fill evenly.
        return taken[group] >= floors[group], after - now - 1e-18 * pending[group] / (taken[group] + 1), group

    queue = [priority(group) for group in np.flatnonzero(pending).tolist()]
    heapq.heapify(queue)
    for _ in range(min(size, int(pending.sum()))):
        group = heapq.heappop(queue)[2]
        taken[group] += 1
        if taken[group] < pending[group]:
            heapq.heappush(queue, priority(group))
    return taken


def choose(rng: np.random.Generator, estimate: Estimate, groups: Ints, counts: Ints) -> Ints:
    """So many of each group's pending examples, spread evenly over its strata. Any first part of them is as fair.

    Each is given as the place of its entry, so a place may come more than once.
    """
    examples, strata = estimate.examples, estimate.design.strata.of_example
    shuffled = rng.permutation(np.flatnonzero(~examples.labelled))
    ordered, chosen = shuffled[np.argsort(strata[shuffled], kind="stable")], []
    for group in np.flatnonzero(counts):
        own = ordered[groups[ordered] == group]
        members = examples.members[own]
        chosen.append(own[owners(members, (np.arange(counts[group]) + rng.random()) * members.sum() / counts[group])])
    return rng.permutation(np.concatenate(chosen))
