"""Examples that two stores gave different values, each without knowing of the other's."""

from collections.abc import Collection

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import among, collect, constant, f
from evalstore.exchange.bundles import utc
from evalstore.exchange.results import TruthConflict
from evalstore.testsets import versions
from evalstore.testsets.examples import column_field, rank
from evalstore.testsets.versions import StoredTestSet


def conflicts_in(
    session: Session, test_set: StoredTestSet, arrived: Collection[str]
) -> tuple[list[TruthConflict], int]:
    """Those that the versions with the UUIDs `arrived` have brought about, and the number of corrections kept.

    A value that the other store had already corrected is no conflict: that correction is kept.
    """
    rows = versions.rows_of(session, test_set.name)
    times, numbers = {row.version: utc(row.created_at) for row in rows}, {row.uuid: row.version for row in rows}
    # For each version, all those that its store held when it was made. Parents are always stored first.
    knew: dict[int, set[int]] = {}
    for row in rows:
        parents = [numbers[parent] for parent in row.parents if numbers.get(parent) in knew]
        knew[row.version] = set(parents).union(*(knew[parent] for parent in parents))
    new = {numbers[uuid] for uuid in arrived if uuid in numbers}
    if all(len(knew[number]) == number - 1 for number in knew if number >= min(new, default=number + 1)):
        return [], 0
    values, ids = tables.truth_values.c, tables.truth_ids.c
    differing = (
        sa.select(ids.example_id, values.field, *(collect(it, rank(test_set)) for it in (values.version, values.value)))
        .join_from(tables.truth_values, tables.truth_ids, ids.number == values.number)
        .where(values.test_set == test_set.name, ids.test_set == test_set.name, values.depth.is_not(None))
        .group_by(values.number, ids.example_id, values.field)
        .having(f.bool_or(among(values.version, new)))
        .having(f.count(values.value.distinct()) + f.max(sa.cast(values.value.is_(None), sa.Integer)) > constant(1))
        .order_by(values.number, values.field)
    )
    conflicts, kept = [], set()
    for example_id, field, setters, given in session.rows(differing):
        value, winner = dict(zip(setters, given, strict=True)), setters[-1]
        corrected = {value[number] for number in setters if number in knew[winner]}
        # A change that a later one knowingly replaced is in dispute with nothing.
        for loser in (number for number in setters if not any(number in knew[other] for other in setters)):
            if value[loser] == value[winner] or not new & {loser, winner}:
                continue
            if value[loser] in corrected:
                kept.add(example_id)
            else:
                column, sides = field.removeprefix(column_field("")), (winner, loser)
                conflicts.append(
                    TruthConflict(
                        test_set.name, example_id, column, *(value[it] for it in sides), *(times[it] for it in sides)
                    )
                )
    return conflicts, len(kept)
