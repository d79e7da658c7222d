"""What correcting a test set's labels did to the runs on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import sqlalchemy as sa

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import f
from evalstore.interface.results import Rows
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO, RELABELLINGS
from evalstore.reports.results import Corrections, Entry, Relabelling, Rescored
from evalstore.scoring.parts import value_of_parsed
from evalstore.tasks import TASKS
from evalstore.testsets import versions
from evalstore.testsets.examples import TRUTH, values_of
from evalstore.testsets.runs import parse_stored
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.wording import listing, number, plural


def _relabellings(session: Session, before: StoredTestSet, after: StoredTestSet) -> list[Relabelling]:
    old, new = (values_of(it, [TRUTH]).subquery().c for it in (before, after))
    query = sa.select(old.value, new.value, f.count()).where(old.number == new.number, old.value != new.value)
    rows = session.rows(query.group_by(old.value, new.value).order_by(f.count().desc(), old.value, new.value))
    return [Relabelling(*row) for row in rows]


def _summary(changed: int, runs: Sequence[Rescored], spec: MetricSpec) -> str:
    first, leader = min(runs, key=lambda it: it.rank_before), runs[0]
    words = f"Correcting {plural(changed, 'label')} took the {spec.title} of {leader.run}"
    words += f" from {number(leader.before)} to {number(leader.after)}."
    if first is not leader:
        return f"{words} It changed the order: {first.run} was first before."
    if moved := [it.run for it in runs if it.rank != it.rank_before]:
        return f"{words} It was first before too, but the order of {listing(moved)} changed."
    return words + " The order did not change." * (len(runs) > 1)


def corrections_of(
    session: Session, entries: Sequence[Entry], runs: Mapping[int, StoredRun], spec: MetricSpec, averaging: Averaging
) -> Corrections | None:
    """For the best entries on the first one's test set. None where no label that they are scored on was corrected."""
    truth = entries[0].run.truth
    if truth is None or entries[0].run.rater is not None:
        return None
    made = [it.version for it in versions.history_of(session, truth.name)[: truth.version] if it.changed]
    if not made:
        return None
    now = versions.find(session, truth.name, truth.version)
    first, values = replace(now, uncorrected=True), dict[str, list[float | None]]()
    shown = [entry for entry in entries if all(it.run.truth == truth for it in entry.members or [entry])]
    for entry in shown[:ALL_PAIRS_UP_TO]:
        own = [runs[it.run.id] for it in entry.members or [entry]]
        parsed = ((parse_stored(session, first, run, text=False), run) for run in own)
        before = [value_of_parsed(session, *both, spec, averaging)[0] for both in parsed]
        mean = None if None in before else fmean(it or 0.0 for it in before)
        values[entry.name] = [mean, entry.mean_of(lambda metrics: metrics.metrics.get(spec.name))]
    labels = _relabellings(session, first, now)
    # A night's run is a small part of its test set, whose corrections are mostly of other nights.
    is_elsewhere = entries[0].run.examples < now.examples and all(number(a) == number(b) for a, b in values.values())
    if not (labels and values) or is_elsewhere:
        return None
    ranks = [sorted(values, key=lambda name: -merit(spec.metric, values[name][side])) for side in (0, 1)]
    rescored = Rows(
        Rescored(name, values[name][0], values[name][1], ranks[0].index(name) + 1, rank)
        for rank, name in enumerate(ranks[1], 1)
    )
    changed = sum(it.examples for it in labels)
    return Corrections(
        test_set=truth.name,
        versions=tuple(made),
        changed=changed,
        # Any other task's truth is a piece of its example.
        labels=Rows(labels[:RELABELLINGS] if TASKS[now.task].is_estimable else ()),
        runs=rescored,
        order_changed=ranks[0] != ranks[1],
        summary=_summary(changed, rescored, spec),
    )
