"""Files with no header, whose columns --columns names."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import paths, roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, InputFile, Table, first_row
from evalstore.db.session import Session
from evalstore.db.sql import constant, f
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.wording import plural, quoted, quoted_listing

# Names of columns that are labels too.
_ALSO_LABELS = {"gold", "target", "actual", "topic", "user", "document", "item"}


class Misfit(EvalstoreError):
    """--columns doesn't describe this file."""


def names_for_side(options: IngestOptions, *, as_truth: bool) -> tuple[str, ...]:
    """--columns serves both a run and its truth file, so a column of labels is renamed for the file being read."""
    plain = [roles.plain_name(name) for name in options.columns]
    own, given, other = (
        (roles.TRUTH, options.truth, roles.PREDICTION.names())
        if as_truth
        else (roles.PREDICTION, options.prediction, roles.TRUTH.names())
    )
    if given or options.shape is Shape.RANKING or set(plain) & set(own.names()):
        return options.columns
    return tuple(own.what if key in other else name for name, key in zip(options.columns, plain, strict=True))


def _has_header(name: str, columns: Sequence[str]) -> Misfit:
    return Misfit(f"{name} names its own columns: {quoted_listing(columns, 8)}. Leave out {flag('--columns')}.")


def check_fit(source: InputFile, rows: Sequence[Sequence[str]], names: Sequence[str]) -> None:
    """`rows` are the file's first ones that hold anything."""
    known = roles.header_names(source.options).union(map(roles.plain_name, names))
    for number, row in enumerate(rows):
        found = [
            roles.plain_name(cell)
            for index, cell in enumerate(row)
            if roles.plain_name(cell) in known
            and not any(cell in other[index : index + 1] for other in rows[number + 1 :])
        ]
        # Further down, a header is below a title, which is narrower.
        if set(found) - _ALSO_LABELS and (number == 0 or (len(found) > 1 and not any(map(all, rows[:number])))):
            raise _has_header(source.name, row)
    widths = [len(row) for row in rows]
    if widths.count(len(names)) * 2 <= len(widths):
        row = next(row for row in rows if len(row) != len(names))
        raise Misfit(
            f"{flag('--columns')} has {plural(len(names), 'name')}, but {source.name} has "
            f"{plural(len(row), 'column')}: {quoted_listing(row, 8)}. Give a name for each, with commas between them."
        )


def with_names(session: Session, table: Table, names: Sequence[str]) -> Table:
    """A table of bare values, or of lists with a place for each name."""
    if not table.headless:
        raise _has_header(table.name, [column.name for column in table.named])
    (column,) = table.columns
    if len(names) == 1:
        return replace(table, columns=[replace(column, name=names[0])], headless=False)
    rows = table.stage(session, {"row": column.text})
    items = paths.value_at(rows.c.row)
    if bad := first_row(session, rows, f.json_array_length(items).is_distinct_from(constant(len(names)))):
        raise (EvalstoreError if bad.place else Misfit)(
            f"{table.at(bad.place)}, has {quoted(bad.row)}, but {flag('--columns')} has {plural(len(names), 'name')}. "
            "Each row needs a value for each name."
        )
    cells = sa.select(f.json_extract(items, "$[*]").label("cells")).subquery().c.cells
    values = [f.list_extract(cells, constant(index)) for index in range(1, len(names) + 1)]
    columns = [Column(name, paths.scalar(value)) for name, value in zip(names, values, strict=True)]
    return replace(table, columns=columns, headless=False)
