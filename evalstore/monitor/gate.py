"""The regression gate: plain limits, and a test against a baseline that holds false alarms to one rate."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC

import sqlalchemy as sa

from evalstore.compare import contrast
from evalstore.compare.comparison import averaging_notes, pairing_notes
from evalstore.compare.contrast import Contrast
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.db.sql import among, f
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.monitor.regression import judge
from evalstore.options.monitor import GateRules
from evalstore.results.base import Rows, plain
from evalstore.results.monitor import Check, GateEntry, Rule
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import resolve_metric, same_task
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import number, signed

LAST_PASS = "last-pass"
# A value that meets its limit but for the rounding of floats meets it.
_SLACK = 1e-12


def log_of(session: Session, runs: Sequence[StoredRun], settings: str | None = None) -> list[GateEntry]:
    """The recorded checks of `runs`, oldest first."""
    checks = tables.checks.c
    query = sa.select(tables.checks).where(among(checks.run_id, (run.id for run in runs))).order_by(checks.check_id)
    return [
        GateEntry(
            row.run_id,
            row.baseline_id,
            row.checked_at.replace(tzinfo=UTC),
            row.passed,
            Rows(Rule(**rule) for rule in json.loads(row.rules)),
        )
        for row in session.rows(query if settings is None else query.where(checks.settings == settings))
    ]


def standing(log: Sequence[GateEntry]) -> dict[int, GateEntry]:
    """The check that speaks for each run. Passing limits alone clears no regression, nor the reverse."""
    latest = {(entry.run_id, entry.baseline_id is None): entry for entry in log}
    return {entry.run_id: entry for entry in sorted(latest.values(), key=lambda entry: not entry.passed)}


def record(database: Database, session: Session, result: Check, rules: GateRules) -> Check:
    if not database.is_writable():
        return replace(
            result,
            notes=(
                *result.notes,
                Note("not_recorded", f"{database.path} is read-only, so this outcome was not recorded."),
            ),
        )
    with database.writing(session):
        _insert(session, result, rules)
    return result


def _insert(session: Session, result: Check, rules: GateRules) -> None:
    last = session.one(sa.select(f.max(tables.checks.c.check_id)))[0]
    session.insert_row(
        tables.checks,
        check_id=(last or 0) + 1,
        run_id=result.run.id,
        baseline_id=result.baseline.id if result.baseline else None,
        checked_at=catalog.naive(now()),
        passed=result.passed,
        settings=rules.recorded(),
        rules=json.dumps(plain(result.rules)),
    )


def _earlier(session: Session, run: StoredRun) -> list[StoredRun]:
    series = catalog.series_of(session, run.run)
    return series[: [other.id for other in series].index(run.id)]


def _baseline(session: Session, run: StoredRun, rules: GateRules, lenient: bool) -> tuple[StoredRun | None, list[Note]]:
    """The run to test against, or None with the reason. `lenient` passes over what would otherwise be an error."""
    if rules.baseline is None:
        return None, []
    # A batch checks older runs too, and each one's NAME~1 is the run before it.
    if lenient and (back := re.fullmatch(rf"{re.escape(run.run.name)}~(\d+)", str(rules.baseline))) and int(back[1]):
        if len(earlier := _earlier(session, run)) < int(back[1]):
            return None, [
                Note("no_baseline", f"{run} has too few runs before it, so it was not tested against a baseline.")
            ]
        return earlier[-int(back[1])], []
    if rules.baseline != LAST_PASS:
        try:
            found = catalog.find_run(session, rules.baseline, run.run.experiment)
        except EvalstoreError:
            found = catalog.find_run(session, rules.baseline)
        if found.id != run.id:
            return found, []
        if lenient:
            return None, [Note("no_baseline", f"{run} is its own baseline, so it was not tested against one.")]
        raise EvalstoreError(f"{run} can't be its own baseline. Name an earlier run, such as {run.run.name}~1.")

    earlier = _earlier(session, run)
    outcomes = {run_id: entry.passed for run_id, entry in standing(log_of(session, earlier)).items()}
    if passed := [other for other in earlier if outcomes.get(other.id)]:
        return passed[-1], []
    # A series has to start somewhere: limits alone can pass its first run, but not one that has unchecked forerunners.
    if lenient or (len(outcomes) == len(earlier) and any(flag != "max-drop" for flag, _, _ in rules.limits)):
        return None, [
            Note("no_baseline", f"No run before {run} has passed a check, so it was not tested against a baseline.")
        ]
    raise EvalstoreError(
        f"No run before {run} has passed a check, so there is no last-pass. Start by checking a good run with a "
        f"limit such as --min, or name the baseline, as in --baseline {run.run.name}~1."
    )


def _limit(flag: str, spec: MetricSpec, bound: float, value: float | None, before: float | None, baseline: str) -> Rule:
    name = spec.name
    rule = (
        f"{name} " + {"min": f">= {bound:g}", "max": f"<= {bound:g}", "max-drop": f"worsens by at most {bound:g}"}[flag]
    )
    if value is None:
        return Rule(rule, False, f"{name} is undefined, and an undefined value passes no limit.")
    if flag != "max-drop":
        short = bound - value if flag == "min" else value - bound
        side, what = ("under", "minimum") if flag == "min" else ("over", "maximum")
        if short > _SLACK:
            return Rule(
                rule, False, f"{name} is {number(value)}, which is {number(short)} {side} the {what} of {bound:g}."
            )
        return Rule(rule, True, f"{name} is {number(value)}.")
    if before is None:
        return Rule(rule, False, f"{name} is undefined in {baseline}, and an undefined value passes no limit.")
    moved = f"{name} went from {number(before)} in {baseline} to {number(value)} ({signed(value - before)})"
    passed = not spec.is_worse(value - before) or abs(value - before) <= bound + _SLACK
    return Rule(rule, passed, f"{moved}." if passed else f"{moved}, and may worsen by at most {bound:g}.")


@dataclass(frozen=True)
class PreparedCheck:
    """A check whose cells have been read, and that needs the store no longer."""

    run: StoredRun
    rules: GateRules
    limits: Sequence[Rule]
    tested: tuple[Contrast, MetricSpec] | None
    notes: Sequence[Note]

    def finish(self, session: Session) -> Check:
        results = [*(judge(session, *self.tested, self.rules) if self.tested else ()), *self.limits]
        results = results or [Rule("baseline", True, " ".join(self.notes))]
        baseline = self.tested[0].runs[0].run if self.tested else None
        return Check(all(rule.passed for rule in results), Rows(results), self.run.run, baseline, tuple(self.notes))


def gather(session: Session, run: StoredRun, rules: GateRules, *, lenient: bool = False) -> PreparedCheck:
    baseline, notes = _baseline(session, run, rules, lenient)
    runs = [baseline, run] if baseline else [run]
    same_task(runs)
    # A class that has vanished from the series is undefined, and fails. One that it never had is a slip.
    series = [*catalog.series_of(session, run.run), *runs] if any("[" in name for _, name, _ in rules.limits) else None
    limits = [
        (flag, resolve_metric(session, runs if flag == "max-drop" else [run], name, classes_of=series), bound)
        for flag, name, bound in rules.limits
    ]
    specs = list({spec.name: spec for _, spec, _ in limits}.values())
    values: Mapping[int, Mapping[str, float | None]] = (
        metric_values.whole_runs(session, runs, specs, ACROSS_RUNS) if limits else {}
    )
    results = [
        _limit(flag, spec, bound, values[run.id][spec.name], values[runs[0].id][spec.name], str(baseline))
        for flag, spec, bound in limits
        if baseline or flag != "max-drop"
    ]
    names, tested = catalog.display_names(other.run for other in runs), None
    main = resolve_metric(session, runs, rules.metric)
    if baseline:
        tested = (contrast.gather(session, (baseline, run), main, ACROSS_RUNS, ["recall", "precision"]), main)
        notes += pairing_notes([tested[0]], names)
        specs.insert(0, main)
    for spec in {spec.name: spec for spec in specs}.values():
        notes += averaging_notes(session, runs, spec, ACROSS_RUNS, names)
    return PreparedCheck(run, rules, results, tested, notes)
