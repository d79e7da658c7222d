"""One batch. Every step can be repeated, so one that was interrupted is finished by the next."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import sqlalchemy as sa

from evalstore.batch import config as batch_file
from evalstore.batch.config import Config, Job
from evalstore.batch.discovery import Found, fill, find_files, translate
from evalstore.batch.site import build_site
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database, locked
from evalstore.db.session import Session, open_session
from evalstore.errors import EvalstoreError
from evalstore.ingest.load import ingest
from evalstore.monitor import gate
from evalstore.readers import sources
from evalstore.results.base import Rows
from evalstore.results.monitor import Batch, BatchFile, BatchSeries, Check
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import day, quoted, quoted_listing

log = logging.getLogger("evalstore")


@dataclass
class _Work:
    config: Config
    database: Database
    memory_limit: str | None
    errors: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    # Why a series fails, by experiment and name. The store's log knows of no overdue or uncheckable run.
    failing: dict[tuple[str, str], str] = field(default_factory=dict)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with open_session(self.memory_limit) as session, self.database.reading(session):
            yield session

    def seen(self, job: Job) -> dict[str, tuple[str, int]]:
        """The digest and the run of each path that this job has ingested."""
        if not self.database.exists():
            return {}
        files, (_, pattern) = tables.batch_files, translate(job)
        with self.reading() as session:
            rows = session.rows(sa.select(files).where(files.c.job == job.key))
        return {row.path: (row.digest, row.ingested_as) for row in rows if pattern.fullmatch(row.path)}

    def take_files(self, job: Job, dry_run: bool) -> list[BatchFile]:
        found, undated = find_files(job, self.config.folder)
        if undated:
            self.notes.append(
                Note(
                    "undated_files",
                    f"Skipped, for having no date where {quoted(job.files)} has one: {quoted_listing(undated)}.",
                )
            )
        seen = self.seen(job)
        if not found and not seen:
            (self.errors if job.max_age else self.notes).append(
                Note("no_files", f"No file matches {quoted(job.files)}.")
            )
        results: list[BatchFile] = []
        waiting = []
        for file in found:
            record = BatchFile(file.shown, job.experiment, file.name, "to ingest")
            with self.noting_failure(record, results):
                time, digest = file.time(job), sources.file_digest(file.path)
                if file.shown in seen and seen[file.shown][0] == digest:
                    results.append(replace(record, action="unchanged", run_id=seen[file.shown][1]))
                else:
                    file.require_own_name()
                    waiting.append((time, file, digest, record))
        for _, file, digest, record in sorted(waiting, key=lambda item: (item[0], item[1].shown)):
            with self.noting_failure(record, results):
                results.append(record if dry_run else self.take(job, file, digest, record))
        return sorted(results, key=lambda record: record.path)

    @contextmanager
    def noting_failure(self, record: BatchFile, results: list[BatchFile]) -> Iterator[None]:
        try:
            yield
        except (EvalstoreError, OSError) as error:
            self.errors.append(str(error) if Path(record.path).name in str(error) else f"{record.path}: {error}")
            results.append(replace(record, action="failed", error=self.errors[-1]))

    def take(self, job: Job, file: Found, digest: str, record: BatchFile) -> BatchFile:
        files = tables.batch_files

        def remember(session: Session, run_id: int) -> None:
            session.run(sa.delete(files).where(files.c.job == job.key, files.c.path == file.shown))
            session.insert_row(files, job=job.key, path=file.shown, digest=digest, ingested_as=run_id)

        with open_session(self.memory_limit) as session:
            (run,) = ingest(self.database, session, [file.path], file.options(job, self.config.folder), remember)
        return replace(record, action="unchanged" if run.retry else "ingested", run_id=run.id)

    def check(self, job: Job, run: StoredRun) -> Check:
        assert job.rules is not None
        baseline = job.rules.baseline
        rules = replace(job.rules, baseline=baseline and fill(str(baseline), run.run.name, None))
        log.info("Checking %s", run)
        with open_session(self.memory_limit) as session:
            with self.database.reading(session):
                pending = gate.gather(session, run, rules, lenient=True)
                earlier = gate.log_of(session, [run], rules.recorded())
            result = pending.finish(session)
            self.notes += [note for note in result.notes if result.baseline is None]
            return (
                result
                if earlier and earlier[-1].rules == result.rules
                else gate.record(self.database, session, result, rules)
            )

    def judge_series(self, job: Job, runs: Sequence[StoredRun], checked: set[int]) -> BatchSeries:
        """Check each run that has not been, oldest first, and the newest one again in case the rules have changed."""
        newest, reasons, passed = runs[-1].run, list[str](), None
        for run in runs if job.rules else ():
            if run is runs[-1] or run.id not in checked:
                try:
                    result = self.check(job, run)
                except EvalstoreError as error:
                    (self.errors if run is runs[-1] else self.notes).append(
                        why := Note("not_checked", f"{run} could not be checked: {error}")
                    )
                    passed, reasons = (False, [str(why)]) if run is runs[-1] else (passed, reasons)
                    continue
                if run is runs[-1]:
                    passed, reasons = result.passed, [rule.reason for rule in result.rules if not rule.passed]
        if job.max_age is not None:
            if now() - newest.evaluated_at > job.max_age:
                hours = job.max_age.total_seconds() / 3600
                late = (
                    f"No new run since {day(newest.evaluated_at)}, which is longer ago than max_age ({hours:g} hours)."
                )
                passed, reasons = False, [late, *reasons]
            elif job.rules is None:
                passed = True
        if passed is False:
            self.failing[newest.experiment, newest.name] = reasons[0]
        return BatchSeries(newest.experiment, newest.name, newest.id, passed, " ".join(reasons))

    def judge(self, job: Job) -> list[BatchSeries]:
        ingested = {run_id for _, run_id in self.seen(job).values()}
        if not ingested:
            return []
        with self.reading() as session:
            runs = catalog.select_runs(session, job.experiment)
            checked = {entry.run_id for entry in gate.log_of(session, runs)}
        names = sorted({run.run.name for run in runs if run.id in ingested})
        if job.max_age and not names:
            self.errors.append(f"No stored run comes from {quoted(job.files)}, so none is within max_age.")
        return [self.judge_series(job, [run for run in runs if run.run.name == name], checked) for name in names]


def run_batch(
    path: Path, database: Database, memory_limit: str | None, *, store_is_named: bool, dry_run: bool
) -> Batch:
    config = batch_file.load(path)
    if config.store is not None and not store_is_named:
        database = replace(database, path=config.store)
    work = _Work(config, database, memory_limit)
    if dry_run:
        files = [file for job in config.jobs for file in work.take_files(job, dry_run=True)]
        return Batch(not work.errors, Rows(files), Rows(), tuple(work.errors), None, tuple(work.notes))

    database.check_writable()
    # Overlapping batches take turns, so that each run is checked once and the newer site is written last.
    with locked(database.beside(".batch.lock"), database.lock_timeout, f"the batch on {database.path}"):
        files = [file for job in config.jobs for file in work.take_files(job, dry_run=False)]
        series = [found for job in config.jobs for found in work.judge(job)]
        site = build_site(config, database, memory_limit, work.failing, work.errors) if config.site else None
    passed = not work.errors and all(found.passed is not False for found in series)
    return Batch(passed, Rows(files), Rows(series), tuple(work.errors), site, tuple(dict.fromkeys(work.notes)))
