"""Answers that a harness has marked itself, by rules that its log doesn't hold.

Accuracy must be the harness's own. Where comparing each answer with its target gives the same marks, the answers are
labels and every metric applies. Otherwise all that is known is which examples were right.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.answers import is_free_text
from evalstore.columns.labels import NO_TARGET, WRONG
from evalstore.columns.shapes import Shape
from evalstore.columns.table import CONTENT, StatedFigure, Table
from evalstore.db.sql import Expr, as_number, constant, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import quoted, quoted_listing

# Targets are classes if they are this few, or if each has this many examples on average. Answers to sums are not.
_FEW = 10


def _has_prediction(given: ToolTable) -> bool:
    return bool(given.options.prediction or roles.find(given.table, roles.PREDICTION))


def is_rescored(given: ToolTable) -> bool:
    """Whether the user has said how to score the answers, so that the harness's marks don't count."""
    options = given.options
    other_truth = given.is_truth or given.truth_is_elsewhere or options.truth or options.shape is not Shape.LABEL
    rescored = bool(
        other_truth or is_free_text(options) or _has_prediction(given) or options.for_predictions.map or options.score
    )
    if options.scorer and is_free_text(options):
        raise EvalstoreError(
            f"{flag('--scorer')} takes the log's own marks, and {flag('--extract')} or {flag('--find-label')} makes "
            "new ones. Give one."
        )
    return rescored


def chosen_scorer(given: ToolTable, names: Sequence[str]) -> str | None:
    wanted = given.options.scorer
    if wanted is not None and wanted not in names:
        raise EvalstoreError(
            f"{given.table.name} has no scorer {quoted(wanted)}. It has {quoted_listing(names, 12) or 'none'}."
        )
    return wanted or next(iter(names), None)


def other_scorers(given: ToolTable, names: Sequence[str]) -> list[Note]:
    if len(names) < 2 or given.options.scorer or is_rescored(given):
        return []
    text = f"Scored by {quoted(names[0])}. The log also has {quoted_listing(names[1:], 6)}; {flag('--scorer')} chooses."
    return [Note("other_scorers", text)]


def with_figures(given: ToolTable, table: Table, figures: Iterable[StatedFigure]) -> Table:
    own_rules = ["marks the answers by its own rules"]
    return replace(table, stated=[it._replace(causes=own_rules) if is_rescored(given) else it for it in figures])


def with_content(rows: ToolRows, asked: Expr, identity: Expr) -> ToolRows:
    """Adds `content`, a digest that matches examples across runs if their ids moved. Duplicates are numbered."""
    rows = rows.adding(asked=f.left(f.sha256(f.coalesce(asked, identity)), 16), identity=identity)
    twin = f.dense_rank().over(partition_by=rows.c.asked, order_by=[f.length(rows.c.identity), rows.c.identity])
    return rows.adding(content=f.concat(rows.c.asked, "-", twin))


def answers_table(
    rows: ToolRows, truth: Expr, prediction: Expr, fields: Sequence[str], notes: Sequence[Note], **defaults: Any
) -> Table:
    """A table of `truth`, `prediction` and the `fields`. A column that the user has added to the log stays."""
    given = rows.given
    columns = {} if given.has("truth") else {"truth": truth}
    if not given.has("prediction") and (given.options.prediction or not _has_prediction(given)):
        columns["prediction"] = prediction
    columns |= {CONTENT: rows.c.content} if "content" in rows.c and not given.options.id else {}
    # The log's own `target` would be a second candidate.
    defaults |= {} if given.truth_is_elsewhere else {"truth": "truth"}
    if measures := defaults.pop("measure", ()):
        counts = rows.one(*(f.count(rows.c[name]) for name in measures))
        defaults["measure"] = tuple(name for name, count in zip(measures, counts, strict=True) if count)
    return rows.table(columns | {name: rows.c[name] for name in fields}, notes, **defaults)


def _alike(answer: Expr, target: Expr) -> Expr:
    """Covers every pair that could end up as one label."""
    same = f.lower(f.nfc_normalize(answer)) == f.lower(f.nfc_normalize(target))
    return f.coalesce(same | (as_number(answer) == as_number(target)), sa.false())  # type: ignore[no-any-return]


def _are_labels(rows: ToolRows) -> bool:
    target, answer, mark = rows.c.target, rows.c.answer, rows.c.mark
    agrees = mark.is_(None) | ((mark == constant(1)) == _alike(answer, target))
    if not rows.always(target.is_not(None) & ~f.prefix(target, "[") & agrees):
        return False
    size, targets, answered, among = rows.one(
        f.count(), f.count(target.distinct()), f.count(answer), f.count(rows.c.known)
    )
    return bool(targets <= max(_FEW, size / _FEW) and 2 * among > answered)


def _with_known(rows: ToolRows) -> ToolRows:
    """Adds `known`, the target that an answer spells. A harness that ignores case takes "No" for the class "no"."""
    targets = sa.select(f.min(rows.c.target).label("known")).group_by(f.lower(rows.c.target)).subquery()
    joined = rows.relation.outerjoin(targets, f.lower(targets.c.known) == f.lower(rows.c.answer))
    return replace(rows, relation=sa.select(rows.relation, targets.c.known).select_from(joined).subquery())


def marked_table(rows: ToolRows, fields: Sequence[str], notes: Sequence[Note] = (), **defaults: Any) -> Table:
    """`rows` have a `target`, the model's `response`, the `answer` found in it, and a `mark` that is 1 for right.

    An example is unanswered if it has no mark, or if it is not right and `answered` is false.
    """
    rows = rows.adding(target=trimmed(rows.c.target), answer=trimmed(rows.c.answer))
    if is_rescored(rows.given):
        found = rows.c.response if is_free_text(rows.given.options) else f.coalesce(rows.c.answer, rows.c.response)
        return answers_table(rows, rows.c.target, when(rows.c.answered, found), fields, notes, **defaults)
    rows = _with_known(rows)
    graded = not _are_labels(rows)
    # Brackets would make a list of targets look like a set of labels.
    truth = f.coalesce(trimmed(f.regexp_replace(rows.c.target, r"(?s)^\[+(.*?)\]+$", r"\1")), NO_TARGET)
    wrong = sa.literal(WRONG) if graded else f.coalesce(rows.c.known, rows.c.answer)
    prediction = sa.case((rows.c.mark == constant(1), truth), (rows.c.mark.is_not(None) & rows.c.answered, wrong))
    return replace(answers_table(rows, truth, prediction, fields, notes, **defaults), graded=graded)
