"""The charts of a report. A run has one colour in all of them: that of its place in the leaderboard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evalstore.compare.results import RunComparison
from evalstore.metrics.names import MetricSpec
from evalstore.reports.pages.plot import DASHES, Axis, Dot, Plot, PlotLine, axis, unit_axis, wide_axis
from evalstore.reports.results import Curves, Entry, Tradeoff, TradeoffPoint
from evalstore.scoring.learning import CHOSEN_ON_THE_SAME_DATA
from evalstore.scoring.results import LearningCurve, OperatingPoint
from evalstore.text.wording import amount, listing, number, quoted

_DIAGONAL = PlotLine([(0, 0), (1, 1)])
_F1_LEVELS = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    plot: Plot
    legend: Sequence[tuple[str, int | None, str]] = ()
    # For reading values off it: the places of its runs, and the columns of their curves that its axes show.
    runs: Sequence[int] = ()
    reads: str = ""


def series_of(place: int) -> int | None:
    """Past the last colour, runs are grey."""
    return place if place < len(DASHES) else None


def leaderboard_axis(entries: Sequence[Entry], gaps: Sequence[RunComparison | None], spec: MetricSpec) -> Axis:
    """Of the groups' runs, or else of the runs' gaps."""
    if groups := [entry.group for entry in entries if entry.group]:
        values = (x for it in groups for x in (it.low, it.high, *(member.value for member in it.members)))
        return axis(f"Each run's {spec.title}", [x for x in values if x is not None], ticks=3)
    ends = [end for item in gaps if item for end in (item.low, item.delta, item.high) if end is not None]
    return axis(f"Difference in {spec.title}", [0, *ends], ticks=3)


def _of(curves: Curves) -> str:
    return (
        "All classes pooled, each against the rest." if curves.label is None else f"For class {quoted(curves.label)}."
    )


def _equal_f1(level: float) -> PlotLine:
    shares = [level / 2 + (1 - level) * step / 24 for step in range(25)]
    return PlotLine([(min(level / 2 / (1 - share), 1), min(level / 2 / share, 1)) for share in shares])


def _curve_figures(scored: Sequence[tuple[int, str, Curves]], left_out: str) -> list[Figure]:
    recall, roc, dots = [_equal_f1(level) for level in _F1_LEVELS], [_DIAGONAL], []
    for place, name, curves in scored:
        points = [(p.recall or 0, p.precision, p.fpr) for p in reversed(curves.points)]
        steps = [(x, y) for x, y, _ in points if y is not None]
        recall.append(PlotLine([(0, y) for _, y in steps[:1]] + steps, place, DASHES[place], stepped=True))
        roc.append(PlotLine([(0, 0), *((x, y) for y, _, x in points if x is not None)], place, DASHES[place]))
        if curves.operating:
            title = "{}: recall {}, precision {}".format(name, *map(number, curves.operating))
            dots.append(Dot(*curves.operating, place, title=title))
    dots += [Dot(1, level / (2 - level), radius=0, label=f"F1 {level}") for level in _F1_LEVELS]
    legend, runs = [(name, place, DASHES[place]) for place, name, _ in scored], [place for place, _, _ in scored]
    of = _of(scored[0][2])
    return [
        Figure(
            "Precision and recall",
            f"{of} A dot is where a run’s own predictions stand.{left_out}",
            Plot("Precision against recall for each run", unit_axis("recall"), unit_axis("precision"), recall, dots),
            legend,
            runs=runs,
            reads="recall precision",
        ),
        Figure(
            "ROC",
            f"{of} The diagonal is chance.{left_out}",
            Plot("The ROC curve of each run", unit_axis("false positive rate"), unit_axis("recall"), roc),
            legend,
            runs=runs,
            reads="fpr recall",
        ),
    ]


def _reliability(entries: Sequence[tuple[int, Entry]], left_out: str) -> Figure:
    lines, dots = [_DIAGONAL], []
    for place, entry in entries:
        assert entry.calibration is not None
        bins = entry.calibration.bins
        total = sum(found.cases for found in bins)
        lines.append(PlotLine([(found.stated, found.rate) for found in bins], place, DASHES[place]))
        for found in bins:
            title = (
                f"{entry.name}: {number(found.stated, 3)} stated, {number(found.rate, 3)} true of {amount(found.cases)}"
            )
            dots.append(Dot(found.stated, found.rate, place, 2.5 + 7 * (found.cases / total) ** 0.5, title=title))
    axes = unit_axis("stated probability"), unit_axis("share that came true")
    return Figure(
        "Reliability",
        f"On the diagonal, probabilities come true as often as they say. Larger dots hold more examples.{left_out}",
        Plot("The reliability diagram of each run", *axes, lines, dots),
        [(entry.name, place, DASHES[place]) for place, entry in entries],
    )


def score_figures(entries: Sequence[Entry]) -> list[Figure]:
    """Overlays of the runs that have a colour. Each caption names the runs that it lacks."""

    def left_out(drawn: Sequence[int]) -> str:
        names = [entry.name for place, entry in enumerate(entries) if place not in drawn]
        or_colour = f", or is not among the best {len(DASHES)}" if len(entries) > len(DASHES) else ""
        return f" Not drawn, since each has no such scores{or_colour}: {listing(names)}." if names else ""

    coloured = list(enumerate(entries[: len(DASHES)]))
    scored = [(place, entry.name, entry.curves) for place, entry in coloured if entry.curves]
    scored = [found for found in scored if found[2].label == scored[0][2].label]
    figures = _curve_figures(scored, left_out([place for place, _, _ in scored])) if scored else []
    if stated := [(place, entry) for place, entry in coloured if entry.calibration]:
        figures.append(_reliability(stated, left_out([place for place, _ in stated])))
    return figures


def threshold_figure(place: int, entry: Entry, beta: float) -> Figure | None:
    if entry.curves is None:
        return None
    return replace(by_threshold(entry.curves.points, place, beta, entry.name), caption=_of(entry.curves))


def by_threshold(points: Sequence[OperatingPoint], place: int, beta: float, name: str) -> Figure:
    series = series_of(place)
    styles = {"precision": ("precision", ""), "recall": ("recall", "7 3"), "fbeta": (f"F{beta:g}", "1.5 3")}
    lines = [
        PlotLine(
            [(p.threshold, y) for p in points if (y := getattr(p, name)) is not None], series, dashes, stepped=True
        )
        for name, (_, dashes) in styles.items()
    ]
    x = axis("threshold", [point.threshold for point in points], margin=0)
    return Figure(
        "By threshold",
        "",
        Plot(f"Precision, recall and F against the threshold for {name}", x, unit_axis(""), lines),
        [(title, series, dashes) for title, dashes in styles.values()],
        runs=[place],
        reads="threshold fbeta",
    )


def _numbered(points: Sequence[TradeoffPoint], x: Axis, y: Axis) -> dict[int, str]:
    """By rank. Dots so close that their numbers would overlap are labelled together, at the first of them."""
    crowds: list[list[TradeoffPoint]] = []
    for point in points:
        near = (
            crowd
            for crowd in crowds
            if abs(y.at(crowd[0].value) - y.at(point.value)) < 6
            and abs(x.at(crowd[0].cost) - x.at(point.cost)) < 8 + 7 * min(len(crowd), 4)
        )
        crowd = next(near, [])
        crowds += [] if crowd else [crowd]
        crowd.append(point)
    return {crowd[0].rank: ", ".join(str(it.rank + 1) for it in crowd[:3]) + "…" * bool(crowd[3:]) for crowd in crowds}


def tradeoff_figure(tradeoff: Tradeoff, spec: MetricSpec) -> Figure:
    points = tradeoff.points
    x = wide_axis(tradeoff.title, [point.cost for point in points])
    y = axis(spec.title, [point.value for point in points], margin=0.1)
    labels = _numbered(points, x, y)
    dots = [
        Dot(
            point.cost,
            point.value,
            series_of(point.rank),
            radius=5 if point.beaten_by else 7,
            label=labels.get(point.rank, ""),
            title=f"{point.name}: {number(point.value)} at {point.cost:,.4g}",
            hollow=point.beaten_by is not None,
        )
        for point in points
    ]
    best = sorted((point for point in points if point.beaten_by is None), key=lambda point: point.cost)
    return Figure(
        f"{spec.title[0].upper()}{spec.title[1:]} against {tradeoff.title}",
        "The numbers are those of the table. No other beats a filled dot on both, as measured.",
        Plot(
            f"{spec.title} against {tradeoff.title}",
            x,
            y,
            [PlotLine([(it.cost, it.value) for it in best], dashes="4 3")],
            dots,
        ),
    )


def learning_figure(curves: Sequence[LearningCurve], metric: str) -> Figure:
    shown = list(enumerate(curves[: len(DASHES)]))
    points = [[(float(it.step), it.value) for it in curve.checkpoints if it.value is not None] for _, curve in shown]
    lines = [PlotLine(points[n], n, DASHES[n]) for n, _ in shown]
    dots = [
        Dot(*point, n, 2.5, title=f"step {point[0]:,.0f}: {number(point[1])}")
        for n, _ in shown
        for point in points[n][:: 1 + len(points[n]) // 60]
    ]
    dots += [
        Dot(
            best.step,
            best.value or 0,
            n,
            6,
            title=f"{curve.name}, best at step {best.step:,}: {number(best.value)}",
            hollow=True,
        )
        for n, curve in shown
        if (best := curve.best)
    ]
    x, y = (
        axis(title, (point[side] for line in points for point in line)) for side, title in enumerate(("step", metric))
    )
    x = replace(x, ticks=[(value, f"{value:,.0f}") for value, _ in x.ticks if value.is_integer()])
    legend = [(curve.name, n, DASHES[n]) for n, curve in shown]
    return Figure(
        "",
        f"A ring marks the best step. {CHOSEN_ON_THE_SAME_DATA}",
        Plot(f"{metric} by step", x, y, lines, dots),
        legend,
    )
