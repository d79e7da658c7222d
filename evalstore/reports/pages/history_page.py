"""A history as one HTML page, whose size stays bounded however many runs there are."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from evalstore.interface.runs import Run
from evalstore.monitor.results import GateEntry, History, Point, Series, Track
from evalstore.reports.pages import history_charts
from evalstore.reports.pages.history_charts import Trend
from evalstore.reports.pages.plot import DASHES, Plot
from evalstore.reports.pages.report_charts import learning_figure
from evalstore.reports.pages.report_page import Link
from evalstore.text import templating
from evalstore.text.wording import day, plural

_DETAILED_SERIES = 8
_COLUMNS, _LATEST_COLUMNS = 29, 7
# A longer series is drawn twice: its latest runs, and all of them.
_LONG, _LATEST_RUNS = 90, 45
# A cell this far from its row's usual level gets the full colour.
_FULL_SHADE = 0.3


@dataclass(frozen=True)
class _Heat:
    """Each cell is a mean over its column's runs, and how far that is from the row's early level, from -1 to 1."""

    columns: Sequence[Sequence[Point]]
    rows: Sequence[tuple[str, Sequence[tuple[float | None, float]]]]


def _heat(series: Series, tracks: Sequence[Track], higher_is_better: bool) -> _Heat:
    points, size = series.points, max(math.ceil((len(series.points) - _LATEST_COLUMNS) / _COLUMNS), 1)
    shifted = {change.run.id for change in series.changes}
    starts = [index for index, point in enumerate(points) if point.run.id in shifted]
    # No column straddles a shift.
    # The latest runs have a column each, since a mean over weeks would hide last night.
    latest = range(max(len(points) - _LATEST_COLUMNS, 0), len(points) + 1)
    levels = itertools.pairwise(sorted({0, *starts[-_COLUMNS // 3 :], *latest}))
    groups = [range(start, min(start + size, end)) for first, end in levels for start in range(first, end, size)]
    rows = []
    for track in tracks:
        known = [value for value in track.values if value is not None]
        early = [
            value for value in track.values[: starts[0] if starts else max(len(points) // 2, 1)] if value is not None
        ]
        usual, cells = statistics.median(early or known or [0]), list[tuple[float | None, float]]()
        for group in groups:
            values = [value for index in group if (value := track.values[index]) is not None]
            mean = statistics.fmean(values) if values else None
            shade = 0 if mean is None else (mean - usual) / _FULL_SHADE * (1 if higher_is_better else -1)
            cells.append((mean, max(-1, min(1, shade))))
        rows.append((track.name, cells))
    return _Heat([[points[index] for index in group] for group in groups], rows)


@dataclass(frozen=True)
class Built:
    """When a site was built, and how long after that its reader is warned."""

    at: datetime
    lasts: timedelta


class _Event(NamedTuple):
    time: datetime
    run: Run | None
    kind: str
    text: str


def _events(series: Series) -> list[_Event]:
    runs = {point.run.id: point.run for point in series.points}
    found = [
        (runs[it.run_id], "accepted", f"{it.note} (Decided on {day(it.accepted_at)}.)") for it in series.acceptances
    ]
    found += [(change.run, "test set", change.summary) for change in series.test_set_changes]
    found += [(change.run or series.points[-1].run, "truth", change.summary) for change in series.truth_changes]
    for _, spell in itertools.groupby(series.points, lambda point: point.drift and point.drift.gross):
        first, *rest = spell
        if first.drift:
            more = f" So did the {plural(len(rest), 'run')} after it." if rest else ""
            found.append((first.run, "drift", first.drift.summary + more))
    events = [_Event(run.evaluated_at, run, kind, text) for run, kind, text in found]
    events += [_Event(outage.since, None, "outage", outage.summary) for outage in series.outages]
    return sorted(events, key=lambda event: event.time, reverse=True)


@dataclass(frozen=True)
class _Section:
    series: Series
    trend: Trend | None
    latest: Trend | None
    recall: _Heat
    slices: _Heat
    volume: Plot
    mix: Plot
    # Both are newest first. The log has each run once, with all its checks.
    events: Sequence[_Event]
    log: Sequence[tuple[Point, Sequence[GateEntry]]]


def _section(history: History, series: Series) -> _Section:
    checks = defaultdict[int, list[GateEntry]](list)
    for entry in series.checks:
        checks[entry.run_id].append(entry)
    return _Section(
        series=series,
        trend=history_charts.trend(series, history.metric),
        latest=history_charts.trend(series, history.metric, _LATEST_RUNS) if len(series.points) > _LONG else None,
        recall=_heat(series, series.recall, higher_is_better=True),
        slices=_heat(series, series.slices, history.higher_is_better),
        volume=history_charts.volume(series),
        mix=history_charts.label_mix(series),
        events=_events(series),
        log=[(point, checks[point.run.id]) for point in reversed(series.points) if point.run.id in checks],
    )


def worst_first(history: History) -> list[Series]:
    return sorted(history.series, key=lambda series: (series.urgency, len(series.points) == 1))


def render(
    history: History,
    links: Sequence[Link] = (),
    run_pages: Mapping[int, str] | None = None,
    comparisons: Mapping[str, Link] | None = None,
    built: Built | None = None,
    template: str = "history.html",
    **context: Any,
) -> str:
    """The arguments after the first are for a page of a site, or of the app."""
    ordered = worst_first(history)
    charted = [series for series in ordered if len(series.points) > 1 and not series.is_training_run]
    curves = [curve for series in ordered for curve in series.learning_curves]
    return templating.render(
        template,
        **context,
        history=history,
        ordered=ordered,
        sections=[_section(history, series) for series in charted[:_DETAILED_SERIES]],
        uncharted=len(charted[_DETAILED_SERIES:]),
        watched=[series for series in ordered if series.status.is_judged or not series.is_training_run],
        curves=curves,
        learning=curves and learning_figure(curves, history.metric),
        links=links,
        run_pages=run_pages or {},
        comparisons=comparisons or {},
        built=built,
        sparkline=history_charts.sparkline,
        dashes=DASHES,
    )
