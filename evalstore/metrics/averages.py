"""From a per-class or per-example expression to one number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evalstore.db.sql import Expr, Relation, Select, constant, divide, double, f, when
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability, Kind, Metric, Terms


@dataclass(frozen=True)
class Averaging:
    beta: float = 1.0
    # What an undefined value counts as in an average. None leaves it out.
    fill: float | None = 0.0
    # The keys of the classes to average, or None for all.
    keys: tuple[str, ...] | None = None
    # Across runs, a label that only the predictions hold must not change the divisor.
    truth_only: bool = False

    def filled(self, value: Any) -> Any:
        return value if self.fill is None else f.coalesce(value, constant(self.fill))


ACROSS_RUNS = Averaging(truth_only=True)


def class_value(metric: Metric, classes: Terms, averaging: Averaging) -> Any:
    """One class's value. That of a curve is already a column of the summary."""
    if metric.kind is Kind.CURVE:
        return getattr(classes, metric.name)
    return metric.expression(classes.given(beta=averaging.beta))


def _pooled(metric: Metric, classes: Terms) -> Terms:
    # Each class brings a whole test set of negatives, so metrics that use them pool the listed classes only.
    # The others pool everything: a stray label's false positives are still false.
    pooled = sa.and_(classes.picked, classes.listed) if Capability.NEGATIVES in metric.needs else classes.picked
    return Terms(**{name: f.sum(getattr(classes, name)).filter(pooled) for name in ("tp", "fp", "fn", "tn")})


def _micro(metric: Metric, pooled: Terms, averaging: Averaging) -> Any:
    return averaging.filled(class_value(metric, pooled, averaging))


def _the_class(spec: MetricSpec, classes: Terms) -> Any:
    return classes.positive if spec.scope == "positive" else classes.chosen(spec.key)


def _averaged(spec: MetricSpec, value: Any, weight: Any, classes: Terms, averaging: Averaging) -> Any:
    if spec.of_one_class:
        return f.max(value).filter(_the_class(spec, classes))
    if spec.scope == "macro":
        return f.avg(averaging.filled(value)).filter(classes.averaged)
    return weighted_mean(averaging.filled(value), weight)


def _weight(classes: Terms) -> Expr:
    return when(classes.averaged, classes.tp + classes.fn)


def over_classes(spec: MetricSpec, classes: Terms, averaging: Averaging) -> Any:
    """An aggregate over rows that are classes, flagged as `listed`, `picked`, `averaged`, `positive` and `chosen`."""
    metric = spec.metric
    if spec.scope == "run":
        return metric.expression(classes)
    if spec.scope == "micro":
        return _micro(metric, _pooled(metric, classes), averaging)
    return _averaged(spec, class_value(metric, classes, averaging), _weight(classes), classes, averaging)


def all_over_classes(
    specs: Mapping[str, MetricSpec],
    classes: Relation,
    summary_of: Callable[[Relation], Terms],
    keys: Sequence[str],
    averaging: Averaging,
) -> Relation:
    """A row for each group of `keys`, with `over_classes` of each spec under its name in `specs`.

    Planning a query costs more than running it on a few classes, so a formula is written once for all its averages.
    """
    counts = summary_of(classes)
    averaged = {spec.metric.name: spec.metric for spec in specs.values() if spec.scope not in ("run", "micro")}
    formulas = (class_value(metric, counts, averaging).label(f"of_{name}") for name, metric in averaged.items())
    rows = sa.select(*classes.c, _weight(counts).label("class_weight"), *formulas).subquery()

    summary, groups = summary_of(rows), [rows.c[key] for key in keys]
    micro = {column: spec.metric for column, spec in specs.items() if spec.scope == "micro"}
    pools = {Capability.NEGATIVES in metric.needs: metric for metric in micro.values()}
    aggregates = {
        f"{name}_{pool}": total
        for pool, metric in pools.items()
        for name, total in vars(_pooled(metric, summary)).items()
    }
    for column, spec in specs.items():
        if spec.scope == "run":
            aggregates[column] = spec.metric.expression(summary)
        elif column not in micro:
            value = rows.c[f"of_{spec.metric.name}"]
            aggregates[column] = _averaged(spec, value, rows.c.class_weight, summary, averaging)
    sums = sa.select(*groups, *(value.label(name) for name, value in aggregates.items())).group_by(*groups).subquery()

    def pooled(metric: Metric) -> Terms:
        pool = Capability.NEGATIVES in metric.needs
        return Terms(**{name: sums.c[f"{name}_{pool}"] for name in ("tp", "fp", "fn", "tn")})

    micros = (_micro(metric, pooled(metric), averaging).label(column) for column, metric in micro.items())
    return sa.select(*sums.c, *micros).subquery()


def trials(spec: MetricSpec, classes: Terms) -> Any:
    """The denominator of a plain proportion, as an aggregate like `over_classes`."""
    metric = spec.metric
    assert metric.trials is not None
    if spec.scope == "run":
        return metric.trials(classes)
    if spec.scope == "micro":
        return metric.trials(_pooled(metric, classes))
    return f.max(metric.trials(classes)).filter(_the_class(spec, classes))


def weighted_mean(value: Any, weight: Any, combine: Callable[[Any, Any], Any] = divide) -> Any:
    return combine(f.sum(value * weight), f.sum(when(value.is_not(None), weight)))


def example_value(spec: MetricSpec, example: Terms, averaging: Averaging) -> tuple[Expr, Expr]:
    """One example's value, and how much it counts beside its weight."""
    metric = spec.metric
    given: dict[str, Any] = {"beta": averaging.beta, "k": spec.k}
    given |= {} if spec.measure is None else {"measure": example.measure_named(spec.measure)}
    given |= {} if spec.costs is None else {"cost": example.cost_by(spec.costs)}
    value = metric.expression(example.given(**given))
    size = metric.size(example) if metric.size else constant(1)
    return double(averaging.filled(value) if metric.kind is Kind.CLASS else value), double(size)


def accumulate(groups: Relation, *partition: str) -> Select:
    """Score groups (`score`, `pos`, `neg`) with the four counts that a threshold at each score gives."""
    within = [groups.c[name] for name in partition]
    down = {"partition_by": within, "order_by": groups.c.score.desc(), "rows": (None, 0)}
    return sa.select(
        *groups.c, f.sum(groups.c.pos).over(**down).label("tp"), f.sum(groups.c.neg).over(**down).label("fp")
    )


def ordered(groups: Relation, *partition: str) -> Select:
    """Groups of equal values (`value`, `weight`) with the sums that a quantile reads. `unit` is one example."""
    within = [groups.c[name] for name in partition]
    upto = f.sum(groups.c.weight).over(partition_by=within, order_by=groups.c.value, rows=(None, 0))
    total, least = (pick(groups.c.weight).over(partition_by=within) for pick in (f.sum, f.min))
    # Whole weights are repeats of an example, but weights that were scaled down must not shrink the test set.
    unit = f.greatest(f.least(least, constant(1.0)), total * constant(1e-12))
    query = sa.select(*groups.c, upto.label("upto"), total.label("total"), unit.label("unit"))
    return query.where(groups.c.weight > constant(0), groups.c.value.is_not(None))


def moments(truth: Expr, prediction: Expr, low: Expr, high: Expr) -> dict[str, Expr]:
    """One example's terms, from its labels as numbers. With no number for an answer, it is as far off as can be."""
    t, p = truth, f.coalesce(prediction, when(truth - low > high - truth, low, high))
    return {"w": constant(1.0), "t": t, "p": p, "tt": t * t, "pp": p * p, "tp": t * p}


def calibration_bin(confidence: Expr) -> Expr:
    """Ten equal bins, closed on the right, numbered from 0."""
    return sa.cast(f.greatest(f.ceil(confidence * constant(10)), constant(1)) - constant(1), sa.Integer)


# A class with fewer hits or misses than this is thin: intervals that lean on it cover less often than they say.
THIN = 10


SMALL_SLICE = 30
