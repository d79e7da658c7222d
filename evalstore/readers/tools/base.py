"""What the formats share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, InputFile, Table
from evalstore.db.session import Session
from evalstore.db.sql import Expr
from evalstore.errors import EvalstoreError
from evalstore.readers.formats.text import opened

# A format shows itself within this many characters.
_START_LENGTH = 1 << 16


def start_of(source: InputFile) -> str:
    """Enough of a file to know its format by. Whatever reads the file then reports a wrong encoding."""
    try:
        with opened(source, errors="replace") as file:
            return file.read(_START_LENGTH)
    except EvalstoreError:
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

    def first(self, text: Expr) -> list[str]:
        """A column's first values, without the blank ones."""
        return self.table.first_values(self.session, text)[0]

    def without(self, *names: str) -> Self:
        """Leaves out bulky columns, unless an option names them or a path into them."""
        unused = set(names) - {name.partition(".")[0] for name in self.options.named_columns}
        columns = [column for column in self.table.columns if column.name not in unused]
        return replace(self, table=replace(self.table, columns=columns))

    def with_columns(self, columns: Sequence[Column], **defaults: Any) -> Table:
        """The table with `columns` in front, in place of any of the same names, and the options that they imply."""
        names = {column.name for column in columns}
        own = [] if self.table.headless else [column for column in self.table.named if column.name not in names]
        return replace(
            self.table,
            columns=[*filter(None, [self.table.index]), *columns, *own],
            headless=False,
            lines=False,
            sheet=self.table.sheet and not self.table.headless,
            defaults={**self.table.defaults, **defaults},
        )
