"""What a reviewer is shown of each example in a queue. It is read from the store, and so is always current."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evalstore.columns.answers import RAW_COLUMN
from evalstore.compare.disagreement import all_examples
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.diagnose.cards import Card
from evalstore.diagnose.example import answers_of
from evalstore.diagnose.results import ShownExample
from evalstore.interface.runs import Run
from evalstore.review.drafts import Draft
from evalstore.tasks import TASKS
from evalstore.tasks.base import Task
from evalstore.tasks.ranking.task import SHOWN_ITEMS
from evalstore.testsets import rescore, versions
from evalstore.testsets.examples import labels_of
from evalstore.testsets.labellings import LabelledExample, labelled_examples
from evalstore.testsets.predictions import PredictionLayout
from evalstore.testsets.results import Labelling
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.spelling import find_key, key_of, sort_key

# The runs whose answers are shown.
_MOST_RUNS = 6
UNKNOWN = LabelledExample(None, {}, ())


class ReviewExample(NamedTuple):
    """In a blind review it has no `answers`, and its `known` labels are for conflicts alone."""

    known: LabelledExample
    columns: Mapping[str, str]
    detail: str | None
    end_shift: int
    answers: Sequence[tuple[str, ShownExample]]
    # What the editor opens with and, for a ranking, the items to grade.
    start: str
    items: Sequence[str]


class ReviewContent(NamedTuple):
    test_set: StoredTestSet
    task: Task
    runs: Sequence[Run]
    classes: Sequence[str]
    scheme: str | None
    examples: Mapping[str, ReviewExample]


def standing(known: LabelledExample, draft: Draft) -> tuple[str | None, list[Labelling]]:
    """The label that saving would replace, and those that were given in the reviewer's role, newest first."""
    if draft.as_rater:
        own = [it for it in known.labellings if (it.kind, it.by) == ("rater", draft.reviewer)]
        return next((it.text for it in own if it.holds), None), own
    rulings = [it for it in known.labellings if it.kind in ("ruling", "confirmation")]
    return known.truth.text if known.truth else None, rulings


def mark_of(known: LabelledExample, draft: Draft) -> str:
    """Changes when anyone rules on the example or confirms it, even with the label that it had."""
    label, given = standing(known, draft)
    return hashlib.sha256(repr([label, sorted(repr((it.by, it.text)) for it in given)]).encode()).hexdigest()[:12]


def _classes(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun]) -> list[str]:
    """In the truth's spelling. The runs may know of classes that have no label yet."""
    settings = test_set.settings
    in_truth = labels_of(session, test_set) if TASKS[test_set.task].is_estimable else settings.labels
    labels = {key_of(label): label for label in [*settings.classes, *in_truth]}
    for run in runs:
        for found in all_examples(session, run).classes if run.run.pending else catalog.classes_of(session, run.id):
            if find_key(found.label, [(label, key) for key, label in labels.items()]) is None:
                labels[found.key] = found.label
    return sorted(labels.values(), key=sort_key)


def _without_answer(card: Card, run: StoredRun) -> Card:
    layout = PredictionLayout.of(run)
    columns = {name: text for name, text in card.shown.columns.items() if not layout.gives_away(name)}
    return card._replace(shown=card.shown._replace(columns=columns))


def _example(task: Task, known: LabelledExample, answers: Sequence[tuple[str, Card]], is_blind: bool) -> ReviewExample:
    cards, truth = [card for _, card in answers], None if is_blind else known.truth
    columns = {name: text for card in cards for name, text in card.shown.columns.items() if name != RAW_COLUMN}
    predictions = [card.prediction for card in cards if card.prediction is not None]
    details = [known.truth.detail if known.truth else None, *(card.detail for card in cards)]
    start, items = truth.text if truth else task.unlabelled(predictions[0]) if predictions else "", set[str]()
    if task.edited_as == "grades":
        items = {*json.loads(start or "{}"), *(item for it in predictions for item in json.loads(it)[:SHOWN_ITEMS])}
    return ReviewExample(
        known=known,
        columns=columns | dict(known.columns),
        detail=next((it for it in details if task.words(it)), None) or next(filter(None, details), None),
        end_shift=max(map(task.end_shift, details)),
        answers=[] if is_blind else [(name, card.shown) for name, card in answers],
        start=start,
        items=sorted(items, key=sort_key),
    )


def content_of(session: Session, draft: Draft) -> ReviewContent:
    test_set, ids = versions.find(session, draft.test_set), [item.id for item in draft.items]
    stored = {run.run.uuid: run for run in rescore.runs_on(session, test_set.name)}
    runs, task = [stored[uuid] for uuid in draft.runs if uuid in stored], TASKS[test_set.task]
    known, names = labelled_examples(session, test_set, ids), catalog.display_names(run.run for run in runs)
    answers: dict[str, list[tuple[str, Card]]] = {example: [] for example in ids}
    for run in runs[:_MOST_RUNS]:
        for card in answers_of(session, run, ids):
            answers[card.example].append((names[run.id], _without_answer(card, run) if draft.is_blind else card))
    return ReviewContent(
        test_set=test_set,
        task=task,
        runs=[run.run for run in runs],
        classes=_classes(session, test_set, runs[:_MOST_RUNS]),
        scheme=next(filter(None, (PredictionLayout.of(run).options.get("scheme") for run in stored.values())), None),
        examples={it: _example(task, known.get(it, UNKNOWN), answers[it], draft.is_blind) for it in ids},
    )
