"""SQLAlchemy on a DuckDB connection that we open ourselves, with every value written into the SQL.

DuckDB plans a statement with parameters twice, and imports pandas to bind its first one, which takes longer than
most commands do. So values are escaped here, in one place, as psycopg2 does for PostgreSQL.
"""

import math
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import duckdb
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import GenericTypeCompiler, IdentifierPreparer, SQLCompiler

from evalstore.db.sql import Query, identifier, text_literal

# Not "duckdb", which another package's dialect may have taken in the same program.
NAME = "evalstore"
# An execution option: the SQL before and after a query, for statements such as CREATE TABLE AS that take one.
INSIDE = "inside"


def literal(value: Any) -> str:
    """A Python value as SQL of the type that DuckDB would give it as a parameter."""
    match value:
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


class _Preparer(IdentifierPreparer):
    def quote(self, ident: str, force: Any = None) -> str:
        """Every name, since DuckDB's reserved words change between its versions."""
        return identifier(ident).replace("%", "%%")


class _Types(GenericTypeCompiler):
    def visit_ARRAY(self, type_: Any, **options: Any) -> str:
        return f"{self.process(type_.item_type, **options)}[]"

    def visit_JSON(self, type_: Any, **options: Any) -> str:
        return "JSON"


class _Compiler(SQLCompiler):
    def visit_try_cast(self, element: Any, **options: Any) -> str:
        return f"TRY_CAST({self.process(element.clause, **options)} AS {self.process(element.typeclause, **options)})"

    def visit_empty_set_expr(self, element_types: Any, **options: Any) -> str:
        return "SELECT NULL WHERE false"


class _Dialect(DefaultDialect):
    name = NAME
    statement_compiler = _Compiler
    type_compiler_cls = _Types
    preparer = _Preparer
    supports_statement_cache = supports_native_boolean = supports_native_decimal = True
    supports_sane_rowcount = postfetch_lastrowid = div_is_floordiv = False

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        text = statement % {name: literal(value) for name, value in (parameters or {}).items()}
        around = context.execution_options.get(INSIDE)
        cursor.execute(f"{around[0]} ({text}) {around[1]}" if around else text)
        cursor.has_rows = not around

    def do_begin(self, dbapi_connection: Any) -> None:
        """A statement stands alone unless `Database` has begun a transaction, and only that ends it."""

    do_commit = do_rollback = do_begin

    def has_table(self, connection: sa.Connection, table_name: str, schema: str | None = None, **options: Any) -> bool:
        """For Alembic."""
        query = sa.text("FROM duckdb_tables() WHERE database_name = current_database() AND table_name = :name")
        return connection.execute(query, {"name": table_name}).first() is not None


class _Adapter:
    """A connection that is its own cursor. DuckDB's cursors are connections, and would not see temporary tables."""

    def __init__(self) -> None:
        self._connection, self.has_rows = _OPENING.get(), False

    def cursor(self) -> "_Adapter":
        return self

    def close(self) -> None:
        """The connection is closed by its owner."""

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        # SQLAlchemy hashes the type of each column.
        columns = self._connection.description if self.has_rows else None
        return [(name, str(kind), *rest) for name, kind, *rest in columns or ()] or None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)


_OPENING: ContextVar[duckdb.DuckDBPyConnection] = ContextVar("opening")
_DIALECT = _Dialect(paramstyle="pyformat", dbapi=duckdb)  # type: ignore[arg-type]
# All sessions share one engine, and so its cache of compiled statements.
_ENGINE = sa.Engine(sa.NullPool(_Adapter, reset_on_return=None), _DIALECT, sa.URL.create(NAME))  # type: ignore[arg-type]


def as_text(query: Query) -> str:
    """The query as SQL that stands alone, as the body of a view must."""
    return str(query.compile(dialect=_DIALECT, compile_kwargs={"literal_binds": True})) % ()


def connect(connection: duckdb.DuckDBPyConnection) -> sa.Connection:
    token = _OPENING.set(connection)
    try:
        return _ENGINE.connect()
    finally:
        _OPENING.reset(token)
