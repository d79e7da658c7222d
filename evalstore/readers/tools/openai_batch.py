"""The output and error files of OpenAI's Batch API, and of the servers that copy it."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.table import Column, Table
from evalstore.db.sql import Expr, each, f, only, when
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows, inside
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

_PATHS = {
    "status": "$.status_code",
    "complaint": "$.body.error.message",
    "message": "$.body.choices[0].message.content",
    "completion": "$.body.choices[0].text",
    "items": "$.body.output",
    "tokens": "$.body.usage.total_tokens",
}


def _said(items: Expr) -> Expr:
    """The Responses API gives a list of items, in which reasoning may come before the message."""
    parts = f.json_extract(sa.try_cast(items, sa.JSON), "$[*].content[*]")
    said = only(parts, lambda part: f.json_extract_string(part, "$.type") == "output_text")
    return f.array_to_string(each(said, lambda part: f.json_extract_string(part, "$.text")), "")  # type: ignore[no-any-return]


def _is_batch(given: ToolTable) -> bool:
    if given.is_truth or not given.has("custom_id", "response"):
        return False
    responses = given.first(given["response"])
    return any('"body"' in text or '"status_code"' in text for text in responses) if responses else given.has("error")


def adapt(given: ToolTable) -> Table | None:
    if not _is_batch(given):
        return None
    # The responses are most of the file. They are parsed once, and kept only if an option names a path into them.
    found = inside(given["response"], f.list_value(*_PATHS.values()))
    rows = ToolRows.of(given.without("response"), found=found)
    part = {name: lists.item(rows.c.found, index) for index, name in enumerate(_PATHS, 1)}
    error = rows["error"]
    failed = error.is_not(None) | rows.c.found.is_(None) | (part["status"] != "200")
    causes = (inside(error, "$.code"), inside(error, "$.message"), part["complaint"], error, part["status"])
    failure = when(failed, f.coalesce(*causes, "no response"))
    failures, commonest, counted = rows.one(f.count(failure), f.mode(failure), f.count(part["tokens"]))

    output = when(failure.is_(None), f.coalesce(part["message"], part["completion"], _said(part["items"])))
    columns = [Column("id", rows["custom_id"]), Column("output", output), Column("tokens", part["tokens"])]
    has_prediction = given.options.prediction or given.options.score or roles.find(given.table, roles.PREDICTION)
    defaults: dict[str, object] = {} if has_prediction else {"prediction": "output"}
    defaults |= {"id": "custom_id"} if given.truths and roles.lookup(given.truths, "custom_id") else {}
    defaults |= {"measure": ("tokens",)} if counted else {}
    table = rows.view().with_columns(columns, **defaults)
    if not failures:
        return table
    note = Note("failed_requests", f"{plural(failures, 'request')} failed, most often with {quoted(commonest)}.")
    return replace(table, warnings=[*table.warnings, note])
