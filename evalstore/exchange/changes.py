"""What happens to a run after it is stored, and what a batch records, as small bundles that are only a manifest.

Each change fills a slot, and of the changes to one slot the latest holds. So they can arrive twice, and in any order.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import naive
from evalstore.db.info import derived_uuid
from evalstore.db.session import Session
from evalstore.db.sql import f
from evalstore.db.upgrade_0001 import with_kinds
from evalstore.exchange.bundles import CHANGES, Key, Manifest, Time, Uuid, utc
from evalstore.exchange.inventory import Inventory, experiment_uuid
from evalstore.monitor.deliveries import RecordedOutage, write_outage
from evalstore.monitor.log import write_acceptance
from evalstore.monitor.results import Health, Reason, Rule

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class ChangeManifest(Manifest, frozen=True):
    at: Time

    @property
    def subject(self) -> str:
        raise NotImplementedError

    def about(self) -> tuple[object, ...]:
        """What tells its slot from others of its kind and subject. Its time is among that, if none replaces it."""
        return ()

    def apply(self, session: Session, held: Inventory) -> None:
        raise NotImplementedError

    @property
    def slot(self) -> tuple[object, ...]:
        return self.__struct_config__.tag, self.subject, *self.about()

    @property
    def key(self) -> Key:
        return Key(CHANGES, derived_uuid(*self.slot, self.at), self.subject)


class RunChange(ChangeManifest, frozen=True):
    run: Uuid

    @property
    def subject(self) -> str:
        return self.run


class JobChange(ChangeManifest, frozen=True):
    experiment: str

    @property
    def subject(self) -> str:
        return experiment_uuid(self.experiment)


class Tagged(RunChange, frozen=True, tag="tag"):
    tag: str
    value: str | None

    def about(self) -> tuple[object, ...]:
        return self.tag, self.value, self.at

    def apply(self, session: Session, held: Inventory) -> None:
        run_id, changes, runs = held.ids[self.run], tables.tag_changes.c, tables.runs.c
        session.insert_row(tables.tag_changes, run_id=run_id, key=self.tag, value=self.value, changed_at=naive(self.at))
        every = sa.select(changes.value).where(changes.run_id == run_id, changes.key == self.tag)
        latest = session.one(every.order_by(changes.changed_at.desc(), changes.value).limit(1)).value
        tags = json.loads(session.one(sa.select(runs.tags).where(runs.run_id == run_id)).tags) | {self.tag: latest}
        kept = json.dumps({key: value for key, value in tags.items() if value is not None}, sort_keys=True)
        session.run(sa.update(tables.runs).where(runs.run_id == run_id).values(tags=kept))


class _GateSettings(msgspec.Struct):
    tolerance: float
    margin: float | None = None


class Checked(RunChange, frozen=True, tag="check"):
    baseline: Uuid | None
    passed: bool
    settings: str
    rules: str
    truth_version: Uuid | None
    test_sets: str | None

    def about(self) -> tuple[object, ...]:
        return self.settings, self.at

    def check(self) -> None:
        msgspec.json.decode(self.settings, type=_GateSettings)
        for rule in json.loads(self.rules):
            Rule(**rule)
            msgspec.convert(rule, Rule)

    def apply(self, session: Session, held: Inventory) -> None:
        version = held.versions.get(self.truth_version or "")
        session.insert_row(
            tables.checks,
            check_id=(session.one(sa.select(f.max(tables.checks.c.check_id)))[0] or 0) + 1,
            run_id=held.ids[self.run],
            baseline_id=held.id_for(session, self.baseline) if self.baseline else None,
            checked_at=naive(self.at),
            truth_version=version.version if version else None,
            rules=with_kinds(self.rules),
            **{name: getattr(self, name) for name in ("passed", "settings", "test_sets")},
        )


class DropAccepted(RunChange, frozen=True, tag="acceptance"):
    note: str
    of_drift: bool = False

    def about(self) -> tuple[object, ...]:
        return self.note, self.at

    def apply(self, session: Session, held: Inventory) -> None:
        write_acceptance(session, held.ids[self.run], self.at, self.note, of_drift=self.of_drift)


class Superseded(RunChange, frozen=True, tag="superseded"):
    by: Uuid | None

    def check(self) -> None:
        if self.by == self.run:
            raise ValueError("a run can't take its own place")

    def apply(self, session: Session, held: Inventory) -> None:
        update = sa.update(tables.runs).where(tables.runs.c.run_id == held.ids[self.run])
        session.run(update.values(superseded_at=naive(self.at), superseded_by=self.by))


class MaxAge(JobChange, frozen=True, tag="max_age"):
    name: str
    seconds: _Seconds | None
    wait_seconds: _Seconds | None = None
    retired: bool = False

    def about(self) -> tuple[object, ...]:
        return self.name, self.at

    def apply(self, session: Session, held: Inventory) -> None:
        values = {name: getattr(self, name) for name in ("experiment", "name", "seconds", "wait_seconds", "retired")}
        session.insert_row(tables.max_ages, **values, set_at=naive(self.at))


class HadOutage(JobChange, frozen=True, tag="outage"):
    name: str
    reason: Reason
    since: Time
    back_at: Time | None

    def about(self) -> tuple[object, ...]:
        return self.name, self.since

    def apply(self, session: Session, held: Inventory) -> None:
        outage = RecordedOutage(self.reason, self.since, self.back_at)
        write_outage(session, (self.experiment, self.name), outage, self.at)


class Alerted(JobChange, frozen=True, tag="alert"):
    """With this, a job that starts on an empty disk doesn't repeat last night's message."""

    name: str
    channel: str
    health: Health
    reason: Reason | None
    since: Time | None
    delivered: bool

    def about(self) -> tuple[object, ...]:
        return self.name, self.channel, self.at

    def apply(self, session: Session, held: Inventory) -> None:
        values = {
            name: getattr(self, name) for name in ("experiment", "name", "channel", "health", "reason", "delivered")
        }
        session.insert_row(tables.alerts, **values, since=self.since and naive(self.since), sent_at=naive(self.at))


class FailedFile(JobChange, frozen=True, tag="batch_error"):
    """`at` is when the error was noticed, and once it is `resolved`, when that was."""

    job: str
    path: str
    name: str
    message: str
    evaluated_at: Time
    noticed_at: Time
    resolved: bool

    def about(self) -> tuple[object, ...]:
        return self.job, self.path, self.name, self.message, self.noticed_at

    def apply(self, session: Session, held: Inventory) -> None:
        table = tables.batch_errors
        same: dict[str, Any] = {name: getattr(self, name) for name in ("experiment", "job", "path", "name", "message")}
        same["noticed_at"] = naive(self.noticed_at)
        session.run(sa.delete(table).where(*(table.c[name] == value for name, value in same.items())))
        resolved_at = naive(self.at) if self.resolved else None
        session.insert_row(table, **same, evaluated_at=naive(self.evaluated_at), resolved_at=resolved_at)


class SeenFile(JobChange, frozen=True, tag="batch_file"):
    """With this, a job that starts on an empty disk doesn't take last night's file for a new run."""

    job_name: str | None
    path: str
    digest: str
    truth_digest: str | None
    runs: list[Uuid]
    batch: str | None = None

    def about(self) -> tuple[object, ...]:
        return self.job_name, self.path, *filter(None, [self.batch])

    def apply(self, session: Session, held: Inventory) -> None:
        table, job = tables.batch_files, json.dumps([self.experiment, self.job_name])
        session.run(sa.delete(table).where(table.c.job == job, table.c.path == self.path, table.c.batch == self.batch))
        # No file here has the empty stamp, so the content is read once and held against the digest.
        values = {
            "path": self.path,
            "digest": self.digest,
            "truth_digest": self.truth_digest,
            "stamp": "",
            "batch": self.batch,
        }
        for run in self.runs or [""]:
            run_id = held.id_for(session, run) if run else None
            session.insert_row(table, job=job, ingested_as=run_id, seen_at=naive(self.at), **values)


ANY_CHANGE = Tagged | Checked | DropAccepted | Superseded | MaxAge | HadOutage | Alerted | FailedFile | SeenFile


def _of_runs(session: Session, held: Inventory) -> Iterator[ChangeManifest]:
    for row in session.rows(sa.select(tables.tag_changes)):
        yield Tagged(utc(row.changed_at), held.uuid_of(row.run_id), row.key, row.value)
    for row in session.rows(sa.select(tables.checks)):
        if run := held.runs.get(held.uuid_of(row.run_id)):
            baseline = None if row.baseline_id is None else held.uuid_of(row.baseline_id)
            version = held.version_uuid(run.truth_name, row.truth_version)
            outcome = row.passed, row.settings, row.rules
            yield Checked(utc(row.checked_at), run.uuid, baseline, *outcome, version, row.test_sets)
    for row in session.rows(sa.select(tables.acceptances)):
        yield DropAccepted(utc(row.accepted_at), held.uuid_of(row.run_id), row.note, row.of_drift)
    for row in held.runs.values():
        if row.superseded_at is not None:
            yield Superseded(utc(row.superseded_at), row.uuid, row.superseded_by)


def _of_jobs(session: Session, held: Inventory) -> Iterator[ChangeManifest]:
    for row in session.rows(sa.select(tables.max_ages)):
        yield MaxAge(utc(row.set_at), row.experiment, row.name, row.seconds, row.wait_seconds, row.retired)
    for row in session.rows(sa.select(tables.outages)):
        back_at = row.back_at and utc(row.back_at)
        yield HadOutage(utc(row.noticed_at), row.experiment, row.name, row.reason, utc(row.since), back_at)
    for row in session.rows(sa.select(tables.alerts)):
        told = row.channel, row.health, row.reason, row.since and utc(row.since), row.delivered
        yield Alerted(utc(row.sent_at), row.experiment, row.name, *told)
    for row in session.rows(sa.select(tables.batch_errors)):
        at, times = utc(row.resolved_at or row.noticed_at), (utc(row.evaluated_at), utc(row.noticed_at))
        yield FailedFile(at, row.experiment, row.job, row.path, row.name, row.message, *times, bool(row.resolved_at))
    files = tables.batch_files.c
    seen = session.rows(sa.select(tables.batch_files).order_by(files.job, files.path, files.batch, files.ingested_as))
    for (job, path, batch), group in itertools.groupby(seen, lambda row: (row.job, row.path, row.batch)):
        rows, (experiment, name) = list(group), json.loads(job)
        runs = [held.uuid_of(row.ingested_as) for row in rows if row.ingested_as is not None]
        at = utc(rows[0].seen_at)
        yield SeenFile(at, experiment, name, path, rows[0].digest, rows[0].truth_digest, runs, batch)


def changes_in(session: Session, held: Inventory) -> list[ChangeManifest]:
    """Every change that the store's tables show."""
    return [*_of_runs(session, held), *_of_jobs(session, held)]


def news_among(arriving: Iterable[ChangeManifest], known: Iterable[ChangeManifest]) -> list[ChangeManifest]:
    """The latest change to each slot, where that is later than the one known. Oldest first."""
    times = {change.slot: change.at for change in known}
    latest = {change.slot: change for change in sorted(arriving, key=lambda change: change.at)}
    news = (change for slot, change in latest.items() if slot not in times or change.at > times[slot])
    return sorted(news, key=lambda change: change.at)
