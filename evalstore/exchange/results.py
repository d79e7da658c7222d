"""What moved between a store and a remote, or MLflow."""

from dataclasses import field
from datetime import datetime
from typing import Any

from evalstore.interface.results import Record, Result, Rows, result
from evalstore.testsets.results import RescoredRun
from evalstore.text.notes import Note


@result
class MovedRun(Result):
    """`id` is the run's id in this store, and None before it has arrived."""

    id: int | None
    name: str
    experiment: str
    evaluated_at: datetime
    tags: Record
    uuid: str


@result
class MovedVersion(Result):
    test_set: str
    created_at: datetime
    note: str | None
    uuid: str


@result
class TruthConflict(Result):
    """One example's truth, or other column, that two stores changed differently. A truth of None retires it."""

    test_set: str
    id: str
    column: str
    kept: str | None
    overruled: str | None
    kept_at: datetime
    overruled_at: datetime


@result
class ChangedLabel(Result):
    """An `after` of None retires the example."""

    test_set: str
    id: str
    before: str
    after: str | None


@result
class Transfer(Result):
    """What a push or a pull moved or, in a dry run, would move.

    `changes` counts tags, checks, acceptances and a batch's records. `errors` names each bundle that was skipped.
    """

    action: str
    remote: str
    runs: Rows[MovedRun]
    truth_versions: Rows[MovedVersion]
    changes: int
    dry_run: bool = False
    # How many runs that were here already were scored again, against a truth that arrived.
    rescored: int = 0
    rescored_runs: Rows[RescoredRun] = field(default_factory=Rows)
    # How many labels that were here have changed, the first of those, and how many corrections older values left alone.
    changed: int = 0
    changed_labels: Rows[ChangedLabel] = field(default_factory=Rows)
    kept: int = 0
    conflicts: Rows[TruthConflict] = field(default_factory=Rows)
    errors: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()

    def to_rows(self) -> list[dict[str, Any]]:
        return self.runs.to_rows()
