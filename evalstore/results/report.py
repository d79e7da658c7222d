"""What a report shows."""

from dataclasses import field
from typing import Any

from evalstore.results.base import Record, Result, Rows, result
from evalstore.results.compare import Comparison, Group, RunComparison
from evalstore.results.examples import MarkedExample
from evalstore.results.runs import Run
from evalstore.results.scoring import Curves, Metrics
from evalstore.text.notes import Note


@result
class Entry(Result):
    """Everything that a report shows of one run."""

    name: str
    metrics: Metrics
    value: float | None
    against_baseline: RunComparison | None
    against_leader: RunComparison | None
    curves: Curves | None
    mistakes: Record
    marked: tuple[MarkedExample, ...]


@result
class Report(Result):
    metric: str
    baseline: Run
    leader: Run
    answer: tuple[str, ...]
    cautions: tuple[str, ...]
    leaderboard: Rows[Record]
    groups: Rows[Group]
    notes: tuple[Note, ...]
    entries: tuple[Entry, ...] = field(repr=False)
    comparison: Comparison | None = field(repr=False)
    unit: str = field(repr=False)
    beta: float = field(repr=False)
    output: str | None = None

    def to_rows(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self.leaderboard]
