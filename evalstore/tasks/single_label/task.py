"""One true class and at most one predicted class per example."""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import Any

import sqlalchemy as sa

from evalstore.columns.shapes import Shape
from evalstore.db import tables
from evalstore.db.catalog import RunSchema, StoredRun
from evalstore.db.sql import Expr, Relation, Select, constant, double, each, f, integers, only, when
from evalstore.metrics.registry import Capability, Terms
from evalstore.tasks.base import RunDataset, Task
from evalstore.tasks.single_label.costs import outcome_cost


def top_index(scores: Expr) -> Expr:
    """Where the highest score is, from 1. The first wins a tie, as with NumPy's argmax."""
    return f.list_position(scores, f.list_max(scores))  # type: ignore[no-any-return]


def table_for(schema: RunSchema, capabilities: Set[str]) -> sa.Table:
    extras = (
        schema.weighted
        or schema.counted
        or schema.kept
        or schema.cluster
        or schema.has_content
        or schema.measures
        or capabilities & {Capability.SCORES, Capability.CONFIDENCE}
    )
    if not schema.has_rows:
        return tables.merged_examples
    return tables.label_examples if extras else tables.plain_examples


def with_cells(examples: Relation, cells: Relation) -> Relation:
    """Examples with what their `cell` stands for, and with nulls for the extras that they lack."""
    absent = (sa.cast(sa.null(), kind).label(name) for name, kind in tables.EXTRAS.items() if name not in examples.c)
    unnamed = [] if "example_id" in examples.c else [sa.cast(examples.c.position, sa.String).label("example_id")]
    query = sa.select(examples, *absent, *unnamed, cells.c.truth, cells.c.prediction, cells.c.slices)
    return query.join_from(examples, cells, cells.c.cell == examples.c.cell).subquery()


class SingleLabel(Task):
    name = "single-label"
    shape = Shape.LABEL
    capabilities = frozenset({Capability.CLASSES, Capability.NEGATIVES, Capability.ONE_LABEL})
    options = frozenset(
        {"score", "logits", "confidence", "threshold", "classes", "positive", "ignore_case", "spark"}
    ) | {
        "background",
        "map_prediction",
        "extract",
        "map",
        "find_label",
        "ignore_label",
    }
    default_metric = "macro_f1"
    headline = ("macro_f1", "macro_precision", "macro_recall", "accuracy", "majority_accuracy", "mcc")
    outcome_columns = ("truth", "prediction")
    has_confusion = is_estimable = True
    edited_as = "label"

    def stored_rows(self, run: StoredRun) -> Relation:
        table = table_for(run.schema, run.capabilities)
        return with_cells(tables.rows_of(table, run.id), tables.rows_of(tables.label_cells, run.id))

    def outcomes(self, cells: Relation, keep: Sequence[str]) -> Select:
        kept, right, zero = [cells.c[name] for name in keep], self.quality(cells), constant(0)
        true = sa.select(
            *kept, cells.c.truth.label("code"), right.label("tp"), zero.label("fp"), (constant(1) - right).label("fn")
        )
        # An unanswered example is a false positive for no class.
        false = sa.select(*kept, cells.c.prediction, zero, constant(1), zero).where(cells.c.prediction != cells.c.truth)
        return sa.select(sa.union_all(true, false).subquery())

    def quality(self, rows: Relation) -> Expr:
        return double(rows.c.truth.is_not_distinct_from(rows.c.prediction))

    def readable(self, rows: Relation, run_id: int) -> Select:
        classes = sa.select(tables.classes).where(tables.classes.c.run_id == constant(run_id))
        true, predicted = classes.subquery(), classes.subquery()
        return sa.select(
            *rows.c,
            true.c.label.label("truth_text"),
            true.c.key.label("truth_key"),
            predicted.c.label.label("prediction_text"),
            predicted.c.key.label("prediction_key"),
        ).select_from(
            rows.outerjoin(true, true.c.code == rows.c.truth).outerjoin(
                predicted, predicted.c.code == rows.c.prediction
            )
        )

    def holds(self, rows: Relation, code: Expr) -> Expr:
        return rows.c.truth == code

    def true_classes(self, rows: Relation) -> Expr:
        return f.list_value(rows.c.truth)  # type: ignore[no-any-return]

    def predicted_classes(self, rows: Relation) -> Expr:
        return when(rows.c.prediction.is_not(None), f.list_value(rows.c.prediction))

    def with_truth(self, rows: Relation, codes: Expr) -> Mapping[str, Expr]:
        return {"truth": f.list_extract(codes, constant(1))}

    def labels_in(self, truth: str) -> Sequence[str]:
        return [truth]

    def example(self, dataset: RunDataset, rows: Relation, picked: Sequence[int] | None = None) -> Terms:
        summary, codes = super().example(dataset, rows), dataset.schema.score_codes
        summary = summary.given(cost_by=partial(outcome_cost, dataset.classes, rows))
        if len(codes) < 2 or "scores" not in rows.c:
            return summary
        # The classes exclude each other, so the scores answer one question. With two, the second repeats the first.
        chance = f.list_extract(rows.c.scores, f.list_position(integers(codes), rows.c.truth))

        def count(scores: Expr, holds: Callable[[Expr, Expr], Expr]) -> Any:
            # Named inside the inner lambda, the truth's score would be looked up again for every class.
            counts = each(f.list_value(chance), lambda own: f.len(only(scores, lambda score: holds(score, own))))
            return f.list_extract(counts, constant(1))

        of_the_rest = f.list_dot_product(rows.c.scores, rows.c.scores) - chance * chance
        # Ties go by label order, so that the order of the file's columns doesn't matter.
        in_order = f.list_select(rows.c.scores, integers(sorted(range(1, len(codes) + 1), key=lambda i: codes[i - 1])))
        place = f.list_position(integers(sorted(codes)), rows.c.truth)
        later = f.list_slice(in_order, place + constant(1), constant(len(codes)))
        return summary.given(
            chances=f.list_value(chance),
            squared_error=f.abs(of_the_rest) + f.pow(constant(1) - chance, constant(2)),
            questions=2 if len(codes) == 2 else 1,
            outscored=count(rows.c.scores, operator.gt),
            tied=count(rows.c.scores, operator.eq),
            tied_later=count(later, operator.eq),
        )

    def forecasts(self, dataset: RunDataset, rows: Relation, keep: Sequence[str]) -> Select:
        codes = dataset.schema.score_codes
        if len(codes) == 1:
            return self.scored(dataset, rows, keep)
        winner = f.list_extract(integers(codes), top_index(rows.c.scores)) if codes else rows.c.prediction
        score = f.list_max(rows.c.scores)
        hit = rows.c.truth.is_not_distinct_from(winner)
        return sa.select(*(rows.c[name] for name in keep), score.label("score"), hit.label("hit")).where(
            score.is_not(None)
        )

    def rescored(self, dataset: RunDataset, threshold: float) -> Select | None:
        codes, rows = list(dataset.schema.score_codes), dataset.rows
        positive = next((found.code for found in dataset.classes if found.positive), None)
        others = [found.code for found in dataset.classes if not found.positive]
        if positive not in codes or len(others) != 1:
            return None
        score = f.list_extract(rows.c.scores, constant(codes.index(positive) + 1))
        decided = when(score >= constant(threshold), constant(positive), when(score.is_not(None), constant(others[0])))
        return sa.select(*(column for column in rows.c if column.name != "prediction"), decided.label("prediction"))
