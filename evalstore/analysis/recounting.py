"""Summaries made afresh from a run's rows, for the few questions that the stored ones can't answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.analysis import reading
from evalstore.analysis.subjects import subject_of
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.tables import rows_of
from evalstore.errors import EvalstoreError
from evalstore.ingest.summarise import count
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import STORED_KS, Measure
from evalstore.metrics.queries import Source, is_stored
from evalstore.metrics.registry import Kind
from evalstore.sampling.cells import identity
from evalstore.tasks.base import Subject
from evalstore.tasks.summaries import summed


def at_threshold(session: Session, run: StoredRun, threshold: float | None) -> Subject:
    subject = subject_of(session, run)
    if threshold is None:
        return subject
    run.require_rows("--threshold")
    rescored = subject.task.rescored(subject, threshold)
    if rescored is None:
        raise EvalstoreError(
            f"No threshold decides the predictions of {run}. That takes scores and two classes, one of them "
            "positive, or a multi-label run with a score for each label."
        )
    rows = rescored.subquery()
    return replace(subject, rows=rows, cells=rows, slice_cells=None)


def source_of(
    session: Session,
    subject: Subject,
    run: StoredRun,
    sliced_as: StoredRun,
    ks: Sequence[int] = (),
    keys: Sequence[str] | None = None,
    *,
    sliced: bool,
    stored: bool = True,
) -> Source:
    """Count `subject`, and offer that as the summaries of `run`. Without `stored`, only counts are made."""
    theirs = rows_of(tables.slices, sliced_as.id)
    slices = sa.select(*(column for column in theirs.c if column.name != "run_id")).subquery()
    counted = count(session, subject, slices, [*STORED_KS, *ks] if stored else None, subject.picked(keys))
    fresh: dict[str, Any] = {table.name: reading.labelled(relation, run.id) for table, relation in counted.items()}
    return Source([run.id], sliced, slices=reading.labelled(slices, run.id), **fresh)


def on_slices_of(
    session: Session, run: StoredRun, owner: StoredRun, measure: Measure, averaging: Averaging
) -> dict[int, float | None]:
    """A run's value on each slice of another run that has the same examples."""
    subject, theirs = subject_of(session, run), subject_of(session, owner).rows
    same = identity(subject, subject.rows) == identity(subject, theirs)
    own = (column for column in subject.rows.c if column.name != "slices")
    rows = sa.select(*own, theirs.c.slices).join_from(subject.rows, theirs, same).subquery()
    keys = [rows.c[name] for name in (*subject.task.outcome_columns, "slices")]
    cells = session.stage(sa.select(*keys, *summed(rows)).group_by(*keys))
    lent = replace(subject, rows=rows, cells=cells, layout=replace(run.layout, slices=owner.layout.slices))
    stored = is_stored(measure) or measure.metric.kind is Kind.CURVE
    source = source_of(session, lent, run, owner, [measure.k] if measure.k else [], sliced=True, stored=stored)
    found = reading.values(session, source, [measure], averaging, [run])
    return {slice_id: numbers[measure.name] for (_, slice_id), (_, numbers) in found.items()}
