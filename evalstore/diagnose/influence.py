"""How far each example pulls a metric down: its influence, the first-order change in the value when it is added.

A slice's value differs from the whole run's by about the mean influence of its examples. That turns any metric into
one number for each example, which a search can sum. The derivatives are taken numerically from the registry's SQL.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.compare.outcomes import chosen_class
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, among, constant, double, f
from evalstore.estimates.arrays import Flags, Floats, Ints
from evalstore.metrics.averages import Averaging, ordered
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Kind, Terms
from evalstore.stats.cells import Entries, Sample, class_keys
from evalstore.stats.replicates import Replicates, ReplicateSums
from evalstore.stats.scorers import NO_CLASS, Scorer, scorers_for
from evalstore.tasks.base import RunDataset

# A curve is merged into this many steps for each class. Only the test's power depends on that, not its level.
_STEPS = 64
# Rows of summaries that are scored for one set of derivatives. Past this, classes of similar size share theirs.
_BUDGET = 2_000_000
# The nudge, as a share of one example.
_NUDGE = 1e-3


@dataclass(frozen=True)
class Influence:
    """For each example, its loss by each criterion, and whether the metric depends on it at all."""

    losses: Sequence[Floats]
    relevant: Flags

    def minus(self, other: "Influence") -> "Influence":
        return Influence(
            [a - b for a, b in zip(self.losses, other.losses, strict=True)], self.relevant | other.relevant
        )


def _groups(klass: Ints, step: Ints, support: Floats) -> Ints:
    """The keys that are nudged together."""
    classes, of_key = np.unique(klass, return_inverse=True)
    steps = int(step.max()) + 1
    affordable = max(1, _BUDGET // (3 * steps * len(klass)))
    rank = np.argsort(np.argsort(-np.bincount(of_key, support), kind="stable"))
    group = rank * min(affordable, len(classes)) // len(classes)
    return np.unique(group[of_key] * steps + step, return_inverse=True)[1]


def _derivatives(
    session: Session, scorer: Scorer, dataset: RunDataset, summary: dict[str, Any], n: float, w: float
) -> tuple[Floats, float]:
    """The metric's derivatives by each key's three sums, and by the total weight."""
    keys = class_keys([dataset])
    index = {key: number for number, key in enumerate(keys)}
    klass = np.array([*(index[found.key] for found in dataset.classes), NO_CLASS])[summary["code"]]
    step, sums, count = summary["step"].astype(np.int64), np.column_stack([summary[name] for name in "abc"]), len(klass)
    one, zero = np.ones(1), np.zeros(1, dtype=np.int64)
    entries = Entries(np.zeros(count, dtype=np.int64), np.arange(count), sums, klass, step)
    replicates = Replicates(session, [Sample(scorer, [dataset], keys, one * n, one * w, one * w, [entries], zero)])
    (observed,) = replicates.as_observed()
    order = np.lexsort((step, klass))  # The keys as `replicates` has them.
    group, nudge = _groups(klass, step, sums[:, 0] + sums[:, 2])[order], _NUDGE * w / n
    groups = int(group.max()) + 1

    # The first replicate is the run itself, and the second has more weight in all.
    nudged = np.repeat(observed.sums, 2 + 3 * groups, axis=0)
    for part in range(3):
        nudged[2 + part * groups + group, part * count + np.arange(count)] += nudge
    totals = np.full(len(nudged), w)
    totals[1] += nudge
    values = replicates.score([ReplicateSums(nudged, totals, 0)])[0][:, 0]
    changes = np.nan_to_num(values[1:] - values[0])
    changes[np.abs(changes) < 2e-15 * max(abs(values[0]), 1e-3)] = 0
    found = np.empty((count, 3))
    found[order] = (changes[1:].reshape(3, groups) / np.bincount(group))[:, group].T / nudge
    return found, float(changes[0] / nudge)


def _units(session: Session, scorer: Scorer, dataset: RunDataset, rows: Relation) -> tuple[Relation, Any]:
    """The numbered units to score, and an index that gives each row its unit."""
    cell = {name: column.label(name) for name, column in scorer.cell(dataset, rows).items()}
    if scorer.reads_rows or not dataset.task.has_confusion:
        return session.stage(sa.select(rows.c.place.label("unit"), *cell.values(), rows.c.n, rows.c.w)), slice(None)
    # There are far fewer outcomes than examples, so each outcome is one unit.
    merged = sa.select(*cell.values(), f.sum(rows.c.n).label("n"), f.sum(rows.c.w).label("w"))
    numbered = session.stage_numbered(merged.group_by(*cell.values()))
    units = sa.select(numbered.c.place.label("unit"), *list(numbered.c)[1:]).subquery()
    same = sa.and_(*(units.c[name].is_not_distinct_from(column) for name, column in cell.items()))
    found = session.arrays(sa.select(rows.c.place, units.c.unit).join_from(rows, units, same))
    unit_of = np.empty(len(found["place"]), dtype=np.intp)
    unit_of[found["place"]] = found["unit"]
    return units, unit_of


def _entries(
    session: Session, scorer: Scorer, dataset: RunDataset, spec: MetricSpec, units: Relation
) -> sa.TableClause:
    found = scorer.entries(dataset, units).subquery()
    step: Expr = found.c.step
    if spec.metric.kind is Kind.CURVE:
        width = f.max(step).over(partition_by=found.c.code).op("//")(constant(_STEPS)) + constant(1)
        step = step.op("//")(width)
    query = sa.select(found.c.unit, found.c.code, step.label("step"), *(found.c[name] for name in "abc"))
    chosen = chosen_class(dataset, spec)
    return session.stage(query if chosen is None else query.where(among(found.c.code, chosen)))


def _by_unit(
    session: Session, entries: Relation, summary: dict[str, Any], criteria: Sequence[Floats], size: int
) -> Floats:
    """Each unit's entries times their derivatives, summed, for each criterion."""
    columns = {"code": summary["code"], "step": summary["step"]}
    for number, criterion in enumerate(criteria):
        columns |= {f"{name}{number}": criterion[:, part].copy() for part, name in enumerate("abc")}
    slopes = sa.table("slopes", *map(sa.column, columns))
    products = (sum(entries.c[name] * slopes.c[f"{name}{n}"] for name in "abc") for n in range(len(criteria)))
    query = sa.select(entries.c.unit, *(f.sum(product).label(f"criterion{n}") for n, product in enumerate(products)))
    query = query.join_from(entries, slopes, sa.and_(slopes.c.code == entries.c.code, slopes.c.step == entries.c.step))
    with session.borrowing(columns, slopes.name):
        found = session.arrays(query.group_by(entries.c.unit))
    losses = np.zeros((len(criteria), size))
    losses[:, found["unit"]] = [found[f"criterion{n}"] for n in range(len(criteria))]
    return losses


def _of_quantile(session: Session, dataset: RunDataset, spec: MetricSpec, rows: Relation) -> Influence:
    measure = dataset.measure(rows, str(spec.measure))
    groups = sa.select(measure.label("value"), f.sum(rows.c.w).label("weight")).group_by(measure).subquery()
    value = session.one(sa.select(spec.metric.expression(Terms.of(ordered(groups).subquery()))))[0] or 0.0
    above = f.coalesce(double(measure > constant(value)), constant(0.0))
    found = session.arrays(sa.select(above.label("above"), measure.is_not(None).label("known")).order_by(rows.c.place))
    return Influence([(found["above"] - 1 + (spec.metric.level or 0)) * found["known"]], found["known"])


def influence(
    session: Session, dataset: RunDataset, spec: MetricSpec, averaging: Averaging, rows: Relation
) -> Influence:
    """`rows` are the dataset's, each with its `place` from 0 in the arrays to return."""
    if spec.metric.kind is Kind.QUANTILE:
        return _of_quantile(session, dataset, spec, rows)
    (scorer,) = scorers_for([spec], dataset.capabilities, averaging)
    units, unit_of = _units(session, scorer, dataset, rows)
    size, n, w = session.one(sa.select(f.count(), f.sum(units.c.n), f.sum(units.c.w)))

    entries = _entries(session, scorer, dataset, spec, units)
    keys = [entries.c.code, entries.c.step]
    sums = (f.sum(entries.c[name] * units.c.w).label(name) for name in "abc")
    query = sa.select(*keys, *sums).join_from(entries, units, units.c.unit == entries.c.unit)
    summary = session.arrays(query.group_by(*keys).order_by(*keys))
    slopes, by_total = _derivatives(session, scorer, dataset, summary, float(n), float(w))
    criteria = [slopes]
    if spec.mean_of_classes and not spec.over_examples(dataset.capabilities):
        # Noise in a few rare classes can hide a slice where the common ones fail, so also weight by class size.
        of_key = np.unique(summary["code"], return_inverse=True)[1]
        support = np.bincount(of_key, summary["a"] + summary["c"])
        criteria.append(slopes * (support / support.mean())[of_key, None])
    gains = _by_unit(session, entries, summary, criteria, size)
    session.drop(entries)
    gains[0] += by_total
    gains[0][np.abs(gains[0]) <= _NUDGE * abs(by_total)] = 0
    losses = gains[:, unit_of] * (-1 if spec.metric.higher_is_better else 1) * float(w)
    return Influence(list(losses), losses[0] != 0)
