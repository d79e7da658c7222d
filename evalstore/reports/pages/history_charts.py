"""The geometry of a history's charts, on a true date axis. `templates/history_charts.html` draws them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from evalstore.interface.runs import Run
from evalstore.monitor.results import Point, Series
from evalstore.reports.pages.plot import DASHES, Axis, Plot, PlotLine, axis
from evalstore.text.wording import day, number, signed

_MOST_DOTS, _MOST_NIGHTS = 120, 400
_SPARK_RUNS = 30
# As many dates as fit side by side on a phone.
_MOST_TICKS = 5
_LABELLED_SHIFTS = 3


def _time(run: Run) -> float:
    return run.evaluated_at.timestamp()


def _dates(points: Sequence[Point]) -> Axis:
    """Ticks fall on whole hours, days or months."""
    first, last = points[0].run.evaluated_at, points[-1].run.evaluated_at
    room = (last - first) * 0.02 or timedelta(hours=1)
    first, last, ticks = first - room, last + room, list[tuple[datetime, str]]()
    if last - first > timedelta(days=70):
        months = range(first.year * 12 + first.month, last.year * 12 + last.month)
        step = next(size for size in (1, 2, 3, 6, *range(12, 120_000, 12)) if len(months) <= size * _MOST_TICKS)
        starts = (datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in months if month % step == 0)
        ticks = [(start, f"{start:%Y}" if start.month == 1 else f"{start:%b}") for start in starts]
    else:
        sizes = (3600 * hours for hours in (1 / 60, 1 / 6, 1, 3, 6, 12, 24, 48, 72, 96, 168, 336))
        step = round(next(size for size in sizes if (last - first).total_seconds() <= size * _MOST_TICKS))
        for count in range(int(first.timestamp() // step) + 1, int(last.timestamp() // step) + 1):
            moment = datetime.fromtimestamp(count * step, UTC)
            ticks.append((moment, f"{moment:%H:%M}" if moment.hour or moment.minute else f"{moment.day} {moment:%b}"))
    return Axis("", first.timestamp(), last.timestamp(), [(moment.timestamp(), text) for moment, text in ticks])


@dataclass(frozen=True)
class Mark:
    """An upright line. `kind` is its class in the style sheet."""

    x: float
    kind: str
    title: str
    label: str = ""


@dataclass(frozen=True)
class Trend:
    """Places are percentages of the plot, from its left and its top."""

    plot: Plot
    lines: Sequence[str]
    bands: Sequence[str]
    dots: Sequence[tuple[float, float, Point]]
    gaps: Sequence[tuple[float, float]]
    # Across, then the heights of the value and of the band's ends.
    estimates: Sequence[tuple[float, float, float, float]]
    drifts: Sequence[float]
    # The runs that a reader can pick out, each with what is known of it.
    nights: Sequence[tuple[float, Run, str]] = ()
    marks: Sequence[Mark] = ()
    # The run that the gate last tested against, and its height.
    baseline: tuple[Point, float] | None = None


def _stretches(points: Sequence[Point]) -> list[list[Point]]:
    """No line is drawn across a gap, or a run with no value."""
    stretches: list[list[Point]] = [[]]
    for point in points:
        stretches += [[]] if point.after_gap or point.value is None else []
        stretches[-1] += [] if point.value is None else [point]
    return [stretch for stretch in stretches if stretch]


def _marks(series: Series, x: Axis) -> list[Mark]:
    at = {point.run.id: x.at(_time(point.run)) for point in series.points}
    # Where the test set grows every night, a line for each change would hide the chart.
    changes = series.test_set_changes if len(series.test_set_changes) <= max(len(series.points) / 4, 2) else ()
    marks = [Mark(at[change.run.id], "data", change.summary) for change in changes]
    # A correction that no run has followed yet stands after the last one.
    marks += [Mark(at[it.run.id] if it.run else 100, "truth", it.summary) for it in series.truth_changes]
    for back, change in enumerate(reversed(series.changes)):
        text = f"{change.run.evaluated_at.day} {change.run.evaluated_at:%b}: {signed(change.delta, 3)}"
        marks.append(
            Mark(at[change.run.id], "fall" if change.worse else "rise", text, text * (back < _LABELLED_SHIFTS))
        )
    return marks


def _words(point: Point) -> str:
    value = "no labels yet" if point.value is None else number(point.value)
    if point.value is None and point.estimate:
        value = f"about {number(point.estimate.value, 3)}, estimated"
    outcome = "accepted" if point.accepted and point.passed else point.verdict
    return f"{day(point.run.evaluated_at)}: {', '.join(filter(None, [value, outcome, 'drift' if point.drift else '']))}"


def _trend(series: Series, points: Sequence[Point], description: str, title: str) -> Trend | None:
    if not (stretches := _stretches(points)):
        return None
    known = [point for stretch in stretches for point in stretch]
    foretold = [(it.run, it.estimate) for it in points if it.estimate and series.waits(it)]
    heights = [value for it in known for value in (it.value, it.low, it.high)]
    heights += [value for _, it in foretold for value in (it.low, it.high)]
    plot = Plot(description, _dates(points), axis(title, (value for value in heights if value is not None)))

    def down(value: float) -> float:
        return round(100 - plot.y.at(value), 2)

    def path(line: Sequence[tuple[Point, float | None]]) -> str:
        return plot.path(PlotLine([(_time(point.run), value) for point, value in line if value is not None]))

    bands = [[*((it, it.high) for it in part), *((it, it.low) for it in reversed(part))] for part in stretches]
    lone = {stretch[0].run.id for stretch in stretches if len(stretch) == 1}
    dotted = [it for it in known if len(known) <= _MOST_DOTS or it.passed is False or it.accepted or it.run.id in lone]
    return Trend(
        plot=plot,
        lines=[path([(point, point.value) for point in stretch]) for stretch in stretches],
        bands=[f"{outline}Z" for band in bands if (outline := path(band))],
        dots=[(plot.x.at(_time(it.run)), 100 - plot.y.at(it.value or 0), it) for it in dotted[-_MOST_DOTS:]],
        gaps=[(plot.x.at(_time(a.run)), plot.x.at(_time(b.run))) for a, b in itertools.pairwise(points) if b.after_gap],
        estimates=[
            (plot.x.at(_time(run)), down(it.value), down(it.high), down(it.low)) for run, it in foretold[-_MOST_DOTS:]
        ],
        drifts=[plot.x.at(_time(it.run)) for it in points if it.drift],
    )


def trend(series: Series, metric: str, latest: int = 0) -> Trend | None:
    """Of every run, or of so many `latest` ones."""
    points = series.points[-latest:]
    found = _trend(series, points, f"{metric} of {series.name} over time, with its 95% interval", metric)
    if found is None:
        return None
    wanted = next((entry.baseline_id for entry in reversed(series.checks) if entry.baseline_id), None)
    levels = [(it, 100 - found.plot.y.at(it.value)) for it in points if it.run.id == wanted and it.value]
    return replace(
        found,
        nights=[(found.plot.x.at(_time(it.run)), it.run, _words(it)) for it in points[-_MOST_NIGHTS:]],
        marks=[mark for mark in _marks(series, found.plot.x) if mark.x >= found.plot.x.at(_time(points[0].run))],
        baseline=next(iter(levels), None),
    )


def sparkline(series: Series, metric: str) -> Trend | None:
    points = [replace(point, after_gap=False) for point in series.points[-_SPARK_RUNS:]]
    description = f"{metric} over the last {len(points)} runs"
    return _trend(series, points, description, metric) if len(points) > 1 and not series.is_training_run else None


def volume(series: Series) -> Plot:
    points = [(_time(point.run), float(point.run.examples + point.run.pending)) for point in series.points]
    y = axis("", [0, *(count for _, count in points)], ticks=3)
    y = replace(y, ticks=[(value, _short(value)) for value, _ in y.ticks])
    return Plot("Examples in each run", _dates(series.points), y, [PlotLine(points, 0)])


def _short(count: float) -> str:
    return f"{count / 1e6:g}M" if count >= 1e6 else f"{count / 1e3:g}k" if count >= 1e4 else f"{count:,g}"


def label_mix(series: Series) -> Plot:
    times, lines = [_time(point.run) for point in series.points], []
    for index, track in enumerate(series.mix):
        points = [(time, share) for time, share in zip(times, track.values, strict=True) if share is not None]
        lines.append(PlotLine(points, index, DASHES[index]))
    y = axis("", [0, *(share for line in lines for _, share in line.points)], ticks=3)
    y = replace(y, ticks=[(value, f"{round(100 * value, 6):g}%") for value, _ in y.ticks])
    return Plot("Each class's share of the truth over time", _dates(series.points), y, lines)
