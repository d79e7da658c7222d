"""The tests of a report's pairs of runs. They are corrected together, so a pair has one verdict everywhere."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from evalstore.compare.changes import confusion_changes, confusions_of
from evalstore.compare.comparison import ContrastDetails
from evalstore.compare.contrast import Contrast, Reader
from evalstore.compare.results import ClassDifference, RunComparison, SliceDifference, Whole
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO

D = TypeVar("D", RunComparison, ClassDifference, SliceDifference)
# By the ids of a baseline and a run.
Contrasts = Mapping[tuple[int, int], Contrast]
PairTests = Mapping[tuple[int, int], RunComparison]


def contrasts_of(
    session: Session,
    ranked: Sequence[StoredRun],
    baseline: StoredRun,
    opening: tuple[int | None, int],
    spec: MetricSpec,
    averaging: Averaging,
) -> Contrasts:
    """Every pair of a few runs. Of more, each run with the baseline and with the leader."""
    if len(ranked) < 2:
        return {}
    runs = {run.id: run for run in ranked}
    wanted = [] if opening[0] is None else [(opening[0], opening[1])]
    wanted += [(anchor.id, run) for anchor in (baseline, ranked[0]) for run in runs if run != anchor.id]
    wanted += itertools.combinations(runs, 2) if len(runs) <= ALL_PAIRS_UP_TO else ()
    reader, contrasts = Reader(session, ranked, spec, averaging, [spec.class_metric]), {}
    for first, second in wanted:
        if (first, second) not in contrasts and (second, first) not in contrasts:
            contrasts[first, second] = reader.contrast((runs[first], runs[second]))
    return contrasts


def explain(
    session: Session, contrasts: Contrasts, changes: Mapping[tuple[int, int], Counter[str]]
) -> list[ContrastDetails]:
    """Each contrast with its counts of changed examples, and the confusions that changed most."""
    explained = []
    for ids, contrast in contrasts.items():
        confusions = []
        if contrast.datasets[0].task.has_confusion:
            confusions = confusion_changes(*(confusions_of(session, dataset) for dataset in contrast.datasets))
        explained.append(ContrastDetails(contrast, changes.get(ids), confusions=confusions))
    return explained


def _negated(value: float | None) -> float | None:
    return None if value is None else -value


def swapped(row: D, value: str = "value", **more: Any) -> D:
    more |= {"baseline_value": getattr(row, value), value: row.baseline_value}
    verdict: Any = {"better": "worse", "worse": "better"}.get(row.verdict, row.verdict)
    return replace(
        row, delta=_negated(row.delta), low=_negated(row.high), high=_negated(row.low), verdict=verdict, **more
    )


def _mirrored(item: RunComparison, baseline: Run) -> RunComparison:
    """The same test with the runs' roles swapped."""
    return swapped(
        item,
        run=baseline,
        fixed=item.broken,
        broken=item.fixed,
        improved=item.worsened,
        worsened=item.improved,
        whole=Whole(item.whole.value, item.whole.baseline_value, _negated(item.whole.delta)),
        classes=Rows(swapped(row) for row in item.classes),
        slices=Rows(swapped(row, "run_value") for row in item.slices),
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
