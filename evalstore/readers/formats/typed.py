"""Columns that have types: Parquet, and whatever DuckDB reads from memory."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.columns.paths import scalar
from evalstore.columns.table import Column, InputFile, Table, pattern_for, positional, unreadable
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr, constant, double, f, raw, text_literal, when
from evalstore.readers import wide

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "INT", "BIGINT", "HUGEINT")


def typed_column(name: str, value: Expr, kind: str) -> Column:
    """`kind` is the engine's name for the type. A whole float is spelled as an integer, and NaN is missing."""
    return replace(_spelled(name, value, kind), value=value)


class _Named(sa.types.UserDefinedType[Any]):
    """A type as DuckDB itself spelled it."""

    cache_ok = True

    def __init__(self, spelled: str) -> None:
        self.spelled = spelled

    def get_col_spec(self, **options: Any) -> str:
        return self.spelled.replace("%", "%%")


def _as_printed(value: Expr, kind: str) -> Expr:
    """A list or struct whose single-precision numbers are the doubles that they print as, so 0.7 stays 0.7."""
    parts = re.split(r"""("(?:[^"]|"")*"|'(?:[^']|'')*')""", kind)
    for step in ("VARCHAR", "DOUBLE"):
        spelled = "".join(p if n % 2 else re.sub(r"(?<![^ ])FLOAT(?=[\[,)])", step, p) for n, p in enumerate(parts))
        value = value if spelled == kind else sa.cast(value, _Named(spelled))
    return value


def _spelled(name: str, value: Expr, kind: str) -> Column:
    if kind == "JSON":
        return Column(name, scalar(value))
    text: Expr = sa.cast(value, sa.String)
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        # Widened directly, a single-precision 0.7 is 0.69999999, which no longer reaches a threshold of 0.7.
        printed = _as_printed(value, kind)
        numbers = sa.cast(printed, sa.ARRAY(sa.Double)) if re.fullmatch(r"(DOUBLE|FLOAT)\[\d*\]", kind) else None
        return Column(name, sa.cast(f.to_json(printed), sa.String), typed_numbers=numbers)
    if kind in ("DOUBLE", "FLOAT") or kind.startswith("DECIMAL"):
        whole = when(f.abs(value) < constant(1e18), value == f.round(value))
        spelled = sa.case(
            (f.isnan(value), None), (whole, sa.cast(sa.cast(value, sa.BigInteger), sa.String)), else_=text
        )
        return Column(name, spelled, value if kind == "DOUBLE" else None)
    if kind == "BLOB":
        return Column(name, f.decode(value))
    return Column(name, text, double(value) if kind.removeprefix("U") in _INTEGERS else None)


def _describe(session: Session, relation: str) -> list[tuple[str, str]]:
    with session.driver() as driver:
        return [(row[0], row[1]) for row in driver.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()]


def registered(session: Session, data: Any) -> tuple[list[Expr], list[tuple[str, str]]]:
    """The columns of data in memory, and the name and type of each."""
    view = session.register(data)
    found = _describe(session, view)
    return list(positional(f.query_table(raw(text_literal(view))), len(found)).c), found


def registered_columns(session: Session, data: Any, names: Sequence[str] | None = None) -> list[Column]:
    values, found = registered(session, data)
    return [
        typed_column(name if names is None else names[index], values[index], kind)
        for index, (name, kind) in enumerate(found)
    ]


def _names_in(session: Session, pattern: str) -> list[str]:
    """The columns' own names. DuckDB would rename the second of `Label` and `label`, and take both for the first."""
    schema = f.parquet_schema(pattern).table_valued("name", "num_children")
    names, nested = [], 0
    for name, children in session.rows(sa.select(schema))[1:]:
        names += [] if nested else [name]
        nested = max(nested - 1, 0) + (children or 0)
    return names


def parquet_columns(
    session: Session, path: Path, names: Sequence[str] | None = None, options: IngestOptions | None = None
) -> list[Column]:
    pattern, settings = pattern_for(path), "hive_partitioning = false"
    found = _describe(session, f"read_parquet({text_literal(pattern)}, {settings})")
    values = positional(f.read_parquet(pattern, raw(settings)), len(found)).c
    names = names or _names_in(session, pattern)
    return [typed_column(names[place], values[place], found[place][1]) for place in wide.needed(names, options)]


def read_parquet(source: InputFile) -> Table:
    try:
        return Table(source.name, parquet_columns(source.session, source.path, options=source.options))
    except QueryError as error:
        raise unreadable(source.name, error) from error
