"""The geometry of a chart. `templates/charts.html` draws it as SVG.

Places are percentages of the plot, so a chart takes any width while its text keeps its size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Lines differ in their dashes too, never in colour alone. theme.css has a colour for each.
DASHES = (
    *("", "7 3", "2 2", "9 3 2 3", "4 4", "12 4", "1 4", "5 2 1 2 1 2"),
    *("14 3 4 3", "3 6", "8 8", "6 2 6 6"),
)

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    log: bool = False

    def at(self, value: float) -> float:
        low, high, place = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return round(100 * (place - low) / (high - low), 2)


def _tick(value: float, digits: int) -> tuple[float, str]:
    is_long = abs(value) >= 1e9 or (abs(value) < 1e-3 and digits > 4)
    text = "0" if not value else f"{value:.12g}" if is_long else f"{value:z,.{digits}f}"
    return value, text.replace("-", "−")


def axis(title: str, values: Iterable[float], *, ticks: int = 5, margin: float = 0.06) -> Axis:
    """Spans `values`, with about `ticks` steps of 1, 2 or 5 times a power of ten."""
    known = list(values) or [0.0]
    low, high = min(known), max(known)
    room = (high - low) * margin if high - low > 1e-12 else abs(high) * 0.05 or 0.05
    low, high = low - room, high + room
    rough = (high - low) / ticks
    power = math.floor(math.log10(rough))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= 0.7 * rough)
    digits = max(0, -math.floor(math.log10(step) + 1e-9))
    steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(title, low, high, [_tick(index * step, digits) for index in steps])


def unit_axis(title: str) -> Axis:
    return axis(title, (0, 1), margin=0)


def wide_axis(title: str, values: Sequence[float]) -> Axis:
    """Logarithmic where the values span orders of magnitude, as the costs of models do."""
    if min(values) <= 0 or max(values) < 50 * min(values):
        return axis(title, values, ticks=4, margin=0.1)
    low, high = min(values) / 1.6, max(values) * 1.6
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    ticks = [_tick(10.0**power, max(0, -power)) for power in powers[:: math.ceil(len(powers) / 5)]]
    return Axis(f"{title} (log scale)", low, high, ticks, log=True)


@dataclass(frozen=True)
class PlotLine:
    """`series` chooses the colour, and is None for a grey guide. A stepped line moves up or down, then across."""

    points: Sequence[Point]
    series: int | None = None
    dashes: str = ""
    stepped: bool = False


@dataclass(frozen=True)
class Dot:
    """`label` is written beside it, and `title` shown on hovering."""

    x: float
    y: float
    series: int | None = None
    radius: float = 5
    label: str = ""
    title: str = ""
    hollow: bool = False


@dataclass(frozen=True)
class Plot:
    description: str
    x: Axis
    y: Axis
    lines: Sequence[PlotLine] = ()
    dots: Sequence[Dot] = ()

    def path(self, line: PlotLine) -> str:
        """In a square of 1,000, which is stretched over the plot."""
        places = [(round(10 * self.x.at(x)), round(1000 - 10 * self.y.at(y))) for x, y in line.points]
        moves = (f"V{y}H{x}" if line.stepped else f"L{x} {y}" for x, y in places[1:])
        return "M{} {}".format(*places[0]) + "".join(moves) if places else ""
