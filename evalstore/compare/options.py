"""The options of `runs` and `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.interface import shared, values
from evalstore.interface.options import Options, ValueType, option
from evalstore.interface.shared import AgainstTruth, NamesRuns, Resampling
from evalstore.interface.values import PAIRS, PATH, SWITCH, TEXT, TEXTS
from evalstore.text.flags import flag


def _tags(value: object, named_by: str) -> tuple[str, ...]:
    return values.texts(tag.strip() for text in values.texts(value) for tag in text.split(",") if tag.strip())


@dataclass(frozen=True)
class Grouping(Options):
    group_by: tuple[str, ...] = option(
        ValueType("Texts", list[str], _tags),
        "TAG[,TAG]",
        "Take the runs that share these tags' values, or a `name`, as seeds of one group.",
        (),
    )
    fold: str | None = option(TEXT, "TAG", "With --group-by: the tag that names each run's cross-validation fold.")

    def check(self) -> None:
        super().check()
        if self.fold is not None and not self.group_by:
            raise EvalstoreError(
                f"{flag('--fold')} needs groups to compare across the folds. Give {flag('--group-by')}, as in "
                f"{flag('--group-by', 'model')}."
            )
        if self.fold in self.group_by:
            raise EvalstoreError(
                f"{flag('--fold')} can't be one of the {flag('--group-by')} tags, since each group would have one fold."
            )


@dataclass(frozen=True)
class RunsOptions(AgainstTruth):
    command = "runs"

    experiment: str | None = option(TEXT, "E", "Only this experiment's runs.")
    tag: Mapping[str, str] = option(PAIRS, "KEY=VALUE", "Only runs with this tag. Repeat for more.", {})
    since: datetime | None = shared.since()
    where: tuple[str, ...] = option(
        TEXTS, "CONDITION", "On a metric, a tag or `name`, as in 'macro_f1>0.8' or 'name~bert'. Repeat for more.", ()
    )
    metric: tuple[str, ...] = option(TEXTS, "M", "Show this metric first. Repeat for more.", ())
    sort: str | None = option(TEXT, "METRIC|TAG", "Best first by a metric, or in a tag's order. Default: oldest first.")
    reverse: bool = option(SWITCH, "", "List them in the opposite order.", False)
    costs: Any = shared.costs()


@dataclass(frozen=True)
class GroupsOptions(Grouping, RunsOptions):
    """`runs` with the options that turn its result into groups."""


@dataclass(frozen=True)
class CompareOptions(AgainstTruth, Resampling, Grouping, NamesRuns):
    command = "compare"

    metric: str | None = shared.metric()
    beta: float | None = shared.beta()
    costs: Any = shared.costs()
    margin: float | None = option(values.number(0), "V", "Say whether each run is shown to be at most this much worse.")
    detect: float | None = option(values.number(1e-12), "V", "Say how many examples would show a gap of this size.")
    all_pairs: bool = option(SWITCH, "", "Test every two of the runs, corrected together.", False)
    spark: str | None = shared.spark()
    export: Path | None = option(
        PATH, "FILE", "Write every fixed, broken and always wrong example, as .csv or .parquet."
    )

    def check(self) -> None:
        super().check()
        if self.group_by and self.spark is not None:
            raise EvalstoreError(
                f"{flag('--spark')} pairs single runs. Leave out {flag('--group-by')}, or {flag('--spark')}."
            )
        if self.group_by and self.export is not None:
            raise EvalstoreError(
                f"{flag('--export')} lists the examples that differ between single runs. Leave out "
                f"{flag('--group-by')}."
            )
