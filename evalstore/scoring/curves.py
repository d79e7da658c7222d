"""Precision and recall against the threshold, and the best point."""

import sqlalchemy as sa

from evalstore.db import catalog
from evalstore.db.catalog import Class, StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, divide, f, is_finite
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.averages import accumulate
from evalstore.metrics.names import Costs
from evalstore.metrics.registry import PER_CLASS, WHAT_IT_TAKES, Capability, Terms
from evalstore.scoring.costs import cost_notes, read_costs
from evalstore.scoring.datasets import find_class, reading_runs, require_known, whole_of
from evalstore.scoring.options import ThresholdsOptions
from evalstore.scoring.results import OperatingPoint, Thresholds
from evalstore.tasks.base import RunDataset
from evalstore.tasks.single_label.costs import outcome_cost
from evalstore.tasks.summaries import score_groups
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import number, plural, quoted

_COLUMNS = ("precision", "recall", "fbeta", "fpr")
_MOST_POINTS = 10_000


def _with_none_flagged(session: Session, groups: Relation) -> Relation:
    """Score groups with an empty one above the highest score, since it can be cheapest to flag nothing."""
    staged = session.stage(sa.select(groups))
    top = sa.select(f.floor(f.max(staged.c.score)) + constant(1), constant(0.0), constant(0.0))
    return sa.union_all(sa.select(staged), top.where(is_finite(staged.c.score))).subquery()


def _cost(session: Session, dataset: RunDataset, code: int, counts: Relation, costs: Costs) -> Expr:
    """The expected cost at each threshold. Examples with no score stay unanswered at all of them."""
    other = 1 - code
    outcomes = [(truth, prediction) for truth in (code, other) for prediction in (code, other, None)]
    pairs = session.upload(outcomes, truth="INTEGER", prediction="INTEGER")
    price = {
        (row[0], row[1]): row[2] for row in session.rows(sa.select(pairs, outcome_cost(dataset.classes, pairs, costs)))
    }
    unscored = sa.select(*(f.coalesce(f.sum(counts.c[name]), constant(0.0)) for name in ("pos", "neg")))
    pos, neg = map(constant, session.one(unscored.where(~is_finite(counts.c.score))))
    weights = (counts.c.tp, counts.c.fn - pos, pos, counts.c.fp, counts.c.tn - neg, neg)
    paid = sum((weight * constant(price[pair]) for pair, weight in zip(outcomes, weights, strict=True)), constant(0.0))
    return divide(paid, counts.c.tp + counts.c.fn + counts.c.fp + counts.c.tn)


def threshold_curve(
    session: Session, dataset: RunDataset, code: int | None, beta: float, costs: Costs | None = None
) -> Relation:
    """A row for each distinct score of one class, or of all classes pooled."""
    long = dataset.task.scored(dataset, dataset.rows, ["w"]).subquery()
    scored = (
        sa.select(long)
        .where(long.c.w > constant(0), sa.true() if code is None else long.c.code == constant(code))
        .subquery()
    )
    distinct = score_groups(scored)
    groups = accumulate(distinct if costs is None else _with_none_flagged(session, distinct)).subquery()
    # The largest running sum is the total, to the last bit.
    counts = sa.select(
        groups,
        (f.max(groups.c.tp).over() - groups.c.tp).label("fn"),
        (f.max(groups.c.fp).over() - groups.c.fp).label("tn"),
    ).subquery()
    values = (PER_CLASS[name].expression(Terms.of(counts, beta=beta)).label(name) for name in _COLUMNS)
    cost = [] if costs is None or code is None else [_cost(session, dataset, code, counts, costs).label("cost")]
    return session.stage(sa.select(counts.c.score.label("threshold"), *values, *cost).where(is_finite(counts.c.score)))


def thinned(session: Session, curve: Relation, steps: int) -> list[OperatingPoint]:
    """The last point of each step in recall, in false positive rate and in the threshold, and the first of all."""
    low, high = (pick(curve.c.threshold).over() for pick in (f.min, f.max))
    axes = (curve.c.recall, curve.c.fpr, divide(high - curve.c.threshold, high - low))
    cell = sum((f.ceil(f.coalesce(axis, constant(0)) * constant(steps)) for axis in axes), constant(0))
    cells = sa.select(curve.c.threshold, cell.label("cell"), (curve.c.threshold == high).label("first")).subquery()
    ends = sa.select(f.min(cells.c.threshold)).group_by(cells.c.cell, cells.c.first)
    query = sa.select(curve).where(curve.c.threshold.in_(ends)).order_by(curve.c.threshold)
    return [OperatingPoint(*row) for row in session.rows(query)]


def _scored_class(session: Session, run: StoredRun, dataset: RunDataset, label: str | None) -> Class:
    if Capability.SCORES not in run.capabilities:
        raise EvalstoreError(f"{run} has no thresholds to choose from: that needs {WHAT_IT_TAKES[Capability.SCORES]}.")
    key = None if label is None else find_class(session, [run], label)[1]
    found = dataset.class_keyed(key)
    if found is None:
        raise EvalstoreError(
            f"{run} has no positive class. Name the class to find a threshold for with {flag('--label')}."
        )
    if found.code not in run.schema.score_codes:
        raise EvalstoreError(
            f"{run} has no score for the class {quoted(found.label)}. Ingest it with one for each class."
        )
    return found


def thresholds(database: Database, name: RunRef, options: ThresholdsOptions) -> Thresholds:
    with reading_runs(database, [name], options.experiment, options) as session:
        return thresholds_of(session, catalog.find_run(session, name, options.experiment), options)


def thresholds_of(session: Session, run: StoredRun, options: ThresholdsOptions) -> Thresholds:
    require_known(run, "thresholds")
    dataset, beta, costs = whole_of(session, run), options.beta, read_costs(session, options.costs)
    chosen = _scored_class(session, run, dataset, options.label)
    if costs is not None and (Capability.ONE_LABEL not in run.capabilities or len(dataset.classes) != 2):
        raise EvalstoreError(
            f"{flag('--costs')} can choose a threshold only between two classes, and {run} is a {run.run.task} run "
            f"with {plural(len(dataset.classes), 'class')}: under the threshold it has no one prediction to cost."
        )
    curve = threshold_curve(session, dataset, chosen.code, beta, costs)
    given = {"precision": options.min_precision, "recall": options.min_recall}
    floors = {name: floor for name, floor in given.items() if floor is not None}
    # One floor asks for the most of the other. None or both ask for the best F-beta.
    goals: list[Expr] = [curve.c.fbeta]
    if costs is not None:
        goals = [-curve.c.cost]
    elif len(floors) == 1:
        goals = [curve.c[name] for name in sorted(given, key=lambda name: name in floors)]
    meets = [curve.c[name] >= constant(floor - 1e-12) for name, floor in floors.items()]
    order = [*(f.round(goal, constant(12)).desc() for goal in goals), curve.c.threshold.desc()]
    found = session.first(sa.select(curve).where(curve.c.recall.is_not(None), *meets).order_by(*order))
    best = OperatingPoint(*found) if found else None

    notes = [
        Note(
            "threshold_on_test_set",
            "A threshold chosen on the test set flatters the result. Choose it on validation data, and confirm it "
            "here.",
        )
    ]
    if best is None:
        reached = session.one(sa.select(f.max(curve.c.precision), f.max(curve.c.recall)))
        wanted = " and ".join(f"a {name} of {floor:g}" for name, floor in floors.items())
        notes = [
            Note(
                "no_threshold",
                f"No threshold reaches {wanted}. The highest precision is {number(reached[0])}, and the "
                f"highest recall {number(reached[1])}.",
            )
        ]
        if reached[1] is None:
            notes = [
                Note(
                    "no_threshold", f"The truth has no {quoted(chosen.label)}, so no threshold is better than another."
                )
            ]
    notes += cost_notes(session, [run], costs) if costs else []
    notes += [warning for warning in run.run.warnings if warning.code == "merged_scores"]
    if (size := session.count(curve)) <= _MOST_POINTS:
        points = [OperatingPoint(*row) for row in session.rows(sa.select(curve).order_by(curve.c.threshold))]
    else:
        points = sorted(
            {*thinned(session, curve, _MOST_POINTS // 4), *([best] if best else [])}, key=lambda p: p.threshold
        )
        notes.append(
            Note(
                "curve_thinned",
                f"The best point was chosen among all {size:,} thresholds; the curve lists {len(points):,} of them.",
            )
        )
    return Thresholds(run.run, chosen.label, beta, best, Rows(points), tuple(notes))
