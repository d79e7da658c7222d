"""What a job remembers of the files that it has seen, and what becomes of a run when its file is rewritten."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from evalstore.batch.config import Job
from evalstore.db import catalog, edits, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among
from evalstore.interface.values import texts
from evalstore.monitor.log import read_log, write_acceptance
from evalstore.readers import sources
from evalstore.text.times import now


@dataclass(frozen=True)
class Seen:
    """One path's content. A truth file has no runs, and its `truth_digest` is what its test set last took from it."""

    digest: str
    stamp: str
    truth_digest: str | None = None
    run_ids: tuple[int, ...] = ()


def look_at(path: Path, before: Seen | None) -> tuple[str, str]:
    """A file's digest and stamp. Years of nights aren't read again while their sizes and times stay the same.

    The time of the last change of status is among those, since no program can set it back.
    """
    stats = (part.stat() for part in (sources.parts_of(path) if path.is_dir() else [path]))
    marks = [(it.st_size, it.st_mtime_ns, it.st_ctime_ns, it.st_ino) for it in stats]
    stamp = hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
    return before.digest if before and before.stamp == stamp else sources.file_digest(path), stamp


def recall(session: Session, job: Job) -> dict[str, Seen]:
    files, found = tables.batch_files, dict[str, Seen]()
    for row in session.rows(sa.select(files).where(files.c.job == job.key).order_by(files.c.ingested_as)):
        ids = (*(found[row.path].run_ids if row.path in found else ()), *filter(None, [row.ingested_as]))
        found[row.path] = Seen(row.digest, row.stamp, row.truth_digest, ids)
    return found


def remember(session: Session, job: Job, seen: Mapping[str, Seen]) -> None:
    files, known, moment = tables.batch_files, recall(session, job), catalog.naive(now())
    before = session.rows(sa.select(files.c.path, files.c.seen_at).where(files.c.job == job.key))
    times: dict[str, datetime | None] = {row.path: row.seen_at for row in before}

    def seen_at(path: str, it: Seen) -> datetime | None:
        """A new stamp alone is no news to other stores."""
        old = known.get(path)
        if old and (old.digest, old.truth_digest, set(old.run_ids)) == (it.digest, it.truth_digest, set(it.run_ids)):
            return times[path]
        return max(moment, (times.get(path) or datetime.min) + timedelta(microseconds=1))

    rows = (
        (job.key, path, it.digest, it.stamp, it.truth_digest, run_id, seen_at(path, it))
        for path, it in seen.items()
        for run_id in it.run_ids or [None]
    )
    types = dict.fromkeys(("job", "path", "digest", "stamp", "truth_digest"), "VARCHAR")
    new = session.upload(rows, **types, ingested_as="INTEGER", seen_at="TIMESTAMP")
    session.run(sa.delete(files).where(files.c.job == job.key, files.c.path.in_(sa.select(new.c.path))))
    session.insert(files, sa.select(new))


def _inherit(session: Session, old: StoredRun, new: StoredRun) -> None:
    """The same predictions under a corrected truth keep what people said about them."""
    series = catalog.select_runs(session, old.run.experiment, [old.run.name], superseded=True)
    for found in read_log(session, series).acceptances:
        if found.run_id == old.id:
            write_acceptance(session, new.id, found.accepted_at, found.note)
    if (tags := {**new.run.tags, **old.run.tags}) != new.run.tags:
        edits.set_tags(session, new, tags)


def supersede(
    session: Session, job: Job, earlier: Sequence[StoredRun], new: StoredRun, *, same_content: bool
) -> int | None:
    """Mark the runs that a file gave earlier for the time of `new`, which it gives now. Returns its forerunner.

    A file that is overwritten every night, with no date in its path, has a new time each night and replaces nothing.
    """
    runs = tables.runs
    replaced = [old for old in earlier if old.run.evaluated_at == new.run.evaluated_at and old.id != new.id]
    # The runs of one file differ in their names, or in the tags that it gives them.
    keys = texts(job.options.get("tag_from"))
    twins = [
        old
        for old in replaced
        if old.run.name == new.run.name and all(old.run.tags.get(key) == new.run.tags.get(key) for key in keys)
    ]
    for old in twins if same_content else ():
        _inherit(session, old, new)
    for chosen, values in (
        (replaced, {"superseded_at": catalog.naive(now())}),
        (twins, {"superseded_by": new.run.uuid}),
        ([new] if new.run.superseded else [], {"superseded_at": None, "superseded_by": None}),
    ):
        if chosen:
            session.run(sa.update(runs).where(among(runs.c.run_id, (run.id for run in chosen))).values(values))
    return twins[-1].id if twins else None
