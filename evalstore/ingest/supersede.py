"""Runs that a later reading of the same source takes the place of."""

import json
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import among
from evalstore.text.notes import Note
from evalstore.text.times import now


def has_grown_into(session: Session, old: StoredRun, new: StoredRun) -> bool:
    """Whether `new` is of the same series and UTC day as `old`, and has all of its examples and more."""
    from evalstore.scoring.datasets import dataset_of

    def ids_in(run: StoredRun) -> sa.Select[str]:
        answers = tables.rows_of(tables.predictions, run.id)
        if run.prediction_layout is not None:  # Those with no truth yet count too.
            return sa.select(sa.func.coalesce(answers.c.example_id, sa.cast(answers.c.number, sa.String)).label("id"))
        return sa.select(dataset_of(session, run).rows.c.example_id.label("id"))

    places = {(it.run.name, it.run.evaluated_at.date(), it.run.truth and it.run.truth.name) for it in (old, new)}
    before, after = (it.run.examples + it.run.pending for it in (old, new))
    if (
        len(places) > 1
        or not 0 < before < after
        or not all(it.schema.has_ids and it.schema.has_rows for it in (old, new))
    ):
        return False
    return not session.count(sa.except_(ids_in(old), ids_in(new)).subquery())


def mark_superseded(session: Session, runs: Sequence[StoredRun], by: StoredRun | None) -> None:
    """With no `by`, a run keeps the successor that it has."""
    values = {"superseded_at": catalog.naive(now()), "superseded_by": by.run.uuid if by else None}
    if runs:
        update = sa.update(tables.runs).where(among(tables.runs.c.run_id, (run.id for run in runs)))
        session.run((update if by else update.where(tables.runs.c.superseded_at.is_(None))).values(values))


def supersede_earlier_readings(session: Session, run_ids: Sequence[int]) -> list[Note]:
    """A day of a table that is read again, with other rows, is still one run."""
    new, old = tables.runs.alias(), tables.runs.alias()
    same = (old.c[name] == new.c[name] for name in ("experiment", "name", "evaluated_at", "source"))
    query = sa.select(old.c.run_id, old.c.options, new.c.run_id.label("new_id"), new.c.options.label("new_options"))
    query = query.where(
        among(new.c.run_id, run_ids), ~among(old.c.run_id, run_ids), old.c.superseded_at.is_(None), *same
    )

    def agree_in(row: Row, option: str) -> bool:
        return bool(json.loads(row.options).get(option) == json.loads(row.new_options).get(option))

    notes = []
    for row in session.rows(query.order_by(old.c.run_id)):
        earlier, later = catalog.find_any_run(session, row.run_id), catalog.find_run(session, row.new_id)
        # Another query may well choose other rows of that day.
        is_same_run = agree_in(row, "tag") and agree_in(row, "step")
        if is_same_run and (agree_in(row, "query") or has_grown_into(session, earlier, later)):
            mark_superseded(session, [earlier], later)
            notes.append(
                Note("superseded", f"{later} takes the place of @{earlier.id}, an earlier reading of its rows.")
            )
    return notes
