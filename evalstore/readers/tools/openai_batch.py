"""The output and error files of OpenAI's Batch API, and of the servers that copy it."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.db.sql import Expr, each, f, only, when
from evalstore.readers import roles
from evalstore.readers.table import Column, Table
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import inside
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted


def _text_parts(response: Expr) -> Expr:
    """The Responses API gives a list of items, in which reasoning may come before the message."""
    parts = f.json_extract(when(f.json_valid(response), response), "$.body.output[*].content[*]")
    said = only(parts, lambda part: f.json_extract_string(part, "$.type") == "output_text")
    return f.array_to_string(each(said, lambda part: f.json_extract_string(part, "$.text")), "")  # type: ignore[no-any-return]


def _failure(given: ToolTable) -> Expr:
    """Why a request failed, or null."""
    response, error = given["response"], given["error"]
    status = inside(response, "$.status_code")
    failed = error.is_not(None) | response.is_(None) | (status != "200")
    causes = (inside(error, "$.code"), inside(error, "$.message"), inside(response, "$.body.error.message"))
    return when(failed, f.coalesce(*causes, error, status, "no response"))


def adapt(given: ToolTable) -> Table | None:
    if given.is_truth or not given.has("custom_id", "response"):
        return None
    response = given["response"]
    bodies = given.first(f.coalesce(inside(response, "$.body"), inside(response, "$.status_code")))
    if not bodies and (given.first(response) or not given.has("error")):
        return None
    rows = given.table.stage(given.session, {"failure": _failure(given)})
    by_cause = sa.select(rows.c.failure, f.count()).where(rows.c.failure.is_not(None)).group_by(rows.c.failure)
    causes = given.session.rows(by_cause.order_by(f.count().desc(), rows.c.failure))

    texts = (inside(response, "$.body.choices[0].message.content"), inside(response, "$.body.choices[0].text"))
    output = f.coalesce(*texts, _text_parts(response))
    columns = [
        Column("id", given["custom_id"]),
        Column("output", when(_failure(given).is_(None), output)),
        Column("tokens", inside(response, "$.body.usage.total_tokens")),
    ]
    has_prediction = given.options.prediction or given.options.score or roles.find(given.table, roles.PREDICTION)
    defaults: dict[str, object] = {} if has_prediction else {"prediction": "output"}
    if given.truths is not None and roles.lookup(given.truths, "custom_id"):
        defaults["id"] = "custom_id"
    if given.first(columns[-1].text):
        defaults["measure"] = ("tokens",)
    table = given.with_columns(columns, **defaults)
    if not causes:
        return table
    failed = plural(sum(count for _, count in causes), "request")
    note = Note("failed_requests", f"{failed} failed, most often with {quoted(causes[0].failure)}.")
    return replace(table, warnings=[*table.warnings, note])
