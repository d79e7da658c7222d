"""The pages that tie a site together: its index, each experiment's list of runs, and the head of a run's page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from evalstore.interface.runs import Run
from evalstore.monitor.results import History, Series
from evalstore.reports.pages.history_charts import sparkline
from evalstore.reports.pages.history_page import Built, worst_first
from evalstore.reports.pages.report_page import Link
from evalstore.text import templating


@dataclass(frozen=True)
class Experiment:
    name: str
    history: History
    links: Sequence[Link]
    # The first sentence of its latest comparison.
    answer: str | None
    # By the name of a series.
    comparisons: Mapping[str, Link]


def scored_runs(series: Series) -> list[Run]:
    """Up to the newest that was decided. Against a night with a few labels, every gap could be noise."""
    runs, last = [point.run for point in series.points if point.run.examples], series.status.newest_decided
    return runs if last is None else runs[: [run.id for run in runs].index(last.id) + 1]


def telling_pair(series: Series) -> tuple[str, list[Run]] | None:
    """The newest scored run after the one that it is best set against, and a link's text for that."""
    runs = scored_runs(series)
    earlier = {run.id: run for run in runs[:-1] if run.task == runs[-1].task}
    if not earlier:
        return None
    newest, good = runs[-1], series.status.last_good
    if good and good.id in earlier:
        return "Compare with the last good run", [good, newest]
    gated = next((entry.baseline_id for entry in reversed(series.checks) if entry.run_id == newest.id), None)
    if gated in earlier:
        return "Compare with its baseline", [earlier[gated], newest]
    return "Compare with the run before", [next(reversed(earlier.values())), newest]


def index(
    experiments: Sequence[Experiment],
    errors: Sequence[str],
    run_pages: Mapping[int, str],
    notice: str | None,
    built: Built,
) -> str:
    cards = sorted(((it, worst_first(it.history)) for it in experiments), key=lambda card: card[1][0].urgency)
    ordered = sorted((series for _, members in cards for series in members), key=lambda series: series.urgency)
    return templating.render(
        "index.html",
        cards=cards,
        ordered=ordered,
        sparkline=sparkline,
        errors=errors,
        run_pages=run_pages,
        links=(),
        notice=notice,
        built=built,
    )


def run_list(name: str, history: History, links: Sequence[Link], run_pages: Mapping[int, str], built: Built) -> str:
    points = [point for series in history.series for point in series.points]
    points.sort(key=lambda point: (point.run.evaluated_at, point.run.id), reverse=True)
    return templating.render(
        "runs.html", name=name, metric=history.metric, points=points, links=links, run_pages=run_pages, built=built
    )


def run_banners(series: Series, metric: str, run_pages: Mapping[int, str]) -> Iterator[Markup]:
    """For each run, its gate outcome and the links to its neighbours."""
    runs = [None, *(point.run for point in series.points), None]
    known = {point.run.id: point.run for point in series.points}
    baselines = {entry.run_id: entry.baseline_id for entry in series.checks if entry.baseline_id}
    accepted = {found.run_id: found for found in sorted(series.acceptances, key=lambda found: found.explicit)}
    changes = {change.run.id: change for change in series.test_set_changes}
    for place, point in enumerate(series.points):
        run_id = point.run.id
        banner = templating.render(
            "run_banner.html",
            point=point if series.waits(point) else replace(point, estimate=None),
            metric=metric,
            before=runs[place],
            after=runs[place + 2],
            baseline=known.get(baselines.get(run_id, 0)),
            rules=series.verdicts.get(run_id, ()),
            acceptance=accepted.get(run_id),
            change=changes.get(run_id),
            run_pages=run_pages,
        )
        yield Markup(banner)


def waiting_run(run: Run, links: Sequence[Link], banner: Markup) -> str:
    return templating.render("waiting_run.html", run=run, links=links, banner=banner)
