"""One batch. Every step can be repeated, so one that was interrupted is finished by the next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from evalstore.batch import config as batch_file
from evalstore.batch.alerts import send_alerts
from evalstore.batch.checking import check_series
from evalstore.batch.config import Job, explain
from evalstore.batch.intake import Intake
from evalstore.batch.recording import Fed, forgive_old_errors, record_deliveries, record_outages
from evalstore.batch.results import Batch, BatchSeries
from evalstore.batch.sharing import shared
from evalstore.batch.site import build_site
from evalstore.batch.work import Work
from evalstore.db import catalog
from evalstore.db.database import Database
from evalstore.db.locks import locked
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.monitor import deliveries
from evalstore.monitor.deliveries import SeriesKey
from evalstore.monitor.history import Members, by_series, read_history
from evalstore.monitor.outages import usual_pause
from evalstore.monitor.results import History, Series
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import quoted


def _groups(work: Work) -> dict[str, Members]:
    """The series of the jobs' experiments. Those of another task share no metric, so they are a group of their own."""
    if not work.database.exists():
        return {}
    groups: dict[str, dict[SeriesKey, Sequence[catalog.StoredRun]]] = {}
    with work.database.reading() as session:
        unreadable = deliveries.unreadable_files(session)
        for experiment in dict.fromkeys(job.experiment for job in work.config.jobs):
            members = by_series(catalog.select_runs(session, experiment))
            tasks = [runs[-1].run.task for runs in members.values()]
            for (key, runs), task in zip(members.items(), tasks, strict=True):
                groups.setdefault(experiment if task == tasks[0] else f"{experiment} ({task})", {})[key] = runs
            for key in unreadable.keys() - members.keys():
                if key[0] == experiment:
                    groups.setdefault(experiment, {})[key] = []
    return dict(groups)


def _histories(work: Work, groups: Mapping[str, Members]) -> dict[str, History]:
    histories = {}
    for name, members in groups.items():
        try:
            with work.database.reading() as session:
                histories[name] = read_history(session, members, None, detailed=work.config.site is not None)
        except EvalstoreError as error:
            work.errors.append(f"The history of {name} could not be read: {explain(error)}")
    return histories


def _own_series(work: Work, fed: Fed, histories: Mapping[str, History]) -> dict[str, list[Series]]:
    """Those that this batch feeds, or failed to. An experiment may hold others, which are not its to watch."""
    keys = {(job.experiment, name) for job, names in fed for name in names}
    keys |= {(error.experiment, error.name) for error in work.failures}
    return {
        group: [it for it in history.series if (it.experiment, it.name) in keys and not it.status.retired]
        for group, history in histories.items()
    }


def _outcome(job: Job, series: Series) -> BatchSeries:
    """A degraded series is a warning, and fails no batch."""
    status, newest = series.status, series.points[-1]
    is_judged = newest.passed is not None if job.rules else bool(job.deadlines.max_age or job.deadlines.max_wait)
    passed = False if status.health == "failing" else True if is_judged else None
    reason = status.summary if status.reason else ""
    return BatchSeries(series.experiment, series.name, newest.run.id, passed, reason, status, newest.verdict)


def _lax_max_age(job: Job, runs: Sequence[catalog.StoredRun]) -> list[Note]:
    """A dated run counts from midnight, so 36h lets a morning's batch miss a whole night."""
    pause, age = usual_pause([run.run for run in runs]), now() - runs[-1].run.evaluated_at
    if (
        job.max_age is None
        or len(runs) < 3
        or not timedelta(0) <= age < pause
        or not age + pause <= job.max_age < 2 * pause
    ):
        return []
    hours = (age + pause) / timedelta(hours=1)
    text = (
        f"max_age won't catch one missing run of {quoted(job.files)}: the next batch would find the newest run "
        f"{hours:.1f} hours old. Set max_age just under that."
    )
    return [Note("max_age_too_long", text)]


def run_batch(database: Database, path: Path, *, dry_run: bool) -> Batch:
    config = batch_file.load(path)
    if config.store is not None and not database.is_named:
        database = replace(database, path=config.store)
    work = Work(config, database)
    if dry_run:
        with shared(work, dry_run=True):
            files = [file for job in config.jobs for file in Intake(work, job).run(dry_run=True)]
        send_alerts(work, {})
        return Batch(not work.errors, Rows(files), Rows(), tuple(work.errors), None, tuple(work.notes))

    database.check_writable()
    # Overlapping batches take turns, so that each run is checked once and the newer site is written last.
    with locked(database.beside(".batch.lock"), database.lock_timeout, f"the batch on {database.path}"):
        files, fed = [], []
        with shared(work):
            for job in config.jobs:
                intake = Intake(work, job)
                files += intake.run(dry_run=False)
                fed.append((job, [name for name in intake.series() if name not in job.retired]))
            for job, names in fed:
                check_series(work, job, names)
            known = record_deliveries(work, fed, files)
            groups = _groups(work)
            histories = _histories(work, groups)
            forgive_old_errors(work, known, [it for history in histories.values() for it in history.series])
            ours = _own_series(work, fed, histories)
            record_outages(work, [it for members in ours.values() for it in members])
            send_alerts(work, ours)
        site = build_site(work, histories, complete=len(histories) == len(groups)) if config.site else None

    runs = {key: found for members in groups.values() for key, found in members.items()}
    read = {(it.experiment, it.name): it for history in histories.values() for it in history.series if it.points}
    judged = [(job, key) for job, names in fed for name in names if (key := (job.experiment, name)) in read]
    series = Rows(_outcome(job, read[key]) for job, key in judged)
    arrived = {(file.experiment, file.name) for file in files if file.action == "ingested"}
    work.notes += [note for job, key in judged if key in arrived for note in _lax_max_age(job, runs[key])][:1]
    passed = not work.errors and all(found.passed is not False for found in series)
    return Batch(passed, Rows(files), series, tuple(work.errors), site, tuple(dict.fromkeys(work.notes)))
