"""The summaries that are stored beside a run's rows, so that most questions never read the rows.

Those behind the SQL views are written with the run. Any other value is worked out when it is first asked for, and
then kept. All of them follow from the rows, so whoever changes a run's truth deletes them and calls `summarise`.
"""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation, among, constant
from evalstore.metrics.names import STORED_KS, MetricSpec, all_specs
from evalstore.metrics.queries import stored_name
from evalstore.metrics.registry import Capability
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks import summaries
from evalstore.tasks.base import RunDataset


def count(
    session: Session,
    dataset: RunDataset,
    slices: Relation,
    ks: Iterable[int] | None = STORED_KS,
    picked: Sequence[int] | None = None,
) -> dict[sa.Table, Relation]:
    """The summaries that metrics are read from: only the counts, where `ks` is None.

    Each example's own counts cover the `picked` classes.
    """
    stored = [spec for spec in all_specs(ks or ()) if spec.applies(dataset.capabilities)]
    queries = {
        tables.class_counts: summaries.class_counts(dataset, slices),
        tables.confusion: summaries.confusion(dataset, slices) if dataset.task.has_confusion else None,
        tables.example_counts: (
            summaries.example_counts(dataset, slices, picked)
            if Capability.EXAMPLE_COUNTS in dataset.capabilities
            else None
        ),
        tables.stored_values: None if ks is None else summaries.stored_values(dataset, slices, stored),
    }
    return {table: session.stage(query) for table, query in queries.items() if query is not None}


def summarise(session: Session, dataset: RunDataset, slices: Relation) -> dict[sa.Table, Relation]:
    types = {"code": "INTEGER", "label": "VARCHAR", "key": "VARCHAR", "declared": "BOOLEAN", "positive": "BOOLEAN"}
    return count(session, dataset, slices) | {
        tables.classes: session.upload(dataset.classes, **types),
        tables.slices: slices,
    }


def stored_values(session: Session, runs: Sequence[StoredRun], specs: Sequence[MetricSpec]) -> Relation:
    """The table of that name, with the values that `specs` need and `runs` lack, such as those of a newer metric."""
    table = tables.stored_values
    wanted = {name: spec for spec in specs if (name := stored_name(spec))}
    if not wanted:
        return table
    held = sa.select(table.c.run_id, table.c.metric).distinct().where(among(table.c.run_id, (run.id for run in runs)))
    present = {tuple(row) for row in session.rows(held.where(table.c.metric.in_(list(wanted))))}
    added: sa.TableClause | None = None
    for run in {run.id: run for run in runs}.values():
        lacking = {
            name: spec
            for spec in specs
            if (name := stored_name(spec)) and (run.id, name) not in present and spec.applies(run.capabilities)
        }
        if not lacking:
            continue
        slices = tables.rows_of(tables.slices, run.id)
        query = summaries.stored_values(dataset_of(session, run), slices, list(lacking.values()))
        assert query is not None
        rows = sa.select(constant(run.id).label("run_id"), query.subquery())
        if added is None:
            added = session.stage(rows)
        else:
            session.insert(added, rows)
    if added is None:
        return table
    session.keep(table, added)
    return sa.union_all(sa.select(table), sa.select(added)).subquery()
