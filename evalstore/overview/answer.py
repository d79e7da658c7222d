"""A report's findings in plain words: which run leads, whether that is real, and what to be careful of."""

from collections.abc import Sequence

from evalstore.metrics.names import MetricSpec
from evalstore.results.compare import RunComparison
from evalstore.results.report import Entry
from evalstore.results.runs import Run
from evalstore.text.wording import amount, listing, number, p_clause, plural, quoted, quoted_listing, signed

# Accuracy hides a class whose recall is under the first and is more than the second below it.
_FAILING_RECALL, _HIDDEN_BY = 0.5, 0.25
# A run barely beats the majority guess if it removes less than this share of that guess's mistakes.
_BARELY = 0.1


def _single(entry: Entry, spec: MetricSpec, unit: str) -> list[str]:
    band = entry.metrics.intervals.get(spec.name)
    interval = f" (95% interval {number(band[0])} to {number(band[1])})" if band else ""
    found = [
        f"{entry.name} scores {number(entry.value)} {spec.name}{interval} on "
        f"{plural(entry.metrics.run.examples, unit)}."
    ]
    classes = [row for row in entry.metrics.classes if row.support]
    if len(classes) > 1:
        weakest = min(classes, key=lambda row: row.f1)
        found.append(f"Its weakest class is {quoted(weakest.label)}, with an F1 of {number(weakest.f1)}.")
    return found


def _worst_part(item: RunComparison, spec: MetricSpec) -> str | None:
    """The class or slice that got significantly worse by the most."""
    parts = [
        (abs(row.delta or 0), f"class {quoted(row.label)}, whose {row.metric}", row.baseline_value, row.value)
        for row in item.classes
        if row.verdict == "worse" and len(item.classes) > 1
    ]
    parts += [
        (
            abs(row.delta or 0),
            f"the slice {row.by} = {quoted(row.value)}, whose {spec.name}",
            row.baseline_value,
            row.run_value,
        )
        for row in item.slices
        if row.verdict == "worse"
    ]
    if not parts:
        return None
    _, what, before, after = max(parts, key=lambda part: part[0])
    return f"{what} goes from {number(before)} to {number(after)}"


def _regression(entries: Sequence[Entry], baseline: Entry, spec: MetricSpec) -> str:
    leader = entries[0]
    if leader.against_baseline is not None:
        gain = f"{leader.name} is {signed(leader.against_baseline.delta)} from the baseline, {baseline.name}"
        if part := _worst_part(leader.against_baseline, spec):
            return f"{gain}; its worst regression is {part}."
        has_parts = len(leader.against_baseline.classes) > 1 or leader.against_baseline.slices
        return f"{gain}, and no class or slice is significantly worse." if has_parts else f"{gain}."
    worse = [(entry, item) for entry in entries if (item := entry.against_baseline) and item.verdict == "worse"]
    if not worse:
        return f"{baseline.name} is also the baseline, and no run is significantly worse than it."
    entry, item = worse[-1]
    part = _worst_part(item, spec)
    if len(entries) == 2 and not part:
        return f"{baseline.name} is also the baseline."
    return (
        f"{baseline.name} is also the baseline. The worst regression from it is {entry.name} ({signed(item.delta)})"
        + (f", above all in {part}." if part else ".")
    )


def sentences(entries: Sequence[Entry], baseline: Run, spec: MetricSpec, unit: str) -> list[str]:
    """`entries` are best first. The first sentence is the answer."""
    leader, name = entries[0], spec.name
    if leader.value is None:
        return [
            f"{name} is undefined for {listing(entry.name for entry in entries)}. Choose another metric with --metric."
        ]
    rivals = [(entry, item) for entry in entries[1:] if (item := entry.against_leader) and item.delta is not None]
    if not rivals:
        return _single(leader, spec, unit)
    (second, gap), tied = rivals[0], [(entry, item) for entry, item in rivals if item.verdict == "inconclusive"]
    lead = (
        f"{leader.name} leads with {name} {number(leader.value)}, {number(abs(gap.delta or 0))} ahead of {second.name}"
    )
    if abs(gap.delta or 0) < 1e-12:
        found = [f"{leader.name} and {second.name} tie for the lead, with {name} {number(leader.value)}."]
    elif gap.verdict == "inconclusive":
        found = [f"{lead}, but that gap could be noise ({p_clause(gap.p_adjusted)})."]
    else:
        found = [f"{lead}, and the gap is real ({p_clause(gap.p_adjusted)})."]
    if tied:
        limit = tied[0][1].detectable
        power = f" This test set would reliably show a gap of about {number(limit)} or more." if limit else ""
        found.append(f"{listing(entry.name for entry, _ in tied)} can't be told apart from it.{power}")
    elif len(rivals) > 1:
        found.append("Every other run is significantly behind it.")
    if not all(item.paired for _, item in rivals):
        found.append("These runs were not all matched on one test set, so a gap may come from the data.")
    return [
        *found,
        _regression(entries, next(entry for entry in entries if entry.metrics.run.id == baseline.id), spec),
    ]


def _hidden_classes(entry: Entry) -> str | None:
    accuracy = entry.metrics.metrics.get("accuracy") or 0
    failing = [
        row for row in entry.metrics.classes if row.support and row.recall < min(_FAILING_RECALL, accuracy - _HIDDEN_BY)
    ]
    if not failing:
        return None
    worst = min(failing, key=lambda row: (row.recall, -row.support))
    more = (
        f" {plural(len(failing) - 1, 'more class')} {'is' if len(failing) == 2 else 'are'} far behind too."
        if len(failing) > 1
        else ""
    )
    return (
        f"Accuracy hides a failing class in {entry.name}: it is {number(accuracy)}, but the recall of "
        f"{quoted(worst.label)} is {number(worst.recall)} (support {amount(worst.support)}).{more}"
    )


def _near_majority(entry: Entry) -> str | None:
    accuracy, majority = (entry.metrics.metrics.get(name) for name in ("accuracy", "majority_accuracy"))
    if accuracy is None or majority is None or accuracy - majority > _BARELY * (1 - majority):
        return None
    how = "barely beats" if accuracy > majority + 1e-12 else "does no better than"
    return (
        f"{entry.name} {how} always guessing the largest class: its accuracy is {number(accuracy)}, against "
        f"the majority guess's {number(majority)}."
    )


def _strays(entry: Entry) -> str | None:
    labels = [row.label for row in entry.metrics.classes if row.fp and not row.support]
    if not labels:
        return None
    return (
        f"{entry.name} predicts labels that the truth lacks: {quoted_listing(labels)}. They count as mistakes, "
        "but not as classes in macro averages."
    )


def cautions(entries: Sequence[Entry]) -> list[str]:
    found = []
    unpaired = [entry for entry in entries if entry.against_baseline and not entry.against_baseline.paired]
    if differing := [
        entry.name for entry in unpaired if entry.against_baseline and entry.against_baseline.shared is not None
    ]:
        found.append(
            f"The runs were scored on different test sets: the baseline's is not that of {listing(differing)}."
        )
    for check in (_near_majority, _hidden_classes, _strays):
        flagged = [(entry.name, text) for entry in entries if (text := check(entry))]
        if flagged:
            others = listing(name for name, _ in flagged[1:])
            found.append(flagged[0][1] + (f" The same goes for {others}." if others else ""))
    return found + [f"{entry.name}: {warning}" for entry in entries for warning in entry.metrics.run.warnings]
