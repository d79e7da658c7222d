"""A solution with a 0/1 column for each class, as on Kaggle, and a submission that repeats its header."""

import sqlalchemy as sa

from evalstore.columns import roles, vectors
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, Table
from evalstore.db.sql import constant, f, trimmed, when
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows
from evalstore.text.flags import flag

_USAGE = "Usage"
_FLAGS = {"0", "1", "0.0", "1.0", "true", "false"}
# A class's column with a stray value is still one, so that the error can name that line.
_MOSTLY = 0.8


def _class_columns(given: ToolTable, table: Table) -> list[Column]:
    """The columns whose first values are mostly 0 and 1."""
    taken = [
        roles.lookup(table, name) for name in (given.options.id, given.options.weight, given.options.count) if name
    ]
    taken += [roles.lookup(table, name) for name in (*given.options.slice, *given.options.keep, "id")]
    columns = [column for column in table.named if column not in taken and column.name != "truth"]
    cells = table.first_values(given.session, *(column.text for column in columns)) if len(columns) > 1 else []
    return [
        column
        for column, texts in zip(columns, cells, strict=False)
        if sum(text.lower() in _FLAGS for text in texts) > _MOSTLY * len(texts)
    ]


def _solution(given: ToolTable) -> Table | None:
    names = [column.name for column in _class_columns(given, given.table)]
    if len(names) < 2:
        return None
    if given.options.shape is Shape.LABEL_SET:
        return given.with_columns([], slice=(_USAGE,)) if given.has(_USAGE) else None
    rows = ToolRows.of(given)
    texts = f.list_value(*(rows[name] for name in names))
    ignored = f.coalesce(f.lower(trimmed(rows[_USAGE])) == "ignored", sa.false())
    rows = rows.adding(texts=texts, ignored=ignored)
    rows = rows.adding(present=vectors.present(rows.c.texts, names), blank=trimmed(f.array_to_string(rows.c.texts, "")))
    counted = ~rows.c.ignored & rows.c.blank.is_not(None)
    rows.refuse(
        counted & (f.len(rows.c.present) > constant(1)),
        lambda row: f"has a 1 for {len(row.present)} classes. For label sets, give {flag('--task', 'multi-label')}.",
    )
    has_strays = f.len(vectors.non_flags(rows.c.texts)) > constant(0)
    rows.refuse(
        counted & ((f.len(rows.c.present) == constant(0)) | has_strays),
        lambda row: (
            "is not one-hot. One class needs a 1 and the others a 0; or name the truth's column with "
            f"{flag('--truth')}."
        ),
    )
    defaults: dict[str, object] = {"slice": (_USAGE,)} if given.has(_USAGE) else {}
    defaults |= {"skip_unlabelled": True} if not rows.always(~rows.c.ignored) else {}
    return rows.table({"truth": when(~rows.c.ignored, f.list_extract(rows.c.present, constant(1)))}, (), **defaults)


def _submission(given: ToolTable, truths: Table) -> Table | None:
    options = given.options
    if options.prediction or options.score or roles.lookup(truths, "truth") is None:
        return None
    if roles.find(given.table, roles.PREDICTION):
        return None
    names = [column.name for column in _class_columns(given, truths)]
    has_all = len(names) > 1 and all(roles.lookup(given.table, name) for name in names)
    return given.with_columns([], score=tuple(names)) if has_all else None


def adapt(given: ToolTable) -> Table | None:
    options, table = given.options, given.table
    if table.headless or not options.shape.is_labels:
        return None
    if not given.is_truth:
        return _submission(given, given.truths) if given.truths and options.shape is Shape.LABEL else None
    return _solution(given) if options.truth is None and roles.find(table, roles.TRUTH) is None else None
