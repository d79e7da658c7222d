"""The `example` command: what every run, rater and judge said of one example."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.columns.examples import REPEAT_MARK
from evalstore.compare.disagreement import all_examples
from evalstore.compare.members import replicate_tags
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.db.sql import among, f, hashed
from evalstore.diagnose.cards import Card, cards_by_id
from evalstore.diagnose.options import ExampleOptions
from evalstore.diagnose.results import ExampleHistory, RunAnswer
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.interface.runs import Truth
from evalstore.metrics import names
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks import TASKS
from evalstore.tasks.headline import default_metric
from evalstore.testsets import rescore, versions
from evalstore.testsets.examples import ids_of
from evalstore.testsets.labellings import labelled_examples
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.notes import Note
from evalstore.text.wording import quoted

_OWN_TRUTH = Note(
    "same_truth_only", "These runs brought their own truth, so only those with the very same examples are listed."
)


def answers_of(session: Session, run: StoredRun, ids: Sequence[str]) -> list[Card]:
    """A run's answers to some examples, labelled or pending."""
    spec, found = names.parse(default_metric([run])), list[Card]()
    # Among all of its examples, a run that can't be estimated shows no truth, so its labelled ones are read apart.
    if run.run.examples and not run.run.estimated:
        found = cards_by_id(session, run, dataset_of(session, run), spec, ACROSS_RUNS, ids, repeats=True)
    if run.run.pending and (rest := sorted(set(ids) - {card.example for card in found})):
        found += cards_by_id(session, run, all_examples(session, run), spec, ACROSS_RUNS, rest, repeats=True)
    return found


def _on_test_set(session: Session, test_set: StoredTestSet, example: str) -> list[tuple[StoredRun, object]]:
    """The runs that have the example, each with a mark that is equal where their stored answers are."""
    runs, stored, ids = rescore.runs_on(session, test_set.name), tables.predictions.c, ids_of(test_set)
    found = session.first(sa.select(ids.c.number).where(ids.c.example_id == example))
    content = f.sum(hashed(stored.prediction, stored.scores, stored.repeat, stored.texts))
    query = sa.select(stored.run_id, content).where(among(stored.run_id, (run.id for run in runs)))
    rows = session.rows(query.where(stored.number == found.number).group_by(stored.run_id)) if found else ()
    marks = {row.run_id: row[1] for row in rows}
    return [
        (run, (marks[run.id], run.prediction_layout, run.run.judge, run.schema.not_probabilities))
        for run in runs
        if run.id in marks and not run.run.superseded
    ]


def without_repeat(session: Session, run: StoredRun, example: str) -> str:
    """`examples` names each of several answers apart, and they have one example."""
    if not run.schema.repeat:
        return example
    shorter = [example[: mark.start()] for mark in re.finditer(re.escape(REPEAT_MARK), example)]
    return next((card.example for card in answers_of(session, run, shorter) if card.shown.id == example), example)


def _answers(
    session: Session, runs: Sequence[tuple[StoredRun, object]], example: str, options: ExampleOptions
) -> Rows[RunAnswer]:
    """`runs` come oldest first, and their answers newest first."""

    def said(run: StoredRun, mark: object) -> list[Card]:
        return session.once(("answers", mark), lambda: answers_of(session, run, [example]))

    latest, earlier = dict[object, tuple[StoredRun, object]](), {}
    for run, mark in runs:
        series = run.run.experiment, run.run.name, replicate_tags(run)
        earlier[run.id], latest[series] = latest.get(series), (run, mark)
    answers = []
    for run, mark in runs[::-1][options.offset : options.offset + options.limit]:
        own, before = said(run, mark), earlier[run.id]
        changed = bool(before and [it.prediction_key for it in said(*before)] != [it.prediction_key for it in own])
        for card in own:
            text = None if card.prediction is None else TASKS[run.run.task].show(card.prediction, card.detail)
            answers.append(RunAnswer(run.run, text, card.is_right, card.confidence, changed, card.shown))
    return Rows(answers)


def _of_own_truth(session: Session, run: StoredRun, name: str, options: ExampleOptions) -> ExampleHistory:
    own, task = session.once(("answers", run.id), lambda: answers_of(session, run, [name])), TASKS[run.run.task]
    if not own:
        raise EvalstoreError(f"There is no example {quoted(name)} in {run}.")
    alike = [(it, it.id) for it in catalog.select_runs(session) if it.run.test_set == run.run.test_set]
    runs, truth = [it for it in alike if it[0].schema.has_rows], own[0].truth
    answers = _answers(session, runs, name, options)
    return ExampleHistory(
        id=name,
        task=task.name,
        test_set=None,
        truth=None if truth is None else task.show(truth, own[0].detail),
        columns=Record(_columns(answers) | dict(own[0].shown.columns)),
        labels=Rows(),
        runs=len(runs),
        answers=answers,
        notes=(_OWN_TRUTH,),
        marked=() if truth is None else task.alone(truth, own[0].detail),
    )


def _of_test_set(session: Session, test_set: StoredTestSet, name: str, options: ExampleOptions) -> ExampleHistory:
    known, task = labelled_examples(session, test_set, [name]).get(name), TASKS[test_set.task]
    if known is None:
        raise EvalstoreError(f"There is no example {quoted(name)} in {test_set}.")
    runs, truth = _on_test_set(session, test_set, name), known.truth
    answers = _answers(session, runs, name, options)
    return ExampleHistory(
        id=name,
        task=task.name,
        test_set=Truth(test_set.name, test_set.version),
        truth=task.show(truth.text, truth.detail) if truth else None,
        columns=Record(_columns(answers) | dict(known.columns)),
        labels=Rows(known.labellings),
        runs=len(runs),
        answers=answers,
        notes=(),
        marked=task.alone(truth.text, truth.detail) if truth else (),
    )


def _columns(answers: Sequence[RunAnswer]) -> dict[str, str]:
    """The newest run's win."""
    return {name: value for answer in answers[::-1] for name, value in answer.shown.columns.items()}


def example(database: Database, name: str, options: ExampleOptions) -> ExampleHistory:
    with database.reading() as session:
        if options.run is None:
            return _of_test_set(session, versions.find(session, str(options.test_set)), name, options)
        run = catalog.find_run(session, options.run, options.experiment)
        run.require_rows("`example`")
        name = without_repeat(session, run, name)
        if run.run.truth is None:
            return _of_own_truth(session, run, name, options)
        return _of_test_set(session, versions.find(session, run.run.truth.name), name, options)
