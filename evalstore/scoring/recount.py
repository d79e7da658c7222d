"""Summaries made afresh from a run's rows, for the few questions that the stored ones can't answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.tables import rows_of
from evalstore.errors import EvalstoreError
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import Summaries
from evalstore.scoring import values as metric_values
from evalstore.scoring.cache import count
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks.base import RunDataset


def at_threshold(session: Session, run: StoredRun, threshold: float | None) -> RunDataset:
    dataset = dataset_of(session, run)
    if threshold is None:
        return dataset
    run.require_rows("--threshold")
    rescored = dataset.task.rescored(dataset, threshold)
    if rescored is None:
        raise EvalstoreError(
            f"No threshold decides the predictions of {run}. That takes scores and two classes, one of them "
            "positive, or a multi-label run with a score for each label."
        )
    rows = rescored.subquery()
    return replace(dataset, rows=rows, cells=rows, slice_cells=None)


def source_of(
    session: Session,
    dataset: RunDataset,
    run: StoredRun,
    sliced_as: StoredRun,
    specs: Sequence[MetricSpec],
    keys: Sequence[str] | None = None,
    *,
    sliced: bool,
) -> Summaries:
    """Count `dataset`, and offer that as the summaries of `run`. They give `specs`."""
    theirs = rows_of(tables.slices, sliced_as.id)
    slices = sa.select(*(column for column in theirs.c if column.name != "run_id")).subquery()
    counted = count(session, dataset, slices, specs, dataset.picked(keys))
    fresh: dict[str, Any] = {
        table.name: metric_values.labelled(relation, run.id) for table, relation in counted.items()
    }
    return Summaries([run.id], sliced, slices=metric_values.labelled(slices, run.id), **fresh)
