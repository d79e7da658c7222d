"""Quality against a measure such as cost: the runs or groups that no other beats on both."""

import statistics
from collections.abc import Mapping, Sequence

from evalstore.compare.results import Group
from evalstore.metrics.names import MetricSpec, of_measure
from evalstore.metrics.registry import merit
from evalstore.reports.results import Entry, Tradeoff, TradeoffPoint
from evalstore.text.notes import Note


def _mean(entries: Sequence[Entry], measure: str) -> float | None:
    means = [entry.metrics.measures.get(measure, {}).get("mean") for entry in entries]
    return None if None in means else statistics.fmean(means)


def _beaten_by(own: tuple[float, float], merits: Mapping[str, tuple[float, float]]) -> str | None:
    better = (name for name, it in merits.items() if it != own and it[0] >= own[0] and it[1] >= own[1])
    return next(better, None)


def unmeasured(entries: Sequence[Entry]) -> list[Note]:
    """A run that lacks the cost of its failed requests looks cheaper than it is."""
    notes = ((entry.name, note) for entry in entries for note in entry.metrics.notes if note.code == "missing_measure")
    return [note.about(name) for name, note in notes]


def tradeoffs(entries: Sequence[Entry], groups: Sequence[Group], spec: MetricSpec) -> list[Tradeoff]:
    """One for each measure that at least two of them have."""
    by_id = {entry.run.id: entry for entry in entries}
    rivals = [(group.name, group.mean, [by_id[member.run_id] for member in group.members]) for group in groups]
    rivals = rivals or [(entry.name, entry.value, [entry]) for entry in entries]
    found = []
    for measure in dict.fromkeys(name for entry in entries for name in entry.metrics.measures):
        known = [
            (rank, name, value, cost)
            for rank, (name, value, members) in enumerate(rivals)
            if value is not None and (cost := _mean(members, measure)) is not None
        ]
        # Rounded, since equal sums differ in their last bits. Higher is better in both.
        merits = {name: (merit(spec.metric, value), -float(f"{cost:.12g}")) for _, name, value, cost in known}
        if len(known) > 1 and measure != spec.measure:
            points = (TradeoffPoint(*point, _beaten_by(merits[point[1]], merits)) for point in known)
            found.append(Tradeoff(of_measure("mean", measure).title, tuple(points)))
    return found
