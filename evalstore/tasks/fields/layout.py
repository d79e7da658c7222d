"""A true and a predicted JSON object on each row, or text that holds one."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, roles
from evalstore.columns import labels as label_rules
from evalstore.columns.staging import Aligned, MatchRules
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, collect, constant, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import match_items
from evalstore.tasks.fields.task import values_in
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, inputs
from evalstore.text.wording import quoted

RULES = MatchRules()
# Where a model may have put its object: all of its answer, its last fenced block, between the outermost braces, or
# after some thinking that has braces of its own.
_PLACES = (
    r"(?s)^(\{.*\})$",
    r"(?s).*```\w*\s*(\{.*\})\s*```",
    r"(?s)(\{.*\})",
    r'(?s)(\{\s*".*\})',
    r"(?s).*\n(\{.*\})",
)
_PYTHON = (("None", "null"), ("True", "true"), ("False", "false"))


def _object_in(text: Expr) -> Expr:
    """Null where there is none. A data frame that was saved as CSV has dicts as Python prints them."""
    found = [f.regexp_extract(text, place, constant(1)) for place in _PLACES]
    printed = f.regexp_replace(found[0], r"([{\[,:]\s*)'([^'\"\\]*)'", r'\1"\2"', "g")
    for word, literal in _PYTHON:
        printed = f.regexp_replace(printed, rf"([\[,:]\s*){word}\b", rf"\1{literal}", "g")
    return sa.case(*((f.json_valid(it), it) for it in (*found, printed)))


def read(job: RunInput) -> FoundColumns:
    truth, prediction = roles.truth_and_prediction(job.run, job.truths, job.options)
    fields, true_fields = {"prediction": trimmed(prediction.text)}, {"truth": trimmed(truth.text)}
    return FoundColumns(*inputs(job.run, job.truths, fields, true_fields), RULES)


def _stored(values: Relation, spellings: Relation) -> tuple[Relation, Relation]:
    """One side's items, and each example's as its stored text."""
    named = (
        sa.select(values, spellings.c.code, spellings.c.label).where(spellings.c.spelling == values.c.path).subquery()
    )
    own = collect(named.c.value, named.c.value)
    value = when(f.count() == constant(1), f.to_json(f.min(named.c.value)), f.to_json(own)).label("value")
    fields = sa.select(named.c.position, named.c.label, value).group_by(named.c.position, named.c.label).subquery()
    text = lists.as_json(f.map(collect(fields.c.label, fields.c.label), collect(fields.c.value, fields.c.label)))
    return (
        sa.select(named.c.position, named.c.code, named.c.value, named.c.turn).subquery(),
        sa.select(fields.c.position, text.label("text")).group_by(fields.c.position).subquery(),
    )


def _with_objects(session: Session, aligned: Aligned) -> Aligned:
    given = aligned.rows
    objects = {side: _object_in(given.c[side]) for side in roles.SIDES}
    rows = session.stage(answers.with_columns(given, **objects, written=given.c.truth))
    aligned = replace(aligned, rows=rows)
    if bad := aligned.find(rows.c.truth.is_(None)):
        raise EvalstoreError(
            f'{aligned.at(bad, "truth")}: {quoted(bad.written)} is no JSON object such as {{"total": 12.5}}.'
        )
    return aligned


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    session = job.session
    aligned = _with_objects(session, aligned)
    rows = aligned.rows
    values = [session.stage(values_in(rows, rows.c[side])) for side in roles.SIDES]
    true, predicted = (label_rules.survey(session, side.c.path) for side in values)
    labels = label_rules.of_names([*true, *predicted], job.run.name)
    if job.known_labels is None and not true:
        raise EvalstoreError(f"{job.run.name} has no field with a value in any truth. Check its columns.")
    items, texts = zip(*(_stored(side, labels.upload(session)) for side in values), strict=True)
    matched = match_items(*items).subquery()
    columns: dict[str, Expr] = {name: matched.c[name] for name in ("hits", "extras", "misses")}
    for side, text in zip(roles.SIDES, texts, strict=True):
        columns[side] = when(rows.c[side].is_not(None), f.coalesce(text.c.text, "{}"))
    return task_rows.item_rows(session, aligned, labels, [matched, *texts], columns)
