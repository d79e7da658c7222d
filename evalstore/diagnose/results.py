"""Listed examples, weak slices and suspect labels."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any, NamedTuple

from evalstore.interface.results import Record, Result, Rows, plain, result
from evalstore.interface.runs import Piece, Run, Truth
from evalstore.stats.results import Verdict
from evalstore.testsets.results import Labelling
from evalstore.text.notes import Note


class ShownExample(NamedTuple):
    """One run's answer to one example, as a page draws it. `prediction` is None where it gave none."""

    id: str
    # Empty while the example is pending.
    truth: tuple[Piece, ...]
    prediction: tuple[Piece, ...] | None
    # Such as its score, or the metric's value on this example.
    remark: str
    columns: Mapping[str, str]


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
    # The baseline's answer, if there is one, and then the run's.
    shown: tuple[ShownExample, ...] = field(repr=False)


@result
class Examples(Result):
    """`total` counts all that match, of which `examples` holds the most telling. `weight` is their summed weight."""

    run: Run
    baseline: Run | None
    metric: str
    total: int
    weight: float | None
    examples: Rows[ListedExample]
    path: str | None
    notes: tuple[Note, ...]
    only: str | None = field(repr=False)
    # Whether `value` says more than `right` does.
    graded: bool = field(repr=False)
    # The slice and kept columns that `where` takes.
    column_names: tuple[str, ...] = field(repr=False)
    searchable: bool = field(repr=False)
    # The rows that match, which are fewer than `total` where one stands for several examples.
    listed: int = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        return self.examples.to_rows()

    def columns(self) -> list[str]:
        return super().columns() or [it.name for it in fields(ListedExample) if it.repr and it.name != "columns"]


@result
class RunAnswer(Result):
    """`changed` says that the series' run before this one answered otherwise."""

    run: Run
    prediction: str | None
    right: bool | None
    confidence: float | None
    changed: bool
    shown: ShownExample = field(repr=False)


@result
class ExampleHistory(Result):
    """Everything that was said of one example, newest first. `answers` holds some of the `runs` that have it."""

    id: str
    task: str
    test_set: Truth | None
    truth: str | None
    columns: Record = field()  # type: ignore[assignment]
    labels: Rows[Labelling]
    runs: int
    answers: Rows[RunAnswer]
    notes: tuple[Note, ...]
    marked: tuple[Piece, ...] = field(repr=False)

    def to_rows(self) -> list[dict[str, Any]]:
        said: list[Any] = [(it.kind, it.by, it.at, it.label) for it in self.labels]
        said += [("run", f"{it.run.name} @{it.run.id}", it.run.evaluated_at, it.prediction) for it in self.answers]
        return [dict(zip(("kind", "by", "at", "label"), plain(row), strict=True)) for row in said]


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
    # `suggested` as the task stores a truth.
    proposal: str = field(repr=False)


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
        return super().columns() or [it.name for it in fields(Suspect) if it.repr and it.name != "columns"]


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
