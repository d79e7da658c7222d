"""Series of runs over time: their values and bands, where they shifted, and whether they are healthy. Reads no rows."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from evalstore.compare.comparison import averaging_notes
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.db.sql import constant, f
from evalstore.db.tables import WHOLE_RUN
from evalstore.metrics import queries
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import Summaries
from evalstore.metrics.registry import Capability
from evalstore.monitor import gate
from evalstore.monitor.status import status_of
from evalstore.results.base import Rows
from evalstore.results.monitor import Change, GateEntry, History, Move, Point, Series, Track
from evalstore.scoring import intervals
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import default_metric, resolve_metric, same_task
from evalstore.stats.arrays import Floats
from evalstore.stats.changepoints import find_shifts
from evalstore.text.spelling import sort_key

_CLASSES_READ = 2000
_TRACKS = 24
_MIX = 6
# A pause this many times the usual one between runs is a gap.
_GAP = 1.9


@dataclass(frozen=True)
class _Classes:
    """The largest classes of a series. Each matrix has a row for each run and a column for each class."""

    count: int
    labels: Sequence[str]
    support: Floats
    values: Mapping[str, Floats]


def _read_classes(session: Session, runs: Sequence[StoredRun]) -> _Classes:
    if Capability.CLASSES not in runs[-1].capabilities or len(runs) == 1:
        return _Classes(0, [], np.zeros((len(runs), 0)), {})
    names = ["recall", "precision"]
    classes = queries.class_summary(Summaries([run.id for run in runs]), ACROSS_RUNS, curves=False)
    rows = session.stage(
        sa.select(
            classes.c.run_id,
            classes.c.key,
            classes.c.label,
            classes.c.support,
            *queries.class_values(classes, names, ACROSS_RUNS),
        ).where(classes.c.listed)
    )
    number = f.row_number().over(order_by=[f.sum(rows.c.support).desc(), rows.c.key]) - constant(1)
    known = session.stage(
        sa.select(rows.c.key, f.arg_max(rows.c.label, rows.c.run_id).label("label"), number.label("number")).group_by(
            rows.c.key
        )
    )
    largest = known.c.number < constant(_CLASSES_READ)
    labels = [row.label for row in session.rows(sa.select(known).where(largest).order_by(known.c.number))]
    wanted = [rows.c.run_id, known.c.number, rows.c.support, *(rows.c[name] for name in names)]
    found = session.arrays(sa.select(*wanted).join_from(rows, known, known.c.key == rows.c.key).where(largest))
    row_of = np.zeros(max(run.id for run in runs) + 1, dtype=np.int64)
    row_of[[run.id for run in runs]] = np.arange(len(runs))

    def matrix(name: str) -> Floats:
        values = np.full((len(runs), len(labels)), np.nan)
        values[row_of[found["run_id"]], found["number"]] = np.ma.filled(found[name], np.nan)
        return values

    return _Classes(
        session.count(known), labels, np.nan_to_num(matrix("support")), {name: matrix(name) for name in names}
    )


def _moves(classes: _Classes, before: Sequence[int], after: Sequence[int]) -> Rows[Move]:
    """The classes whose mean moved far beyond its own variation from run to run, largest first."""
    moves = []
    # The more classes there are, the further the furthest of them strays by chance.
    bar = 1.5 + np.sqrt(2 * np.log(2 * max(len(classes.labels), 2)))
    for name, values in classes.values.items():
        first, second = (np.ma.masked_invalid(values[list(rows)]) for rows in (before, after))
        sizes = first.count(axis=0), second.count(axis=0)
        freedom = np.ma.masked_less(sizes[0] + sizes[1] - 2, 1)
        pooled = (first.var(axis=0) * sizes[0] + second.var(axis=0) * sizes[1]) / freedom
        error = np.ma.sqrt(pooled * (sizes[0] + sizes[1]) / (sizes[0] * sizes[1]))
        old, new = first.mean(axis=0), second.mean(axis=0)
        for index in np.flatnonzero(np.ma.filled(abs(new - old) > bar * (1 + 2 / freedom) * error + 1e-9, False)):
            moves.append(Move(classes.labels[int(index)], name, float(old[index]), float(new[index])))
    return Rows(sorted(moves, key=lambda move: -abs(move.after - move.before))[:5])


def _changes(points: Sequence[Point], spec: MetricSpec, classes: _Classes) -> list[Change]:
    defined = [(index, point.value) for index, point in enumerate(points) if point.value is not None]
    shifts = find_shifts([value for _, value in defined])
    edges = [0, *(cut for cut, _ in shifts), len(defined)]
    levels = [defined[start:end] for start, end in itertools.pairwise(edges)]
    changes = []
    for (_, p_value), (earlier, later) in zip(shifts, itertools.pairwise(levels), strict=True):
        before, after = (statistics.fmean(value for _, value in level) for level in (earlier, later))
        moves = _moves(classes, [index for index, _ in earlier], [index for index, _ in later])
        changes.append(
            Change(
                points[later[0][0]].run, after - before, before, after, spec.is_worse(after - before), p_value, moves
            )
        )
    return changes


def _track(name: str, values: Floats) -> Track:
    return Track(name, tuple(None if np.isnan(value) else value for value in values.tolist()))


def _class_tracks(classes: _Classes, changes: Sequence[Change]) -> tuple[tuple[Track, ...], tuple[Track, ...]]:
    """Recall for the classes that moved and then the largest, and the label mix of the largest."""
    moved = [move.label for change in reversed(changes) for move in change.classes]
    shown = sorted(list(dict.fromkeys([*moved, *classes.labels]))[:_TRACKS], key=sort_key)
    recall = tuple(_track(label, classes.values["recall"][:, classes.labels.index(label)]) for label in shown)
    totals = classes.support.sum(axis=1)
    shares = classes.support / np.where(totals > 0, totals, np.nan)[:, None]
    return recall, tuple(_track(label, shares[:, index]) for index, label in enumerate(classes.labels[:_MIX]))


def _points(
    runs: Sequence[StoredRun],
    values: Mapping[int, float | None],
    bands: Mapping[int, tuple[float, float] | None],
    checks: Sequence[GateEntry],
) -> list[Point]:
    outcomes = {run_id: entry.passed for run_id, entry in gate.standing(checks).items()}
    pauses = [(b.run.evaluated_at - a.run.evaluated_at).total_seconds() for a, b in itertools.pairwise(runs)]
    usual = statistics.median([pause for pause in pauses if pause] or [0])
    points = []
    for index, run in enumerate(runs):
        (method, content), (earlier_method, earlier) = (
            runs[i].run.test_set.split("-") for i in (index, max(index - 1, 0))
        )
        low, high = bands[run.id] or (None, None)
        after_gap = index > 0 and pauses[index - 1] > max(_GAP * usual, 3600)
        # Fingerprints made by different hash functions say nothing about each other.
        changed = content != earlier if method == earlier_method else run.run.examples != runs[index - 1].run.examples
        points.append(Point(run.run, values[run.id], low, high, outcomes.get(run.id), after_gap, changed))
    return points


def read_history(session: Session, runs: Sequence[StoredRun], metric: str | None) -> History:
    """`runs` are oldest first."""
    members: defaultdict[tuple[str, str], list[StoredRun]] = defaultdict(list)
    for run in runs:
        members[run.run.experiment, run.run.name].append(run)
    newest = [series[-1] for series in members.values()]
    if metric is None:
        same_task(newest)
    alike = [run for run in runs if run.run.task == newest[-1].run.task]
    spec = resolve_metric(session, runs, metric or default_metric(alike), every=False)
    for series in members.values() if spec.scope == "positive" else ():
        # A series whose positive class changed has no one line to draw.
        if named := [run for run in series if run.run.positive is not None and spec.applies(run.capabilities)]:
            resolve_metric(session, named, spec.name)
    found = metric_values.values(
        session, metric_values.source_for(session, runs, [spec], sliced=True), [spec], ACROSS_RUNS, runs
    )
    values = {run.id: found[run.id, WHOLE_RUN][1][spec.name] for run in runs}
    bands = intervals.bands(session, runs, spec, values)
    sliced: defaultdict[int, dict[tuple[str, str], tuple[int, float | None]]] = defaultdict(dict)
    for (run_id, slice_id), (row, numbers) in found.items():
        if slice_id != WHOLE_RUN:
            sliced[run_id][row.name, row.value] = (row.n, numbers[spec.name])

    result = []
    for (experiment, name), series in sorted(members.items()):
        checks, classes = gate.log_of(session, series), _read_classes(session, series)
        points = _points(series, values, bands, checks)
        changes = _changes(points, spec, classes)
        latest = next((sliced[run.id] for run in reversed(series) if run.id in sliced), {})
        largest = sorted(
            sorted(latest, key=lambda key: -latest[key][0])[:_TRACKS], key=lambda key: (key[0], sort_key(key[1]))
        )
        slices = tuple(
            Track(
                f"{by} = {value or '(empty)'}",
                tuple(sliced.get(run.id, {}).get((by, value), (0, None))[1] for run in series),
            )
            for by, value in largest
        )
        status = status_of(points, changes, gate.standing(checks), spec)
        result.append(
            Series(
                name,
                experiment,
                status,
                Rows(points),
                Rows(changes),
                Rows(checks),
                classes.count,
                *_class_tracks(classes, changes),
                slices,
            )
        )
    notes = averaging_notes(session, runs, spec, ACROSS_RUNS, display_names(run.run for run in runs))
    return History(spec.name, Rows(result), tuple(notes), spec.metric.higher_is_better)
