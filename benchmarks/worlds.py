"""Simulated test sets whose true metric values are known, in the form that evalstore's own tests take.

A trial skips the store: it draws the cells that a comparison would read, and hands them to the product's resampling
and tests. Observed and true values come from the plain NumPy formulas here, which share nothing with the product.
"""

import itertools
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import sqlalchemy as sa

from evalstore.db.catalog import Class, RunSchema
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.registry import PER_CLASS, Capability
from evalstore.stats.cells import Population
from evalstore.stats.scorers import scorers_for
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset

TASK = TASKS["single-label"]
# A quarter of the default, which only adds noise, and so counts against the product.
RESAMPLES = 500
SHARES = {"balanced": [0.25] * 4, "skewed": [0.6, 0.25, 0.12, 0.03]}


def share(flags):
    return float(np.mean(flags)) if len(flags) else None


def outcome(tests, true_gap=0.0):
    """How often tests are significant, and how often their intervals hold the true gap."""
    made = [test for test in tests if test.p_value is not None]
    return {
        "significant": share([test.p_value < 0.05 for test in made]),
        "coverage": share([test.low <= true_gap <= test.high for test in made]),
    }


def binary(recall, false_alarms):
    return np.array([[1 - false_alarms, false_alarms], [1 - recall, recall]])


def model(recalls):
    """P(prediction | truth): each class is found at its recall, and otherwise taken for any other."""
    recalls = np.asarray(recalls, dtype=float)
    size = len(recalls)
    return np.where(np.eye(size, dtype=bool), recalls[:, None], (1 - recalls[:, None]) / (size - 1))


def joint(shares, first, second, alike=0.5):
    """P(truth, first's prediction, second's). With chance `alike` they go the same way as far as they can."""
    both = np.minimum(first, second)
    rest = [side - both for side in (first, second)]
    left = np.maximum(rest[0].sum(axis=1), 1e-300)[:, None, None]
    together = both[:, :, None] * np.eye(len(shares)) + rest[0][:, :, None] * rest[1][:, None, :] / left
    apart = first[:, :, None] * second[:, None, :]
    return np.asarray(shares)[:, None, None] * (alike * together + (1 - alike) * apart)


def class_counts(matrix):
    tp = np.diag(matrix)
    return tp, matrix.sum(axis=0) - tp, matrix.sum(axis=1) - tp


def value_of(name, matrix):
    tp, fp, fn = class_counts(matrix)
    with np.errstate(invalid="ignore"):
        f1, precision = 2 * tp / (2 * tp + fp + fn), tp / (tp + fp)
    value = {"macro_f1": f1[tp + fn > 0].mean(), "accuracy": tp.sum() / matrix.sum(), "f1": f1[-1]}
    found = float(value.get(name, precision[-1]))
    return None if np.isnan(found) else found


def is_thin(*matrices):
    return any(min(tp.min(), fn.min()) < 10 for tp, _, fn in map(class_counts, matrices))


def class_row(matrix, index):
    """What the product reads of one class from the store."""
    tp, fp, fn = (float(counts[index]) for counts in class_counts(matrix))
    shares = {"recall": tp / (tp + fn) if tp + fn else None, "precision": tp / (tp + fp) if tp + fp else None}
    return SimpleNamespace(key=str(index), label=str(index), thin=min(tp, fn) < 10, **shares)


def datasets(session, classes, truth, predictions, scores=None):
    """Runs over NumPy columns. With two classes, the second is positive."""
    known = [Class(code, str(code), str(code), False, classes == 2 and code == 1) for code in range(classes)]
    capabilities = TASK.capabilities | (
        {Capability.SCORES, Capability.PROBABILITIES, Capability.CONFIDENCE} if scores else set()
    )
    found = []
    for side, prediction in enumerate(predictions):
        ones = np.ones(len(truth))
        columns = {"position": np.arange(len(truth)), "truth": truth, "prediction": prediction}
        columns |= {"n": ones, "w": ones, "w2": ones, "score": scores[side] if scores else ones}
        with session.driver() as driver:
            driver.register(f"side{side}", columns)
        table = sa.table(f"side{side}", *map(sa.column, columns))
        rows = sa.select(
            table, sa.func.list_value(table.c.score).label("scores"), sa.null().label("example_id")
        ).subquery()
        found.append(RunDataset(TASK, capabilities, RunSchema(score_codes=[1] if scores else []), known, rows, rows))
    return found


@dataclass
class Cells:
    """Every possible cell of one or two runs, read once, so that a trial has only to say how full each is."""

    sample: object

    @classmethod
    def of(cls, session, classes, runs, spec, per_class=()):
        truth, *predictions = np.array(list(itertools.product(range(classes), repeat=runs + 1))).T.copy()
        found = datasets(session, classes, truth, predictions)
        (scorer,) = scorers_for([spec], TASK.capabilities, ACROSS_RUNS, [PER_CLASS[name] for name in per_class])
        return cls(Population(session, scorer, found).sample())

    def filled(self, counts):
        held = np.flatnonzero(counts)
        counts = counts.ravel()[held].astype(float)
        return self.sample.part(held, counts, counts, counts)

    def in_clusters(self, counts):
        """`counts` has a row of cells for each cluster."""
        counts, sides = counts.reshape(len(counts), -1).astype(float), []
        for side in self.sample.sides:
            by_cell = np.zeros((counts.shape[1], len(side.klass), 3))
            by_cell[side.unit, side.key] = side.values
            values = np.tensordot(counts, by_cell, 1)
            unit, key = np.nonzero(values.any(axis=2))
            sides.append(replace(side, unit=unit, key=key, values=values[unit, key]))
        sizes = counts.sum(axis=1)
        return replace(
            self.sample, n=sizes, w=sizes, w2=sizes, sides=sides, blocks=np.arange(len(sizes)), clusters=len(sizes)
        )
