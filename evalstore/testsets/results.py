"""Test sets, their versions, and what an update did."""

from datetime import datetime
from typing import Any

from evalstore.interface.results import Result, Rows, plain, result
from evalstore.interface.runs import Run
from evalstore.text.notes import Note


@result
class TruthVersion(Result):
    """`changed` counts corrected truths, and `changed_columns` the examples that got another value in a column."""

    version: int
    created_at: datetime
    examples: int
    added: int
    changed: int
    retired: int
    changed_columns: int
    note: str | None
    uuid: str


@result
class TruthSummary(Result):
    """A test set at its newest version. `runs` is how many are scored against it."""

    name: str
    task: str
    version: int
    examples: int
    runs: int


@result
class TruthHistory(TruthSummary):
    slices: tuple[str, ...]
    kept: tuple[str, ...]
    weight: str | None
    count: str | None
    cluster: str | None
    versions: Rows[TruthVersion]

    def to_rows(self) -> list[dict[str, Any]]:
        return self.versions.to_rows()


@result
class RescoredRun(Run):
    """A run with its headline metric before and after an update."""

    metric: str
    before: float | None
    after: float | None


@result
class TruthUpdate(Result):
    """`new_version` is false where nothing changed."""

    name: str
    version: int
    examples: int
    added: int
    changed: int
    retired: int
    changed_columns: int
    new_version: bool
    rescored: Rows[RescoredRun]
    notes: tuple[Note, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        own = {key: value for key, value in plain(self).items() if not isinstance(value, list)}
        keys = ("metric", "before", "after")
        runs = [{"run": run.name, "run_id": run.id} | {key: getattr(run, key) for key in keys} for run in self.rescored]
        return [own | run for run in runs] or [own]
