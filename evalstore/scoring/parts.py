"""The metrics of any set of rows: some of a run's examples, other slices of them, or another threshold's outcomes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import ACROSS_RUNS, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import Summaries
from evalstore.scoring.datasets import whole
from evalstore.scoring.values import labelled, values
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import identity
from evalstore.tasks.rows import ParsedRun, dataset_from
from evalstore.tasks.summaries import CLASS_TYPES, cells_by_slice, count, summed
from evalstore.text.flags import flag


def with_slices_of(dataset: RunDataset, owner: RunDataset) -> RunDataset:
    """A run's examples, with the slices that another run gives them."""
    theirs = owner.rows.alias()
    own = (column for column in dataset.rows.c if column.name != "slices")
    same = identity(dataset, dataset.rows) == identity(dataset, theirs)
    rows = sa.select(*own, theirs.c.slices).join_from(dataset.rows, theirs, same).subquery()
    schema = replace(dataset.schema, slices=owner.schema.slices)
    return replace(dataset, rows=rows, cells=rows, slice_cells=None, schema=schema)


def _of_estimate(
    session: Session,
    dataset: RunDataset,
    run: StoredRun,
    specs: Sequence[MetricSpec],
    slices: Relation | None,
    averaging: Averaging,
) -> Summaries:
    from evalstore.estimates.summaries import summarise

    if slices is None:
        dataset = replace(dataset, schema=replace(dataset.schema, slices=()))
    counted = summarise(
        session, dataset, tables.rows_of(tables.slices, run.id) if slices is None else slices, specs, averaging
    )
    fresh: dict[str, Any] = {table.name: labelled(relation, run.id) for table, relation in counted.items()}
    fresh.setdefault(tables.unknown_values.name, None)
    return Summaries([run.id], slices is not None, **fresh)


def summaries_of(
    session: Session,
    dataset: RunDataset,
    run: StoredRun,
    specs: Sequence[MetricSpec],
    slices: Relation | None = None,
    averaging: Averaging = ACROSS_RUNS,
) -> Summaries:
    """Count any set of rows, and offer that as the summaries of `run`. They give `specs`.

    `slices` has the `slice_id`, `name`, `value` and `counted` of those that the rows name, the whole run among them.
    Each example's own counts cover the classes of the `averaging`.
    """
    if (dataset := whole(session, dataset)[0]).estimate:
        return _of_estimate(session, dataset, run, specs, slices, averaging)
    if dataset.cells is dataset.rows:
        alike = [dataset.rows.c[name] for name in (*dataset.task.outcome_columns, "slices")]
        dataset = replace(dataset, cells=session.stage(sa.select(*alike, *summed(dataset.rows)).group_by(*alike)))
    if slices is None:
        cells = None if dataset.slice_cells is None else dataset.cells
        dataset = replace(dataset, slice_cells=cells, schema=replace(dataset.schema, slices=()))
    known = tables.rows_of(tables.slices, run.id) if slices is None else slices
    members = cells_by_slice(dataset, known)
    sums = sa.select(members.c.slice_id, *summed(members)).group_by(members.c.slice_id).subquery()
    query = sa.select(*(known.c[name] for name in ("slice_id", "name", "value", "counted")), *list(sums.c)[1:])
    held = session.stage(query.join_from(known, sums, known.c.slice_id == sums.c.slice_id))
    counted = count(session, dataset, held, specs, dataset.picked(averaging.keys)) | {tables.slices: held}
    fresh: dict[str, Any] = {table.name: labelled(relation, run.id) for table, relation in counted.items()}
    return Summaries([run.id], slices is not None, unknown_values=None, **fresh)


def values_on(
    session: Session,
    dataset: RunDataset,
    run: StoredRun,
    spec: MetricSpec,
    averaging: Averaging,
    slices: Relation | None = None,
) -> dict[int, tuple[float | None, int]]:
    """By slice id, one metric of any set of rows, and their number of examples."""
    found = values(session, summaries_of(session, dataset, run, [spec], slices, averaging), [spec], averaging, [run])
    return {slice_id: (numbers[spec.name], int(row.n)) for (_, slice_id), (row, numbers) in found.items()}


def at_threshold(dataset: RunDataset, run: StoredRun, threshold: float | None) -> RunDataset:
    if threshold is None:
        return dataset
    run.require_rows(flag("--threshold"))
    rescored = dataset.task.rescored(dataset, threshold)
    if rescored is None:
        raise EvalstoreError(
            f"No threshold decides the predictions of {run}. That takes scores and two classes, one of them "
            "positive, or a multi-label run with a score for each label."
        )
    return dataset.with_rows(rescored.subquery())


def value_of_parsed(
    session: Session, parsed: ParsedRun, run: StoredRun, spec: MetricSpec, averaging: Averaging
) -> tuple[float | None, int]:
    """One metric of rows that have classes of their own, as against another truth, and their number of examples."""
    dataset = dataset_from(TASKS[run.run.task], parsed)
    if not parsed.digested or not spec.applies(dataset.capabilities):
        return None, 0
    (dataset,) = whole(session, dataset)
    classes = labelled(session.upload(dataset.classes, **CLASS_TYPES), run.id)
    source = replace(summaries_of(session, dataset, run, [spec]), classes=classes)
    ((row, numbers),) = values(session, source, [spec], averaging, [run]).values()
    return numbers[spec.name], int(row.n)
