"""The gate's test against a baseline, which holds false alarms to one rate over everything that it looks at."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evalstore.compare.contrast import Contrast, Findings
from evalstore.metrics.names import MetricSpec
from evalstore.monitor.options import GateRules
from evalstore.monitor.results import Rule
from evalstore.monitor.slice_limits import SLACK
from evalstore.stats.inference import holm
from evalstore.stats.significance import GapResult, losses, within_margin
from evalstore.text.wording import number, p_clause, plural, signed

_MOST_FAILURES = 50


class _Test(NamedTuple):
    family: str
    name: str
    higher_is_better: bool
    tested: GapResult
    # False for a class's rate beside a metric in other units, which the tolerance is in.
    is_tolerable: bool = True

    @property
    def rule(self) -> str:
        return f"{self.name} is no worse"

    @property
    def drop(self) -> float:
        return (self.tested.delta or 0.0) * (-1 if self.higher_is_better else 1)

    @property
    def one_sided(self) -> float | None:
        p_value = self.tested.p_value
        return None if p_value is None else p_value / 2 if self.drop > 0 else 1.0


def _tests(findings: Findings, spec: MetricSpec) -> list[_Test]:
    up = spec.metric.higher_is_better
    tests = [_Test(spec.name, spec.name, up, findings.overall)]
    for metric, rows in findings.classes.items():
        family = f"each class's {metric}"
        tests += [_Test(family, f"{metric}[{row.label}]", True, test, not spec.has_units) for row, _, test in rows]
    for place, test in findings.slices:
        name = f"{spec.name} where {place.name} = {place.value or '(empty)'}"
        tests.append(_Test(f"each slice's {spec.name}", name, up, test))
    return tests


def _went(found: Contrast, spec: MetricSpec, overall: GapResult) -> str:
    over = f" over {plural(found.clusters, 'cluster')}" if found.clusters else ""
    over += " on the shared classes" if found.pairing.left_out else ""
    return f"{spec.name} went from {number(overall.baseline_value)} in {found.runs[0]} to {number(overall.value)}{over}"


def _up_to(spec: MetricSpec, overall: GapResult) -> str:
    """What the interval leaves open, since a drop that is not significant may still be real."""
    loss = losses(spec.metric, overall)
    return f" It could be up to {number(loss[1])} worse (95% interval)." if loss and loss[1] > 0 else ""


def _margin_rule(found: Contrast, spec: MetricSpec, overall: GapResult, margin: float) -> Rule:
    answer, went = within_margin(spec.metric, overall, margin), _went(found, spec, overall)
    interval = f"95% interval {signed(overall.low)} to {signed(overall.high)}"
    reason = {
        "yes": f"{went}, and is shown to be at most {margin:g} worse ({interval}).",
        "no": f"{went}, and is shown to be more than {margin:g} worse ({interval}).",
    }.get(str(answer), f"{went}. This test set can't show that it is at most {margin:g} worse ({interval}).")
    return Rule(f"{spec.name} is at most {margin:g} worse", answer == "yes", reason)


def is_mended(findings: Findings, spec: MetricSpec, failures: Sequence[Rule]) -> bool:
    """Whether the intervals show that at least half of each of these earlier drops has been made up."""
    most: dict[str, float] = {}
    for test in _tests(findings, spec):
        if test.tested.low is not None and test.tested.high is not None:
            most[test.rule] = -test.tested.low if test.higher_is_better else test.tested.high
    drops = [(rule.rule, rule.drop) for rule in failures if rule.drop is not None]
    return bool(drops) and all(most.get(rule, math.inf) < drop / 2 for rule, drop in drops)


def judge(found: Contrast, findings: Findings, spec: MetricSpec, rules: GateRules) -> list[Rule]:
    """One-sided tests of the metric, each class's recall and precision, and each slice, under one correction."""
    against = str(found.runs[0])
    overall, tests = findings.overall, _tests(findings, spec)
    tolerance, allowance = (rules.tolerance, "tolerance") if rules.margin is None else (rules.margin, "margin")
    results = []
    if rules.margin is not None and overall.delta is not None:
        results.append(_margin_rule(found, spec, overall, rules.margin))
        del tests[0]

    failed: dict[str, list[tuple[float, Rule]]] = {test.family: [] for test in tests}
    tolerated = dict.fromkeys(failed, 0)
    for test, p in zip(tests, holm([test.one_sided for test in tests]), strict=True):
        if p is not None and p < rules.alpha and test.is_tolerable and test.drop <= tolerance + SLACK:
            tolerated[test.family] += 1
        elif p is not None and p < rules.alpha:
            delta, before, after = test.tested.delta or 0, test.tested.baseline_value, test.tested.value
            moved = f"{'fell' if delta < 0 else 'rose'} from {number(before)} to {number(after)}"
            reason = f"{test.name} {moved} against {against} ({signed(delta)}, corrected {p_clause(p)})."
            failed[test.family].append((test.drop, Rule(test.rule, False, reason, drop=test.drop)))
    if overall.delta is None and overall.low is not None:
        reason = (
            f"The labels can't tell the change in {spec.name}: it may be from {signed(overall.low)} to "
            f"{signed(overall.high)}."
        )
        failed[spec.name].append((0.0, Rule(f"{spec.name} is no worse", False, reason, "undecided")))
    elif overall.delta is None:
        reason = f"{spec.name} is undefined in {found.runs[overall.value is None]}, so it can't be shown to hold."
        failed[spec.name].append((0.0, Rule(f"{spec.name} is no worse", False, reason)))

    # The largest drop comes first, since that is the one that summaries quote.
    for family, failures in sorted(failed.items(), key=lambda item: -max((drop for drop, _ in item[1]), default=-1)):
        failures.sort(key=lambda failure: -failure[0])
        results += [rule for _, rule in failures[:_MOST_FAILURES]]
        if len(failures) > _MOST_FAILURES:
            more = f"{len(failures) - _MOST_FAILURES:,} more are worse too."
            results.append(Rule(f"{family} is no worse", False, more))
        if failures:
            continue
        within = f"within the {allowance} of {tolerance:g} as measured"
        if family == spec.name:
            how = f"a significant drop, but {within}" if tolerated[family] else "which is no significant drop"
            reason = f"{_went(found, spec, overall)}, {how}.{_up_to(spec, overall)}"
        elif tolerated[family]:
            reason = f"{plural(tolerated[family], 'significant drop')} against {against}, {within}."
        else:
            size = sum(test.family == family for test in tests)
            reason = f"None of {size:,} is significantly worse than in {against}."
        # Only a margin can show that a run is no more than so much worse.
        is_lenient = tolerance and any(test.is_tolerable for test in tests if test.family == family)
        claim = f"is not shown to be over {tolerance:g} worse" if is_lenient else "is no worse"
        results.append(Rule(f"{family} {claim}", True, reason, "tolerated" if tolerated[family] else "baseline"))
    return sorted(results, key=lambda rule: rule.passed)
