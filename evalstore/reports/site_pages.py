"""The pages that tie a site together: its index, and each experiment's list of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalstore.reports.history_page import trend_charts, worst_first
from evalstore.reports.report_page import Link
from evalstore.results.monitor import History
from evalstore.text import templating


@dataclass(frozen=True)
class Experiment:
    name: str
    history: History
    links: Sequence[Link]
    # The first sentence of its latest comparison.
    answer: str | None


def index(
    experiments: Sequence[Experiment], errors: Sequence[str], run_pages: Mapping[int, str], notice: str | None
) -> str:
    cards = [(experiment, worst_first(experiment.history)) for experiment in experiments]
    cards.sort(key=lambda card: card[1][0].status.health == "healthy")
    charts = [trend_charts(e.history, series[0], 130) if len(series[0].points) > 1 else None for e, series in cards]
    return templating.render(
        "index.html", cards=cards, charts=charts, errors=errors, run_pages=run_pages, links=(), notice=notice
    )


def run_list(name: str, history: History, links: Sequence[Link], run_pages: Mapping[int, str]) -> str:
    points = sorted(
        (p for series in history.series for p in series.points), key=lambda p: (p.run.evaluated_at, p.run.id)
    )
    return templating.render(
        "runs.html", name=name, metric=history.metric, points=points[::-1], links=links, run_pages=run_pages
    )
