"""Reviews in progress. Each is a file beside the store, so that a label needs no turn at the store's lock.

A draft holds ids and labels, and none of the examples' text, which `truth --purge` would miss.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from evalstore.db import formats
from evalstore.db.database import Database
from evalstore.db.locks import locked
from evalstore.errors import EvalstoreError
from evalstore.text.output import write_text

QueueKind = Literal["suspects", "disputed", "sample", "chosen"]


class QueueItem(msgspec.Struct):
    """`seen` is a mark of the labels that the example had when the reviewer took it up."""

    id: str
    seen: str = ""
    suggested: str | None = None
    score: float | None = None
    # The reviewer's, as the task stores a truth.
    label: str | None = None


class Draft(msgspec.Struct):
    id: str
    kind: QueueKind
    test_set: str
    # By UUID, since an id may mean another run in a store that took this one's place.
    runs: list[str]
    reviewer: str
    # Whether the labels are one rater's, and no rulings.
    as_rater: bool
    started_at: datetime
    items: list[QueueItem]
    # Each step that can be undone: an example, and the label that it had before.
    steps: list[tuple[str, str | None]] = []
    # Rises with every change, so that a page which shows an earlier state can't act on it.
    revision: int = 0
    # The examples that have left the queue by being saved.
    saved: int = 0

    @property
    def labelled(self) -> list[QueueItem]:
        return [item for item in self.items if item.label is not None]

    @property
    def is_blind(self) -> bool:
        return self.kind == "sample"

    def item(self, example: str) -> QueueItem:
        if found := next((item for item in self.items if item.id == example), None):
            return found
        raise EvalstoreError("That example has left this review, which was saved in another tab.")


class DraftFolder:
    def __init__(self, database: Database) -> None:
        self.database, self.folder = database, database.beside(".reviews")

    def _file(self, name: str) -> Path:
        if not (re.fullmatch("[0-9a-f]{12}", name) and (file := self.folder / f"{name}.json").exists()):
            raise EvalstoreError("There is no such review. It has been saved in full, or discarded.")
        return file

    def read(self, name: str) -> Draft:
        try:
            return msgspec.json.decode((file := self._file(name)).read_bytes(), type=Draft)
        except msgspec.DecodeError as error:
            raise EvalstoreError(f"{file} is no review that evalstore wrote: {error}.") from error

    def every(self) -> list[Draft]:
        """Newest first."""
        found = []
        for file in self.folder.glob("*.json"):
            with suppress(EvalstoreError, FileNotFoundError):
                found.append(self.read(file.stem))
        return sorted(found, key=lambda draft: draft.started_at, reverse=True)

    def write(self, draft: Draft) -> None:
        """One with no examples left is removed."""
        if not self.database.is_writable():
            raise formats.read_only(self.database.path)
        draft.revision += 1
        if draft.items:
            write_text(self.folder / f"{draft.id}.json", msgspec.json.encode(draft).decode())
        else:
            for ending in ("json", "lock"):
                (self.folder / f"{draft.id}.{ending}").unlink(missing_ok=True)

    @contextmanager
    def changing(self, name: str) -> Iterator[Draft]:
        """Nothing else changes the draft meanwhile, in any process."""
        with locked(self._file(name).with_suffix(".lock"), self.database.lock_timeout, "this review"):
            yield (draft := self.read(name))
            self.write(draft)
