"""The shifts in one series' metric, with changes of test set taken out and acceptances as fresh starts."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalstore.db.catalog import StoredRun
from evalstore.metrics.names import MetricSpec
from evalstore.monitor.class_history import ClassHistory, moved_classes
from evalstore.monitor.log import Log
from evalstore.monitor.results import Change, DataChange
from evalstore.stats.alarm import Reading, Shift, find_shifts

# A test set that changes by more than this share, or gains or loses a class, may bring another level of noise.
_SMALL_CHANGE = 0.05
# The least noise that a series is taken to have, in examples.
_LEAST_NOISE = 1.5
# How many earlier runs give the usual number of examples.
_USUAL = 15


@dataclass(frozen=True)
class Shifts:
    changes: Sequence[Change]
    # The fall that the newest run is still in.
    fall: Change | None = None
    # The id of the run that made up the last fall, and the number of values since the alarm last started afresh.
    recovered: int | None = None
    watched: int = 0


def _is_large(change: DataChange) -> bool:
    turned = sum(count or 0 for count in (change.added, change.removed, change.changed_truths))
    return bool(change.added_classes or change.removed_classes) or turned > _SMALL_CHANGE * change.run.examples


class _Search:
    """Indices count the runs that have a value, and `places` gives each one's place among the scored runs."""

    def __init__(
        self,
        runs: Sequence[StoredRun],
        values: Sequence[float | None],
        spec: MetricSpec,
        data_changes: Mapping[int, DataChange],
        classes: ClassHistory,
        log: Log,
    ) -> None:
        self.runs, self.spec, self.data_changes, self.classes, self.log = runs, spec, data_changes, classes, log
        self.sign = 1 if spec.metric.higher_is_better else -1
        self.places = [place for place, value in enumerate(values) if value is not None]
        # As a price index is chained across a new basket: what a change of test set did to the value is taken out.
        self.offsets = [0.0] * len(runs)
        for place in range(1, len(runs)):
            self.offsets[place] = self.offsets[place - 1]
            change, before, after = data_changes.get(place), values[place - 1], values[place]
            if change and not (change.value is None or change.earlier_value is None or before is None or after is None):
                self.offsets[place] += (after - before) - (change.value - change.earlier_value)
        label = spec.name.partition("[")[2][:-1] or runs[-1].run.positive if spec.of_one_class else None
        support = classes.support[:, classes.labels.index(label)].tolist() if label in classes.labels else None
        self.sizes = [max(size, 1.0) for size in support or (run.run.examples for run in runs)]
        self.readings = [self._reading(place, value) for place, value in enumerate(values) if value is not None]

    def _reading(self, place: int, value: float) -> Reading:
        size, usual = self.sizes[place], statistics.median(self.sizes[max(place - _USUAL, 0) : place + 1])
        now, before = (self.log.outcomes.get(self.runs[max(at, 0)].id) for at in (place, place - 1))
        mended = bool(now and before and before.regressed and now.against_baseline and not now.regressed)
        least_deviation = _LEAST_NOISE * (1 if self.spec.metric.bounded else abs(value) or 1e-9) / usual
        return Reading(self.sign * (value - self.offsets[place]), min(size / usual, 1), least_deviation, mended)

    def stretches(self) -> list[tuple[int, int, list[Shift]]]:
        """Each start and end between which the alarm ran. A run at which it starts afresh is judged first."""
        found, start = [], 0
        for index in range(1, len(self.places)):
            since_last = range(self.places[index - 1] + 1, self.places[index] + 1)
            changes = [self.data_changes[place] for place in since_last if place in self.data_changes]
            is_accepted = any(self.runs[place].id in self.log.accepted for place in since_last)
            is_replaced = any(change.value is None for change in changes)
            if is_accepted or is_replaced or any(map(_is_large, changes)):
                end = index + (not is_replaced)
                shifts = find_shifts(self.readings[start:end])
                # A new class in the test set mends no model.
                if is_accepted or is_replaced or not _is_down(shifts):
                    found.append((start, end, shifts))
                    start = index
        return [*found, (start, len(self.places), find_shifts(self.readings[start:]))]

    def _change(self, before: Sequence[int], after: Sequence[int], p_value: float) -> Change:
        first = self.places[after[0]]
        old, new = (
            self.sign * statistics.fmean(self.readings[index].value for index in level) + self.offsets[first]
            for level in (before, after)
        )
        moves = moved_classes(self.classes, *([self.places[index] for index in level] for level in (before, after)))
        return Change(self.runs[first].run, new - old, old, new, self.spec.is_worse(new - old), p_value, moves)

    def changes(self, start: int, end: int, shifts: Sequence[Shift]) -> list[Change]:
        """One odd run that the next put right is no shift."""
        edges: dict[int, float] = {}
        for shift in shifts:
            if shift.end is None or shift.end > shift.start + 1:
                edges |= {start + edge: shift.p_value for edge in (shift.start, shift.end) if edge is not None}
        odd = {start + shift.start for shift in shifts if shift.end == shift.start + 1}
        levels = list(itertools.starmap(range, itertools.pairwise([start, *sorted(edges), end])))
        kept = [[index for index in level if index not in odd] or list(level) for level in levels]
        pairs = zip(itertools.pairwise(kept), levels[1:], strict=True)
        return [self._change(*pair, edges[level[0]]) for pair, level in pairs]


def _is_down(shifts: Sequence[Shift]) -> bool:
    return bool(shifts) and shifts[-1].fell and shifts[-1].end is None


def find(
    runs: Sequence[StoredRun],
    values: Sequence[float | None],
    spec: MetricSpec,
    data_changes: Mapping[int, DataChange],
    classes: ClassHistory,
    log: Log,
) -> Shifts:
    """`runs` are a series' typical runs, oldest first, and `values` theirs."""
    if all(value is None for value in values):
        return Shifts([])
    search = _Search(runs, values, spec, data_changes, classes, log)
    stretches = search.stretches()
    changes = [change for stretch in stretches for change in search.changes(*stretch)]
    ends = [start + shift.end for start, _, shifts in stretches for shift in shifts if shift.fell and shift.end]
    start, end, shifts = stretches[-1]
    recovered = runs[search.places[max(ends)]].id if ends else None
    return Shifts(changes, changes[-1] if _is_down(shifts) else None, recovered, end - start)
