"""New versions of a test set: what a file changes, and storing it."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, Select, constant, f
from evalstore.errors import EvalstoreError
from evalstore.tasks import TASKS
from evalstore.testsets import contradictions, sources, truth_checks, versions
from evalstore.testsets.examples import (
    DRAWN,
    TRUTH,
    column_field,
    examples_of,
    ids_of,
    label_fields,
    register_ids,
    stored_values,
    values_of,
)
from evalstore.testsets.options import TruthOptions
from evalstore.testsets.truth_file import TruthFile
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import plural, quoted

VALUE_COLUMNS = ("field", "value", "source", "depth")


@dataclass(frozen=True)
class Origin:
    """The columns of `truth_versions` that are the same in every store, and say where a version comes from."""

    uuid: str
    created_at: datetime
    parents: Sequence[str]
    given_name: str
    root: str | None
    replaces: Sequence[str] = ()
    note: str | None = None
    source: str | None = None
    label_map: str | None = None
    awaited: Sequence[str] = ()

    @classmethod
    def of(cls, row: Row) -> "Origin":
        return cls(**{field.name: getattr(row, field.name) for field in fields(cls)})


def create(session: Session, name: str, task: str, *, has_ids: bool = True) -> StoredTestSet:
    """A test set with no truth yet."""
    session.insert_row(tables.test_sets, name=name, task=task, has_ids=has_ids)
    return StoredTestSet(name, task, has_ids)


def require_task(test_set: StoredTestSet, task: str, what: str) -> None:
    if task != test_set.task:
        raise EvalstoreError(f"{what} is read as {task}, but {test_set} is for {flag('--task', test_set.task)}.")


def _retirements(file: TruthFile, test_set: StoredTestSet) -> Select:
    """Values that retire the examples that the file lacks or, in a rater's file, withdraw that rater's labels."""
    stored, ids, stated = tables.truth_values.c, ids_of(test_set), file.stated().subquery()
    if file.label_field is None:
        held = sa.select(examples_of(test_set).c.number, sa.literal(TRUTH).label("field")).subquery()
    else:
        labels = stored_values(test_set, label_fields(file.settings)[1:]).subquery()
        held = sa.select(labels).where(labels.c.value.is_not(None)).subquery()
    same = (stored.test_set == test_set.name, stored.number == held.c.number, stored.field == held.c.field)
    depth = f.greatest(sa.select(f.max(stored.depth)).where(*same).scalar_subquery(), constant(0)) + constant(1)
    stays: Expr = sa.exists().where(stated.c.example_id == ids.c.example_id, stated.c.field == held.c.field)
    if file.is_followed:
        is_anothers = sa.and_(stored.depth == sources.FIRST, stored.version > 1, ~file.is_own(stored.source))
        stays |= sa.exists().where(*same, is_anothers) & ~sa.exists().where(*same, file.is_own(stored.source))
    query = sa.select(held.c.number, ids.c.example_id, held.c.field, sa.null(), sa.literal(file.source), depth)
    return query.join_from(held, ids, ids.c.number == held.c.number).where(~stays)


class TruthChanges(NamedTuple):
    """What a file changes. `values` has a `place`, `example_id`, `field`, `value`, `source` and `depth` for each."""

    values: Relation
    settings: Settings
    # How many examples keep a correction that the file predates.
    kept: int
    notes: list[Note]

    def is_empty(self, session: Session) -> bool:
        """What a file calls its columns makes no version."""
        settings = replace(
            self.settings, id_column=None, truth_column=None, labels=(), details=(), raters=(), judges=()
        )
        return settings == Settings() and not session.count(self.values)


def changes_of(session: Session, file: TruthFile, test_set: StoredTestSet, options: TruthOptions) -> TruthChanges:
    """Also records what the file says without changing anything."""
    require_task(test_set, file.task, file.name)
    notes = truth_checks.check(session, file, test_set, retire_rest=options.replace)
    register_ids(session, test_set, file.rows)
    said = sources.weigh(session, file, test_set, overwrite=options.overwrite, revive=options.replace)
    values = session.stage(
        sa.union_all(said.changes, _retirements(file, test_set)) if options.replace else said.changes
    )
    if not options.overwrite:
        notes += truth_checks.since_the_review(session, file, test_set, values)
        contradictions.refuse_unmapped(session, file, test_set, values)
        contradictions.refuse_unattributed(session, file, test_set, values)
    outdated = said.outdated.subquery()
    kept, first = session.one(
        sa.select(f.count(outdated.c.example_id.distinct()), f.arg_min(outdated.c.example_id, outdated.c.place))
    )
    if kept:
        text = (
            f"Kept {plural(kept, 'correction')}, such as that of {quoted(first)}, where {file.name} only repeats an "
            f"earlier value. {flag('--overwrite')} would apply every row."
        )
        notes.append(Note("corrections_kept", text))
    sources.remember(session, test_set, said.to_remember.subquery())
    return TruthChanges(values, file.settings.beyond(test_set.settings), kept, notes)


def origin_here(session: Session, test_set: StoredTestSet, note: str | None, file: TruthFile | None = None) -> Origin:
    """That of a version that is about to be made in this store, on top of all that it has."""
    rows, made = versions.rows_of(session, test_set.name), str(uuid.uuid4())
    # It comes after all that this store has seen, whatever the clocks say.
    time = max([catalog.naive(now()), *(row.created_at + timedelta(microseconds=1) for row in rows)])
    heads = sorted({row.uuid for row in rows} - {parent for row in rows for parent in row.parents})
    label_map = json.dumps(file.label_map) if file and file.label_map else None
    origin = Origin(made, time, heads, test_set.name, made, (), note, file.source if file else None, label_map)
    if not rows:
        gone = tables.deleted_versions.c
        deleted = session.rows(
            sa.select(gone.uuid).where(gone.test_set == test_set.name).distinct().order_by(gone.uuid)
        )
        runs = tables.runs.c
        waiting = session.rows(
            sa.select(runs.uuid).where(runs.truth_name == test_set.name).order_by(runs.ingested_at).limit(20)
        )
        return replace(origin, replaces=[row.uuid for row in deleted], awaited=[row.uuid for row in waiting])
    latest = [version for version, root in versions.roots_of(rows).items() if version == root][-1]
    return replace(origin, given_name=rows[0].given_name, root=latest)


def _count_changes(session: Session, before: StoredTestSet, after: StoredTestSet) -> dict[str, Any]:
    stored, labels = tables.truth_values.c, label_fields(after.settings)
    own = sa.select(stored.number).where(
        stored.test_set == after.name, stored.version == constant(after.version), stored.depth.is_not(None)
    )
    old, new = (examples_of(test_set, own.correlate(None)) for test_set in (before, after))
    had, has = old.c.label.is_not(None), new.c.label.is_not(None)
    is_changed = f.coalesce(old.c.truth != new.c.truth, sa.false())
    is_labelled = new.c.number.in_(own.where(stored.field.in_(labels)).correlate(None))
    kinds = {
        "added": ~had & has,
        "changed": is_changed,
        "retired": had & ~has,
        "labelled": had & ~is_changed & is_labelled,
    }
    query = sa.select(*(f.count().filter(kind).label(name) for name, kind in kinds.items()))
    counts = session.one(query.select_from(new.outerjoin(old, old.c.number == new.c.number, full=True)))._asdict()
    columns = own.where(
        stored.field.not_in(labels), ~stored.field.startswith(DRAWN), stored.number.in_(sa.select(old.c.number))
    ).distinct()
    raters = own.with_only_columns(stored.field).where(stored.field.in_(labels[1:])).distinct().order_by(stored.field)
    return counts | {
        "changed_columns": session.count(columns.subquery()),
        "examples": before.examples + counts["added"] - counts["retired"],
        "raters": [row.field.partition(":")[2] for row in session.rows(raters)] if labels[1:] else [],
    }


def add_version(
    session: Session, test_set: StoredTestSet, values: Relation, settings: Settings, origin: Origin
) -> StoredTestSet:
    """Store a version with `values` as in `TruthChanges`, whose ids are registered. The caller rescores the runs."""
    table, number = tables.truth_versions, test_set.version + 1
    ids = ids_of(test_set)
    keys = [sa.literal(test_set.name).label("test_set"), constant(number).label("version"), ids.c.number]
    query = sa.select(*keys, *(values.c[name] for name in VALUE_COLUMNS))
    query = query.join_from(values, ids, ids.c.example_id == values.c.example_id)
    session.insert(tables.truth_values, query.order_by(values.c.field, ids.c.number))
    row = vars(origin) | {name: list(getattr(origin, name)) for name in ("parents", "replaces", "awaited")}
    session.insert_row(table, test_set=test_set.name, version=number, settings=settings.to_json(), **row)
    counts = _count_changes(session, test_set, after := versions.find(session, test_set.name))
    session.run(sa.update(table).where(table.c.test_set == test_set.name, table.c.version == number).values(counts))
    return replace(after, examples=counts["examples"])


def values_in(test_set: str, version: int | None) -> Select:
    """A version's values, as `add_version` takes them. With no version, the records that wait for the next one."""
    values, ids = tables.truth_values.c, tables.truth_ids.c
    query = sa.select(values.number.label("place"), ids.example_id, *(values[name] for name in VALUE_COLUMNS))
    query = query.join_from(tables.truth_values, tables.truth_ids, ids.number == values.number)
    return query.where(values.test_set == test_set, ids.test_set == test_set, values.version == version)


def drop(session: Session, name: str) -> None:
    session.run(sa.delete(tables.test_sets).where(tables.test_sets.c.name == name))
    for table in tables.PER_TEST_SET:
        session.run(sa.delete(table).where(table.c.test_set == name))


def require_complete(session: Session, test_set: StoredTestSet) -> None:
    """Every example needs a weight, a count and a cluster, where the test set has those."""
    for name in test_set.settings.required:
        truths, ids, values = (
            examples_of(test_set),
            ids_of(test_set),
            values_of(test_set, [column_field(name)]).subquery(),
        )
        has_one = sa.exists().where(values.c.number == truths.c.number, values.c.value.is_not(None))
        lacking = sa.select(f.count(), f.arg_min(ids.c.example_id, truths.c.number))
        count, first = session.one(lacking.where(ids.c.number == truths.c.number, ~has_one))
        if count:
            raise EvalstoreError(
                f"This would leave {plural(count, TASKS[test_set.task].unit)} of {test_set} with no value in "
                f"{quoted(name)}, such as {quoted(first)}. Give that column for each of them."
            )
