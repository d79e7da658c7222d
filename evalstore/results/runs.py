"""Runs, and the files written from them."""

from datetime import datetime

from evalstore.results.base import Record, Result, result
from evalstore.text.notes import Note


@result
class Run(Result):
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


@result
class IngestedRun(Run):
    retry: bool


@result
class ScoredRun(Run):
    """`value` is that of the metric that the runs are sorted by, over the truth's classes."""

    metrics: Record
    value: float | None = None


@result
class Written(Result):
    """A file that was written. `ingest` is the command that reads an export back."""

    path: str
    bytes: int
    ingest: str | None = None


@result
class Demo(Result):
    answer: str
    report: str
    site: str
    store: str
