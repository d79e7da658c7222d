"""A user's own query."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from evalstore.db.database import Database
from evalstore.db.session import QueryError, Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows

# Table functions that change the engine, as by sending its log to a file, and one that runs JSON as SQL.
_ACTS = re.compile(r"(enable|disable|truncate)_\w+|(force_)?checkpoint|json_execute_serialized_sql")
_WORD = re.compile(rb'"(\w*)|(\w+|.)')
_ONLY_READS = "sql is read-only: it runs one SELECT, PIVOT, DESCRIBE, SHOW or SUMMARIZE statement."


class _Token(NamedTuple):
    """`word` is a name or sign in lower case, and is empty for a string. `text` runs up to the next token."""

    word: str
    text: str
    is_string: bool


def _tokens(query: str) -> list[_Token]:
    """The query's parts, as DuckDB's own tokeniser finds them."""
    # The parser takes these for spaces, and the tokeniser for letters.
    text = re.sub("[\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]", " ", query)
    found, encoded = [], text.encode()
    for (start, kind), (end, _) in itertools.pairwise([*duckdb.tokenize(text), (len(encoded), None)]):
        if kind == duckdb.token_type.comment:  # Only DuckDB 2 lists these.
            continue
        word, is_string = _WORD.match(encoded, start), kind == duckdb.token_type.string_const
        name = (word[1] or word[2] or b"") if word and not is_string else b""
        found.append(
            _Token(name.decode(errors="ignore").lower(), encoded[start:end].decode(errors="ignore"), is_string)
        )
    return found


def _inner_query(driver: duckdb.DuckDBPyConnection, rest: Sequence[_Token]) -> str:
    """The SQL that `query(` would run, given the tokens after it. Only strings are known without running anything."""
    parts = list(itertools.takewhile(lambda token: token.word != ")", rest))
    if not (parts and all(token.is_string or token.word == "|" for token in parts)):
        raise EvalstoreError("sql is read-only, and can't tell what this query() would run. Give it a plain string.")
    return str(driver.sql("SELECT " + "".join(token.text for token in parts)).fetchall()[0][0])


def _starts_query(words: Sequence[str], kinds: Sequence[str]) -> bool:
    """DuckDB 2 doesn't say what its several statements are, so go by the first keyword after any WITH clause."""
    depths = itertools.accumulate((word == "(") - (word == ")") for word in words)
    outermost = {word for word, depth in zip(words, depths, strict=True) if not depth}
    writes = outermost & {"insert", "update", "delete", "merge", "copy", "create"}
    return kinds == ["MULTI"] and words[0] in ("select", "from", "pivot", "pivot_wider", "with", "(") and not writes


def require_reading(driver: duckdb.DuckDBPyConnection, query: str) -> None:
    """The store is attached read-only. This keeps a query from writing files beside it."""
    tokens = _tokens(query)
    words = [token.word for token in tokens]
    kinds = [statement.type.name for statement in driver.extract_statements(query)]
    is_one = len([is_end for is_end, _ in itertools.groupby(words, lambda word: word == ";") if not is_end]) == 1
    # The parser turns a PIVOT into several statements: some that create a temporary type, and one that uses it.
    is_pivot = bool({"pivot", "pivot_wider"} & set(words)) and (kinds[-1:] == ["SELECT"] or _starts_query(words, kinds))
    if not (is_one and (kinds == ["SELECT"] or is_pivot)):
        raise EvalstoreError(_ONLY_READS)
    for place, (word, following) in enumerate(itertools.pairwise(words)):
        if (word, following) == ("query", "("):
            require_reading(driver, _inner_query(driver, tokens[place + 2 :]))
        elif following == "(" and _ACTS.fullmatch(word):
            raise EvalstoreError(f"sql is read-only, and {word}() could write files. Leave it out.")


def run_query(database: Database, query: str) -> Rows[Record]:
    with database.session(own_engine=True) as session, database.reading(session):
        database.refresh_views(session, True)
        return _rows(session, query)


def _rows(session: Session, query: str) -> Rows[Record]:
    try:
        with session.driver() as driver:
            require_reading(driver, query)
            found = driver.sql(query)
            names: list[str] = []
            for name in found.columns:
                while name in names:
                    name += "_2"
                names.append(name)
            # Python has no zoned time without another package, and the store's own times are UTC.
            zoned = [str(kind) == "TIMESTAMP WITH TIME ZONE" for kind in found.types]
            if any(zoned):
                found = found.project(
                    ", ".join(f"timezone('UTC', #{n})" if z else f"#{n}" for n, z in enumerate(zoned, 1))
                )
            return Rows((Record(zip(names, row, strict=True)) for row in found.fetchall()), columns=names)
    except QueryError as error:
        raise EvalstoreError(
            f"{' '.join(str(error).split())} The views are run_metrics, class_metrics and run_tags."
        ) from error
