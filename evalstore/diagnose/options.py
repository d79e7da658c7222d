"""The options of `examples`, `example`, `slices`, `suspects` and `sample`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.interface import shared, values
from evalstore.interface.options import ValueType, option
from evalstore.interface.shared import AgainstTruth, NamesRuns, Resampling
from evalstore.interface.values import RUN, SWITCH, TEXT, RunRef
from evalstore.text.flags import flag

SHOWN = 20
OUTCOMES = ("wrong", "right", "pending")
CHANGES = ("changed", "fixed", "broken", "improved", "worsened")


def _conditions(value: values.Pairs, named_by: str) -> tuple[tuple[str, str], ...]:
    """In a mapping, None is the empty value, and a list stands for any of its values."""
    if not hasattr(value, "items"):
        return tuple(values.pairs(value, named_by))
    return tuple((str(key), text) for key, item in value.items() for text in values.texts(item) or ("",))


_CONDITIONS = ValueType("Pairs", list[str], _conditions)


@dataclass(frozen=True)
class ExamplesOptions(AgainstTruth, NamesRuns):
    command = "examples"

    baseline: RunRef | None = option(RUN, "RUN", "Show this run's predictions too, and what changed from them.")
    metric: str | None = shared.metric()
    beta: float | None = shared.beta()
    costs: Any = shared.costs()
    only: str | None = option(
        values.choice({name: name for name in OUTCOMES + CHANGES}),
        "OUTCOME",
        "wrong, right or pending; with a baseline also changed, fixed, broken, improved or worsened.",
    )
    where: tuple[tuple[str, str], ...] = option(
        _CONDITIONS, "COL=VALUE", "truth, prediction, id, or a slice or kept column. Repeat for more.", ()
    )
    label: str | None = option(TEXT, "LABEL", "Count only the mistakes in this class, for --only and --mistake.")
    mistake: str | None = option(
        TEXT, "KIND", "Only examples with a false-negative or false-positive. For spans also missed, spurious..."
    )
    search: str | None = option(TEXT, "TEXT", "Only examples whose kept text holds this, in any case.")
    threshold: float | None = shared.threshold()
    limit: int = option(values.integer(0), "N", f"How many to show. Default: {SHOWN}.", SHOWN)
    offset: int = option(values.integer(0), "N", "How many to pass over first.", 0)
    output: Path | None = shared.output("Write every example that matches, as .csv or .parquet.")

    def check(self) -> None:
        if self.only in CHANGES and self.baseline is None:
            raise EvalstoreError(
                f"{flag('--only', self.only)} needs a {flag('--baseline')}, the run that an example changed from."
            )
        if self.label is not None and self.mistake is None and self.only in (None, "pending", "changed"):
            raise EvalstoreError(
                f"{flag('--label')} says which class counts for {flag('--only', 'wrong')} and the like. For the "
                f"examples that have a class, give {flag('--where', 'truth=LABEL')}."
            )


@dataclass(frozen=True)
class ExampleOptions(NamesRuns):
    command = "example"

    run: RunRef | None = option(RUN, "RUN", "A run that has the example.")
    test_set: str | None = option(TEXT, "NAME", "Or the test set that has it.")
    limit: int = option(values.integer(0), "N", f"How many runs' answers to show. Default: {SHOWN}.", SHOWN)
    offset: int = option(values.integer(0), "N", "How many of the newest runs to pass over first.", 0)

    def check(self) -> None:
        if (self.run is None) == (self.test_set is None):
            raise EvalstoreError(f"Say where the example is, with either {flag('--run')} or {flag('--test-set')}.")


@dataclass(frozen=True)
class SlicesOptions(AgainstTruth, Resampling, NamesRuns):
    command = "slices"

    baseline: RunRef | None = option(RUN, "RUN", "Look for losses against this run.")
    metric: str | None = shared.metric()
    beta: float | None = shared.beta()
    costs: Any = shared.costs()
    discover: bool = option(SWITCH, "", "Search slice and kept columns, and crossings of two, for weak spots.", False)
    limit: int | None = option(
        values.integer(0), "N", "How many to give. Default: every declared slice, or 5 findings."
    )


@dataclass(frozen=True)
class SuspectsOptions(AgainstTruth, NamesRuns):
    command = "suspects"

    limit: int = option(values.integer(0), "N", f"How many to show. Default: {SHOWN}.", SHOWN)
    output: Path | None = shared.output("Write every suspect for review, as .csv or .parquet.")


@dataclass(frozen=True)
class SampleOptions(NamesRuns):
    command = "sample"

    size: int = option(values.integer(1), "N", "How many examples to choose. Default: 100.", 100)
    metric: str | None = shared.metric()
    output: Path | None = shared.output("The review file to write, as .csv or .parquet.")
    seed: int = option(values.integer(0, 2**53), "S", "The seed of the draw. Default: 0.", 0)

    def check(self) -> None:
        if self.output is None:
            raise EvalstoreError(f"sample writes a file of examples to label. Name it with {self.flag('output')}.")
