"""SQLAlchemy on a DuckDB connection that we open ourselves, with every value written into the SQL.

DuckDB plans a statement with parameters twice, and imports pandas to bind its first one, which takes longer than
most commands do. So values are escaped here, in one place, as psycopg2 does for PostgreSQL.
"""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import duckdb
import sqlalchemy as sa
from duckdb_sqlalchemy import Dialect, DuckDBCompiler
from sqlalchemy.dialects.postgresql.base import PGIdentifierPreparer
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.sql.visitors import InternalTraversal
from sqlalchemy.util import LRUCache

from evalstore.db.sql import Query, identifier, text_literal


class _Verbatim(str):
    """SQL that we wrote, passed as a parameter."""


def verbatim(sql: str) -> sa.BindParameter[str]:
    """A piece of a statement that can differ without the statement being compiled again."""
    return sa.literal(_Verbatim(sql), sa.types.NullType())


class TempTable(sa.TableClause):
    """A table whose name is a parameter, so that the queries on each of many files are compiled only once."""

    _traverse_internals = [  # noqa: RUF012
        ("columns", InternalTraversal.dp_fromclause_canonical_column_collection),
        ("reference", InternalTraversal.dp_clauseelement),
    ]

    def __init__(self, name: str, columns: Iterable[str]) -> None:
        super().__init__(name, *map(sa.column, columns))
        self.reference = verbatim(name)


def literal(value: Any) -> str:
    """A Python value as SQL of the type that DuckDB would give it as a parameter."""
    match value:
        case _Verbatim():
            return value
        case str() if "\0" in value:  # DuckDB's parser takes this character for the end of the statement.
            return f"concat_ws(chr(0), {', '.join(map(literal, value.split(chr(0))))})"
        case str():
            return text_literal(str.__str__(value))
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return f"({value:d})" if value < 0 else f"{value:d}"
        case float():
            return f"({value:.17e})" if math.isfinite(value) else f"CAST('{value}' AS DOUBLE)"
        case Decimal():
            return f"({value:f})"
        case datetime():
            return f"{'TIMESTAMP' if value.tzinfo is None else 'TIMESTAMPTZ'} '{value.isoformat(' ')}'"
        case date():
            return f"DATE '{value}'"
        case timedelta():
            return f"to_microseconds({value // timedelta(microseconds=1)})"
        case UUID():
            return f"CAST('{value}' AS UUID)"
        case bytes():
            return f"from_hex('{value.hex()}')"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
        case Mapping():
            return "{" + ", ".join(f"{literal(str(key))}: {literal(item)}" for key, item in value.items()) + "}"
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return literal(value.tolist())
    raise TypeError(f"{type(value).__name__} has no form in SQL")


class _Preparer(PGIdentifierPreparer):
    """Quotes every name. Learning which ones need it would mean starting another database."""

    def quote(self, ident: str, force: Any = None) -> str:
        return identifier(ident).replace("%", "%%")

    def format_table(self, table: Any, *arguments: Any, **options: Any) -> str:
        if isinstance(table, TempTable):
            raise TypeError("SQLAlchemy's INSERT would keep this table's name for the next one. Use Session.insert.")
        return super().format_table(table, *arguments, **options)


class _Compiler(DuckDBCompiler):
    def visit_table(self, table: Any, asfrom: bool = False, ashint: bool = False, **options: Any) -> Any:  # type: ignore[override]
        text = super().visit_table(table, asfrom=asfrom, ashint=ashint, **options)  # type: ignore[no-untyped-call]
        return self.process(table.reference) if text and isinstance(table, TempTable) else text

    def visit_column(  # type: ignore[override]
        self, column: Any, add_to_result_map: Any = None, include_table: bool = True, **options: Any
    ) -> str:
        is_temporary = include_table and isinstance(column.table, TempTable)
        text = super().visit_column(column, add_to_result_map, include_table and not is_temporary, **options)
        return f"{self.process(column.table.reference)}.{text}" if is_temporary else text


class _Dialect(Dialect):
    supports_statement_cache = True
    supports_sane_rowcount = False
    statement_compiler = _Compiler
    preparer = _Preparer  # type: ignore[assignment]
    execution_ctx_cls = DefaultExecutionContext  # type: ignore[assignment]

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        cursor.execute(statement % {name: literal(value) for name, value in (parameters or {}).items()})

    def do_begin(self, dbapi_connection: Any) -> None:
        """A statement stands alone unless `Database` has begun a transaction, and only that ends it."""

    do_commit = do_rollback = do_begin


class _Adapter:
    """A connection that is its own cursor. DuckDB's cursors are connections, and would not see temporary tables."""

    notices = ()

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def cursor(self) -> "_Adapter":
        return self

    def close(self) -> None:
        """The connection is closed by its owner."""

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        # SQLAlchemy hashes the type of each column.
        return [(name, str(kind), *rest) for name, kind, *rest in self._connection.description or ()] or None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)


_DIALECT = _Dialect(paramstyle="pyformat", dbapi=Dialect.import_dbapi())
_COMPILED: LRUCache[Any, Any] = LRUCache(200)


def as_text(query: Query) -> str:
    """The query as SQL that stands alone, as the body of a view must."""
    return str(query.compile(dialect=_DIALECT, compile_kwargs={"literal_binds": True})) % ()


def connect(connection: duckdb.DuckDBPyConnection) -> sa.Connection:
    pool = sa.StaticPool(lambda: _Adapter(connection), reset_on_return=None)  # type: ignore[arg-type]
    engine = sa.Engine(pool, _DIALECT, sa.URL.create("duckdb"), execution_options={"compiled_cache": _COMPILED})
    return engine.connect()
