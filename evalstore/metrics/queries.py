"""Queries that read metrics from summaries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.sql import Expr, Relation, Select, among, constant, f, when
from evalstore.metrics.averages import Averaging, all_over_classes, class_value, example_value, moments, weighted_mean
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import CURVES, HAS_COUNTS, PER_CLASS, Capability, Kind, Terms
from evalstore.text.spelling import NUMBER

COUNTS = ("tp", "fp", "fn", "tn")
RUN = "wanted_run"


@dataclass(frozen=True)
class Summaries:
    """The summaries to read. Rescoring puts temporary tables in the place of stored ones."""

    run_ids: Sequence[int] | None = None
    sliced: bool = False
    class_counts: Relation = tables.class_counts
    example_counts: Relation = tables.example_counts
    stored_values: Relation = tables.stored_values
    confusion: Relation = tables.confusion
    slices: Relation = tables.slices
    classes: Relation = tables.classes
    runs: Relation = tables.runs
    # None where no run is estimated, which makes for a shorter query.
    unknown_values: Relation | None = tables.unknown_values
    # Whether the query is for one run, which is named when it is run by the parameter `RUN`.
    any_run: bool = False

    def covers(self, relation: Relation) -> Expr:
        conditions = [] if self.run_ids is None else [among(relation.c.run_id, self.run_ids)]
        if self.any_run:
            conditions.append(relation.c.run_id == sa.bindparam(RUN))
        if not self.sliced and "slice_id" in relation.c:
            conditions.append(relation.c.slice_id == constant(tables.WHOLE_RUN))
        return sa.and_(sa.true(), *conditions)


def _same(left: Relation, right: Relation, *names: str) -> Expr:
    return sa.and_(*(left.c[name] == right.c[name] for name in names))


def _pivot(source: Summaries, names: Sequence[str], *, per_class: bool) -> Relation:
    """Stored values with a column `v0`, `v1`... for each of `names`, which may hold users' text."""
    stored = source.stored_values
    keys = [stored.c.run_id, stored.c.slice_id, *([stored.c.code] if per_class else [])]
    values = [f.max(stored.c.value).filter(stored.c.metric == name).label(f"v{i}") for i, name in enumerate(names)]
    level = stored.c.code.is_not(None) if per_class else stored.c.code.is_(None)
    return sa.select(*keys, *values).where(source.covers(stored), level).group_by(*keys).subquery()


def _unless_unknown(value: Any, unknown: Expr | None, name: Any) -> Any:
    """`unknown` lists the names of the metrics that an estimated run's labels can't tell."""
    return value if unknown is None else when(f.list_contains(unknown, name), None, value)


def class_summary(source: Summaries, averaging: Averaging, *, curves: bool = True) -> Relation:
    """One row for each class of each run and slice, with its counts and the averages it belongs to."""
    counts, classes = source.class_counts, source.classes
    support = counts.c.tp + counts.c.fn
    occurs = sa.or_(classes.c.declared, support + counts.c.fp > constant(0))
    listed = support > constant(0) if averaging.truth_only else occurs
    picked = ~classes.c.background if averaging.keys is None else classes.c.key.in_(averaging.keys)
    joined = counts.join(classes, _same(counts, classes, "run_id", "code"))
    extra: list[Any] = []
    if curves:
        scored = _pivot(source, CURVES, per_class=True)
        joined = joined.outerjoin(scored, _same(counts, scored, "run_id", "slice_id", "code"))
        extra = [scored.c[f"v{index}"].label(name) for index, name in enumerate(CURVES)]
    if (unknown := source.unknown_values) is not None:
        joined = joined.outerjoin(unknown, _same(counts, unknown, "run_id", "slice_id"))
        extra.append(unknown.c.metrics.label("unknown"))
    return (
        sa.select(
            *counts.c,
            classes.c.label,
            classes.c.key,
            classes.c.positive,
            support.label("support"),
            listed.label("listed"),
            picked.label("picked"),
            sa.and_(listed, picked).label("averaged"),
            *extra,
        )
        .select_from(joined)
        .where(source.covers(counts), source.covers(classes))
        .subquery()
    )


def columns_of(classes: Relation, *, squared: bool = False) -> Terms:
    """`squared` puts the summed squared weights in the counts' place, for effective sample sizes."""
    squares = {name: classes.c[f"{name}2"] for name in COUNTS} if squared else {}
    return Terms.of(classes, chosen=lambda key: classes.c.key == key, **squares)


def is_stored(spec: MetricSpec) -> bool:
    """Whether the value itself is stored, because no stored counts give it."""
    kind = spec.metric.kind
    return kind in (Kind.EXAMPLE, Kind.BINS, Kind.QUANTILE) or (kind is Kind.CURVE and spec.scope == "micro")


def stored_name(spec: MetricSpec) -> str | None:
    """The name in `stored_values` that a spec is read from. An average of curves reads each class's."""
    if is_stored(spec):
        return spec.name
    return spec.metric.name if spec.metric.kind is Kind.CURVE else None


def _per_slice(relation: Relation, values: dict[str, Any], *where: Expr) -> Relation:
    keys = [relation.c.run_id, relation.c.slice_id]
    columns = (value.label(name) for name, value in values.items())
    return sa.select(*keys, *columns).where(*where).group_by(*keys).subquery()


def _of_moments(source: Summaries, specs: Mapping[str, MetricSpec]) -> Relation:
    """Null where a truth is no number."""
    cells, classes = source.confusion, source.classes
    number = when(f.regexp_full_match(classes.c.key, NUMBER.pattern), sa.try_cast(classes.c.key, sa.Double))
    ends = (
        pick(number).over(partition_by=classes.c.run_id).label(name) for name, pick in (("low", f.min), ("high", f.max))
    )
    known = sa.select(classes.c.run_id, classes.c.code, number.label("number"), *ends).where(source.covers(classes))
    true, given = known.subquery(), known.subquery()
    joined = cells.join(true, sa.and_(_same(cells, true, "run_id"), true.c.code == cells.c.truth))
    joined = joined.outerjoin(given, sa.and_(_same(cells, given, "run_id"), given.c.code == cells.c.prediction))
    terms = moments(true.c.number, given.c.number, true.c.low, true.c.high)
    sums = (f.sum(term * cells.c.w).label(name) for name, term in terms.items())
    keys = [cells.c.run_id, cells.c.slice_id]
    query = sa.select(*keys, *sums).select_from(joined).where(source.covers(cells)).group_by(*keys)
    found = query.having(f.count(true.c.number) == f.count()).subquery()
    scored = (spec.metric.expression(Terms.of(found)).label(column) for column, spec in specs.items())
    return sa.select(found.c.run_id, found.c.slice_id, *scored).subquery()


def values(source: Summaries, specs: Sequence[MetricSpec], averaging: Averaging, *, rankings: bool = True) -> Select:
    """One row for each run and slice, with a column `m0`, `m1`... for each spec, null where it doesn't apply.

    `rankings` can be turned off, for a shorter query, where none of the runs is one.
    """
    named = {f"m{index}": spec for index, spec in enumerate(specs)}
    stored = {column: m for column, m in named.items() if is_stored(m)}
    by_moments = {column: m for column, m in named.items() if m.metric.kind is Kind.MOMENTS}
    by_class = {column: m for column, m in named.items() if column not in stored | by_moments and m.scope != "samples"}
    capabilities = {Capability.RANKS} if rankings else set()
    by_example = {c: m for c, m in named.items() if m.metric.kind is Kind.CLASS and m.over_examples(capabilities)}

    parts: dict[str, Relation] = {}
    if by_class:
        curves = any(m.metric.kind is Kind.CURVE for m in by_class.values())
        classes = class_summary(replace(source, unknown_values=None), averaging, curves=curves)
        parts["class"] = all_over_classes(by_class, classes, columns_of, ["run_id", "slice_id"], averaging)
    if by_example:
        examples = source.example_counts
        means = {
            column: weighted_mean(example_value(spec, Terms.of(examples), averaging)[0], examples.c.w)
            for column, spec in by_example.items()
        }
        parts["example"] = _per_slice(examples, means, source.covers(examples))
    if by_moments:
        parts["moments"] = _of_moments(source, by_moments)
    pivoted = list(dict.fromkeys(m.name for m in stored.values()))
    if stored:
        parts["stored"] = _pivot(source, pivoted, per_class=False)

    asked = {Capability.RANKS, *HAS_COUNTS, *(need for spec in specs for need in spec.needs)}
    flags = (f.list_contains(source.runs.c.features, str(need)).label(str(need)) for need in sorted(asked))
    runs, slices = sa.select(source.runs.c.run_id, *flags).subquery(), source.slices

    def has(capability: str) -> Any:
        return runs.c[str(capability)]

    def value(column: str, spec: MetricSpec) -> Any:
        if column in stored:
            return parts["stored"].c[f"v{pivoted.index(spec.name)}"]
        found: Any = parts["class" if column in by_class else "moments" if column in by_moments else "example"].c[
            column
        ]
        if column in by_class and column in by_example:
            found = when(has(Capability.RANKS), parts["example"].c[column], found)
        needs = [has(capability) for capability in sorted(spec.needs)]
        needs += [sa.or_(*map(has, HAS_COUNTS))] if spec.metric.kind is Kind.CLASS and not needs else []
        return when(sa.and_(*needs), found) if needs else found

    joined = slices.join(runs, _same(slices, runs, "run_id"))
    unknown = None if source.unknown_values is None else source.unknown_values.c.metrics
    for part in (*parts.values(), *([] if source.unknown_values is None else [source.unknown_values])):
        joined = joined.outerjoin(part, _same(slices, part, "run_id", "slice_id"))
    return (
        sa.select(
            *slices.c,
            *(
                _unless_unknown(value(column, spec), unknown, spec.name_if_unknown).label(column)
                for column, spec in named.items()
            ),
        )
        .select_from(joined)
        .where(source.covers(slices), slices.c.counted)
    )


def class_values(classes: Relation, names: Sequence[str], averaging: Averaging) -> list[Any]:
    summary = Terms.of(classes)
    return [_of_class(class_value(PER_CLASS[name], summary, averaging), classes, name).label(name) for name in names]


def _of_class(value: Any, classes: Relation, metric: str) -> Any:
    return _unless_unknown(value, classes.c.get("unknown"), f.concat(f"{metric}[", classes.c.key, "]"))


def known_counts(classes: Relation) -> list[Any]:
    """A class's support and four counts, each null where the metric that it decides is unknown."""
    decides = {"support": "recall", "tp": "precision", "fp": "precision", "fn": "recall", "tn": "recall"}
    return [_of_class(classes.c[name], classes, metric).label(name) for name, metric in decides.items()]
