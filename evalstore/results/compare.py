"""Differences between runs."""

from dataclasses import field
from typing import Any, Literal

from evalstore.results.base import Record, Result, Rows, result
from evalstore.results.examples import Example
from evalstore.results.runs import Run
from evalstore.text.notes import Note

Verdict = Literal["better", "worse", "inconclusive"]


@result
class Group(Result):
    """The runs that share one value of a tag. `spread` is each metric's standard deviation over them."""

    by: str
    value: str | None
    runs: int
    metrics: Record
    spread: Record


@result
class Difference(Result):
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


@result
class ClassDifference(Difference):
    label: str
    metric: str
    support: float
    thin: bool


@result
class SliceDifference(Result):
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


@result
class ConfusionChange(Result):
    """With unpaired runs, `baseline_count` is scaled to the run's size."""

    truth: str
    predicted: str | None
    baseline_count: float
    count: float
    delta: float


@result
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
    classes: Rows[ClassDifference]
    slices: Rows[SliceDifference]
    confusions: Rows[ConfusionChange]
    examples: Rows[Example]


@result
class Comparison(Result):
    metric: str
    baseline: Run
    comparisons: Rows[RunComparison]
    always_wrong: int | None
    suspects: Rows[Example]
    notes: tuple[Note, ...]
    names: Record = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        keys = "paired baseline_value value delta low high p_value p_adjusted verdict fixed broken".split()  # noqa: SIM905
        return [
            {"baseline": self.names[str(self.baseline.id)], "run": self.names[str(item.run.id)], "metric": self.metric}
            | {key: getattr(item, key) for key in keys}
            for item in self.comparisons
        ]
