"""The times at which a series has no run to judge: its file is unreadable, overdue or cut short."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from evalstore.interface.runs import Run
from evalstore.monitor.evidence import Evidence, awaits_truth
from evalstore.monitor.results import Outage, Reason
from evalstore.text.wording import day

# No time zone, nor a file named after the day to come, puts a run further ahead of the clock than this.
_FAR_AHEAD = timedelta(days=2)
# A pause this many times the usual one between runs is a gap.
_GAP = 1.9


class Missing(NamedTuple):
    reason: Reason
    since: datetime
    summary: str


def usual_pause(runs: Sequence[Run]) -> timedelta:
    pauses = ((b.evaluated_at - a.evaluated_at).total_seconds() for a, b in itertools.pairwise(runs))
    return timedelta(seconds=statistics.median([pause for pause in pauses if pause] or [0]))


def longest_pause(runs: Sequence[Run]) -> timedelta:
    """Any longer one is a gap."""
    return max(_GAP * usual_pause(runs), timedelta(hours=1))


def _unreadable(found: Evidence) -> Missing | None:
    newest = found.newest
    # A bad file of an earlier night says nothing about the newest run.
    if files := [file for file in found.unreadable if newest is None or file.evaluated_at >= newest.evaluated_at]:
        return Missing("unreadable", files[0].evaluated_at, files[-1].error)
    if newest is None:
        return None
    # A new truth can leave a run unscorable, which more labels won't mend.
    if warning := next((warning for warning in newest.warnings if warning.code == "not_scored"), None):
        return Missing("unreadable", newest.evaluated_at, warning)
    # A slip in one date would make that run the newest for years, and no real night would count.
    later = [run for run in found.runs if run.ingested_at > newest.ingested_at]
    if later and later[0].evaluated_at < found.now < newest.evaluated_at - _FAR_AHEAD:
        hides = f"The run of {day(newest.evaluated_at)} is dated in the future, and hides the runs that came after it."
        return Missing("unreadable", later[0].evaluated_at, f"{hides} Remove it with `evalstore delete @{newest.id}`.")
    return None


def _overdue(found: Evidence) -> Missing | None:
    unlabelled = next(filter(awaits_truth, found.waiting), None)
    what_came = "Too little" if any(run.examples for run in found.waiting) else "No"
    for run, key, limit, what in (
        (found.newest, "max_age", found.deadlines.max_age, "No new run"),
        (unlabelled, "max_wait", found.deadlines.max_wait, f"{what_came} truth has come for the runs"),
    ):
        if run and limit is not None and found.now - run.evaluated_at > limit:
            hours = limit / timedelta(hours=1)
            late = f"{what} since {day(run.evaluated_at)}, which is longer ago than {key} ({hours:g} hours)."
            return Missing("overdue", run.evaluated_at + limit, late)
    return None


def slivers(found: Evidence) -> list[Run]:
    """The newest runs, so far as each has only a sliver of the usual examples."""
    return list(itertools.takewhile(lambda run: found.log.volumes[run.id].is_sliver, reversed(found.runs)))[::-1]


def _incomplete(found: Evidence) -> Missing | None:
    if not (cut := slivers(found)):
        return None
    rule = found.log.volumes[cut[-1].id].rule()
    assert rule is not None
    return Missing("incomplete", cut[0].evaluated_at, rule.reason)


def current(found: Evidence) -> Missing | None:
    """The first cause that applies, dated from when the series last had a run to judge."""
    causes = [it for it in (_unreadable(found), _overdue(found), _incomplete(found)) if it]
    times = [it.since for it in causes] + [it.since for it in found.outages if it.back_at is None]
    return causes[0]._replace(since=min(times)) if causes else None


def _spells(found: Evidence) -> Iterator[tuple[Reason, datetime, datetime]]:
    """Each with the earliest time that the run which ended it can have. Runs show those that no batch saw."""
    for it in found.outages:
        yield it.reason, it.since, it.back_at or found.runs[-1].evaluated_at
    for file in found.unreadable:
        yield "unreadable", file.evaluated_at, file.evaluated_at + timedelta.resolution
    max_age, longest = found.deadlines.max_age, longest_pause(found.runs)
    for before, run in itertools.pairwise(found.runs):
        if found.log.volumes[before.id].is_sliver:
            yield "incomplete", before.evaluated_at, run.evaluated_at
        if max_age is not None and run.evaluated_at - before.evaluated_at > max(max_age, longest):
            yield "overdue", before.evaluated_at + max_age, run.evaluated_at


def outages_of(found: Evidence) -> list[Outage]:
    """Oldest first. Spells that overlap are one."""
    whole, now = [run for run in found.runs if not found.log.volumes[run.id].is_sliver], current(found)
    merged: list[Outage] = []
    for reason, since, end in sorted(_spells(found) if found.runs else (), key=lambda spell: spell[1]):
        back = next((run for run in whole if run.evaluated_at >= end), None)
        if back is None or (now and since >= now.since):
            continue
        if merged and (earlier := merged[-1].back) and since < earlier.evaluated_at:
            merged[-1] = Outage(merged[-1].reason, merged[-1].since, max(earlier, back, key=whole.index))
        else:
            merged.append(Outage(reason, since, back))
    return merged + ([Outage(now.reason, now.since, None)] if now else [])
