"""What a batch records about the files that a series expects: how late one may be, and which could not be used."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.session import Session
from evalstore.monitor.results import Reason, UnreadableFile
from evalstore.text.times import now

# An experiment and a name.
SeriesKey = tuple[str, str]


@dataclass(frozen=True)
class BatchError:
    """A file that a job could not read or check, and the series and time that it was for."""

    job: str
    path: str
    experiment: str
    name: str
    evaluated_at: datetime
    message: str


class Deadlines(NamedTuple):
    """How old a series' newest run may be, and how long its runs may wait for their truth."""

    max_age: timedelta | None = None
    max_wait: timedelta | None = None
    retired: bool = False

    def tightened(self, other: "Deadlines") -> "Deadlines":
        pairs = (self.max_age, other.max_age), (self.max_wait, other.max_wait)
        age, wait = (min((limit for limit in pair if limit is not None), default=None) for pair in pairs)
        return Deadlines(age, wait, self.retired and other.retired)


def deadlines(session: Session) -> dict[SeriesKey, Deadlines]:
    found = {}
    for row in session.rows(sa.select(tables.max_ages).order_by(tables.max_ages.c.set_at)):
        age, wait = (None if it is None else timedelta(seconds=it) for it in (row.seconds, row.wait_seconds))
        found[row.experiment, row.name] = Deadlines(age, wait, row.retired)
    return found


def set_deadlines(session: Session, given: Mapping[SeriesKey, Deadlines]) -> None:
    for (experiment, name), limits in given.items():
        age, wait = (None if limit is None else limit.total_seconds() for limit in (limits.max_age, limits.max_wait))
        values = {"experiment": experiment, "name": name, "seconds": age, "wait_seconds": wait}
        session.insert_row(tables.max_ages, **values, retired=limits.retired, set_at=catalog.naive(now()))


def open_errors(session: Session) -> list[BatchError]:
    table = tables.batch_errors
    query = sa.select(table).where(table.c.resolved_at.is_(None)).order_by(table.c.evaluated_at, table.c.path)
    return [
        BatchError(row.job, row.path, row.experiment, row.name, row.evaluated_at.replace(tzinfo=UTC), row.message)
        for row in session.rows(query)
    ]


def update_errors(session: Session, new: Collection[BatchError], resolved: Collection[BatchError]) -> None:
    table, moment = tables.batch_errors, catalog.naive(now())
    for error in resolved:
        same = (table.c[name] == getattr(error, name) for name in ("job", "path", "experiment", "name"))
        session.run(sa.update(table).where(table.c.resolved_at.is_(None), *same).values(resolved_at=moment))
    for error in new:
        session.insert_row(
            table, **vars(error) | {"evaluated_at": catalog.naive(error.evaluated_at)}, noticed_at=moment
        )


def unreadable_files(session: Session) -> dict[SeriesKey, list[UnreadableFile]]:
    """Oldest first."""
    found: defaultdict[SeriesKey, list[UnreadableFile]] = defaultdict(list)
    for error in open_errors(session):
        found[error.experiment, error.name].append(UnreadableFile(error.path, error.evaluated_at, error.message))
    return dict(found)


class RecordedOutage(NamedTuple):
    reason: Reason
    since: datetime
    # The time of the newest run when a batch found it over.
    back_at: datetime | None = None


def outages(session: Session) -> dict[SeriesKey, list[RecordedOutage]]:
    """Oldest first."""
    found: defaultdict[SeriesKey, list[RecordedOutage]] = defaultdict(list)
    for row in session.rows(sa.select(tables.outages).order_by(tables.outages.c.noticed_at)):
        times = row.since.replace(tzinfo=UTC), row.back_at and row.back_at.replace(tzinfo=UTC)
        found[row.experiment, row.name].append(RecordedOutage(row.reason, *times))
    return dict(found)


def write_outage(session: Session, key: SeriesKey, outage: RecordedOutage, noticed_at: datetime) -> None:
    """In the place of any that began at the same time."""
    table, same = tables.outages, {"experiment": key[0], "name": key[1], "since": catalog.naive(outage.since)}
    session.run(sa.delete(table).where(*(table.c[name] == value for name, value in same.items())))
    back_at = outage.back_at and catalog.naive(outage.back_at)
    session.insert_row(table, **same, reason=outage.reason, back_at=back_at, noticed_at=catalog.naive(noticed_at))
