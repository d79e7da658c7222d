"""Spans as Label Studio and doccano export them."""

from evalstore.columns import lists, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, Table
from evalstore.db.sql import Expr, constant, each, f, only, when
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows, inside
from evalstore.text.notes import Note
from evalstore.text.wording import plural

_SPAN_COLUMNS = ("label", "labels", "entities", "spans", "ents")


def _spans(results: Expr) -> Expr:
    """An annotation also holds relations and choices."""
    values = f.json_extract(results, "$.result[*].value")
    return when(results.is_not(None), lists.as_json(only(values, lambda it: f.json_exists(it, "$.start"))))


def _label_studio(given: ToolTable) -> Table:
    rows = ToolRows.of(given)
    done = only(inside(rows["annotations"], "$[*]"), lambda it: inside(it, "$.was_cancelled").is_distinct_from("true"))
    rows = rows.adding(done=done, own=lists.item(inside(rows["predictions"], "$[*]"), -1))
    chosen = lists.item(only(rows.c.done, lambda it: inside(it, "$.ground_truth") == "true"), 1)
    annotated = _spans(f.coalesce(chosen, lists.item(rows.c.done, 1)))
    forms = f.list_unique(each(rows.c.done, lambda it: f.list_sort(inside(_spans(it), "$[*]"))))
    (disputed,) = rows.one(f.count().filter(chosen.is_(None), forms > constant(1)))
    text = (
        f"In {plural(disputed, 'task')}, the annotations differ and none is marked as ground truth. The first counts."
    )
    columns = {"text": f.coalesce(inside(rows["data"], "$.text"), lists.item(inside(rows["data"], "$.*"), 1))}
    if given.truth_is_elsewhere:
        has_own = rows.one(f.count(inside(rows.c.own, "$.result")))[0]
        columns["prediction"] = _spans(rows.c.own) if has_own else annotated
        return rows.table(columns)
    columns |= {"truth": annotated} | ({} if given.is_truth else {"prediction": _spans(rows.c.own)})
    return rows.table(columns, [Note("several_annotations", text)] * bool(disputed), skip_unlabelled=True)


def adapt(given: ToolTable) -> Table | None:
    options, table = given.options, given.table
    if options.shape is not Shape.TAGS or table.headless:
        return None
    if given.has("data") and any(
        '"result"' in it for name in ("annotations", "predictions") for it in given.first(given[name])
    ):
        return _label_studio(given)
    role, named = (roles.PREDICTION, options.prediction) if given.truth_is_elsewhere else (roles.TRUTH, options.truth)
    found = [name for name in _SPAN_COLUMNS if given.has(name)]
    if named or len(found) != 1 or roles.find(table, role):
        return None
    # An earlier doccano calls the text `data`.
    text = [Column("text", given["data"])] if given.has("data") and not given.has("text") else []
    return given.with_columns([Column(role.what, given[found[0]]), *text])
