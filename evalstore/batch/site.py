"""A static site: an index, each experiment's history, latest comparison and runs, and a page for each run."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalstore.batch.config import Config
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import open_session
from evalstore.errors import EvalstoreError
from evalstore.monitor.history import read_history
from evalstore.options.report import ReportOptions
from evalstore.overview import report as overview
from evalstore.reports import history_page, report_page, site_pages
from evalstore.reports.report_page import Link
from evalstore.results.base import Rows
from evalstore.results.monitor import History, Status
from evalstore.results.report import Report
from evalstore.results.runs import Run
from evalstore.text.output import write_text

log = logging.getLogger("evalstore")

_PAGES = {"History": "history.html", "Latest comparison": "comparison.html", "Runs": "runs.html"}


def _folder(name: str) -> str:
    """A name that is safe in a path and a URL, and that no other name shares on any file system."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name != "runs" else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _run_page(run: Run) -> str:
    """Ids start again in a new store, so the time of ingest keeps an old site's page from standing in."""
    return f"runs/{run.id}-{hashlib.sha256(run.ingested_at.isoformat().encode()).hexdigest()[:6]}.html"


def _with_failures(history: History, failing: Mapping[tuple[str, str], str]) -> History:
    """A series that fails this batch shows as failing, whatever the store's log says."""
    series = []
    for found in history.series:
        status, reason = found.status, failing.get((found.experiment, found.name))
        logged = {rule.reason for entry in found.checks for rule in entry.rules} if status.health == "failing" else ()
        if reason and status.health == "healthy":
            good = next((point.run for point in reversed(found.points) if point.passed), None)
            status = Status("failing", None, good if found.checks else status.last_good, reason)
        elif reason and reason not in logged:
            status = replace(status, health="failing", summary=f"{status.summary} {reason}")
        series.append(replace(found, status=status))
    return replace(history, series=Rows(series))


def _latest(history: History, runs: Sequence[StoredRun]) -> list[int]:
    """The newest run of each series. A lone series is set against the gate's baseline, or else its last good run."""
    newest = [run.id for run in overview.newest_runs(runs)][-overview.MOST_RUNS :]
    if len(history.series) > 1:
        return newest
    (series,) = history.series
    gated = next((entry.baseline_id for entry in reversed(series.checks) if entry.run_id == newest[-1]), None)
    candidates = (gated, series.status.last_good and series.status.last_good.id)
    known = {run.id for run in runs} - {newest[-1]}
    return next(([other, newest[-1]] for other in candidates if other and other in known), newest)


class _Site:
    def __init__(self, root: Path, database: Database, memory_limit: str | None) -> None:
        self.root, self.database, self.memory_limit = root, database, memory_limit

    def report(self, run_ids: Sequence[int]) -> Report:
        with open_session(self.memory_limit) as session:
            with self.database.reading(session):
                finish = overview.plan(session, run_ids, ReportOptions())
            return finish()

    def experiment(
        self, name: str, runs: Sequence[StoredRun], failing: Mapping[tuple[str, str], str]
    ) -> site_pages.Experiment:
        log.info("Writing the pages of %s", name)
        with open_session(self.memory_limit) as session, self.database.reading(session):
            history = _with_failures(read_history(session, runs, None), failing)
        folder = _folder(name)
        links = [Link(text, f"{folder}/{page}") for text, page in _PAGES.items()]
        # Every page but the index is one folder down.
        up = [Link(link.text, f"../{link.href}") for link in [Link("All experiments", "index.html"), *links]]
        pages = {run.id: f"../{_run_page(run.run)}" for run in runs}
        for run in runs:
            if not (page := self.root / _run_page(run.run)).exists():
                write_text(page, report_page.render(self.report([run.id]), up))
        latest = self.report(_latest(history, runs))
        write_text(self.root / folder / "comparison.html", report_page.render(latest, up))
        write_text(self.root / folder / "history.html", history_page.render(history, up, pages))
        write_text(self.root / folder / "runs.html", site_pages.run_list(name, history, up, pages))
        return site_pages.Experiment(name, history, links, latest.answer[0] if len(history.series) > 1 else None)


def build_site(
    config: Config,
    database: Database,
    memory_limit: str | None,
    failing: Mapping[tuple[str, str], str],
    errors: list[str],
) -> str:
    """Covers the experiments of the batch file's jobs. What goes wrong is added to `errors`, and shown on the index."""
    assert config.site is not None
    site, runs = _Site(config.site, database, memory_limit), []
    if database.exists():
        with open_session(memory_limit) as session, database.reading(session):
            runs = [
                run
                for name in dict.fromkeys(job.experiment for job in config.jobs)
                for run in catalog.select_runs(session, name)
            ]
    # Runs of another task share no metric, so they get pages of their own. The oldest task keeps the plain name.
    groups: defaultdict[str, list[StoredRun]] = defaultdict(list)
    first_task: dict[str, str] = {}
    for run in runs:
        is_first = first_task.setdefault(run.run.experiment, run.run.task) == run.run.task
        groups[run.run.experiment if is_first else f"{run.run.experiment} ({run.run.task})"].append(run)
    experiments = []
    for name, members in groups.items():
        try:
            experiments.append(site.experiment(name, members, failing))
        except EvalstoreError as error:
            errors.append(f"The pages of {name} could not be written: {error}")
    pages = {run.id: _run_page(run.run) for run in runs}
    write_text(index := config.site / "index.html", site_pages.index(experiments, errors, pages, config.notice))
    return str(index)
