"""DeLong's variance of a ROC AUC, or of the difference between two on the same examples."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Relation, constant, divide, double, f, hashed, raw, when
from evalstore.estimates.arrays import Floats
from evalstore.metrics.averages import accumulate
from evalstore.metrics.names import MetricSpec
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import identity
from evalstore.tasks.summaries import score_groups

# Up to this many rows are sorted in memory, in about 1.5 GB. The engine is five times slower, but spills to disk.
_MOST_IN_MEMORY = 20_000_000

# For the positives and for the negatives: their number, and the sums of their placements and of the squares of those.
_Sums = list[tuple[float, float, float]]


def _scored(dataset: RunDataset, spec: MetricSpec) -> Relation:
    """Each example's `score` for the spec's class, whether it is a `hit`, and a number that is its own in any run."""
    found = dataset.class_keyed(spec.key)
    assert found is not None
    code = found.code
    rows = dataset.rows
    score = f.list_extract(rows.c.scores, constant(list(dataset.schema.score_codes).index(code) + 1))
    query = sa.select(
        # Numbers join several times quicker than ids do.
        hashed(identity(dataset, rows)).label("example"),
        f.coalesce(score, double(raw("'-infinity'"))).label("score"),
        dataset.task.holds(rows, constant(code)).label("hit"),
        rows.c.w,
    )
    return query.where(score.is_not(None) | rows.c.scores.is_(None)).subquery()


def _placements(scores: Floats, hit: np.ndarray, weight: Floats) -> Floats:
    """For each example, the share of the other side that it is rightly ordered against. A tie counts half."""
    order = np.argsort(scores)
    ranked, hits = scores[order], hit[order]
    group = np.cumsum(np.concatenate([[False], ranked[1:] != ranked[:-1]]))
    # Each distinct score has two cells: its negatives, and then its positives.
    cell = 2 * group + hits
    sizes = np.bincount(cell, weight[order], 2 * (int(group[-1]) + 1)).reshape(-1, 2)
    below = (np.cumsum(sizes, axis=0) - sizes / 2) / np.maximum(sizes.sum(axis=0), 1)
    placements = np.empty(len(scores))
    placements[order] = np.column_stack([1 - below[:, 1], below[:, 0]]).ravel()[cell]
    return placements


def _joined(sides: Sequence[Relation]) -> Relation:
    first, *others = sides
    return first.join(others[0], first.c.example == others[0].c.example) if others else first


def _in_memory(session: Session, sides: Sequence[Relation]) -> _Sums:
    scores = (side.c.score.label(f"score{index}") for index, side in enumerate(sides))
    found = session.arrays(sa.select(sides[0].c.hit, sides[0].c.w, *scores).select_from(_joined(sides)))
    hit, weight = found["hit"], found["w"]
    # NumPy sorts without the interpreter's lock.
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(lambda index: _placements(found[f"score{index}"], hit, weight), range(len(sides)))
    value = others[0] - first if others else first
    sizes, totals, squares = (np.bincount(hit, part, 2) for part in (weight, weight * value, weight * value**2))
    return list(zip(sizes, totals, squares, strict=True))


def _placed(scored: Relation) -> Relation:
    """`scored` with each example's `placement`."""
    groups = accumulate(score_groups(scored.alias())).subquery()
    half = constant(0.5)
    shares = sa.select(
        groups.c.score,
        (constant(1) - divide(groups.c.fp - groups.c.neg * half, f.sum(groups.c.neg).over())).label("of_positive"),
        divide(groups.c.tp - groups.c.pos * half, f.sum(groups.c.pos).over()).label("of_negative"),
    ).subquery()
    placement = when(scored.c.hit, shares.c.of_positive, shares.c.of_negative).label("placement")
    return sa.select(scored, placement).join_from(scored, shares, shares.c.score == scored.c.score).subquery()


def _in_engine(session: Session, sides: Sequence[Relation]) -> _Sums:
    first, *others = placed = [_placed(side) for side in sides]
    value = others[0].c.placement - first.c.placement if others else first.c.placement
    weight = first.c.w
    query = sa.select(f.sum(weight), f.sum(weight * value), f.sum(weight * value * value)).select_from(_joined(placed))
    return [(row[0], row[1], row[2]) for row in session.rows(query.group_by(first.c.hit))]


def variance(session: Session, datasets: Sequence[RunDataset], spec: MetricSpec) -> float:
    """Of one run's AUC, or of the difference of two paired runs'. NaN with under two positives or negatives."""
    summed = _in_memory if session.count(datasets[0].rows) <= _MOST_IN_MEMORY else _in_engine
    sides = summed(session, [_scored(dataset, spec) for dataset in datasets])
    if len(sides) < 2 or any(size < 2 for size, _, _ in sides):
        return math.nan
    return float(sum(max(squares - total**2 / size, 0) / (size - 1) / size for size, total, squares in sides))
