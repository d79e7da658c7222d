"""The gate's test against a baseline, which holds false alarms to one rate over everything that it looks at."""

from evalstore.compare.contrast import Contrast
from evalstore.compare.significance import Tested
from evalstore.db.session import Session
from evalstore.metrics.names import MetricSpec
from evalstore.options.monitor import GateRules
from evalstore.options.shared import RESAMPLES
from evalstore.results.monitor import Rule
from evalstore.stats.inference import holm
from evalstore.text.wording import number, p_clause, plural, signed

# A drop that meets the tolerance but for the rounding of floats meets it.
_SLACK = 1e-12
_MOST_FAILURES = 50


def judge(session: Session, found: Contrast, spec: MetricSpec, rules: GateRules, seed: int = 0) -> list[Rule]:
    """One-sided tests of the metric, each class's recall and precision, and each slice, under one correction."""
    findings, against = found.test(session, RESAMPLES, seed), str(found.runs[0])
    # Each test has its family, its name, and whether a higher value is better.
    tests: list[tuple[str, str, bool, Tested]] = [
        (spec.name, spec.name, spec.metric.higher_is_better, findings.overall)
    ]
    for metric, rows in findings.classes.items():
        tests += [(f"each class's {metric}", f"{metric}[{row.label}]", True, test) for row, _, test in rows]
    for row, test in findings.slices:
        name = f"{spec.name} where {row.name} = {row.value or '(empty)'}"
        tests.append((f"each slice's {spec.name}", name, spec.metric.higher_is_better, test))

    drops = [(test.delta or 0.0) * (-1 if up else 1) for _, _, up, test in tests]
    one_sided = [
        None if t.p_value is None else t.p_value / 2 if drop > 0 else 1.0
        for (*_, t), drop in zip(tests, drops, strict=True)
    ]
    failed: dict[str, list[tuple[float, Rule]]] = {family: [] for family, *_ in tests}
    tolerated = dict.fromkeys(failed, 0)
    for (family, name, _, test), drop, p in zip(tests, drops, holm(one_sided), strict=True):
        if p is not None and p < rules.alpha and drop <= rules.tolerance + _SLACK:
            tolerated[family] += 1
        elif p is not None and p < rules.alpha:
            moved = (
                f"{'fell' if (test.delta or 0) < 0 else 'rose'} from {number(test.baseline_value)} to "
                f"{number(test.value)}"
            )
            reason = f"{name} {moved} against {against} ({signed(test.delta)}, corrected {p_clause(p)})."
            failed[family].append((drop, Rule(f"{name} is no worse", False, reason)))
    overall = findings.overall
    if overall.delta is None:
        reason = f"{spec.name} is undefined in {found.runs[overall.value is None]}, so it can't be shown to hold."
        failed[spec.name].append((0.0, Rule(f"{spec.name} is no worse", False, reason)))

    results = []
    # The largest drop comes first, since that is the one that summaries quote.
    for family, failures in sorted(failed.items(), key=lambda item: -max((drop for drop, _ in item[1]), default=-1)):
        failures.sort(key=lambda failure: -failure[0])
        results += [rule for _, rule in failures[:_MOST_FAILURES]]
        if len(failures) > _MOST_FAILURES:
            results.append(
                Rule(f"{family} is no worse", False, f"{len(failures) - _MOST_FAILURES:,} more are worse too.")
            )
        elif not failures:
            size = sum(1 for test in tests if test[0] == family)
            reason = f"None of {size:,} is significantly worse than in {against}."
            if family == spec.name:
                reason = (
                    f"{spec.name} went from {number(overall.baseline_value)} in {against} to {number(overall.value)}."
                )
            if tolerated[family]:
                reason = (
                    f"{plural(tolerated[family], 'real drop')} against {against}, within the tolerance of "
                    f"{rules.tolerance:g}."
                )
            results.append(Rule(f"{family} is no worse", True, reason))
    return results
