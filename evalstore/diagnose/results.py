"""Listed examples, weak slices and suspect labels."""

from dataclasses import field, fields
from typing import Any

from evalstore.interface.results import Record, Result, Rows, result
from evalstore.interface.runs import Run
from evalstore.stats.results import Verdict
from evalstore.text.notes import Note


@result
class ListedExample(Result):
    """`value` is the metric on this example alone, and `count` the number of examples that the row stands for.

    A pending example has no `truth`, and is neither `right` nor wrong.
    """

    id: str
    truth: str | None
    prediction: str | None
    baseline_prediction: str | None
    columns: Record = field()  # type: ignore[assignment]
    right: bool | None
    change: str | None
    value: float | None
    baseline_value: float | None
    confidence: float | None
    count: int


@result
class Examples(Result):
    """`total` counts all that match, of which `examples` holds the most telling."""

    run: Run
    baseline: Run | None
    metric: str
    total: int
    examples: Rows[ListedExample]
    path: str | None
    notes: tuple[Note, ...]
    only: str | None = field(repr=False)
    # Whether `value` says more than `right` does.
    graded: bool = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        return self.examples.to_rows()

    def columns(self) -> list[str]:
        return super().columns() or [it.name for it in fields(ListedExample) if it.name != "columns"]


@result
class SliceFinding(Result):
    """A slice's value against that of all other examples.

    Without a baseline, the interval is that of `value`, and the verdict is against `rest`. With one, both are about
    `delta`, as in a comparison. `command` lists the examples.
    """

    where: Record
    examples: int
    value: float | None
    rest: float | None
    low: float | None
    high: float | None
    p_adjusted: float | None
    verdict: Verdict
    baseline_value: float | None = None
    delta: float | None = None
    rest_delta: float | None = None
    command: str | None = None
    # The rest's value if it held the classes in the slice's shares. Where there is one, the verdict is against it.
    rest_at_same_mix: float | None = None

    @property
    def like_rest(self) -> float | None:
        """The value that the slice was judged against."""
        return self.rest if self.rest_at_same_mix is None else self.rest_at_same_mix

    @property
    def name(self) -> str:
        return " and ".join(f"{column} = {value or '(empty)'}" for column, value in self.where.items())


@result
class Slices(Result):
    """After a search, `searched` names the columns, and `candidates` counts the slices that were tried."""

    run: Run
    baseline: Run | None
    metric: str
    value: float | None
    baseline_value: float | None
    slices: Rows[SliceFinding]
    searched: tuple[str, ...]
    candidates: int | None
    notes: tuple[Note, ...]
    title: str = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        flat = Rows(Record(vars(it) | {"where": it.name}) for it in self.slices)
        return flat.to_rows()

    def columns(self) -> list[str]:
        return [it.name for it in fields(SliceFinding)]


@result
class Suspect(Result):
    """`score`, from 0 to 1, is how much more the runs back `suggested` than `truth`."""

    id: str
    truth: str
    suggested: str
    score: float
    columns: Record = field()  # type: ignore[assignment]


@result
class Suspects(Result):
    """`evidence` is `scores`, or `agreement` where no run has any."""

    runs: Rows[Run]
    evidence: str
    total: int
    suspects: Rows[Suspect]
    path: str | None
    notes: tuple[Note, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        return self.suspects.to_rows()

    def columns(self) -> list[str]:
        return super().columns() or [it.name for it in fields(Suspect) if it.name != "columns"]


@result
class LabelSample(Result):
    """`size` of the `pending` examples, chosen to narrow the interval of a run's `metric`, or of a gap in it.

    `expected_width` is a forecast of that interval's width once they are labelled. Both are None for a random sample.
    """

    runs: Rows[Run]
    metric: str | None
    size: int
    pending: int
    expected_width: float | None
    path: str
    notes: tuple[Note, ...]
