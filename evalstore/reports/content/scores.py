"""A run's curves, thinned for drawing, and the thresholds that reach the usual targets."""

import math
from decimal import Decimal

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Relation, constant, f
from evalstore.interface.results import Rows
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.reports.results import Curves, Target
from evalstore.scoring.curves import thinned, threshold_curve
from evalstore.scoring.results import Metrics, OperatingPoint
from evalstore.tasks.base import RunDataset

_STEPS = 60
_FLOORS = (0.5, 0.8, 0.9, 0.95, 0.99)
_VALUES = ("precision", "recall", "fbeta", "fpr")


def _typeable(threshold: float, next_lower: float | None) -> float:
    """The shortest number that picks the same examples. Plain rounding could move the threshold past a score."""
    for digits in range(2, 17):
        short = float(Decimal(math.floor(Decimal(repr(threshold)).scaleb(digits))).scaleb(-digits))
        if next_lower is None or short > next_lower:
            return short
    return threshold


def _targets(session: Session, curve: Relation, beta: float) -> list[Target]:
    """Chosen among all thresholds, by the rules of `evalstore thresholds`."""
    lower = f.lag(curve.c.threshold).over(order_by=curve.c.threshold)
    points = sa.select(curve, lower.label("lower")).where(curve.c.recall.is_not(None)).subquery()
    point = f.list_value(*(points.c[name] for name in ("threshold", "lower", *_VALUES)))

    def best(*goals: str) -> sa.Function[object]:
        order = (f.coalesce(f.round(points.c[name], constant(12)), constant(-1)) for name in goals)
        return sa.func.arg_max(point, f.list_value(*order, points.c.threshold))

    chosen: dict[str, sa.ColumnElement[object]] = {f"Best F{beta:g}": best("fbeta")}
    for name, other in (("precision", "recall"), ("recall", "precision")):
        for floor in _FLOORS:
            meets = points.c[name] >= constant(floor - 1e-12)
            chosen[f"{name.capitalize()} ≥ {floor:g}"] = best(other, name).filter(meets)
    return [
        Target(goal, found and OperatingPoint(_typeable(*found[:2]), *found[2:]))
        for goal, found in zip(chosen, session.one(sa.select(*chosen.values())), strict=True)
    ]


def curves_of(session: Session, dataset: RunDataset, metrics: Metrics, spec: MetricSpec, beta: float) -> Curves | None:
    """Those of the metric's class, or else of the positive class, or else of all classes pooled."""
    if Capability.SCORES not in dataset.capabilities:
        return None
    scored = [known for known in dataset.classes if known.code in dataset.schema.score_codes]
    chosen = next(
        (known for known in scored if known.key == spec.key or len(scored) == 1),
        next((known for known in scored if known.positive), None),
    )
    curve = threshold_curve(session, dataset, chosen.code if chosen else None, beta)
    points = [point for point in thinned(session, curve, _STEPS) if point.recall is not None]
    if not points:
        return None
    values = next((row for row in metrics.classes if chosen and row.label == chosen.label), metrics.metrics)
    recall, precision = (values.get(name if chosen else f"micro_{name}") for name in ("recall", "precision"))
    operating = None if recall is None or precision is None else (recall, precision)
    return Curves(chosen.label if chosen else None, Rows(points), operating, tuple(_targets(session, curve, beta)))
