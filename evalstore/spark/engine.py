"""Runs the same SQLAlchemy queries on Spark."""

import re
import uuid
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Query, Relation, Select, f
from evalstore.errors import EvalstoreError
from evalstore.spark import cells
from evalstore.spark.dialect import SparkDialect
from evalstore.spark.sessions import first_lines, spark_session
from evalstore.text.wording import quoted

# Each takes a job of its own, to read its schema.
_MOST_PARTS_OPENED = 50


class MissingSourceError(EvalstoreError):
    """The cluster finds nothing at a path."""

    def __init__(self, location: str) -> None:
        super().__init__(f"Spark finds nothing at {location}. Check the path.")
        self.location = location


def _pattern_for(location: str) -> str:
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", location)


class SparkEngine:
    def __init__(self, spark: Any) -> None:
        self._spark = spark
        self._views: list[str] = []
        # For each view of several files: what checks that they all have the columns that a query reads.
        self._part_checks: dict[Relation, Callable[[Sequence[str]], None]] = {}

    def _frame(self, query: Query) -> Any:
        # Labels travel as parameters. Written into the SQL, Spark would substitute ${...} in them.
        compiled = query.compile(dialect=SparkDialect(paramstyle="named"), compile_kwargs={"render_postcompile": True})
        return self._spark.sql(str(compiled), args=dict(compiled.params or {}))

    def _view(self, frame: Any) -> Relation:
        self._views.append(name := f"evalstore_{uuid.uuid4().hex}")
        frame.createOrReplaceTempView(name)
        return sa.table(name, *map(sa.column, frame.columns))

    def exists(self, location: str, pattern: str) -> bool:
        """Whether the cluster finds anything that matches a pattern in a folder."""
        try:
            self._spark.read.format("binaryFile").load(f"{_pattern_for(location)}/{pattern}").inputFiles()
        except Exception as error:
            if re.search("PATH_NOT_FOUND|[Nn]ot a directory", str(error)):
                return False
            raise
        return True

    def _parquet(self, reader: Any, location: str, files: Sequence[str]) -> Any:
        reader = reader.option("basePath", location) if files else reader
        return reader.parquet(*map(_pattern_for, files or [location]))

    def _merged(self, location: str, files: Sequence[str]) -> Any:
        """Without being asked, Spark would read every part by the first one's schema."""
        try:
            return self._parquet(self._spark.read.option("mergeSchema", "true"), location, files)
        except Exception as error:
            if "PATH_NOT_FOUND" in str(error):
                raise MissingSourceError(location) from error
            if re.search("CANNOT_MERGE|Failed (to )?merg", str(error)):
                types = re.search(r"incompatible data types (.+?)\.", str(error))
                raise EvalstoreError(
                    f"The parts of {location} give one column different types "
                    f"({types[1] if types else first_lines(error)}). "
                    "Write them with one schema."
                ) from error
            raise

    def _columns_in(self, file: str) -> set[str]:
        return {name.casefold() for name in self._spark.read.parquet(_pattern_for(unquote(file))).columns}

    def read_parquet(self, location: str, only: Sequence[str] = ()) -> tuple[Relation, list[tuple[str, str]]]:
        """A folder's files, or `only` some, as a relation of columns c0, c1..., and each one's name and type."""
        from pyspark.sql.types import StringType, StructField, StructType

        frame = self._merged(location, only)
        files, fields = frame.inputFiles(), frame.schema.fields
        keys = {unquote(unquote(key)).casefold() for file in files[:1] for key in re.findall("/([^/=]+)=", file)}
        folders = keys and keys - self._columns_in(files[0])
        if folders:
            # Spark guesses the type of a folder named key=007, and would make it 7.
            fields = [StructField(it.name, StringType()) if it.name.casefold() in folders else it for it in fields]
            frame = self._parquet(self._spark.read.schema(StructType(fields)), location, only)
        names = {f"c{index}": field.name for index, field in enumerate(fields)}
        renamed = (f"`{name.replace('`', '``')}` AS {alias}" for alias, name in names.items())
        view = self._view(frame.selectExpr(*renamed, "_metadata.file_path AS part"))
        if len(files) > 1:
            stored = {alias: name for alias, name in names.items() if name.casefold() not in folders}
            self._part_checks[view] = lambda used: self._check_parts(view, {c: stored[c] for c in used if c in stored})
        return view, [(field.name, field.dataType.simpleString().upper()) for field in fields]

    def _check_parts(self, view: Relation, names: dict[str, str]) -> None:
        """A column that a part lacks is read as empty, which would pass for examples with no answer."""
        counts = [f.count(view.c[alias]) for alias in names]
        if not counts:
            return
        query = sa.select(view.c.part).group_by(view.c.part).having(sa.or_(*(count == 0 for count in counts)))
        for (file,) in self.rows(query.order_by(view.c.part).limit(_MOST_PARTS_OPENED)):
            present = self._columns_in(file)
            if lacking := next((name for name in names.values() if name.casefold() not in present), None):
                raise EvalstoreError(
                    f"{unquote(file)} lacks the column {quoted(lacking)}, which other parts have. "
                    "The parts of one run need the same columns."
                )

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
        columns = {found for found in visitors.iterate(query) if isinstance(found, sa.ColumnClause)}
        for view, check in self._part_checks.items():
            check(sorted(column.name for column in columns if column.table is view))
        return self._view(self._frame(query).selectExpr("monotonically_increasing_id() AS place", "*"))

    def merged(self, session: Session, rows: Relation, keys: Sequence[str], mark: Expr, name: str) -> cells.Tally:
        return cells.tally(session, self, rows, keys, mark, name)

    def may_repeat(self, value: Expr) -> bool:
        return True

    def drop_views(self) -> None:
        for name in self._views:
            self._spark.catalog.dropTempView(name)


@contextmanager
def connect(url: str) -> Iterator[SparkEngine]:
    with spark_session(url) as spark:
        cluster = SparkEngine(spark)
        try:
            yield cluster
        finally:
            with suppress(Exception):  # The error that ended the work, such as a lost connection, says more.
                cluster.drop_views()
