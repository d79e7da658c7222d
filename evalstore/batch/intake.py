"""A batch's first step: ingest the files that are new or rewritten, or whose truth has changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from evalstore.batch import memory, truth
from evalstore.batch.config import Job, explain
from evalstore.batch.discovery import FoundFile, find_files, translate
from evalstore.batch.memory import Seen
from evalstore.batch.results import BatchFile
from evalstore.batch.work import Work
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.upgrade_0001 import was_signed_with
from evalstore.errors import EvalstoreError
from evalstore.ingest.load import ingest
from evalstore.interface.runs import Run
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import quoted, quoted_listing


@dataclass(frozen=True)
class _Due:
    """A file to ingest, with what the job will remember of it."""

    file: FoundFile
    time: datetime
    seen: Seen
    # Whether only its truth has changed.
    same_content: bool


def _naming_file(error: Exception, *paths: str | None) -> str:
    """The message, led by the first path unless it names one of them."""
    message = explain(error)
    return message if any(path and Path(path).name in message for path in paths) else f"{paths[0]}: {message}"


class Intake:
    def __init__(self, work: Work, job: Job) -> None:
        self.work, self.job, self.folder = work, job, work.config.folder
        self.seen: dict[str, Seen] = {}
        self.anywhere: dict[tuple[str, str], Seen] = {}
        self.runs: dict[int, StoredRun] = {}
        self.has_truth = False
        if work.database.exists():
            with work.database.reading() as session:
                self.has_truth = truth.has_truth(session, job)
                self.seen, self.anywhere = memory.recall(session, job), memory.seen_anywhere(session, job)
                self.runs = {
                    run.id: run
                    for run in catalog.select_runs(session, job.experiment, superseded=True)
                    if not run.run.superseded
                }
        # What has to be remembered although nothing was ingested, such as the stamp of a file that was only touched.
        self.noticed: dict[str, Seen] = {}
        self.results: list[BatchFile] = []

    def _runs_of(self, path: str) -> list[StoredRun]:
        """Those that have been neither deleted nor superseded."""
        ids = self.seen[path].run_ids if path in self.seen else ()
        return [self.runs[run_id] for run_id in ids if run_id in self.runs]

    def _paths(self) -> list[str]:
        """Two jobs can share a key, and then their patterns tell their files apart."""
        _, pattern = translate(self.job.files)
        return [path for path, seen in self.seen.items() if seen.run_ids and pattern.fullmatch(path)]

    def series(self) -> list[str]:
        """The names of the series that this job feeds."""
        return sorted({run.run.name for path in self._paths() for run in self._runs_of(path)})

    def _notice(self, path: str, seen: Seen) -> None:
        """What no batch file is recorded for becomes this one's."""
        before = self.seen.get(path)
        seen = replace(seen, batch=(before and before.batch) or str(self.job.batch))
        if before != seen:
            self.seen[path] = self.noticed[path] = seen

    def _truth_digest(self, path: str | None) -> str | None:
        """None where the job has no truth file, or the file isn't there."""
        if path is None or not (self.folder / path).exists():
            return None
        before = self.seen.get(path)
        digest, stamp = memory.look_at(self.folder / path, before)
        if not (before and before.run_ids):
            self._notice(path, Seen(digest, stamp, before.truth_digest if before else None))
        return digest

    def _update_test_set(self, *, dry_run: bool) -> dict[str, str]:
        """Apply the truth files that are new or have changed. Returns the error of each that could not be."""
        job, errors, applied = self.job, {}, False
        for path in truth.truth_files(job, self.folder):
            try:
                digest = self._truth_digest(path)
                taken = f"{job.options['test_set']}:{digest}"
                if digest is None and (self.has_truth or job.options.get("partial")):
                    continue
                if self.has_truth and self.seen[path].truth_digest == taken:
                    continue
                if dry_run:
                    self.work.notes.append(Note("truth_to_update", f"{path} would update the job's test set."))
                else:
                    truth.update_test_set(self.work, job, path)
                    self._notice(path, replace(self.seen[path], truth_digest=taken))
                    applied = True
            except (EvalstoreError, OSError) as error:
                errors[path] = _naming_file(error, path)
                self.work.errors.append(errors[path])
        self.has_truth |= applied
        return errors

    def _has_new_truth(self, before: Seen, runs: Sequence[StoredRun], digest: str | None) -> bool:
        """A run on a test set is rescored there. One that brought its own truth has to be ingested again."""
        if digest in (None, before.truth_digest) or not runs or (runs[0].run.truth and "test_set" in self.job.options):
            return False
        if before.truth_digest is None:
            assert digest is not None
            with self.work.database.reading() as session:
                return not was_signed_with(session, runs[0].id, digest)
        return True

    def _look_at(self, file: FoundFile) -> _Due | None:
        before, time = self.seen.get(file.shown), file.time(self.job)
        (digest, stamp), labels = memory.look_at(file.path, before), self._truth_digest(file.truth_path(self.job))
        if before is None and (before := self.anywhere.get((file.shown, digest))):
            self.seen[file.shown] = before
        runs = self._runs_of(file.shown)
        if before is None or before.digest != digest or not before.run_ids:
            file.require_own_name()
            return _Due(file, time, Seen(digest, stamp, labels), same_content=False)
        if self._has_new_truth(before, runs, labels):
            return _Due(file, runs[-1].run.evaluated_at, Seen(digest, stamp, labels), same_content=True)
        self._notice(file.shown, replace(before, stamp=stamp, truth_digest=labels or before.truth_digest))
        names = [(run.run.name, run.id) for run in runs] or [(file.name, before.run_ids[-1])]
        self.results += [BatchFile(file.shown, self.job.experiment, name, "unchanged", id_) for name, id_ in names]
        return None

    @contextmanager
    def _noting_failure(self, file: FoundFile) -> Iterator[None]:
        try:
            yield
        except (EvalstoreError, OSError) as error:
            # A bad truth file is one error, however many files it holds up.
            message = _naming_file(error, file.shown, file.truth_path(self.job))
            time, earlier = now(), self._runs_of(file.shown)
            with suppress(EvalstoreError, OSError):
                time = max([file.time(self.job), *(run.run.evaluated_at for run in earlier)])
            self.work.fail(self.job, file.shown, self._meant_for(file), time, message)
            self.results.append(BatchFile(file.shown, self.job.experiment, file.name, "failed", error=message))

    def _meant_for(self, file: FoundFile) -> list[str]:
        """A file that names its own runs is taken to be for the series that it, or the job's newest file, last fed."""
        series = self.series()
        if "name_from" not in self.job.options:
            # The runs of a tool's log are named NAME/PART.
            parts = [name for name in series if name.startswith(f"{file.name}/")]
            return [file.name] if file.name in series else parts or [file.name]
        fed = [runs for path in self._paths() if (runs := self._runs_of(path))]
        runs = self._runs_of(file.shown) or max(fed, key=lambda runs: runs[-1].run.evaluated_at, default=[])
        return sorted({run.run.name for run in runs}) or [file.name]

    def _options(self, session: Session, due: _Due) -> dict[str, Any]:
        options = due.file.options(self.job, self.folder, due.time)
        if not (options.get("partial") and "truth_file" in options):
            return options
        if self.has_truth if "test_set" in options else due.seen.truth_digest is not None:
            return options
        # Its truth file has yet to come. Only a test set can hold a run with no truth, so an empty one stands in.
        waiting = {"truth_file": None, "test_set": options.get("test_set") or self.job.options["truth_file"]}
        return truth.with_own_columns(session, due.file.path, options | waiting, as_truth=False)

    def _take(self, due: _Due) -> None:
        file, job = due.file, self.job
        earlier, taken = self._runs_of(file.shown), dict[int, StoredRun]()
        seen, replaced = due.seen, dict[int, int | None]()

        def also(session: Session, run_id: int) -> None:
            nonlocal seen
            run = taken[run_id] = catalog.find_run(session, run_id)
            rest = [old for old in earlier if old.id not in taken]
            had = next((old.run.examples for old in rest if due.same_content and old.run.name == run.run.name), 0)
            if had and truth.lost_too_many(had - run.run.examples, had):
                raise EvalstoreError(
                    f"{file.truth_path(job)} labels {run.run.examples:,} examples of {file.shown}, and labelled "
                    f"{had:,} before, as if it were cut short. If that is meant, delete the run and ingest it."
                )
            replaced[run_id] = memory.supersede(session, job, rest, run, same_content=due.same_content)
            # A log that has dropped its oldest days, or a whole series, still gave those runs.
            times, names = {it.run.evaluated_at for it in taken.values()}, {it.run.name for it in taken.values()}
            left = (old for old in rest if old.run.evaluated_at not in times and old.id not in replaced.values())
            kept = [old.id for old in left if "at_from" in job.options or old.run.name not in names]
            seen = replace(due.seen, run_ids=(*kept, *taken))
            memory.remember(session, job, {file.shown: seen})

        with self.work.database.session() as session:
            runs = ingest(self.work.database, session, [file.path], self._options(session, due), also, repeatable=True)
        self.seen[file.shown] = seen
        gone = {old.id for old in earlier} - set(seen.run_ids)
        self.runs = {run_id: run for run_id, run in self.runs.items() if run_id not in gone} | taken
        for run in runs:
            if not run.retry and "tag_from" not in job.options:
                self._note_twin(run)
            record = BatchFile(file.shown, job.experiment, run.name, "unchanged" if run.retry else "ingested", run.id)
            self.results.append(replace(record, replaces=replaced[run.id]))

    def _note_twin(self, run: Run) -> None:
        """A correction that comes under another path looks just like a second run, so only the user can say."""
        place = run.name, run.evaluated_at
        for old in self.runs.values():
            if old.id != run.id and (old.run.name, old.run.evaluated_at) == place:
                text = f"{catalog.title(run)} has the same time as @{old.id}, which came from another file."
                remedy = f"Both count. If it replaces that one, run `evalstore delete @{old.id}`."
                self.work.notes.append(Note("same_time", f"{text} {remedy}"))
                return

    def run(self, *, dry_run: bool) -> list[BatchFile]:
        job, work = self.job, self.work
        found, undated = find_files(job, self.folder)
        if undated:
            skipped = f"Skipped, for having no date where {quoted(job.files)} has one: {quoted_listing(undated)}."
            work.notes.append(Note("undated_files", skipped))
        if not found and not self._paths():
            (work.errors if job.max_age else work.notes).append(
                Note("no_files", f"No file matches {quoted(job.files)}.")
            )
        bad_truths = self._update_test_set(dry_run=dry_run)
        waiting: list[_Due] = []
        for file in found:
            with self._noting_failure(file):
                waiting += filter(None, [self._look_at(file)])
        for due in sorted(waiting, key=lambda due: (due.time, due.file.shown)):
            with self._noting_failure(due.file):
                if dry_run:
                    self.results.append(BatchFile(due.file.shown, job.experiment, due.file.name, "to ingest"))
                else:
                    self._take(due)
        for path, message in bad_truths.items():
            # It holds up the newest run, whichever night its labels were for.
            newest = max((run.run.evaluated_at for run in self.runs.values()), default=now())
            work.fail(job, path, self.series(), newest, message)
        if self.noticed and not dry_run and work.database.exists():
            with work.database.writing(create=True) as session:
                memory.remember(session, job, self.noticed)
        if job.max_age and self._paths() and not self.series() and not dry_run:
            work.errors.append(f"No stored run comes from {quoted(job.files)}, so none is within max_age.")
        return sorted(self.results, key=lambda record: record.path)
