"""What can be done with a store's reviews."""

from collections.abc import Iterator
from contextlib import contextmanager

from evalstore.db.database import Database
from evalstore.errors import EvalstoreError
from evalstore.review import saving
from evalstore.review.content import ReviewContent, content_of
from evalstore.review.drafts import Draft, DraftFolder
from evalstore.review.queues import QueueRequest, new_draft
from evalstore.testsets.results import TruthUpdate


class StalePageError(EvalstoreError):
    """The page that asked for a change showed a state that another has since changed."""


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database, self._drafts = database, DraftFolder(database)

    def every(self) -> list[Draft]:
        return self._drafts.every()

    def draft(self, name: str) -> Draft:
        return self._drafts.read(name)

    def content(self, draft: Draft) -> ReviewContent:
        with self._database.reading() as session:
            return content_of(session, draft)

    def start(self, asked: QueueRequest) -> Draft:
        self._drafts.write(draft := new_draft(self._database, asked))
        return draft

    def label(self, name: str, example: str, label: str, *, was: str | None) -> Draft:
        """`was` is the reviewer's label that the page showed. Two tabs may work on different examples at once."""
        with self._drafts.changing(name) as draft:
            item = draft.item(example)
            if item.label not in (was, label):
                raise StalePageError("Another tab changed this example meanwhile, so your label was not taken.")
            if item.label != label:
                draft.steps.append((example, item.label))
                item.label = label
        return draft

    @contextmanager
    def _as_shown(self, name: str, revision: int) -> Iterator[Draft]:
        with self._drafts.changing(name) as draft:
            if draft.revision != revision:
                raise StalePageError(
                    "Another tab changed this review meanwhile, so nothing was done. This is how it stands."
                )
            yield draft

    def undo(self, name: str, revision: int) -> str:
        """Returns the example whose label was taken back."""
        with self._as_shown(name, revision) as draft:
            if not draft.steps:
                raise EvalstoreError("There is nothing to undo.")
            example, label = draft.steps.pop()
            draft.item(example).label = label
        return example

    def settle(self, name: str, revision: int, example: str, mark: str, *, keep_mine: bool) -> None:
        """End a conflict. Either way the reviewer has now seen the labels that `mark` stands for."""
        with self._as_shown(name, revision) as draft:
            item = draft.item(example)
            item.seen = mark
            if not keep_mine:
                draft.items.remove(item)
                draft.steps = [step for step in draft.steps if step[0] != example]

    def save(self, name: str, revision: int) -> TruthUpdate:
        """The examples that have no label yet stay in the queue."""
        with self._as_shown(name, revision) as draft:
            made = saving.save(self._database, draft)
            draft.saved += len(draft.labelled)
            draft.items, draft.steps = [item for item in draft.items if item.label is None], []
        return made

    def discard(self, name: str, revision: int) -> None:
        with self._as_shown(name, revision) as draft:
            draft.items = []
