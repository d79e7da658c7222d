"""Checks, histories and batches."""

from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from evalstore.results.base import Result, Rows, plain, result
from evalstore.results.runs import Run
from evalstore.text.notes import Note

Health = Literal["healthy", "degraded", "failing"]


@result
class Rule(Result):
    rule: str
    passed: bool
    reason: str


@result
class Check(Result):
    """True where every rule passed, so that `assert store.check(...)` works and shows what failed."""

    passed: bool
    rules: Rows[Rule]
    run: Run
    baseline: Run | None
    notes: tuple[Note, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures = " ".join(rule.reason for rule in self.rules if not rule.passed)
        return f"<{self.run.name} @{self.run.id} {'passed' if self.passed else 'failed: ' + failures}>"

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(rule) for rule in self.rules]


@result
class Point(Result):
    run: Run
    value: float | None
    low: float | None
    high: float | None
    passed: bool | None
    after_gap: bool
    new_test_set: bool


@result
class Move(Result):
    """A class's metric, as a mean over the runs before and after a change."""

    label: str
    metric: str
    before: float
    after: float


@result
class Change(Result):
    run: Run
    delta: float
    before: float
    after: float
    worse: bool
    p_value: float
    classes: Rows[Move]


@result
class Status(Result):
    health: Health
    since: Run | None
    last_good: Run | None
    summary: str


@result
class GateEntry(Result):
    run_id: int
    baseline_id: int | None
    checked_at: datetime
    passed: bool
    rules: Rows[Rule]


@result
class Track(Result):
    """One class's or slice's values, in step with the series' points."""

    name: str
    values: tuple[float | None, ...]


@result
class Series(Result):
    name: str
    experiment: str
    status: Status
    points: Rows[Point]
    changes: Rows[Change]
    checks: Rows[GateEntry]
    class_count: int = field(repr=False)
    recall: tuple[Track, ...] = field(repr=False)
    mix: tuple[Track, ...] = field(repr=False)
    slices: tuple[Track, ...] = field(repr=False)


@result
class History(Result):
    metric: str
    series: Rows[Series]
    notes: tuple[Note, ...]
    higher_is_better: bool = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "name": series.name,
                "run_id": point.run.id,
                "evaluated_at": plain(point.run.evaluated_at),
                "metric": self.metric,
                "value": point.value,
                "low": point.low,
                "high": point.high,
                "change": next((change.delta for change in series.changes if change.run.id == point.run.id), None),
            }
            for series in self.series
            for point in series.points
        ]


@result
class BatchFile(Result):
    path: str
    experiment: str
    name: str
    action: Literal["ingested", "unchanged", "failed", "to ingest"]
    run_id: int | None = None
    error: str | None = None


@result
class BatchSeries(Result):
    experiment: str
    name: str
    run_id: int
    passed: bool | None
    reason: str


@result
class Batch(Result):
    passed: bool
    files: Rows[BatchFile]
    series: Rows[BatchSeries]
    errors: tuple[str, ...]
    site: str | None
    notes: tuple[Note, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(file) for file in self.files]
