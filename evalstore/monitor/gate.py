"""The regression gate: plain limits, and a test against a baseline that holds false alarms to one rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalstore.compare import contrast
from evalstore.compare.contrast import Contrast
from evalstore.compare.members import hidden_runs
from evalstore.compare.notes import averaging_notes, pairing_notes
from evalstore.compare.shared import shared_values
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import Costs, MetricSpec
from evalstore.monitor import baselines
from evalstore.monitor.log import Log, read_log, write_check
from evalstore.monitor.regression import judge
from evalstore.options.monitor import GateRules
from evalstore.results.base import Rows
from evalstore.results.monitor import Acceptance, Check, Rule, RuleKind
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import read_costs, require_use
from evalstore.scoring.datasets import resolve_metric, same_task
from evalstore.text.notes import Note
from evalstore.text.wording import day, number, signed

# A value that meets its limit but for the rounding of floats meets it.
_SLACK = 1e-12


def record(database: Database, session: Session, result: Check, rules: GateRules) -> Check:
    if not result.run.examples:
        return result
    if not database.is_writable():
        unrecorded = Note("not_recorded", f"{database.path} is read-only, so this outcome was not recorded.")
        return replace(result, notes=(*result.notes, unrecorded))
    with database.writing(session):
        write_check(session, result, rules)
    return result


def _limit(flag: str, spec: MetricSpec, bound: float, value: float | None, before: float | None, baseline: str) -> Rule:
    name = spec.name
    rule = (
        f"{name} " + {"min": f">= {bound:g}", "max": f"<= {bound:g}", "max-drop": f"worsens by at most {bound:g}"}[flag]
    )
    kind: RuleKind = "baseline" if flag == "max-drop" else "limit"
    if value is None:
        return Rule(rule, False, f"{name} is undefined, and an undefined value passes no limit.", kind)
    if flag != "max-drop":
        short = bound - value if flag == "min" else value - bound
        side, what = ("under", "minimum") if flag == "min" else ("over", "maximum")
        if short > _SLACK:
            return Rule(
                rule,
                False,
                f"{name} is {number(value)}, which is {number(short)} {side} the {what} of {bound:g}.",
                kind,
            )
        return Rule(rule, True, f"{name} is {number(value)}.", kind)
    if before is None:
        return Rule(rule, False, f"{name} is undefined in {baseline}, and an undefined value passes no limit.")
    moved = f"{name} went from {number(before)} in {baseline} to {number(value)} ({signed(value - before)})"
    passed = not spec.is_worse(value - before) or abs(value - before) <= bound + _SLACK
    return Rule(rule, passed, f"{moved}." if passed else f"{moved}, and may worsen by at most {bound:g}.")


def _acceptance(run: StoredRun, baseline: StoredRun, log: Log, lenient: bool) -> Acceptance | None:
    """An acceptance covers the run's own past and what it had been checked against, but no new rival."""
    found = log.accepted.get(run.id)
    if found is None or not (found.explicit or lenient):
        return None
    known = {entry.baseline_id for entry in log.by_run[run.id] if entry.checked_at <= found.accepted_at}
    is_own = (baseline.run.experiment, baseline.run.name) == (run.run.experiment, run.run.name)
    return found if lenient or is_own or baseline.id in known else None


@dataclass(frozen=True)
class PreparedCheck:
    """A check whose cells have been read, and that needs the store no longer."""

    run: StoredRun
    rules: GateRules
    limits: Sequence[Rule]
    tested: tuple[Contrast, MetricSpec] | None = None
    notes: Sequence[Note] = ()
    acceptance: Acceptance | None = None

    def _forgiven(self, rule: Rule) -> Rule:
        if rule.passed or rule.kind == "limit" or self.acceptance is None:
            return rule
        why = f"This was accepted on {day(self.acceptance.accepted_at)}: {self.acceptance.note}"
        return Rule(rule.rule, True, f"{rule.reason} {why}", "accepted")

    def finish(self, session: Session) -> Check:
        judged = judge(session, *self.tested, self.rules) if self.tested else ()
        results = [self._forgiven(rule) for rule in (*judged, *self.limits)]
        results = results or [Rule("baseline", True, " ".join(self.notes), "skipped")]
        baseline = self.tested[0].runs[0].run if self.tested else None
        return Check(all(rule.passed for rule in results), Rows(results), self.run.run, baseline, tuple(self.notes))


def _limits(
    session: Session, runs: Sequence[StoredRun], series: Sequence[StoredRun], rules: GateRules, costs: Costs | None
) -> tuple[list[Rule], list[MetricSpec]]:
    """`runs` are the baseline, if there is one, and the run."""
    run = runs[-1]
    # A class that has vanished from the series is undefined, and fails. One that it never had is a slip.
    limits = [
        (
            flag,
            resolve_metric(
                session, runs if flag == "max-drop" else [run], name, classes_of=[*series, *runs], costs=costs
            ),
            bound,
        )
        for flag, name, bound in rules.limits
    ]
    specs = list({spec.name: spec for _, spec, _ in limits}.values())
    values: Mapping[int, Mapping[str, float | None]] = (
        metric_values.whole_runs(session, runs, specs, ACROSS_RUNS) if limits else {}
    )
    # A drop is the model's only on the examples that both runs have. A plain limit is about the whole run.
    drops = [spec for flag, spec, _ in limits if flag == "max-drop" and runs[0].run.test_set != run.run.test_set]
    pairing, shared = shared_values(session, (runs[0], run), drops) if drops else (None, {})
    results = []
    for flag, spec, bound in limits:
        before, value = values[runs[0].id][spec.name], values[run.id][spec.name]
        if flag != "max-drop":
            results.append(_limit(flag, spec, bound, value, None, ""))
        elif spec.name in shared:
            before, value = shared[spec.name]
            rule = _limit(flag, spec, bound, value, before, str(runs[0]))
            part = "classes" if pairing and pairing.left_out else "examples"
            results.append(replace(rule, reason=f"On the shared {part}, {rule.reason}"))
        elif len(runs) > 1:
            results.append(_limit(flag, spec, bound, value, before, str(runs[0])))
    return results, specs


def _before(run: StoredRun, series: Sequence[StoredRun]) -> list[StoredRun]:
    place = (run.run.evaluated_at, run.id)
    return [other for other in series if other.run.examples and (other.run.evaluated_at, other.id) < place]


def with_baseline(
    session: Session, run: StoredRun, rules: GateRules, *, lenient: bool = False
) -> list[tuple[StoredRun, StoredRun]]:
    """The baseline and the run that a check would test, if it has a baseline."""
    series = catalog.series_of(session, run.run)
    baseline, _ = baselines.choose(
        session, run, _before(run, series), read_log(session, series), rules, lenient=lenient
    )
    return [(baseline, run)] if baseline else []


def gather(session: Session, run: StoredRun, rules: GateRules, *, lenient: bool = False) -> PreparedCheck:
    if not run.run.examples:
        waiting = Rule("truth", False, f"{run} has no truth yet, so it can't pass. Nothing was recorded.", "skipped")
        return PreparedCheck(run, rules, [waiting])
    series = catalog.series_of(session, run.run)
    log = read_log(session, series)
    baseline, notes = baselines.choose(session, run, _before(run, series), log, rules, lenient=lenient)
    runs = [baseline, run] if baseline else [run]
    same_task(runs)
    notes += [] if lenient else hidden_runs(session, runs)
    costs = read_costs(session, rules.costs)
    results, specs = _limits(session, runs, series, rules, costs)
    names, tested = catalog.display_names(other.run for other in runs), None
    main = resolve_metric(session, runs, rules.metric, costs=costs)
    if baseline:
        reader = contrast.Reader(session, runs, main, ACROSS_RUNS, ["recall", "precision"])
        tested = (reader.contrast((baseline, run), common_classes=True), main)
        notes += pairing_notes([tested[0]], names)
        specs.insert(0, main)
    require_use(costs, specs)
    for spec in {spec.name: spec for spec in specs}.values():
        notes += averaging_notes(session, runs, spec, ACROSS_RUNS, names)
    acceptance = _acceptance(run, baseline, log, lenient) if baseline else None
    return PreparedCheck(run, rules, results, tested, notes, acceptance)
