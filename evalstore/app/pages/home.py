"""The first page, and the status and history of the series that are watched."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from evalstore.app.visit import Visit, go_to
from evalstore.interface.runs import Run
from evalstore.monitor.results import History, Series
from evalstore.reports.content.overview import ExperimentOverview
from evalstore.reports.pages import history_page, site_pages
from evalstore.reports.pages.history_charts import sparkline
from evalstore.reports.pages.report_page import Link


class _Watched(NamedTuple):
    series: Series
    history: History

    @property
    def acceptable(self) -> Run | None:
        """The run that `accept` would clear the status with. It lifts no limit, and brings no missing run."""
        status = self.series.status
        if status.reason in ("drift", "incomplete"):
            return next((it.run for it in reversed(self.series.points) if it.drift or it.passed is False), None)
        return status.newest_decided if status.reason in ("regression", "shift") else None


def _watched(experiments: Sequence[ExperimentOverview]) -> list[_Watched]:
    """The worst first."""
    found = [_Watched(series, history) for it in experiments for history in it.histories for series in history.series]
    return sorted(found, key=lambda it: it.series.urgency)


def _run_pages(visit: Visit, every: Sequence[Series]) -> dict[int, str]:
    return {it.run.id: visit.address("/report", run=it.run) for series in every for it in series.points}


def _comparison(visit: Visit, series: Series) -> Link | None:
    pair = site_pages.telling_pair(series)
    return pair and Link(pair[0], visit.address("/report", run=pair[1][1], baseline=pair[1][0]))


def home(visit: Visit) -> Response:
    experiments = visit.ask(visit.store.overview)
    if not experiments:
        return visit.page("empty")
    visit.shows("runs")
    waiting: dict[tuple[str, str], list[Run]] = {}
    for run in (run for experiment in experiments for run in experiment.runs if run.pending):
        waiting.setdefault((run.experiment, run.name), []).append(run)
    series = [it.series for it in _watched(experiments) if not it.series.status.retired]
    return visit.page(
        "home",
        experiments=experiments,
        every=series,
        waiting=list(waiting.values()),
        drafts=visit.store.reviews().every(),
    )


def monitoring(visit: Visit) -> Response:
    watched, paging = _watched(visit.ask(visit.store.overview)), visit.paging(50)
    for experiment in list(dict.fromkeys(it.series.experiment for it in watched))[:5]:
        visit.shows("history", experiment=experiment)
    shown = [(it, sparkline(it.series, it.history.metric), _comparison(visit, it.series)) for it in paging.of(watched)]
    every = [it.series for it in watched]
    return visit.page(
        "monitoring", every=every, shown=shown, paging=paging, run_pages=_run_pages(visit, paging.of(every))
    )


def accept(visit: Visit) -> Response:
    accepted = visit.store.accept(visit.form.get("run", ""), note=visit.form.get("note", ""))
    if not accepted.notes:
        return go_to(visit.here())
    visit.notices += [note.with_flags for note in accepted.notes]
    return monitoring(visit)


def history(visit: Visit) -> Response:
    options = visit.options("history", "experiment", "name", "metric", "since")
    visit.shows("history", **options)
    found = visit.ask(visit.store.history, **options)
    links = {it.name: link for it in found.series if (link := _comparison(visit, it))}
    pages = _run_pages(visit, found.series)
    return visit.drawn(lambda own: history_page.render(found, (), pages, links, template="app/history.html", **own))
