"""What the pipelines of Transformers return: a label with its score, a list of those, or a zero-shot answer."""

import re

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Table
from evalstore.db.sql import Expr, constant, each, f, only, when
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows, inside
from evalstore.text.spelling import sort_key
from evalstore.text.wording import quoted

_SCORED = re.compile(r"""(?s)[\[\s]*\{(?=.*["']labels?["']\s*:)(?=.*["']scores?["']\s*:)""")
_PREFIX = "score of "


def _answers(given: ToolTable) -> tuple[str, Expr] | None:
    """The name of the column of predictions, and each row's answer as JSON."""
    table, options = given.table, given.options
    if given.has("sequence", "labels", "scores") and options.prediction is None:
        return "prediction", sa.cast(
            f.json_object(*(it for key in ("labels", "scores") for it in (key, f.json(lists.json_in(given[key]))))),
            sa.String,
        )
    if given.truth_is_elsewhere and [it.name for it in table.named] == ["label", "score"] and not options.named_columns:
        return "prediction", sa.cast(f.json_object("label", given["label"], "score", given["score"]), sa.String)
    names = [roles.plain_name(options.prediction)] if options.prediction else roles.PREDICTION.names()
    column = next((it for it in table.columns if table.headless or roles.plain_name(it.name) in names), None)
    if column is None or column.typed_number is not None or not any(map(_SCORED.match, given.first(column.text)[:1])):
        return None
    # A zero-shot answer repeats its text, whose quotes would spoil the reading of a dict that Python printed.
    text = f.regexp_replace(column.text, r"(?s)^\{'sequence': .*('labels': \[)", r"{\1")
    return column.name or "prediction", lists.json_in(text)


def _listed(answer: Expr, key: str) -> Expr:
    """The labels or the scores of one answer, in any of its forms."""
    ways = (inside(answer, path) for path in (f"$.{key}s[*]", f"$[*].{key}", f"$[0][*].{key}"))
    lone = when(inside(answer, f"$.{key}").is_not(None), f.list_value(inside(answer, f"$.{key}")))
    return f.coalesce(*(when(f.len(it) > constant(0), it) for it in ways), lone)  # type: ignore[no-any-return]


def _has_numbered_truth(given: ToolTable) -> bool:
    table = given.truths or given.table
    truth = roles.find_truth(table, given.options, own_file=given.truths is not None)
    texts = table.first_values(given.session, truth.text)[0] if truth else []
    return bool(texts) and all(re.fullmatch(r"[\d.,\[\] ]+", text) for text in texts)


def adapt(given: ToolTable) -> Table | None:
    options = given.options
    if given.is_truth or options.spark or not options.shape.is_labels or (found := _answers(given)) is None:
        return None
    name, answer = found
    rows = ToolRows.of(given, answer=answer)
    labels, scores = (
        _listed(rows.c.answer, "label"),
        each(_listed(rows.c.answer, "score"), lambda it: sa.try_cast(it, sa.Double)),
    )
    # A model with no names for its classes calls them LABEL_0...
    is_renamed = options.map or any(old.startswith("LABEL_") for old in options.map_prediction)
    if not is_renamed and _has_numbered_truth(given):
        labels = each(labels, lambda it: f.regexp_replace(it, r"^LABEL_(\d+)$", r"\1"))
    rows = rows.adding(labels=labels, scores=scores)
    labels, scores, own = rows.c.labels, rows.c.scores, rows[name]
    is_whole = f.coalesce(f.len(labels) == f.list_count(scores), sa.false())
    is_blank = f.coalesce(own, rows.c.answer, "").in_(["", "[]", "null"])
    rows.refuse(
        ~is_whole & ~is_blank, lambda row: f"has {quoted(row.answer or 'an answer')}, which is no label with its score."
    )

    every = sorted(rows.one(f.list_distinct(f.flatten(f.list(labels))))[0] or (), key=sort_key)
    is_complete = len(every) > 1 and rows.always(labels.is_(None) | (f.len(labels) == constant(len(every))))
    top = f.list_position(scores, f.list_max(scores))
    prediction = f.list_extract(labels, top)
    if options.shape is Shape.LABEL_SET:
        prediction = lists.as_json(
            only(labels, lambda _, index: f.list_extract(scores, index) >= constant(options.cutoff))
        )
    if is_complete:
        columns = {_PREFIX + label: f.list_extract(scores, f.list_position(labels, label)) for label in every}
        return rows.table(
            {name: prediction, **columns},
            score=(f"{_PREFIX}*",),
            prediction=None if options.threshold is not None else name,
        )
    if options.shape is Shape.LABEL_SET:
        return rows.table({name: prediction}, prediction=name)
    return rows.table(
        {name: prediction, "confidence": f.list_extract(scores, top)}, prediction=name, confidence="confidence"
    )
