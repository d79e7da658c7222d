"""Parquet that stays where it lies, read by Spark."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, Table, no_rows
from evalstore.db.sql import Expr, constant, f, raw, when
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import lakehouse
from evalstore.readers.formats.typed import typed_column
from evalstore.readers.sources import Opened, is_path
from evalstore.spark.engine import SparkEngine, connect
from evalstore.text.flags import flag
from evalstore.text.wording import quoted

_NEED_ROWS = ("confidence", "keep", "repeat", "measure", "test_set", "partial")
_RESHAPE = ["classes", "encoding", "sheet", "records", "columns", "query", "name_from", "at_from", "tag_from"]
_RESHAPE += ["extract", "map", "map_prediction", "find_label", "ignore_label"]


def _in_utc(moment: Expr) -> Expr:
    """Spark spells a moment in the session's time zone, which is not ours to set."""
    seconds = sa.cast(f.unix_micros(moment), sa.Numeric(18, 0)) * raw("0.000001")
    return raw("TIMESTAMP_NTZ '1970-01-01'").op("+")(f.make_dt_interval(*[constant(0)] * 3, seconds))


def _entry(name: str, value: Expr, kind: str, index: int) -> Column | None:
    """One number of an array, or of a vector such as the `probability` that Spark ML writes."""
    if kind == "VECTOR":
        parts = f.from_json(f.to_json(f.named_struct(raw("'v'"), value)), "v STRUCT<type: INT, values: ARRAY<DOUBLE>>")
        dense, values = (parts.op(".", precedence=100)(raw(f"v.{part}")) for part in ("type", "values"))
        value, kind = when(dense == constant(1), values), "ARRAY<DOUBLE>"
    if kind not in ("ARRAY<DOUBLE>", "ARRAY<FLOAT>"):
        return None
    return typed_column(f"{name}.{index}", f.list_extract(value, constant(index + 1)), kind[6:-1])


def _current_files(cluster: SparkEngine, location: str) -> list[str]:
    """Those of a Delta table. A plain folder has no such list."""
    if Path(location).is_dir() and not lakehouse.is_delta(Path(location)):
        lakehouse.refuse_others(Path(location))
    if Path(location).exists():
        found = [(location, "Delta")] if lakehouse.is_delta(Path(location)) else []
    else:
        places = itertools.product(lakehouse.tables_around(location), lakehouse.MARKS)
        found = [(table, kind) for table, kind in places if cluster.exists(table, lakehouse.MARKS[kind])]
    for table, kind in found:
        if kind != "Delta":
            raise lakehouse.not_read(table, kind)
        if table.rstrip("/") != location.rstrip("/"):
            raise lakehouse.only_a_part(location, table)
        if not (files := lakehouse.DeltaTable(location).plain_files()):
            raise no_rows(location)
        return files
    return []


def _open(cluster: SparkEngine, source: Any, scores: Sequence[str] = ()) -> Opened:
    if not is_path(source):
        raise EvalstoreError(f"{flag('--spark')} reads Parquet from a path or a URL, not a data frame.")
    name = os.fspath(source)
    # A path that isn't on this machine is the cluster's to find.
    location = str(Path(name).absolute()) if Path(name).exists() else name
    relation, schema = cluster.read_parquet(location, _current_files(cluster, location))
    columns = []
    for (column, kind), value in zip(schema, relation.c, strict=False):
        if kind == "TIMESTAMP":
            columns.append(Column(column, f.concat(sa.cast(_in_utc(value), sa.String), "+00")))
        elif not kind.startswith(("ARRAY", "STRUCT", "MAP", "BINARY", "VECTOR")) and column != "__index_level_0__":
            columns.append(typed_column(column, value, kind))
        elif column in scores:
            raise EvalstoreError(
                f"On Spark, {flag('--score')} takes one number for each example, and {quoted(column)} holds several. "
                f"Name the positive class's place in it, as in {flag('--score', column + '.1')}."
            )
        for score in scores:
            place = re.fullmatch(rf"{re.escape(column)}\.(\d{{1,6}})", score)
            if place and (entry := _entry(column, value, kind, int(place[1]))):
                columns.append(entry)
    if not columns:
        raise EvalstoreError(f"{quoted(name)} has no column of text or numbers.")
    return Opened(Table(name, columns, lambda place: "one of its rows"), location)


def check_options(options: IngestOptions) -> None:
    for name in options.declared():
        if name in _NEED_ROWS and options.is_set(name):
            raise EvalstoreError(
                f"{options.flag(name)} can't be used with {flag('--spark')}, which brings back only counts."
            )
        if name in _RESHAPE and options.is_set(name):
            raise EvalstoreError(
                f"{options.flag(name)} can't be used with {flag('--spark')}. Do that step in Spark first."
            )
    if len(options.score) > 1 or any(name.endswith("*") for name in options.score):
        raise EvalstoreError(
            f"With {flag('--spark')}, {flag('--score')} names one column: the score of the positive class."
        )


def open_both(cluster: SparkEngine, source: Any, options: IngestOptions) -> tuple[Opened, Opened | None]:
    """A run's files, and those of its truth."""
    truth = options.truth_file
    return _open(cluster, source, options.score), None if truth is None else _open(cluster, truth)


@contextmanager
def open_on_spark(source: Any, options: IngestOptions) -> Iterator[tuple[SparkEngine, Opened, Opened | None]]:
    check_options(options)
    assert options.spark is not None
    with connect(options.spark) as cluster:
        yield cluster, *open_both(cluster, source, options)
