"""Runs, and the files written from them."""

from collections.abc import Iterator
from datetime import datetime

from evalstore.interface.results import Record, Result, result
from evalstore.text.notes import Note


@result
class Truth(Result):
    """The test set that a run is scored against. Version 0 is one that has no truth yet."""

    name: str
    version: int


@result
class Run(Result):
    """`examples` counts those that are scored, and `pending` those that wait for their truth."""

    id: int
    name: str
    experiment: str
    task: str
    evaluated_at: datetime
    examples: int
    unanswered: int
    tags: Record
    warnings: tuple[Note, ...]
    positive: str | None
    source: str | None
    test_set: str
    git_commit: str | None
    ingested_at: datetime
    uuid: str
    # Whether a rewritten file has replaced it.
    superseded: bool
    truth: Truth | None
    pending: int
    # The models whose labels it is scored against, where no person's are there.
    judge: str | None
    # The one rater or judge that it was asked to be scored against.
    rater: str | None
    # Who ingested it, and whether that was in another store.
    author: str | None
    pulled: bool
    # Whether its metrics are estimates for all its examples, the pending ones too.
    estimated: bool
    # Where its labels so far can't say how it is doing: why, and which examples to label.
    needs_labels: str | None
    # Its place in a training run, if it is a checkpoint.
    step: int | None
    # Whether its git tree was `dirty`, its `script`, and the versions of Python and the main libraries.
    provenance: Record
    has_scores: bool

    @property
    def making(self) -> dict[str, str]:
        """All that is recorded of how it was made."""
        facts = {"step": self.step, "git commit": self.git_commit and self.git_commit[:10], **self.provenance}
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in facts.items()
            if value is not None
        } | dict(self.tags)

    @property
    def rests_on(self) -> str:
        """How many of its examples have a label, while some don't."""
        if not self.pending:
            return ""
        share = f"{self.examples:,} of {self.examples + self.pending:,}"
        return (
            f"estimated from {share}"
            if self.estimated
            else f"only the {share} that are labelled"
            if self.examples
            else "0% labelled"
        )

    @property
    def labelled_by(self) -> str:
        """Whose labels it is scored against, unless that is the test set's truth."""
        if self.judge:
            return f"model-labelled by {self.judge}"
        return f"labelled by {self.rater} alone" if self.rater else ""

    @property
    def scored_on(self) -> str:
        """The test set and version, and the share that is labelled while some is not. Empty where neither applies."""
        version = f" version {self.truth.version}" if self.truth and self.truth.version else ""
        parts = [self.truth.name + version] if self.truth else []
        return ", ".join(filter(None, [*parts, self.labelled_by, self.rests_on]))


@result
class Written(Result):
    """A file that was written. `ingest` is the command that reads an export back."""

    path: str
    bytes: int
    ingest: str | None = None


@result
class Piece(Result):
    """A stretch of an example's text, with the kind of mistake in it, if any."""

    text: str
    label: str | None = None
    mistake: str | None = None


def runs_in(value: object) -> Iterator[Run]:
    """Every run that a result names, as often as it does."""
    if isinstance(value, Run):
        yield value
    elif isinstance(value, tuple | Result):
        for part in value if isinstance(value, tuple) else vars(value).values():
            yield from runs_in(part)
