"""Groups in the place of runs: each shown by its median run, and judged by all its seeds or folds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from evalstore.compare.groups import RankedGroups
from evalstore.compare.results import ClassDifference, Group, Member, PairingKind, RunComparison, SliceDifference, Whole
from evalstore.interface.results import Rows
from evalstore.reports.content.pairs import PairTests
from evalstore.reports.results import Entry
from evalstore.scoring.results import Metrics
from evalstore.stats import training
from evalstore.stats.inference import ALPHA, student_p
from evalstore.stats.results import Difference, fields_of
from evalstore.stats.significance import gap_of
from evalstore.stats.training import SeedVariance

D = TypeVar("D", ClassDifference, SliceDifference)


def _name(group: Group) -> str:
    """A value such as 0.001 or `true` means nothing without its tag."""
    tags, values = group.by.split(","), group.name.split(",")

    def shown(tag: str, value: str) -> str:
        is_word = value[:1].isalpha() and value.casefold() not in ("true", "false", "yes", "no", "none")
        return value if is_word or tag in ("name", "experiment") else f"{tag}={value}"

    if len(tags) != len(values):
        return shown(group.by, group.name)
    return " ".join(shown(*both) for both in zip(tags, values, strict=True) if both[1] != "(none)") or group.name


def entries_of(groups: Sequence[Group], singles: Sequence[Entry]) -> list[Entry]:
    """A typical run stands for each, and never its luckiest. Folds are matched to the leader's."""

    def median(group: Group, fold: str | None = None) -> Member:
        alike = [member for member in group.members if member.fold == fold] or list(group.members)
        return sorted(alike, key=lambda member: member.value or 0)[(len(alike) - 1) // 2]

    by_id, fold, names = {it.run.id: it for it in singles}, median(groups[0]).fold, list(map(_name, groups))
    return [
        replace(
            by_id[median(group, fold).run_id],
            name=name if len(set(names)) == len(names) else group.name,
            value=group.mean,
            group=group,
            members=tuple(by_id[member.run_id] for member in group.members),
        )
        for group, name in zip(groups, names, strict=True)
    ]


def _pairing(first: Entry, second: Entry, gap: Difference, is_unmatched: bool) -> PairingKind:
    """If the tested gap differs from the gap between the means, it was measured on what the groups share."""
    if abs((gap.delta or 0) - (second.value or 0) + (first.value or 0)) > 1e-9:
        return "shared"
    own, other = ({member.run.test_set for member in entry.members} for entry in (first, second))
    return "none" if is_unmatched and own != other else "full"


def _borne_out(row: D, pair: tuple[Entry, Entry], value: Callable[[Metrics], float | None]) -> D:
    """A class or slice that differs between two median runs counts only if it does between their groups too."""
    if row.verdict == "inconclusive":
        return row
    sides: list[dict[object, float]] = []
    for entry in pair:
        assert entry.group is not None
        found = zip(entry.group.members, (value(it.metrics) for it in entry.members), strict=True)
        sides.append({member.fold or member.run_id: it for member, it in found if it is not None})
    before, after = sides
    if gaps := [after[fold] - before[fold] for fold in before if fold in after]:
        gap, spread = sum(gaps) / len(gaps), training.over_folds(gaps, len(gaps)) if gaps[1:] else None
    else:
        values = [list(it.values()) or [math.nan] for it in sides]
        gap, seeds = sum(values[1]) / len(values[1]) - sum(values[0]) / len(values[0]), map(SeedVariance.of, values)
        spread = training.over_seeds([it for it in seeds if it.freedom], 0, math.inf)
    agrees = spread is not None and gap * (row.delta or 0) > 0
    p_value = student_p(gap / max(spread.variance, 1e-24) ** 0.5, spread.freedom) if spread and agrees else 1.0
    p_value = max(p_value, row.p_adjusted or 0)
    return replace(row, p_adjusted=p_value, verdict=row.verdict if p_value < ALPHA else "inconclusive")


def _of_class(row: ClassDifference) -> Callable[[Metrics], float | None]:
    return lambda metrics: next((it.get(row.metric) for it in metrics.classes if it.label == row.label), None)


def value_in(row: SliceDifference, metric: str) -> Callable[[Metrics], float | None]:
    key = row.by, row.value
    return lambda metrics: next((it.metrics.get(metric) for it in metrics.slices if (it.by, it.value) == key), None)


def tests_of(
    ranking: RankedGroups, entries: Sequence[Entry], details: PairTests
) -> Mapping[tuple[int, int], RunComparison]:
    """The groups' tests by the ids of their median runs, with those runs' `details` where there are any."""
    by_value, found = {entry.group.value: entry for entry in entries if entry.group}, {}
    is_unmatched = any(note.code == "different_test_sets" for note in ranking.groups.notes)
    for values, test in ranking.tests.items():
        if not all(value in by_value for value in values):
            continue
        pair = first, second = by_value[values[0]], by_value[values[1]]
        own, pairing = details.get((first.run.id, second.run.id)), _pairing(*pair, test, is_unmatched)
        copied: dict[str, Any] = {
            name: getattr(own, name, None)
            for name in ("shared", "changed_truths", "fixed", "broken", "improved", "worsened", "clusters")
        }
        metric = ranking.groups[0].metric
        found[first.run.id, second.run.id] = RunComparison(
            **fields_of(test),
            **copied,
            run=second.run,
            paired=pairing == "full",
            pairing=pairing,
            standard_error=test.deviation,
            detectable=None,
            resamples=own.resamples if own else 0,
            classes=Rows(_borne_out(row, pair, _of_class(row)) for row in (own.classes if own else ())),
            slices=Rows(_borne_out(row, pair, value_in(row, metric)) for row in (own.slices if own else ())),
            confusions=own.confusions if own else Rows(),
            examples=Rows(),
            whole=Whole(first.value, second.value, gap_of((first.value, second.value))),
        )
    return found
