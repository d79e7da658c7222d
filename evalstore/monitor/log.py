"""What the store records of checks and acceptances, and whether a run has passed by that record."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among, f
from evalstore.interface.results import Rows, plain
from evalstore.interface.runs import Run
from evalstore.monitor.options import GateRules
from evalstore.monitor.results import Acceptance, Check, GateEntry, Reason, Rule, RuleKind, Verdict, verdict_of
from evalstore.monitor.volume import VOLUME_RULE, volumes
from evalstore.text.times import now
from evalstore.text.wording import day

# The reason that each kind of failure gives a series, worst first.
_REASONS: dict[RuleKind, Reason] = {"incomplete": "incomplete", "baseline": "regression", "limit": "limit"}


@dataclass(frozen=True)
class Outcome:
    """Where a run stands by its latest checks. `unmet` are the rules that it didn't pass, less those accepted."""

    checks: Sequence[GateEntry]
    unmet: Sequence[Rule]
    acceptance: Acceptance | None

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.unmet)

    @property
    def passed(self) -> bool | None:
        """None where there was too little to tell."""
        return None if self.verdict == "undecided" else not self.unmet

    def failures(self, reason: Reason) -> list[Rule]:
        return [rule for rule in self.unmet if _REASONS.get(rule.kind) == reason]

    @property
    def reason(self) -> Reason | None:
        return next((reason for reason in _REASONS.values() if self.failures(reason)), None)

    @property
    def regressed(self) -> bool:
        return bool(self.failures("regression"))

    @property
    def against_baseline(self) -> GateEntry | None:
        return next((entry for entry in self.checks if entry.baseline_id is not None), None)

    @property
    def is_tested(self) -> bool:
        """False for a series' first run, which passes for want of a baseline."""
        return any(rule.kind != "skipped" for entry in self.checks for rule in entry.rules)


def allowance(entry: GateEntry, metric: str | None = None) -> float:
    """The size of drop that a check let pass. In another `metric` than the one it named, that is none."""
    settings = json.loads(entry.settings)
    # The name is recorded as it was typed.
    if metric and (settings.get("metric") or metric).strip().lower() != metric.lower():
        return 0.0
    return float(settings.get("margin") or settings["tolerance"])


def fingerprints(run: Run, baseline: Run | None) -> str:
    return " ".join(each.test_set for each in (run, baseline) if each)


def _has_limits(entry: GateEntry) -> bool:
    return any(rule.kind == "limit" for rule in entry.rules)


def _standing(checks: Sequence[GateEntry]) -> list[GateEntry]:
    """A run's checks, without those that a later one replaced.

    Passing limits alone clears no regression, nor the reverse, and an undecided check clears no failure.
    """

    def replaces(entry: GateEntry, earlier: GateEntry) -> bool:
        if entry.verdict == "undecided" and earlier.verdict == "fail":
            return False
        if earlier.settings == entry.settings or all(rule.rule == VOLUME_RULE for rule in earlier.rules):
            return True
        return _has_limits(entry) if earlier.baseline_id is None else entry.baseline_id is not None

    def left_of(earlier: GateEntry, entry: GateEntry) -> list[GateEntry]:
        if not replaces(entry, earlier):
            return [earlier]
        broken = Rows(rule for rule in earlier.rules if rule.kind == "limit" and not rule.passed)
        is_retested = earlier.settings == entry.settings or _has_limits(entry)
        return [replace(earlier, baseline_id=None, rules=broken)] if broken and not is_retested else []

    standing: list[GateEntry] = []
    for entry in checks:
        standing = [*(left for earlier in standing for left in left_of(earlier, entry)), entry]
    return standing


def _by_tolerance(checks: Sequence[GateEntry]) -> list[Acceptance]:
    """Checking with a wider tolerance, so that a drop passes, is a decision to accept that drop."""
    found, usual, failed_under = [], 0.0, dict[int, float]()
    for entry in (entry for entry in checks if entry.baseline_id is not None and entry.verdict != "undecided"):
        allowed, rules = allowance(entry), [rule for rule in entry.rules if rule.kind not in ("limit", "undecided")]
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

    def __init__(self, runs: Sequence[Run], checks: Sequence[GateEntry], accepted: Sequence[Acceptance]) -> None:
        self.checks = checks
        self.acceptances = sorted([*accepted, *_by_tolerance(checks)], key=lambda found: found.accepted_at)
        self.by_run: defaultdict[int, list[GateEntry]] = defaultdict(list)
        for entry in checks:
            self.by_run[entry.run_id].append(entry)
        # Someone's own note says more than a tolerance does.
        of_runs = sorted((it for it in self.acceptances if not it.of_drift), key=lambda found: found.explicit)
        self.accepted = {found.run_id: found for found in of_runs}
        self.accepted_drift = {found.run_id: found for found in accepted if found.of_drift}
        self.volumes = volumes(runs, {found.run_id for found in of_runs if found.explicit})
        self.outcomes = {run.id: found for run in runs if (found := self._outcome(run)).checks or found.acceptance}

    def _outcome(self, run: Run) -> Outcome:
        acceptance = self.accepted.get(run.id)
        # That there was too little to tell says nothing once more labels have come.
        standing = [
            entry
            for entry in _standing(self.by_run[run.id])
            if entry.verdict != "undecided" or (entry.test_sets or "").startswith(run.test_set)
        ]
        # A later check knows of the acceptance, and has recorded what it covers.
        unmet = [
            rule
            for entry in standing
            for rule in entry.rules
            if not rule.passed and (rule.kind == "limit" or not acceptance or acceptance.accepted_at < entry.checked_at)
        ]
        return Outcome(standing, unmet, acceptance)

    def is_decided(self, run: Run) -> bool:
        """Whether a run says how its model is doing: it failed, or it has enough labels to be judged."""
        volume, outcome = self.volumes[run.id], self.outcomes.get(run.id)
        if volume.is_sliver or not run.examples:
            return False
        verdict = outcome.verdict if outcome else None
        return verdict == "fail" or not (volume.is_few or verdict == "undecided")

    def is_typical(self, run: Run) -> bool:
        """Whether its value belongs among those that give the series' level."""
        outcome = self.outcomes.get(run.id)
        is_incomplete = outcome is not None and outcome.reason == "incomplete"
        return self.is_decided(run) and not (self.volumes[run.id].is_few or is_incomplete)

    def open_failures(self, earlier: Sequence[Run]) -> list[Rule]:
        """The drops and broken limits of the newest of these runs that was checked to an end."""
        for run in reversed(earlier):
            if self.is_decided(run) and (outcome := self.outcomes.get(run.id)):
                failures = [*outcome.failures("regression"), *outcome.failures("limit")]
                if failures or outcome.passed:
                    return failures
        return []

    def may_be_baseline(self, run_id: int) -> bool:
        """Whether a run passed, or was accepted. A limit that it still breaks doesn't undo that decision."""
        outcome = self.outcomes.get(run_id)
        return bool(outcome and (outcome.passed or (outcome.acceptance and outcome.unmet == outcome.failures("limit"))))

    def passed(self, run_id: int) -> bool | None:
        return self.outcomes[run_id].passed if run_id in self.outcomes else None


def read_logs(session: Session, all_series: Sequence[Sequence[StoredRun]]) -> list[Log]:
    place = {run.id: index for index, series in enumerate(all_series) for run in series}
    checks, accepted = [list[GateEntry]() for _ in all_series], [list[Acceptance]() for _ in all_series]
    table = tables.checks
    for row in session.rows(
        sa.select(table).where(among(table.c.run_id, place)).order_by(table.c.checked_at, table.c.check_id)
    ):
        when, rules = row.checked_at.replace(tzinfo=UTC), Rows(Rule(**rule) for rule in json.loads(row.rules))
        entry = GateEntry(
            row.run_id, row.baseline_id, when, row.passed, rules, row.truth_version, row.settings, row.test_sets
        )
        checks[place[row.run_id]].append(entry)
    for row in session.rows(sa.select(tables.acceptances).where(among(tables.acceptances.c.run_id, place))):
        when = row.accepted_at.replace(tzinfo=UTC)
        accepted[place[row.run_id]].append(Acceptance(row.run_id, when, row.note, of_drift=row.of_drift))
    runs = ([run.run for run in series] for series in all_series)
    return [Log(*parts) for parts in zip(runs, checks, accepted, strict=True)]


def read_log(session: Session, series: Sequence[StoredRun]) -> Log:
    return read_logs(session, [series])[0]


def _stored(rule: Rule, runs: Sequence[Run]) -> dict[str, Any]:
    """Without runs' ids, since a check may be pulled into a store that numbers its runs otherwise."""
    reason = rule.reason
    for run in runs:
        reason = reason.replace(catalog.title(run), f"{run.name} of {day(run.evaluated_at)}")
    return {key: value for key, value in plain(replace(rule, reason=reason)).items() if value is not None}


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
        rules=json.dumps([_stored(rule, named) for rule in result.rules]),
        truth_version=truth_version(result.run),
        test_sets=fingerprints(result.run, result.baseline),
    )


def truth_version(run: Run) -> int | None:
    return run.truth.version if run.truth else None


def write_acceptance(session: Session, run_id: int, at: datetime, note: str, *, of_drift: bool) -> None:
    session.insert_row(tables.acceptances, run_id=run_id, accepted_at=catalog.naive(at), note=note, of_drift=of_drift)
