"""One run's metrics, thresholds and curves."""

from dataclasses import field
from typing import Any

from evalstore.interface.results import Record, Result, Rows, flatten, plain, result
from evalstore.interface.runs import Run
from evalstore.text.notes import Note


@result
class Confusion(Result):
    """`predicted` is None for unanswered examples."""

    truth: str
    predicted: str | None
    count: float


@result
class Slice(Result):
    by: str
    value: str
    examples: int
    small: bool
    metrics: Record
    # Where intervals were asked for, those of the headline metrics.
    intervals: Record = field(default_factory=Record)


@result
class Metrics(Result):
    run: Run
    metrics: Record
    classes: Rows[Record]
    confusion: Rows[Confusion]
    slices: Rows[Slice]
    intervals: Record
    notes: tuple[Note, ...]
    headline: tuple[str, ...] = field(repr=False)
    # For each measure, its `mean`, `total`, `p50` and `p95`.
    measures: Record = field(default_factory=Record)
    # The number of clusters that the intervals are over, where examples are not independent.
    clusters: int | None = None
    # Whether the metrics are estimates for all examples, and the plain values of the labelled ones. An estimate that
    # the labels can't give is None, and its interval has its bounds.
    estimated: bool = False
    labelled_metrics: Record = field(default_factory=Record)

    def to_rows(self) -> list[dict[str, Any]]:
        """A row per slice where slices were asked for, else per class, else one for the run."""
        rows = plain(self.slices or self.classes)
        for row in rows:
            for name, (low, high) in row.pop("intervals", {}).items():
                row |= {f"{name}.low": low, f"{name}.high": high}
        return [flatten(row) for row in rows] or [dict(self.metrics)]

    def _repr_fields(self) -> dict[str, Any]:
        return {"run": self.run} | {name: self.metrics[name] for name in self.headline} | super()._repr_fields()

    def _notebook_tables(self) -> list[list[dict[str, Any]]]:
        return [[{"run": self.run.name} | {name: self.metrics[name] for name in self.headline}], self.to_rows()]


@result
class Checkpoint(Result):
    run_id: int
    step: int
    value: float | None


@result
class LearningCurve(Result):
    """One training run's metric by step. Of equally good steps, `best_step` is the earliest."""

    name: str
    checkpoints: Rows[Checkpoint]
    best_step: int | None

    @property
    def best(self) -> Checkpoint | None:
        return next((it for it in self.checkpoints if it.step == self.best_step), None)


@result
class OperatingPoint(Result):
    threshold: float
    precision: float | None
    recall: float | None
    fbeta: float | None
    fpr: float | None
    # Only where a table of costs was given.
    expected_cost: float | None = None


@result
class Thresholds(Result):
    run: Run
    label: str
    beta: float
    best: OperatingPoint | None
    curve: Rows[OperatingPoint]
    notes: tuple[Note, ...]
    # The run that `apply` stored.
    applied: Run | None = None

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(point) | {"best": point == self.best} for point in self.curve]
