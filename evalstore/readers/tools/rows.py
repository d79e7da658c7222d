"""A table's rows, read once, for the formats that have to look at all of them before they can say what each means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import sqlalchemy as sa

from evalstore.columns.answers import with_columns
from evalstore.columns.table import Column, Table, first_row, no_rows
from evalstore.db.session import Row
from evalstore.db.sql import Expr, Relation, f
from evalstore.errors import EvalstoreError
from evalstore.readers.tools.base import ToolTable
from evalstore.text.notes import Note


def inside(text: Expr, path: str | Expr) -> Expr:
    """The text at a JSONPath such as `$.choices[0].text`, or the list of them where it has a `*`."""
    return f.json_extract_string(sa.try_cast(text, sa.JSON), path)  # type: ignore[no-any-return]


def as_text(value: Expr) -> Expr:
    return sa.cast(value, sa.String)


@dataclass(frozen=True)
class ToolRows:
    """`rows[name]` is a column of the file, and `rows.c.name` a field that `adding` has made."""

    given: ToolTable
    relation: Relation

    @classmethod
    def of(cls, given: ToolTable, **fields: Expr) -> Self:
        texts = {f"column{index}": column.text for index, column in enumerate(given.table.columns)}
        return cls(given, given.table.stage(given.session, texts | fields))

    @property
    def c(self) -> Any:
        return self.relation.c

    def __getitem__(self, name: str) -> Expr:
        index = next((index for index, column in enumerate(self.given.table.columns) if column.name == name), None)
        return as_text(sa.null()) if index is None else self.c[f"column{index}"]

    def view(self) -> ToolTable:
        """The table as it was given, over these rows."""
        columns = [
            Column(column.name, self.c[f"column{index}"], decimal_comma=column.decimal_comma)
            for index, column in enumerate(self.given.table.columns)
        ]
        return replace(self.given, table=replace(self.given.table, columns=columns, mend=Table.mend))

    def adding(self, **fields: Expr) -> Self:
        return replace(self, relation=with_columns(self.relation, **fields).subquery())

    def where(self, condition: Expr) -> Self:
        return replace(self, relation=sa.select(self.relation).where(condition).subquery())

    def one(self, *aggregates: Expr) -> Row:
        return self.given.session.one(sa.select(*aggregates).select_from(self.relation))

    def always(self, condition: Expr) -> bool:
        return bool(self.one(f.bool_and(f.coalesce(condition, sa.false())))[0])

    def refuse(self, condition: Expr, complaint: Callable[[Row], str]) -> None:
        """Stop at the first row that meets a condition."""
        if bad := first_row(self.given.session, self.relation, condition):
            raise EvalstoreError(f"{self.given.table.at(bad.place)}, {complaint(bad)}")

    def table(self, columns: Mapping[str, Expr], warnings: Sequence[Note] = (), **defaults: Any) -> Table:
        """The rows that are left, in the file's order, as `ToolTable.with_columns` gives them."""
        session, given = self.given.session, self.given.table
        own = (self.c[f"column{index}"] for index in range(len(given.columns)))
        made = (as_text(value).label(f"made{index}") for index, value in enumerate(columns.values()))
        kept = session.stage_numbered(sa.select(self.c.place.label("origin"), *own, *made).order_by(self.c.place))
        if not session.count(kept):
            raise no_rows(given.name)

        def locate(place: int) -> str:
            return given.locate(session.one(sa.select(kept.c.origin).where(kept.c.place == place)).origin)

        named = [Column(name, kept.c[f"made{index}"]) for index, name in enumerate(columns)]
        table = replace(self, relation=kept).view().with_columns(named, **defaults)
        return replace(table, locate=locate, warnings=[*given.warnings, *warnings])
