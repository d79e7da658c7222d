"""A draft's labels as one version of their test set, and the conflicts that stand in the way."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.review.content import UNKNOWN, ReviewContent, content_of, mark_of, standing
from evalstore.review.drafts import Draft, QueueItem
from evalstore.tasks.base import Task
from evalstore.testsets import truth
from evalstore.testsets.labellings import REVIEW_BY, LabelledExample, labelled_examples
from evalstore.testsets.options import TruthOptions
from evalstore.testsets.results import Labelling, TruthUpdate
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.wording import plural


class Conflict(NamedTuple):
    """Since the review began, the example has got another label than the reviewer's. `mark` is what `seen` now is."""

    item: QueueItem
    theirs: str | None
    # The latest, unless it was the raters' majority that moved.
    given: Labelling | None
    mark: str


class ConflictError(EvalstoreError):
    pass


def is_same(task: Task, first: str | None, second: str | None) -> bool:
    """The order of a set's labels, of spans and of graded items means nothing."""
    if first is None or second is None or task.edited_as in ("label", "text"):
        return first == second
    one, other = json.loads(first), json.loads(second)
    return bool(one == other if isinstance(one, dict) else sorted(one) == sorted(other))


def conflicts(task: Task, draft: Draft, known: Mapping[str, LabelledExample]) -> list[Conflict]:
    found = []
    for item in draft.labelled:
        example = known.get(item.id, UNKNOWN)
        theirs, given = standing(example, draft)
        if (mark := mark_of(example, draft)) != item.seen and not is_same(task, theirs, item.label):
            found.append(Conflict(item, theirs, next(iter(given), None), mark))
    return found


def _table(content: ReviewContent, draft: Draft) -> dict[str, list[str | None]]:
    """Under the names that the test set's own file had."""
    task, settings, rows = content.task, content.test_set.settings, []
    for item in draft.labelled:
        example = content.examples[item.id]
        row = {"id": item.id, **task.as_columns(str(item.label), example.detail, content.scheme)}
        # Written anew, a confirmed sentence might get other tags for the same spans, and count as corrected.
        if (held := example.known.truth) and is_same(task, held.text, item.label):
            row["truth"] = held.stored
        rows.append(row)
    names = {"id": settings.id_column or "id", "truth": settings.truth_column or "truth"}
    return {names.get(key, key): [row[key] for row in rows] for key in rows[0] if any(row[key] for row in rows)}


def save(database: Database, draft: Draft) -> TruthUpdate:
    """Saving twice, as after a kill between the store's change and the draft's, changes nothing more."""
    if not draft.labelled:
        raise EvalstoreError("No example of this review has a label yet.")
    with database.reading() as session:
        content = content_of(session, draft)

    def refuse_conflicts(session: Session, test_set: StoredTestSet) -> None:
        known = labelled_examples(session, test_set, [item.id for item in draft.labelled])
        if found := conflicts(content.task, draft, known):
            raise ConflictError(
                f"Nothing was saved, since {plural(len(found), 'example')} got another label meanwhile."
            )

    table, rater = _table(content, draft), draft.reviewer if draft.as_rater else None
    what = {"suspects": "suspects", "disputed": "disputed examples", "sample": "a blind sample"}.get(
        draft.kind, "examples"
    )
    note = f"{draft.reviewer} reviewed {what}, and gave {plural(len(draft.labelled), 'label')}."
    options = TruthOptions(overwrite=True, rater=rater, note=note)
    reading: dict[str, object] = dict(zip(("id", "truth"), table, strict=False), insist=True)
    if content.task.edited_as == "label":
        reading["classes"] = sorted({str(item.label) for item in draft.labelled} - set(content.classes)) or None
    with database.session() as session:
        source = REVIEW_BY + draft.reviewer
        return truth.update(
            database, session, draft.test_set, table, reading, options, known_as=source, guard=refuse_conflicts
        )
