"""A static site: an index, each experiment's history, comparisons and runs, and a page for each run."""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from markupsafe import Markup

from evalstore.batch.config import Config, explain
from evalstore.batch.pages import Pages
from evalstore.batch.work import Work
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.monitor.results import History, Series
from evalstore.reports.content.limits import MOST_RUNS
from evalstore.reports.content.report import report_of
from evalstore.reports.options import ReportOptions
from evalstore.reports.pages import history_page, report_page, site_pages
from evalstore.reports.pages.history_page import Built
from evalstore.reports.pages.report_page import Link
from evalstore.reports.pages.site_pages import Experiment
from evalstore.testsets import versions
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import plural

log = logging.getLogger("evalstore")

# Where no job has a max_age, a site this old is said to be out of date.
_OUT_OF_DATE = timedelta(days=2)
_SEE_OUTPUT = "The batch's output says why."


def _slug(name: str) -> str:
    """A name that is safe in a path and a URL, and that no other name shares on any file system."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name != "runs" else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def history_url(config: Config, name: str) -> str | None:
    """Where the published site has an experiment's history."""
    if config.site_url is None or config.site is None:
        return config.site_url
    return f"{config.site_url.removesuffix('index.html').rstrip('/')}/{_slug(name)}/history.html"


def _run_page(run: Run) -> str:
    """Ids start again in a new store, so the time of ingest keeps an old link from leading to another run."""
    return f"runs/{run.id}-{hashlib.sha256(run.ingested_at.isoformat().encode()).hexdigest()[:6]}.html"


class _Site:
    def __init__(self, work: Work, pages: Pages, built: Built) -> None:
        self.work, self.pages, self.built = work, pages, built
        self.options = ReportOptions(examples=work.config.examples)
        self.columns: dict[str, object] = {}

    def _inputs(self, run: Run) -> object:
        """What a run's pages rest on. A test set may get a version every night, and most of those leave a run alone."""
        if run.truth is None:
            return vars(run)
        if (name := run.truth.name) not in self.columns:
            with self.work.database.reading() as session:
                made, uses = versions.history_of(session, name), versions.find(session, name).settings
            changed = max((it.version for it in made if it.changed_columns), default=0)
            self.columns[name] = changed, uses.slice, uses.keep
        return vars(run) | {"truth": (name, self.columns[name])}

    def _report(self, runs: Sequence[Run], links: Sequence[Link], banner: Markup | None = None) -> str:
        with self.work.database.reading() as session:
            report = report_of(session, runs, self.options, discover=len(runs) > 1)
        return report_page.render(report, links, banner)

    def _write_report(
        self, name: str, runs: Sequence[Run], links: Sequence[Link], banner: Markup | None = None
    ) -> None:
        inputs = [[self._inputs(run) for run in runs], links, banner, self.options.examples]
        self.pages.write(name, partial(self._report, runs, links, banner), inputs)

    def _comparisons(self, folder: str, history: History, up: Sequence[Link]) -> dict[str, Link]:
        """A lone series' comparison is also the experiment's latest one."""
        links = {}
        for series in history.series:
            if pair := site_pages.telling_pair(series):
                page = f"{folder}/comparison{f'-{_slug(series.name)}' if len(history.series) > 1 else ''}.html"
                try:
                    self._write_report(page, pair[1], up)
                    links[series.name] = Link(pair[0], page)
                except EvalstoreError as error:
                    self.work.notes.append(
                        Note("not_compared", f"The site can't compare {series.name}'s runs: {explain(error)}")
                    )
        return links

    def experiment(self, name: str, history: History) -> Experiment:
        log.info("Writing the pages of %s", name)
        folder = _slug(name)
        newest = sorted(
            (runs[-1] for it in history.series if (runs := site_pages.scored_runs(it))), key=lambda run: run.id
        )
        links = [Link("History", f"{folder}/history.html"), Link("Runs", f"{folder}/runs.html")]
        links[1:1] = [Link("Latest comparison", latest := f"{folder}/comparison.html")] if newest else []
        # Every page but the index is one folder down.
        up = [Link(link.text, f"../{link.href}") for link in [Link("All experiments", "index.html"), *links]]
        run_pages = {point.run.id: f"../{_run_page(point.run)}" for it in history.series for point in it.points}
        for series in history.series:
            for point, banner in zip(
                series.points, site_pages.run_banners(series, history.metric, run_pages), strict=True
            ):
                if point.run.examples:
                    self._write_report(_run_page(point.run), [point.run], up, banner)
                else:
                    page = partial(site_pages.waiting_run, point.run, up, banner)
                    self.pages.write(_run_page(point.run), page, [self._inputs(point.run), up, banner])
        comparisons, answer = self._comparisons(folder, history, up), None
        if newest and latest not in self.pages.wanted:
            with self.work.database.reading() as session:
                report = report_of(session, newest[-MOST_RUNS:], self.options)
            self.pages.write(latest, partial(report_page.render, report, up))
            answer = report.decision.headline if len(newest) > 1 else None
        below = {name: Link(link.text, f"../{link.href}") for name, link in comparisons.items()}
        self.pages.write(
            f"{folder}/history.html", partial(history_page.render, history, up, run_pages, below, self.built)
        )
        self.pages.write(f"{folder}/runs.html", partial(site_pages.run_list, name, history, up, run_pages, self.built))
        return Experiment(name, history, links, answer, comparisons)


def _without_quotes(history: History) -> History:
    """An error about a file may quote one of its lines."""

    def quiet(series: Series) -> Series:
        summary, files = series.status.summary, []
        for file in series.unreadable:
            files.append(replace(file, error=f"{file.path} could not be used. {_SEE_OUTPUT}"))
            summary = summary.replace(file.error, files[-1].error)
        return replace(series, status=replace(series.status, summary=summary), unreadable=Rows(files))

    return replace(history, series=Rows(map(quiet, history.series)))


def build_site(work: Work, histories: Mapping[str, History], *, complete: bool) -> str:
    """What goes wrong is added to the batch's errors, and shown on the index. Nothing is then removed."""
    config = work.config
    assert config.site is not None
    built = Built(now(), min(filter(None, (job.max_age for job in config.jobs)), default=_OUT_OF_DATE))
    site, experiments, run_pages = _Site(work, Pages(config.site), built), [], dict[int, str]()
    for name, history in histories.items():
        history = _without_quotes(history) if config.examples == 0 else history
        try:
            experiments.append(site.experiment(name, history))
            run_pages |= {point.run.id: _run_page(point.run) for series in history.series for point in series.points}
        except EvalstoreError as error:
            work.errors.append(f"The pages of {name} could not be written: {explain(error)}")
            experiments.append(Experiment(name, history, (), None, {}))
            complete = False
    errors = work.errors
    if errors and config.examples == 0:
        errors = [f"The last batch had {plural(len(errors), 'error')}. {_SEE_OUTPUT}"]
    site.pages.write("index.html", partial(site_pages.index, experiments, errors, run_pages, config.notice, built))
    if complete:
        site.pages.remove_the_rest()
    return str(config.site / "index.html")
