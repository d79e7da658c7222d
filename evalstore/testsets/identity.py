"""Which test sets of one name, made in different stores, are the same one.

A test set is known by its first version, its root. Each later version belongs with its root, and roots that are copies
of each other, or that one run waited for, make one test set. That rests on the versions alone,
so stores agree in whatever order those arrive.
"""

import itertools
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Row, Session
from evalstore.db.sql import Relation, f
from evalstore.testsets import purge, sources, truth_update, versions
from evalstore.testsets.contradictions import kappa_of
from evalstore.testsets.examples import ids_of, label_fields, register_ids
from evalstore.testsets.predictions import store_predictions
from evalstore.testsets.truth_update import Origin
from evalstore.testsets.versions import Settings, StoredTestSet

# Where nearly all labels are of one class, unrelated test sets agree on nearly all too. Their kappa is then near 0.
_RELATED = 0.4


def free_name(session: Session, name: str, taken: Sequence[str] = ()) -> str:
    used = {*versions.names(session), *taken}
    return next(it for it in itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2))) if it not in used)


def _labels_in(root: Row) -> Relation:
    values = truth_update.values_in(root.test_set, root.version).subquery()
    query = sa.select(values.c.example_id, f.mode(values.c.value).aggregate_order_by(values.c.value).label("label"))
    is_label = values.c.field.in_(label_fields(Settings.from_json(root.settings)))
    return query.where(is_label, values.c.depth.is_not(None)).group_by(values.c.example_id).subquery()


def _are_copies(session: Session, first: Row, second: Row) -> bool:
    """Whether one root has nearly all of the other's examples, with the same labels. Raters only have to be related."""
    if len({(it.task, it.has_ids) for it in (versions.find(session, root.test_set) for root in (first, second))}) > 1:
        return False
    ours, theirs = _labels_in(first), _labels_in(second)
    query = sa.select(ours.c.label, theirs.c.label, f.count()).where(ours.c.example_id == theirs.c.example_id)
    pairs = {(one, other): count for one, other, count in session.rows(query.group_by(ours.c.label, theirs.c.label))}
    are_opinions = bool(first.raters or second.raters)
    alike = sum(count for (one, other), count in pairs.items() if are_opinions or one == other)
    return (
        bool(alike)
        and alike >= sources.NEARLY_ALL * min(map(session.count, (ours, theirs)))
        and kappa_of(pairs) >= _RELATED
    )


def _groups(session: Session, rows: Sequence[Row], roots: Mapping[str, str]) -> list[list[Row]]:
    """The versions that belong together, oldest first."""
    firsts = [row for row in rows if roots[row.uuid] == row.uuid]
    replaced_by = {row.uuid: {other.uuid for other in firsts if row.uuid in other.replaces} for row in firsts}
    # Once someone has worked on top of two roots, parting them would take corrections from one.
    built_on = [{roots.get(parent) for parent in row.parents} for row in rows if row.parents[1:]]
    group = {root: root for root in roots.values()}
    for first, second in itertools.combinations(firsts, 2):
        if group[first.uuid] == group[second.uuid] or replaced_by[first.uuid] != replaced_by[second.uuid]:
            continue
        is_joined = any({first.uuid, second.uuid} <= bases for bases in built_on) or set(first.awaited) & set(
            second.awaited
        )
        if is_joined or _are_copies(session, first, second):
            group = {root: group[first.uuid] if it == group[second.uuid] else it for root, it in group.items()}
    keys = dict.fromkeys(group[roots[row.uuid]] for row in rows)
    return [[row for row in rows if group[roots[row.uuid]] == key] for key in keys]


def _plainness(name: str) -> tuple[int, str]:
    """`test` comes before `test-2`."""
    return len(name), name


def _names_for(session: Session, groups: Sequence[Sequence[Row]]) -> list[str]:
    """A test set keeps the plainest name that any of its parts had, unless it was deleted and made again."""
    names: list[str] = []
    for group in groups:
        unused = {row.test_set for row in group} - set(names)
        taken = [*names, *(row.test_set for other in groups for row in other)]
        names.append(min(unused, key=_plainness) if unused else free_name(session, group[0].given_name, taken))
    for old, new in itertools.permutations(range(len(groups)), 2):
        is_replaced = any(groups[old][0].uuid in row.replaces for row in groups[new])
        if is_replaced and _plainness(names[old]) < _plainness(names[new]):
            names[old], names[new] = names[new], names[old]
    return names


def _gathered(session: Session, group: Sequence[Row], rows: Sequence[Row]) -> StoredTestSet:
    """One test set with all the versions of `group`. Where it can be one that exists, its version numbers stay."""
    outside = {row.test_set for row in rows if row not in group}
    whole = min({row.test_set for row in group} - outside, key=_plainness, default=None)
    test_set = versions.find(session, whole or group[0].test_set)
    if whole is None:
        test_set = truth_update.create(session, str(uuid.uuid4()), test_set.task, has_ids=test_set.has_ids)
        purge.set_purged(session, test_set.name, purge.purged_under(session, group[0].given_name))
    for row in group:
        if row.test_set != whole:
            values = session.stage(truth_update.values_in(row.test_set, row.version))
            register_ids(session, test_set, values)
            test_set = truth_update.add_version(
                session, test_set, values, Settings.from_json(row.settings), Origin.of(row)
            )
    for name in {row.test_set for row in group if row.version == 1} - {whole}:
        sources.remember(session, test_set, session.stage(truth_update.values_in(name, None)))
    return test_set


def _move_run(session: Session, run: Row, old: Mapping[int, str], target: StoredTestSet) -> None:
    """`old` has the UUID of each version of the test set that the run is on."""
    answers, checks, numbers = (
        tables.predictions,
        tables.checks.c,
        {row.uuid: row.version for row in versions.rows_of(session, target.name)},
    )
    ids = ids_of(replace(target, name=run.truth_name))
    own = (column for column in answers.c if column.name != "example_id")
    query = sa.select(*own, ids.c.example_id, ids.c.number.label("place")).where(answers.c.run_id == run.run_id)
    rows = session.stage(query.where(ids.c.number == answers.c.number))
    session.run(sa.delete(answers).where(answers.c.run_id == run.run_id))
    store_predictions(session, run.run_id, rows, target)
    renumbered = {number: numbers.get(version, 0) for number, version in old.items()}
    record = {"truth_name": target.name, "first_truth_version": renumbered.get(run.first_truth_version, 0)}
    session.run(sa.update(tables.runs).where(tables.runs.c.run_id == run.run_id).values(record))
    version = sa.case(renumbered, value=checks.truth_version, else_=checks.truth_version)
    session.run(sa.update(tables.checks).where(checks.run_id == run.run_id).values(truth_version=version))


def _rename(session: Session, old: str, new: str) -> None:
    columns = [tables.test_sets.c.name, tables.runs.c.truth_name, *(table.c.test_set for table in tables.PER_TEST_SET)]
    for column in columns:
        session.run(sa.update(column.table).where(column == old).values({column.name: new}))


def regroup(session: Session, given_name: str) -> set[str]:
    """Merge, part and rename the test sets that were made under one name, inside a transaction.

    Where that changes anything, it returns all their names, old and new. The caller then rescores their runs.
    """
    table = tables.truth_versions
    rows = session.rows(
        sa.select(table).where(table.c.given_name == given_name).order_by(table.c.created_at, table.c.uuid)
    )
    roots, held = versions.roots_of(rows), {row.test_set for row in rows}
    groups = _groups(session, rows, roots)
    names = _names_for(session, groups)
    if all(row.test_set == name for group, name in zip(groups, names, strict=True) for row in group):
        return set()
    targets = [_gathered(session, group, rows) for group in groups]
    home = {row.uuid: target for group, target in zip(groups, targets, strict=True) for row in group}
    for run in session.rows(sa.select(tables.runs).where(tables.runs.c.truth_name.in_(held))):
        old = {row.version: row.uuid for row in rows if row.test_set == run.truth_name}
        if (target := home[old[run.first_truth_version or 1]]).name != run.truth_name:
            _move_run(session, run, old, target)
    for name in held - {target.name for target in targets}:
        truth_update.drop(session, name)
    # Two test sets may swap their names, so each first steps aside.
    moves = [(it.name, str(uuid.uuid4()), name) for it, name in zip(targets, names, strict=True) if it.name != name]
    for old_name, new_name in [*(move[:2] for move in moves), *(move[1:] for move in moves)]:
        _rename(session, old_name, new_name)
    return held | set(names)
