"""Parquet that stays where it lies, read by Spark."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalstore.db.spark import SparkEngine, connect
from evalstore.errors import EvalstoreError
from evalstore.options.ingest import IngestOptions
from evalstore.readers.formats.typed import typed_column
from evalstore.readers.sources import Opened, is_path
from evalstore.readers.table import Table
from evalstore.text.wording import quoted

_NOT_ON_A_CLUSTER = ["records", "columns", "query", "name_from", "at_from", "tag_from"]
_NOT_ON_A_CLUSTER += ["extract", "map", "find_label", "ignore_label"]


def _open(cluster: SparkEngine, source: Any) -> Opened:
    if not is_path(source):
        raise EvalstoreError("--spark reads Parquet from a path or a URL, not a data frame.")
    name = os.fspath(source)
    # A path that isn't on this machine is the cluster's to find.
    location = str(Path(name).absolute()) if Path(name).exists() else name
    relation, schema = cluster.read_parquet(location)
    columns = [
        typed_column(column, relation.c[index], kind)
        for index, (column, kind) in enumerate(schema)
        if not kind.startswith(("ARRAY", "STRUCT", "MAP", "BINARY")) and column != "__index_level_0__"
    ]
    if not columns:
        raise EvalstoreError(f"{quoted(name)} has no column of text or numbers.")
    return Opened(Table(name, columns, lambda place: "one of its rows"), location)


@contextmanager
def open_on_spark(source: Any, options: IngestOptions) -> Iterator[tuple[SparkEngine, Opened, Opened | None]]:
    for option in ("score", "confidence", "keep", "cluster", "repeat", "measure", "classes", "encoding", "sheet"):
        if getattr(options, option) or options.threshold is not None:
            name = option if getattr(options, option) else "threshold"
            raise EvalstoreError(
                f"{options.flag(name)} can't be used with --spark, which brings back only counts of labels."
            )
    for name in _NOT_ON_A_CLUSTER:
        if options.is_set(name):
            raise EvalstoreError(f"{options.flag(name)} can't be used with --spark. Do that step in Spark first.")
    assert options.spark is not None
    with connect(options.spark) as cluster:
        yield (
            cluster,
            _open(cluster, source),
            None if options.truth_file is None else _open(cluster, options.truth_file),
        )
