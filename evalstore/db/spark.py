"""Runs the same SQLAlchemy queries on Spark."""

import os
import re
import shutil
import uuid
import warnings
from collections import namedtuple
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql import compiler

from evalstore.db.session import Row
from evalstore.db.sql import Expr, Query, Relation, Select
from evalstore.errors import EvalstoreError

_PATIENCE = 10


class _Compiler(compiler.SQLCompiler):
    def visit_try_cast(self, element: Any, **options: Any) -> str:
        return f"TRY_CAST({self.process(element.clause, **options)} AS {self.process(element.typeclause, **options)})"


class _Types(compiler.GenericTypeCompiler):
    def visit_VARCHAR(self, type_: Any, **options: Any) -> str:
        return "STRING"


class _Preparer(compiler.IdentifierPreparer):
    def __init__(self, dialect: Any) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")


class _Dialect(DefaultDialect):
    statement_compiler = _Compiler
    type_compiler_cls = _Types
    preparer = _Preparer  # type: ignore[assignment]
    supports_native_boolean = True


class SparkEngine:
    def __init__(self, spark: Any) -> None:
        self._spark = spark
        self._views: list[str] = []

    def _frame(self, query: Query) -> Any:
        # Labels travel as parameters. Written into the SQL, Spark would substitute ${...} in them.
        compiled = query.compile(dialect=_Dialect(paramstyle="named"), compile_kwargs={"render_postcompile": True})
        return self._spark.sql(str(compiled), args=dict(compiled.params or {}))

    def _view(self, frame: Any) -> Relation:
        self._views.append(name := f"evalstore_{uuid.uuid4().hex}")
        frame.createOrReplaceTempView(name)
        return sa.table(name, *map(sa.column, frame.columns))

    def read_parquet(self, location: str) -> tuple[Relation, list[tuple[str, str]]]:
        """The files as a relation of columns c0, c1..., and each one's name and type."""
        frame = self._spark.read.parquet(re.sub(r"([*?\[\]{}\\])", r"\\\1", location))
        schema = [(field.name, field.dataType.simpleString().upper()) for field in frame.schema.fields]
        return self._view(frame.toDF(*(f"c{index}" for index in range(len(schema))))), schema

    def rows(self, query: Query) -> Sequence[Row]:
        frame = self._frame(query)
        # Spark's own rows hide a column named like one of their methods, such as `count`.
        make: Any = namedtuple
        record = make("Record", frame.columns, rename=True)
        return [record(*row) for row in frame.collect()]

    def first(self, query: Select) -> Row | None:
        return next(iter(self.rows(query.limit(1))), None)

    def one(self, query: Query) -> Row:
        return self.rows(query)[0]

    def stage_numbered(self, query: Query) -> Relation:
        """Nothing is copied: each query reads the Parquet columns that it needs. `place` is unique but has gaps."""
        return self._view(self._frame(query).selectExpr("monotonically_increasing_id() AS place", "*"))

    def may_repeat(self, value: Expr) -> bool:
        return True

    def drop_views(self) -> None:
        for name in self._views:
            self._spark.catalog.dropTempView(name)


def _require_server(url: str) -> None:
    """Spark's own client would go on retrying, without a word, for ten minutes."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    builder = DefaultChannelBuilder(url)
    with builder.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(timeout=_PATIENCE)
        except grpc.FutureTimeoutError:
            raise EvalstoreError(
                f"No Spark Connect server answered at {builder.endpoint} within {_PATIENCE} s. Check the URL."
            ) from None


@contextmanager
def connect(url: str) -> Iterator[SparkEngine]:
    """`url` is a master URL, or sc:// for Spark Connect. A session that the caller has running is left running."""
    try:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError:
        raise EvalstoreError(
            "--spark needs pyspark. Install evalstore with its extra: pip install '.[spark]'"
        ) from None
    remote = url.startswith("sc://")
    if not (remote or os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise EvalstoreError("--spark needs Java 17 or later, and there is none. Install a JDK, or set JAVA_HOME.")
    builder = SparkSession.builder.remote(url) if remote else SparkSession.builder.master(url).appName("evalstore")
    if url.startswith("local"):
        for key in ("spark.driver.bindAddress", "spark.driver.host"):
            builder = builder.config(key, "127.0.0.1")
        builder = builder.config("spark.ui.enabled", "false").config("spark.sql.shuffle.partitions", "8")
    if not remote:
        builder = builder.config("spark.ui.showConsoleProgress", "false").config("spark.log.level", "OFF")
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # No data frame is made here.
    try:
        if remote:
            _require_server(url)
        borrowed = SparkSession.getActiveSession() is not None
        spark = builder.getOrCreate()
        cluster = SparkEngine(spark)
        try:
            yield cluster
        finally:
            with suppress(PySparkException, Py4JError):
                cluster.drop_views() if borrowed else spark.stop()
    except (PySparkException, Py4JError) as error:
        message = str(error).partition("JVM stacktrace")[0]
        lines = [line.strip(": ") for line in message.splitlines() if line.strip() and not line.startswith("\t")]
        raise EvalstoreError(
            f"Spark stopped: {' '.join(lines[:2])[:400]} Check the URL, and that the cluster can read the "
            "files as Parquet."
        ) from error
