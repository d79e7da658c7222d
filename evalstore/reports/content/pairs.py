"""The tests of a report's pairs of runs. They are corrected together, so a pair has one verdict everywhere."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from evalstore.compare.results import ClassDifference, RunComparison, SliceDifference, Whole
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.metrics.names import MetricSpec
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO

D = TypeVar("D", RunComparison, ClassDifference, SliceDifference)
# By the ids of a baseline and a run.
PairTests = Mapping[tuple[int, int], RunComparison]


def chosen_pairs(ranked: Sequence[int], baseline: int, opening: tuple[int | None, int]) -> list[tuple[int, int]]:
    """Every pair of a few runs. Of more, each run with the baseline and with the leader."""
    first = [] if opening[0] is None else [(opening[0], opening[1])]
    anchored = [(anchor, run) for anchor in (baseline, ranked[0]) for run in ranked if run != anchor]
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    for pair in [*first, *anchored, *(itertools.combinations(ranked, 2) if len(ranked) <= ALL_PAIRS_UP_TO else ())]:
        pairs.setdefault(frozenset(pair), pair)
    return list(pairs.values())


def _negated(value: float | None) -> float | None:
    return None if value is None else -value


def _swapped(row: D, value: str = "value", **more: Any) -> D:
    more |= {"baseline_value": getattr(row, value), value: row.baseline_value}
    verdict: Any = {"better": "worse", "worse": "better"}.get(row.verdict, row.verdict)
    return replace(
        row, delta=_negated(row.delta), low=_negated(row.high), high=_negated(row.low), verdict=verdict, **more
    )


def _mirrored(item: RunComparison, baseline: Run) -> RunComparison:
    """The same test with the runs' roles swapped."""
    return _swapped(
        item,
        run=baseline,
        fixed=item.broken,
        broken=item.fixed,
        improved=item.worsened,
        worsened=item.improved,
        whole=Whole(item.whole.value, item.whole.baseline_value, _negated(item.whole.delta)),
        classes=Rows(_swapped(row) for row in item.classes),
        slices=Rows(_swapped(row, "run_value") for row in item.slices),
        confusions=Rows(
            replace(row, baseline_count=row.count, count=row.baseline_count, delta=-row.delta)
            for row in item.confusions
        ),
    )


def both_ways(tested: PairTests, runs: Mapping[int, Run]) -> PairTests:
    return dict(tested) | {(b, a): _mirrored(item, runs[a]) for (a, b), item in tested.items()}


def with_one_verdict(item: RunComparison, spec: MetricSpec, focus: str | None) -> RunComparison:
    """A metric of one class is also that class's row. Corrected over classes, it could get another verdict there."""
    if focus is None:
        return item
    own = {name: getattr(item, name) for name in ("low", "high", "p_value", "p_adjusted", "verdict")}
    rows = (
        replace(row, **own) if (row.label, row.metric) == (focus, spec.metric.name) else row for row in item.classes
    )
    return replace(item, classes=Rows(rows))
