"""The summaries of an estimated run, and which of its metrics the labels can't tell."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Relation, Select, constant, f, remainder
from evalstore.estimates.rows import Estimate, census, with_guess
from evalstore.estimates.strata import NO_ANSWER
from evalstore.metrics import queries
from evalstore.metrics.averages import Averaging, class_value
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import COUNTS, Summaries
from evalstore.metrics.registry import PER_CLASS, WHOLE_RUN, Kind, Metric, Terms
from evalstore.tasks import summaries
from evalstore.tasks.base import RunDataset
from evalstore.text.wording import listing, plural, quoted

# A metric has no value where the examples that no label speaks for could move it by more than this share of its range.
MOST_DOUBT = 0.05


def is_unknown(metric: Metric, values: Iterable[float | None]) -> bool:
    """`values` are the metric's under each extreme guess. One that only some guesses define is unknown too."""
    values = list(values)
    known = [value for value in values if value is not None and value == value]
    span = metric.span / (2 if metric.low < 0 and metric.high == 1 else 1)
    return bool(known) and (len(known) < len(values) or max(known) - min(known) > MOST_DOUBT * span + 1e-12)


def _slices(session: Session, dataset: RunDataset, slices: Relation) -> Relation:
    """`n` counts a slice's labelled examples, and `w` the weight that they stand for.

    One with no label isn't counted.
    """
    members = summaries.by_slice(
        dataset, dataset.rows, sa.select(slices.c.slice_id, sa.true().label("counted")).subquery()
    )
    sums = sa.select(members.c.slice_id, *summaries.summed(members)).group_by(members.c.slice_id).subquery()
    totals = [f.coalesce(sums.c[name], constant(0)).label(name) for name in summaries.SUMS]
    counted = sa.and_(slices.c.counted, totals[0].element > constant(0)).label("counted")
    query = sa.select(slices.c.slice_id, slices.c.name, slices.c.value, counted, *totals)
    return session.stage(query.select_from(slices.outerjoin(sums, sums.c.slice_id == slices.c.slice_id)))


def _with_slice_cells(dataset: RunDataset, slices: Relation) -> RunDataset:
    """Only the whole run's counts take borrowed labels, since a slice would otherwise borrow the others' accuracy."""
    if not (dataset.task.has_confusion and dataset.schema.slices):
        return dataset
    names, whole = (*dataset.task.outcome_columns, *summaries.SUMS), constant(tables.WHOLE_RUN)
    parts = summaries.by_slice(dataset, dataset.rows, slices)
    cells = sa.union_all(
        sa.select(*(parts.c[name] for name in names), parts.c.slice_id).where(parts.c.slice_id != whole, parts.c.w > 0),
        sa.select(*(dataset.cells.c[name] for name in names), whole),
    )
    return replace(dataset, slice_cells=cells.subquery())


def _counted(
    session: Session, dataset: RunDataset, slices: Relation, specs: Sequence[MetricSpec], picked: Sequence[int] | None
) -> dict[sa.Table, Relation]:
    counted = summaries.count(session, _with_slice_cells(dataset, slices), slices, specs, picked)
    return counted | {tables.slices: slices, tables.classes: session.upload(dataset.classes, **summaries.CLASS_TYPES)}


def _as_source(dataset: RunDataset, counted: dict[sa.Table, Relation]) -> Summaries:
    """These summaries as those of a run 0, which no store needs to hold."""

    def of_run(table: sa.Table) -> Relation:
        if table in counted:
            return sa.select(constant(0).label("run_id"), counted[table]).subquery()
        return sa.select(*(sa.cast(sa.null(), it.type).label(it.name) for it in table.c)).where(sa.false()).subquery()

    own: dict[str, Any] = {it.name: of_run(it) for it in tables.SUMMARIES if it.name in vars(Summaries())}
    run = sa.select(
        constant(0).label("run_id"), f.list_value(*sorted(map(str, dataset.capabilities))).label("features")
    )
    return replace(Summaries(**own), sliced=True, runs=run.subquery(), unknown_values=None)


def _corners(dataset: RunDataset, slices: Relation, counts: Relation) -> Select:
    """Each class's counts at four extremes: all or none are of the class, where it was predicted and where not."""
    unlabelled = dataset.with_rows(sa.select(dataset.rows).where(dataset.rows.c.n == constant(0)).subquery())
    members, guessed = (
        summaries.by_slice(dataset, unlabelled.rows, slices),
        summaries.class_counts(unlabelled, slices).subquery(),
    )
    blind = sa.select(members.c.slice_id, f.sum(members.c.w).label("w")).group_by(members.c.slice_id).subquery()
    tp, fp, fn = (f.coalesce(guessed.c[name], constant(0.0)) for name in COUNTS[:3])
    predicted, rest, none = tp + fp, blind.c.w - tp - fp, constant(0.0)
    known = [remainder(counts.c[name], part) for name, part in zip(COUNTS, (tp, fp, fn, rest - fn), strict=True)]
    source = counts.outerjoin(
        guessed, sa.and_(guessed.c.slice_id == counts.c.slice_id, guessed.c.code == counts.c.code)
    )
    parts = (
        sa.select(
            counts.c.slice_id,
            counts.c.code,
            *((a + b).label(name) for name, a, b in zip(COUNTS, known, (*first, *second), strict=True)),
        ).select_from(source.join(blind, blind.c.slice_id == counts.c.slice_id))
        for first in ((predicted, none), (none, predicted))
        for second in ((rest, none), (none, rest))
    )
    return sa.select(sa.union_all(*parts).subquery())


def _unknown_of_classes(
    session: Session, dataset: RunDataset, slices: Relation, counts: Relation, averaging: Averaging
) -> dict[int, set[str]]:
    """By slice, names such as `recall[KEY]`, and the bare name for the positive class. Curves go with the recall."""
    corners = _corners(dataset, slices, counts).subquery()
    metrics = [metric for metric in PER_CLASS.values() if metric.kind is Kind.CLASS]
    values = (f.list(class_value(metric, Terms.of(corners), averaging)) for metric in metrics)
    query = sa.select(corners.c.slice_id, corners.c.code, *values).group_by(corners.c.slice_id, corners.c.code)
    found = defaultdict[int, set[str]](set)
    for slice_id, code, *extremes in session.rows(query):
        names = {metric.name for metric, its in zip(metrics, extremes, strict=True) if is_unknown(metric, its)}
        names |= {
            name for name, metric in PER_CLASS.items() if metric.kind is Kind.CURVE and names & {"recall", "precision"}
        }
        klass = dataset.classes[code]
        found[slice_id] |= {f"{name}[{klass.key}]" for name in names}
        found[slice_id] |= {name for name in names if klass.positive and name not in WHOLE_RUN}
    return found


def _unknown(
    session: Session,
    dataset: RunDataset,
    counted: Mapping[sa.Table, Relation],
    specs: Sequence[MetricSpec],
    averaging: Averaging,
) -> Relation:
    """Rows of `unknown_values`, from the metrics as they would be under each extreme guess."""
    estimate: Estimate = dataset.estimate
    design, slices, picked = estimate.design, counted[tables.slices], dataset.picked(averaging.keys)
    specs = [it for it in specs if it.measure is None and it.metric.weighted and not it.of_one_class]
    guesses = [
        _as_source(dataset, _counted(session, with_guess(session, dataset, guessed), slices, specs, picked))
        for guessed in np.unique(design.extremes, axis=0)
    ]
    found = _unknown_of_classes(session, dataset, slices, counted[tables.class_counts], averaging)
    extremes = defaultdict[int, list[Sequence[float | None]]](list)
    for source in guesses if specs else ():
        for row in session.rows(queries.values(source, specs, replace(averaging, truth_only=False), rankings=False)):
            extremes[row.slice_id].append(row[-len(specs) :])
    for slice_id, rows in extremes.items():
        found[slice_id] |= {
            spec.name_if_unknown for spec, *its in zip(specs, *rows, strict=True) if is_unknown(spec.metric, its)
        }
    for slice_id in estimate.uncounted_slices:
        found[slice_id] |= found[tables.WHOLE_RUN]
    return session.upload(
        ((key, sorted(names)) for key, names in found.items() if names), slice_id="INTEGER", metrics="VARCHAR[]"
    )


def summarise(
    session: Session,
    dataset: RunDataset,
    slices: Relation,
    specs: Sequence[MetricSpec] | None = None,
    averaging: Averaging = Averaging(),  # noqa: B008 (it is frozen)
) -> dict[sa.Table, Relation]:
    """As for any run, of an `estimated` one. Measures need no truth, so theirs are exact."""
    estimate: Estimate = dataset.estimate
    specs = summaries.stored_with_run(dataset) if specs is None else specs
    slices, measures = _slices(session, dataset, slices), [spec for spec in specs if spec.measure is not None]
    counted = _counted(
        session, dataset, slices, [it for it in specs if it not in measures], dataset.picked(averaging.keys)
    )
    if (exact := summaries.stored_values(session, census(dataset), slices, measures)) is not None:
        others = [sa.select(counted[tables.stored_values])] if tables.stored_values in counted else []
        counted[tables.stored_values] = session.stage(sa.union_all(sa.select(exact.subquery()), *others))
    if estimate.design.strata.is_blind.any():
        counted[tables.unknown_values] = _unknown(session, dataset, counted, specs, averaging)
    return counted


def unlabelled_in_words(estimate: Estimate, names: Sequence[str] = ("the run",)) -> str:
    """Which examples no label speaks for, the most first.

    `names` are those of the runs that were estimated together.
    """
    strata, examples = estimate.design.strata, estimate.examples
    blind = np.flatnonzero(strata.is_blind[strata.of_example])
    answers, which = np.unique(examples.named[blind, : len(names)], axis=0, return_inverse=True)
    sizes = np.bincount(which.ravel(), examples.members[blind]).astype(np.int64)

    def said(answer: int) -> str:
        labels = [] if answer == NO_ANSWER else [quoted(estimate.labels[klass]) for klass in examples.answers[answer]]
        return listing(labels, 3) or "nothing"

    def kind(place: int) -> str:
        own = answers[place].tolist()
        if len(set(own)) == 1:
            return f"{listing(names)} predict{'s' * (len(names) == 1)} {said(own[0])}"
        return " and ".join(f"{name} predicts {said(answer)}" for name, answer in zip(names, own, strict=True))

    largest = np.argsort(-sizes, kind="stable")
    why = [
        ("a range of scores", strata.by_score),
        ("a slice", strata.by_slice),
        ("a judge's label", examples.named.shape[1] > len(names)),
    ]
    within = " or ".join(what for what, applies in why if applies)
    return (
        f"No label speaks for {plural(round(examples.copies[blind].sum()), 'example')}"
        f"{f', in {within}' if within else ''}: {listing((f'{sizes[it]:,} where {kind(it)}' for it in largest), 3)}. "
        "Label some of those, as `evalstore sample` chooses them."
    )
