"""How much a run's metric varies over resamples. Each spread is made when it is first asked for, and then kept."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import Class, StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among, constant, f
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.scoring.datasets import dataset_of
from evalstore.stats import evidence
from evalstore.stats.bootstrap import spread
from evalstore.stats.cells import Population, Sample
from evalstore.stats.replicates import FEWEST_RESAMPLES
from evalstore.stats.scorers import scorers_for
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset

_BLOCKS = 200
_AT_ONCE = 100
# A band's width is known to 5% from 200 resamples, and to 10% from the 50 that the widest runs get.
_FEWEST = 50
_MOST_CLASS_DRAWS = 200_000


class KeptSpread(NamedTuple):
    """The bootstrap's mean and standard deviation. Both are None where too few resamples had a value."""

    mean: float | None
    deviation: float | None
    # The effective number of clusters or examples behind the value.
    units: float | None = None


def _confusion_samples(session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> Iterator[tuple[int, Sample]]:
    """Runs with the same classes are read in one query, each as if it were a slice of the first."""
    classes, cells, own = tables.classes.c, tables.confusion.c, defaultdict(list)
    query = sa.select(classes.run_id, *(classes[name] for name in Class._fields))
    for run_id, *found in session.rows(
        query.where(among(classes.run_id, (it.id for it in runs))).order_by(classes.code)
    ):
        own[run_id].append(Class(*found))
    alike = defaultdict(list)
    for run in runs:
        alike[tuple(own[run.id]), run.capabilities, run.schema.weighted].append(run)
    for (known, capabilities, _), group in alike.items():
        ids, first = [run.id for run in group], group[0]
        whole = sa.select(tables.confusion, f.list_value(cells.run_id).label("slices"))
        rows = whole.where(among(cells.run_id, ids), cells.slice_id == constant(tables.WHOLE_RUN)).subquery()
        dataset = RunDataset(TASKS[first.run.task], capabilities, first.schema, known, rows, rows, rows)
        (scorer,) = scorers_for([spec], capabilities, ACROSS_RUNS)
        population = Population(session, scorer, [dataset], slices_from=[0])
        yield from population.slices(0, ids).items()
        population.close()


def _samples(session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> Iterator[tuple[int, Sample]]:
    plain = []
    for run in runs:
        (scorer,) = scorers_for([spec], run.capabilities, ACROSS_RUNS)
        if TASKS[run.run.task].has_confusion and not (scorer.reads_rows or run.schema.cluster or run.run.pending):
            plain.append(run)
            continue
        population = Population(session, scorer, [dataset_of(session, run)], blocks=_BLOCKS)
        yield run.id, population.sample()
        population.close()
    for start in range(0, len(plain), _AT_ONCE):
        yield from _confusion_samples(session, plain[start : start + _AT_ONCE], spec)


def _resampled(session: Session, sample: Sample, spec: MetricSpec, value: float) -> KeptSpread:
    resamples = min(FEWEST_RESAMPLES, max(_FEWEST, _MOST_CLASS_DRAWS // max(len(sample.keys), 1)))
    found = spread(session, sample, resamples, seed=0)
    mean, deviation = found.mean_around(value, 0), float(found.specs.deviation[0])
    if not math.isfinite(deviation):
        return KeptSpread(None, None)
    return KeptSpread(mean, deviation, evidence.size_of(sample, spec))


def _codes(session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> dict[int, int | None]:
    """The `code` under which each run's spread is kept. A run that lacks the spec's class has no entry."""
    if not spec.of_one_class:
        return dict.fromkeys(run.id for run in runs)
    classes = tables.classes.c
    chosen = classes.positive if spec.key is None else classes.key == spec.key
    query = sa.select(classes.run_id, classes.code).where(among(classes.run_id, (run.id for run in runs)), chosen)
    return {row.run_id: row.code for row in session.rows(query)}


def spreads_of(
    session: Session, runs: Sequence[StoredRun], spec: MetricSpec, values: Mapping[int, float]
) -> dict[int, KeptSpread]:
    """By run id, over the truth's classes. `values` has each run's value of the spec."""
    table, codes = tables.spreads, _codes(session, runs, spec)
    name = spec.metric.name if spec.of_one_class else spec.cache_key
    kept = sa.select(table).where(among(table.c.run_id, codes), table.c.metric == name)
    found = {
        row.run_id: KeptSpread(row.mean, row.deviation, row.units)
        for row in (session.rows(kept) if session.caching else ())
        if row.code == codes[row.run_id]
    }
    lacking = [run for run in runs if run.id in codes and run.id not in found]
    made = {
        run_id: _resampled(session, sample, spec, values[run_id]) for run_id, sample in _samples(session, lacking, spec)
    }
    if made:
        rows = ((run_id, name, codes[run_id], *moments) for run_id, moments in made.items())
        types = {"run_id": "INTEGER", "metric": "VARCHAR", "code": "INTEGER"} | dict.fromkeys(
            KeptSpread._fields, "DOUBLE"
        )
        session.keep(table, session.upload(rows, **types))
    return found | made
