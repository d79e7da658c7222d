"""--query, run by DuckDB on a file's rows or on a DuckDB database."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from evalstore.columns.table import Column, Table, pattern_for
from evalstore.db.attach import attached
from evalstore.db.console import require_reading
from evalstore.db.session import QueryError, Session, open_session
from evalstore.db.sql import Expr, f, identifier, text_literal, trimmed
from evalstore.errors import EvalstoreError
from evalstore.readers.formats.typed import parquet_columns
from evalstore.text.flags import flag
from evalstore.text.spelling import clean
from evalstore.text.wording import quoted, quoted_listing

ONLY_READS = f"{flag('--query')} only reads: give it one SELECT statement."

# What a column of a JSON file becomes, by the kinds of value in it. Any other is text.
_JSON_TYPES = (
    ({"BOOLEAN"}, sa.Boolean),
    ({"BIGINT", "UBIGINT"}, sa.Numeric(38, 0)),
    ({"BIGINT", "UBIGINT", "DOUBLE"}, sa.Double),
)


def result_row(place: int) -> str:
    return f"row {place + 1} of the query's result"


def tables_are(tables: list[str]) -> str:
    return f" Its tables are {quoted_listing(tables, 12)}." if tables else ""


def needs_query(name: str, tables: list[str]) -> EvalstoreError:
    return EvalstoreError(
        f"{name} is a database. Choose the examples with {flag('--query', 'select id, truth, prediction from ...')}, "
        f"which applies to the files named first and not to a truth file.{tables_are(tables)}"
    )


def nothing_found(name: str) -> EvalstoreError:
    return EvalstoreError(
        f"{flag('--query')} finds no examples in {name}. Check its conditions, and that the rows have arrived."
    )


def cause_of(error: BaseException) -> str:
    return " ".join(str(error).split()).rstrip(".")


@contextmanager
def _own_session(session: Session) -> Iterator[Session]:
    """Nothing that a user's SQL does there can reach the store, or the rest of the ingest. The two share the memory."""
    whole = session.one(sa.select(f.current_setting("memory_limit")))[0]
    size, unit = whole.split()
    half = f"{float(size) / 2} {unit}"
    session.run(f"SET memory_limit = {text_literal(half)}")
    try:
        with open_session(half, own_engine=True) as own:
            own.run("SET python_enable_replacements = false")
            yield own
    finally:
        session.run(f"SET memory_limit = {text_literal(whole)}")


def _result(session: Session, own: Session, name: str, query: str) -> Table:
    result = session.scratch_file()
    with own.driver() as driver:
        try:
            require_reading(driver, query)
        except EvalstoreError:
            raise EvalstoreError(ONLY_READS) from None
        found = driver.sql(query)
        if "READ_CSV" in found.explain():
            raise EvalstoreError(
                f"{flag('--query')} can't open a CSV file by itself, since DuckDB would guess its format and may lose "
                "rows or digits. Name that file as the one to ingest and select from source, or give it as "
                f"{flag('--truth-file')}."
            )
        # Parquet has no integers this long, and would round them.
        cells = (f"#{n}::VARCHAR" if "HUGEINT" in str(kind)[-8:] else f"#{n}" for n, kind in enumerate(found.types, 1))
        names = found.columns
        found.project(", ".join(f"{cell} AS c{n}" for n, cell in enumerate(cells))).write_parquet(str(result))
    columns = parquet_columns(session, result, names)
    if session.first(sa.select(columns[0].text)) is None:
        raise nothing_found(name)
    return Table(name, columns, result_row)


def _typed(session: Session, table: Table, columns: dict[str, Column]) -> list[Expr]:
    """Each column in its file's own type. Delimited text has none, and none is guessed, so that 007 stays 007."""
    kinds = {
        f"c{index}": f.list(f.json_type(column.value).distinct()).filter(column.text.is_not(None))
        for index, column in enumerate(columns.values())
        if column.is_json
    }
    found = dict(zip(kinds, session.one(sa.select(*kinds.values())), strict=True)) if kinds else {}
    values: list[Expr] = []
    for index, column in enumerate(columns.values()):
        text = trimmed(column.text) if table.sheet else column.text
        seen = set(found.get(f"c{index}") or ["VARCHAR"])
        if not column.is_json:
            values.append(text if column.value is None else column.value)
        elif seen <= {"OBJECT", "ARRAY"}:
            values.append(sa.cast(text, sa.JSON))
        else:
            values.append(next((sa.cast(text, kind) for allowed, kind in _JSON_TYPES if seen <= allowed), text))
    return values


def _source_columns(table: Table, query: str) -> dict[str, Column]:
    if table.headless:
        return {"line": table.columns[0]}
    counts = Counter(clean(column.name).lower() for column in table.named)
    for name in (name for name, count in counts.items() if count > 1):
        if re.search(rf"\*|(?<!\w){re.escape(name)}(?!\w)", query.lower()):
            raise EvalstoreError(
                f"{table.name} has {counts[name]} columns named {quoted(name)}, which SQL can't tell apart whatever "
                "their case. Rename all but one."
            )
    columns = {clean(column.name): column for column in table.named if counts[clean(column.name).lower()] == 1}
    return columns | ({} if table.index is None else {"__index_level_0__": table.index})


def on_table(session: Session, table: Table, query: str) -> Table:
    """What a query makes of a file or frame, which it knows as `source`."""
    columns, copy = _source_columns(table, query), session.scratch_file()
    fields = {f"c{index}": value for index, value in enumerate(_typed(session, table, columns))}
    rows = table.stage(session, fields)
    cells = [rows.c[name] for name in fields]
    filled = sa.or_(*(cell.is_not(None) for cell in cells)) if table.sheet and len(cells) > 1 else sa.true()
    session.copy_to(sa.select(*cells).where(filled), copy, "FORMAT parquet", [identifier(name) for name in columns])
    try:
        with _own_session(session) as own:
            own.run(
                f"CREATE TEMP VIEW source AS FROM read_parquet({text_literal(pattern_for(copy))}, hive_partitioning = "
                "false)"
            )
            result = _result(session, own, table.name, query)
    except QueryError as error:
        hint = " Text stays text, so cast a column to compute with it, as in score::double." * ("VARCHAR" in str(error))
        raise EvalstoreError(
            f"{flag('--query')} failed on {table.name}: {cause_of(error)}.{hint} The table is named source, and its "
            f"columns are {quoted_listing(columns, 20)}."
        ) from error
    names, commas = {column.name for column in result.columns}, any(c.decimal_comma for c in table.columns)
    # A tool's defaults name its columns, so they hold only while those are all there.
    whole = table if names >= set(columns) else Table(table.name, [], graded=table.graded, warnings=table.warnings)
    found = [replace(column, decimal_comma=commas) for column in result.columns]
    return replace(whole, columns=found, locate=result_row, mend=Table.mend, headless=False, lines=False, sheet=False)


def on_duckdb(session: Session, path: Path, query: str | None) -> Table:
    tables: list[str] = []
    # Views that were made in the database may know it by its file's name.
    name = identifier(path.stem if path.stem.lower() not in ("memory", "main", "temp", "system") else "warehouse")
    try:
        with _own_session(session) as own, attached(own, path.resolve(), name):
            own.run(f"USE {name}")
            try:
                listed = sa.table(
                    "tables", sa.column("table_schema"), sa.column("table_name"), schema="information_schema"
                )
                tables = sorted(".".join(row).removeprefix("main.") for row in own.rows(sa.select(listed)))
                if query is None:
                    raise needs_query(str(path), tables)
                return _result(session, own, str(path), query)
            finally:
                own.run("USE memory")
    except QueryError as error:
        if re.search("file handle conflict|Conflicting lock|Could not set lock|used by another process", str(error)):
            raise EvalstoreError(
                f"Another DuckDB connection holds {path} open for writing. Close it, or run the query there and "
                "ingest its result."
            ) from error
        known = tables_are(tables if "Catalog" in str(error) else [])
        raise EvalstoreError(f"{flag('--query')} failed on {path}: {cause_of(error)}.{known}") from error
