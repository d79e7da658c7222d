"""Examples that two stores changed differently, each without knowing of the other's change."""

from collections.abc import Collection, Iterator

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import among, collect, constant, f
from evalstore.exchange.bundles import utc
from evalstore.exchange.results import TruthConflict
from evalstore.testsets.examples import column_field


def conflicts_in(session: Session, test_set: str, arrived: Collection[str]) -> Iterator[TruthConflict]:
    """Those that the versions with the UUIDs `arrived` have brought about."""
    table = tables.truth_versions
    rows = session.rows(sa.select(table).where(table.c.test_set == test_set).order_by(table.c.version))
    by_number, numbers = {row.version: row for row in rows}, {row.uuid: row.version for row in rows}
    # For each version, all those that its store held when it was made. Parents are always stored first.
    knew: dict[int, set[int]] = {}
    for row in rows:
        parents = [numbers[parent] for parent in row.parents]
        knew[row.version] = set(parents).union(*(knew[parent] for parent in parents))
    new = {numbers[uuid] for uuid in arrived if uuid in numbers}
    if all(len(knew[number]) == number - 1 for number in knew if number >= min(new, default=number + 1)):
        return
    values, ids = tables.truth_values.c, tables.truth_ids.c
    disputed = (
        sa.select(ids.example_id, values.field, *(collect(it, values.version) for it in (values.version, values.value)))
        .join_from(tables.truth_values, tables.truth_ids, ids.number == values.number)
        .where(values.test_set == test_set, ids.test_set == test_set)
        .group_by(values.number, ids.example_id, values.field)
        .having(f.bool_or(among(values.version, new)))
        .having(f.count(values.value.distinct()) + f.max(sa.cast(values.value.is_(None), sa.Integer)) > constant(1))
        .order_by(values.number, values.field)
    )
    for example_id, field, setters, given in session.rows(disputed):
        value = dict(zip(setters, given, strict=True))
        # A change that a later one knowingly replaced is in dispute with nothing.
        standing = [number for number in setters if not any(number in knew[other] for other in setters)]
        *losers, winner = sorted(standing, key=lambda number: (by_number[number].created_at, by_number[number].uuid))
        for loser in losers:
            if value[loser] != value[winner] and new & {loser, winner}:
                times = (utc(by_number[number].created_at) for number in (winner, loser))
                column = field.removeprefix(column_field(""))
                yield TruthConflict(test_set, example_id, column, value[winner], value[loser], *times)
