"""What a report shows."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, NamedTuple

from evalstore.compare.results import Group, RunComparison
from evalstore.diagnose.results import ShownExample, Slices, Suspects
from evalstore.interface.results import Record, Result, Rows, result
from evalstore.interface.runs import Run
from evalstore.metrics.names import MetricSpec
from evalstore.scoring.results import Confusion, LearningCurve, Metrics, OperatingPoint
from evalstore.stats.results import WithinMargin
from evalstore.testsets.results import Agreement
from evalstore.text.notes import Note


class Target(NamedTuple):
    """The best threshold that reaches a goal, if any does."""

    goal: str
    point: OperatingPoint | None


class Curves(NamedTuple):
    """A run's scores, thinned for drawing. `label` is None where all classes are pooled."""

    label: str | None
    points: Rows[OperatingPoint]
    # The recall and precision of the run's own predictions.
    operating: tuple[float, float] | None
    targets: tuple[Target, ...]


class Bin(NamedTuple):
    """The forecasts in one range: their mean, and the share that came true. It is `off` where these really differ."""

    low: float
    high: float
    cases: int
    stated: float
    rate: float
    off: bool


@result
class Calibration(Result):
    """A `slope` under 1 means that the run's log odds are too extreme. It is null where the data hardly tells it."""

    run: str
    verdict: str
    reason: str
    slope: float | None
    p_value: float
    # Whether a forecast is the confidence in the top class, and not the probability of a given one.
    of_winner: bool = field(repr=False)
    bins: tuple[Bin, ...] = field(repr=False)


class Mistake(NamedTuple):
    """How often a class has one kind of mistake. `other` is the class that it was taken for, if any."""

    label: str
    side: str
    kind: str
    other: str | None
    times: float


@result
class Entry(Result):
    """Everything that a report shows of one run, or of one group, whose details are those of its median run."""

    name: str
    metrics: Metrics
    value: float | None
    # The label of the class that the report's metric is about, if it is about one.
    focus: str | None = None
    against_baseline: RunComparison | None = None
    against_leader: RunComparison | None = None
    # The best run that is significantly better.
    beaten_by: str | None = None
    curves: Curves | None = None
    calibration: Calibration | None = None
    mistakes: tuple[Mistake, ...] = ()
    group: Group | None = None
    members: tuple["Entry", ...] = ()

    def mean_of(self, value: Callable[[Metrics], float | None]) -> float | None:
        """Over a group's runs. None if one of them lacks it."""
        values = [found for it in self.members or [self] if (found := value(it.metrics)) is not None]
        return statistics.fmean(values) if len(values) == len(self.members or [self]) else None

    @property
    def run(self) -> Run:
        return self.metrics.run

    @property
    def confusions(self) -> list[Confusion]:
        """Each class that was taken for another, the commonest first."""
        cells = [cell for cell in self.metrics.confusion if cell.truth != cell.predicted]
        cells += [Confusion(found.label, found.other, found.times) for found in self.mistakes if found.other]
        return sorted(cells, key=lambda cell: -cell.count)


class TradeoffPoint(NamedTuple):
    rank: int
    name: str
    value: float
    cost: float
    # A run or group that is at least as good in both, and better in one.
    beaten_by: str | None
    # Whether it is shown to be as good as the leader, within the margin, and the most that it may be worse by.
    as_good: WithinMargin
    most_lost: float | None


@result
class Tradeoff(Result):
    """`cheapest` has the least `measure` among those that are shown to be within `margin` of the leader."""

    measure: str
    cheapest: str
    margin: float
    title: str = field(repr=False)
    # Best first.
    points: tuple[TradeoffPoint, ...] = field(repr=False)


@result
class Decision(Result):
    """The answer without statistics. `choice` is the run or group to use, and null where the evidence names none."""

    headline: str
    choice: str | None = None
    size: str = ""
    certainty: str = ""
    drawbacks: tuple[str, ...] = ()
    advice: str = ""


@result
class Relabelling(Result):
    before: str
    after: str
    examples: int


@result
class Rescored(Result):
    run: str
    before: float | None
    after: float | None
    rank_before: int
    rank: int


@result
class Corrections(Result):
    """What all the corrections of a test set have changed, against each example's first label."""

    test_set: str
    versions: tuple[int, ...]
    changed: int
    labels: Rows[Relabelling]
    runs: Rows[Rescored]
    order_changed: bool
    summary: str


class Subset(NamedTuple):
    """Some of a run's mistakes or, with a baseline, of the examples on which it does worse than that."""

    run_id: int
    baseline_id: int | None = None
    # A label for `truth`, `prediction` or both. An empty prediction is no answer.
    classes: tuple[tuple[str, str], ...] = ()
    slice: tuple[str, str] | None = None
    # The class that the mistakes are in, and their kind.
    label: str | None = None
    mistake: str | None = None
    # A discovered slice, by its place among all of the report's.
    finding: int | None = None


class ExampleList(NamedTuple):
    """The size of a subset, and its first examples. Each has the run's answer last, after any baseline's."""

    total: int
    examples: tuple[tuple[ShownExample, ...], ...]


@result
class RaterScores(Result):
    """The report's metric against one rater alone: of each run by its name, and of the `others`, by their majority."""

    rater: str
    examples: int
    others: float | None
    scores: Record
    # The run that scores highest, which on a tie is the report's leader.
    leader: str


@result
class Report(Result):
    """With groups, `leader` is the best group's median run."""

    metric: str
    baseline: Run
    leader: Run
    decision: Decision
    answer: tuple[str, ...]
    cautions: tuple[str, ...]
    leaderboard: Rows[Record]
    groups: Rows[Group]
    notes: tuple[Note, ...]
    agreement: Agreement | None
    raters: Rows[RaterScores]
    tradeoffs: Rows[Tradeoff]
    calibration: Rows[Calibration]
    corrections: Corrections | None
    learning_curves: Rows[LearningCurve]
    spec: MetricSpec = field(repr=False)
    # What is set against each other, which is runs or groups, and every single run. Both are best first.
    entries: tuple[Entry, ...] = field(repr=False)
    singles: tuple[Entry, ...] = field(repr=False)
    # By the ids of a baseline and a run. A pair's test is there one way round, and its sentences both ways.
    pairs: Mapping[tuple[int, int], RunComparison] = field(repr=False)
    pair_answers: Mapping[tuple[int, int], tuple[str, ...]] = field(repr=False)
    # The baseline, if any, and the run that the page opens on.
    opening: tuple[int | None, int] = field(repr=False)
    discoveries: tuple[Slices, ...] = field(repr=False)
    suspects: Suspects | None = field(repr=False)
    examples: Mapping[Subset, ExampleList] = field(repr=False)
    # The options that make another command ask this report's question.
    flags: tuple[str, ...] = field(repr=False)
    truth_flags: tuple[str, ...] = field(repr=False)
    unit: str = field(repr=False)
    beta: float = field(repr=False)
    output: str | None = None

    def to_rows(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self.leaderboard]
