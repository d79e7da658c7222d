"""Whether a series is healthy, since when, and why not."""

import statistics
from collections.abc import Mapping, Sequence

from evalstore.metrics.names import MetricSpec
from evalstore.results.monitor import Change, GateEntry, Point, Status
from evalstore.text.wording import day, number, plural


def _unrecovered(points: Sequence[Point], changes: Sequence[Change], spec: MetricSpec) -> Change | None:
    """The first fall that the series has not made up, to within its noise."""
    if not changes:
        return None
    start = next(index for index, point in enumerate(points) if point.run.id == changes[-1].run.id)
    noise = statistics.pstdev(point.value for point in points[start:] if point.value is not None)
    level = changes[-1].after
    for change in changes:
        gap = level - change.before
        if (
            change.worse
            and spec.is_worse(gap)
            and (change is changes[-1] or abs(gap) > max(noise, abs(change.delta) / 4))
        ):
            return change
    return None


def describe(change: Change, spec: MetricSpec) -> str:
    """Leads with the class that moved most, since that is what someone can act on."""

    def went(before: float, after: float, digits: int) -> str:
        return f"{'fell' if after < before else 'rose'} from {number(before, digits)} to {number(after, digits)}"

    overall = went(change.before, change.after, 3 if abs(change.delta) >= 0.002 else 5)
    leading = next((move for move in change.classes if (move.after < move.before) == change.worse), None)
    if leading is None or f"{leading.metric}[{leading.label}]" == spec.name:
        return f"{spec.name} {overall} on {day(change.run.evaluated_at)}."
    moved = went(leading.before, leading.after, 2 if abs(leading.after - leading.before) >= 0.02 else 4)
    return f"{leading.label} {leading.metric} {moved} on {day(change.run.evaluated_at)}, and {spec.name} {overall}."


def status_of(
    points: Sequence[Point], changes: Sequence[Change], checks: Mapping[int, GateEntry], spec: MetricSpec
) -> Status:
    fall, index_of = _unrecovered(points, changes, spec), {point.run.id: index for index, point in enumerate(points)}
    checked = [index for index, point in enumerate(points) if point.passed is not None]
    if checked and not points[checked[-1]].passed:
        good = max((index for index in checked if points[index].passed), default=-1)
        first = min(index for index in checked if index > good)
        since = points[first].run
        summary = next(rule.reason for rule in checks[points[checked[-1]].run.id].rules if not rule.passed)
        if fall and index_of[fall.run.id] <= first:
            first, since, summary = index_of[fall.run.id], fall.run, describe(fall, spec)
        before = [point.run for point in points[:first] if point.passed is not False]
        passed = [point.run for point in points[:first] if point.passed]
        return Status("failing", since, next(reversed(passed or before), None), summary)
    if fall:
        return Status("degraded", fall.run, points[index_of[fall.run.id] - 1].run, describe(fall, spec))

    # Healthy since the run after the last failure, or since it made up its last fall.
    start = max((index + 1 for index in checked if not points[index].passed), default=0)
    if any(change.worse for change in changes):
        start = max(start, index_of[changes[-1].run.id])
    if changes:
        summary = describe(changes[-1], spec)
    elif len(points) < 8:
        summary = f"Only {plural(len(points), 'run')}: too few to show a shift."
    else:
        summary = f"No shift in {spec.name} over {plural(len(points), 'run')}."
    return Status("healthy", points[start].run, points[-1].run, summary)
