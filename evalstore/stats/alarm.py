"""A sequential alarm: the stretches in which a series stood below or above its own earlier level.

A status is read every night, so a test that is wrong 5% of the time at one look is wrong far more often over a month.
Hawkins' self-starting CUSUM takes each value once, and scores it against the mean and deviation of those before it.
The series is thus its own yardstick. Binomial noise would overstate the variation on a fixed test set, and miss the
variation from day to day on fresh examples.

In a young series, a large fall widens that yardstick before the CUSUM can fill. So a strict t-test of the latest
values against the earlier ones stands beside it. The same test finds rises, and places the start of every shift.

Good and bad nights often come in spells, and a bad spell is no fall. So both allow for the correlation of each value
with the one before, which the series' own past gives.
"""

import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import special

# Each value adds its normal score less the slack, and a sum over the limit is an alarm. Real noise has heavy tails, so
# a score is capped, and one run is a step by itself only at so many deviations.
_SLACK, _LIMIT, _CAP = 0.75, 4.0, 2.75
_STEP_P_VALUE, _LONE_STEP = 1e-5, 8.0
# The correlation that is assumed at first, how many values that guess is worth, and the most that is allowed for.
_CORRELATION, _GUESS_WORTH, _MOST_CORRELATION = 0.2, 20, 0.7
# How many values the level rests on at most, and how far back a step is looked for.
_MEMORY, _LOOK_BACK = 90, 15
# A rise that has lasted for so many values is the new level. A shorter one may be a leak.
_LASTING = 5
# The log likelihood ratio that ends a shift. A shift counts as so many deviations at most, so that making up half of
# a large fall is no recovery.
_BACK, _LARGEST = 5.0, 6.0


@dataclass(frozen=True)
class Reading:
    """One run's value, where higher is better."""

    value: float
    # Under 1 for a run that is noisier than usual: its variance is the usual one divided by this.
    weight: float = 1.0
    # The least deviation to assume. A series that never varied should not alarm at one changed example.
    least_deviation: float = 1e-9
    # Whether other evidence says that a fall ended here.
    mended: bool = False


@dataclass
class Shift:
    """The readings from `start` stood apart from the level before them, until the one at `end` was back at it."""

    start: int
    noticed: int
    fell: bool
    p_value: float
    end: int | None = None


class _Level:
    """The readings that are taken as normal, with running sums that give the mean and noise of any stretch of them."""

    def __init__(self, origin: float) -> None:
        self.origin = origin
        self.indices: list[int] = []
        self.sums = [(0.0, 0.0, 0.0)]
        # Each reading's normal score, as it was when it came.
        self.scores: list[float] = []
        # The first reading that is still remembered, and the degrees of freedom of those that are.
        self.first, self.freedom = 0, -1

    def __len__(self) -> int:
        return len(self.indices)

    def add(self, index: int, reading: Reading, score: float = 0.0) -> None:
        (weight, total, squares), value = self.sums[-1], reading.value - self.origin
        self.indices.append(index)
        self.scores.append(score)
        self.sums.append((weight + reading.weight, total + reading.weight * value, squares + reading.weight * value**2))
        self.cut(len(self))

    def cut(self, size: int) -> None:
        del self.indices[size:], self.scores[size:], self.sums[size + 1 :]
        self.first, self.freedom = max(size - _MEMORY, 0), min(size, _MEMORY) - 1

    def moments(self, start: int, end: int) -> tuple[float, float, float]:
        """The summed weight, the mean, and the summed squares about it."""
        last, first = self.sums[end], self.sums[start]
        weight, total = last[0] - first[0], last[1] - first[1]
        return weight, self.origin + total / weight, max(last[2] - first[2] - total**2 / weight, 0)

    def distance(self, reading: Reading) -> float:
        """Student's t of a new reading."""
        weight, mean, squares = self.moments(self.first, len(self))
        deviation = max(math.sqrt(squares / self.freedom), reading.least_deviation)
        return (reading.value - mean) / (deviation * math.sqrt(1 / reading.weight + 1 / weight))

    def correlation(self, end: int) -> float:
        """Of each reading with the one before, among those before `end`."""
        scores = self.scores[self.first : end]
        products, squares = sum(map(operator.mul, scores, scores[1:])), sum(map(operator.mul, scores, scores))
        found = (products + _GUESS_WORTH * _CORRELATION) / (squares + _GUESS_WORTH)
        return min(max(found, 0), _MOST_CORRELATION)

    def step(self, place: int, least_deviation: float) -> float:
        """Student's t of the readings from `place` on, against those before."""
        before, after = self.moments(self.first, place), self.moments(place, len(self))
        deviation = max(math.sqrt((before[2] + after[2]) / (self.freedom - 1)), least_deviation)
        return (after[1] - before[1]) / (deviation * math.sqrt(1 / before[0] + 1 / after[0]))


def _tail(t: float, freedom: int) -> float:
    return max(float(special.stdtr(freedom, -abs(t))), 1e-300)


class _Watch:
    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings, self.level = readings, _Level(readings[0].value)
        self.shifts: list[Shift] = []
        self.open: Shift | None = None
        # The CUSUM and how many readings it has been above zero for.
        self.cusum, self.building = 0.0, 0
        # The evidence that the open shift is over, and the first reading that gave it.
        self.back, self.back_from = 0.0, 0

    def read(self, index: int) -> None:
        reading, level = self.readings[index], self.level
        if self.open is not None and not self._is_over(self.open, index):
            return
        if len(level) < 3:
            level.add(index, reading)
            return
        distance = level.distance(reading)
        score = math.copysign(min(-float(special.ndtri(_tail(distance, level.freedom))), _CAP), distance)
        correlation = level.correlation(len(level) - self.building)
        self.cusum = max(self.cusum - score / (1 + correlation) - _SLACK, 0)
        self.building = self.building + 1 if self.cusum else 0
        level.add(index, reading, score)

        places = range(max(len(level) - max(self.building, _LOOK_BACK), level.first + 2), len(level))
        steps = [(level.step(place, reading.least_deviation), place) for place in places]
        t, place = min(steps) if self.cusum > _LIMIT else max(steps, key=lambda step: abs(step[0]))
        # The mean of values that are correlated varies more than that of independent ones.
        tail = _tail(t / math.sqrt(1 + 2 * correlation * (1 - 1 / (len(level) - place))), level.freedom - 1)
        if self.cusum > _LIMIT or (tail < _STEP_P_VALUE and self._is_step(place, t)):
            # Two-sided, and corrected for every place at which the level could have been split.
            p_value = min(2 * (level.freedom - 1) * tail, 1.0)
            self.open = Shift(level.indices[place], index, t < 0, p_value)
            self.shifts.append(self.open)
            level.cut(place)
            self.cusum, self.building, self.back = 0.0, 0, 0.0

    def _is_step(self, place: int, t: float) -> bool:
        """Whether the newest reading and most others stand at the new level, and not one wild reading alone."""
        level = self.level
        middle = (level.moments(level.first, place)[1] + level.moments(place, len(level))[1]) / 2
        beyond = [(self.readings[index].value - middle) * t > 0 for index in level.indices[place:]]
        return beyond[-1] and 2 * sum(beyond) > len(beyond) and (len(beyond) > 1 or abs(t) > _LONE_STEP)

    def _is_over(self, shift: Shift, index: int) -> bool:
        reading, sign = self.readings[index], -1 if shift.fell else 1
        recent = self.readings[max(shift.start, index - _LOOK_BACK) : index]
        size = min(max(statistics.median(sign * self.level.distance(other) for other in recent), 2), _LARGEST)
        evidence = size * (size / 2 - sign * self.level.distance(reading))
        self.back_from = self.back_from if self.back else index
        self.back = max(self.back + evidence, 0)
        mended = shift.fell and reading.mended and evidence > 0
        if mended or self.back > _BACK:
            shift.end, self.open = index if mended else self.back_from, None
            return True
        if not shift.fell and index - shift.start + 1 >= _LASTING and not self.back:
            self.open, self.level = None, _Level(reading.value)
            for place in range(shift.start, index + 1):
                self.level.add(place, self.readings[place])
        return False


def find_shifts(readings: Sequence[Reading]) -> list[Shift]:
    """Oldest first. Later readings never take back or move an alarm; they can only end it."""
    if not readings:
        return []
    watch = _Watch(readings)
    for index in range(len(readings)):
        watch.read(index)
    return watch.shifts
