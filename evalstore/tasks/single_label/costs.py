"""What each pair of a truth and a prediction costs."""

import json
from collections.abc import Sequence

from evalstore.db.catalog import Class
from evalstore.db.sql import Expr, Relation, constant, double, f
from evalstore.metrics.names import Costs
from evalstore.text.spelling import find_key

UNANSWERED = -1


def codes_of(labels: set[str], classes: Sequence[Class]) -> dict[str, int]:
    """The code of each label that is one of the classes."""
    by_label, by_key = {found.label: found.code for found in classes}, {found.key: found.code for found in classes}
    pairs = [(found.label, found.key) for found in classes]
    codes = {label: by_label[label] for label in labels & by_label.keys()}
    return codes | {label: by_key[key] for label in labels - codes.keys() if (key := find_key(label, pairs))}


def labels_of(costs: Costs) -> set[str]:
    return {label for truth, prediction, _ in costs for label in (truth, prediction) if label is not None}


def outcome_cost(classes: Sequence[Class], rows: Relation, costs: Costs) -> Expr:
    """A pair that the table lacks costs 0 if it is right, and 1 if it is wrong or unanswered."""
    codes: dict[str | None, int] = {None: UNANSWERED}
    codes.update(codes_of(labels_of(costs), classes).items())
    # A list for each true class, so that a lookup searches only that class's rows of the table.
    predictions: list[list[int]] = [[] for _ in classes]
    amounts: list[list[float]] = [[] for _ in classes]
    for truth, prediction, cost in costs:
        if truth in codes and prediction in codes:
            predictions[codes[truth]].append(codes[prediction])
            amounts[codes[truth]].append(cost)

    def of_truth(lists: object, kind: str) -> Expr:
        table = f.from_json(json.dumps(lists), json.dumps([[kind]]))
        return f.list_extract(table, rows.c.truth + constant(1))  # type: ignore[no-any-return]

    place = f.list_position(of_truth(predictions, "INTEGER"), f.coalesce(rows.c.prediction, constant(UNANSWERED)))
    listed = f.list_extract(of_truth(amounts, "DOUBLE"), place)
    return double(f.coalesce(listed, double(rows.c.truth.is_distinct_from(rows.c.prediction))))
