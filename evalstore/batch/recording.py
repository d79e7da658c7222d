"""What a batch leaves in the store for the status to be decided from: deadlines, errors and outages."""

from collections.abc import Collection, Sequence

from evalstore.batch.config import Job
from evalstore.batch.results import BatchFile
from evalstore.batch.work import Work
from evalstore.monitor import deliveries
from evalstore.monitor.deliveries import BatchError, Deadlines, RecordedOutage, SeriesKey
from evalstore.monitor.results import Series
from evalstore.text.notes import Note
from evalstore.text.times import now

# Each job, with the names of the series that it feeds and has not retired.
Fed = Sequence[tuple[Job, Sequence[str]]]


def record_deliveries(work: Work, fed: Fed, files: Sequence[BatchFile]) -> list[BatchError]:
    """Store this batch's errors and each series' deadlines. Returns the errors that an earlier batch had met."""
    wanted = {(job.experiment, name): Deadlines(retired=True) for job, names in fed for name in (*names, *job.retired)}
    for job, names in fed:
        for key in ((job.experiment, name) for name in names):
            wanted[key] = wanted[key].tightened(job.deadlines)
    errors, recorded = list[BatchError](), dict[SeriesKey, Deadlines]()
    if work.database.exists():
        with work.database.reading() as session:
            errors, recorded = deliveries.open_errors(session), deliveries.deadlines(session)
    jobs, paths = {job.key for job, _ in fed}, {(file.experiment, file.path) for file in files}
    experiments = {job.experiment for job, _ in fed}

    def is_ours(error: BatchError) -> bool:
        """Another batch file may write to the same store, and its errors are for it to resolve."""
        if (error.experiment, error.path) in paths or (error.job in jobs and (error.experiment, error.name) in wanted):
            return True
        return error.experiment in experiments and not (work.config.folder / error.path).exists()

    new = [error for error in dict.fromkeys(work.failures) if error not in errors]
    resolved = [error for error in errors if is_ours(error) and error not in work.failures]
    changed = {key: limits for key, limits in wanted.items() if recorded.get(key, Deadlines()) != limits}
    if new or resolved or changed:
        with work.database.writing(create=True) as session:
            deliveries.update_errors(session, new, resolved)
            deliveries.set_deadlines(session, changed)
    return [error for error in errors if error in work.failures]


def forgive_old_errors(work: Work, known: Collection[BatchError], series: Sequence[Series]) -> None:
    """A bad file that was reported before, and that later runs have passed by, is a gap and no longer an error."""
    statuses = {(it.experiment, it.name): it for it in series}

    def is_old(error: BatchError) -> bool:
        it = statuses.get((error.experiment, error.name))
        if it is None or error not in known:
            return False
        return it.status.retired or any(point.run.evaluated_at > error.evaluated_at for point in it.points)

    current = {error.message for error in work.failures if not is_old(error)}
    for error in (error for error in work.failures if error.message not in current):
        work.errors[:] = [message for message in work.errors if message != error.message]
        work.notes.append(Note("old_unreadable_file", f"{error.path} still can't be used, and is a gap in its series."))


def record_outages(work: Work, series: Sequence[Series]) -> None:
    """A night that is mended or filled in later would otherwise leave no trace."""
    if not series:
        return
    with work.database.reading() as session:
        recorded = deliveries.outages(session)
    news: list[tuple[SeriesKey, RecordedOutage]] = []
    for it in series:
        key = it.experiment, it.name
        begun = [outage for outage in recorded.get(key, ()) if outage.back_at is None]
        current = next((outage for outage in it.outages if outage.back is None), None)
        if current and not begun:
            news.append((key, RecordedOutage(current.reason, current.since)))
        elif it.points and not current:
            news += [(key, outage._replace(back_at=it.points[-1].run.evaluated_at)) for outage in begun]
    if news:
        with work.database.writing() as session:
            for key, outage in news:
                deliveries.write_outage(session, key, outage, now())
