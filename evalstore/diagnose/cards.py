"""Examples as pages draw them, with their mistakes marked."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import sqlalchemy as sa

from evalstore.compare import outcomes
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, Select, among, f
from evalstore.diagnose.results import ShownExample
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import id_and_repeat, text_columns
from evalstore.text.wording import amount, number

_DRAWN = (
    "id",
    "position",
    "n",
    "w",
    "truth_text",
    "prediction_text",
    "prediction_key",
    "is_right",
    "value",
    "confidence",
)


class Card(NamedTuple):
    """`prediction` and `detail` are as the task stores them, and `example` is the id without its repeat."""

    example: str
    truth: str | None
    prediction: str | None
    prediction_key: str | None
    detail: str | None
    is_right: bool | None
    confidence: float | None
    shown: ShownExample


def drawn_from(rows: Relation) -> Expr:
    """What `cards` needs of an assessed row, as one value."""
    return f.row(*(rows.c[name] for name in _DRAWN), sa.cast(rows.c.get("detail", sa.null()), sa.String))  # type: ignore[no-any-return]


def _remark(dataset: RunDataset, spec: MetricSpec, row: Any) -> str:
    remarks = [f"{amount(row.n)} times"] if row.n > 1 else []
    remarks += [f"weight {row.w / (row.n or 1):g}"] if dataset.schema.weighted else []
    if outcomes.has_own_values(dataset, spec) and row.truth_text is not None:
        remarks.append(f"{spec.title} {number(row.value, 3)}")
    elif dataset.task.has_confusion and row.confidence is not None:
        remarks.append(f"confidence {number(row.confidence, 2)}")
    return ", ".join(remarks)


def _mistakes(session: Session, dataset: RunDataset, positions: Collection[int]) -> Mapping[int, Sequence[Row]]:
    found, rows = defaultdict(list), dataset.rows
    query = dataset.task.mistakes(sa.select(rows).where(among(rows.c.position, positions)).subquery())
    for mistake in session.rows(query) if positions and query is not None else ():
        found[mistake.position].append(mistake)
    return found


def cards(
    session: Session, dataset: RunDataset, spec: MetricSpec, examples: Sequence[tuple[Any, Mapping[str, Any]]]
) -> list[Card]:
    """Each of the `examples` is a value of `drawn_from`, and its columns."""
    rows = [SimpleNamespace(**dict(zip((*_DRAWN, "detail"), drawn, strict=True))) for drawn, _ in examples]
    mistakes = _mistakes(session, dataset, [row.position for row in rows if row.truth_text is not None])

    def card(row: Any, columns: Mapping[str, Any]) -> Card:
        if Capability.CONFIDENCE not in dataset.capabilities:
            row.confidence = None
        truth, prediction = dataset.task.pieces(
            row.truth_text, row.prediction_text, row.detail, mistakes.get(row.position, ())
        )
        texts = {
            name: value if isinstance(value, str) else amount(value)
            for name, value in columns.items()
            if value not in (None, "")
        }
        shown = ShownExample(row.id, truth, prediction, _remark(dataset, spec, row), texts)
        return Card(
            row.id,
            row.truth_text,
            row.prediction_text,
            row.prediction_key,
            row.detail,
            row.is_right,
            row.confidence,
            shown,
        )

    return [card(row, columns) for row, (_, columns) in zip(rows, examples, strict=True)]


def cards_by_id(
    session: Session,
    run: StoredRun,
    dataset: RunDataset,
    spec: MetricSpec,
    averaging: Averaging,
    ids: Select | Sequence[str],
    *,
    repeats: bool = False,
) -> list[Card]:
    """With `repeats`, an id stands for every answer that the run gave to its example."""
    rows = outcomes.assessed(run, dataset, spec, averaging)
    columns = text_columns(run, dataset, rows)
    example = id_and_repeat(rows)[0] if repeats and dataset.schema.repeat else rows.c.id
    query = sa.select(example.label("example"), drawn_from(rows), *columns.values())
    found = session.rows(query.where(example.in_(ids)).order_by(rows.c.position))
    made = cards(session, dataset, spec, [(row[1], dict(zip(columns, row[2:], strict=True))) for row in found])
    return [card._replace(example=row.example) for card, row in zip(made, found, strict=True)]
