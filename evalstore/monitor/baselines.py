"""The run that a check tests against."""

import re
from collections.abc import Sequence

from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.monitor.log import Log
from evalstore.monitor.options import GateRules
from evalstore.monitor.volume import SLIVER
from evalstore.text.flags import flag
from evalstore.text.notes import Note

LAST_PASS = "last-pass"

Choice = tuple[StoredRun | None, list[Note]]


def _steps_back(run: StoredRun, rules: GateRules) -> int:
    found = re.fullmatch(rf"{re.escape(run.run.name)}~(\d+)", str(rules.baseline))
    return int(found[1]) if found else 0


def is_relative(run: StoredRun, rules: GateRules) -> bool:
    """Whether, in a batch, the baseline follows from the runs before this one."""
    return rules.baseline == LAST_PASS or _steps_back(run, rules) > 0


def _none(reason: str) -> Choice:
    return None, [Note("no_baseline", f"{reason}, so it was not tested against a baseline.")]


def _named(session: Session, run: StoredRun, rules: GateRules, lenient: bool) -> Choice:
    assert rules.baseline is not None
    try:
        found = catalog.find_run(session, rules.baseline, run.run.experiment)
    except EvalstoreError:
        found = catalog.find_run(session, rules.baseline)
    notes = []
    if found.run.superseded:
        stale, found = found, catalog.successor(session, found)
        notes.append(Note("superseded", f"The file of {stale} was rewritten, so the baseline is {found}."))
    if found.id == run.id:
        if lenient:
            return _none(f"{run} is its own baseline")
        raise EvalstoreError(f"{run} can't be its own baseline. Name an earlier run, such as {run.run.name}~1.")
    if not found.run.examples:
        raise EvalstoreError(f"{found} has no truth yet, so it can't be a baseline. Name a run that is scored.")
    return found, notes


def _last_pass(run: StoredRun, earlier: Sequence[StoredRun], log: Log) -> StoredRun | None:
    """A pass on fewer labels than usual may have missed a drop, and every later run would then pass against it."""
    passed = [
        other for other in reversed(earlier) if log.may_be_baseline(other.id) and not log.volumes[other.id].is_short
    ]
    # One small night that was accepted is no match for the large ones that follow it.
    return next(
        (other for other in passed if other.run.examples >= SLIVER * run.run.examples), next(iter(passed), None)
    )


def choose(
    session: Session, run: StoredRun, earlier: Sequence[StoredRun], log: Log, rules: GateRules, *, lenient: bool
) -> Choice:
    """The baseline, or None with the reason. `earlier` are the scored runs before this one in its series.

    A batch is `lenient`: it passes over what would otherwise be an error.
    """
    if rules.baseline is None:
        return None, []
    # A batch checks older runs too, and each one's NAME~1 is the run before it.
    if lenient and (back := _steps_back(run, rules)):
        typical = [other for other in earlier if log.is_typical(other.run)]
        return (typical[-back], []) if back <= len(typical) else _none(f"{run} has too few runs before it")
    if rules.baseline != LAST_PASS:
        return _named(session, run, rules, lenient)
    if passed := _last_pass(run, earlier, log):
        return passed, []
    # A series has to start somewhere: limits alone can pass its first run, but not one that has unchecked forerunners.
    if lenient or ((rules.min or rules.max) and all(log.by_run[other.id] for other in earlier)):
        return _none(f"No run before {run} has passed a check")
    raise EvalstoreError(
        f"No run before {run} has passed a check, so there is no last-pass. Start by checking a good run with a limit "
        f"such as {flag('--min')}, or name the baseline, as in {flag('--baseline', run.run.name + '~1')}."
    )
