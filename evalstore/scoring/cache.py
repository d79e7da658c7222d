"""Everything that is stored beside a run's rows, so that metrics and history never have to read them."""

import math
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Relation
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import STORED_KS, all_specs
from evalstore.metrics.queries import CURVES, is_stored
from evalstore.metrics.registry import PER_CLASS, Capability
from evalstore.sampling.bootstrap import FEWEST_RESAMPLES, spread
from evalstore.sampling.cells import Population
from evalstore.sampling.scorers import scorers_for
from evalstore.tasks import summaries
from evalstore.tasks.base import RunDataset

_BLOCKS = 200
# A band's width is known to 5% from 200 resamples, and to 10% from the 50 that the widest runs get.
_FEWEST = 50
_MOST_CLASS_DRAWS = 200_000


def _spreads(session: Session, dataset: RunDataset) -> Relation:
    """The spread of each metric. History finds those of one class's counts from the four counts themselves."""
    specs = [
        m for m in all_specs() if m.applies(dataset.capabilities) and not m.of_one_class and m.metric.name != "fbeta"
    ]
    curves = [PER_CLASS[name] for name in CURVES] if Capability.SCORES in dataset.capabilities else []
    resamples = min(FEWEST_RESAMPLES, max(_FEWEST, _MOST_CLASS_DRAWS // len(dataset.classes)))
    rows: list[tuple[str, int | None, float, float]] = []
    for scorer in scorers_for(specs, dataset.capabilities, ACROSS_RUNS, curves):
        sample = Population(session, scorer, [dataset], blocks=_BLOCKS).sample()
        found = spread(session, sample, resamples, seed=0)
        whole = found.specs
        rows += [(m.name, None, whole.mean[index], whole.deviation[index]) for index, m in enumerate(scorer.specs)]
        codes = {known.key: known.code for known in dataset.classes}
        for name, moments in found.classes.items():
            rows += [(name, codes[key], moments.mean[i], moments.deviation[i]) for i, key in enumerate(sample.keys)]
    defined = (row for row in rows if math.isfinite(row[3]))
    return session.upload(defined, metric="VARCHAR", code="INTEGER", mean="DOUBLE", deviation="DOUBLE")


def count(
    session: Session,
    dataset: RunDataset,
    slices: Relation,
    ks: Iterable[int] | None = STORED_KS,
    picked: Sequence[int] | None = None,
) -> dict[sa.Table, Relation]:
    """The summaries that metrics are read from: only the counts, where `ks` is None.

    Each example's own counts cover the `picked` classes.
    """
    stored = [spec for spec in all_specs(ks or ()) if is_stored(spec) and spec.applies(dataset.capabilities)]
    queries = {
        tables.class_counts: summaries.class_counts(dataset, slices),
        tables.confusion: summaries.confusion(dataset, slices) if dataset.task.has_confusion else None,
        tables.example_counts: (
            summaries.example_counts(dataset, slices, picked)
            if Capability.EXAMPLE_COUNTS in dataset.capabilities
            else None
        ),
        tables.stored_values: None if ks is None else summaries.stored_values(dataset, slices, stored),
    }
    return {table: session.stage(query) for table, query in queries.items() if query is not None}


def summarise(session: Session, dataset: RunDataset, slices: Relation) -> dict[sa.Table, Relation]:
    types = {"code": "INTEGER", "label": "VARCHAR", "key": "VARCHAR", "declared": "BOOLEAN", "positive": "BOOLEAN"}
    return count(session, dataset, slices) | {
        tables.classes: session.upload(dataset.classes, **types),
        tables.slices: slices,
        tables.spreads: _spreads(session, dataset),
    }
