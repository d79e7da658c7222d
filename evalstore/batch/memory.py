"""What a job remembers of the files that it has seen, and what becomes of a run when its file is rewritten."""

import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path, PureWindowsPath

import sqlalchemy as sa

from evalstore.batch.config import Job
from evalstore.db import catalog, edits, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import f
from evalstore.ingest.supersede import has_grown_into, mark_superseded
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
    # The batch file that took this content in. Format 0002 didn't record it.
    batch: str | None = None


def look_at(path: Path, before: Seen | None) -> tuple[str, str]:
    """A file's digest and stamp. Years of nights aren't read again while their sizes and times stay the same.

    The time of the last change of status is among those, since no program can set it back.
    """
    stats = (part.stat() for part in (sources.parts_of(path) if path.is_dir() else [path]))
    marks = [(it.st_size, it.st_mtime_ns, it.st_ctime_ns, it.st_ino) for it in stats]
    stamp = hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
    return before.digest if before and before.stamp == stamp else sources.file_digest(path), stamp


def _is_same_batch(job: Job, batch: str | None, *, pulled: bool) -> bool:
    """Whether a path that `batch` has seen means the same file to this job.

    It does for batch files in one folder, and for one of this name that has moved or has a store of its own.
    """
    if batch is None or Path(batch).parent == job.batch.parent:
        return not pulled or batch is None or Path(batch).name == job.batch.name
    return PureWindowsPath(batch).name == job.batch.name and (pulled or not os.path.exists(batch))  # noqa: PTH110 (it never raises)


def _contents(session: Session, job: Job) -> Iterator[list[Row]]:
    """The rows of each path and batch file that have this job's key, the latest last."""
    files = tables.batch_files.c
    order = (files.seen_at.nulls_first(), files.batch.nulls_first(), files.ingested_as)
    rows = session.rows(sa.select(tables.batch_files).where(files.job == job.key).order_by(files.path, *order))
    return (list(group) for _, group in itertools.groupby(rows, lambda row: (row.path, row.batch)))


def _rows_of(session: Session, job: Job) -> dict[str, list[Row]]:
    """By path, the rows of the latest content that this job saw there. A pulled row has no stamp."""
    is_own = cache(partial(_is_same_batch, job))
    return {rows[0].path: rows for rows in _contents(session, job) if is_own(rows[0].batch, pulled=not rows[0].stamp)}


def _seen(rows: Sequence[Row]) -> Seen:
    ids = tuple(row.ingested_as for row in rows if row.ingested_as)
    return Seen(rows[0].digest, rows[0].stamp, rows[0].truth_digest, ids, rows[0].batch)


def recall(session: Session, job: Job) -> dict[str, Seen]:
    return {path: _seen(rows) for path, rows in _rows_of(session, job).items()}


def seen_anywhere(session: Session, job: Job) -> dict[tuple[str, str], Seen]:
    """By path and digest, what any batch file has taken in, as a copy of this one's folder may have."""
    return {(rows[0].path, rows[0].digest): replace(_seen(rows), batch=None) for rows in _contents(session, job)}


def remember(session: Session, job: Job, seen: Mapping[str, Seen]) -> None:
    files, known, moment = tables.batch_files, _rows_of(session, job), catalog.naive(now())
    rows = []
    for path, it in seen.items():
        old, batch = known[path][0] if path in known else None, str(job.batch)
        time = max(moment, ((old and old.seen_at) or datetime.min) + timedelta(microseconds=1))
        # A new stamp alone is no news to other stores.
        if (
            old
            and old.batch
            and _seen(known[path]) == replace(it, stamp=old.stamp, run_ids=tuple(sorted(it.run_ids)), batch=old.batch)
        ):
            time, batch = old.seen_at, old.batch
        rows += [
            (job.key, path, it.digest, it.stamp, it.truth_digest, batch, run_id, time)
            for run_id in it.run_ids or [None]
        ]
    types = dict.fromkeys(("job", "path", "digest", "stamp", "truth_digest", "batch"), "VARCHAR")
    new = session.upload(rows, **types, ingested_as="INTEGER", seen_at="TIMESTAMP")
    is_replaced = sa.exists().where(new.c.path == files.c.path, new.c.batch == f.coalesce(files.c.batch, new.c.batch))
    session.run(sa.delete(files).where(files.c.job == job.key, is_replaced))
    session.insert(files, sa.select(new))


def _inherit(session: Session, old: StoredRun, new: StoredRun) -> None:
    """The same predictions under a corrected truth keep what people said about them."""
    series = catalog.select_runs(session, old.run.experiment, [old.run.name], superseded=True)
    for found in read_log(session, series).acceptances:
        if found.run_id == old.id:
            write_acceptance(session, new.id, found.accepted_at, found.note, of_drift=found.of_drift)
    if (tags := {**new.run.tags, **old.run.tags}) != new.run.tags:
        edits.set_tags(session, new, tags)


def supersede(
    session: Session, job: Job, earlier: Sequence[StoredRun], new: StoredRun, *, same_content: bool
) -> int | None:
    """Mark the runs that a file gave earlier for the time of `new`, which it gives now. Returns its forerunner.

    A file that is overwritten every night, with no date in its path, has a new time each night and replaces nothing.
    But a query may be read before its day is over, and again afterwards.
    """

    def is_replaced(old: StoredRun) -> bool:
        is_at_same_time = old.run.evaluated_at == new.run.evaluated_at
        return old.id != new.id and (is_at_same_time or ("query" in job.options and has_grown_into(session, old, new)))

    replaced = list(filter(is_replaced, earlier))
    # The runs of one file differ in their names, their steps, or the tags that it gives them.
    keys = texts(job.options.get("tag_from"))
    twins = [
        old
        for old in replaced
        if (old.run.name, old.run.step) == (new.run.name, new.run.step)
        and all(old.run.tags.get(key) == new.run.tags.get(key) for key in keys)
    ]
    for old in twins if same_content else ():
        _inherit(session, old, new)
    mark_superseded(session, replaced, None)
    mark_superseded(session, twins, new)
    if new.run.superseded:
        session.run(
            sa.update(tables.runs).where(tables.runs.c.run_id == new.id).values(superseded_at=None, superseded_by=None)
        )
    return twins[-1].id if twins else None
