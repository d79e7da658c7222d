"""Who gave an example which label and when, and which truths a version changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from typing import Any, NamedTuple

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import among, constant, f
from evalstore.interface.results import Rows
from evalstore.tasks import TASKS
from evalstore.testsets import versions
from evalstore.testsets.examples import TRUTH, TruthRows, column_field, ids_of, label_fields, rank, values_of
from evalstore.testsets.predictions import parse_labels
from evalstore.testsets.results import LabelChange, Labelling, VersionChanges
from evalstore.testsets.versions import StoredTestSet

# The source of the labels that a review in the app saves is this, and the reviewer's name.
REVIEW_BY = "review by "
_CHANGES_LISTED = 1000


class Label(NamedTuple):
    """`stored` is its text in the test set. `text` and `detail` are as the task has them in a run's rows."""

    stored: str
    text: str
    detail: str | None


class LabelledExample(NamedTuple):
    """`labellings` come newest first."""

    truth: Label | None
    columns: Mapping[str, str]
    labellings: Sequence[Labelling]


def _read(session: Session, examples: TruthRows, labels: Iterable[tuple[int, str | None]]) -> dict[Any, Label]:
    """Stored labels, by their example's number and their text."""
    given = [(number, value) for number, value in dict.fromkeys(labels) if value is not None]
    if TASKS[examples.test_set.task].is_estimable or not given:
        return {key: Label(key[1], key[1], None) for key in given}
    rows = session.upload(((n, *it) for n, it in enumerate(given)), place="BIGINT", number="BIGINT", value="VARCHAR")
    parsed = parse_labels(session, examples, rows).rows
    found = session.rows(sa.select(parsed.c.position, parsed.c.truth, parsed.c.get("detail", sa.null())))
    return {given[place]: Label(given[place][1], text, detail) for place, text, detail in found}


def labelled_examples(session: Session, test_set: StoredTestSet, wanted: Sequence[str]) -> dict[str, LabelledExample]:
    """Those of the `wanted` ids that the test set knows."""
    ids, stored, made, task = ids_of(test_set), tables.truth_values.c, tables.truth_versions.c, TASKS[test_set.task]
    known = [row.number for row in session.rows(sa.select(ids.c.number).where(ids.c.example_id.in_(wanted)))]
    examples = TruthRows(session, test_set, numbers=sa.select(ids.c.number).where(among(ids.c.number, known)))
    names = test_set.settings.columns
    columns = (examples.field(column_field(name)) for name in names)
    own = examples.rows.c
    rows = session.rows(sa.select(own.number, own.example_id, examples.field(TRUTH).label("truth"), *columns))

    highest = f.max(rank(test_set)).over(partition_by=[stored.number, stored.field])
    query = sa.select(tables.truth_values, made.created_at, f.coalesce(rank(test_set) == highest, False).label("holds"))
    same = sa.and_(made.test_set == stored.test_set, made.version == stored.version)
    query = query.outerjoin_from(tables.truth_values, tables.truth_versions, same).where(
        stored.test_set == test_set.name,
        among(stored.number, known),
        stored.field.in_(label_fields(test_set.settings)),
        # Any file may repeat a label, but a reviewer who does so has looked at it.
        stored.depth.is_not(None) | sa.and_(stored.field == TRUTH, stored.source.startswith(REVIEW_BY)),
    )
    order = made.created_at.desc().nulls_first(), stored.depth.desc().nulls_last(), stored.field, stored.source
    said = session.rows(query.order_by(*order))
    labels = _read(
        session, examples, [*((it.number, it.truth) for it in rows), *((it.number, it.value) for it in said)]
    )
    labellings, truths = defaultdict(list), {row.number: row.truth for row in rows}
    for row in said:
        kind, _, name = row.field.partition(":")
        label = labels.get((row.number, row.value))
        labellings[row.number].append(
            Labelling(
                kind=kind if name else "confirmation" if row.depth is None else "ruling",
                by=name or row.source,
                label=label and task.show(label.text, label.detail),
                version=row.version,
                at=row.created_at and row.created_at.replace(tzinfo=UTC),
                holds=row.holds or (row.depth is None and row.value == truths[row.number]),
                text=label and label.text,
                marked=task.alone(label.text, label.detail) if label else (),
            )
        )
    return {
        row.example_id: LabelledExample(
            labels.get((row.number, row.truth)),
            {name: value for name, value in zip(names, row[3:], strict=True) if value},
            labellings[row.number],
        )
        for row in rows
    }


def reviewed_ids(session: Session, test_set: StoredTestSet, field: str) -> set[str]:
    """The examples that a review has given a label in `field`, or has confirmed."""
    ids, stored = ids_of(test_set), tables.truth_values.c
    own = stored.test_set == test_set.name, stored.field == field, stored.source.startswith(REVIEW_BY)
    reviewed = ids.c.number.in_(sa.select(stored.number).where(*own))
    return {row.example_id for row in session.rows(sa.select(ids.c.example_id).where(reviewed))}


def changes_in(session: Session, name: str, version: int) -> VersionChanges:
    """Corrections come first, and then the examples that were retired."""
    after, before = (versions.find(session, name, it) for it in (version, version - 1))
    stored, ids, task = tables.truth_values.c, ids_of(after), TASKS[after.task]
    own = sa.select(stored.number).where(stored.test_set == name, stored.version == constant(version)).correlate(None)
    old, new = (values_of(it, [TRUTH], own).subquery() for it in (before, after))
    query = sa.select(ids.c.number, ids.c.example_id, old.c.value.label("before"), new.c.value.label("after"))
    query = query.select_from(
        ids.outerjoin(old, old.c.number == ids.c.number).outerjoin(new, new.c.number == ids.c.number)
    )
    changed = session.stage(query.where(old.c.value.is_distinct_from(new.c.value)))
    order = changed.c.before.is_(None), changed.c.after.is_(None), changed.c.number
    first = session.stage(sa.select(changed).order_by(*order).limit(_CHANGES_LISTED))
    rows, examples = session.rows(sa.select(first)), TruthRows(session, after, numbers=sa.select(first.c.number))
    labels = _read(session, examples, ((row.number, value) for row in rows for value in row[2:]))

    def shown(number: int, value: str | None) -> str | None:
        return (label := labels.get((number, value))) and task.show(label.text, label.detail)

    changes = Rows(LabelChange(row.example_id, *(shown(row.number, value) for value in row[2:])) for row in rows)
    return VersionChanges(name, versions.history_of(session, name)[version - 1], session.count(changed), changes)
