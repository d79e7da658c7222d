"""A batch's second step: check the runs whose recorded check is missing or out of date."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalstore.batch.config import Job, explain
from evalstore.batch.discovery import fill
from evalstore.batch.work import Work
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.monitor import baselines, gate
from evalstore.monitor.log import Log, fingerprints, read_log, truth_version
from evalstore.monitor.options import GateRules
from evalstore.monitor.results import Check
from evalstore.monitor.volume import VOLUME_RULE
from evalstore.text.notes import Note
from evalstore.text.wording import day, listing, quoted

log = logging.getLogger("evalstore")


class _Checker:
    def __init__(
        self, work: Work, rules: GateRules, series: Sequence[StoredRun], known: Mapping[int, StoredRun]
    ) -> None:
        self.work, self.rules, self.series, self.known = work, rules, series, known
        self.runs = [run for run in series if run.run.examples]
        self.settings = rules.recorded()

    def _is_due(self, session: Session, place: int, record: Log) -> bool:
        """The newest run is held to today's rules. An older one is checked again only if what it rested on changed."""
        run, is_newest = self.runs[place], place == len(self.runs) - 1
        if not (entries := record.by_run.get(run.id)):
            return True
        entry = entries[-1]
        if is_newest and (entry.settings != self.settings or entry.truth_version != truth_version(run.run)):
            return True
        # Whoever accepts a run and lowers a limit for it means the new limit to cover it.
        is_accepted_in_vain = run.id in record.accepted and not record.passed(run.id)
        if (is_accepted_in_vain and entry.settings != self.settings) or self._is_overtaken(place, record):
            return True
        baseline = None if entry.baseline_id is None else self.known.get(entry.baseline_id)
        if is_newest or (entry.settings == self.settings and baselines.is_relative(run, self.rules)):
            chosen, notes = baselines.choose(session, run, self.runs[:place], record, self.rules, lenient=True)
            self.work.notes += notes if is_newest else []
            if (chosen and chosen.id) != entry.baseline_id:
                return True
        elif entry.baseline_id is not None and (baseline is None or baseline.run.superseded):
            return baseline is not None
        return entry.test_sets not in (None, fingerprints(run.run, baseline.run if baseline else None))

    def _is_overtaken(self, place: int, record: Log) -> bool:
        """A small run's outcome rests on the runs before it: on their sizes, and on whether they failed."""
        run = self.runs[place]
        entry, volume = record.by_run[run.id][-1], record.volumes[run.id]
        unmet = [rule for rule in entry.rules if not rule.passed]
        if entry.passed == volume.is_few and (entry.passed or any(rule.rule == VOLUME_RULE for rule in unmet)):
            return True
        if not (volume.is_short or entry.verdict == "undecided"):
            return False
        earlier = {other.id for other in self.runs[:place]}
        times = [it.checked_at for it in record.checks if it.run_id in earlier]
        times += [it.accepted_at for it in record.acceptances if it.run_id in earlier]
        return any(time > entry.checked_at for time in times)

    def _next_due(self, start: int) -> int | None:
        with self.work.database.reading() as session:
            record = read_log(session, self.series)
            for place in range(start, len(self.runs)):
                try:
                    if self._is_due(session, place, record):
                        return place
                except EvalstoreError:
                    return place  # The check itself will say what is wrong with the baseline.
        return None

    def _pair_on_spark(self, session: Session, run: StoredRun, url: str) -> None:
        """Last night's files may have been cleared away, which is no reason to leave tonight's run unchecked."""
        from evalstore.spark.join import join_sources

        try:
            join_sources(
                self.work.database, session, url, lambda: gate.with_baseline(session, run, self.rules, lenient=True)
            )
        except EvalstoreError as error:
            self.work.notes.append(Note("not_paired", f"{run} is checked unpaired. {explain(error)}"))

    def _check(self, job: Job, run: StoredRun) -> Check:
        log.info("Checking %s", run)
        with self.work.database.session() as session:
            if url := job.options.get("spark"):
                self._pair_on_spark(session, run, url)
            with self.work.database.reading(session):
                result = gate.check_run(session, run, self.rules, lenient=True)
            result = gate.record(self.work.database, session, result, self.rules)
        self.work.notes += [note for note in result.notes if result.baseline is None or note.code == "superseded"]
        return result

    def check_all(self, job: Job) -> None:
        """Oldest first, since each outcome may be the next run's baseline."""
        place: int | None = -1
        failed: list[Check] = []
        while place is not None and place + 1 < len(self.runs) and (place := self._next_due(place + 1)) is not None:
            run = self.runs[place]
            try:
                result = self._check(job, run)
                failed += [] if result.passed or not result.decided or run is self.runs[-1] else [result]
            except EvalstoreError as error:
                why = Note("not_checked", f"{run} could not be checked: {explain(error)}")
                if run is self.runs[-1]:
                    path = Path(run.run.source or run.run.name).name
                    self.work.fail(job, path, [run.run.name], run.run.evaluated_at, why)
                else:
                    self.work.notes.append(why)
        if failed:
            self.work.notes.append(_earlier_failures(failed))


def _earlier_failures(failed: Sequence[Check]) -> Note:
    """The status is about the newest run, so where several nights come at once it would hide a bad one among them."""
    days = listing(day(check.run.evaluated_at) for check in failed)
    reason = next(rule.reason for rule in failed[0].rules if rule.verdict == "fail")
    text = f"{quoted(failed[0].run.name)} failed its check on {days}, before its newest run. The first time: {reason}"
    return Note("earlier_run_failed", text)


def check_series(work: Work, job: Job, names: Sequence[str]) -> None:
    """A run with no truth yet waits, unchecked."""
    if job.rules is None or not names:
        return
    with work.database.reading() as session:
        known = {run.id: run for run in catalog.select_runs(session, superseded=True)}
    for name in names:
        baseline = job.rules.baseline and fill(str(job.rules.baseline), name, None)
        series = (run for run in known.values() if (run.run.experiment, run.run.name) == (job.experiment, name))
        runs = [run for run in series if not run.run.superseded]
        _Checker(work, replace(job.rules, baseline=baseline), runs, known).check_all(job)
