"""Kinds of mistake, for the tasks that tell them apart."""

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Relation, f
from evalstore.reports.results import Mistake
from evalstore.tasks.base import RunDataset


def stage_mistakes(session: Session, dataset: RunDataset) -> Relation | None:
    """The rows of `Task.mistakes`."""
    query = dataset.task.mistakes(dataset.rows)
    return None if query is None else session.stage(query)


def count_mistakes(session: Session, dataset: RunDataset, mistakes: Relation | None) -> tuple[Mistake, ...]:
    if mistakes is None:
        return ()
    keys = [mistakes.c[name] for name in ("type", "side", "kind", "other")]
    query = sa.select(*keys, f.sum(mistakes.c.w)).where(mistakes.c.counts).group_by(*keys).order_by(*keys)
    found = (Mistake(*row) for row in session.rows(query))
    return tuple(sorted(found, key=lambda mistake: dataset.task.mistake_kinds.index(mistake.kind)))
