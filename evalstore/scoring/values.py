"""Metric values, class by class and run by run, read from summaries."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import Relation, Select, constant, divide
from evalstore.metrics import averages, queries
from evalstore.metrics.averages import THIN, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import Summaries
from evalstore.metrics.registry import CURVES, PER_CLASS, Capability, Kind
from evalstore.scoring import cache

Place = tuple[int, int]  # run id and slice id


def labelled(relation: Relation, run_id: int) -> Relation:
    return sa.select(constant(run_id).label("run_id"), *relation.c).subquery()


def source_for(
    session: Session, runs: Sequence[StoredRun], specs: Sequence[MetricSpec], *, sliced: bool = False
) -> Summaries:
    """The stored summaries of `runs`, with whatever `specs` need and the store lacks worked out from the rows."""
    source = Summaries([run.id for run in runs], sliced, stored_values=cache.stored_values(session, runs, specs))
    return source if any(run.run.estimated for run in runs) else replace(source, unknown_values=None)


@lru_cache(32)
def _for_any_run(build: Callable[..., Select], sliced: bool, *arguments: Any, **options: Any) -> Select:
    return build(Summaries(sliced=sliced, any_run=True, unknown_values=None), *arguments, **options)


def _read(
    session: Session, build: Callable[..., Select], source: Summaries, *arguments: Any, **options: Any
) -> Sequence[Row]:
    """Building a query of many metrics takes longer than running it, so that on one stored run is kept."""
    stored = vars(Summaries(source.run_ids, source.sliced, unknown_values=None))
    if source.run_ids and len(source.run_ids) == 1 and all(value is stored[key] for key, value in vars(source).items()):
        query = _for_any_run(build, source.sliced, *arguments, **options)
        return session.rows(query, {queries.RUN: source.run_ids[0]})
    return session.rows(build(source, *arguments, **options))


def values(
    session: Session, source: Summaries, specs: Sequence[MetricSpec], averaging: Averaging, runs: Sequence[StoredRun]
) -> dict[Place, tuple[Row, dict[str, float | None]]]:
    """For each run and slice, its row in `slices` and the value of each spec."""
    rankings = any(Capability.RANKS in run.capabilities for run in runs)
    rows = _read(session, queries.values, source, tuple(specs), averaging, rankings=rankings)
    first = len(tables.slices.c)
    names = [spec.name for spec in specs]
    return {(row.run_id, row.slice_id): (row, dict(zip(names, row[first:], strict=True))) for row in rows}


def whole_runs(
    session: Session, runs: Sequence[StoredRun], specs: Sequence[MetricSpec], averaging: Averaging
) -> dict[int, dict[str, float | None]]:
    found = values(session, source_for(session, runs, specs), specs, averaging, runs)
    return {run_id: numbers for (run_id, _), (_, numbers) in found.items()}


def _effective(trials: Any, squared: Any) -> Any:
    """Kish's effective size. Without weights it is the number of trials."""
    return divide(trials * trials, squared)


def trial_sizes(
    session: Session, source: Summaries, spec: MetricSpec, averaging: Averaging
) -> dict[Place, float | None]:
    """The effective number of trials behind a proportion."""
    if spec.metric.kind is Kind.EXAMPLE:
        slices = tables.slices
        query = sa.select(slices.c.run_id, slices.c.slice_id, _effective(slices.c.w, slices.c.w2))
        query = query.where(source.covers(slices))
    else:
        classes = queries.class_summary(source, averaging, curves=False)
        plain, squared = (averages.trials(spec, queries.columns_of(classes, squared=it)) for it in (False, True))
        keys = [classes.c.run_id, classes.c.slice_id]
        query = sa.select(*keys, _effective(plain, squared)).group_by(*keys)
    return {(row[0], row[1]): row[2] for row in session.rows(query)}


def class_rows(
    session: Session, source: Summaries, names: Sequence[str], averaging: Averaging, *, sizes: bool = False
) -> Sequence[Row]:
    """The whole runs' classes in label order, with the metrics `names` and, for proportions, `NAME_size`."""
    return _read(session, _class_query, replace(source, sliced=False), tuple(names), averaging, sizes)


def _class_query(source: Summaries, names: Sequence[str], averaging: Averaging, sizes: bool) -> Select:
    classes = queries.class_summary(source, averaging, curves=any(name in CURVES for name in names))
    plain, squared = queries.columns_of(classes), queries.columns_of(classes, squared=True)
    hits, misses = (sa.func.coalesce(_effective(classes.c[name], classes.c[f"{name}2"]), 0) for name in ("tp", "fn"))
    columns = [classes.c[name] for name in ("run_id", "code", "label", "key", "support", *queries.COUNTS)]
    columns += [classes.c[name] for name in ("listed", "picked", "positive")]
    columns += [(sa.func.least(hits, misses) < constant(THIN - 1e-9)).label("thin")]
    columns += [it.label(f"known_{it.name}") for it in queries.known_counts(classes)] if "unknown" in classes.c else []
    for name in names if sizes else ():
        if (trials := PER_CLASS[name].trials) is not None:
            columns.append(_effective(trials(plain), trials(squared)).label(f"{name}_size"))
    query = sa.select(*columns, *queries.class_values(classes, names, averaging))
    return query.order_by(classes.c.run_id, classes.c.code)
