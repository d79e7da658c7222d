"""DeLong's variance of a ROC AUC, or of the difference between two on the same examples."""

import math
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Relation, constant, divide, f, when
from evalstore.metrics.averages import accumulate
from evalstore.metrics.names import MetricSpec
from evalstore.sampling.cells import identity
from evalstore.tasks.base import RunDataset
from evalstore.tasks.summaries import score_groups


def _placements(dataset: RunDataset, spec: MetricSpec) -> Relation:
    """For each example, the share of the other side that it is rightly ordered against."""
    code = next(c.code for c in dataset.classes if (c.positive if spec.key is None else c.key == spec.key))
    long = dataset.task.scored(dataset, dataset.rows, ["example_id", "position", "w"]).subquery()
    scored = sa.select(long).where(long.c.code == constant(code)).subquery()
    groups = accumulate(score_groups(scored.alias())).subquery()
    half = constant(0.5)
    shares = sa.select(
        groups.c.score,
        (constant(1) - divide(groups.c.fp - groups.c.neg * half, f.sum(groups.c.neg).over())).label("of_positive"),
        divide(groups.c.tp - groups.c.pos * half, f.sum(groups.c.pos).over()).label("of_negative"),
    ).subquery()
    placement = when(scored.c.hit, shares.c.of_positive, shares.c.of_negative).label("placement")
    return sa.select(scored, placement).join_from(scored, shares, shares.c.score == scored.c.score).subquery()


def variance(session: Session, datasets: Sequence[RunDataset], spec: MetricSpec) -> float:
    """Of one run's AUC, or of the difference of two paired runs'. NaN with under two positives or negatives."""
    first, *others = (_placements(dataset, spec) for dataset in datasets)
    value, source = first.c.placement + constant(0), first
    for other in others:
        value = other.c.placement - first.c.placement
        source = first.join(other, identity(datasets[0], first) == identity(datasets[0], other))
    weight = first.c.w
    query = sa.select(f.sum(weight), f.sum(weight * value), f.sum(weight * value * value)).select_from(source)
    sides = session.rows(query.group_by(first.c.hit))
    if len(sides) < 2 or any(size < 2 for size, _, _ in sides):
        return math.nan
    return float(sum(max(squares - total**2 / size, 0) / (size - 1) / size for size, total, squares in sides))
