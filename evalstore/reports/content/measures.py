"""Quality against a measure such as cost: which is the cheapest that is as good as the best?"""

import re
from collections.abc import Mapping, Sequence

from evalstore.metrics.names import MetricSpec, of_measure
from evalstore.metrics.registry import merit
from evalstore.reports.results import Entry, Tradeoff, TradeoffPoint
from evalstore.stats.inference import ALPHA, Z, normal_quantile
from evalstore.stats.results import WithinMargin
from evalstore.stats.significance import losses
from evalstore.text.notes import Note

_MARGIN = 0.01


def margin_of(given: float | None, spec: MetricSpec, leader: Entry) -> float:
    """By default a point, or a hundredth of the best value where the metric has no such scale."""
    is_share = spec.metric.high == 1 and not spec.costs
    return given if given is not None else _MARGIN if is_share else float(f"{_MARGIN * abs(leader.value or 0):.2g}")


def mean_measure(entry: Entry, measure: str) -> float | None:
    return entry.mean_of(lambda metrics: metrics.measures.get(measure, {}).get("mean"))


def as_good(entry: Entry, spec: MetricSpec, margin: float, among: int = 1) -> tuple[WithinMargin, float | None]:
    """Against the leader, with the most that it may lose. Being one `among` several tried makes that more."""
    test = entry.against_leader
    if test is None or test.pairing == "none" or (loss := losses(spec.metric, test)) is None:
        return "unknown", None
    most = loss[1] + max(normal_quantile(1 - ALPHA / among) / Z - 1, 0) * (loss[1] - loss[0]) / 2
    return "yes" if most < margin else "no" if loss[0] > margin else "unknown", most


def _beaten_by(own: tuple[float, float], merits: Mapping[str, tuple[float, float]]) -> str | None:
    better = (name for name, it in merits.items() if it != own and it[0] >= own[0] and it[1] >= own[1])
    return next(better, None)


def unmeasured(entries: Sequence[Entry]) -> list[Note]:
    """A run that lacks the cost of its failed requests looks cheaper than it is."""
    notes = ((entry.name, note) for entry in entries for note in entry.metrics.notes if note.code == "missing_measure")
    return [note.about(name) for name, note in notes]


def tradeoffs(entries: Sequence[Entry], spec: MetricSpec, margin: float) -> list[Tradeoff]:
    """One for each measure that the leader and another have. Money comes first."""
    measures, found = dict.fromkeys(name for entry in entries for name in entry.metrics.measures), []
    for measure in sorted(measures, key=lambda name: not re.search("cost|price|usd|eur|dollar", name, re.IGNORECASE)):
        # Rounded, since equal sums differ in their last bits.
        known = [
            (rank, entry, entry.value, float(f"{cost:.12g}"))
            for rank, entry in enumerate(entries)
            if entry.value is not None and (cost := mean_measure(entry, measure)) is not None
        ]
        if len(known) < 2 or known[0][0] or measure == spec.measure:
            continue
        merits = {entry.name: (merit(spec.metric, value), -cost) for _, entry, value, cost in known}
        cheaper, points = sum(cost < known[0][3] for *_, cost in known), []
        for rank, entry, value, cost in known:
            within, most = as_good(entry, spec, margin, max(cheaper, 1)) if rank else ("yes", None)
            beaten_by = _beaten_by(merits[entry.name], merits)
            points.append(TradeoffPoint(rank, entry.name, value, cost, beaten_by, within, most))
        cheapest = min((it for it in points if it.as_good == "yes"), key=lambda it: it.cost)
        found.append(Tradeoff(measure, cheapest.name, margin, of_measure("mean", measure).title, tuple(points)))
    return found
