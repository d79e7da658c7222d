"""A private in-memory DuckDB, in which one operation stages its work and to which the store is attached."""

import itertools
import json
import logging
import re
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb
import sqlalchemy as sa

from evalstore.db import dialect
from evalstore.db.instances import private_connection
from evalstore.db.sql import Expr, Query, Relation, Select, constant, f, hashed, text_literal
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import quoted

Row = sa.Row[*tuple[Any, ...]]
T = TypeVar("T")

_SMALL_BYTES = 2**18


class QueryError(EvalstoreError):
    """The engine refused a query. Callers that know the cause give a better message."""


def _translate(error: BaseException) -> BaseException:
    if isinstance(error, duckdb.InterruptException) or "Query interrupted" in str(error):
        return KeyboardInterrupt()
    cause = str(error).strip().split("\n\n")[0]
    if isinstance(error, duckdb.OutOfMemoryException):
        return EvalstoreError(
            f"{cause.splitlines()[0]} Raise {flag('--memory-limit')}, or free space in the temporary folder."
        )
    if re.search("No space left|File too large|quota exceeded|could not write all bytes", cause, re.IGNORECASE):
        return EvalstoreError(f"The disk is full, so nothing was stored. Free some space and try again. ({cause})")
    return QueryError(cause)


class Session:
    def __init__(self, driver: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self._driver = driver
        self.connection = dialect.connect(driver)
        self.scratch = scratch
        self._numbers = itertools.count()
        self._warned: set[Note] = set()
        self._made: dict[Hashable, Any] = {}
        # False where the per-run tables show something other than the store's present state.
        self.caching = True
        self.in_transaction = False
        # Summaries that were worked out while reading. They are stored before the lock is let go, or never.
        self.to_keep: list[tuple[sa.Table, Relation]] = []

    def expect_bytes(self, size: float) -> None:
        """Say how much there is to read. Handing a little work to other threads takes longer than doing it."""
        self.run("SET threads = 1" if size < _SMALL_BYTES else "RESET threads")

    def warn_once(self, note: Note) -> None:
        if note not in self._warned:
            self._warned.add(note)
            logging.getLogger("evalstore").warning("%s", note, extra={"code": note.code})

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave the first time that this session asked for `key`, such as a temporary table."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    def shadow(self, *tables: sa.Table) -> None:
        """Hide the store's tables behind temporary copies, which this session may change.

        It then stores none of the summaries that it works out, and uses no cache that an earlier one kept.
        """
        self.caching = False
        for table in tables:
            self.once(table, partial(self.run, f"CREATE TEMP TABLE {table.name} AS SELECT * FROM store.{table.name}"))

    def keep(self, table: sa.Table, rows: Relation) -> None:
        """Offer rows for a table of summaries. They may read temporary tables only, and may be offered twice."""
        if self.caching:
            self.to_keep.append((table, rows))

    @contextmanager
    def driver(self) -> Iterator[Any]:
        """DuckDB's own connection, with its errors turned into ours."""
        try:
            yield self._driver
        except sa.exc.DBAPIError as error:
            raise _translate(error.orig or error) from error
        except (duckdb.Error, RuntimeError) as error:
            raise _translate(error) from error

    def run(self, statement: str | sa.Executable) -> None:
        with self.driver() as driver:
            if isinstance(statement, str):
                driver.execute(statement)
            else:
                self.connection.execute(statement)

    def _run_around(self, before: str, query: Query, after: str = "") -> None:
        with self.driver():
            self.connection.execute(query, execution_options={dialect.INSIDE: (before, after)})

    def rows(self, query: Query, parameters: Mapping[str, Any] | None = None) -> Sequence[Row]:
        with self.driver():
            return self.connection.execute(query, parameters).all()

    def first(self, query: Select) -> Row | None:
        return next(iter(self.rows(query.limit(1))), None)

    def one(self, query: Query) -> Row:
        (row,) = self.rows(query)
        return row

    def count(self, relation: Relation) -> int:
        return int(self.one(sa.select(f.count()).select_from(relation))[0])

    def arrays(self, query: Query) -> dict[str, Any]:
        """The result as NumPy columns."""
        with self.driver():
            return dict(self.connection.execute(query).cursor.fetchnumpy())

    def _name(self) -> str:
        return f"work_{next(self._numbers)}"

    def scratch_file(self) -> Path:
        return self.scratch / self._name()

    def stage(self, query: Query) -> sa.TableClause:
        """Run `query` into a temporary table, in its order."""
        name = self._name()
        self._run_around(f"CREATE TEMP TABLE {name} AS", query)
        return sa.table(name, *map(sa.column, query.selected_columns.keys()))

    def stage_numbered(self, query: Query) -> Relation:
        """As `stage`, with each row's number from 0 as `place`."""
        table = self.stage(query)
        place: Expr = sa.literal_column("rowid")
        if self.in_transaction:  # There, DuckDB counts new rows from a very large number.
            place -= constant((self.first(sa.select(place).select_from(table)) or [0])[0])
        return sa.select(place.label("place"), *table.c).subquery()

    def drop(self, table: sa.TableClause) -> None:
        self.run(f"DROP TABLE {table.name}")

    def upload(self, rows: Iterable[Sequence[Any]], **types: str) -> sa.TableClause:
        """Python rows as a temporary table. One text of JSON is parsed far faster than a list of values."""
        records = json.dumps([dict(zip(types, row, strict=True)) for row in rows], default=str)
        record = sa.select(f.unnest(f.from_json(records, json.dumps([types]))).label("record")).subquery()
        return self.stage(sa.select(*(f.struct_extract(record.c.record, name).label(name) for name in types)))

    def register(self, data: Any) -> str:
        """Let queries read a data frame, an Arrow stream or a dict of NumPy arrays in place. Returns its name."""
        name = self._name()
        with self.driver() as driver:
            driver.register(name, data)
        return name

    @contextmanager
    def borrowing(self, columns: Mapping[str, Any], name: str) -> Iterator[None]:
        """Let queries read NumPy columns as the table `name` for a moment."""
        with self.driver() as driver:
            driver.register(name, dict(columns))
        try:
            yield
        finally:
            with self.driver() as driver:
                driver.unregister(name)

    def insert(self, table: sa.TableClause, query: Query) -> None:
        self._run_around(f"INSERT INTO {table.name} BY NAME", query)

    def insert_row(self, table: sa.Table, **values: Any) -> None:
        self.run(sa.insert(table).values(values))

    def copy_to(self, query: Query, path: Path, options: str, names: Sequence[str]) -> None:
        """Write a query's result to a file, under the column names `names`."""
        aliases = ", ".join(names)
        self._run_around("COPY (SELECT * FROM", query, f"AS result({aliases})) TO {text_literal(path)} ({options})")

    def may_repeat(self, value: Expr) -> bool:
        """False where no text occurs twice."""
        # Ids mostly come in order, as 9, 10, 11 do by length and then by text, and that alone shows them distinct.
        steps = sa.select(value.label("text"), f.lag(value).over().label("previous")).subquery()
        length, before = (f.strlen(text) for text in steps.c)
        falls = sa.or_(length < before, sa.and_(length == before, steps.c.text <= steps.c.previous))
        if not self.first(sa.select(steps.c.text).where(falls)):
            return False
        # Sorting hashes is quicker than grouping text, and spills well.
        ordered = sa.select(hashed(value).label("hash")).order_by("hash").subquery()
        pairs = sa.select(ordered.c.hash, f.lag(ordered.c.hash).over().label("previous")).subquery()
        return bool(self.one(sa.select(f.count()).where(pairs.c.hash == pairs.c.previous))[0])


@contextmanager
def open_session(
    memory_limit: str | None = None, *, own_engine: bool = False, small: bool = False
) -> Iterator[Session]:
    """A user's SQL gets its `own_engine`, so that nothing that it does can reach a later operation.

    A `small` session begins on one thread, until `expect_bytes` says otherwise.
    """
    with (
        tempfile.TemporaryDirectory(prefix="evalstore-", ignore_cleanup_errors=True) as scratch,
        private_connection(reuse=not own_engine) as driver,
    ):
        session = Session(driver, Path(scratch))
        with session.connection:
            session.run(f"SET temp_directory = {text_literal(Path(scratch, 'spill'))}")
            session.run("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            session.expect_bytes(0 if small else _SMALL_BYTES)
            if memory_limit is None:
                session.run("RESET memory_limit")
            else:
                try:
                    session.run(f"SET memory_limit = {text_literal(memory_limit)}")
                except QueryError:
                    raise EvalstoreError(
                        f"{flag('--memory-limit')} {quoted(memory_limit)} is no size. Write 500MB or 2GB."
                    ) from None
            yield session
