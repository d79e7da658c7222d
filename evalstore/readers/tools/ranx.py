"""Rankings and judgements as one JSON object of queries, each an object of items, as ranx and BEIR keep them."""

import re
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import limits, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, InputFile, Table
from evalstore.db.sql import constant, f, raw
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import json_bounds, json_text
from evalstore.readers.tools.base import ToolTable, is_json_lines
from evalstore.readers.tools.rows import ToolRows, as_text
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

_KEY = r'"((?:[^"\\]|\\.)*)"\s*:\s*'
_START = re.compile(rf"\s*\{{\s*{_KEY}\{{\s*(?:\}}|{_KEY}[^\s{{\[])")
_ITEMS = "items by query"
_BEIR = ("query-id", "corpus-id", "score")


def read(source: InputFile, start: str) -> Table | None:
    found, known = _START.match(start), roles.header_names(source.options)
    if not found or source.options.shape is not Shape.RANKING or is_json_lines(source, start):
        return None
    if any(roles.plain_name(key) in known for key in found.groups("")):
        return None
    session, document = source.session, json_text.documents_of(source, 1).c.document
    items = as_text(f.unnest(f.json_extract(document, raw("'$.*'")))).label("found")
    queries = session.stage_numbered(sa.select(f.unnest(f.json_keys(document)).label("query"), items))

    def locate(place: int) -> str:
        return f"query {quoted(session.one(sa.select(queries.c.query).where(queries.c.place == place)).query)}"

    length = f.strlen(queries.c.found)
    wrong = ~f.prefix(queries.c.found, "{") | (length > constant(limits.LINE_BYTES))
    if bad := session.first(sa.select(queries.c.place, length).where(wrong).order_by(queries.c.place)):
        if bad[1] > limits.LINE_BYTES:
            raise json_bounds.length_error(f"{source.name}, {locate(bad.place)},")
        raise EvalstoreError(f"{source.name}, {locate(bad.place)}, is no object with a number for each item.")
    return Table(source.name, [Column("id", queries.c.query), Column(_ITEMS, queries.c.found)], locate)


def _without_themselves(given: ToolTable) -> Table:
    """BEIR drops an item that has its query's own id, since in some of its sets the queries are in the corpus."""
    rows = ToolRows.of(given)
    is_found = f.list_contains(f.json_keys(rows[_ITEMS]), rows["id"])
    (count,) = rows.one(f.count().filter(is_found))
    text = f"As BEIR does, left out the item with the query's own id, in {plural(count, 'query')}."
    rest = f.json_merge_patch(rows[_ITEMS], f.json_object(rows["id"], sa.null()))
    items = sa.case((is_found, as_text(rest)), else_=rows[_ITEMS])
    return rows.table({"prediction": items}, [Note("query_as_item", text)] if count else [])


def adapt(given: ToolTable) -> Table | None:
    if given.options.shape is not Shape.RANKING:
        return None
    if given.has("q_id", "doc_id", "score") and not roles.find(given.table, roles.QUERY, given.options.id):
        # ranx's Parquet files.
        columns = [replace(c, name="query_id") if c.name == "q_id" else c for c in given.table.columns]
        return replace(given.table, columns=columns)
    if not given.has(_ITEMS):
        return None
    if given.truths is not None and tuple(column.name for column in given.truths.columns) == _BEIR:
        return _without_themselves(given)
    if not (given.is_truth or given.truth_is_elsewhere):
        raise EvalstoreError(
            f"{given.table.name} is a ranking, which needs its judgements: give {flag('--truth-file')}."
        )
    columns = [given.table.columns[0], Column("truth" if given.is_truth else "prediction", given[_ITEMS])]
    return replace(given.table, columns=columns)
