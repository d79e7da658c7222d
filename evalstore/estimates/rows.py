"""From runs with pending examples to weighted rows that stand for all of their examples, which any query can score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, double, each, f, integers, when
from evalstore.estimates.arrays import Floats, Ints, numbered
from evalstore.estimates.design import Design, design_of
from evalstore.estimates.entries import entries_of
from evalstore.estimates.strata import NO_ANSWER, ExampleArrays, stratify
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import all_rows, identity
from evalstore.text.spelling import clean, key_of, sort_key

# In the column `imagined`, a real example.
REAL = -1
# Stands for any other truth, where the runs know of only one class.
_UNSEEN = "(another class)"
_MOST_CLUSTERS = 2000


@dataclass(frozen=True)
class Estimate:
    """What an estimated dataset was made from. Its rows have `stratum`, `role`, `imagined` and `block`."""

    design: Design
    examples: ExampleArrays
    # The label of each class that the answers name.
    labels: Sequence[str]
    # Every real row, of which a measure needs no truth.
    census: Relation
    # As `MergedExamples.places`.
    places: Relation
    # The ids of the slices whose pending examples can't be told.
    uncounted_slices: frozenset[int]


def _with_all_classes(datasets: Sequence[RunDataset]) -> tuple[list[RunDataset], list[Class]]:
    """Each with the others' classes after its own, and all classes in label order."""
    known = {found.key: found for dataset in datasets for found in dataset.classes}
    if len(known) < 2 and datasets[0].task.has_confusion:
        known[_UNSEEN] = Class(0, _UNSEEN, _UNSEEN, False, False)
    every, widened = [known[key] for key in sorted(known, key=sort_key)], []
    for dataset in datasets:
        own = {found.key for found in dataset.classes}
        lacking = enumerate((found for found in every if found.key not in own), len(own))
        added = (Class(code, found.label, found.key, False, False) for code, found in lacking)
        widened.append(replace(dataset, classes=[*dataset.classes, *added]))
    return widened, every


def _as_answer(codes: Expr, dataset: RunDataset, index: Mapping[str, int]) -> Expr:
    """A run's class codes as text that is the same in every run."""
    places = integers(index[found.key] for found in dataset.classes)
    if dataset.task.has_confusion:
        return sa.cast(f.list_extract(places, f.list_extract(codes, constant(1)) + constant(1)), sa.String)
    mapped = each(codes, lambda code: f.list_extract(places, code + constant(1)))
    return f.array_to_string(f.list_sort(mapped), " ")  # type: ignore[no-any-return]


def _judged(session: Session, dataset: RunDataset, judged: Expr, index: Mapping[str, int]) -> Expr:
    """The judges' label as an answer. One that names a class which nobody else does is none."""
    answers = {}
    for (text,) in session.rows(sa.select(judged).where(judged.is_not(None)).distinct()):
        places = [index.get(key_of(clean(label))) for label in dataset.task.labels_in(text)]
        if None not in places:
            answers[text] = " ".join(map(str, sorted(filter(lambda it: it is not None, places))))  # type: ignore[type-var]
    known = session.upload(answers.items(), text="VARCHAR", answer="VARCHAR")
    return sa.select(known.c.answer).where(known.c.text == judged).scalar_subquery()


def _known(
    session: Session, datasets: Sequence[RunDataset], sides: Sequence[Relation], index: Mapping[str, int]
) -> Relation:
    """A row for each example that all the runs have."""
    first, rows = datasets[0], sides[0]
    joined, example = rows, identity(first, rows)
    for side in sides[1:]:
        joined = joined.join(side, identity(first, side) == example)

    def from_any(name: str) -> Expr | None:
        found = [side.c[name] for side in sides if name in side.c]
        return f.coalesce(*found, sa.null()) if found else None

    columns: dict[str, Expr | None] = {"example": example, "copies": double(rows.c.n)}
    columns["weight"] = rows.c.get("weight") if first.schema.weighted else None
    columns["truth"] = when(~rows.c.is_pending, _as_answer(first.task.true_classes(rows), first, index))
    for number, (dataset, side) in enumerate(zip(datasets, sides, strict=True)):
        columns[f"named{number}"] = _as_answer(dataset.task.predicted_classes(side), dataset, index)
        columns[f"score{number}"] = f.list_max(side.c.scores) if dataset.has_scores else None
        for column in range(len(dataset.schema.slices)):
            columns[f"slice{number}_{column}"] = f.list_extract(side.c.slices, constant(column + 1))
    if (judged := next((side.c.judged for side in sides if "judged" in side.c), None)) is not None:
        columns["named_by_judge"] = _judged(session, first, judged, index)
    columns |= {name: from_any(name) for name in ("drawn", "picked")}
    columns["cluster"] = from_any("cluster") if any(dataset.schema.cluster for dataset in datasets) else None
    query = sa.select(*(value.label(name) for name, value in columns.items() if value is not None))
    return query.select_from(joined).subquery()


def _arrays(session: Session, known: Relation) -> tuple[dict[str, Any], list[tuple[int, ...]]]:
    """The columns of `known` as numbers, and the classes of each answer."""
    named = [column for column in known.c if column.name.startswith(("named", "truth"))]
    distinct = sa.union(*(sa.select(column.label("text")).where(column.is_not(None)) for column in named)).subquery()
    texts = session.stage_numbered(sa.select(distinct).order_by(distinct.c.text))
    columns, source = [], known
    for column in known.c:
        value: Expr = column
        if column.name.startswith(("named", "truth")):
            own = texts.alias()
            value, source = f.coalesce(own.c.place, constant(NO_ANSWER)), source.outerjoin(own, own.c.text == column)
        elif column.name in ("drawn", "picked", "cluster"):
            value = when(column.is_not(None), f.dense_rank().over(order_by=column), constant(0))
        elif column.name.startswith(("weight", "score")):
            value = f.coalesce(column, double("nan" if column.name == "weight" else "-infinity"))
        columns += [] if column.name in ("place", "example") else [value.label(column.name)]
    answers = [tuple(map(int, row.text.split())) for row in session.rows(sa.select(texts).order_by(texts.c.place))]
    return session.arrays(sa.select(*columns).select_from(source).order_by(known.c.place)), answers


def _is_known(slices: Ints, labelled: Any) -> bool:
    """A column that comes with the labels leaves the pending examples in one slice, with no labelled one in it."""
    if labelled.all() or not labelled.any():
        return True
    commonest = np.bincount(slices[~labelled]).argmax()
    return bool((slices[~labelled] == commonest).mean() < 0.5 or (slices[labelled] == commonest).any())


def _clusters(ranks: Ints | None) -> Ints | None:
    """An example whose cluster comes with its label is taken to have one of its own."""
    if ranks is None or len(np.unique(ranks[ranks > 0])) == np.count_nonzero(ranks):
        return None
    return numbered(np.where(ranks > 0, ranks, -np.arange(1, len(ranks) + 1))) % _MOST_CLUSTERS


def _weighted(
    session: Session, dataset: RunDataset, rows: Relation, estimate: Estimate, keys: Sequence[str], weights: Relation
) -> RunDataset:
    code_of = {found.key: found.code for found in dataset.classes}
    codes = f.from_json(weights.c.truth, '["INTEGER"]')
    truth = each(codes, lambda klass: f.list_extract(integers(code_of[key] for key in keys), klass + constant(1)))
    is_real = weights.c.imagined == constant(REAL)
    values: dict[str, Expr] = {
        name: when(is_real, rows.c[name], value) for name, value in dataset.task.with_truth(rows, truth).items()
    }
    values |= {"n": when(is_real, rows.c.n, constant(0)), "w": weights.c.w, "w2": weights.c.w2}
    values["position"] = when(is_real, rows.c.position, -constant(1) - weights.c.imagined)
    values["example_id"] = when(is_real, rows.c.example_id, f.concat(" ", weights.c.imagined))
    values |= {name: weights.c[name] for name in ("stratum", "role", "imagined", "block", "w_by_class")}
    own = (column for column in rows.c if column.name not in values)
    query = sa.select(*own, *(value.label(name) for name, value in values.items()))
    staged = session.stage(query.where(weights.c.example == identity(dataset, rows)))
    cells: Relation = sa.select(staged).where(staged.c.w > constant(0)).subquery()
    if dataset.task.has_confusion:
        outcome = [staged.c[name] for name in dataset.task.outcome_columns]
        squares = f.sum(when(staged.c.w > constant(0), staged.c.w2 * f.pow(staged.c.w_by_class / staged.c.w, 2), 0.0))
        sums = f.sum(staged.c.n).label("n"), f.sum(staged.c.w_by_class).label("w"), squares.label("w2")
        whole = sa.select(*outcome, integers([]).label("slices"), *sums).where(staged.c.w_by_class > constant(0))
        cells = session.stage(whole.group_by(*outcome))
    schema = replace(dataset.schema, weighted=True)
    return replace(dataset, schema=schema, rows=staged, cells=cells, slice_cells=None, pending=None, estimate=estimate)


def _weights(session: Session, design: Design, examples: ExampleArrays, places: Relation) -> Relation:
    """A row for each labelled example and each imagined one, with the `example` that it is made from."""
    real, made = np.flatnonzero(examples.labelled), design.imagined
    stratum, mass, copies = (
        design.strata.of_example[real],
        (design.weight * examples.copies)[real],
        examples.copies[real],
    )
    place, weight = np.concatenate([real, made.template]), mass * design.factor[stratum]
    borrowed = 0 * design.borrowed if examples.are_sets else design.borrowed
    columns = {
        "place": place,
        "stratum": np.concatenate([stratum, made.stratum]),
        "role": np.concatenate([examples.roles[real], made.role]),
        "imagined": np.concatenate([np.full(len(real), REAL), np.arange(len(made.role))]),
        "block": 0 * place if design.clusters is None else design.clusters[place],
        "w": np.concatenate([weight, design.guessed]),
        "w2": np.concatenate([weight**2 / copies, design.guessed**2]),
        "w_by_class": np.concatenate([mass * design.own_factor[stratum], design.guessed + borrowed]),
    }
    truths = session.upload(
        ((number, str(list(it))) for number, it in enumerate(made.truths)), number="BIGINT", truth="VARCHAR"
    )
    arrays = sa.table("weights", *map(sa.column, columns))
    is_real = arrays.c.imagined == constant(REAL)
    share = when(is_real, places.c.share, constant(1.0))
    own = ((it * share).label(it.name) if it.name in ("w", "w2", "w_by_class") else it for it in arrays.c)
    source = arrays.join(places, places.c.place == arrays.c.place).outerjoin(
        truths, truths.c.number == arrays.c.imagined
    )
    query = sa.select(*own, places.c.example, truths.c.truth).select_from(source).where(is_real | places.c.is_first)
    with session.borrowing(columns, arrays.name):
        return session.stage(query)


def estimated(
    session: Session, datasets: Sequence[RunDataset], groups_of: Callable[[ExampleArrays], Ints] | None = None
) -> list[RunDataset]:
    """Runs with the same examples and truth, estimated together: their strata hold every run's answer.

    The rows are the labelled examples, and imagined ones with `n` of 0. `groups_of` parts the strata further.
    """
    datasets, classes = _with_all_classes(datasets)
    index, sides = {found.key: place for place, found in enumerate(classes)}, [all_rows(it) for it in datasets]
    entries, places = entries_of(session, _known(session, datasets, sides, index), session.count(sides[0]))
    found, answers = _arrays(session, entries)

    def columns(prefix: str) -> dict[str, Any]:
        return {name: column for name, column in found.items() if name.startswith(prefix)}

    size, labelled = len(found["truth"]), found["truth"] != NO_ANSWER
    slices = {name: column for name, column in columns("slice").items() if _is_known(column, labelled)}
    examples = ExampleArrays(
        answers=answers,
        are_sets=not datasets[0].task.has_confusion,
        named=np.column_stack(list(columns("named").values())),
        truth=found["truth"],
        members=found["members"].astype(np.int64),
        copies=found["copies"],
        weight=found.get("weight", np.ones(size)),
        drawn=found.get("drawn", np.zeros(size, dtype=np.int64)),
        scores=list(columns("score").values()),
        slices=list(slices.values()),
    )
    examples = replace(examples, drawn=numbered(examples.drawn, groups_of(examples))) if groups_of else examples
    rounds = int(np.count_nonzero(np.unique(found["picked"][labelled]))) if "picked" in found else 0
    design = design_of(examples, stratify(examples), len(classes), _clusters(found.get("cluster")), rounds)
    weights, results = _weights(session, design, examples, places), []
    for number, (dataset, rows) in enumerate(zip(datasets, sides, strict=True)):
        unknown = (
            np.unique(column).tolist() for name, column in columns(f"slice{number}_").items() if name not in slices
        )
        estimate = Estimate(design, examples, [it.label for it in classes], rows, places, frozenset().union(*unknown))
        results.append(_weighted(session, dataset, rows, estimate, list(index), weights))
    return results


def reweighted(dataset: RunDataset) -> RunDataset:
    """An estimated run's real examples alone, as an ordinary run with weights."""
    if dataset.estimate is None:
        return dataset
    rows = sa.select(dataset.rows).where(dataset.rows.c.imagined == constant(REAL)).subquery()
    return replace(dataset.with_rows(rows), estimate=None)


def with_guess(session: Session, dataset: RunDataset, guessed: Floats) -> RunDataset:
    """An estimated run with other weights for the imagined examples of its strata with no label."""
    rows, given = dataset.rows, session.upload(enumerate(guessed.tolist()), number="BIGINT", w="DOUBLE")
    own = (column for column in rows.c if column.name != "w")
    query = sa.select(*own, f.coalesce(given.c.w, rows.c.w).label("w"))
    return dataset.with_rows(session.stage(query.select_from(rows.outerjoin(given, given.c.number == rows.c.imagined))))


def census(dataset: RunDataset) -> RunDataset:
    """All the examples of an estimated run as they are, for what needs no truth."""
    return replace(dataset.with_rows(dataset.estimate.census), estimate=None)
