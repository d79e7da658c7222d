"""What every reader gives: named columns of text, and a way back from a row to its place in the file."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.db.session import QueryError, Row, Session
from evalstore.db.sql import Expr, Query, Relation, Select, f
from evalstore.errors import EvalstoreError
from evalstore.text.notes import Note
from evalstore.text.spelling import clean

# The column in which a format gives a digest of what each example asks.
CONTENT = "evalstore_content"
# And the one that lists the labels which nobody judged for an example.
UNJUDGED = "unjudged_labels"
_FIRST_ROWS = 50
_INDEX_NAMES = re.compile(r"(Unnamed: 0|__index_level_0__|\.\.\.1)?")


class Engine(Protocol):
    """Where the checks and counts of an ingest run: DuckDB, or a Spark cluster."""

    def rows(self, query: Query) -> Sequence[Row]: ...
    def first(self, query: Select) -> Row | None: ...
    def one(self, query: Query) -> Row: ...
    def stage_numbered(self, query: Query) -> Relation: ...
    def may_repeat(self, value: Expr) -> bool: ...


@dataclass(frozen=True, eq=False)
class Column:
    """`text` is null where a value is missing, and JSON where it is a list."""

    name: str
    text: Expr
    # Where the file has types, the value as a DOUBLE or as a list of them, which saves a trip through text.
    typed_number: Expr | None = None
    typed_numbers: Expr | None = None
    decimal_comma: bool = False
    # The value in the file's own type, for --query. That type is JSON where the column comes from a JSON file.
    value: Expr | None = None
    is_json: bool = False

    @property
    def number(self) -> Expr:
        if self.typed_number is not None:
            return self.typed_number
        return sa.try_cast(f.replace(self.text, ",", ".") if self.decimal_comma else self.text, sa.Double)


_PARTS = ("text", "typed_number", "typed_numbers")


def carried(columns: Sequence[Column]) -> list[sa.Label[Any]]:
    """What a query has to select for `rebuilt` to give these columns again."""
    parts = ((f"{part}{index}", getattr(column, part)) for index, column in enumerate(columns) for part in _PARTS)
    return [value.label(name) for name, value in parts if value is not None]


def rebuilt(columns: Sequence[Column], rows: Relation) -> list[Column]:
    return [
        Column(
            column.name,
            rows.c[f"text{index}"],
            rows.c.get(f"typed_number{index}"),
            rows.c.get(f"typed_numbers{index}"),
            column.decimal_comma,
        )
        for index, column in enumerate(columns)
    ]


class StatedFigure(NamedTuple):
    """A tool's own figure for the run that has these `tags`, if it gives one, and what it does unlike evalstore."""

    tool: str
    value: float | None
    causes: Sequence[str] = ()
    tags: Mapping[str, str] = {}


def row_number(place: int) -> str:
    return f"row {place + 1}"


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]
    # From a row's number, counting from 0, to words such as "line 4".
    locate: Callable[[int], str] = row_number
    # One column and no header, as in a file with a label on each line.
    headless: bool = False
    # Each row is one line of plain text, which a task may have its own way to split.
    lines: bool = False
    # From a spreadsheet or delimited text, where a row can be empty and a missing value looks like empty text.
    sheet: bool = False
    # After the engine has failed to read the file: raises an error that names the cause, or says whether to try again.
    mend: Callable[[], bool] = lambda: False
    warnings: Sequence[Note] = ()
    # The options that a tool's format implies, such as its id column.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Where the format holds several runs, the names of the columns that tell them apart.
    runs_by: Sequence[str] = ()
    # Whether the predictions say no more than which examples were right.
    graded: bool = False
    # A digest of the order of its examples, where a harness shuffled them and then numbered them.
    shuffle: str | None = None
    # A digest of it, where its rows come in no fixed order.
    unordered: str | None = None
    # Whether --records or --columns gave it its shape.
    shaped: bool = False
    # Whether it is a test set, which has a row for each example whatever layout its files had.
    stored: bool = False
    # How each of its text files ends, if that is not with a line break.
    open_ends: Sequence[str] = ()
    # What a log says of its own accuracy.
    stated: Sequence[StatedFigure] = ()
    # Lets an error show values from the first rows.
    session: Session | None = None

    def options(self, given: IngestOptions) -> IngestOptions:
        """The format's defaults, where the user has not said otherwise."""
        taken = {name for name in self.defaults if given.is_set(name)}
        taken |= {"score", "confidence"} if given.score or given.confidence else set()
        taken |= {"confidence"} if given.threshold is not None else set()
        return replace(given, **{name: value for name, value in self.defaults.items() if name not in taken})

    @cached_property
    def index(self) -> Column | None:
        """A data frame's index: an unnamed first column."""
        if self.headless:
            return None
        found = [self.columns[0], *(column for column in self.columns if column.name == "__index_level_0__")][-1]
        return found if _INDEX_NAMES.fullmatch(clean(found.name)) else None

    @cached_property
    def named(self) -> list[Column]:
        index = self.index
        return [column for column in self.columns if column is not index and clean(column.name)]

    def at(self, place: int) -> str:
        return f"{self.name}, {self.locate(place)}"

    def stage(self, engine: Engine, fields: dict[str, Any]) -> Relation:
        """Read the file, once, into a table of `fields` and `place`."""
        try:
            return engine.stage_numbered(sa.select(*(value.label(name) for name, value in fields.items())))
        except QueryError as error:
            if self.mend():
                return replace(self, mend=Table.mend).stage(engine, fields)
            raise unreadable(self.name, error) from error

    def rows(self, engine: Engine, query: Select) -> Sequence[Row]:
        """Run a query on the columns before the file has been staged."""
        try:
            return engine.rows(query)
        except QueryError:
            # Staging says what is wrong with the file, or mends it.
            self.stage(engine, {"text": self.columns[0].text})
            return engine.rows(query)

    def first_values(self, engine: Engine, *texts: Expr) -> list[list[str]]:
        """The first values of each of some columns, without the blank ones."""
        rows = self.rows(engine, sa.select(*texts).limit(_FIRST_ROWS)) if texts else []
        return [[text for row in rows if (text := clean(row[index]))] for index in range(len(texts))]


@dataclass(frozen=True)
class InputFile:
    """A file about to be read. `path` may be an unpacked copy; `name` is what the user called it."""

    session: Session
    path: Path
    name: str
    suffix: str
    options: IngestOptions
    # Whether the file is known to have only short lines and no carriage return, so that it needs no temporary copy.
    unix_lines: bool = False


def first_row(engine: Engine, rows: Relation, condition: Expr) -> Row | None:
    """The first of some staged rows that meets a condition, in the file's order."""
    return engine.first(sa.select(rows).where(condition).order_by(rows.c.place))


def unreadable(name: str, error: Exception) -> EvalstoreError:
    cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
    return EvalstoreError(f"{name} can't be read: {cause}. Check that it is whole, and of the kind that its name says.")


def no_rows(name: str) -> EvalstoreError:
    return EvalstoreError(f"{name} holds no examples. Check that the job that writes it has finished.")


def positional(relation: Any, count: int) -> Relation:
    """A table function with its columns renamed c0, c1..., so that no header ends up in SQL."""
    return relation.table_valued(*(f"c{index}" for index in range(count))).render_derived()  # type: ignore[no-any-return]


def pattern_for(path: Path) -> str:
    """DuckDB takes every path as a glob, so that r[1].csv would read r1.csv."""
    return re.sub(r"([*?[])", r"[\1]", str(path.absolute()))
