"""--query on SQLite, and on any other database that SQLAlchemy reaches by a URL.

A URL's password goes to its driver and nowhere else: not into the store, a message or a traceback.
"""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import duckdb
import sqlalchemy as sa

from evalstore.columns.table import Column, Table, pattern_for, positional
from evalstore.db.attach import is_database
from evalstore.db.session import Session
from evalstore.db.sql import constant, f, raw
from evalstore.errors import EvalstoreError
from evalstore.readers import query as queries
from evalstore.readers.formats.memory import cell_text
from evalstore.text.flags import flag

_BATCH = 10_000
# Where a database can itself be told to refuse writes, that is what keeps a query to reading.
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
}
# Elsewhere, these words are refused unless they are quoted. SQL Server needs no semicolon between statements.
_WRITES = {"insert", "update", "delete", "merge", "create", "alter", "drop", "truncate", "grant", "revoke", "commit"}
_WRITES |= {"exec", "execute", "call"}
_PLAIN_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".gz", ".xlsx", ".npy"}


def is_url(source: object) -> bool:
    return isinstance(source, sa.URL) or (isinstance(source, str) and bool(re.match(r"\s*[\w+:.-]{2,}://", source)))


def _shown(url: str) -> str:
    """A URL without its password, and without its parameters, which may hold another."""
    scheme, _, rest = url.strip().partition("://")
    before, _, after = rest.partition("?")
    # An unescaped password may itself hold ? or @.
    if (
        "@" in after
        and ":" in before.partition("/")[0]
        and "@" not in before
        and not re.match(r"[^/]*:\d+(/|$)", before)
    ):
        before = rest
    login, mark, place = before.rpartition("@")
    # What follows a colon is a port, or else a password whose host was left out.
    place = re.sub(r"^([^:/\[]*):(?!\d+(/|$)).*", r"\1", re.split("[?;]", place)[0])
    return f"{scheme}://{login.partition(':')[0]}{mark}{place}"


def _scrubbed(text: str, url: sa.URL) -> str:
    values = [(key, value) for key, several in url.normalized_query.items() for value in several]
    secrets = [
        url.password,
        *(value for key, value in values if re.search("(?i)pass|pwd|secret|token|key|cred|odbc", key)),
    ]
    for secret in filter(None, secrets):
        for spelled in sorted({secret, quote(secret, safe=""), quote_plus(secret), unquote(secret)}, key=len)[::-1]:
            text = re.sub(rf"(?<![^\W_]){re.escape(spelled)}(?![^\W_])", "***", text)
    return text


def _require_one_select(query: str, dialect: str) -> None:
    text, words = query.encode(), []
    for start, kind in duckdb.tokenize(query):
        word = re.match(rb"\w+|.", text[start : start + 32], re.DOTALL)
        words.append(word[0].decode(errors="ignore").lower() if word and kind != duckdb.token_type.string_const else "")
    while words[-1:] == [";"]:
        words.pop()
    first = next((word for word in words if word != "("), None)
    refused = {";", "into"} | (set() if dialect in _READ_ONLY else _WRITES)
    if first not in ("select", "with", "values", "table", "from") or refused & set(words):
        raise EvalstoreError(queries.ONLY_READS)


@contextmanager
def _connected(engine: sa.Engine) -> Iterator[sa.Connection]:
    """Nothing is ever committed."""
    try:
        with engine.connect() as connection:
            if statement := _READ_ONLY.get(engine.dialect.name):
                connection.exec_driver_sql(statement)
            yield connection
    finally:
        engine.dispose()


def _tables(engine: sa.Engine) -> list[str]:
    with _connected(engine) as connection:
        inspector = sa.inspect(connection)
        return sorted([*inspector.get_table_names(), *inspector.get_view_names()])


def _fetch(engine: sa.Engine, query: str, path: Path) -> list[str]:
    """Write a query's rows to a file, each as a JSON array of texts. Returns the names of its columns."""
    with _connected(engine) as connection, path.open("w", encoding="utf-8") as file:
        # As it is: `sa.text` would take the :int of score::int, and a driver the % of LIKE, for a parameter.
        streaming = connection.execution_options(stream_results=True, no_parameters=True)
        result = streaming.exec_driver_sql(query.strip().rstrip(";"))
        for batch in result.partitions(_BATCH):
            file.writelines(json.dumps([cell_text(value) for value in row]) + "\n" for row in batch)
        return list(result.keys())


def _read(session: Session, engine: sa.Engine, name: str, query: str | None) -> Table:
    path = session.scratch_file()
    if query is not None:
        _require_one_select(query, engine.dialect.name)
    try:
        if query is None:
            raise queries.needs_query(name, _tables(engine))
        names = _fetch(engine, query, path)
    except (sa.exc.SQLAlchemyError, TypeError, ValueError) as error:
        cause = _scrubbed(queries.cause_of(getattr(error, "orig", None) or error), engine.url)
        known = []
        if re.search("no such table|relation .* does not exist|Table .* doesn't exist", cause):
            with suppress(sa.exc.SQLAlchemyError):
                known = _tables(engine)
        raise EvalstoreError(f"{flag('--query')} failed on {name}: {cause}.{queries.tables_are(known)}") from None
    if not path.stat().st_size:
        raise queries.nothing_found(name)
    settings = raw("format = 'newline_delimited', hive_partitioning = false, compression = 'uncompressed'")
    lines = positional(f.read_json_objects(pattern_for(path), settings), 1)
    cells = sa.select(f.from_json(lines.c.c0, '["VARCHAR"]').label("cells")).subquery().c.cells
    columns = [Column(column, f.list_extract(cells, constant(index))) for index, column in enumerate(names, 1)]
    return Table(name, columns, queries.result_row)


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_file(session: Session, path: Path, query: str | None) -> Table | None:
    """None unless the file is a DuckDB or SQLite database."""
    if path.suffix.lower() in _PLAIN_SUFFIXES or not path.is_file():
        return None
    named_so = path.suffix.lower() in (".sqlite", ".sqlite3")
    if not named_so and is_database(session, path):
        return queries.on_duckdb(session, path, query)
    if not (named_so or _is_sqlite(path)):
        return None

    def connect() -> Any:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)

    return _read(session, sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool), str(path), query)


def read_url(session: Session, source: str | sa.URL, query: str | None) -> Table:
    text = source.render_as_string(hide_password=False) if isinstance(source, sa.URL) else source.strip()
    name = _shown(text)
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database if url.host else ''}":
        raise EvalstoreError(
            f"{name} is no database URL. Write it as postgresql://user:password@host:5432/database, with an @ in the "
            "password as %40."
        )
    if url.get_backend_name() in ("sqlite", "duckdb"):
        # Connecting would create a file that is missing.
        path = Path((url.database or "").removeprefix("file:"))
        if (table := read_file(session, path, query)) is None:
            raise EvalstoreError(f"There is no DuckDB or SQLite database at {path}. Check the path.")
        return table
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except sa.exc.NoSuchModuleError:
        raise EvalstoreError(
            f"{name} is no kind of database that SQLAlchemy knows here. Install its dialect or, if it is a file, "
            "download it first."
        ) from None
    except ImportError as error:
        raise EvalstoreError(f"{name} needs the Python package {error.name}. Install it beside evalstore.") from None
    except (sa.exc.SQLAlchemyError, TypeError, ValueError) as error:
        raise EvalstoreError(f"Can't connect to {name}: {_scrubbed(queries.cause_of(error), url)}.") from None
    return _read(session, engine, name, query)
