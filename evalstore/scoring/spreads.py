"""How much a run's metric varies over resamples. Each spread is made when it is first asked for, and then kept."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.scoring.datasets import dataset_of
from evalstore.stats import evidence
from evalstore.stats.bootstrap import spread
from evalstore.stats.cells import Population
from evalstore.stats.replicates import FEWEST_RESAMPLES
from evalstore.stats.scorers import scorers_for

_BLOCKS = 200
# A band's width is known to 5% from 200 resamples, and to 10% from the 50 that the widest runs get.
_FEWEST = 50
_MOST_CLASS_DRAWS = 200_000


class KeptSpread(NamedTuple):
    """The bootstrap's mean and standard deviation. Both are None where too few resamples had a value."""

    mean: float | None
    deviation: float | None
    # The effective number of clusters behind the value, or None where examples are independent.
    units: float | None = None


def _resampled(session: Session, run: StoredRun, spec: MetricSpec) -> KeptSpread:
    dataset = dataset_of(session, run)
    (scorer,) = scorers_for([spec], dataset.capabilities, ACROSS_RUNS)
    resamples = min(FEWEST_RESAMPLES, max(_FEWEST, _MOST_CLASS_DRAWS // max(len(dataset.classes), 1)))
    population = Population(session, scorer, [dataset], blocks=_BLOCKS)
    sample = population.sample()
    population.close()
    found = spread(session, sample, resamples, seed=0).specs
    mean, deviation = float(found.mean[0]), float(found.deviation[0])
    if not math.isfinite(deviation):
        return KeptSpread(None, None)
    return KeptSpread(mean, deviation, evidence.size_of(sample, spec) if sample.clusters else None)


def _codes(session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> dict[int, int | None]:
    """The `code` under which each run's spread is kept. A run that lacks the spec's class has no entry."""
    if not spec.of_one_class:
        return dict.fromkeys(run.id for run in runs)
    classes = tables.classes.c
    chosen = classes.positive if spec.key is None else classes.key == spec.key
    query = sa.select(classes.run_id, classes.code).where(among(classes.run_id, (run.id for run in runs)), chosen)
    return {row.run_id: row.code for row in session.rows(query)}


def spreads_of(session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> dict[int, KeptSpread]:
    """By run id, over the truth's classes. The spec must apply to all the runs."""
    table, codes = tables.spreads, _codes(session, runs, spec)
    name = spec.metric.name if spec.of_one_class else spec.cache_key
    kept = sa.select(table).where(among(table.c.run_id, codes), table.c.metric == name)
    found = {
        row.run_id: KeptSpread(row.mean, row.deviation, row.units)
        for row in (session.rows(kept) if session.caching else ())
        if row.code == codes[row.run_id]
    }
    made = {run.id: _resampled(session, run, spec) for run in runs if run.id in codes and run.id not in found}
    if made:
        rows = ((run_id, name, codes[run_id], *moments) for run_id, moments in made.items())
        types = {"run_id": "INTEGER", "metric": "VARCHAR", "code": "INTEGER"} | dict.fromkeys(
            KeptSpread._fields, "DOUBLE"
        )
        session.keep(table, session.upload(rows, **types))
    return found | made
