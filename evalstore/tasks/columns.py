"""What a run holds beside truth and prediction, by the names that its file gave."""

from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.columns.examples import REPEAT_MARK
from evalstore.columns.roles import plain_name
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.sql import Expr, Relation, constant, f, when
from evalstore.tasks.base import RunDataset


def _slice_values(run: StoredRun) -> Expr:
    """A list that holds the value of slice N at place N + 1."""
    slices = tables.rows_of(tables.slices, run.id)
    return sa.select(f.list(slices.c.value).aggregate_order_by(slices.c.slice_id)).scalar_subquery()


def id_and_repeat(rows: Relation) -> tuple[Expr, Expr]:
    """The two parts of a stored id. Either may hold the mark that parts them, but the cluster mostly says which."""
    stored = rows.c.example_id
    before_last = f.regexp_extract(stored, f"(?s)^(.*){REPEAT_MARK}", constant(1))
    identity = when(f.prefix(stored, f.concat(rows.c.cluster, REPEAT_MARK)), rows.c.cluster, before_last)
    return identity, f.substr(stored, f.length(identity) + constant(len(REPEAT_MARK) + 1))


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
    found: dict[str, Expr] = {}
    for columns in sides:
        taken = {plain_name(name) for name in found}
        found |= {name: value for name, value in columns.items() if plain_name(name) not in taken}
    return found


def text_columns(run: StoredRun, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
    """The slice columns, and then the kept ones. A column that is both has its text as kept, untrimmed."""
    return slice_columns(run, dataset, rows) | kept_columns(dataset, rows)
