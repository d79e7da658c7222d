"""promptfoo's results, as JSON or JSON Lines. Each pair of a provider and a prompt is a run."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns.table import Column, InputFile, StatedFigure, Table
from evalstore.db.sql import Expr, as_number, constant, f, trimmed, when
from evalstore.readers.formats import json_text
from evalstore.readers.tools import marks
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows, inside

_START = re.compile(r'\s*\{(?:\s*"\w+"\s*:[^,{\[]*,)*\s*"results"\s*:\s*\{')
_OWN_KEYS = re.compile(r'"(evalId|testIdx|testPassCount|gradingResult)"')
# The assertions whose value is the answer that was wanted.
_WITH_TARGET = ["equals", "contains", "icontains", "starts-with"]
# The `failureReason` of a test that could not be run. 1 is an assertion that failed.
_ERROR = "2"
_LONGEST_LABEL = 40
_COUNTS = "counts by prompt"


def read(source: InputFile, start: str) -> Table | None:
    if not (_START.match(start) and _OWN_KEYS.search(start)):
        return None
    documents, path = json_text.documents_of(source, 3), "$.results.prompts[*].metrics"
    parts = inside(documents.c.document, path), inside(documents.c.document, "$.results.results[0].success")
    counts, first = source.session.one(sa.select(*parts).limit(1))
    if first is None:
        return None
    table = json_text.examples_in(source, documents, "results.results", ["results", "results"])
    return replace(table, columns=[*table.columns, Column(_COUNTS, sa.literal(f"[{','.join(counts)}]"))])


def _figures(rows: ToolRows) -> Iterator[StatedFigure]:
    """The pass rate of each column of the viewer."""
    own = sa.select(rows.c.provider, rows.c.prompt, rows.c.column, rows[_COUNTS]).distinct()
    for provider, prompt, column, text in rows.given.session.rows(own):
        counts = {str(place): it or {} for place, it in enumerate(json.loads(text or "[]"))}.get(column, {})
        passed, *rest = (counts.get(f"test{name}Count") or 0 for name in ("Pass", "Fail", "Error"))
        if size := passed + sum(rest):
            yield StatedFigure("promptfoo", passed / size, tags={"provider": provider, "prompt": prompt})


def _target(rows: ToolRows) -> Expr:
    """The value of a test's only assertion, with a variable such as {{label}} filled in."""
    test = rows["testCase"]
    value = inside(test, "$.assert[0].value")
    variable = f.nullif(f.regexp_extract(value, r"^\{\{\s*(\w+)\s*\}\}$", constant(1)), "")
    filled = when(variable.is_(None), value, inside(test, sa.literal("/vars/").concat(variable)))
    return when(inside(test, "$.assert[1]").is_(None) & inside(test, "$.assert[0].type").in_(_WITH_TARGET), filled)


def _with_runs(rows: ToolRows) -> ToolRows:
    """A prompt with no label of its own is labelled by its whole template."""
    provider = f.coalesce(trimmed(inside(rows["provider"], "$.label")), inside(rows["provider"], "$.id"), "")
    label = f.coalesce(inside(rows["prompt"], "$.label"), "")
    short = (f.length(label) <= constant(_LONGEST_LABEL)) & ~f.contains(label, "\n")
    rows = rows.adding(
        provider=provider, prompt=when(short, label, f.left(f.sha256(label), 8)), column=rows["promptIdx"]
    )
    # One model may be listed twice, with other settings.
    same = {"partition_by": [rows.c.provider, rows.c.prompt]}
    twice = f.min(rows.c.column).over(**same) != f.max(rows.c.column).over(**same)
    return rows.adding(provider=when(twice, f.concat(rows.c.provider, " #", rows.c.column), rows.c.provider))


def _with_ids(rows: ToolRows) -> ToolRows:
    """`--repeat` numbers each repeat as a test of its own, so tests are told apart by what they ask."""
    number = f.coalesce(as_number(rows["testIdx"]), rows.c.place)
    variables = f.nullif(f.coalesce(inside(rows["testCase"], "$.vars"), rows["vars"]), "{}")
    test = when(
        variables.is_(None), sa.cast(number, sa.String), f.concat(variables, inside(rows["testCase"], "$.assert"))
    )
    rows = rows.adding(number=number, test=test)
    rows = rows.adding(first=f.min(rows.c.number).over(partition_by=rows.c.test))
    in_run = [rows.c.provider, rows.c.prompt, rows.c.test]
    return rows.adding(
        id=f.dense_rank().over(order_by=rows.c.first) - constant(1),
        repeat=f.row_number().over(partition_by=in_run, order_by=rows.c.number),
    )


def adapt(given: ToolTable) -> Table | None:
    if not (given.has("success", "provider", "prompt") and (given.has("testIdx") or given.has("gradingResult"))):
        return None
    rows = _with_ids(_with_runs(ToolRows.of(given)))
    rows = marks.with_content(rows, rows.c.test, sa.cast(rows.c.id, sa.String))
    output = inside(rows["response"], "$.output")
    failed = f.coalesce(rows["failureReason"] == _ERROR, rows["error"].is_not(None) & rows["gradingResult"].is_(None))
    rows = rows.adding(
        target=_target(rows),
        output=output,
        response=output,
        answer=output,
        answered=~failed & trimmed(output).is_not(None),
        mark=when(~failed, as_number(rows["success"])),
        latency=rows["latencyMs"],
        cost=rows["cost"],
        tokens=inside(rows["response"], "$.tokenUsage.total"),
    )
    measures = ("latency", "cost", "tokens")
    repeated = {} if rows.always(rows.c.repeat == constant(1)) else {"repeat": "repeat"}
    fields = ["id", "provider", "prompt", "output", "repeat", *measures]
    table = marks.marked_table(rows, fields, (), keep=("output",), measure=measures, **repeated)
    return marks.with_figures(given, replace(table, runs_by=("provider", "prompt")), _figures(rows))
