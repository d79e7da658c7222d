"""What a run holds beside truth and prediction, by the names that its file gave."""

from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.sql import Expr, Relation, constant, f
from evalstore.readers.roles import plain_name
from evalstore.tasks.base import RunDataset


def _slice_values(run: StoredRun) -> Expr:
    """A list that holds the value of slice N at place N + 1."""
    slices = tables.rows_of(tables.slices, run.id)
    return sa.select(f.list(slices.c.value).aggregate_order_by(slices.c.slice_id)).scalar_subquery()


def kept_columns(dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
    return {name: f.list_extract(rows.c.kept, constant(index)) for index, name in enumerate(dataset.schema.kept, 1)}


def slice_columns(run: StoredRun, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
    """An empty value is null, as in a kept column."""
    values = _slice_values(run)
    return {
        name: f.nullif(f.list_extract(values, f.list_extract(rows.c.slices, constant(index)) + constant(1)), "")
        for index, name in enumerate(dataset.schema.slices, 1)
    }


def merged(sides: Sequence[dict[str, Expr]]) -> dict[str, Expr]:
    """Columns of several runs, or of several kinds. Where two have one name, the earlier wins."""
    found: dict[str, tuple[str, Expr]] = {}
    for columns in sides:
        taken = {plain_name(name) for name, _ in found.values()}
        found |= {name: (name, value) for name, value in columns.items() if plain_name(name) not in taken}
    return dict(found.values())


def text_columns(run: StoredRun, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
    """The slice columns, and then the kept ones."""
    return merged([slice_columns(run, dataset, rows), kept_columns(dataset, rows)])
