"""Several rows that make one example, as a query's items or a sentence's tokens do."""

from collections.abc import Callable, Mapping

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, Table
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, f
from evalstore.errors import EvalstoreError
from evalstore.text.wording import quoted


class Folding:
    """A table's weights, slices and kept columns come along, with the value of each example's first row."""

    def __init__(self, session: Session, table: Table, options: IngestOptions, unit: str) -> None:
        self.session, self.table, self.unit = session, table, unit
        self.constant = [options.weight, options.count, options.cluster, *options.slice, *options.measure]
        wanted = [*self.constant, *options.keep]
        self.carried = {name: found for name in wanted if name and (found := roles.lookup(table, name))}

    @property
    def fields(self) -> dict[str, Expr]:
        """What the rows must have been staged with."""
        return {f"carried{index}": column.text for index, column in enumerate(self.carried.values())}

    def fold(
        self, rows: Relation, key: Expr, columns: Mapping[str, Expr], locate: Callable[[int, str], str] | None = None
    ) -> Table:
        """`columns` are aggregates over the rows of one `key`. `locate` gets an example's place and its first line."""
        session, table, first = self.session, self.table, f.min(rows.c.place).label("line")
        folded = dict(columns)
        for name, field in zip(self.carried, self.fields, strict=True):
            value = rows.c[field]
            mixed = sa.select(first).group_by(key).having(f.min(value) != f.max(value)).order_by(first)
            if name in self.constant and (bad := session.first(mixed)):
                raise EvalstoreError(
                    f"{table.at(bad.line)}: {quoted(name)} varies within the {self.unit}. A {self.unit} is one "
                    "example, so it has one weight and is in one slice."
                )
            folded.setdefault(name, f.arg_min(value, rows.c.place))
        values = (value.label(f"value{index}") for index, value in enumerate(folded.values()))
        found = session.stage_numbered(sa.select(first, *values).group_by(key).order_by(first))

        def where(place: int) -> str:
            line = table.locate(session.one(sa.select(found.c.line).where(found.c.place == place)).line)
            return locate(place, line) if locate else line

        commas = {name: column.decimal_comma for name, column in self.carried.items()}
        named = [
            Column(name, found.c[f"value{n}"], decimal_comma=commas.get(name, False)) for n, name in enumerate(folded)
        ]
        return Table(table.name, named, where, warnings=table.warnings, open_ends=table.open_ends)
