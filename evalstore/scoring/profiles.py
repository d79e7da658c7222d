"""What a run predicted for all its examples, labelled or not, in a summary that is made once and then kept."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr, Relation, Select, among, constant, divide, double, f, integers, is_finite, only, when
from evalstore.errors import EvalstoreError
from evalstore.estimates.rows import reweighted
from evalstore.metrics.registry import Capability
from evalstore.scoring.datasets import whole_of, with_pending
from evalstore.tasks.base import RunDataset
from evalstore.text.notes import Note

_TAIL = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03)
_BEYOND = (1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 20, 50, 100, 200, 500, 1000)
_POSITIVE = (*_TAIL, *(step / 20 for step in range(1, 20)), *(1 - it for it in reversed(_TAIL)), 1, *_BEYOND)
# A score's bin is the number of these that it reaches. They are round, and the same for every run.
EDGES = (*(-it for it in reversed(_POSITIVE) if it >= 0.05), 0, *_POSITIVE)
NO_SCORE = -1
# With more classes than this, a profile has no truths.
MOST_CLASSES = 100
_MOST_SHARES = 1000


class Cell(NamedTuple):
    """Decisions that are alike. An example is one decision or, in a multi-label run, one for each label.

    The classes are given by their keys. In a multi-label run, "+KEY" is a yes to a label and "-KEY" a no.
    """

    prediction: str | None
    bin: int
    truth: str | None
    n: float
    w: float
    # The mean.
    score: float | None


class Profile(msgspec.Struct, frozen=True):
    size: float
    unanswered: float
    labels: dict[str, str]
    # How many examples were given each class, by its key, and how many are in each value of each slice column.
    predicted: dict[str, float]
    slices: dict[str, dict[str, float]]
    # The class that the scores are of, if they are of one. Otherwise they are the winner's, or each label's own.
    scored: str | None
    # All the decisions, with no truth. Then the labelled ones, weighted to stand for all.
    strata: list[Cell]
    outcomes: list[Cell]


def _scored_class(dataset: RunDataset) -> int | None:
    codes = dataset.schema.score_codes
    if not (dataset.task.has_confusion and 0 < len(codes) <= 2):
        return None
    return next((code for code in codes if dataset.classes[code].positive), max(codes))


def _decisions(dataset: RunDataset) -> Select:
    """`prediction` and `truth` are class codes. A multi-label run's no to a class is -1 less its code."""
    rows, task, codes = dataset.rows, dataset.task, dataset.schema.score_codes
    sums = rows.c.n, rows.c.w
    if task.has_confusion:
        code, score = _scored_class(dataset), double(sa.null())
        if code is not None:
            score = f.list_extract(rows.c.scores, constant(list(codes).index(code) + 1))
        elif dataset.has_scores:
            score = f.list_max(rows.c.scores)
        return sa.select(rows.c.prediction, rows.c.truth, score.label("score"), *sums)
    every = f.unnest(integers(found.code for found in dataset.classes)).label("code")
    long = sa.select(*(rows.c[name] for name in (*task.outcome_columns, "scores")), *sums, every).subquery()

    def answer(others: Expr) -> Expr:
        is_yes = f.list_contains(long.c.hits, long.c.code) | f.list_contains(others, long.c.code)
        return when(is_yes, long.c.code, -constant(1) - long.c.code)

    score = f.list_extract(long.c.scores, f.list_position(integers(codes), long.c.code)) if codes else double(sa.null())
    answers = answer(long.c.extras).label("prediction"), answer(long.c.misses).label("truth")
    return sa.select(*answers, score.label("score"), long.c.n, long.c.w)


def _cells(session: Session, dataset: RunDataset, *, with_truth: bool) -> list[Cell]:
    each, keys = _decisions(dataset).subquery(), {found.code: found.key for found in dataset.classes}
    if not dataset.task.has_confusion:
        keys = {code: f"+{key}" for code, key in keys.items()} | {-1 - code: f"-{key}" for code, key in keys.items()}
    truth = (each.c.truth if with_truth else sa.cast(sa.null(), sa.Integer)).label("truth")
    # Rounding first leaves few scores to look up.
    alike = each.c.prediction, truth, when(is_finite(each.c.score), f.round(each.c.score, constant(5))).label("score")
    rounded = sa.select(*alike, f.sum(each.c.n).label("n"), f.sum(each.c.w).label("w")).group_by(*alike).subquery()
    reached = f.len(only(f.list_value(*map(constant, map(float, EDGES))), lambda edge: edge <= rounded.c.score))
    binned = sa.select(rounded, when(rounded.c.score.is_(None), constant(NO_SCORE), reached).label("bin")).subquery().c
    cell = binned.prediction, binned.bin, binned.truth
    sums = f.sum(binned.n), f.sum(binned.w), divide(f.sum(binned.score * binned.n), f.sum(binned.n))
    return [
        Cell(keys.get(prediction), place, keys.get(true), float(n), w, score)
        for prediction, place, true, n, w, score in session.rows(
            sa.select(*cell, *sums).group_by(*cell).order_by(*cell)
        )
    ]


def _counts(session: Session, members: Expr, rows: Relation, *conditions: Expr) -> Counter[int]:
    """How many examples have each entry of the list `members`."""
    long = sa.select(f.unnest(members).label("member"), rows.c.n).where(*conditions).subquery()
    found = session.rows(sa.select(long.c.member, f.sum(long.c.n)).group_by(long.c.member).order_by(long.c.member))
    return Counter({member: int(n) for member, n in found})


def _slices(session: Session, dataset: RunDataset, slices: Relation) -> dict[str, dict[str, float]]:
    """Without the columns that come with the labels, and so are empty for every pending example."""
    rows, found = dataset.rows, {name: dict[str, float]() for name in dataset.schema.slices}
    if not found:
        return {}
    sizes, pending = (_counts(session, rows.c.slices, rows, *it) for it in ([], [rows.c.truth.is_(None)]))
    named = {row.slice_id: row for row in session.rows(sa.select(slices))}
    for slice_id, size in sizes.most_common(_MOST_SHARES):
        found[named[slice_id].name][named[slice_id].value] = size
    known = {named[slice_id].name for slice_id in pending or sizes if named[slice_id].value}
    return {name: values for name, values in found.items() if name in known}


def _profile(session: Session, run: StoredRun) -> Profile:
    dataset, slices = with_pending(session, run, text=False)
    rows, task, classes = session.stage(sa.select(dataset.rows)), dataset.task, dataset.classes
    dataset = dataset.with_rows(rows)
    size, answered = session.one(sa.select(f.sum(rows.c.n), f.sum(rows.c.n).filter(rows.c.prediction.is_not(None))))
    size = size if task.is_estimable else max(size, run.run.pending + run.run.examples)
    has_classes, predicted = Capability.CLASSES in dataset.capabilities, Counter[int]()
    if has_classes:
        predicted = _counts(session, task.predicted_classes(rows), rows)
    is_small = has_classes and task.is_estimable and len(classes) <= MOST_CLASSES
    labelled = reweighted(whole_of(session, run)) if is_small and run.run.estimated else dataset
    scored = _scored_class(dataset)
    return Profile(
        size=float(size),
        unanswered=float(size - (answered or 0)),
        labels={found.key: found.label for found in classes},
        predicted={classes[code].key: n for code, n in predicted.most_common(_MOST_SHARES)},
        slices=_slices(session, dataset, slices),
        scored=None if scored is None else classes[scored].key,
        strata=_cells(session, dataset, with_truth=False) if is_small or task.has_confusion else [],
        outcomes=_cells(session, labelled, with_truth=True) if is_small and run.run.examples else [],
    )


def profiles_of(session: Session, runs: Sequence[StoredRun]) -> dict[int, Profile]:
    """By run id.

    A run has none if the store lacks some of its predictions, or if they can't be read without a truth.
    """
    table, runs = tables.profiles, [run for run in runs if run.schema.has_rows]
    runs = [run for run in runs if run.run.truth or run.run.estimated or not run.run.pending]
    kept = session.rows(sa.select(table).where(among(table.c.run_id, (run.id for run in runs))))
    found = {row.run_id: msgspec.json.decode(row.profile, type=Profile) for row in kept}
    made = {}
    for run in (run for run in runs if run.id not in found):
        try:
            made[run.id] = _profile(session, run)
        except QueryError:
            raise
        except EvalstoreError as error:
            session.warn_once(Note("not_watched", f"{run} can't be watched for drift: {error.template}"))
    if made:
        rows = ((run_id, msgspec.json.encode(profile).decode()) for run_id, profile in made.items())
        session.keep(table, session.upload(rows, run_id="INTEGER", profile="VARCHAR"))
    return found | made
