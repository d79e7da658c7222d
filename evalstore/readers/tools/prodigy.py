"""Prodigy's `db-out`. Only an accepted answer is a true label; the examples that have none are left out."""

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Table
from evalstore.db.sql import Expr, constant, f, trimmed, when
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

_ANSWERS = {"accept", "reject", "ignore"}
_HASH = "_input_hash"


def _annotation(given: ToolTable) -> str | None:
    """The column that holds what was accepted, or None if this is no export or the truth is elsewhere in it."""
    names = ["spans"] if given.options.shape is Shape.TAGS else ["accept", "label"]
    options, own_keys = given.options, any(map(given.has, (_HASH, "_task_hash", "_view_id")))
    wanted = options.truth and options.truth.removesuffix(".0")
    name = next((name for name in names if given.has(name) and wanted in (None, name)), None)
    if name is None or not given.has("answer") or options.prediction == "answer":
        return None
    # In an ordinary table, accept and reject may be the classes.
    if not own_keys and (given.table.sheet or not given.has("text") or _ANSWERS & set(given.first(given[name]))):
        return None
    answers = set(given.first(given["answer"]))
    return name if answers and answers <= _ANSWERS else None


def _identity(rows: ToolRows) -> Expr:
    """What tells one example from another. Without ids, each line is its own, as it is for the run."""
    table = rows.view().table
    column = roles.find(table, roles.ID, rows.given.options.id) or roles.lookup(table, _HASH)
    return f.coalesce(trimmed(column.text) if column else None, f.concat("line ", rows.c.place))  # type: ignore[no-any-return]


def _truth(rows: ToolRows, name: str) -> ToolRows:
    """Adds `truth`, which is the same on all the lines of an example."""
    shape, accepted = rows.given.options.shape, rows["answer"] == "accept"
    if name == "spans":
        rows = rows.adding(found=when(accepted, f.coalesce(rows[name], "[]")))
    else:
        chosen = when(rows["label"].is_not(None), f.list_value(rows["label"]))
        if name == "accept":
            listed = f.coalesce(lists.texts_in(rows[name]), lists.no_texts())
            chosen = when(rows[name].is_(None) & rows["label"].is_not(None), chosen, listed)
        rows = rows.adding(found=when(accepted, f.list_sort(chosen)))
    same = {"partition_by": rows.c.example}
    # A line with one `label` answers a question about that label alone, so an example's lines add up.
    if name == "label" and shape is Shape.LABEL_SET:
        together = f.list_sort(f.list_distinct(f.flatten(f.list(rows.c.found).over(**same))))
        return rows.adding(truth=when(f.count(rows.c.found).over(**same) > constant(0), lists.as_json(together)))
    rows = rows.adding(truth=f.max(rows.c.found).over(**same))
    rows.refuse(
        rows.c.found != rows.c.truth,
        lambda row: (
            "accepts something else than another line of the same example. Settle it with `prodigy review`"
            + ("." if shape is not Shape.LABEL else f", or give {flag('--task', 'multi-label')}.")
        ),
    )
    if shape is Shape.LABEL:
        several = f.len(rows.c.truth) > constant(1)
        rows.refuse(several, lambda row: f"accepts {len(row.truth)} labels. Give {flag('--task', 'multi-label')}.")
        return rows.adding(truth=lists.item(rows.c.truth, 1))
    return rows if name == "spans" else rows.adding(truth=lists.as_json(rows.c.truth))


def adapt(given: ToolTable) -> Table | None:
    options, truths = given.options, given.truths
    if given.truth_is_elsewhere:
        # A run that was made from the export keeps its hashes, which are then the ids.
        hashed = truths and given.has(_HASH) and roles.lookup(truths, _HASH) and not roles.find(truths, roles.ID)
        return given.with_columns([], id=_HASH) if hashed and not given.has("cats") else None
    name = _annotation(given) if options.shape in (Shape.LABEL, Shape.LABEL_SET, Shape.TAGS) else None
    if name is None:
        return None
    rows = ToolRows.of(given)
    rows = _truth(rows.adding(example=_identity(rows)), name)
    rejected, labels, label = rows.one(
        f.count().filter(rows["answer"] == "reject"), f.count(rows["label"].distinct()), f.min(rows["label"])
    )
    notes = []
    if name == "label" and labels == 1 and rejected:
        text = (
            f"Every line asks about {quoted(label)}, so without the {plural(rejected, 'rejected one')} nothing is "
            f"a negative. To count them as such, give {flag('--truth')} answer with {flag('--map')} and "
            f"{flag('--ignore-label')} ignore."
        )
        notes.append(Note("only_accepted_label", text))
    rows = rows.adding(first=f.min(rows.c.place).over(partition_by=rows.c.example))
    rows = rows.where(rows.c.place == rows.c.first)
    # Spans count characters, and its tokens are objects.
    columns = {options.truth or name: rows.c.truth} | ({"tokens": sa.null()} if name == "spans" else {})
    kept = {"keep": ("text",)} if given.has("text") and name != "spans" else {}
    return rows.table(columns, notes, truth=name, skip_unlabelled=True, **kept)
