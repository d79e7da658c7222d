"""New versions of a test set: what a file changes, the checks on that, and storing it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f
from evalstore.errors import EvalstoreError
from evalstore.ingest.truth_file import TruthFile
from evalstore.tasks import TASKS
from evalstore.testsets import versions
from evalstore.testsets.examples import TRUTH, column_field, ids_of, register_ids, values_of
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.notes import Note
from evalstore.text.spelling import AS_DIGIT, key_of
from evalstore.text.times import now
from evalstore.text.wording import plural, quoted, quoted_listing


@dataclass(frozen=True)
class VersionContent:
    """One version's content. `values` has an `example_id`, `field`, `value` and `place` for each value it sets.

    A null value of the field `truth` retires the example.
    """

    values: Relation
    settings: Settings
    note: str | None = None
    # Those of a version that another store made.
    uuid: str | None = None
    created_at: datetime | None = None
    parents: Sequence[str] | None = None


def create(session: Session, name: str, task: str, *, has_ids: bool = True) -> StoredTestSet:
    """A test set with no truth yet."""
    session.insert_row(tables.test_sets, name=name, task=task, has_ids=has_ids)
    return StoredTestSet(name, task, has_ids)


def require_task(test_set: StoredTestSet, task: str, what: str) -> None:
    if task != test_set.task:
        raise EvalstoreError(f"{what} is read as {task}, but {test_set} is for --task {test_set.task}.")


def _same_labels(file: TruthFile, test_set: StoredTestSet) -> None:
    def keys(*labels: str) -> set[str]:
        return {AS_DIGIT.get(key := key_of(label), key) for label in labels}

    old, new = test_set.settings, file.settings
    known = keys(*old.labels, *old.classes, *filter(None, [old.positive]))
    known |= {"0", "1"} if known <= {"0", "1"} else set()
    declared = keys(*new.classes) if file.declares_classes else set()
    if old.labels and new.labels and not keys(*new.labels) & (known | declared):
        raise EvalstoreError(
            f"{file.name} has the labels {quoted_listing(new.labels)}, and {test_set} has none of them: it has "
            f"{quoted_listing(old.labels)}. Check the file and --truth. If they are new classes, name them with "
            "--class."
        )


def _require_match(session: Session, file: TruthFile, test_set: StoredTestSet) -> list[Note]:
    """Whether the file's rows can be told to be the test set's examples."""
    ids, rows = ids_of(test_set), file.rows
    size, held = session.count(rows), session.count(ids)
    if not file.has_ids and test_set.has_ids:
        raise EvalstoreError(
            f"{file.name} has no ids, and {test_set} does, so its rows can't be matched safely. Name them with --id."
        )
    if not file.has_ids and held and size != held:
        raise EvalstoreError(
            f"{file.name} has no ids and {plural(size, 'row')}, and {test_set} has {held:,}. Give every row, or "
            "add an id column that holds each row's number from 1."
        )
    strangers = sa.select(f.count(), f.arg_min(rows.c.example_id, rows.c.place))
    count, first = session.one(strangers.where(~sa.exists().where(ids.c.example_id == rows.c.example_id)))
    if count and held and ((file.has_ids and not test_set.has_ids) or (TRUTH not in file.values and count == size)):
        how = "" if test_set.has_ids else " Its examples are known by their row's number from 1."
        raise EvalstoreError(f"{file.name} has the id {quoted(first)}, which {test_set} lacks ({count:,} in all).{how}")
    if count and TRUTH not in file.values:
        text = f"{file.name} has columns for {plural(count, 'id')} with no truth, such as {quoted(first)}."
        return [Note("unknown_ids", f"{text} They count once they get one.")]
    return []


def _long(rows: Relation, values: Mapping[str, Expr]) -> list[Select]:
    """A row with no truth leaves the truth, and what goes with it, as it is."""
    parts = []
    for name, value in values.items():
        query = sa.select(rows.c.place, rows.c.example_id, sa.literal(name).label("field"), value.label("value"))
        parts.append(query if name.startswith(column_field("")) else query.where(values[TRUTH].is_not(None)))
    return parts


def _in_force(test_set: StoredTestSet, fields: list[str]) -> Relation:
    ids, values = ids_of(test_set), values_of(test_set, fields).subquery()
    return sa.select(ids.c.example_id, values).join_from(ids, values, ids.c.number == values.c.number).subquery()


def changes_of(
    session: Session, file: TruthFile, test_set: StoredTestSet, *, retire_rest: bool
) -> tuple[VersionContent, list[Note]]:
    """What `file` would change in the test set."""
    require_task(test_set, file.task, file.name)
    _same_labels(file, test_set)
    notes = _require_match(session, file, test_set)
    if retire_rest and TRUTH not in file.values:
        raise EvalstoreError(f"--replace would retire every example, since {file.name} has no truth.")
    register_ids(session, test_set, file.rows)
    given, held = sa.union_all(*_long(file.rows, file.values)).subquery(), _in_force(test_set, list(file.values))
    same = sa.and_(held.c.example_id == given.c.example_id, held.c.field == given.c.field)
    # A corrected truth keeps its sentence's words, unless the file brings new ones.
    stated = sa.or_(given.c.value.is_not(None), given.c.field.startswith(column_field("")))
    differs = given.c.value.is_distinct_from(held.c.value)
    parts = [sa.select(given).select_from(given.outerjoin(held, same)).where(stated, differs)]
    if retire_rest:
        truths, rows = _in_force(test_set, [TRUTH]), file.rows
        stays = sa.exists().where(rows.c.example_id == truths.c.example_id, file.values[TRUTH].is_not(None))
        retired = sa.select(truths.c.number, truths.c.example_id, truths.c.field, sa.null())
        parts.append(retired.where(truths.c.value.is_not(None), ~stays))
    return VersionContent(session.stage(sa.union_all(*parts)), file.settings.beyond(test_set.settings)), notes


def is_empty(session: Session, change: VersionContent) -> bool:
    """What a file calls its columns makes no version."""
    settings = replace(change.settings, id_column=None, truth_column=None, labels=(), details=())
    return settings == Settings() and not session.count(change.values)


def _count_changes(session: Session, before: StoredTestSet, after: StoredTestSet) -> dict[str, int]:
    stored = tables.truth_values.c
    own = sa.select(stored.number).where(stored.test_set == after.name, stored.version == constant(after.version))
    old, new = (values_of(test_set, [TRUTH], own.correlate(None)).subquery() for test_set in (before, after))
    had, has = old.c.value.is_not(None), new.c.value.is_not(None)
    kinds = {"added": ~had & has, "changed": old.c.value != new.c.value, "retired": had & ~has}
    query = sa.select(*(f.count().filter(kind) for kind in kinds.values()))
    counts = dict(
        zip(kinds, session.one(query.select_from(new.outerjoin(old, old.c.number == new.c.number))), strict=True)
    )
    existing = sa.select(old.c.number).where(had)
    columns = own.where(stored.field != TRUTH, stored.number.in_(existing)).distinct()
    counts["changed_columns"] = session.count(columns.subquery())
    return counts | {"examples": before.examples + counts["added"] - counts["retired"]}


def _heads(session: Session, test_set: StoredTestSet) -> list[str]:
    """The versions that no other was made on top of."""
    stored = tables.truth_versions.c
    rows = session.rows(sa.select(stored.uuid, stored.parents).where(stored.test_set == test_set.name))
    return sorted({row.uuid for row in rows} - {parent for row in rows for parent in row.parents})


def add_version(session: Session, test_set: StoredTestSet, change: VersionContent) -> StoredTestSet:
    """Store a version, inside a transaction. The caller then rescores the runs."""
    table, values, number = tables.truth_versions, change.values, test_set.version + 1
    register_ids(session, test_set, values)
    ids = ids_of(test_set)
    keys = [sa.literal(test_set.name).label("test_set"), constant(number).label("version")]
    query = sa.select(*keys, ids.c.number, values.c.field, values.c.value)
    query = query.join_from(values, ids, ids.c.example_id == values.c.example_id)
    session.insert(tables.truth_values, query.order_by(values.c.field, ids.c.number))

    # A change made here comes after all that this store has seen, whatever the clocks say.
    latest = session.one(sa.select(f.max(table.c.created_at)).where(table.c.test_set == test_set.name))[0]
    created_at = catalog.naive(change.created_at or now())
    if change.created_at is None and latest is not None:
        created_at = max(created_at, latest + timedelta(microseconds=1))
    session.insert_row(
        table,
        test_set=test_set.name,
        version=number,
        uuid=change.uuid or str(uuid.uuid4()),
        created_at=created_at,
        note=change.note,
        settings=change.settings.to_json(),
        parents=_heads(session, test_set) if change.parents is None else list(change.parents),
    )
    counts = _count_changes(session, test_set, after := versions.find(session, test_set.name))
    session.run(sa.update(table).where(table.c.test_set == test_set.name, table.c.version == number).values(counts))
    return replace(after, examples=counts["examples"])


def require_complete(session: Session, test_set: StoredTestSet) -> None:
    """Every example needs a weight, a count and a cluster, where the test set has those."""
    for name in test_set.settings.required:
        truths, values = _in_force(test_set, [TRUTH]), values_of(test_set, [column_field(name)]).subquery()
        has_one = sa.exists().where(values.c.number == truths.c.number, values.c.value.is_not(None))
        lacking = sa.select(f.count(), f.arg_min(truths.c.example_id, truths.c.number))
        count, first = session.one(lacking.where(truths.c.value.is_not(None), ~has_one))
        if count:
            raise EvalstoreError(
                f"This would leave {plural(count, TASKS[test_set.task].unit)} of {test_set} with no value in "
                f"{quoted(name)}, such as {quoted(first)}. Give that column for each of them."
            )
