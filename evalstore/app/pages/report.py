"""A run or a comparison: its report, and its counts at any threshold."""

from dataclasses import replace
from typing import Any

from starlette.responses import Response

from evalstore.app.visit import Visit, go_to
from evalstore.errors import EvalstoreError
from evalstore.interface.blocks import display
from evalstore.interface.runs import Run
from evalstore.interface.values import finite
from evalstore.reports.pages import report_charts, report_page
from evalstore.reports.pages.plot import PlotLine
from evalstore.scoring.results import Thresholds
from evalstore.text import wording

_SIDE_BY_SIDE, _CURVE_POINTS = 4, 400


def _waiting(visit: Visit, runs: list[Run]) -> Response:
    """All that can be said of runs that have no label yet is where they differ."""
    blocks = []
    if runs[1:]:
        visit.shows("compare", *runs)
        blocks = display(visit.ask(visit.store.compare, *runs), False)
    else:
        visit.shows("examples", *runs)
    return visit.page("waiting", picked=runs, blocks=blocks)


def report(visit: Visit) -> Response:
    names = ("experiment", "baseline", "group_by", "fold", "metric", "beta", "margin", "truth_version", "rater")
    runs, options = visit.runs(), visit.options("report", *names)
    if not (runs or "experiment" in options):
        raise EvalstoreError("Pick one run to see, or several to compare, in the list of runs.")
    if "picked" in visit.query:  # Whichever way the list was sorted, the oldest is the baseline.
        return go_to(visit.here(picked=None, run=sorted(runs, key=lambda run: (run.evaluated_at, run.id))))
    if any(not run.examples for run in runs) and "truth_version" not in options:
        baseline = visit.ask(visit.store.find, options["baseline"]) if "baseline" in options else []
        return _waiting(visit, [*baseline, *runs])
    visit.shows("report", *runs, **options, output="report.html")
    found = visit.ask(visit.store.live_report, *runs, **options)
    by_id = {entry.run.id: entry.run for entry in found.entries}
    # The other tabs open on the pair that this one does, the baseline first.
    picked = list({**{it: by_id[it] for it in found.opening if it is not None}, **by_id}.values())
    return visit.drawn(lambda own: report_page.render(found, template="app/report.html", picked=picked, **own))


def _figure(found: Thresholds, place: int, at: float) -> report_charts.Figure:
    points = found.curve[:: 1 + len(found.curve) // _CURVE_POINTS]
    figure = report_charts.by_threshold(points, place, found.beta, found.run.name)
    x = min(max(at, figure.plot.x.low), figure.plot.x.high)
    return replace(figure, plot=replace(figure.plot, lines=[*figure.plot.lines, PlotLine([(x, 0), (x, 1)])]))


def threshold(visit: Visit) -> Response:
    picked, truth = visit.runs(), visit.options("thresholds", "truth_version", "rater")
    runs, asked = picked[:_SIDE_BY_SIDE], visit.options("thresholds", "label") | truth
    if not runs:
        raise EvalstoreError("Pick a run with scores in the list of runs.")
    classes = [row.label for row in visit.ask(visit.store.metrics, runs[0], **truth).classes]
    if runs[0].positive is None and classes:
        asked.setdefault("label", classes[0])
    try:
        curves = [visit.ask(visit.store.thresholds, run, **asked) for run in runs]
    except EvalstoreError as error:
        return visit.page("threshold", picked=picked, sides=(), reason=error.with_flags)
    ends = [point.threshold for it in curves for point in (*it.curve[:1], *it.curve[-1:])]
    low, high = min([*ends, 0]), max([*ends, 1])
    at = finite(visit.query.get("threshold", 0.5 if (low, high) == (0, 1) else 0), "The threshold")
    sides: list[dict[str, Any]] = []
    for place, (run, curve) in enumerate(zip(runs, curves, strict=True)):
        visit.shows("thresholds", run, **asked)
        try:
            metrics = visit.store.metrics(run, threshold=at, **truth)
            visit.shows("metrics", run, threshold=at, **truth)
        except EvalstoreError:  # Among several classes, no threshold decides which one is predicted.
            metrics = None
        point = next((it for it in curve.curve if it.threshold >= at), None)
        sides.append(
            {"run": run, "curve": curve, "metrics": metrics, "point": point, "figure": _figure(curve, place, at)}
        )
    return visit.page(
        "threshold",
        picked=picked,
        sides=sides,
        at=at,
        low=low,
        high=high,
        classes=classes if runs[0].positive is None else (),
        truth=truth,
        short=wording.threshold,
    )
