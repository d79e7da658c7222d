"""How much each labelled example stands for, and the imagined examples that say what the labels may have missed.

An imagined example is a real one with another truth. One of its stratum's roles decides that truth: an answer that a
run or a judge named, or any other. It carries weight where its stratum has no label, or borrows some. Otherwise it is
there for `stats.estimates`, which draws one of them as a phantom label.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalstore.estimates.arrays import Floats, Ints, numbered, owners
from evalstore.estimates.strata import NO_ANSWER, NO_POOL, ExampleArrays, Strata

# The labels that a pooled stratum borrows.
BORROWED = 4.0
# A stratum's scores are shown by so many of its examples, and other truths by so many classes.
_TEMPLATES, _OTHERS = 5, 8
# Beyond this many strata each has one template, and beyond this many imagined examples, fewer other truths.
_MANY_STRATA, _MOST_IMAGINED = 500, 10_000
_USUAL_MISTAKES = 3
# The share of wrong answers that is assumed where nothing is known. It moves a metric that has a value by little.
_ASSUMED_WRONG = 0.25


class Imagined(NamedTuple):
    """Arrays over the imagined examples."""

    template: Ints
    stratum: Ints
    role: Ints
    # Its share of its stratum's examples, if they all had its role.
    share: Floats
    # The chance of its role, before any label is seen.
    prior: Floats
    truths: Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Design:
    strata: Strata
    imagined: Imagined
    # The number of roles, of which the last is "other".
    roles: int
    # For each stratum, the weight of its labelled examples and of its pending ones.
    labelled: Floats
    pending: Floats
    # What a labelled example's weight is multiplied by. A pool's examples share what its strata borrow,
    factor: Floats
    # or, for counts by class, they don't, and the imagined examples carry that as `borrowed`.
    own_factor: Floats
    borrowed: Floats
    # The weight of each imagined example of a stratum with no label.
    guessed: Floats
    # For each example, the weight that it has by itself.
    weight: Floats
    # The cluster of each example, where they are not independent.
    clusters: Ints | None
    # How many times examples were sampled and then labelled.
    rounds: int

    @cached_property
    def extremes(self) -> Floats:
        """`guessed` under each extreme guess: all strata with no label have one role or, of two classes, one class.

        A stratum that lacks the role has the nearest. The last guess is that all are wrong.
        """
        made, strata = self.imagined, self.strata
        distances = [np.abs(made.role - role) + (made.role > role) / 2 for role in range(self.roles)]
        if len(truths := sorted(set(made.truths))) == 2:
            distances[-1:-1] = [np.array([it != truth for it in made.truths], dtype=float) for truth in truths]
        nearest = np.full((len(distances), len(strata.labels)), np.inf)
        for row, distance in zip(nearest, distances, strict=True):
            np.minimum.at(row, made.stratum, distance)
        is_taken = strata.is_blind[made.stratum] & (np.array(distances) == nearest[:, made.stratum])
        return np.asarray(is_taken * made.share * self.pending[made.stratum])


def _weights(examples: ExampleArrays, strata: Strata) -> Floats:
    """A pending example whose weight comes with its label has the mean of its stratum's labelled ones."""
    weight, stratum = examples.weight, strata.of_example
    if not (is_unknown := np.isnan(weight)).any():
        return weight
    if is_unknown.all():
        return np.ones(len(weight))
    totals, sizes = (np.bincount(stratum, np.where(is_unknown, 0, it) * examples.copies) for it in (weight, 1.0))
    means = np.divide(totals, sizes, out=np.full(len(sizes), np.nanmean(weight)), where=sizes > 0)[stratum]
    # Weights that follow the strata are those of an audit. They say what the strata's sizes say, and would count twice.
    return (
        np.ones(len(weight))
        if np.allclose(weight[~is_unknown], means[~is_unknown])
        else np.where(is_unknown, means, weight)
    )


def _templates(examples: ExampleArrays, strata: Strata, mass: Floats) -> Iterator[tuple[int, float]]:
    """Examples that show what each stratum's pending ones are like, each with its share of the stratum."""
    stratum, is_few = strata.of_example, len(strata.labels) <= _MANY_STRATA
    candidates = np.flatnonzero(~examples.labelled | (strata.labels == strata.sizes)[stratum])
    scores = examples.scores[0] if examples.scores else examples.named[:, 0]
    candidates = candidates[np.lexsort((scores[candidates], stratum[candidates]))]
    own = stratum[candidates]
    place = np.arange(len(own)) - np.searchsorted(own, own)
    varies = is_few & (strata.pool == NO_POOL) & (bool(examples.scores) or examples.are_sets)
    band = place * _TEMPLATES // np.bincount(own)[own] * varies[own]
    groups = numbered(own, band, *(column[candidates] * (is_few & strata.is_blind[own]) for column in examples.slices))
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    middles = candidates[order[np.cumsum(sizes) - sizes // 2 - 1]]
    shares = np.bincount(groups, mass[candidates]) / np.bincount(own, mass[candidates])[stratum[middles]]
    return zip(middles.tolist(), shares.tolist(), strict=True)


def _other_truths(
    named: Sequence[tuple[int, ...]], likely: Sequence[int], turn: int, count: int, *, are_sets: bool
) -> list[tuple[int, ...]]:
    """Up to `count` of the `likely` classes, each time from a later one on. A set gains or loses one."""
    base = set(named[0] if named and are_sets else ())
    ahead = (likely[(turn * count + step) % len(likely)] for step in range(min(len(likely), 4 * (count + len(named)))))
    return [truth for klass in ahead if (truth := tuple(sorted(base ^ {klass}))) not in named][:count]


def _assumed_wrong(examples: ExampleArrays, template: int, shares: Floats) -> float:
    """A class that is nearly always predicted can't be wrong as often, or the others would be much larger."""
    share = float(shares[examples.named[template, 0] + 1])
    return _ASSUMED_WRONG * min(1.0, max(1 - share, 0.02) / share)


def _mistaken_classes(examples: ExampleArrays, strata: Strata, classes: int) -> dict[int, list[int]]:
    """For each pool, classes as often as they are the truth behind its mistakes.

    A few mistakes would pile the borrowed misses on a few classes, so more are added in the predictions' shares.
    """
    is_other = examples.labelled & (examples.roles == examples.named.shape[1])
    pool_of, sizes = strata.pool[strata.of_example], examples.times_named[1:]
    usual = owners(sizes, np.linspace(0, sizes.sum() - 1, _USUAL_MISTAKES * classes if sizes.any() else 0))
    found = (
        np.concatenate([examples.truth[is_other & (pool_of == pool)], usual]) for pool in range(strata.pool.max() + 1)
    )
    shuffled = (np.random.default_rng(0).permutation(answers) for answers in found)
    return {pool: [examples.answers[answer][0] for answer in answers] for pool, answers in enumerate(shuffled)}


def _imagine(examples: ExampleArrays, strata: Strata, mass: Floats, classes: int) -> Imagined:
    patterns, other, rows = examples.patterns, examples.named.shape[1], []
    count = int(np.clip(_MOST_IMAGINED // len(strata.labels), 1, _OTHERS))
    mistaken = {} if examples.are_sets else _mistaken_classes(examples, strata, classes)
    shares = np.bincount(examples.named[:, 0] + 1, mass) / mass.sum()
    for turn, (template, share) in enumerate(_templates(examples, strata, mass)):
        stratum, roles = int(strata.of_example[template]), sorted(set(patterns[template].tolist()) - {NO_ANSWER})
        named = [examples.answers[examples.named[template, role]] for role in roles]
        candidates = (mistaken.get(int(strata.pool[stratum])), range(classes))
        found = (_other_truths(named, it, turn, count, are_sets=examples.are_sets) for it in candidates if it)
        others = next(filter(None, found), [])
        wrong = _assumed_wrong(examples, template, shares) if named and others else float(bool(others))
        rows += [
            (template, stratum, role, share, (1 - wrong) / len(roles), it)
            for role, it in zip(roles, named, strict=True)
        ]
        rows += [(template, stratum, other, share / len(others), wrong, truth) for truth in others]
    templates, of_strata, of_roles, of_shares, priors, truths = zip(*rows, strict=True)
    return Imagined(
        np.array(templates), np.array(of_strata), np.array(of_roles), np.array(of_shares), np.array(priors), truths
    )


def design_of(examples: ExampleArrays, strata: Strata, classes: int, clusters: Ints | None, rounds: int) -> Design:
    weight, stratum, roles = _weights(examples, strata), strata.of_example, examples.named.shape[1] + 1
    mass, is_pooled, pool = weight * examples.copies, strata.pool != NO_POOL, strata.pool + 1
    labelled, pending = (
        np.bincount(stratum, mass * it).astype(float) for it in (examples.labelled, ~examples.labelled)
    )
    made = _imagine(examples, strata, mass, classes)

    lent = pending * is_pooled * BORROWED / (strata.labels + BORROWED)
    own_factor = 1 + np.divide(pending - lent, labelled, out=np.zeros(len(lent)), where=labelled > 0)
    by_role = np.bincount(pool[stratum] * roles + examples.roles, mass * examples.labelled, (pool.max() + 1) * roles)
    in_pool = np.maximum(np.bincount(pool, labelled), 1e-300)[pool]
    # A stratum may lack one of its pool's roles, as where two runs name both of two classes.
    borrowed = by_role[pool[made.stratum] * roles + made.role] * made.share
    borrowed *= np.divide(lent, total := np.bincount(made.stratum, borrowed, len(lent)), out=0 * lent, where=total > 0)[
        made.stratum
    ]
    return Design(
        strata=strata,
        imagined=made,
        roles=roles,
        labelled=labelled,
        pending=pending,
        factor=own_factor + is_pooled * np.bincount(pool, lent)[pool] / in_pool,
        own_factor=own_factor,
        borrowed=borrowed,
        guessed=made.prior * made.share * (pending * strata.is_blind)[made.stratum],
        weight=weight,
        clusters=clusters,
        rounds=rounds,
    )
