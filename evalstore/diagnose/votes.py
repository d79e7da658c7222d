"""How strongly runs back another label than an example's own. Builds queries and runs none.

Each function gives one row for each doubted `example`: the `suggested` truth as the task stores it, the same as it is
`written` in a file, a `score` up to 1, and the number of runs that are `agreed` on it. Of equal scores, the
higher `tiebreak` comes first, where there is one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.db import tables
from evalstore.db.sql import Expr, Relation, Select, constant, divide, double, each, f, integers, only, total, when
from evalstore.diagnose.selection import Selection
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import identity

# Only the items in a ranking's first places count as votes.
_DEPTH = 10


def has_scores(dataset: RunDataset) -> bool:
    """Whether a run says how sure it is of each answer. One class's score says nothing of which other it is."""
    codes = dataset.schema.score_codes
    if dataset.task.has_confusion and len(codes) == 1:
        return len(dataset.classes) <= 2
    return bool(codes) or Capability.CONFIDENCE in dataset.capabilities


def _score_of(dataset: RunDataset, scores: Expr, code: Expr) -> Any:
    return f.list_extract(scores, f.list_position(integers(dataset.schema.score_codes), code))


def _with_beliefs(dataset: RunDataset) -> Relation:
    """Single-label rows with `beliefs`, from 0 to 1, in the classes `believed`. Any other class has none."""
    rows, codes, are_probabilities = dataset.rows, dataset.schema.score_codes, not dataset.schema.not_probabilities
    beliefs: Any = f.list_value(constant(1.0))
    believed: Any = f.list_value(rows.c.prediction)
    if len(codes) > 1:
        beliefs, believed = rows.c.scores, integers(codes)
        if not are_probabilities:
            # Ingest has put most logits through softmax. Those of an older run are still as its file had them.
            top = f.list_max(rows.c.scores)
            are_shares = sa.and_(f.min(f.list_min(rows.c.scores)).over() >= 0, f.max(top).over() <= 1)
            rows = sa.select(rows, top.label("top"), are_shares.label("are_shares")).subquery()
            odds = when(rows.c.are_shares, rows.c.scores, each(rows.c.scores, lambda it: f.exp(it - rows.c.top)))
            rows = sa.select(rows, odds.label("odds")).subquery()
            rows = sa.select(rows, total(rows.c.odds).label("all_odds")).subquery()
            beliefs = each(rows.c.odds, lambda odds: divide(odds, rows.c.all_odds))
    elif has_scores(dataset):
        score = f.list_extract(rows.c.scores, constant(1))
        others = [found.code for found in dataset.classes if found.code not in codes]
        if not codes:
            beliefs = rows.c.scores
        elif are_probabilities:
            beliefs, believed = f.list_value(score, constant(1) - score), integers([*codes, *others])
        else:
            # A margin has no scale, so it counts by its rank among the run's answers of that class.
            sure = when(rows.c.prediction == constant(codes[0]), score, -score)
            beliefs = f.list_value(f.cume_dist().over(partition_by=rows.c.prediction, order_by=sure))
    columns = (rows.c[name] for name in ("truth", "prediction"))
    example = identity(dataset, rows).label("example")
    return sa.select(example, *columns, beliefs.label("beliefs"), believed.label("believed")).subquery()


def _belief(rows: Relation, code: Any) -> Any:
    return f.coalesce(f.list_extract(rows.c.beliefs, f.list_position(rows.c.believed, code)), constant(0.0))


def _tally(
    chosen: Selection,
    sides: Sequence[Relation],
    doubts: Callable[[RunDataset, Relation], Select],
    vote: Callable[[RunDataset, Relation, Expr], tuple[Any, Any]],
) -> Relation:
    """Each `example` and class `key` that any run doubts. `vote` is a run's belief in the change and in the truth."""
    classes = [tables.rows_of(tables.classes, run.id) for run in chosen.runs]
    proposed = []
    for dataset, rows, known in zip(chosen.datasets, sides, classes, strict=True):
        own = doubts(dataset, rows).subquery()
        proposed.append(
            sa.select(own.c.example, known.c.key, known.c.label).join_from(own, known, known.c.code == own.c.code)
        )
    every = sa.union_all(*proposed).subquery()
    keys = [every.c.example, every.c.key]
    asked = sa.select(*keys, f.min(every.c.label).label("label")).group_by(*keys).cte()
    parts = []
    for dataset, rows, known in zip(chosen.datasets, sides, classes, strict=True):
        source = asked.join(rows, rows.c.example == asked.c.example).outerjoin(known, known.c.key == asked.c.key)
        other, given = vote(dataset, rows, known.c.code)
        parts.append(sa.select(asked, other.label("other"), given.label("given")).select_from(source))
    votes = sa.union_all(*parts).subquery()
    keys, other, given = [votes.c.example, votes.c.key, votes.c.label], f.sum(votes.c.other), f.sum(votes.c.given)
    # A given label at 0.001 is far likelier to be wrong than one at 0.1, though their plain margins hardly differ.
    is_relative = all(dataset.schema.score_codes and has_scores(dataset) for dataset in chosen.datasets)
    score = f.round(divide(other - given, other + given if is_relative else constant(len(sides))), constant(12))
    columns = {
        "score": score,
        "agreed": f.count().filter(votes.c.other > votes.c.given),
        "tiebreak": f.list_value(-divide(given, other), other),
    }
    query = sa.select(*keys, *(value.label(name) for name, value in columns.items()))
    return query.group_by(*keys).having(score > constant(0)).subquery()


def on_labels(chosen: Selection) -> Select:
    """Each run proposes the class that it believes in most, and all of them weigh it against the given one."""

    def doubts(dataset: RunDataset, rows: Relation) -> Select:
        top = f.list_max(rows.c.beliefs)
        code = f.list_extract(rows.c.believed, f.list_position(rows.c.beliefs, top))
        return sa.select(rows.c.example, code.label("code")).where(top > _belief(rows, rows.c.truth))

    def vote(dataset: RunDataset, rows: Relation, code: Expr) -> tuple[Any, Any]:
        return _belief(rows, code), _belief(rows, rows.c.truth)

    found = _tally(chosen, [_with_beliefs(dataset) for dataset in chosen.datasets], doubts, vote)
    label = found.c.label
    return sa.select(found, label.label("suggested"), label.label("written"))


def on_label_sets(chosen: Selection) -> Select:
    """Each label is voted on by itself. The score is that of the change which is backed most."""

    def outcomes(dataset: RunDataset) -> Relation:
        even = None if dataset.schema.not_probabilities else dataset.task.rescored(dataset, 0.5)
        rows = dataset.rows if even is None else even.subquery()
        return sa.select(identity(dataset, rows).label("example"), rows).subquery()

    def doubts(dataset: RunDataset, rows: Relation) -> Select:
        code = f.unnest(f.list_concat(rows.c.extras, rows.c.misses))
        return sa.select(rows.c.example, code.label("code")).where(rows.c.prediction.is_not(None))

    def vote(dataset: RunDataset, rows: Relation, code: Expr) -> tuple[Any, Any]:
        disagrees = f.coalesce(f.list_contains(f.list_concat(rows.c.extras, rows.c.misses), code), sa.false())
        other: Any = double(disagrees)
        if dataset.schema.score_codes:
            score = _score_of(dataset, rows.c.scores, code)
            if dataset.schema.not_probabilities:
                # The logistic function, in a form that can't overflow.
                score = (f.tanh(score * constant(0.5)) + constant(1)) * constant(0.5)
            other = f.coalesce(when(dataset.task.holds(rows, code), constant(1) - score, score), other)
        answered = double(rows.c.prediction.is_not(None))
        return answered * other, answered * (constant(1) - other)

    sides = [outcomes(dataset) for dataset in chosen.datasets]
    votes, rows = _tally(chosen, sides, doubts, vote), sides[0]
    sums = (
        f.list(votes.c.label).label("labels"),
        f.max(votes.c.score).label("score"),
        f.max(votes.c.agreed).label("agreed"),
    )
    found = sa.select(votes.c.example, *sums).group_by(votes.c.example).subquery()
    given = lists.stored(rows.c.truth)
    either = f.list_sort(f.list_distinct(f.list_concat(given, found.c.labels)))
    changed = only(either, lambda label: f.list_contains(given, label) != f.list_contains(found.c.labels, label))
    text = sa.cast(f.to_json(changed), sa.String)
    query = sa.select(found.c.example, text.label("suggested"), text.label("written"), found.c.score, found.c.agreed)
    return query.join_from(found, rows, rows.c.example == found.c.example)


def on_rankings(chosen: Selection) -> Select:
    """An item that most runs rank high, and that is not marked relevant. The score is its mean reciprocal rank."""
    parts = []
    for dataset in chosen.datasets:
        rows, task = dataset.rows, dataset.task
        top = f.list_slice(task.items(rows, truth=False), constant(1), constant(_DEPTH))
        places = (f.unnest(top).label("item"), f.generate_subscripts(top, constant(1)).label("place"))
        relevant = f.coalesce(task.items(rows, truth=True), f.list_value()).label("relevant")
        parts.append(sa.select(identity(dataset, rows).label("example"), rows.c.truth, relevant, *places))
    ranked, runs = sa.union_all(*parts).subquery(), constant(len(parts))
    truth = f.min(ranked.c.truth)
    text = sa.cast(f.json_merge_patch(truth, f.json_object(ranked.c.item, constant(1))), sa.String)
    score = f.round(divide(f.sum(divide(constant(1), ranked.c.place)), runs), constant(12))
    return (
        sa.select(ranked.c.example, text.label("suggested"), text.label("written"), score.label("score"))
        .add_columns(f.count().label("agreed"))
        .where(~f.list_contains(ranked.c.relevant, ranked.c.item))
        .group_by(ranked.c.example, ranked.c.item)
        .having(constant(2) * f.count() > runs)
    )


def common_form(chosen: Selection, dataset: RunDataset) -> RunDataset:
    """Spans are written as tags only where every run has tags."""
    return replace(dataset, capabilities=frozenset.intersection(*(it.capabilities for it in chosen.datasets)))


def on_whole_answers(chosen: Selection) -> Select:
    """The score is the share of runs that give one and the same other answer, minus the share that give the truth."""
    parts = []
    for run, dataset in zip(chosen.runs, chosen.datasets, strict=True):
        rows = dataset.task.readable(dataset.rows, run.id).subquery()
        columns = {
            "example": identity(dataset, rows),
            "answer": rows.c.prediction_text,
            "written": dataset.task.exported(common_form(chosen, dataset), rows)["prediction"],
            "is_right": dataset.task.quality(rows),
            "adds": f.len(rows.c.extras) > constant(0),
        }
        parts.append(sa.select(*(value.label(name) for name, value in columns.items())))
    every = sa.union_all(*parts).subquery()
    counted = sa.select(every, f.sum(every.c.is_right).over(partition_by=every.c.example).label("rights")).subquery()
    score = divide(double(f.count()) - f.max(counted.c.rights), constant(len(parts)))
    return (
        sa.select(counted.c.example, counted.c.answer.label("suggested"), f.min(counted.c.written).label("written"))
        # Runs that all miss a hard item are common. Runs that all find the same unmarked one are not.
        .add_columns(score.label("score"), f.count().label("agreed"), f.bool_or(counted.c.adds).label("tiebreak"))
        .where(counted.c.is_right == constant(0), counted.c.answer.is_not(None))
        .group_by(counted.c.example, counted.c.answer)
        .having(score > constant(0))
    )
