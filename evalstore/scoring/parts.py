"""Summaries of some of a run's examples, or of all of them cut into another run's slices."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import Summaries
from evalstore.sampling.cells import identity
from evalstore.scoring.cache import count
from evalstore.scoring.values import labelled
from evalstore.tasks.base import RunDataset
from evalstore.tasks.summaries import SUMS, cells_by_slice, summed


def with_slices_of(dataset: RunDataset, owner: RunDataset) -> RunDataset:
    """A run's examples, with the slices that another run gives them."""
    theirs = owner.rows.alias()
    own = (column for column in dataset.rows.c if column.name != "slices")
    same = identity(dataset, dataset.rows) == identity(dataset, theirs)
    rows = sa.select(*own, theirs.c.slices).join_from(dataset.rows, theirs, same).subquery()
    schema = replace(dataset.schema, slices=owner.schema.slices)
    return replace(dataset, rows=rows, cells=rows, slice_cells=None, schema=schema)


def of_part(
    session: Session, dataset: RunDataset, run: StoredRun, spec: MetricSpec, sliced_as: StoredRun | None = None
) -> Summaries:
    """Count the examples of `dataset`, and offer that as the summaries of `run`, with the slices of `sliced_as`."""
    stored = tables.rows_of(tables.slices, (sliced_as or run).id)
    if dataset.slice_cells is None:
        keys = [dataset.rows.c[name] for name in (*dataset.task.outcome_columns, "slices")]
        dataset = replace(dataset, cells=session.stage(sa.select(*keys, *summed(dataset.rows)).group_by(*keys)))
    if sliced_as is None:
        whole = None if dataset.slice_cells is None else dataset.cells
        dataset = replace(dataset, slice_cells=whole, schema=replace(dataset.schema, slices=()))
    members = cells_by_slice(dataset, stored)
    sums = sa.select(members.c.slice_id, *summed(members)).group_by(members.c.slice_id).subquery()
    columns = (sums.c[name] if name in SUMS else column for name, column in stored.c.items() if name != "run_id")
    slices = session.stage(sa.select(*columns).join_from(stored, sums, stored.c.slice_id == sums.c.slice_id))
    counted = count(session, dataset, slices, [spec])
    fresh: dict[str, Any] = {table.name: labelled(relation, run.id) for table, relation in counted.items()}
    return Summaries([run.id], sliced_as is not None, slices=labelled(slices, run.id), **fresh)
