"""spaCy's `cats`: an object with a number for each label, which is 0 or 1 in a truth and a score in a prediction."""

import re

from evalstore.columns import lists, paths, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import UNJUDGED, Table
from evalstore.db.sql import Expr, as_number, constant, each, f, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import quoted

_CATS = re.compile(r"(.*_)?cats(_.*)?")
_PREDICTED = re.compile(r"pred|score|model")


def _read(rows: ToolRows, name: str, side: str) -> tuple[ToolRows, list[str]]:
    """Adds the field `side`, with a number or null for each label, and gives those labels in the file's order."""
    session, text = rows.given.session, trimmed(rows[name])
    rows = rows.adding(cats=lists.json_in(text))
    rows = rows.adding(labels=f.json_keys(rows.c.cats), values=f.json_extract_string(rows.c.cats, "$.*"))
    labels, values = rows.c.labels, rows.c["values"]
    words = only(values, lambda value: value.is_not(None) & as_number(value).is_(None))
    rows.refuse(
        trimmed(rows[name]).is_not(None)
        & (f.json_type(rows.c.cats).is_distinct_from("OBJECT") | (f.len(words) > constant(0))),
        lambda row: f"has no object with a number for each label in {quoted(name)}.",
    )
    known = [label for (label,) in session.rows(paths.keys_of(rows.c.cats))]
    if set(known) == set(rows.given.options.classes):
        known = list(rows.given.options.classes)
    if not known:
        raise EvalstoreError(f"{rows.given.table.name} has no label in {quoted(name)}.")
    numbers = each(
        f.list_value(*known), lambda label: as_number(f.list_extract(values, f.list_position(labels, label)))
    )
    return rows.adding(**{side: when(f.len(labels) > constant(0), numbers)}), known


def _above(numbers: Expr, labels: list[str], least: float) -> Expr:
    reaching = only(f.list_value(*labels), lambda label, index: f.list_extract(numbers, index) >= constant(least))
    return when(numbers.is_not(None), reaching)


def _truth(rows: ToolRows, name: str, labels: list[str]) -> tuple[dict[str, Expr], list[Note]]:
    # spaCy takes any value above 0 as true.
    true = _above(rows.c.truth, labels, 1e-300)
    if rows.given.options.shape is Shape.LABEL:
        rows.refuse(
            f.len(true) > constant(1), lambda row: f"has several true labels. Give {flag('--task', 'multi-label')}."
        )
        return {name: lists.item(true, 1)}, []
    is_partial = f.list_count(rows.c.truth) < constant(len(labels))
    partial, least = rows.one(f.count().filter(is_partial), f.min(f.list_min(rows.c.truth)))
    columns = {name: lists.as_json(true)}
    if partial and least > 0:
        text = (
            "The truth lists no label with 0, so those that it leaves out count as 0. spaCy would skip them, and so "
            "never find a false positive."
        )
        return columns, [Note("partial_cats", text)]
    absent = only(f.list_value(*labels), lambda label, index: f.list_extract(rows.c.truth, index).is_(None))
    return columns | ({UNJUDGED: lists.as_json(absent)} if partial else {}), []


def _true_column(given: ToolTable, named: list[str]) -> str | None:
    options = given.options
    column = roles.lookup(given.table, options.truth) if options.truth else roles.find(given.table, roles.TRUTH)
    if column or options.truth:
        return column.name if column else None
    taken = (options.prediction, *options.score)
    likely = [name for name in named if not _PREDICTED.search(name) and name not in taken]
    return likely[0] if len(likely) == 1 else None


def _predicted_column(given: ToolTable, named: list[str]) -> str | None:
    told = given.options.score or [given.options.prediction or ""]
    column = roles.lookup(given.table, told[0]) if told[0] else roles.find(given.table, roles.PREDICTION)
    if column or told[0]:
        return column.name if column and len(told) == 1 else None
    return named[0] if len(named) == 1 else None


def _columns(given: ToolTable) -> tuple[str | None, str | None]:
    """The names of the true and of the predicted `cats`, where they are such objects."""
    named = [column.name for column in given.table.named if _CATS.fullmatch(column.name)]
    if not named:
        return None, None
    truth = None if given.truth_is_elsewhere else _true_column(given, named)
    prediction = None if given.is_truth else _predicted_column(given, [name for name in named if name != truth])

    def holds_objects(name: str | None) -> str | None:
        return name if name and any(text.startswith("{") for text in given.first(given[name])) else None

    return holds_objects(truth), holds_objects(prediction)


def _prediction(
    rows: ToolRows, name: str, labels: list[str], single: bool
) -> tuple[dict[str, Expr], dict[str, object]]:
    """The columns that take the place of predicted `cats`, and the options that name them."""
    options = rows.given.options
    # As in spaCy, a label that a prediction leaves out has the score 0.
    scores = each(rows.c.scores, lambda score: f.coalesce(score, constant(0.0)))
    if options.score or options.threshold is not None:
        return {name: lists.as_json(scores)}, {"score": (name,), "classes": tuple(labels)}
    best = f.list_extract(f.list_value(*labels), f.list_position(scores, f.list_max(scores)))
    decided = lists.as_json(_above(rows.c.scores, labels, options.cutoff))
    columns = {name: when(f.list_max(scores) != constant(0), best) if single else decided}
    if rows.always(rows.c.scores.is_(None) | f.list_has_all(f.list_value(0.0, 1.0), scores)):
        return columns, {"prediction": name}
    columns["scores"] = lists.as_json(scores)
    return columns, {"prediction": name, "score": ("scores",), "classes": tuple(labels)}


def adapt(given: ToolTable) -> Table | None:
    options = given.options
    truth, prediction = _columns(given) if options.shape.is_labels else (None, None)
    if not (truth or prediction):
        return None
    rows, single = ToolRows.of(given), options.shape is Shape.LABEL
    true, predicted = list[str](), list[str]()
    if truth:
        rows, true = _read(rows, truth, "truth")
    if prediction:
        rows, predicted = _read(rows, prediction, "scores")
    if single and len(predicted or true) == 1:
        raise EvalstoreError(
            f"{given.table.name} has only the label {quoted((predicted or true)[0])}, which applies or doesn't. Give "
            f"{flag('--task', 'multi-label')}."
        )

    columns: dict[str, Expr] = {}
    defaults: dict[str, object] = {"keep": ("text",)} if given.has("text") else {}
    notes: list[Note] = []
    if truth:
        columns, notes = _truth(rows, truth, true)
        defaults["truth"] = truth
    if prediction:
        made, implied = _prediction(rows, prediction, predicted, single)
        columns, defaults = columns | made, defaults | implied
    return rows.table(columns, notes, **defaults)
