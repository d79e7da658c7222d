"""Everything that is stored beside a run's rows, so that metrics and history never have to read them."""

import math
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Relation
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import STORED_KS, all_measures
from evalstore.metrics.queries import CURVES, is_stored
from evalstore.metrics.registry import PER_CLASS, Feature
from evalstore.sampling.bootstrap import FEWEST_RESAMPLES, spread
from evalstore.sampling.cells import Population
from evalstore.sampling.lenses import lenses_for
from evalstore.tasks import summaries
from evalstore.tasks.base import Subject

_BLOCKS = 200
# A band's width is known to 5% from 200 resamples, and to 10% from the 50 that the widest runs get.
_FEWEST = 50
_MOST_CLASS_DRAWS = 200_000


def _spreads(session: Session, subject: Subject) -> Relation:
    """The spread of each metric. History finds those of one class's counts from the four counts themselves."""
    measures = [
        m for m in all_measures() if m.applies(subject.features) and not m.of_one_class and m.metric.name != "fbeta"
    ]
    curves = [PER_CLASS[name] for name in CURVES] if Feature.SCORES in subject.features else []
    resamples = min(FEWEST_RESAMPLES, max(_FEWEST, _MOST_CLASS_DRAWS // len(subject.classes)))
    rows: list[tuple[str, int | None, float, float]] = []
    for lens in lenses_for(measures, subject.features, ACROSS_RUNS, curves):
        sample = Population(session, lens, [subject], blocks=_BLOCKS).sample()
        found = spread(session, sample, resamples, seed=0)
        whole = found.measures
        rows += [(m.name, None, whole.mean[index], whole.deviation[index]) for index, m in enumerate(lens.measures)]
        codes = {known.key: known.code for known in subject.classes}
        for name, moments in found.classes.items():
            rows += [(name, codes[key], moments.mean[i], moments.deviation[i]) for i, key in enumerate(sample.keys)]
    defined = (row for row in rows if math.isfinite(row[3]))
    return session.upload(defined, metric="VARCHAR", code="INTEGER", mean="DOUBLE", deviation="DOUBLE")


def count(
    session: Session,
    subject: Subject,
    slices: Relation,
    ks: Iterable[int] | None = STORED_KS,
    picked: Sequence[int] | None = None,
) -> dict[sa.Table, Relation]:
    """The summaries that metrics are read from: only the counts, where `ks` is None.

    Each example's own counts cover the `picked` classes.
    """
    stored = [measure for measure in all_measures(ks or ()) if is_stored(measure) and measure.applies(subject.features)]
    queries = {
        tables.class_counts: summaries.class_counts(subject, slices),
        tables.confusion: summaries.confusion(subject, slices) if subject.task.has_confusion else None,
        tables.example_counts: (
            summaries.example_counts(subject, slices, picked) if Feature.EXAMPLE_COUNTS in subject.features else None
        ),
        tables.stored_values: None if ks is None else summaries.stored_values(subject, slices, stored),
    }
    return {table: session.stage(query) for table, query in queries.items() if query is not None}


def summarise(session: Session, subject: Subject, slices: Relation) -> dict[sa.Table, Relation]:
    types = {"code": "INTEGER", "label": "VARCHAR", "key": "VARCHAR", "declared": "BOOLEAN", "positive": "BOOLEAN"}
    return count(session, subject, slices) | {
        tables.classes: session.upload(subject.classes, **types),
        tables.slices: slices,
        tables.spreads: _spreads(session, subject),
    }
