"""The cells of two runs that a cluster joined, kept so that the runs stay paired without it."""

from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation

_SIDED = ("truth", "prediction", "slices", "scores")


@dataclass(frozen=True)
class Joint:
    """Rows for `joint_runs` and `joint_cells`. Side 0 is the run with the lower id."""

    record: dict[str, object]
    cells: Relation

    def store(self, session: Session) -> None:
        keys = (sa.literal(self.record[name]).label(name) for name in ("run_id", "other_id"))
        session.insert_row(tables.joint_runs, **self.record)
        session.insert(tables.joint_cells, sa.select(*keys, self.cells))


def _of(table: sa.Table, first: int, second: int) -> Expr:
    return sa.and_(table.c.other_id == min(first, second), table.c.run_id == max(first, second))


def find(session: Session, first: int, second: int) -> Row | None:
    return session.first(sa.select(tables.joint_runs).where(_of(tables.joint_runs, first, second)))


def cells_of(first: int, second: int, *, clustered: bool) -> Relation:
    """With the run `first` as side 0."""
    cells = tables.joint_cells.c
    order = (0, 1) if first < second else (1, 0)
    sided = (cells[f"{name}{kept}"].label(f"{name}{side}") for side, kept in enumerate(order) for name in _SIDED)
    query = sa.select(*sided, cells.n, cells.w, cells.w2, *([cells.cluster] if clustered else ()))
    return query.where(_of(tables.joint_cells, first, second)).subquery()


def hide_tables(session: Session) -> None:
    """Put temporary copies before the attached store's tables, so that a read-only store can be given cells."""
    for table in (tables.joint_runs, tables.joint_cells):
        session.run(f"CREATE TEMP TABLE IF NOT EXISTS {table.name} AS FROM store.{table.name}")
