"""A whole store at a glance: each experiment's highest values, and the status of the series that are watched."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.compare import members
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.runs import Run
from evalstore.metrics import names
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.monitor import deliveries
from evalstore.monitor.deliveries import SeriesKey
from evalstore.monitor.history import by_series, read_history
from evalstore.monitor.results import History
from evalstore.reports.content.runs import grouping_of
from evalstore.scoring.values import whole_runs
from evalstore.tasks.headline import default_metric


class Standing(NamedTuple):
    """A name's newest run, or the seeds or folds of one group with their mean."""

    name: str
    runs: Sequence[Run]
    value: float | None


class ExperimentOverview(NamedTuple):
    """`standings` are on the same examples, highest first and untested. `apart` counts those on other examples."""

    name: str
    runs: Sequence[Run]
    spec: MetricSpec | None
    standings: Sequence[Standing]
    apart: int
    # Of the series that run more than once, or that a check or a batch looks after, for each task.
    histories: Sequence[History]


def _contenders(session: Session, runs: Sequence[StoredRun]) -> Mapping[str, Sequence[StoredRun]]:
    """As a report on the whole experiment has them."""
    if (grouping := grouping_of(runs)) is None:
        return {run.run.name: [run] for run in runs}
    grouped = members.grouped(members.distinct(session, runs, grouping)[0], grouping)
    return {name or "(none)": own for name, own in grouped.items()}


def _standings(session: Session, runs: Sequence[StoredRun], spec: MetricSpec | None) -> tuple[list[Standing], int]:
    if spec is None:
        return [], 0
    contenders = _contenders(session, runs)
    examples = {name: frozenset(run.run.test_set for run in own) for name, own in contenders.items()}
    ((usual, _),) = Counter(reversed(examples.values())).most_common(1)
    alike = {name: own for name, own in contenders.items() if examples[name] == usual}
    values = whole_runs(session, [run for own in alike.values() for run in own], [spec], ACROSS_RUNS)

    def mean(own: Sequence[StoredRun]) -> float | None:
        known = [value for run in own if (value := values[run.id][spec.name]) is not None]
        return fmean(known) if len(known) == len(own) else None

    found = [Standing(name, [run.run for run in own], mean(own)) for name, own in alike.items()]
    return sorted(found, key=lambda it: -merit(spec.metric, it.value)), len(contenders) - len(alike)


def _watched(session: Session, runs: Sequence[StoredRun]) -> dict[tuple[str, str], dict[SeriesKey, list[StoredRun]]]:
    """By experiment and task."""
    checked = {row.run_id for row in session.rows(sa.select(tables.checks.c.run_id).distinct())}
    unreadable = deliveries.unreadable_files(session)
    found = defaultdict[tuple[str, str], dict[SeriesKey, list[StoredRun]]](dict)
    limited = {key for key, limits in deliveries.deadlines(session).items() if limits != deliveries.Deadlines()}
    every: dict[SeriesKey, list[StoredRun]] = {key: [] for key in unreadable}
    for key, series in (every | by_series(runs)).items():
        is_repeated = len(series) > 1 and grouping_of(series) is None
        if is_repeated or key in unreadable or key in limited or checked.intersection(run.id for run in series):
            found[key[0], series[-1].run.task if series else ""][key] = series
    return found


def overview_of(session: Session) -> list[ExperimentOverview]:
    """The experiment with the newest run comes first."""
    runs, experiments = catalog.select_runs(session), defaultdict[str, list[StoredRun]](list)
    for run in runs:
        experiments[run.run.experiment].append(run)
    watched, found = _watched(session, runs), []
    session.expect_bytes(0)
    newest_first = sorted(experiments, key=lambda it: -max(run.id for run in experiments[it]))
    for name in dict.fromkeys([*newest_first, *(name for name, _ in watched)]):
        own = experiments[name]
        scored = [run for run in own if run.run.examples and run.run.task == own[-1].run.task]
        spec = names.parse(default_metric(scored)) if scored else None
        histories = [read_history(session, it, None, detailed=False) for (at, _), it in watched.items() if at == name]
        found.append(
            ExperimentOverview(name, [run.run for run in own], spec, *_standings(session, scored, spec), histories)
        )
    return found
