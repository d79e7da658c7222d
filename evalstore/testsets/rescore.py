"""Runs scored again, against another version of their test set."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among, constant
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.shared import AgainstTruth
from evalstore.metrics import queries
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import parse
from evalstore.metrics.registry import Capability
from evalstore.tasks import TASKS
from evalstore.tasks.headline import default_metric
from evalstore.tasks.rows import unscored
from evalstore.testsets import versions
from evalstore.testsets.examples import label_fields, labels_of
from evalstore.testsets.outcome import Scoring, outcome_of
from evalstore.testsets.predictions import PredictionLayout
from evalstore.testsets.results import RescoredRun
from evalstore.testsets.runs import parse_stored
from evalstore.testsets.selection import note_selection
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import nearest, quoted, quoted_listing

NOT_SCORED = "not_scored"
_ROW_GROUP = 122_880


def runs_on(session: Session, name: str) -> list[StoredRun]:
    runs = catalog.select_runs(session, superseded=True)
    return [run for run in runs if run.run.truth is not None and run.run.truth.name == name]


def _touched(session: Session, before: StoredTestSet, after: StoredTestSet, runs: Sequence[StoredRun]) -> set[int]:
    """The runs that the versions since `before` can matter to."""
    news = after.settings.beyond(before.settings)
    partial = {run.id for run in runs if PredictionLayout.of(run).is_partial}
    if news.columns or news.positive or news.background or news.classes:
        return {run.id for run in runs}
    values, predictions = tables.truth_values.c, tables.predictions.c
    changed = sa.select(values.number).where(
        values.test_set == after.name, values.version > constant(before.version), values.depth.is_not(None)
    )
    query = sa.select(predictions.run_id).where(among(predictions.run_id, (run.id for run in runs)))
    found = {row.run_id for row in session.rows(query.where(predictions.number.in_(changed)).distinct())}
    if session.first(changed.where(values.field.in_(label_fields(after.settings)))):
        # One that covered the whole test set says how far that has grown, and a partial one reads all of its labels.
        found |= {run.id for run in runs} - partial
        found |= partial if partial - found and labels_of(session, before) != labels_of(session, after) else set()
    return found


def _score(session: Session, test_set: StoredTestSet, run: StoredRun) -> Scoring:
    task = TASKS[test_set.task]
    try:
        return outcome_of(session, task, parse_stored(session, test_set, run, text=False))
    except EvalstoreError as error:
        # Any other is the engine's trouble, and not the data's.
        if type(error) is not EvalstoreError or error.__cause__ is not None:
            raise
        cause = error.template.removeprefix("the run: ")
        why = Note(NOT_SCORED, f"The run can't be scored against version {test_set.version}: {cause}")
        capabilities = [it for it in Capability if it in run.capabilities]
        return outcome_of(session, task, unscored(session, run.schema, capabilities, run.run.positive, [why]))


def rescore(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun]) -> None:
    """Replace the runs' summaries, inside a transaction. A run that can't be scored has no metrics, and says why."""
    # DuckDB shares a scan between threads by row groups. Within one, more threads only wait for each other.
    sizes = ((run.run.examples + run.run.pending) * (1 + len(run.schema.score_codes)) for run in runs)
    is_small = TASKS[test_set.task].has_confusion and max(sizes, default=0) <= _ROW_GROUP
    session.expect_bytes(0 if is_small else math.inf)
    outcomes = {run.id: _score(session, test_set, run) for run in runs}
    for table in tables.SUMMARIES if runs else ():
        session.run(sa.delete(table).where(among(table.c.run_id, outcomes)))
        parts = [
            sa.select(constant(run_id).label("run_id"), *(rows.c[c.name] for c in table.c if c.name in rows.c))
            for run_id, outcome in outcomes.items()
            if (rows := outcome.summaries.get(table)) is not None
        ]
        for start in range(0, len(parts), 100):
            session.insert(table, sa.union_all(*parts[start : start + 100]))
    for run_id, outcome in outcomes.items():
        record = {**outcome.record, "truth_version": test_set.version, "rater": test_set.rater}
        session.run(sa.update(tables.runs).where(tables.runs.c.run_id == run_id).values(record))
    session.expect_bytes(math.inf)


def rescore_all(session: Session, names: Collection[str]) -> None:
    """Rescore every run on those of these test sets that exist."""
    for name in set(names).intersection(versions.names(session)):
        rescore(session, versions.find(session, name), runs_on(session, name))


def after_new_runs(session: Session, name: str) -> None:
    """A new run may show how the labels so far were chosen."""
    if note_selection(session, versions.find(session, name), runs_on(session, name)):
        rescore_all(session, [name])


def follow(session: Session, before: StoredTestSet, after: StoredTestSet) -> list[StoredRun]:
    """Bring every run on a test set to its new version. Returns those that were rescored, as they were."""
    runs = runs_on(session, after.name)
    touched = _touched(session, before, after, runs) if runs else set()
    if note_selection(session, after, [run for run in runs if run.id in touched]):
        after, touched = versions.find(session, after.name), {run.id for run in runs}
    session.run(
        sa.update(tables.runs).where(tables.runs.c.truth_name == after.name).values(truth_version=after.version)
    )
    rescore(session, after, changed := [run for run in runs if run.id in touched])
    return changed


def with_rater(test_set: StoredTestSet, rater: str | None) -> StoredTestSet:
    known = sorted([*test_set.settings.raters, *test_set.settings.judges])
    if rater is not None and rater not in known:
        hint = nearest(rater, known) or (f" It has {quoted_listing(known, 8)}." if known else "")
        raise EvalstoreError(f"There is no rater or judge {quoted(rater)} in {test_set}.{hint}")
    return replace(test_set, rater=rater)


def show_truth(session: Session, runs: Sequence[StoredRun], asked: AgainstTruth) -> None:
    """For the rest of the session, `runs` are as they are against an earlier version, or one rater's labels.

    Temporary copies hide the tables that rescoring writes to, so queries see that truth and the store is as it was.
    """
    named, option = (
        {run.run.truth.name for run in runs if run.run.truth},
        asked.flag("truth_version" if asked.truth_version else "rater"),
    )
    if not named:
        raise EvalstoreError(f"{option} is for runs on a test set, and these brought their own truth.")
    if len(named) > 1:
        raise EvalstoreError(
            f"{option} is for one test set, and these runs are on {quoted_listing(sorted(named))}. "
            f"Name fewer, or choose an {flag('--experiment')}."
        )
    test_set = with_rater(versions.find(session, named.pop(), asked.truth_version), asked.rater)
    if other := [run for run in runs if run.run.truth and (asked.rater or run.run.truth.version != test_set.version)]:
        session.shadow(tables.runs, *tables.SUMMARIES)
        rescore(session, test_set, other)


def headline_values(session: Session, runs: Sequence[StoredRun]) -> Callable[[int, str], float | None]:
    """Each run's value of any metric that could be its headline, as reports give it."""
    names = {default_metric([run]) for run in runs} | {"f1"}
    specs = [parse(name) for name in sorted(names)]
    rows = session.rows(queries.values(queries.Summaries([run.id for run in runs]), specs, ACROSS_RUNS)) if runs else ()
    values = {(row.run_id, spec.name): getattr(row, f"m{n}") for row in rows for n, spec in enumerate(specs)}
    return lambda run_id, name: values.get((run_id, name))


def moves_of(
    session: Session, runs: Sequence[StoredRun], before: Callable[[int, str], float | None]
) -> Rows[RescoredRun]:
    """Runs that were rescored. `before` is what `headline_values` gave earlier."""
    now, metrics = headline_values(session, runs), [default_metric([run]) for run in runs]
    return Rows(
        RescoredRun(**vars(run.run), metric=metric, before=before(run.id, metric), after=now(run.id, metric))
        for run, metric in zip(runs, metrics, strict=True)
    )


def estimate_partial_runs(session: Session) -> None:
    """Format 0002 scored a run with pending examples on the labelled ones alone."""
    for name in versions.names(session):
        runs = [run for run in runs_on(session, name) if run.run.pending and run.run.examples and run.run.task in TASKS]
        note_selection(session, versions.find(session, name), runs)
        rescore(session, versions.find(session, name), runs)
