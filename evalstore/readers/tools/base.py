"""What the formats share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, InputFile, Table
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr
from evalstore.text.spelling import clean

# A format shows itself within this many bytes, and this many rows.
_START_BYTES = 1 << 16
_FIRST_ROWS = 50


def start_of(source: InputFile) -> str:
    """Enough of a file to know its format by. Whatever reads the file then reports a wrong encoding."""
    with source.path.open(encoding=source.encoding or "utf-8", errors="replace") as file:
        try:
            return file.read(_START_BYTES).removeprefix("\ufeff")
        except UnicodeError:
            return ""


def is_json_lines(source: InputFile, start: str) -> bool:
    """Whether a file that begins with an object goes on with another."""
    return source.suffix in (".jsonl", ".ndjson") or re.search(r"\}\s*\n\{", start) is not None


@dataclass(frozen=True)
class ToolTable:
    """A table that some tool may have written."""

    session: Session
    table: Table
    options: IngestOptions
    is_truth: bool = False
    # For a run, the truth that it will be matched with, where that is not in its own table.
    truths: Table | None = None

    @property
    def truth_is_elsewhere(self) -> bool:
        return not self.is_truth and (self.truths is not None or self.options.test_set is not None)

    def has(self, *names: str) -> bool:
        return set(names) <= {column.name for column in self.table.columns}

    def __getitem__(self, name: str) -> Expr:
        """A column's text, which is null throughout where there is no such column."""
        found = (column.text for column in self.table.columns if column.name == name)
        return next(found, sa.cast(sa.null(), sa.String))

    def head(self, table: Table, texts: Sequence[Expr]) -> list[list[str]]:
        """The first values of some of a table's columns, without the blank ones."""
        query = sa.select(*texts).limit(_FIRST_ROWS)
        try:
            rows = self.session.rows(query)
        except QueryError:
            # Staging says what is wrong with the file, or mends it.
            table.stage(self.session, {"text": texts[0]})
            rows = self.session.rows(query)
        return [[text for row in rows if (text := clean(row[index]))] for index in range(len(texts))]

    def first(self, text: Expr) -> list[str]:
        return self.head(self.table, [text])[0]

    def with_columns(self, columns: Sequence[Column], **defaults: Any) -> Table:
        """The table with `columns` in front, in place of any of the same names, and the options that they imply."""
        names = {column.name for column in columns}
        own = [] if self.table.headless else [column for column in self.table.named if column.name not in names]
        return replace(
            self.table,
            columns=[*columns, *own],
            headless=False,
            lines=False,
            sheet=self.table.sheet and not self.table.headless,
            defaults={**self.table.defaults, **defaults},
        )
