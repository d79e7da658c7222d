"""Whether a file is fit to update a test set, and what its user should hear of. Each runs before anything is stored."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, f, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.tasks import TASKS
from evalstore.tasks.ranking.task import NOTHING_RELEVANT
from evalstore.testsets.examples import TRUTH, ids_of, label_fields, labels_of, values_by_id
from evalstore.testsets.predictions import PredictionLayout
from evalstore.testsets.review import ORIGINAL
from evalstore.testsets.truth_file import TruthFile
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import digit_key
from evalstore.text.wording import nearest, plural, quoted, quoted_listing


def _lacking(labels: Sequence[str], known: Iterable[str]) -> list[str]:
    keys = set(map(digit_key, known))
    return [label for label in labels if digit_key(label) not in keys]


def _of_runs(session: Session, test_set: StoredTestSet, labels: Sequence[str]) -> list[str]:
    """Those among `labels`, and others, that the test set's runs predict or score. Late labels may be slow to come."""
    runs, classes, answers = tables.runs.c, tables.classes.c, tables.predictions.c
    own = sa.select(runs.run_id).where(runs.truth_name == test_set.name)
    found = sa.union(
        sa.select(classes.label).where(classes.run_id.in_(own)),
        sa.select(answers.prediction).where(answers.run_id.in_(own), answers.prediction.in_(labels)),
    )
    layouts = session.rows(own.with_only_columns(runs.prediction_layout).distinct())
    scored = (name for (text,) in layouts for name in PredictionLayout.from_json(text).score_names or ())
    return [*(label for (label,) in session.rows(found)), *scored]


def _new_labels(session: Session, file: TruthFile, test_set: StoredTestSet) -> list[Note]:
    old, given = test_set.settings, file.settings.labels
    known = [*old.labels, *old.classes, *filter(None, [old.positive])]
    new = _lacking(given, [*known, *(file.settings.classes if file.declares_classes else ())])
    if not (old.labels and new and (new := _lacking(new, _of_runs(session, test_set, new)))):
        return []
    by_case = {label.casefold(): label for label in known}
    if twin := next((label for label in new if label.casefold() in by_case), None):
        raise EvalstoreError(
            f"{file.name} has the label {quoted(twin)}, where {test_set} has {quoted(by_case[twin.casefold()])}. Mend "
            "it "
            f"or, if it is another class, name it with {flag('--class')}."
        )
    # The first labels to come are often all of one class, and the next all of the other.
    is_second = TASKS[test_set.task].has_confusion and len(set(map(digit_key, known))) == len(given) == 1
    if len(new) == len(given) and not is_second:
        raise EvalstoreError(
            f"{file.name} has the labels {quoted_listing(given)}, and {test_set} has none of them: it has "
            f"{quoted_listing(old.labels)}. Check the file and {flag('--truth')}. If they are new classes, name them "
            f"with {flag('--class')}."
        )
    text = f"{file.name} brings {plural(len(new), 'label')} that {test_set} didn't have: {quoted_listing(new)}."
    return [Note("new_labels", text + nearest(new[0], dict.fromkeys(known[:5000])))]


def _require_label_columns(session: Session, file: TruthFile, test_set: StoredTestSet) -> None:
    """An example's labels are one truth, so a column that is missing would take its label from every row."""
    if file.label_columns is not None and (lacking := _lacking(labels_of(session, test_set), file.label_columns)):
        raise EvalstoreError(
            f"{file.name} has a column for each label, but none for {quoted_listing(lacking)}, which its examples "
            f"would lose. Give every label's column or, for a whole new truth, {flag('--replace')}."
        )


def _as_number(identity: Expr) -> Expr:
    """A whole number as a spreadsheet or a column of floats leaves it, and null for any other id."""
    return f.nullif(f.regexp_extract(identity, r"^0*(\d+)(\.0+)?$", constant(1)), "")  # type: ignore[no-any-return]


def _refuse_respelled(session: Session, file: TruthFile, test_set: StoredTestSet, strangers: Relation) -> None:
    """The id 7 in place of 007 would add an example, and leave the one that was meant as it is."""
    ids = ids_of(test_set)
    query = sa.select(strangers.c.example_id, ids.c.example_id.label("known"))
    query = query.join_from(strangers, ids, _as_number(ids.c.example_id) == _as_number(strangers.c.example_id))
    unnamed = ids.c.example_id.not_in(sa.select(file.rows.c.example_id).correlate(None))
    if found := session.first(query.where(unnamed).order_by(strangers.c.place)):
        raise EvalstoreError(
            f"{file.name} has the id {quoted(found.example_id)} where {test_set} has {quoted(found.known)}, as when a "
            "spreadsheet reads ids as numbers. Spell them alike or, if they are two examples, put both in the file."
        )


def _new_ids(session: Session, file: TruthFile, test_set: StoredTestSet) -> list[Note]:
    """Whether the file's rows can be told to be the test set's examples."""
    ids, rows = ids_of(test_set), file.rows
    size, held = session.count(rows), session.count(ids)
    if not file.has_ids and test_set.has_ids:
        raise EvalstoreError(
            f"{file.name} has no ids, and {test_set} does, so its rows can't be matched safely. Name them with "
            f"{flag('--id')}."
        )
    if not file.has_ids and held and size != held:
        raise EvalstoreError(
            f"{file.name} has no ids and {plural(size, 'row')}, and {test_set} has {held:,}. Give every row, or "
            "add an id column that holds each row's number from 1."
        )
    strangers = sa.select(rows.c.example_id, rows.c.place)
    unknown = strangers.where(~sa.exists().where(ids.c.example_id == rows.c.example_id)).subquery()
    count, first = session.one(sa.select(f.count(), f.arg_min(unknown.c.example_id, unknown.c.place)))
    if not (count and held):
        return []
    _refuse_respelled(session, file, test_set, unknown)
    if not test_set.has_ids or file.original is not None or (TRUTH not in file.values and count == size):
        how = "" if test_set.has_ids else " Its examples are known by their row's number from 1."
        raise EvalstoreError(f"{file.name} has the id {quoted(first)}, which {test_set} lacks ({count:,} in all).{how}")
    if TRUTH not in file.values:
        text = f"{file.name} has columns for {plural(count, 'id')} with no truth, such as {quoted(first)}."
        return [Note("unknown_ids", f"{text} They count once they get one.")]
    runs = tables.runs.c
    if count == size and session.first(
        sa.select(runs.run_id).where(runs.truth_name == test_set.name, runs.pending > 0)
    ):
        text = f"No stored run has any id of {file.name}, such as {quoted(first)}, so no pending example got its truth."
        return [Note("no_pending_matched", f"{text} If one should have, check that both spell ids alike.")]
    return []


def since_the_review(session: Session, file: TruthFile, test_set: StoredTestSet, changes: Relation) -> list[Note]:
    """The rows of a review file whose truth has changed since the file was written. `changes` are its new edits."""
    if (original := file.original) is None or file.label_field is not None:
        return []
    rows, held, stored = file.rows, values_by_id(test_set, [TRUTH]), tables.truth_values.c
    same = (
        stored.test_set == test_set.name,
        stored.field.in_(label_fields(test_set.settings)),
        stored.number == held.c.number,
    )
    was_true = sa.exists().where(*same, stored.value == original)
    query = sa.select(rows.c.example_id, original.label("original"), held.c.value, file.values[TRUTH].label("truth"))
    query = query.add_columns(rows.c.example_id.in_(sa.select(changes.c.example_id)).label("is_new"))
    query = query.join_from(rows, held, held.c.example_id == rows.c.example_id)
    moved = session.rows(query.where(was_true, held.c.value.is_distinct_from(original)).order_by(rows.c.place))
    if clashes := [row for row in moved if row.is_new and row.truth not in (None, row.value)]:
        row = clashes[0]
        since = "retired" if row.value is None else f"corrected to {quoted(row.value)}"
        raise EvalstoreError(
            f"{file.name} changes {quoted(row.example_id)} from {quoted(row.original)} to {quoted(row.truth)}, but it "
            f"has since been {since} ({len(clashes):,} in all). Remove the row or, to overrule that, empty its "
            f"{ORIGINAL} cell."
        )
    if not (kept := [row.example_id for row in moved if row.truth is None]):
        return []
    text = f"{file.name} was written before later changes to {quoted_listing(kept, 3)}. It doesn't edit those"
    return [Note("stale_review", f"{text}, so the changes stay.")]


def _dropped_judgements(session: Session, file: TruthFile, test_set: StoredTestSet) -> list[Note]:
    """A query's judgements are one truth, so a file that corrects one of them has to repeat the others."""
    if Capability.RANKS not in TASKS[test_set.task].capabilities or TRUTH not in file.values or not test_set.version:
        return []
    rows, held = file.rows, values_by_id(test_set, [TRUTH])
    # The file's own text also names the items that it judges not relevant.
    named = (f.json_keys(when(f.json_valid(text), text, "{}")) for text in (rows.c.truth, file.values[TRUTH]))
    lacks = ~f.list_has_all(f.list_concat(*named), f.json_keys(held.c.value))
    query = sa.select(f.count(), f.arg_min(rows.c.example_id, rows.c.place))
    query = query.join_from(rows, held, held.c.example_id == rows.c.example_id)
    queries, first = session.one(query.where(file.values[TRUTH].is_not(None), held.c.value != NOTHING_RELEVANT, lacks))
    if not queries:
        return []
    text = (
        f"{file.name} leaves out items that were relevant to {plural(queries, 'query')}, such as {quoted(first)}, and "
        "they no longer are. An update replaces all of a query's judgements, so it has to repeat those that stay."
    )
    return [Note("judgements_dropped", text)]


def check(session: Session, file: TruthFile, test_set: StoredTestSet, *, retire_rest: bool) -> list[Note]:
    notes = [*_new_labels(session, file, test_set), *_new_ids(session, file, test_set)]
    if retire_rest and TRUTH not in file.values:
        raise EvalstoreError(f"{flag('--replace')} would retire every example, since {file.name} has no truth.")
    if retire_rest and file.original is not None:
        raise EvalstoreError(
            f"{flag('--replace')} would retire all but the edited rows, since {file.name} is a review file."
        )
    if retire_rest:
        return notes
    _require_label_columns(session, file, test_set)
    if file.original is not None or file.label_field is not None:
        return notes
    return [*notes, *_dropped_judgements(session, file, test_set)]
