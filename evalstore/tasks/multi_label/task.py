"""A set of labels per example. `truth` and `prediction` are stored as JSON lists in label order."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.columns.shapes import Shape
from evalstore.columns.table import UNJUDGED
from evalstore.db.sql import Expr, Relation, Select, constant, each, f, integers, only, when
from evalstore.interface.runs import Piece
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import ItemTask, Marked, RunDataset


def reaching(scores: Expr, names: Expr, threshold: float) -> Expr:
    """The entries of the list `names` whose score is at or above the threshold."""
    return only(names, lambda name, index: f.list_extract(scores, index) >= constant(threshold))


def _outcomes(true: Expr, chosen: Expr) -> dict[str, Expr]:
    return {
        "hits": only(chosen, lambda code: f.list_contains(true, code)),
        "extras": only(chosen, lambda code: ~f.list_contains(true, code)),
        "misses": only(true, lambda code: ~f.list_contains(chosen, code)),
    }


class MultiLabel(ItemTask):
    name = "multi-label"
    shape = Shape.LABEL_SET
    capabilities = frozenset(
        {Capability.CLASSES, Capability.NEGATIVES, Capability.LABEL_SETS, Capability.EXAMPLE_COUNTS}
    )
    options = frozenset({"score", "logits", "threshold", "classes", "separator", "positive", "ignore_case"}) | {
        "extract",
        "map",
        "map_prediction",
        "find_label",
        "ignore_label",
    }
    default_metric = "macro_f1"
    headline = ("macro_f1", "micro_f1", "samples_f1", "exact_match", "hamming_loss")
    is_estimable = True
    edited_as = "labels"

    def with_truth(self, rows: Relation, codes: Expr) -> Mapping[str, Expr]:
        return _outcomes(f.list_sort(codes), f.coalesce(self.predicted_classes(rows), integers([])))

    def labels_in(self, truth: str) -> Sequence[str]:
        return list(json.loads(truth))

    def rescored(self, dataset: RunDataset, threshold: float) -> Select | None:
        rows = dataset.rows
        if not dataset.schema.score_codes:
            return None
        chosen = f.list_sort(reaching(rows.c.scores, integers(dataset.schema.score_codes), threshold))
        true = f.list_sort(f.list_concat(rows.c.hits, rows.c.misses))
        changed = _outcomes(true, chosen)
        if "prediction" in rows.c:
            labels = f.list_value(*(found.label for found in dataset.classes))
            named = lists.as_json(f.list_select(labels, each(chosen, lambda code: code + constant(1))))
            changed["prediction"] = when(rows.c.prediction.is_not(None), named)
        kept = (column for column in rows.c if column.name not in changed)
        return sa.select(*kept, *(value.label(name) for name, value in changed.items()))

    def exported(self, dataset: RunDataset, rows: Relation) -> Mapping[str, Expr]:
        return {**super().exported(dataset, rows), **({UNJUDGED: rows.c.detail} if dataset.schema.has_unjudged else {})}

    def show(self, text: str, detail: str | None) -> str:
        return ", ".join(json.loads(text)) or "(no labels)"

    def mark(self, row: Any, mistakes: Sequence[Any]) -> Marked:
        true, predicted = json.loads(row.truth), json.loads(row.prediction or "[]")

        def pieces(labels: Sequence[str], others: Sequence[str], mistake: str) -> tuple[Piece, ...]:
            marked = [Piece(label, "", None if label in others else mistake) for label in labels]
            return tuple(part for piece in marked for part in (Piece(" "), piece))[1:] or (Piece("(no labels)"),)

        return pieces(true, predicted, "missed"), pieces(predicted, true, "extra")
