"""New versions of a test set: what a file changes, and storing it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, when
from evalstore.errors import EvalstoreError
from evalstore.tasks import TASKS
from evalstore.testsets import truth_checks, versions
from evalstore.testsets.examples import TRUTH, column_field, ids_of, register_ids, values_by_id, values_of
from evalstore.testsets.truth_file import TruthFile
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import plural, quoted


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
        raise EvalstoreError(f"{what} is read as {task}, but {test_set} is for {flag('--task', test_set.task)}.")


def _long(rows: Relation, values: Mapping[str, Expr]) -> list[Select]:
    """A row with no truth leaves the truth, and what goes with it, as it is."""
    parts = []
    for name, value in values.items():
        query = sa.select(rows.c.place, rows.c.example_id, sa.literal(name).label("field"), value.label("value"))
        parts.append(query if name.startswith(column_field("")) else query.where(values[TRUTH].is_not(None)))
    return parts


def _plain(value: Expr) -> Expr:
    """1.0 for 1, or TRUE for true, is how another program wrote the value, and would split its slice in two."""
    whole = f.regexp_replace(value, r"^(-?\d+)\.0+$", r"\1")
    return when(value.in_(["True", "TRUE", "False", "FALSE"]), f.lower(value), whole)


def changes_of(
    session: Session, file: TruthFile, test_set: StoredTestSet, *, retire_rest: bool
) -> tuple[VersionContent, list[Note]]:
    """What `file` would change in the test set."""
    require_task(test_set, file.task, file.name)
    notes = truth_checks.check(session, file, test_set, retire_rest=retire_rest)
    register_ids(session, test_set, file.rows)
    given, held = sa.union_all(*_long(file.rows, file.values)).subquery(), values_by_id(test_set, list(file.values))
    same = sa.and_(held.c.example_id == given.c.example_id, held.c.field == given.c.field)
    is_column = given.c.field.startswith(column_field(""))
    new, old = (when(is_column, _plain(side.c.value), side.c.value) for side in (given, held))
    # A corrected truth keeps its sentence's words, unless the file brings new ones.
    stated, differs = sa.or_(given.c.value.is_not(None), is_column), new.is_distinct_from(old)
    parts = [sa.select(given).select_from(given.outerjoin(held, same)).where(stated, differs)]
    if retire_rest:
        truths, rows = values_by_id(test_set, [TRUTH]), file.rows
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
        truths, values = values_by_id(test_set, [TRUTH]), values_of(test_set, [column_field(name)]).subquery()
        has_one = sa.exists().where(values.c.number == truths.c.number, values.c.value.is_not(None))
        lacking = sa.select(f.count(), f.arg_min(truths.c.example_id, truths.c.number))
        count, first = session.one(lacking.where(truths.c.value.is_not(None), ~has_one))
        if count:
            raise EvalstoreError(
                f"This would leave {plural(count, TASKS[test_set.task].unit)} of {test_set} with no value in "
                f"{quoted(name)}, such as {quoted(first)}. Give that column for each of them."
            )
