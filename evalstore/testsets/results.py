"""Test sets, their versions, and what an update did."""

from collections.abc import Sequence
from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from evalstore.interface.results import Record, Result, Rows, plain, result
from evalstore.interface.runs import Piece, Run
from evalstore.text.notes import Note


@result
class TruthVersion(Result):
    """`changed` counts corrected truths, and `changed_columns` the examples that got another value in a column.

    `labelled` counts those that got one more label, which corrected nothing. `raters` gave its labels.
    """

    version: int
    created_at: datetime
    examples: int
    added: int
    changed: int
    retired: int
    changed_columns: int
    note: str | None
    uuid: str
    labelled: int
    source: str | None
    raters: tuple[str, ...]


@result
class Labelling(Result):
    """One label that an example was given. `by` is a rater or a judge, or the source of a ruling or a confirmation.

    A null `label` retired the example, or withdrew the rater's label. It `holds` unless a later one replaced it.
    A confirmation makes no version of its own, so it has the next one, or none yet.
    """

    kind: Literal["ruling", "confirmation", "rater", "judge"]
    by: str | None
    label: str | None
    version: int | None
    at: datetime | None
    holds: bool
    # The label as the task stores it, and as a page draws it.
    text: str | None = field(repr=False)
    marked: tuple[Piece, ...] = field(repr=False)


@result
class LabelChange(Result):
    id: str
    before: str | None
    after: str | None


@result
class VersionChanges(Result):
    """The truths that one version of a test set added, corrected or retired. `changes` holds the first 1,000."""

    name: str
    version: TruthVersion
    total: int
    changes: Rows[LabelChange]

    def to_rows(self) -> list[dict[str, Any]]:
        return self.changes.to_rows()


@result
class TruthSummary(Result):
    """A test set at its newest version. `runs` is how many are scored against it."""

    name: str
    task: str
    version: int
    examples: int
    runs: int


@result
class ClassAgreement(Result):
    """`first` and `second` count the examples or items that each rater gave the class, and `both` those of both."""

    label: str
    kappa: float | None
    f1: float | None
    first: int
    second: int
    both: int


@result
class RaterPair(Result):
    """Two raters, on the examples that both labelled. Kappa is None for a task with no negatives, such as spans."""

    raters: tuple[str, str]
    examples: int
    kappa: float | None
    f1: float | None
    classes: Rows[ClassAgreement]


@result
class Dispute(Result):
    """An example whose raters tie. `truth` is the label that the lot gave it, and `labels` has each rater's."""

    id: str
    truth: str
    labels: Record


@result
class Agreement(Result):
    """`alpha` is Krippendorff's, on the `examples` that have several raters.

    `disputes` lists the first `disputed` ones. `judges` sets each judge beside the truth that people gave.
    """

    alpha: float | None
    examples: int
    disputed: int
    disputes: Rows[Dispute]
    pairs: Rows[RaterPair]
    judges: Rows[RaterPair]


@result
class TruthHistory(TruthSummary):
    """`model_labelled` counts the examples that only a judge has labelled."""

    slices: tuple[str, ...]
    kept: tuple[str, ...]
    weight: str | None
    count: str | None
    cluster: str | None
    versions: Rows[TruthVersion]
    raters: tuple[str, ...]
    judges: tuple[str, ...]
    model_labelled: int
    agreement: Agreement | None
    notes: tuple[Note, ...] = ()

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
    """`new_version` is false where nothing changed. `kept` counts the corrections that the file would have undone."""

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
    labelled: int = 0
    kept: int = 0
    raters: tuple[str, ...] = ()

    @classmethod
    def unchanged(cls, name: str, version: int, examples: int, notes: Sequence[Note]) -> "TruthUpdate":
        return cls(name, version, examples, 0, 0, 0, 0, new_version=False, rescored=Rows(), notes=tuple(notes))

    def to_rows(self) -> list[dict[str, Any]]:
        own = {key: value for key, value in plain(self).items() if not isinstance(value, list)}
        keys = ("metric", "before", "after")
        runs = [{"run": run.name, "run_id": run.id} | {key: getattr(run, key) for key in keys} for run in self.rescored]
        return [own | run for run in runs] or [own]
