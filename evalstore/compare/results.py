"""Differences between runs."""

from dataclasses import field
from typing import Any, Literal

from evalstore.interface.results import Record, Result, Rows, result
from evalstore.interface.runs import Run
from evalstore.stats.results import Difference, Verdict, WithinMargin
from evalstore.text.notes import Note
from evalstore.text.wording import listing, shorten

# Whether two runs are compared on all their examples, on those that they share, or as independent samples.
PairingKind = Literal["full", "shared", "none"]


def differences_of(baseline: Run, run: Run) -> Record:
    before, after = baseline.making, run.making
    return Record(
        (key, (before.get(key), after.get(key))) for key in before | after if before.get(key) != after.get(key)
    )


def in_words(differences: Record) -> str:
    changes = ((key, *(shorten(it or "none", 40) for it in both)) for key, both in differences.items())
    return listing((f"{key} ({before} → {after})" for key, before, after in changes), 8)


@result
class Example(Result):
    id: str
    change: str
    truth: str
    baseline_prediction: str | None
    prediction: str | None
    kept: Record


@result
class Member(Result):
    """One run of a group, with its value of the group's `metric`."""

    run_id: int
    name: str
    fold: str | None
    value: float | None


@result
class Group(Result):
    """The runs that share one value of a tag. `spread` is each metric's standard deviation over them.

    `mean`, its 95% interval and the members' values are those of `metric`, which groups are ranked by.
    `against_leader` is this group minus the best one, corrected for the choice of that. Where it is inconclusive,
    `seeds_needed` is how many runs of both would settle it, if some number would.
    """

    by: str
    value: str | None
    runs: int
    metrics: Record
    spread: Record
    metric: str = ""
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    members: Rows[Member] = Rows()
    against_leader: Difference | None = None
    seeds_needed: int | None = None

    @property
    def name(self) -> str:
        return "(none)" if self.value is None else self.value


@result
class Whole(Result):
    """The values over each entire run, whichever examples the test was made on."""

    baseline_value: float | None
    value: float | None
    delta: float | None


@result
class Pair(Result):
    """Two runs or groups by name, and the second's value minus the first's. All pairs are corrected together."""

    baseline: str
    run: str
    delta: float | None
    low: float | None
    high: float | None
    p_value: float | None
    p_adjusted: float | None
    verdict: Verdict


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
class Switch(Result):
    """How many examples the baseline gave one answer and the run another. Null is no answer."""

    baseline_prediction: str | None
    prediction: str | None
    examples: int


@result
class SliceDisagreement(Result):
    by: str
    value: str
    examples: int
    changed: int
    share: float


@result
class Disagreement(Result):
    """Of the `examples` that two runs both have, labelled or not, those whose answer `changed`."""

    examples: int
    changed: int
    share: float
    # The commonest first, and the slices with the largest share first.
    switches: Rows[Switch]
    slices: Rows[SliceDisagreement]


@result
class RunComparison(Difference):
    """Where `pairing` is `shared`, everything but `whole` is about the shared examples.

    Where groups are compared, `group` names this one, and `run` is its newest member.
    """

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
    pairing: PairingKind = "full"
    whole: Whole = Whole(None, None, None)
    # The number of independent units, where those are clusters of examples.
    clusters: int | None = None
    within_margin: WithinMargin | None = None
    examples_needed: int | None = None
    improved: int | None = None
    worsened: int | None = None
    group: str | None = None
    # Where either run has pending examples.
    disagreement: Disagreement | None = None
    # For each tag or fact of provenance that differs, the baseline's value and the run's.
    differences: Record = field(default_factory=Record)

    @property
    def differs_in(self) -> str:
        return in_words(self.differences)

    @property
    def is_unlabelled(self) -> bool:
        """Whether the disagreement is all that is known."""
        return self.disagreement is not None and self.whole == Whole(None, None, None) and not self.resamples


@result
class Comparison(Result):
    metric: str
    baseline: Run
    comparisons: Rows[RunComparison]
    always_wrong: int | None
    suspects: Rows[Example]
    notes: tuple[Note, ...]
    names: Record = field(repr=False)
    pairs: Rows[Pair] = Rows()
    # Where groups are compared, those groups, the baseline's first.
    groups: Rows[Group] = Rows()
    margin: float | None = None
    detect: float | None = None

    def to_rows(self) -> list[dict[str, Any]]:
        """A row for each run against the baseline, or for each pair where all were asked for."""
        if self.pairs:
            return [
                {"baseline": pair.baseline, "run": pair.run, "metric": self.metric} | vars(pair) for pair in self.pairs
            ]
        keys = ("paired baseline_value value delta low high p_value p_adjusted verdict fixed broken pairing").split()  # noqa: SIM905
        keys += ["within_margin"] * (self.margin is not None) + ["examples_needed"] * (self.detect is not None)
        has_pending = any(item.disagreement for item in self.comparisons)
        return [
            {"baseline": self.names[str(self.baseline.id)], "run": self.names[str(item.run.id)], "metric": self.metric}
            | {key: getattr(item, key) for key in keys}
            | ({"changed": item.disagreement and item.disagreement.changed} if has_pending else {})
            for item in self.comparisons
        ]


@result
class ScoredRun(Run):
    """`value` is that of the metric that the runs are sorted by, over the truth's classes."""

    metrics: Record
    value: float | None = None
