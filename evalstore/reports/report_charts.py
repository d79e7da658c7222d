"""The charts of a comparison report."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from evalstore.reports.svg import BAD, DASHES, GOOD, INK, MUTED, Spec, draw, label, layer, number_on, series_style
from evalstore.results.report import Entry, Report
from evalstore.results.scoring import Curves

_SIZE = (440, 290)
_UNIT = {"domain": [0, 1]}


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    svg: Markup
    legend: Sequence[str]


def differences(report: Report, width: int) -> Markup:
    """Each run's difference from the baseline with its interval. A lone run shows its own value."""
    names = [f"{rank}. {label(entry.name, width // 16)}" for rank, entry in enumerate(report.entries, 1)]
    rows: list[Spec] = []
    for name, entry in zip(names, report.entries, strict=True):
        item = entry.against_baseline
        if item is None:
            rows.append({"run": name, "delta": 0, "low": None, "high": None, "verdict": "baseline"})
        elif item.delta is not None:
            rows.append({"run": name, "delta": item.delta, "low": item.low, "high": item.high, "verdict": item.verdict})
    verdicts = ["better", "worse", "inconclusive", "baseline"]

    def by_verdict(values: Sequence[str]) -> Spec:
        return {"field": "verdict", "type": "nominal", "legend": None, "scale": {"domain": verdicts, "range": values}}

    y = {
        "field": "run",
        "type": "nominal",
        "title": None,
        "scale": {"domain": names},
        "axis": {
            "labelColor": INK,
            "labelFontSize": 13,
            "labelLimit": 0,
            "ticks": False,
            "domain": False,
            "labelPadding": 10,
            "grid": True,
        },
    }
    x = {
        "title": f"difference in {label(report.metric)}",
        "axis": {"tickCount": width // 90, "format": ".6~g"},
        "scale": {"padding": 12},
    }
    colour = by_verdict([GOOD, BAD, MUTED, INK])
    shape = by_verdict(["triangle-up", "triangle-down", "circle", "diamond"])
    layers = [
        layer({"type": "rule", "color": MUTED, "strokeDash": [4, 3]}, [{"delta": 0}], x=number_on("delta", **x)),
        layer(
            {"type": "rule", "strokeWidth": 2.5},
            [row for row in rows if row["low"] is not None],
            x=number_on("low", **x),
            x2={"field": "high"},
            y=y,
            color=colour,
        ),
        layer(
            {"type": "point", "filled": True, "size": 110, "opacity": 1},
            rows,
            x=number_on("delta", **x),
            y=y,
            color=colour,
            shape=shape,
        ),
    ]
    return draw(
        layers,
        width,
        30 * len(names),
        f"Each run's difference in {report.metric} from the baseline, with its 95% interval",
    )


def _lines(rows: Sequence[Spec], count: int, x: str, y: str, **mark: object) -> Spec:
    """`rows` have `x`, `y` and `series`, in the order in which they are joined."""
    ordered = [row | {"order": index} for index, row in enumerate(rows) if None not in row.values()]
    axis = {"tickCount": 5}
    return layer(
        {"type": "line", "strokeWidth": 2, **mark},
        ordered,
        x=number_on("x", title=x, axis=axis, scale={"zero": False, "nice": False} if x == "threshold" else _UNIT),
        y=number_on("y", title=y or None, axis=axis, scale=_UNIT),
        order=number_on("order"),
        **series_style(count),
    )


def _dots(rows: Sequence[Spec], count: int, size: int) -> Spec:
    mark = {"type": "point", "filled": True, "opacity": 1, "size": size, "stroke": "var(--card)", "strokeWidth": 1}
    return layer(mark, rows, x=number_on("x"), y=number_on("y"), color=series_style(count)["color"])


def _guide(rows: Sequence[Spec]) -> Spec:
    mark = {"type": "line", "color": MUTED, "opacity": 0.5, "strokeWidth": 1}
    return layer(mark, rows, x=number_on("x"), y=number_on("y"), detail={"field": "line", "type": "nominal"})


_DIAGONAL = _guide([{"x": 0, "y": 0, "line": 0}, {"x": 1, "y": 1, "line": 0}])


def _precision_recall(curves: Sequence[Curves]) -> Markup:
    rows: list[Spec] = []
    for index, curve in enumerate(curves):
        points = [(point.recall, point.precision) for point in reversed(curve.points)]
        rows += [{"x": x, "y": y, "series": index} for x, y in [(0, points[0][1]), *points]]
    levels = (0.2, 0.4, 0.6, 0.8)
    # Where F1 is level, by the share of recall in precision plus recall.
    shares = [(level, level / 2 + (1 - level) * step / 24) for level in levels for step in range(25)]
    iso = [{"x": min(level / 2 / (1 - s), 1), "y": min(level / 2 / s, 1), "line": level} for level, s in shares]
    names = [{"x": 1, "y": level / (2 - level), "text": f"F1 {level}"} for level in levels]
    dots = [{"x": c.operating[0], "y": c.operating[1], "series": i} for i, c in enumerate(curves) if c.operating]
    text = {"type": "text", "align": "left", "dx": 5, "color": MUTED, "fontSize": 10}
    layers = [
        _lines(rows, len(curves), "recall", "precision", interpolate="step-before"),
        _guide(iso),
        layer(text, names, x=number_on("x"), y=number_on("y"), text={"field": "text"}),
        _dots(dots, len(curves), 110),
    ]
    return draw(layers, _SIZE[0] - 30, _SIZE[1], "Precision against recall for each run")


def _roc(curves: Sequence[Curves]) -> Markup:
    rows = [
        {"x": x, "y": y, "series": index}
        for index, curve in enumerate(curves)
        for x, y in [(0, 0), *((point.fpr, point.recall) for point in reversed(curve.points))]
    ]
    return draw(
        [_lines(rows, len(curves), "false positive rate", "recall"), _DIAGONAL], *_SIZE, "ROC curve of each run"
    )


def _against_threshold(curves: Curves, name: str) -> Markup:
    specs = ("precision", "recall", "fbeta")
    rows = [{"x": p.threshold, "y": getattr(p, m), "series": i} for i, m in enumerate(specs) for p in curves.points]
    return draw(
        [_lines(rows, 3, "threshold", "", interpolate="step-before")],
        *_SIZE,
        f"Precision, recall and F against the threshold for {name}",
    )


def _reliability(curves: Sequence[Curves]) -> Markup:
    rows = [
        {"x": x, "y": y, "series": i, "share": share} for i, c in enumerate(curves) for x, y, share in c.reliability
    ]
    dots = _dots(rows, len(curves), 0)
    dots["encoding"]["size"] = number_on("share", legend=None, scale={"domain": [0, 1], "range": [20, 260]})
    return draw(
        [_lines(rows, len(curves), "stated probability", "share that came true", strokeWidth=1.5), _DIAGONAL, dots],
        *_SIZE,
        "Reliability diagram of each run",
    )


def score_figures(entries: Sequence[Entry], beta: float) -> list[Figure]:
    """Overlays of the best runs that have scores, as many as there are line styles."""
    scored = [(e.name, e.curves) for e in entries if e.curves and e.curves.points]
    scored = [(name, curves) for name, curves in scored if curves.label == scored[0][1].label][: len(DASHES)]
    stated = [(e.name, e.curves) for e in entries if e.curves and e.curves.reliability][: len(DASHES)]
    figures = []
    if scored:
        names, curves = [name for name, _ in scored], [found for _, found in scored]
        of = "All classes pooled, each against the rest." if curves[0].label is None else f"Class {curves[0].label}."
        figures += [
            Figure(
                "Precision and recall",
                f"{of} A dot is where a run's predictions stand; grey lines are equal F1.",
                _precision_recall(curves),
                names,
            ),
            Figure("ROC", f"{of} The diagonal is chance.", _roc(curves), names),
        ]
    if stated:
        caption = (
            "On the diagonal, stated probabilities come true as often as they say. Larger dots hold more examples."
        )
        figures.append(
            Figure("Reliability", caption, _reliability([found for _, found in stated]), [name for name, _ in stated])
        )
    for name, found in scored[: 1 if len(scored) > 3 else 3]:
        caption = "A threshold chosen here, on the test set, flatters the result."
        figures.append(
            Figure(
                f"Threshold: {name}", caption, _against_threshold(found, name), ["precision", "recall", f"F{beta:g}"]
            )
        )
    return figures
