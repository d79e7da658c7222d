"""What a batch records about the files that a series expects: how late one may be, and which could not be used."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.session import Session
from evalstore.monitor.results import UnreadableFile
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

    def tightened(self, other: "Deadlines") -> "Deadlines":
        pairs = zip(self, other, strict=True)
        return Deadlines(*(min((limit for limit in pair if limit is not None), default=None) for pair in pairs))


def deadlines(session: Session) -> dict[SeriesKey, Deadlines]:
    return {
        (row.experiment, row.name): Deadlines(
            *(None if seconds is None else timedelta(seconds=seconds) for seconds in (row.seconds, row.wait_seconds))
        )
        for row in session.rows(sa.select(tables.max_ages).order_by(tables.max_ages.c.set_at))
    }


def set_deadlines(session: Session, given: Mapping[SeriesKey, Deadlines]) -> None:
    for (experiment, name), limits in given.items():
        age, wait = (None if limit is None else limit.total_seconds() for limit in limits)
        values = {"experiment": experiment, "name": name, "seconds": age, "wait_seconds": wait}
        session.insert_row(tables.max_ages, **values, set_at=catalog.naive(now()))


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
