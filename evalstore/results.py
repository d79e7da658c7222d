"""What `Store` returns. Attributes are the JSON keys; fields without a repr serve the pages only."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from evalstore.tabular import Record, Result, flatten, plain

Verdict = Literal["better", "worse", "inconclusive"]
Health = Literal["healthy", "degraded", "failing"]


@dataclass(frozen=True)
class Run(Result):
    id: int
    name: str
    experiment: str
    task: str
    evaluated_at: datetime
    examples: int
    unanswered: int
    tags: Record
    warnings: tuple[str, ...]
    positive: str | None
    source: str | None
    test_set: str
    git_commit: str | None
    ingested_at: datetime


@dataclass(frozen=True)
class IngestedRun(Run):
    retry: bool


@dataclass(frozen=True)
class ScoredRun(Run):
    metrics: Record


@dataclass(frozen=True)
class Group:
    """The runs that share one value of a tag. `spread` is each metric's standard deviation over them."""

    by: str
    value: str | None
    runs: int
    metrics: Record
    spread: Record


@dataclass(frozen=True)
class Confusion:
    """`predicted` is None for unanswered examples."""

    truth: str
    predicted: str | None
    count: float


@dataclass(frozen=True)
class Slice:
    by: str
    value: str
    examples: int
    small: bool
    metrics: Record


@dataclass(frozen=True)
class Metrics(Result):
    run: Run
    metrics: Record
    classes: tuple[Record, ...]
    confusion: tuple[Confusion, ...]
    slices: tuple[Slice, ...]
    intervals: Record
    notes: tuple[str, ...]
    headline: tuple[str, ...] = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        """A row per slice where slices were asked for, else per class, else one for the run."""
        rows = plain(self.slices or self.classes)
        return [flatten(row) for row in rows] or [dict(self.metrics)]

    def _notebook_tables(self) -> list[list[dict[str, Any]]]:
        return [[{"run": self.run.name} | {name: self.metrics[name] for name in self.headline}], self.to_rows()]


@dataclass(frozen=True)
class Difference:
    """A run's value minus its baseline's. The verdict follows `p_adjusted`."""

    baseline_value: float | None
    value: float | None
    delta: float | None
    low: float | None
    high: float | None
    p_value: float | None
    p_adjusted: float | None
    verdict: Verdict
    test: str | None


@dataclass(frozen=True)
class ClassDifference(Difference):
    label: str
    metric: str
    support: float
    thin: bool


@dataclass(frozen=True)
class SliceDifference:
    """As `Difference`, but `value` names the slice, and the run's metric is `run_value`."""

    by: str
    value: str
    examples: int
    small: bool
    baseline_value: float | None
    run_value: float | None
    delta: float | None
    low: float | None
    high: float | None
    p_value: float | None
    p_adjusted: float | None
    verdict: Verdict


@dataclass(frozen=True)
class ConfusionChange:
    """With unpaired runs, `baseline_count` is scaled to the run's size."""

    truth: str
    predicted: str | None
    baseline_count: float
    count: float
    delta: float


@dataclass(frozen=True)
class Piece:
    """A stretch of an example's text, with the kind of mistake in it, if any."""

    text: str
    label: str | None = None
    mistake: str | None = None


@dataclass(frozen=True)
class Example:
    id: str
    change: str
    truth: str
    baseline_prediction: str | None
    prediction: str | None
    kept: Record


@dataclass(frozen=True)
class MarkedExample:
    id: str
    truth: tuple[Piece, ...]
    prediction: tuple[Piece, ...]


@dataclass(frozen=True)
class RunComparison(Difference):
    run: Run
    paired: bool
    standard_error: float | None
    detectable: float | None
    resamples: int
    shared: int | None
    changed_truths: int | None
    fixed: int | None
    broken: int | None
    classes: tuple[ClassDifference, ...]
    slices: tuple[SliceDifference, ...]
    confusions: tuple[ConfusionChange, ...]
    examples: tuple[Example, ...]


@dataclass(frozen=True)
class Comparison(Result):
    metric: str
    baseline: Run
    comparisons: tuple[RunComparison, ...]
    always_wrong: int | None
    suspects: tuple[Example, ...]
    notes: tuple[str, ...]
    names: Record = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        keys = "paired baseline_value value delta low high p_value p_adjusted verdict fixed broken".split()  # noqa: SIM905
        return [
            {"baseline": self.names[str(self.baseline.id)], "run": self.names[str(item.run.id)], "metric": self.metric}
            | {key: getattr(item, key) for key in keys}
            for item in self.comparisons
        ]


@dataclass(frozen=True)
class Rule:
    rule: str
    passed: bool
    reason: str


@dataclass(frozen=True, repr=False)
class Check(Result):
    """True where every rule passed, so that `assert store.check(...)` works and shows what failed."""

    passed: bool
    rules: tuple[Rule, ...]
    run: Run
    baseline: Run | None
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures = " ".join(rule.reason for rule in self.rules if not rule.passed)
        return f"<{self.run.name} @{self.run.id} {'passed' if self.passed else 'failed: ' + failures}>"

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(rule) for rule in self.rules]


@dataclass(frozen=True)
class Point:
    run: Run
    value: float | None
    low: float | None
    high: float | None
    passed: bool | None
    after_gap: bool
    new_test_set: bool


@dataclass(frozen=True)
class Move:
    """A class's metric, as a mean over the runs before and after a change."""

    label: str
    metric: str
    before: float
    after: float


@dataclass(frozen=True)
class Change:
    run: Run
    delta: float
    before: float
    after: float
    worse: bool
    p_value: float
    classes: tuple[Move, ...]


@dataclass(frozen=True)
class Status:
    health: Health
    since: Run | None
    last_good: Run | None
    summary: str


@dataclass(frozen=True)
class GateEntry:
    run_id: int
    baseline_id: int | None
    checked_at: datetime
    passed: bool
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class Track:
    """One class's or slice's values, in step with the series' points."""

    name: str
    values: tuple[float | None, ...]


@dataclass(frozen=True)
class Series:
    name: str
    experiment: str
    status: Status
    points: tuple[Point, ...]
    changes: tuple[Change, ...]
    checks: tuple[GateEntry, ...]
    class_count: int = field(repr=False)
    recall: tuple[Track, ...] = field(repr=False)
    mix: tuple[Track, ...] = field(repr=False)
    slices: tuple[Track, ...] = field(repr=False)


@dataclass(frozen=True)
class History(Result):
    metric: str
    series: tuple[Series, ...]
    notes: tuple[str, ...]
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


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    precision: float | None
    recall: float | None
    fbeta: float | None
    fpr: float | None


@dataclass(frozen=True)
class Thresholds(Result):
    run: Run
    label: str
    beta: float
    best: OperatingPoint | None
    curve: tuple[OperatingPoint, ...]
    notes: tuple[str, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(point) | {"best": point == self.best} for point in self.curve]


@dataclass(frozen=True)
class Curves:
    """A run's scores, thinned for drawing. `label` is None where all classes are pooled."""

    label: str | None
    points: tuple[OperatingPoint, ...]
    operating: tuple[float, float] | None
    reliability: tuple[tuple[float, float, float], ...]


@dataclass(frozen=True)
class Entry:
    """Everything that a report shows of one run."""

    name: str
    metrics: Metrics
    value: float | None
    against_baseline: RunComparison | None
    against_leader: RunComparison | None
    curves: Curves | None
    mistakes: Record
    marked: tuple[MarkedExample, ...]


@dataclass(frozen=True)
class Report(Result):
    metric: str
    baseline: Run
    leader: Run
    answer: tuple[str, ...]
    cautions: tuple[str, ...]
    leaderboard: tuple[Record, ...]
    groups: tuple[Group, ...]
    notes: tuple[str, ...]
    entries: tuple[Entry, ...] = field(repr=False)
    comparison: Comparison | None = field(repr=False)
    unit: str = field(repr=False)
    beta: float = field(repr=False)
    output: str | None = None

    def to_rows(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self.leaderboard]


@dataclass(frozen=True)
class Written(Result):
    """A file that was written. `ingest` is the command that reads an export back."""

    path: str
    bytes: int
    ingest: str | None = None


@dataclass(frozen=True)
class BatchFile:
    path: str
    experiment: str
    name: str
    action: Literal["ingested", "unchanged", "failed", "to ingest"]
    run_id: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class BatchSeries:
    experiment: str
    name: str
    run_id: int
    passed: bool | None
    reason: str


@dataclass(frozen=True)
class Batch(Result):
    passed: bool
    files: tuple[BatchFile, ...]
    series: tuple[BatchSeries, ...]
    errors: tuple[str, ...]
    site: str | None
    notes: tuple[str, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(file) for file in self.files]


@dataclass(frozen=True)
class Demo(Result):
    answer: str
    report: str
    site: str
    store: str
