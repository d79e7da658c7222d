"""The charts of a history page, on a true date axis."""

from collections import Counter
from datetime import timedelta

from markupsafe import Markup

from evalstore.reports.svg import BAD, GOOD, MUTED, Spec, draw, label, layer, number_on, series_style
from evalstore.results.monitor import Point, Series
from evalstore.results.runs import Run
from evalstore.text.wording import signed

_MOST_DOTS = 120


def _time(run: Run) -> float:
    return run.evaluated_at.timestamp() * 1000


def _dates(series: Series, width: int) -> Spec:
    length = series.points[-1].run.evaluated_at - series.points[0].run.evaluated_at
    form = "%b %Y" if length > timedelta(days=300) else "%-d %b" if length > timedelta(days=5) else "%-d %b %H:%M"
    axis = {
        "format": form,
        "tickCount": max(width // 110, 3),
        "grid": False,
        "labelOverlap": True,
        "labelSeparation": 8,
    }
    return {"field": "time", "type": "temporal", "title": None, "axis": axis, "scale": {"type": "utc", "padding": 10}}


def has_fresh_examples(series: Series) -> bool:
    """Whether the test set changes so often that marking each change would say nothing."""
    return sum(point.new_test_set for point in series.points) > max(len(series.points) / 4, 2)


def baseline_of(series: Series) -> Point | None:
    """The run that the gate last tested against."""
    wanted = next((entry.baseline_id for entry in reversed(series.checks) if entry.baseline_id), None)
    return next((point for point in series.points if point.run.id == wanted and point.value is not None), None)


def _rows(series: Series) -> list[Spec]:
    """`stretch` counts the gaps so far, so that no line is drawn across one."""
    rows, stretch = [], 0
    for point in series.points:
        stretch += point.after_gap or point.value is None
        if point.value is not None:
            row = {"time": _time(point.run), "value": point.value, "low": point.low, "high": point.high}
            rows.append(row | {"stretch": stretch, "passed": point.passed})
    return rows


def trend(series: Series, metric: str, width: int, height: int = 230) -> Markup:
    rows, points, x = _rows(series), series.points, _dates(series, width)
    y = {"title": label(metric), "scale": {"zero": False, "padding": 14}, "axis": {"tickCount": 5}}
    stretch = {"field": "stretch", "type": "nominal"}
    lengths = Counter(row["stretch"] for row in rows)
    alone = [row for row in rows if lengths[row["stretch"]] == 1]
    gaps = [{"time": _time(points[i - 1].run), "until": _time(p.run)} for i, p in enumerate(points) if p.after_gap]
    tests = [] if has_fresh_examples(series) else [{"time": _time(point.run)} for point in points if point.new_test_set]
    middle = (_time(points[0].run) + _time(points[-1].run)) / 2
    shifts = [
        {
            "time": _time(c.run),
            "text": f"{c.run.evaluated_at.day} {c.run.evaluated_at:%b}: {signed(c.delta, 3)}",
            "worse": c.worse,
        }
        for c in series.changes
    ]
    level = [{"value": baseline.value}] if (baseline := baseline_of(series)) else []
    value = number_on("value", **y)
    layers = [
        layer({"type": "rect", "color": MUTED, "opacity": 0.1}, gaps, x=x, x2={"field": "until"}),
        layer(
            {"type": "area", "color": GOOD, "opacity": 0.16},
            rows,
            x=x,
            y=number_on("low", **y),
            y2={"field": "high"},
            detail=stretch,
        ),
        layer(
            {"type": "rule", "color": GOOD, "opacity": 0.3, "strokeWidth": 4},
            alone[-_MOST_DOTS:],
            x=x,
            y=number_on("low", **y),
            y2={"field": "high"},
        ),
        layer({"type": "rule", "color": MUTED, "strokeDash": [6, 4]}, level, y=value),
        layer({"type": "rule", "color": MUTED, "strokeDash": [1, 3], "strokeWidth": 1.5}, tests, x=x),
        layer(
            {"type": "line", "color": GOOD, "strokeWidth": 2 if len(rows) <= _MOST_DOTS else 1},
            rows,
            x=x,
            y=value,
            detail=stretch,
        ),
        layer(
            {"type": "circle", "color": GOOD, "opacity": 1, "size": 30},
            [r for r in (rows if len(rows) <= _MOST_DOTS else alone) if r["passed"] is not False],
            x=x,
            y=value,
        ),
        layer(
            {"type": "point", "shape": "cross", "angle": 45, "filled": True, "color": BAD, "opacity": 1, "size": 90},
            [r for r in rows if r["passed"] is False][-_MOST_DOTS:],
            x=x,
            y=value,
        ),
    ]
    for index, shift in enumerate(shifts):
        colour, late = BAD if shift["worse"] else GOOD, _time(series.changes[index].run) > middle
        layers.append(layer({"type": "rule", "color": colour, "strokeWidth": 1.5}, [shift], x=x))
        if len(shifts) - index <= 4:
            text = {
                "type": "text",
                "color": colour,
                "fontWeight": "bold",
                "align": "right" if late else "left",
                "dy": -8 - 14 * (index % 2),
            }
            layers.append(layer(text, [shift], x=x, y={"value": 0}, text={"field": "text"}))
    return (
        draw(layers, width, height, f"{metric} of {series.name} over time, with its 95% interval") if rows else Markup()
    )


def volume(series: Series) -> Markup:
    rows = [{"time": _time(point.run), "examples": point.run.examples} for point in series.points]
    y = number_on("examples", title=None, axis={"tickCount": 4})
    return draw(
        [layer({"type": "line", "color": GOOD, "interpolate": "step-after"}, rows, x=_dates(series, 400), y=y)],
        400,
        130,
        "Examples in each run",
    )


def label_mix(series: Series) -> Markup:
    rows = [
        {"time": _time(point.run), "share": share, "series": index}
        for index, track in enumerate(series.mix)
        for point, share in zip(series.points, track.values, strict=True)
        if share is not None
    ]
    y = number_on("share", title=None, axis={"tickCount": 4, "format": "%"})
    lines = layer(
        {"type": "line", "strokeWidth": 1.5}, rows, x=_dates(series, 400), y=y, **series_style(len(series.mix))
    )
    return draw([lines], 400, 130, "Each class's share of the truth over time")
