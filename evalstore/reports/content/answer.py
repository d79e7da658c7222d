"""A report's findings in plain words: which run or group leads, whether that is real, and where it is weak."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from evalstore.compare.results import ClassDifference, RunComparison, SliceDifference
from evalstore.diagnose.results import Slices
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, merit
from evalstore.reports.content.pairs import PairTests
from evalstore.reports.results import Entry
from evalstore.stats.inference import ALPHA
from evalstore.stats.results import Difference
from evalstore.text.wording import amount, listing, number, p_clause, plural, quoted, signed

D = TypeVar("D", ClassDifference, SliceDifference)


def _slice_name(by: str, value: str) -> str:
    return f"{by} = {quoted(value)}"


def _stated(spec: MetricSpec, value: float | None) -> str:
    """An equals sign goes between the value and a title that ends in a label or a number."""
    return f"{spec.title}{' =' if spec.scope == 'class' or spec.k else ''} {number(value)}"


def _worst(rows: Iterable[D], picked_from: int) -> D | None:
    """Of the rows that are significantly worse, the one that changed most.

    Among many healthy runs, some run has such a row by chance. So p is also corrected for the runs `picked_from`.
    """
    worse = (row for row in rows if row.verdict == "worse" and (row.p_adjusted or 0) * picked_from <= ALPHA)
    return max(worse, key=lambda row: abs(row.delta or 0), default=None)


def explained_by_classes(spec: MetricSpec) -> bool:
    """No other class can be to blame for a metric of one class, and none for a cost."""
    return not spec.of_one_class and spec.measure is None


def tested_parts(item: RunComparison, spec: MetricSpec) -> str:
    has_classes = explained_by_classes(spec) and len(item.classes) > 1
    return " or ".join(["class"] * has_classes + ["slice"] * bool(item.slices))


def _worse_parts(item: RunComparison, spec: MetricSpec, picked_from: int = 1) -> str:
    """The slice and the class that got significantly worse by the most. Neither may hide the other."""
    parts = []
    if part := _worst(item.slices, picked_from):
        change = f"{spec.title} goes from {number(part.baseline_value)} to {number(part.run_value)}"
        parts.append(f"the slice {_slice_name(part.by, part.value)}, whose {change}")
    if explained_by_classes(spec) and len(item.classes) > 1 and (row := _worst(item.classes, picked_from)):
        change = f"{PER_CLASS[row.metric].title} goes from {number(row.baseline_value)} to {number(row.value)}"
        parts.append(f"class {quoted(row.label)}, whose {change}")
    return ", and in ".join(parts)


def _lone_class(entry: Entry, spec: MetricSpec) -> Iterator[str]:
    classes = [row for row in entry.metrics.classes if row.support and row.tp is not None]
    if own := next((row for row in classes if row.label == entry.focus), None):
        yield (
            f"It finds {amount(own.tp)} of the {amount(own.support)} that are {quoted(own.label)}, with "
            f"{plural(own.fp, 'false positive')}."
        )
    elif explained_by_classes(spec) and len(classes) > 1:
        metric = PER_CLASS[spec.class_metric]
        weakest = min(classes, key=lambda row: merit(metric, row.get(metric.name)))
        value = number(weakest.get(metric.name))
        yield f"Its weakest class is {quoted(weakest.label)}, whose {metric.title} is {value}."


def _lone(entry: Entry, spec: MetricSpec, unit: str) -> Iterator[str]:
    band = entry.metrics.intervals.get(spec.name)
    interval = f" (95% interval {number(band[0])} to {number(band[1])})" if band else ""
    size = f", {entry.run.rests_on}" if entry.run.estimated else f" on {plural(entry.run.examples, unit)}"
    yield f"{entry.name} scores {number(entry.value)} {spec.title}{interval}{size}."
    yield from _lone_class(entry, spec)
    slices = [part for part in entry.metrics.slices if not part.small and part.metrics.get(spec.name) is not None]
    if len(slices) > 1:
        part = min(slices, key=lambda part: merit(spec.metric, part.metrics[spec.name]))
        yield f"Its weakest slice is {_slice_name(part.by, part.value)}, at {number(part.metrics[spec.name])}."


def _lead(leader: str, second: str, value: str, gap: Difference, spec: MetricSpec, pairing: str) -> str:
    """`gap` is the second's value minus the leader's, on the examples or folds that they share."""
    shared = " on the data that both were scored on"
    if abs(gap.delta or 0) < 1e-12:
        if pairing == "shared":
            return f"{leader} leads with {value}, but ties with {second}{shared}."
        return f"{leader} and {second} tie for the lead, with {value}."
    if not spec.is_worse(gap.delta or 0):
        how = "significantly ahead" if gap.verdict == "better" else "ahead"
        return f"{leader} leads with {value}, but {second} is {how}{shared}."
    lead = f"{leader} leads with {value}, {number(abs(gap.delta or 0))} ahead of {second}"
    lead += shared if pairing == "shared" else ""
    if gap.p_adjusted is None:
        return f"{lead}, but that gap can't be tested."
    if gap.verdict == "inconclusive":
        return f"{lead}, but that gap could be noise ({p_clause(gap.p_adjusted)})."
    if pairing == "none":
        doubt = "their examples could not be matched, so the gap may come from the data"
        return f"{lead} ({p_clause(gap.p_adjusted)}), but {doubt}."
    return f"{lead}, and the gap is real ({p_clause(gap.p_adjusted)})."


def _about_rivals(rivals: Sequence[tuple[str, Difference]], noun: str, beaten: Container[str] = ()) -> Iterator[str]:
    """What `_lead` has not said. A rival that another has `beaten` is not called a match for the leader."""
    if ahead := [name for name, gap in rivals[1:] if gap.verdict == "better"]:
        yield f"On the data that they share, it is significantly behind {listing(ahead)}."
    tied = [
        name
        for name, gap in rivals
        if gap.verdict == "inconclusive" and gap.p_adjusted is not None and name not in beaten
    ]
    if tied and tied != [rivals[0][0]]:
        yield f"{listing(tied)} can't be told apart from it."
    elif len(rivals) > 1 and all(gap.verdict == "worse" for _, gap in rivals):
        yield f"Every other {noun} is significantly behind it."


def _leader_against_baseline(entries: Sequence[Entry], baseline: Entry, spec: MetricSpec) -> Iterator[str]:
    leader, second = entries[:2]
    item = leader.against_baseline
    if item is None:
        yield f"{baseline.name} is also the baseline."
        return
    if baseline is not second and item.delta:
        # In words, since a fall is a gain where lower is better.
        gain = f"{number(abs(item.delta))} {'behind' if spec.is_worse(item.delta) else 'ahead of'}"
        how = "but that gap could be noise" if item.verdict == "inconclusive" else "and that gap is significant"
        yield f"{leader.name} is {gain} the baseline, {baseline.name}, {how}."
    than = baseline.name if baseline is second else "the baseline"
    if parts := _worse_parts(item, spec):
        yield f"{leader.name} is worse than {than} in {parts}."
    elif tested := tested_parts(item, spec):
        yield f"{leader.name} is not significantly worse than {than} in any {tested}."


def _regressions(entries: Sequence[Entry], baseline: Entry, tests: PairTests, spec: MetricSpec) -> Iterator[str]:
    leader, second = entries[:2]
    others = [(entry, item) for entry in entries[1:] if (item := entry.against_baseline)]
    if worse := [(entry, item) for entry, item in others if item.verdict == "worse"]:
        entry, item = worse[-1]
        parts = _worse_parts(item, spec)
        if len(entries) > 2:
            where = f", above all in {parts}" if parts else ""
            yield f"The worst regression from the baseline is {entry.name} ({signed(item.delta)}){where}."
        elif parts:
            yield f"{entry.name} loses most in {parts}."
    if (
        second is not baseline
        and (item := tests.get((second.run.id, leader.run.id)))
        and (parts := _worse_parts(item, spec))
    ):
        yield f"{leader.name} is worse than {second.name} in {parts}."
    held = [
        (entry.name, parts)
        for entry, item in others
        if item.verdict != "worse" and (parts := _worse_parts(item, spec, len(others)))
    ]
    if held:
        more = f" A slice or class is worse in {listing(name for name, _ in held[1:])} too." if held[1:] else ""
        yield f"{held[0][0]} is not shown to be worse than the baseline overall, but it is worse in {held[0][1]}.{more}"


def _by_gap_alone(entries: Sequence[Entry], spec: MetricSpec) -> Iterator[str]:
    """Where the labels can't tell the runs' own values, they may still tell the gap."""
    leader, gap = entries[0], entries[1].against_leader if entries[1:] else None
    if gap is None or gap.delta is None:
        band = leader.metrics.intervals.get(spec.name)
        bounds = f": it is from {number(band[0])} to {number(band[1])}" if band else ""
        yield f"The labels so far can't tell the {spec.title} of {listing(it.name for it in entries)}{bounds}."
        return
    how = "but that gap could be noise" if gap.verdict == "inconclusive" else "and the gap is real"
    yield (
        f"{leader.name} is {number(abs(gap.delta))} ahead of {entries[1].name} in {spec.title}, {how} "
        f"({p_clause(gap.p_adjusted)})."
    )
    yield f"The labels can't tell either run's own {spec.title}."


def about_runs(
    entries: Sequence[Entry], baseline: Entry, tests: PairTests, spec: MetricSpec, unit: str
) -> Iterator[str]:
    """`entries` are best first. The first sentence is the answer."""
    leader = entries[0]
    if leader.value is None and leader.run.estimated:
        yield from _by_gap_alone(entries, spec)
        return
    if leader.value is None:
        names = listing(entry.name for entry in entries)
        yield f"{spec.title} is undefined for {names}. Choose another metric with --metric."
        return
    rivals = [(entry, item) for entry in entries[1:] if (item := entry.against_leader) and item.delta is not None]
    if not rivals:
        yield from _lone(leader, spec, unit)
        return
    second, gap = rivals[0]
    yield _lead(leader.name, second.name, _stated(spec, leader.value), gap, spec, gap.pairing)
    beaten = {entry.name for entry in entries if entry.beaten_by}
    yield from _about_rivals([(entry.name, item) for entry, item in rivals], "run", beaten)
    if gap.verdict == "inconclusive" and gap.detectable:
        yield f"This test set would reliably show a gap of about {number(gap.detectable)} or more."
    if any(item.pairing == "none" for _, item in rivals[1:]):
        yield "These runs were not all matched on one test set, so a gap may come from the data."
    yield from _leader_against_baseline(entries, baseline, spec)
    yield from _regressions(entries, baseline, tests, spec)


def about_groups(entries: Sequence[Entry], best_run: Entry, spec: MetricSpec) -> Iterator[str]:
    """`entries` are groups, best first, and the first has a mean."""
    leader, group = entries[0], entries[0].group
    assert group is not None
    folds = len({member.fold for member in group.members} - {None})
    over = plural(folds, "fold") if folds else ""
    over = over if folds == group.runs else " on ".join(filter(None, (plural(group.runs, "run"), over)))
    value = f"{'an average' if spec.measure else 'a mean'} {spec.title} of {number(leader.value)} over {over}"
    rivals = [(entry, gap) for entry in entries[1:] if (gap := entry.against_leader) and gap.delta is not None]
    if not rivals:
        interval = "" if group.low is None else f" (95% interval {number(group.low)} to {number(group.high)})"
        yield f"{leader.name} has {value}{interval}."
        return
    second, gap = rivals[0]
    yield _lead(leader.name, second.name, value, gap, spec, gap.pairing)
    yield from _about_rivals([(entry.name, gap) for entry, gap in rivals], "group")
    if single := [it.name for it in entries if it.group and it.group.runs == 1 and it.group.low is None]:
        yield f"A group needs two runs to be tested, and {listing(single)} {'each have' if single[1:] else 'has'} one."
    home = next((it for it in entries if any(member.run == best_run.run for member in it.members)), leader)
    if home is not leader:
        yield (
            f"The best single run, {best_run.name} at {number(best_run.value)}, belongs to {home.name}, whose mean "
            f"is {number(home.value)}."
        )


def about_pair(baseline: str, run: str, item: RunComparison, spec: MetricSpec, pairs: int) -> Iterator[str]:
    """The verdict on one of a report's `pairs` pairs, and then what qualifies it."""
    if item.delta is None:
        why = (
            f"{spec.title} is undefined for at least one of them"
            if item.low is None
            else "their labels can't tell the gap"
        )
        yield f"{run} and {baseline} can't be compared: {why}."
        return
    values = f"{spec.title} is {number(item.value)} against {number(item.baseline_value)}"
    values = f"{spec.title} differs by {signed(item.delta)}" if item.value is None else values
    if item.verdict == "inconclusive":
        yield f"{run} can't be told apart from {baseline}: {values}."
        if item.p_value is not None and item.p_value < ALPHA:
            yield (
                f"Tested alone the gap would be significant ({p_clause(item.p_value)}), but among {pairs:,} pairs "
                "one as large could be chance."
            )
    else:
        yield f"{run} is {item.verdict} than {baseline}: {values}."
    if parts := _worse_parts(item, spec):
        yield f"It loses most in {parts}." if item.verdict == "worse" else f"It is worse in {parts}."
    if item.pairing == "shared":
        yield (
            "The values and tests of this pair cover the examples that both runs have with the same truth. A run's "
            "own counts, confusions and curves cover all of its examples."
        )
    elif item.pairing == "none":
        yield "Their examples could not be matched, so the test is unpaired and the gap may come from the data."


def about_discoveries(
    searches: Sequence[Slices], entries: Mapping[int, Entry], spec: MetricSpec, unit: str, *, grouped: bool
) -> list[str]:
    """The first finding. A declared slice is passed over, since the sentences about runs cover those."""
    for search in searches:
        declared = {part.by for part in entries[search.run.id].metrics.slices if not grouped}
        for found in [it for it in search.slices if len(it.where) > 1 or declared.isdisjoint(it.where)][:1]:
            where = " and ".join(_slice_name(*condition) for condition in found.where.items())
            start = f"A search found that where {where} ({plural(found.examples, unit)}), {entries[search.run.id].name}"
            if search.baseline is None:
                return [f"{start} has {_stated(spec, found.value)}, against {number(found.like_rest)} elsewhere."]
            before = f"{number(found.baseline_value)} for {entries[search.baseline.id].name}"
            return [f"{start} has {_stated(spec, found.value)}, against {before}."]
    return []
