"""A series' classes over time: their recall and share, and which of them moved at a shift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sqlalchemy as sa

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import constant, f
from evalstore.estimates.arrays import Floats
from evalstore.interface.results import Rows
from evalstore.metrics import queries
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.queries import Summaries
from evalstore.metrics.registry import Capability
from evalstore.monitor.results import Change, Move, Track
from evalstore.text.spelling import sort_key

_CLASSES_READ = 2000
MOST_TRACKS = 24
_MIX = 6


@dataclass(frozen=True)
class ClassHistory:
    """The largest classes of a series. Each matrix has a row for each run and a column for each class."""

    count: int
    labels: Sequence[str]
    support: Floats
    values: Mapping[str, Floats]

    def of_runs(self, places: Sequence[int]) -> "ClassHistory":
        rows = list(places)
        return replace(self, support=self.support[rows], values={name: it[rows] for name, it in self.values.items()})


def read_classes(session: Session, runs: Sequence[StoredRun]) -> ClassHistory:
    if len(runs) < 2 or Capability.CLASSES not in runs[-1].capabilities:
        return ClassHistory(0, [], np.zeros((len(runs), 0)), {})
    names = ["recall", "precision"]
    with_classes = [run.id for run in runs if Capability.CLASSES in run.capabilities]
    classes = queries.class_summary(Summaries(with_classes), ACROSS_RUNS, curves=False)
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

    return ClassHistory(
        session.count(known), labels, np.nan_to_num(matrix("support")), {name: matrix(name) for name in names}
    )


def moved_classes(classes: ClassHistory, before: Sequence[int], after: Sequence[int]) -> Rows[Move]:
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


def _track(name: str, values: Floats) -> Track:
    return Track(name, tuple(None if np.isnan(value) else value for value in values.tolist()))


def class_tracks(classes: ClassHistory, changes: Sequence[Change]) -> tuple[tuple[Track, ...], tuple[Track, ...]]:
    """Recall for the classes that moved and then the largest, and the label mix of the largest."""
    moved = [move.label for change in reversed(changes) for move in change.classes]
    shown = sorted(list(dict.fromkeys([*moved, *classes.labels]))[:MOST_TRACKS], key=sort_key)
    recall = tuple(_track(label, classes.values["recall"][:, classes.labels.index(label)]) for label in shown)
    totals = classes.support.sum(axis=1)
    shares = classes.support / np.where(totals > 0, totals, np.nan)[:, None]
    return recall, tuple(_track(label, shares[:, index]) for index, label in enumerate(classes.labels[:_MIX]))
