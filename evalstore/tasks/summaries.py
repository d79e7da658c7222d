"""The summaries that are stored with a run, built the same way from any task's rows."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Query, Relation, Select, constant, double, f, integers, remainder, when
from evalstore.db.tables import WHOLE_RUN
from evalstore.metrics.averages import Averaging, accumulate, calibration_bin, example_value, ordered, weighted_mean
from evalstore.metrics.names import MetricSpec, all_specs
from evalstore.metrics.queries import COUNTS, stored_name
from evalstore.metrics.registry import Capability, Kind, Metric, Terms
from evalstore.tasks.base import RunDataset

SUMS = ("n", "w", "w2")
# With fewer, sorting them all takes less time than importing NumPy.
MANY_SCORES = 200_000


def summed(cells: Relation) -> list[Any]:
    return [f.sum(cells.c[name]).label(name) for name in SUMS]


def by_slice(dataset: RunDataset, cells: Relation, slices: Relation) -> Relation:
    """Each cell once for the whole run and once for each counted slice that it is in, with `slice_id`."""
    if not dataset.schema.slices:
        return sa.select(*cells.c, constant(WHOLE_RUN).label("slice_id")).subquery()
    member = f.unnest(f.list_concat(integers([WHOLE_RUN]), cells.c.slices))
    spread = sa.select(*cells.c, member.label("slice_id")).subquery()
    return (
        sa.select(spread).where(spread.c.slice_id.in_(sa.select(slices.c.slice_id).where(slices.c.counted))).subquery()
    )


def cells_by_slice(dataset: RunDataset, slices: Relation) -> Relation:
    return by_slice(dataset, dataset.cells, slices) if dataset.slice_cells is None else dataset.slice_cells


def confusion(dataset: RunDataset, slices: Relation) -> Select:
    cells = cells_by_slice(dataset, slices)
    keys = [cells.c.slice_id, cells.c.truth, cells.c.prediction]
    return sa.select(*keys, *summed(cells)).group_by(*keys)


def class_counts(dataset: RunDataset, slices: Relation) -> Select:
    """Sparse, but for declared classes and the positive one, which have a row in every slice."""
    cells = cells_by_slice(dataset, slices)
    outcomes = dataset.task.outcomes(cells, ["slice_id", "w", "w2"]).subquery()
    weighed = {
        name + power: outcomes.c[name] * outcomes.c["w" + power] for power in ("", "2") for name in ("tp", "fp", "fn")
    }
    always = integers(found.code for found in dataset.classes if found.declared or found.positive)
    parts = sa.union_all(
        sa.select(outcomes.c.slice_id, outcomes.c.code, *(value.label(name) for name, value in weighed.items())),
        sa.select(slices.c.slice_id, f.unnest(always), *(constant(0.0) for _ in weighed)).where(slices.c.counted),
    ).subquery()
    keys = [parts.c.slice_id, parts.c.code]
    counts = sa.select(*keys, *(f.sum(parts.c[name]).label(name) for name in weighed)).group_by(*keys).subquery()

    def negatives(power: str) -> Expr:
        if Capability.NEGATIVES not in dataset.capabilities:
            return double(sa.null())
        return remainder(
            slices.c["w" + power], counts.c["tp" + power] + counts.c["fp" + power] + counts.c["fn" + power]
        )

    return sa.select(*counts.c, negatives("").label("tn"), negatives("2").label("tn2")).join_from(
        counts, slices, slices.c.slice_id == counts.c.slice_id
    )


def example_counts(dataset: RunDataset, slices: Relation, picked: Sequence[int] | None = None) -> Select:
    rows = by_slice(dataset, dataset.rows, slices)
    example = dataset.task.example(dataset, rows, picked)
    counts = (getattr(example, name).label(name) for name in COUNTS)
    each = sa.select(rows.c.slice_id, *counts, *(rows.c[name] for name in SUMS)).subquery()
    keys = [each.c[name] for name in ("slice_id", *COUNTS)]
    return sa.select(*keys, *summed(each)).group_by(*keys)


def score_groups(scored: Relation, *partition: str) -> Relation:
    """The weight of positives and of negatives at each distinct score. Grouping first gets ties right."""
    keys = [scored.c[name] for name in (*partition, "score")]
    zero = constant(0.0)
    return (
        sa.select(
            *keys,
            f.sum(when(scored.c.hit, scored.c.w, zero)).label("pos"),
            f.sum(when(scored.c.hit, zero, scored.c.w)).label("neg"),
        )
        .group_by(*keys)
        .subquery()
    )


def calibration_bins(forecasts: Relation, *partition: str) -> Relation:
    binned = sa.select(*forecasts.c, calibration_bin(forecasts.c.score).label("bin")).subquery()
    keys = [binned.c[name] for name in (*partition, "bin")]
    return (
        sa.select(
            *keys,
            f.sum(binned.c.w).label("weight"),
            f.sum(binned.c.w * double(binned.c.hit)).label("hits"),
            f.sum(binned.c.w * binned.c.score).label("confidence"),
        )
        .group_by(*keys)
        .subquery()
    )


def _long(relation: Relation, values: dict[str, Any], *, per_class: bool = False) -> Select:
    """Aggregates over `relation` for each slice, or each class in it, as rows of `stored_values`."""
    keys = [relation.c.slice_id, *([relation.c.code] if per_class else [])]
    wide = sa.select(*keys, f.list_value(*values.values()).label("values")).group_by(*keys).subquery()
    return sa.select(
        wide.c.slice_id,
        f.unnest(f.list_value(*values)).label("metric"),
        (wide.c.code if per_class else sa.cast(sa.null(), sa.Integer)).label("code"),
        f.unnest(wide.c["values"]).label("value"),
    )


def _example_values(dataset: RunDataset, rows: Relation, specs: Sequence[MetricSpec]) -> Select:
    example, values = dataset.task.example(dataset, rows), {}
    for spec in specs:
        value, size = example_value(spec, example, Averaging())
        values[spec.name] = weighted_mean(
            value, size * rows.c["w" if spec.metric.weighted else "n"], spec.metric.combine
        )
    return _long(rows, values)


def _areas(session: Session, dataset: RunDataset, rows: Relation, specs: Sequence[MetricSpec]) -> list[Select]:
    """Those of each class's curve, and of the one that pools all classes."""
    wanted: dict[tuple[str, ...], dict[str, Metric]] = {}
    for spec in specs:
        partition: tuple[str, ...] = ("slice_id",) if spec.scope == "micro" else ("slice_id", "code")
        wanted.setdefault(partition, {})[str(stored_name(spec))] = spec.metric
    merged = None
    if wanted and session.count(dataset.rows) * len(dataset.schema.score_codes) >= MANY_SCORES:
        from evalstore.tasks.score_groups import merged_groups

        merged = merged_groups(session, dataset, rows, list(wanted))
    parts = []
    for index, (partition, metrics) in enumerate(wanted.items()):
        scored = dataset.task.scored(dataset, rows, ["slice_id", "w"]).subquery()
        curves = accumulate(merged[index] if merged else score_groups(scored, *partition), *partition).subquery()
        areas = {name: metric.expression(Terms.of(curves)) for name, metric in metrics.items()}
        parts.append(_long(curves, areas, per_class="code" in partition))
    return parts


def stored_values(session: Session, dataset: RunDataset, slices: Relation, specs: Sequence[MetricSpec]) -> Query | None:
    """The rows of `stored_values` that `specs` are read from."""
    task, rows = dataset.task, by_slice(dataset, dataset.rows, slices)
    of_kind = {kind: [spec for spec in specs if spec.metric.kind is kind] for kind in Kind}
    parts = []
    merged = [spec for spec in of_kind[Kind.EXAMPLE] if spec.metric.reads_outcomes and task.has_confusion]
    if merged:
        parts.append(_example_values(dataset, cells_by_slice(dataset, slices), merged))
    if unmerged := [spec for spec in of_kind[Kind.EXAMPLE] if spec not in merged]:
        parts.append(_example_values(dataset, rows, unmerged))
    for measure in dict.fromkeys(spec.measure for spec in of_kind[Kind.QUANTILE] if spec.measure is not None):
        keys = [rows.c.slice_id, dataset.measure(rows, measure).label("value")]
        groups = sa.select(*keys, f.sum(rows.c.w).label("weight")).group_by(*keys).subquery()
        ranked = ordered(groups, "slice_id").subquery()
        wanted = {m.name: m.metric for m in of_kind[Kind.QUANTILE] if m.measure == measure}
        parts.append(_long(ranked, {name: metric.expression(Terms.of(ranked)) for name, metric in wanted.items()}))
    if of_kind[Kind.BINS]:
        bins = calibration_bins(task.forecasts(dataset, rows, ["slice_id", "w"]).subquery(), "slice_id")
        parts.append(_long(bins, {m.name: m.metric.expression(Terms.of(bins)) for m in of_kind[Kind.BINS]}))
    parts += _areas(session, dataset, rows, of_kind[Kind.CURVE])
    return sa.union_all(*parts) if parts else None


CLASS_TYPES = {
    "code": "INTEGER",
    "label": "VARCHAR",
    "key": "VARCHAR",
    "declared": "BOOLEAN",
    "positive": "BOOLEAN",
    "background": "BOOLEAN",
}


def with_caveats(specs: Sequence[MetricSpec]) -> list[MetricSpec]:
    return list({found.name: found for spec in specs for found in (spec, spec.caveat) if found}.values())


def stored_with_run(dataset: RunDataset) -> list[MetricSpec]:
    specs = all_specs(measures=dataset.schema.measures)
    return with_caveats([spec for spec in specs if spec.measure is not None or spec.applies(dataset.capabilities)])


def count(
    session: Session,
    dataset: RunDataset,
    slices: Relation,
    specs: Sequence[MetricSpec] | None = None,
    picked: Sequence[int] | None = None,
) -> dict[sa.Table, Relation]:
    """The counts, and the values that `specs` need beside them: by default, those that are stored with a run.

    Each example's own counts cover the `picked` classes.
    """
    stored = stored_with_run(dataset) if specs is None else specs
    queries = {
        tables.class_counts: class_counts(dataset, slices),
        tables.confusion: confusion(dataset, slices) if dataset.task.has_confusion else None,
        tables.example_counts: (
            example_counts(dataset, slices, picked) if Capability.EXAMPLE_COUNTS in dataset.capabilities else None
        ),
        tables.stored_values: stored_values(session, dataset, slices, stored),
    }
    return {table: session.stage(query) for table, query in queries.items() if query is not None}


def summarise(session: Session, dataset: RunDataset, slices: Relation) -> dict[sa.Table, Relation]:
    return count(session, dataset, slices) | {
        tables.classes: session.upload(dataset.classes, **CLASS_TYPES),
        tables.slices: slices,
    }
