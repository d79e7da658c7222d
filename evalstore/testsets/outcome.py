"""What is recorded of a run once its rows have met their truth."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evalstore.columns import limits
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Relation, f
from evalstore.tasks.base import RunDataset, Task
from evalstore.tasks.rows import ParsedRun, dataset_from
from evalstore.tasks.summaries import CLASS_TYPES, summarise
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted


@dataclass(frozen=True)
class Scoring:
    # The columns of its row in `runs` that depend on the truth.
    record: Mapping[str, Any]
    summaries: Mapping[sa.Table, Relation]


def _warnings(session: Session, parsed: ParsedRun, unit: str, examples: int) -> list[Note]:
    warnings = list(parsed.warnings)
    if parsed.unanswered:
        warnings.append(
            Note(
                "unanswered",
                f"{parsed.unanswered:,} of {plural(examples, unit)} {'is' if parsed.unanswered == 1 else 'are'} "
                "unanswered (an empty prediction, or an id that the run lacks). A missing answer counts as a miss.",
            )
        )
    slices = parsed.slices
    capped = sa.select(slices.c.name, f.count()).group_by(slices.c.name).having(~f.bool_and(slices.c.counted))
    for name, values in session.rows(capped.order_by(slices.c.name)) if parsed.schema.slices else ():
        warnings.append(
            Note(
                "too_many_slice_values",
                f"The slice column {quoted(name)} has {values:,} values. Only the {limits.SLICE_VALUES} "
                "largest get metrics.",
            )
        )
    return warnings


def _estimated(session: Session, dataset: RunDataset, slices: Relation) -> tuple[dict[sa.Table, Relation], str | None]:
    """The summaries and, where the labels leave the run's own metric unknown, which examples need some."""
    from evalstore.estimates import rows, summaries  # NumPy is slow to import.

    (whole,), task = rows.estimated(session, [dataset]), dataset.task
    found = summaries.summarise(session, whole, slices)
    # It may have gained a class that only imagined examples have.
    if not whole.estimate.design.guessed.any():
        found[tables.classes] = session.upload(dataset.classes, **CLASS_TYPES)
    metric = task.positive_headline[0] if any(it.positive for it in dataset.classes) else task.default_metric
    if (unknown := found.get(tables.unknown_values)) is not None:
        is_open = sa.select(unknown).where(
            unknown.c.slice_id == tables.WHOLE_RUN, f.list_contains(unknown.c.metrics, metric)
        )
        if session.first(is_open):
            return found, f"The labels can't tell its {metric}. {summaries.unlabelled_in_words(whole.estimate)}"
    return found, None


def outcome_of(session: Session, task: Task, parsed: ParsedRun) -> Scoring:
    dataset, needs_labels = dataset_from(task, parsed), parsed.needs_labels
    slices, classes, positive = parsed.slices, parsed.labels.classes, parsed.labels.positive
    examples = int(session.one(sa.select(slices.c.n).where(slices.c.slice_id == tables.WHOLE_RUN)).n)
    if parsed.estimated:
        examples = int(session.one(sa.select(f.sum(dataset.rows.c.n)))[0])
        summaries, needs_labels = _estimated(session, dataset, slices)
    elif examples:
        summaries = summarise(session, dataset, slices)
        if (exact := parsed.exact_values) is not None:
            rough = summaries[tables.stored_values]
            others = sa.select(*(rough.c[column.name] for column in exact.c))
            others = others.where(rough.c.code.is_(None) | rough.c.metric.not_in(sa.select(exact.c.metric)))
            summaries[tables.stored_values] = session.stage(sa.union_all(sa.select(exact), others))
    else:
        summaries = {tables.slices: slices, tables.classes: session.upload(classes, **CLASS_TYPES)}
    warnings = _warnings(session, parsed, task.unit, examples)
    record = {
        "examples": examples,
        "unanswered": parsed.unanswered,
        "pending": parsed.pending,
        "estimated": parsed.estimated,
        "needs_labels": needs_labels,
        "judge": parsed.judge,
        "positive": positive.label if positive else None,
        "test_set": parsed.test_set,
        "features": sorted(map(str, dataset.capabilities)),
        "warnings": [warning.template for warning in warnings],
        "warning_codes": [warning.code for warning in warnings],
        "layout": json.dumps(vars(parsed.schema)),
    }
    return Scoring(record, summaries)
