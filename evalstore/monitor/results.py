"""Checks, histories and batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from datetime import datetime
from typing import Any, Literal, get_args

from evalstore.interface.results import Result, Rows, plain, result
from evalstore.interface.runs import Run, Truth
from evalstore.scoring.results import LearningCurve
from evalstore.text.notes import Note
from evalstore.text.wording import day

Health = Literal["healthy", "degraded", "failing"]
Reason = Literal[
    "unreadable",
    "overdue",
    "incomplete",
    "regression",
    "limit",
    "drift",
    "shift",
    "accepted",
    "test_set_changed",
    "too_few_runs",
    "awaiting_truth",
]
# A plain limit; a test against the baseline, which may have found a drop that was tolerated or accepted; no test;
# examples that are missing; or too little to tell.
RuleKind = Literal["limit", "baseline", "tolerated", "accepted", "skipped", "incomplete", "undecided"]
Verdict = Literal["pass", "fail", "undecided"]


@result
class Rule(Result):
    rule: str
    passed: bool
    reason: str
    kind: RuleKind = "baseline"
    # Of a significant drop: its size. Of an undecided rule: about how many more labels would settle it.
    drop: float | None = None
    labels_needed: int | None = None

    @property
    def verdict(self) -> Verdict:
        return "pass" if self.passed else "undecided" if self.kind in ("undecided", "skipped") else "fail"


def verdict_of(rules: Iterable[Rule]) -> Verdict:
    """One failure is enough to fail, and only passes make a pass."""
    found = {rule.verdict for rule in rules}
    return "fail" if "fail" in found else "undecided" if "undecided" in found else "pass"


@result
class Check(Result):
    """True where every rule passed, so that `assert store.check(...)` works and shows what failed.

    It is not `decided` where nothing failed, but there was too little to tell.
    """

    passed: bool
    decided: bool
    rules: Rows[Rule]
    run: Run
    baseline: Run | None
    notes: tuple[Note, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures = " ".join(rule.reason for rule in self.rules if not rule.passed)
        outcome = "passed" if self.passed else f"{'failed' if self.decided else 'is undecided'}: {failures}"
        return f"<{self.run.name} @{self.run.id} {outcome}>"

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(rule) for rule in self.rules]


@result
class DriftedShare(Result):
    """`of` says what it is the share of, such as "examples predicted as 'fraud'"."""

    of: str
    usual: float
    share: float


@result
class Drift(Result):
    """How a run's predictions stand apart from its series'."""

    gross: bool
    moved: Rows[DriftedShare]
    summary: str


@result
class PerformanceEstimate(Result):
    """A run's metric as earlier runs' labels foretell it, with a 95% band."""

    value: float
    low: float
    high: float


@result
class Point(Result):
    run: Run
    value: float | None
    low: float | None
    high: float | None
    passed: bool | None
    after_gap: bool
    new_test_set: bool
    accepted: bool
    # Whether the test set's truth was corrected after the run before this one was stored.
    new_truth: bool
    # Null where the run was not checked. `passed` is then null, as it is where the check was undecided.
    verdict: Verdict | None
    estimate: PerformanceEstimate | None
    drift: Drift | None

    @property
    def is_measured(self) -> bool:
        return self.value is not None and not self.run.pending


@result
class Acceptance(Result):
    """A decision that a run is the new normal: by `accept`, or else by a check with a wider tolerance.

    One `of_drift` is about the run's predictions alone, and covers no drop that its labels show.
    """

    run_id: int
    accepted_at: datetime
    note: str
    explicit: bool = True
    of_drift: bool = False


@result
class Accepted(Result):
    run: Run
    accepted_at: datetime
    note: str
    notes: tuple[Note, ...]


@result
class DataChange(Result):
    """How a run's test set differs from that of the run before it. A count is None where the two can't be matched.

    The two values are those of the examples that both runs have with the same truth, where there are enough of them.
    Failing that, and where a class has come or gone, they are those of the other classes.
    """

    run: Run
    shared: int | None
    added: int | None
    removed: int | None
    changed_truths: int | None
    added_classes: tuple[str, ...]
    removed_classes: tuple[str, ...]
    earlier_value: float | None
    value: float | None
    summary: str


@result
class TruthChange(Result):
    """A version of a test set that corrected or retired labels. `run` is the first that was stored after it, if any."""

    test_set: str
    version: int
    changed_at: datetime
    run: Run | None
    summary: str


@result
class UnreadableFile(Result):
    """A file that the last batch could not read, or whose run it could not check."""

    path: str
    evaluated_at: datetime
    error: str


@result
class Outage(Result):
    """A spell with no run to judge. `back` is the first run after it, and null while it lasts."""

    reason: Reason
    since: datetime
    back: Run | None

    @property
    def summary(self) -> str:
        what = {"unreadable": "A file could not be used", "incomplete": "A run was cut short"}
        until = f" until the run of {day(self.back.evaluated_at)}" if self.back else ""
        return f"{what.get(self.reason, 'Runs or labels were overdue')}, so nothing was known{until}."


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
    """Each value is one run's own `metric`: that of `newest_decided`, that of `since`, and that of `last_good`."""

    health: Health
    since: Run | None
    last_good: Run | None
    summary: str
    reason: Reason | None
    # Also known where the trouble is a run that is missing.
    since_time: datetime | None
    metric: str
    value: float | None
    since_value: float | None
    last_good_value: float | None
    newest_decided: Run | None
    # The runs after that one which wait for labels, and their pending examples.
    waiting_runs: int
    waiting_examples: int
    # Whether a batch expects no more runs of the series.
    retired: bool

    @property
    def is_judged(self) -> bool:
        """False where `health` is "healthy" only for want of anything to go by."""
        return self.reason != "too_few_runs" and self.since_time is not None

    @property
    def urgency(self) -> tuple[bool, int, int]:
        """Sorts the worst series first. One that can't be judged yet comes after the rest, and a retired one last."""
        reasons = [*(it for it in get_args(Reason) if it != "too_few_runs"), None, "too_few_runs"]
        return self.retired, -get_args(Health).index(self.health), reasons.index(self.reason)


@result
class GateEntry(Result):
    run_id: int
    baseline_id: int | None
    checked_at: datetime
    passed: bool
    rules: Rows[Rule]
    truth_version: int | None
    settings: str = field(repr=False)
    test_sets: str | None = field(repr=False)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.rules)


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
    acceptances: Rows[Acceptance]
    test_set_changes: Rows[DataChange]
    truth_changes: Rows[TruthChange]
    unreadable: Rows[UnreadableFile]
    outages: Rows[Outage]
    # Of its training runs. Where it is just one, the `points` are that one's checkpoints.
    learning_curves: Rows[LearningCurve]
    # That of the newest.
    best_step: int | None
    # For each checked run, the rules that it still fails or, if it passed, those that it was held to.
    verdicts: Mapping[int, Sequence[Rule]] = field(repr=False)
    fresh_examples: bool = field(repr=False)
    class_count: int = field(repr=False)
    recall: tuple[Track, ...] = field(repr=False)
    mix: tuple[Track, ...] = field(repr=False)
    slices: tuple[Track, ...] = field(repr=False)

    @property
    def urgency(self) -> tuple[bool, int, int]:
        return self.status.urgency

    @property
    def is_training_run(self) -> bool:
        curves = self.learning_curves
        return len(curves) == 1 and [it.run.id for it in self.points] == [it.run_id for it in curves[0].checkpoints]

    @property
    def truth(self) -> Truth | None:
        """The stored test set of the newest run that has labels."""
        truth = next((it.run.truth for it in reversed(self.points) if it.run.examples), None)
        return truth if truth and truth.version else None

    def waits(self, point: Point) -> bool:
        """Whether a run has too few labels of its own to speak for it."""
        decided = self.status.newest_decided
        return point.value is None or decided is None or point.run.evaluated_at > decided.evaluated_at

    @property
    def estimate_errors(self) -> list[tuple[float, bool]]:
        """For each run that has all its labels by now: how far off its estimate was, and whether the band held."""
        return [
            (abs(it.estimate.value - it.value), it.estimate.low <= it.value <= it.estimate.high)
            for it in self.points
            if it.estimate and it.value is not None and it.is_measured
        ]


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
                **({"step": point.run.step} if any(it.learning_curves for it in self.series) else {}),
                "metric": self.metric,
                "value": point.value,
                "low": point.low,
                "high": point.high,
                "change": next((change.delta for change in series.changes if change.run.id == point.run.id), None),
                "estimate": point.estimate and point.estimate.value,
                "drift": point.drift and point.drift.summary,
            }
            for series in self.series
            for point in series.points
        ]
