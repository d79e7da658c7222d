"""When two runs hold the same example, and how far their examples overlap."""

from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, f
from evalstore.tasks.base import RunDataset


def identity(dataset: RunDataset, rows: Relation) -> Expr:
    return rows.c.example_id if dataset.schema.has_ids else rows.c.position


def all_rows(dataset: RunDataset) -> Relation:
    """The labelled rows and the pending ones, which `is_pending` tells apart."""
    parts = [sa.select(dataset.rows, sa.false().label("is_pending"))]
    parts += (
        []
        if dataset.pending is None
        else [sa.select(*(dataset.pending.c[it.name] for it in dataset.rows.c), sa.true())]
    )
    return sa.union_all(*parts).subquery()


def count_alike(first: Relation, second: Relation) -> Expr:
    """Whether two runs' rows of one example have the same count and weight."""
    return sa.and_(first.c.n == second.c.n, f.abs(first.c.w - second.c.w) <= first.c.w * constant(1e-9))


def is_unchanged(first: Relation, second: Relation) -> Expr:
    """Whether two runs' readable rows of one example can be set against each other."""
    return sa.and_(first.c.truth_key == second.c.truth_key, count_alike(first, second))


def restricted(dataset: RunDataset, condition: Expr) -> RunDataset:
    """The examples that meet a condition on `dataset.rows`."""
    rows = sa.select(dataset.rows).where(condition).subquery()
    return dataset.with_rows(rows)


# Row numbers reused for fresh examples match by chance, and keeping the matches would drop the rare classes.
_LEAST_KAPPA = 0.8


@dataclass(frozen=True)
class Overlap:
    """Counts of the examples that two runs both have."""

    shared: int
    changed_truths: int
    # Those whose truth, weight and count are all the same.
    unchanged: int
    # The share whose truths would agree if the examples had nothing to do with each other.
    chance: float

    @property
    def beyond_chance(self) -> bool:
        """Whether Cohen's kappa of the two truths shows that equal ids stand for equal examples."""
        return self.changed_truths <= (1 - _LEAST_KAPPA) * (1 - self.chance) * self.shared + 1e-9


def overlap_of(session: Session, truths: Relation) -> Overlap:
    """From the number `n` of shared examples with each truth `before` and `after`, and whether `unchanged`."""
    c = truths.c
    before, after = (
        sa.select(key.label("truth"), sa.cast(f.sum(c.n), sa.Double).label("n")).group_by(key).subquery()
        for key in (c.before, c.after)
    )
    matches = sa.select(f.sum(before.c.n * after.c.n)).join_from(before, after, before.c.truth == after.c.truth)
    sums = (f.sum(c.n), f.sum(c.n).filter(c.before != c.after), f.sum(c.n).filter(c.unchanged))
    shared, changed, unchanged, pairs = (n or 0 for n in session.one(sa.select(*sums, matches.scalar_subquery())))
    return Overlap(int(shared), int(changed), int(unchanged), pairs / max(shared, 1) ** 2)
