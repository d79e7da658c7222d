"""How each kind of summary is rebuilt from resampled cells, and scored by the registry's SQL.

A scorer turns each cell into entries: three values under a key, such as TP, FP and FN under a class. Summing the
entries by how often their cell was drawn gives a replicate's summary, as the table `REPLICATES`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evalstore.db.sql import Expr, Relation, Select, constant, divide, double, f, remainder, when
from evalstore.metrics.averages import (
    Averaging,
    accumulate,
    calibration_bin,
    class_value,
    example_value,
    moments,
    ordered,
    over_classes,
)
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import CURVES, PER_CLASS, Capability, Kind, Metric, Terms
from evalstore.tasks.base import RunDataset
from evalstore.tasks.summaries import score_groups
from evalstore.text.spelling import NUMBER

# `klass` numbers the classes of both runs together, or is -1; `step` tells keys of one class apart.
# `total` is the replicate's summed weight. The flags are as in a class summary; `fixed` keeps a class in averages.
FLAGS = ("listed", "picked", "positive", "fixed")
REPLICATES = sa.table("replicates", *map(sa.column, ("replicate", "klass", "step", "a", "b", "c", "total", *FLAGS)))
NO_CLASS = -1

# A curve is resampled at this many distinct positive scores at most. Only its spread depends on that.
_CURVE_STEPS = 400
# The steps set aside for each quantile.
_BINS = 4096


def _entries(unit: Expr, code: Any, step: Any, a: Any, b: Any, c: Any) -> Select:
    values = (double(value).label(name) for name, value in (("a", a), ("b", b), ("c", c)))
    return sa.select(unit.label("unit"), code.label("code"), step.label("step"), *values)


@dataclass(frozen=True)
class Scorer(ABC):
    specs: tuple[MetricSpec, ...]
    averaging: Averaging
    # Metrics to score for every class as well.
    per_class: tuple[Metric, ...] = ()

    reads_rows = True
    # Whether a key means the same in every run, so that two runs' entries can be swapped for a permutation test.
    swappable = True

    @abstractmethod
    def cell(self, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
        """What makes two examples equal under this scorer."""

    @abstractmethod
    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        """`unit`, `code`, `step`, `a`, `b` and `c`, for one example of each cell."""

    @abstractmethod
    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        """`replicate` and a column for each spec. `index` gives each class key's `klass`."""

    def score_classes(self, capabilities: Set[str]) -> Select:
        """`replicate`, `klass` and a column for each per-class metric."""
        classes = self._classes(capabilities)
        summary = Terms.of(classes)
        values = (class_value(metric, summary, self.averaging).label(metric.name) for metric in self.per_class)
        return sa.select(classes.c.replicate, classes.c.klass, *values)

    def _classes(self, capabilities: Set[str]) -> Relation:
        raise NotImplementedError

    def _over_classes(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        classes = self._classes(capabilities)
        # A class that a replicate happens to lack leaves its averages, as it would those of a real test set.
        occurs = classes.c.tp + classes.c.fn + (constant(0) if self.averaging.truth_only else classes.c.fp)
        summary = Terms.of(
            classes,
            averaged=sa.and_(classes.c.listed, classes.c.picked, sa.or_(classes.c.fixed, occurs > constant(0))),
            chosen=lambda key: classes.c.klass == constant(index.get(key, NO_CLASS)),
        )
        values = (over_classes(spec, summary, self.averaging) for spec in self.specs)
        return _by_replicate(classes, values)


def _by_replicate(relation: Relation, values: Any) -> Select:
    labelled = (double(value).label(f"m{number}") for number, value in enumerate(values))
    return sa.select(relation.c.replicate, *labelled).group_by(relation.c.replicate)


class CountScorer(Scorer):
    reads_rows = False

    def cell(self, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
        return {name: rows.c[name] for name in dataset.task.outcome_columns}

    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        found = dataset.task.outcomes(cells, ["unit"]).subquery().c
        return _entries(found.unit, found.code, constant(0), found.tp, found.fp, found.fn)

    def _classes(self, capabilities: Set[str]) -> Relation:
        r = REPLICATES.c
        tn = remainder(r.total, r.a + r.b + r.c) if Capability.NEGATIVES in capabilities else double(sa.null())
        return sa.select(*r, r.a.label("tp"), r.b.label("fp"), r.c.label("fn"), tn.label("tn")).subquery()

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        return self._over_classes(capabilities, index)


class ExampleScorer(Scorer):
    """A key for each spec, under which an example puts its value and how much it counts."""

    def cell(self, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
        columns = {}
        for number, spec in enumerate(self.specs):
            picked = dataset.picked(self.averaging.keys) if spec.metric.kind is Kind.CLASS else None
            value, size = example_value(spec, dataset.task.example(dataset, rows, picked), self.averaging)
            columns[f"value{number}"] = f.coalesce(value * size, constant(0.0))
            columns[f"size{number}"] = when(value.is_not(None), size, constant(0.0))
        return columns

    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        numbers = range(len(self.specs))
        value, size = (f.unnest(f.list_value(*(cells.c[f"{name}{n}"] for n in numbers))) for name in ("value", "size"))
        step = f.unnest(f.range(constant(len(numbers))))
        return _entries(cells.c.unit, constant(NO_CLASS), step, value, size, constant(0))

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        r = REPLICATES.c
        values = (f.max(m.metric.combine(r.a, r.b)).filter(r.step == constant(n)) for n, m in enumerate(self.specs))
        return _by_replicate(REPLICATES, values)


class OutcomeScorer(ExampleScorer):
    """For metrics that a confusion matrix gives, which is all that a run counted on Spark has."""

    reads_rows = False


class MomentScorer(Scorer):
    """Two keys, which hold the six sums between them."""

    reads_rows = False

    def cell(self, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
        return {name: rows.c[name] for name in dataset.task.outcome_columns}

    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        numbers = [float(it.key) if NUMBER.fullmatch(it.key) else None for it in dataset.classes]
        known = [it for it in numbers if it is not None] or [0.0]
        listed = f.list_value(*(double(sa.null() if it is None else constant(it)) for it in numbers))
        truth, prediction = (f.list_extract(listed, it + constant(1)) for it in (cells.c.truth, cells.c.prediction))
        terms = [
            f.coalesce(it, constant(0.0))
            for it in moments(truth, prediction, constant(min(known)), constant(max(known))).values()
        ]
        parts = (f.unnest(f.list_value(terms[n], terms[n + 3])) for n in range(3))
        return _entries(cells.c.unit, constant(NO_CLASS), f.unnest(f.range(constant(2))), *parts)

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        r = REPLICATES.c
        sums = (f.sum(part).filter(r.step == constant(step)) for step in (0, 1) for part in (r.a, r.b, r.c))
        summary = Terms(**dict(zip(("w", "t", "p", "tt", "pp", "tp"), sums, strict=True)))
        return _by_replicate(REPLICATES, (spec.metric.expression(summary) for spec in self.specs))


class QuantileScorer(Scorer):
    """Keys are bins of a measure's sorted values, holding their weight and their sum.

    Bins are a fortieth of a standard error wide at the quantile, and ever wider away from it, where only their
    weight matters. So a few hundred do for a test set of any size.
    """

    swappable = False

    def cell(self, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
        return {f"value{number}": dataset.measure(rows, str(spec.measure)) for number, spec in enumerate(self.specs)}

    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        parts = []
        for number, spec in enumerate(self.specs):
            value, level = cells.c[f"value{number}"], spec.metric.level or 0.5
            groups = sa.select(value.label("value"), f.sum(cells.c.w).label("weight")).group_by(value).subquery()
            ranked = ordered(groups).subquery()
            share = divide(ranked.c.upto - ranked.c.weight * constant(0.5), ranked.c.total)
            error = f.sqrt(divide(constant(level * (1 - level)), f.count().over()))
            step = f.round(constant(40) * f.asinh(divide(share - constant(level), error)))
            step = sa.cast(step, sa.Integer) + constant(number * _BINS + _BINS // 2)
            steps = sa.select(ranked.c.value, step.label("step")).subquery()
            entries = _entries(cells.c.unit, constant(NO_CLASS), steps.c.step, constant(1), value, constant(0))
            parts.append(entries.join_from(cells, steps, steps.c.value == value))
        return sa.select(sa.union_all(*parts).subquery())

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        r = REPLICATES.c
        spec = r.step.op("//")(constant(_BINS)).label("spec")
        groups = sa.select(r.replicate, spec, divide(r.b, r.a).label("value"), r.a.label("weight")).subquery()
        ranked = ordered(groups, "replicate", "spec").subquery()

        def own(number: int) -> Terms:
            return Terms.of(ranked, weight=when(ranked.c.spec == constant(number), ranked.c.weight, constant(0.0)))

        return _by_replicate(ranked, (m.metric.expression(own(number)) for number, m in enumerate(self.specs)))


class _ScoreScorer(Scorer):
    def cell(self, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
        return {name: rows.c[name] for name in (*dataset.task.outcome_columns, "scores")}


class BinScorer(_ScoreScorer):
    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        said = dataset.task.forecasts(dataset, cells, ["unit"]).subquery().c
        return _entries(said.unit, constant(NO_CLASS), calibration_bin(said.score), constant(1), said.hit, said.score)

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        bins = Terms(weight=REPLICATES.c.a, hits=REPLICATES.c.b, confidence=REPLICATES.c.c)
        return _by_replicate(REPLICATES, (spec.metric.expression(bins) for spec in self.specs))


class CurveScorer(_ScoreScorer):
    """Keys are steps down a class's ranking. All the negatives between two positives share one, which loses nothing."""

    pooled = False
    swappable = False

    def entries(self, dataset: RunDataset, cells: Relation) -> Select:
        long = dataset.task.scored(dataset, cells, ["unit", "w"]).subquery()
        code = constant(NO_CLASS) if self.pooled else long.c.code
        scored = sa.select(long.c.unit, long.c.w, long.c.score, long.c.hit, code.label("code")).cte()
        groups = score_groups(scored, "code")
        holds = sa.cast(groups.c.pos > constant(0), sa.Integer)
        reached = f.sum(holds).over(partition_by=groups.c.code, order_by=groups.c.score.desc(), rows=(None, 0))
        positives = f.sum(holds).over(partition_by=groups.c.code)
        most = constant(_CURVE_STEPS)
        step = when(positives <= most, constant(2) * reached - holds, f.ceil(divide(reached * most, positives)))
        steps = sa.select(groups.c.code, groups.c.score, sa.cast(step, sa.Integer).label("step")).subquery()
        entries = _entries(scored.c.unit, scored.c.code, steps.c.step, scored.c.hit, ~scored.c.hit, constant(0))
        return entries.join_from(scored, steps, sa.and_(steps.c.code == scored.c.code, steps.c.score == scored.c.score))

    def _classes(self, capabilities: Set[str]) -> Relation:
        r = REPLICATES.c
        groups = sa.select(*r, (-r.step).label("score"), r.a.label("pos"), r.b.label("neg")).subquery()
        curves = accumulate(groups, "replicate", "klass").subquery()
        keys = [curves.c[name] for name in ("replicate", "klass", *FLAGS)]
        areas = (PER_CLASS[name].expression(Terms.of(curves)).label(name) for name in CURVES)
        support = [f.sum(curves.c.pos).label("tp"), constant(0).label("fp"), constant(0).label("fn")]
        return sa.select(*keys, *support, *areas).group_by(*keys).subquery()

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        return self._over_classes(capabilities, index)


class PooledCurveScorer(CurveScorer):
    pooled = True

    def score(self, capabilities: Set[str], index: dict[str, int]) -> Select:
        pooled = self._classes(capabilities)
        return _by_replicate(pooled, (f.max(pooled.c[spec.metric.name]) for spec in self.specs))


def _kind_of(spec: MetricSpec, capabilities: Set[str]) -> type[Scorer]:
    kind = spec.metric.kind
    if kind is Kind.CURVE:
        return PooledCurveScorer if spec.scope == "micro" else CurveScorer
    if kind is Kind.BINS:
        return BinScorer
    if kind is Kind.MOMENTS:
        return MomentScorer
    if kind is Kind.QUANTILE:
        return QuantileScorer
    if spec.metric.reads_outcomes and Capability.ONE_LABEL in capabilities:
        return OutcomeScorer
    return ExampleScorer if kind is Kind.EXAMPLE or spec.over_examples(capabilities) else CountScorer


def scorers_for(
    specs: Sequence[MetricSpec], capabilities: Set[str], averaging: Averaging, per_class: Sequence[Metric] = ()
) -> list[Scorer]:
    """As few scorers as cover `specs` and the `per_class` metrics, in the order of the first spec of each."""
    classwise: dict[type[Scorer], list[Metric]] = {}
    for metric in per_class:
        classwise.setdefault(CurveScorer if metric.kind is Kind.CURVE else CountScorer, []).append(metric)
    kinds = [_kind_of(spec, capabilities) for spec in specs]
    return [
        kind(
            tuple(spec for spec, its in zip(specs, kinds, strict=True) if its is kind),
            averaging,
            tuple(classwise.get(kind, ())),
        )
        for kind in dict.fromkeys([*kinds, *classwise])
    ]
