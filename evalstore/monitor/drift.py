"""Whether a run's predictions look like those of its series, which needs no labels."""

import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.results import Rows
from evalstore.monitor.log import Log
from evalstore.monitor.results import Drift, DriftedShare
from evalstore.scoring.profiles import EDGES, NO_SCORE, Profile, profiles_of
from evalstore.stats.drift import Departure, Observation, find_drift
from evalstore.tasks import TASKS
from evalstore.text.wording import day, percent, plural, quoted

# So many of a series' latest runs are watched.
_WATCHED = 120
# For each kind of share, the least change that matters.
_LEAST = {"class": 0.002, "unanswered": 0.005, "score": 0.03, "slice": 0.03}


class _Share(NamedTuple):
    """`key` is a class's, a slice's value, or an edge's place among `EDGES`."""

    kind: str
    column: str = ""
    key: str | int = ""


def watched_profiles(session: Session, series: Sequence[StoredRun]) -> dict[int, Profile]:
    """Empty for a series whose runs all come with their labels."""
    runs = [run for run in series[-_WATCHED:] if run.run.task == series[-1].run.task]
    options = (json.loads(run.prediction_layout)["options"] for run in runs if run.prediction_layout)
    is_late = any(run.run.pending for run in runs) or any(it.get("partial") for it in options)
    return profiles_of(session, runs) if is_late and len(runs) > 1 else {}


def _shares(profile: Profile) -> dict[_Share, float]:
    counts = {_Share("unanswered"): profile.unanswered}
    counts |= {_Share("class", key=key): n for key, n in profile.predicted.items()}
    counts |= {_Share("slice", name, key): n for name, values in profile.slices.items() for key, n in values.items()}
    shares = {share: n / profile.size for share, n in counts.items()}
    if scored := [cell for cell in profile.strata if cell.bin != NO_SCORE]:
        below = np.cumsum(np.bincount([it.bin for it in scored], [it.n for it in scored], len(EDGES) + 1))
        shares |= {_Share("score", key=place): n / below[-1] for place, n in enumerate(below[:-1]) if n}
        shares[_Share("score", key=len(EDGES))] = 1.0
    return shares


def _lasting_columns(profiles: Sequence[Profile]) -> set[str]:
    """Not those such as the date, whose values are others in each run."""
    votes = Counter[str]()
    for first, second in itertools.pairwise(profiles[:7]):
        for name in first.slices.keys() & second.slices.keys():
            before, after = first.slices[name], second.slices[name]
            overlap = sum(min(n / first.size, after.get(value, 0) / second.size) for value, n in before.items())
            votes[name] += 1 if overlap > 0.5 else -1
    return {name for name, count in votes.items() if count > 0}


def _name(share: _Share, profile: Profile, labels: Mapping[str, str], task: str) -> str:
    units = plural(2, TASKS[task].unit).partition(" ")[2]
    if share.kind == "class":
        return f"{units} predicted as {quoted(labels[str(share.key)])}"
    if share.kind == "score":
        what = "confidences" if TASKS[task].has_confusion and profile.scored is None else "scores"
        return f"{what} under {EDGES[int(share.key)]:g}"
    return (
        f"unanswered {units}" if share.kind == "unanswered" else f"{units} where {share.column} is {quoted(share.key)}"
    )


def _drift(run: StoredRun, names: Sequence[str], shares: Sequence[_Share], seen: Observation, it: Departure) -> Drift:
    """Of each kind, the share that moved most. Of two that mirror each other, that is the one that was the smaller."""
    order = np.lexsort((it.usual, -it.distance.round(6), ~it.is_gross))
    leading: dict[tuple[str, str], int] = {}
    for place in order[it.distance[order] > 1].tolist():
        leading.setdefault(shares[place][:2], place)
    moved = Rows(DriftedShare(names[at], float(it.usual[at]), float(seen.shares[at])) for at in leading.values())
    words = (f"{move.of} went from the usual {percent(move.usual)} to {percent(move.share)}" for move in moved[:3])
    summary = f"The run of {day(run.run.evaluated_at)} has drifted: {'; '.join(words)}."
    return Drift(bool(it.is_gross.any()), moved, summary)


def _is_vouched_for(run: StoredRun, log: Log) -> bool:
    outcome = log.outcomes.get(run.id)
    has_passed = bool(outcome and outcome.passed and outcome.is_tested) and log.is_decided(run.run)
    return has_passed or run.id in log.accepted or run.id in log.accepted_drift


def find(series: Sequence[StoredRun], profiles: Mapping[int, Profile], log: Log) -> dict[int, Drift]:
    """By run id. A sliver, or a run that failed its check, is neither judged nor part of what is usual."""
    runs = [run for run in series if run.id in profiles and not log.volumes[run.id].is_sliver]
    runs = [run for run in runs if log.passed(run.id) is not False or run.id in log.accepted]
    if not runs:
        return {}
    own = [profiles[run.id] for run in runs]
    columns, each = {"", *_lasting_columns(own)}, list(map(_shares, own))
    shares = [it for it in dict.fromkeys(itertools.chain(*each)) if it.column in columns and it.key != len(EDGES)]
    observations = []
    for run, profile, found in zip(runs, own, each, strict=True):
        held = {("class", ""), *(share[:2] for share in found)}
        values = np.array([found.get(share, 0.0 if share[:2] in held else np.nan) for share in shares])
        observations.append(Observation(run.run.evaluated_at, profile.size, values, _is_vouched_for(run, log)))
    least, is_class = np.array([_LEAST[it.kind] for it in shares]), np.array([it.kind == "class" for it in shares])
    labels = {key: label for profile in own for key, label in profile.labels.items()}
    names = [_name(share, own[-1], labels, runs[-1].run.task) for share in shares]
    return {
        run.id: _drift(run, names, shares, seen, departure)
        for run, seen, departure in zip(runs, observations, find_drift(observations, least, is_class), strict=True)
        if departure
    }
