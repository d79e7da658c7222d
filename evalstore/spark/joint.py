"""The cells of two runs that a cluster joined, kept so that the runs stay paired without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import Overlap
from evalstore.tasks.summaries import SUMS

Datasets = tuple[RunDataset, RunDataset]
_FROM_SCORES = {Capability.SCORES, Capability.PROBABILITIES, Capability.CONFIDENCE}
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


def _cells_of(first: int, second: int, *, clustered: bool) -> Relation:
    """With the run `first` as side 0."""
    cells = tables.joint_cells.c
    order = (0, 1) if first < second else (1, 0)
    sided = (cells[f"{name}{kept}"].label(f"{name}{side}") for side, kept in enumerate(order) for name in _SIDED)
    query = sa.select(*sided, cells.n, cells.w, cells.w2, *([cells.cluster] if clustered else ()))
    return query.where(_of(tables.joint_cells, first, second)).subquery()


def joined_cells(
    session: Session, runs: tuple[StoredRun, StoredRun], datasets: Datasets, specs: Sequence[MetricSpec]
) -> tuple[Datasets, Overlap] | str:
    """The examples that both runs have unchanged and how far they overlap, or else why they can't be matched."""
    if any(run.schema.has_rows for run in runs):
        return "only one of them was counted on Spark, and it has no stored rows to match"
    if not all(run.schema.has_ids for run in runs):
        return "they were counted on Spark, where examples can be matched only by ids"
    if (kept := find(session, runs[0].id, runs[1].id)) is None:
        return "they were counted on Spark, where `evalstore compare --spark URL` can pair them once and for all"
    if not kept.scored and any(spec.needs & _FROM_SCORES for spec in specs):
        return "their scores are too many to bring back from Spark side by side"
    cells = session.stage_numbered(sa.select(_cells_of(runs[0].id, runs[1].id, clustered=kept.clustered)))

    def dataset(side: int) -> RunDataset:
        own = [column.label(name[:-1]) for name, column in cells.c.items() if name.endswith(str(side))]
        common = [cells.c[name] for name in (*SUMS, "cluster") if name in cells.c]
        # Each cell is a row that stands for several examples, and that has the same position in both runs.
        rows = sa.select(cells.c.place.label("position"), *own, *common).subquery()
        cluster = (datasets[side].schema.cluster or "cluster") if kept.clustered else None
        schema = replace(datasets[side].schema, has_ids=False, counted=True, cluster=cluster, clusters=kept.clusters)
        return replace(datasets[side].with_rows(rows), schema=schema)

    return (dataset(0), dataset(1)), Overlap(kept.shared, kept.changed_truths, kept.unchanged, kept.chance)


def hide_tables(session: Session) -> None:
    """Put temporary copies before the attached store's tables, so that a read-only store can be given cells."""
    for table in (tables.joint_runs, tables.joint_cells):
        session.run(f"CREATE TEMP TABLE IF NOT EXISTS {table.name} AS FROM store.{table.name}")
