"""How each example went under a metric, and how that differs between two runs. Builds queries and runs none."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.db.catalog import StoredRun
from evalstore.db.sql import Expr, Relation, constant, double, each, f, integers, only, when
from evalstore.metrics.averages import ACROSS_RUNS, Averaging, class_value, example_value
from evalstore.metrics.names import MetricSpec, of_measure
from evalstore.metrics.registry import PER_CLASS, Capability, Kind, Metric, Terms
from evalstore.tasks.base import RunDataset

# What each change is called, and the sign that `flipped` or `moved` has for it.
FLIPS = {"fixed": 1, "broken": -1}
MOVES = {"improved": 1, "worsened": -1}
# Values that differ only past this many decimals differ by the order of a sum.
_DECIMALS = 12


def example_name(dataset: RunDataset, rows: Relation) -> Expr:
    """An example's id or, without ids, its position from 1."""
    return rows.c.example_id if dataset.schema.has_ids else sa.cast(rows.c.position + constant(1), sa.String)


def grades_rankings(dataset: RunDataset, spec: MetricSpec) -> bool:
    """Whether the examples are rankings and `spec` says how good one is."""
    return Capability.RANKS in dataset.capabilities and (
        Capability.RANKS in spec.needs or spec.metric.kind is Kind.CLASS
    )


def has_own_values(dataset: RunDataset, spec: MetricSpec) -> bool:
    """Whether the metric is made of one value for each example, and not of counts pooled over the examples."""
    return (
        spec.metric.kind in (Kind.EXAMPLE, Kind.QUANTILE) or spec.scope == "samples" or grades_rankings(dataset, spec)
    )


def has_partial_changes(dataset: RunDataset, spec: MetricSpec) -> bool:
    """Whether an example can improve without being fixed."""
    if dataset.task.has_confusion:
        return has_own_values(dataset, spec)
    return not grades_rankings(dataset, spec)


def chosen_class(dataset: RunDataset, spec: MetricSpec) -> list[int] | None:
    """The code of the one class that `spec` is about, if the run has it. None where it is about all classes."""
    if not spec.of_one_class:
        return None
    return [found.code] if (found := dataset.class_keyed(spec.key)) else []


def _ideal(example: Terms) -> Terms:
    """The best ranking that a query allows: its relevant items and no others, best first."""
    graded, none = getattr(example, "graded", [example.ideal])[-1], constant(0.0)
    ranks, every = (each(it, lambda grade, place: place) for it in (example.ideal, graded))
    counts = {"tp": double(f.len(ranks)), "fp": none, "fn": none}
    return example.given(ranks=ranks, gains=example.ideal, graded=(every, graded, graded), **counts)


def _counts(dataset: RunDataset, rows: Relation, picked: Sequence[int] | None) -> Terms:
    example = dataset.task.example(dataset, rows, picked)
    if picked is None:
        return example
    # A sentence may hold several spans of one class.
    lists = (
        only(rows.c[name], lambda code: f.list_contains(integers(picked), code))
        for name in dataset.task.outcome_columns
    )
    tp, fp, fn = (double(f.len(items)) for items in lists)
    return example.given(tp=tp, fp=fp, fn=fn)


def _mistakes(metric: Metric, example: Terms, averaging: Averaging) -> Any:
    """The false positives and misses that `metric` counts. Recall, for one, is blind to false positives."""

    def value(**more: int) -> Any:
        counts = {"tp": 1, "fp": 1, "fn": 1, "tn": 1} | more
        return class_value(metric, Terms(**{name: constant(float(n)) for name, n in counts.items()}), averaging)

    fp, fn = (getattr(example, name) * double(value(**{name: 2}) != value()) for name in ("fp", "fn"))
    return fp + fn


def _assessment(dataset: RunDataset, rows: Relation, spec: MetricSpec, averaging: Averaging) -> Mapping[str, Any]:
    task, sign = dataset.task, constant(1 if spec.metric.higher_is_better else -1)
    quality, own = task.quality(rows), has_own_values(dataset, spec)
    is_right: Any = quality == constant(1)
    value, merit, mistakes = quality, quality, constant(1) - quality
    if not task.has_confusion:
        per_class = spec.metric if spec.metric.kind is Kind.CLASS else PER_CLASS["f1"]
        counts = _counts(dataset, rows, chosen_class(dataset, spec))
        mistakes = _mistakes(per_class, counts, averaging)
        # An example with nothing to find, in which nothing was found, is as good as can be.
        best = constant(per_class.high if per_class.higher_is_better else per_class.low)
        value = f.coalesce(class_value(per_class, counts, averaging), when(mistakes == constant(0), best))
        merit = -mistakes
    if own:
        example = task.example(dataset, rows)
        # Any metric of a measure is, on one example, the measure itself.
        value = example_value(spec if spec.measure is None else of_measure("mean", spec.measure), example, averaging)[0]
        merit = f.round(sign * value, constant(_DECIMALS))
        if grades_rankings(dataset, spec):
            ceiling = sign * example_value(spec, _ideal(example), averaging)[0]
            quality, is_right = merit, merit >= f.round(ceiling, constant(_DECIMALS))
    return {"is_right": is_right, "quality": quality, "value": value, "merit": merit, "mistakes": mistakes}


def _confidence(dataset: RunDataset, rows: Relation) -> Expr:
    """How sure the run was of its answer. Only the order of these numbers means anything."""
    codes, scores = dataset.schema.score_codes, rows.c.scores
    if not dataset.task.has_confusion:
        if not codes:
            return double(sa.null())

        # Of a label set, the wrong decision that is furthest from a toss-up.
        def of(items: Expr) -> Expr:
            return each(items, lambda code: f.list_extract(scores, f.list_position(integers(codes), code)))

        return f.greatest(f.list_max(of(rows.c.extras)), constant(1) - f.list_min(of(rows.c.misses)))  # type: ignore[no-any-return]
    if len(codes) != 1:
        return when(rows.c.prediction.is_not(None), f.list_max(scores))
    score = f.list_extract(scores, constant(1))
    against = -score if dataset.schema.not_probabilities else constant(1) - score
    return sa.case((rows.c.prediction == constant(codes[0]), score), (rows.c.prediction.is_not(None), against))


def assessed(run: StoredRun, dataset: RunDataset, spec: MetricSpec, averaging: Averaging = ACROSS_RUNS) -> Relation:
    """A run's readable rows, with:

    `id`          the example's name
    `is_right`    whether it is wholly right; for a ranking, whether it has the best value that its query allows
    `value`       the metric on this example alone or, for counts of single labels, 1 if right and 0 if wrong
    `mistakes`    its wrong and missed items, of the kinds that the metric counts
    `quality`     rises where it is fixed, and falls where it is broken
    `merit`       rises where it improves, and falls where it worsens
    `confidence`  how sure the run was, where it has scores

    A pending example has only the first and the last.
    """
    rows = dataset.task.readable(dataset.rows, run.id).subquery()
    added = {"id": example_name(dataset, rows), "confidence": _confidence(dataset, rows)}
    added |= {
        name: when(rows.c.truth.is_not(None), it) for name, it in _assessment(dataset, rows, spec, averaging).items()
    }
    return sa.select(rows, *(value.label(name) for name, value in added.items())).subquery()


def _sign(before: Expr, after: Expr) -> Expr:
    """1 or -1, and null where the two are equal or one is missing."""
    return sa.case((after > before, constant(1)), (after < before, constant(-1)))


def flipped(before: Relation, after: Relation) -> Expr:
    """From one example's two assessed rows: 1 where it was fixed, -1 where it was broken, and otherwise null."""
    return _sign(before.c.quality, after.c.quality)


def moved(dataset: RunDataset, spec: MetricSpec, before: Relation, after: Relation) -> Expr:
    """As `flipped`, for improved and worsened. The metric decides, and where it holds, the number of mistakes."""
    if not has_partial_changes(dataset, spec):
        return flipped(before, after)
    signs = [_sign(before.c.merit, after.c.merit), flipped(before, after), _sign(after.c.mistakes, before.c.mistakes)]
    if spec.metric.kind is Kind.CLASS:
        values = [f.round(side.c.value, constant(_DECIMALS)) for side in (before, after)]
        signs.append(_sign(*(values if spec.metric.higher_is_better else reversed(values))))
    return f.coalesce(*signs)  # type: ignore[no-any-return]


def has_change(name: str, dataset: RunDataset, spec: MetricSpec, before: Relation, after: Relation) -> Expr:
    """Whether an example was `fixed`, `broken`, `improved` or `worsened`."""
    if name in FLIPS:
        return flipped(before, after) == constant(FLIPS[name])
    return moved(dataset, spec, before, after) == constant(MOVES[name])


def change_name(dataset: RunDataset, spec: MetricSpec, before: Relation, after: Relation) -> Expr:
    """The first of the four names that fits, or null."""
    return sa.case(*((has_change(name, dataset, spec, before, after), name) for name in FLIPS | MOVES))


def most_telling(after: Relation, before: Relation | None = None, *, gains: bool = False) -> list[Any]:
    """The order of assessed rows: the largest losses, or `gains`, then the worst examples, then confident mistakes."""
    order: list[Any] = []
    if before is not None:
        changes = (after.c[name] - before.c[name] for name in ("merit", "quality"))
        order += [f.coalesce(-change if gains else change, constant(0)) for change in changes]
    # Of right answers, the narrow ones say most.
    sure = when(after.c.is_right, after.c.confidence, -after.c.confidence)
    order += [after.c.merit.nulls_last(), after.c.is_right, after.c.mistakes.desc(), sure.nulls_last()]
    return [*order, after.c.w.desc(), after.c.position]
