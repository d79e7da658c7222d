"""The rows of runs that are stored on a test set. They are made when they are asked for, once in a session."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation, Select
from evalstore.errors import EvalstoreError
from evalstore.tasks.rows import ParsedRun
from evalstore.testsets import versions
from evalstore.testsets.examples import TruthRows, majority_of, rater_field
from evalstore.testsets.predictions import PredictionLayout, as_rows, parse_predictions
from evalstore.testsets.versions import StoredTestSet


def parse_stored(
    session: Session, test_set: StoredTestSet, run: StoredRun, *, text: bool, needs_pending: bool = False
) -> ParsedRun:
    layout, predictions = PredictionLayout.of(run), tables.rows_of(tables.predictions, run.id)
    if layout.is_partial:
        # A night's run is a small part of a test set that grows every night.
        examples = TruthRows(session, test_set, text=text, numbers=sa.select(predictions.c.number))
    else:
        examples = session.once((repr(test_set), text), lambda: TruthRows(session, test_set, text=text))
    return parse_predictions(session, examples, predictions, layout, needs_pending=needs_pending)


def parse_raters(session: Session, test_set: StoredTestSet, run: StoredRun) -> ParsedRun:
    """The other raters' majority, as a run on the examples of `run`, against the test set's one `rater`."""
    numbers = sa.select(tables.rows_of(tables.predictions, run.id).c.number)
    others = [rater_field(name) for name in test_set.settings.raters if name != test_set.rater]
    votes = majority_of(test_set, others, numbers)
    rows = sa.select(votes.c.number, votes.c.value.label("prediction")).subquery()
    layout = PredictionLayout({"task": test_set.task, "partial": True, "positive": run.run.positive})
    examples = TruthRows(session, test_set, text=False, numbers=numbers)
    return parse_predictions(session, examples, as_rows(session, rows, {}, [], rows.c.number), layout)


def _in_all_columns(rows: Relation) -> Select:
    absent = (column for column in tables.item_examples.c if column.name not in rows.c)
    return sa.select(rows, *(sa.cast(sa.null(), column.type).label(column.name) for column in absent))


def _test_set_of(session: Session, run: StoredRun) -> StoredTestSet:
    assert run.run.truth is not None
    return replace(versions.find(session, run.run.truth.name, run.run.truth.version), rater=run.run.rater)


def with_pending(session: Session, run: StoredRun, *, text: bool) -> ParsedRun:
    """A pending example has a null truth. So has every example of a task that can't be estimated."""
    parsed = parse_stored(session, _test_set_of(session, run), run, text=text, needs_pending=True)
    if not parsed.digested:
        raise EvalstoreError(f"{run} has neither a truth nor an answer for any example.")
    return replace(parsed, rows=_in_all_columns(parsed.rows).subquery())


def rows_of(session: Session, run: StoredRun) -> Relation:
    """As a task's stored rows, with their sums."""
    run.require_truth()

    def make() -> Select:
        return _in_all_columns(parse_stored(session, _test_set_of(session, run), run, text=True).rows)

    # A relation of its own each time, so that a run can be joined with itself.
    return session.once(("rows", run.id, run.run.truth, run.run.rater), make).subquery()
