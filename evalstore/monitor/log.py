"""What the store records of checks and acceptances, and whether a run has passed by that record."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among, f
from evalstore.options.monitor import GateRules
from evalstore.results.base import Rows, plain
from evalstore.results.monitor import Acceptance, Check, GateEntry, Rule
from evalstore.results.runs import Run
from evalstore.text.times import now
from evalstore.text.wording import day


@dataclass(frozen=True)
class Outcome:
    """Where a run stands by its latest checks. `failures` leaves out those that were accepted."""

    checks: Sequence[GateEntry]
    failures: Sequence[Rule]
    acceptance: Acceptance | None

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def regressed(self) -> bool:
        return any(rule.kind != "limit" for rule in self.failures)

    @property
    def against_baseline(self) -> GateEntry | None:
        return next((entry for entry in self.checks if entry.baseline_id is not None), None)

    @property
    def is_tested(self) -> bool:
        """False for a series' first run, which passes for want of a baseline."""
        return any(rule.kind != "skipped" for entry in self.checks for rule in entry.rules)


def allowance(entry: GateEntry) -> float:
    """The size of drop that a check let pass."""
    settings = json.loads(entry.settings)
    return float(settings.get("margin") or settings["tolerance"])


def fingerprints(run: Run, baseline: Run | None) -> str:
    return " ".join(each.test_set for each in (run, baseline) if each)


def _rule(stored: Mapping[str, Any]) -> Rule:
    if "kind" in stored:
        return Rule(**stored)
    # Format 0001 recorded no kinds, but its wording is fixed.
    if re.search(r" [<>]= \S+$", stored["rule"]):
        return Rule(**stored, kind="limit")
    if stored["rule"] == "baseline":
        return Rule(**stored, kind="skipped")
    return Rule(**stored, kind="tolerated" if ", within the tolerance of " in stored["reason"] else "baseline")


def _standing(checks: Sequence[GateEntry]) -> list[GateEntry]:
    """The checks of one run that still speak. Passing limits alone clears no regression, nor the reverse."""
    standing: list[GateEntry] = []
    for entry in checks:
        has_limits = any(rule.kind == "limit" for rule in entry.rules)
        standing = [
            earlier
            for earlier in standing
            if earlier.settings != entry.settings
            and (entry.baseline_id is None if earlier.baseline_id is not None else not has_limits)
        ]
        standing.append(entry)
    return standing


def _by_tolerance(checks: Sequence[GateEntry]) -> list[Acceptance]:
    """Checking with a wider tolerance, so that a drop passes, is a decision to accept that drop."""
    found, usual, failed_under = [], 0.0, dict[int, float]()
    for entry in (entry for entry in checks if entry.baseline_id is not None):
        allowed, rules = allowance(entry), [rule for rule in entry.rules if rule.kind != "limit"]
        forgave = allowed > usual and any(rule.kind == "tolerated" for rule in rules)
        if not all(rule.passed for rule in rules):
            failed_under[entry.run_id] = allowed
        elif allowed > failed_under.pop(entry.run_id, allowed) or forgave:
            note = f"Checked with a tolerance of {allowed:g}."
            found.append(Acceptance(entry.run_id, entry.checked_at, note, explicit=False))
        usual = allowed
    return found


class Log:
    """The checks and acceptances of one series, each oldest first."""

    def __init__(self, checks: Sequence[GateEntry], accepted: Sequence[Acceptance]) -> None:
        self.checks = checks
        self.acceptances = sorted([*accepted, *_by_tolerance(checks)], key=lambda found: found.accepted_at)
        self.by_run: defaultdict[int, list[GateEntry]] = defaultdict(list)
        for entry in checks:
            self.by_run[entry.run_id].append(entry)
        # Someone's own note says more than a tolerance does.
        self.accepted = {found.run_id: found for found in sorted(self.acceptances, key=lambda found: found.explicit)}
        self.outcomes = {run_id: self._outcome(run_id) for run_id in {*self.by_run, *self.accepted}}

    def _outcome(self, run_id: int) -> Outcome:
        standing, acceptance = _standing(self.by_run[run_id]), self.accepted.get(run_id)
        # A later check knows of the acceptance, and has recorded what it covers.
        failures = [
            rule
            for entry in standing
            for rule in entry.rules
            if not rule.passed and (rule.kind == "limit" or not acceptance or acceptance.accepted_at < entry.checked_at)
        ]
        return Outcome(standing, failures, acceptance)

    def passed(self, run_id: int) -> bool | None:
        return self.outcomes[run_id].passed if run_id in self.outcomes else None


def read_logs(session: Session, all_series: Sequence[Sequence[StoredRun]]) -> list[Log]:
    place = {run.id: index for index, series in enumerate(all_series) for run in series}
    checks, accepted = [list[GateEntry]() for _ in all_series], [list[Acceptance]() for _ in all_series]
    table = tables.checks
    for row in session.rows(
        sa.select(table).where(among(table.c.run_id, place)).order_by(table.c.checked_at, table.c.check_id)
    ):
        when, rules = row.checked_at.replace(tzinfo=UTC), Rows(map(_rule, json.loads(row.rules)))
        entry = GateEntry(
            row.run_id, row.baseline_id, when, row.passed, rules, row.truth_version, row.settings, row.test_sets
        )
        checks[place[row.run_id]].append(entry)
    for row in session.rows(sa.select(tables.acceptances).where(among(tables.acceptances.c.run_id, place))):
        accepted[place[row.run_id]].append(Acceptance(row.run_id, row.accepted_at.replace(tzinfo=UTC), row.note))
    return [Log(*parts) for parts in zip(checks, accepted, strict=True)]


def read_log(session: Session, series: Sequence[StoredRun]) -> Log:
    return read_logs(session, [series])[0]


def _without_ids(rule: Rule, runs: Sequence[Run]) -> Rule:
    """A check may be pulled into a store that numbers its runs otherwise."""
    reason = rule.reason
    for run in runs:
        reason = reason.replace(catalog.title(run), f"{run.name} of {day(run.evaluated_at)}")
    return replace(rule, reason=reason)


def write_check(session: Session, result: Check, rules: GateRules) -> None:
    last = session.one(sa.select(f.max(tables.checks.c.check_id)))[0]
    named = [run for run in (result.run, result.baseline) if run]
    session.insert_row(
        tables.checks,
        check_id=(last or 0) + 1,
        run_id=result.run.id,
        baseline_id=result.baseline.id if result.baseline else None,
        checked_at=catalog.naive(now()),
        passed=result.passed,
        settings=rules.recorded(),
        rules=json.dumps(plain([_without_ids(rule, named) for rule in result.rules])),
        truth_version=truth_version(result.run),
        test_sets=fingerprints(result.run, result.baseline),
    )


def truth_version(run: Run) -> int | None:
    return run.truth.version if run.truth else None


def write_acceptance(session: Session, run_id: int, at: datetime, note: str) -> None:
    session.insert_row(tables.acceptances, run_id=run_id, accepted_at=catalog.naive(at), note=note)
