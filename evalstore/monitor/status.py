"""The one place that decides a series' status: what is wrong now, why, since when, and the last good run."""

import bisect
import itertools
from dataclasses import replace

from evalstore.monitor import outages
from evalstore.monitor.evidence import Evidence, awaits_truth
from evalstore.monitor.log import allowance, truth_version
from evalstore.monitor.outages import Missing
from evalstore.monitor.results import Change, Reason, Status
from evalstore.text.wording import day, number, plural

# With fewer runs at its level than this, the alarm finds only a very large shift.
_ENOUGH_RUNS = 8


def _good_before(found: Evidence, end: int) -> int | None:
    """The last run before the place `end` that passed its check or, failing that, was never checked."""
    earlier = [(place, found.log.passed(found.decided[place].id)) for place in range(end - 1, -1, -1)]
    return next((place for wanted in (True, None) for place, passed in earlier if passed is wanted), None)


def _sentence(text: str) -> str:
    return text if text.rstrip().endswith((".", "!", "?")) else f"{text.rstrip()}."


def _went(before: float, after: float, digits: int) -> str:
    return f"{'fell' if after < before else 'rose'} from {number(before, digits)} to {number(after, digits)}"


def _describe(change: Change, metric: str, value: float | None = None) -> str:
    """Names the class that moved most, since that is what someone can act on. `value` is the newest run's."""
    digits, when = 4 if abs(change.delta) >= 0.001 else 6, day(change.run.evaluated_at)
    text = (
        f"{metric} {'fell' if change.delta < 0 else 'rose'} on {when} from a level of {number(change.before, digits)}"
    )
    text += f" to {number(change.after, digits)}." if value is None else f", and is now {number(value, digits)}."
    leading = next((move for move in change.classes if (move.after < move.before) == change.worse), None)
    if leading is None or f"{leading.metric}[{leading.label}]" == metric:
        return text
    moved = _went(leading.before, leading.after, 2 if abs(leading.after - leading.before) >= 0.02 else 4)
    return f"{text} On average, {leading.label} {leading.metric} {moved}."


def _fall(found: Evidence) -> Change | None:
    """The fall that the series is in, unless the gate was told to let one of that size pass."""
    fall = found.shifts.fall
    latest = next((entry for entry in reversed(found.log.checks) if entry.baseline_id is not None), None)
    return None if fall and latest and abs(fall.delta) <= allowance(latest, found.metric) else fall


def _is_back(found: Evidence, failed: int, good: int | None) -> bool:
    """Whether the newest run, which nobody checked, has made up most of what the failed one lost."""
    before, bad, newest = (None if place is None else found.value(place) for place in (good, failed, found.last))
    if before is None or bad is None or newest is None or before == bad or _fall(found):
        return False
    return (newest - bad) / (before - bad) > 0.75 and (before > bad) == found.higher_is_better


def _failed_check(found: Evidence) -> Status | None:
    checked = [(place, outcome) for place in range(len(found.decided)) if (outcome := found.outcome(place))]
    if not checked or checked[-1][1].passed:
        return None
    place, outcome = checked[-1]
    since, reason = place, outcome.reason
    assert reason is not None
    for earlier, other in reversed(checked):
        # An old failure of a limit is not when a new regression began, nor the reverse. A run that left examples out
        # ended neither.
        if other.failures(reason):
            since = earlier
        elif other.reason != "incomplete":
            break
    fall = _fall(found)
    start = found.place_of(fall.run.id) if fall else None
    # The alarm may date a regression back over runs that nobody checked, but never over one that passed.
    if start is not None and start < since and not any(start <= earlier < since for earlier, _ in checked):
        since = start
    good = _good_before(found, since)
    if place < found.last and _is_back(found, place, good):
        return None

    sentences = [outcome.failures(reason)[0].reason]
    if place < found.last:
        sentences.append(f"That was on {day(found.decided[place].evaluated_at)}, and no later run has been checked.")
    if change := found.data_change(place) or found.data_change(since):
        sentences.append(change.summary)
    entry, run = outcome.checks[-1], found.decided[place]
    made_on, version = entry.truth_version, truth_version(run)
    if made_on not in (None, version) and not (entry.test_sets or "").startswith(run.test_set):
        sentences.append(f"The check was made on version {made_on} of the truth, which is now at {version}.")
    if fall and start is not None and start < since:
        sentences.append(f"{found.metric} has also been worse than its level since {day(fall.run.evaluated_at)}.")
    return found.status("failing", reason, since, good, *sentences)


def _shift(found: Evidence) -> Status | None:
    if (fall := _fall(found)) is None:
        return None
    since = found.place_of(fall.run.id)
    assert since is not None
    good = next(
        (place for place in range(since - 1, -1, -1) if found.log.passed(found.decided[place].id) is not False), None
    )
    change = found.data_change(found.last)
    summary = _describe(fall, found.metric, found.value(-1))
    return found.status("degraded", "shift", since, good, summary, change.summary if change else "")


def _healthy(found: Evidence) -> Status:
    """With a notice, where there is something that a reader should know of the newest run."""
    if not found.decided:
        return found.status("healthy", None, None, None)
    last, shifts, outcomes = found.last, found.shifts, [found.outcome(place) for place in range(len(found.decided))]
    failed = [place + 1 for place, outcome in enumerate(outcomes) if outcome and not outcome.passed]
    accepted = [(place, it.acceptance) for place, it in enumerate(outcomes) if it and it.acceptance]
    recovered = found.place_of(shifts.recovered) or 0
    since = min(max(recovered, *failed[-1:], *(place for place, _ in accepted[-1:]), 0), last)

    def status(reason: Reason | None, *sentences: str) -> Status:
        return found.status("healthy", reason, since, last, *sentences)

    change, decision = found.data_change(last), ""
    if accepted:
        place, acceptance = accepted[-1]
        when = day(found.decided[place].evaluated_at)
        decision = f"The run of {when} was accepted as the new normal: {_sentence(acceptance.note)}"
        # The notice stays while the alarm learns the new level, unless there is newer news.
        if place == last or (last - place < _ENOUGH_RUNS and not change):
            return status("accepted", change.summary if change else "", decision)
    if change:
        return status("test_set_changed", change.summary)
    newest = outcomes[-1]
    if newest and newest.is_tested:
        passed = f"{'It' if found.waiting else 'The newest run'} passed its check."
    elif shifts.watched < _ENOUGH_RUNS:
        runs = plural(shifts.watched, "run") + (" to go by" if shifts.watched < len(found.decided) else "")
        return status("too_few_runs", f"Not enough to tell: only {runs}, and the newest has not been tested.")
    else:
        passed = ""
    if shifts.fall:
        return status(None, passed, _describe(shifts.fall, found.metric), "That is within the gate's tolerance.")
    if since and since in (recovered, *failed[-1:]):
        return status(None, passed, f"The series recovered on {day(found.decided[since].evaluated_at)}.", decision)
    if shifts.changes and not shifts.changes[-1].worse:
        return status(None, passed, _describe(shifts.changes[-1], found.metric), decision)
    steady = f"No shift in {found.metric} over {plural(shifts.watched, 'run')}."
    return status(None, passed, steady if shifts.watched >= _ENOUGH_RUNS else "", decision)


def _why_waiting(found: Evidence) -> str:
    unlabelled = list(itertools.takewhile(lambda run: not run.examples, reversed(found.waiting)))[::-1]
    sentences = []
    if run := next((run for run in reversed(found.waiting) if run.examples), None):
        outcome = found.log.outcomes.get(run.id)
        rule = found.log.volumes[run.id].rule() or (outcome.unmet[0] if outcome else None)
        sentences.append(f"The run of {day(run.evaluated_at)} is undecided. {rule.reason if rule else ''}")
    if unlabelled:
        first, count = day(unlabelled[0].evaluated_at), len(unlabelled)
        runs = f"The run of {first} has" if count == 1 else f"The {count:,} runs since {first} have"
        sentences.append(f"{runs} no truth yet.")
    for accepted in [run for run in found.waiting if run.id in found.log.accepted_drift][-1:]:
        note = _sentence(found.log.accepted_drift[accepted.id].note)
        sentences.append(f"The drift of {day(accepted.evaluated_at)} was accepted as the new normal: {note}")
    return " ".join(sentences)


def _awaiting(found: Evidence, status: Status) -> Status:
    """`status` is that of the newest decided run."""
    waits = _why_waiting(found)
    if status.health != "healthy":
        return replace(status, summary=f"{status.summary} {waits}")
    if found.decided:
        waits += f" The newest decided run is of {day(found.decided[-1].evaluated_at)}. {status.summary}"
    if status.reason == "too_few_runs":
        status = replace(status, since=None, since_time=None, since_value=None)
    return replace(
        status, reason="awaiting_truth" if awaits_truth(found.waiting[-1]) else "too_few_runs", summary=waits
    )


def _drifting(found: Evidence, status: Status) -> Status:
    """`status` is that of the newest decided run, and the runs that wait may have drifted from it."""
    spell = list(itertools.takewhile(lambda run: run.id in found.drifts, reversed(found.waiting)))
    if not spell:
        return status
    drift = found.drifts[spell[0].id]
    if status.health == "failing":
        return replace(status, summary=f"{status.summary} {drift.summary}")
    since = list(itertools.takewhile(lambda run: found.drifts[run.id].gross >= drift.gross, spell))[-1]
    if status.health == "degraded" and not drift.gross and status.since:
        since = status.since
    rest = status.summary if status.health == "degraded" else "No labels can say yet whether that does harm."
    return replace(
        status,
        health="failing" if drift.gross else "degraded",
        reason="drift",
        since=since,
        since_time=since.evaluated_at,
        since_value=status.since_value if since is status.since else None,
        summary=f"{drift.summary} {rest}",
    )


def _since_the_last_trouble(found: Evidence, status: Status) -> Status:
    """A series has been healthy only since its last outage or drift, whatever its checks said before those."""
    ends = [it.back for it in outages.outages_of(found) if it.back]
    ends += [run for before, run in itertools.pairwise(found.runs) if before.id in found.drifts]
    ends += [run for run in found.waiting if run.id in found.log.accepted_drift]
    if status.health != "healthy" or status.since is None:
        return status
    since = max([status.since, *ends], key=found.runs.index)
    value = found.values.get(since.id) if since in found.decided else None
    return replace(status, since=since, since_time=since.evaluated_at, since_value=value)


def _missing(found: Evidence, status: Status, missing: Missing) -> Status:
    """`status` is that of the runs that did come. If they were failing already, the series has been since then."""
    reason, time, summary = missing
    good = found.place_of(status.last_good.id) if status.last_good else None
    if good is not None and found.decided[good].evaluated_at >= time:
        good = _good_before(found, bisect.bisect_left(found.decided, time, key=lambda run: run.evaluated_at))
    if status.health != "healthy":
        summary += f" The newest {'whole ' * (reason == 'incomplete')}run is {status.health} too: {status.summary}"
    result = found.status("failing", reason, None, good, summary)
    if status.health == "failing" and status.since_time and status.since_time < time:
        return replace(result, since=status.since, since_time=status.since_time, since_value=status.since_value)
    since = next((run for run in outages.slivers(found) if run.evaluated_at == time), None)
    return replace(result, since=since, since_time=time)


def status_of(found: Evidence) -> Status:
    status = _failed_check(found) or _shift(found) or _healthy(found)
    if found.decided and (run := found.decided[-1]).pending:
        share = f"{run.examples:,} of its {run.examples + run.pending:,} examples"
        share += ", and is estimated from those" * run.estimated
        status = replace(
            status, summary=f"{status.summary} The run of {day(run.evaluated_at)} has a truth for {share}."
        )
    status = _drifting(found, status)
    if missing := outages.current(found):
        return _missing(found, status, missing)
    return _since_the_last_trouble(found, _awaiting(found, status) if found.waiting else status)
