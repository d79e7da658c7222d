"""The options of `runs` and `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from evalstore.options import shared
from evalstore.options.base import Options, option
from evalstore.options.shared import NamesRuns, Resampling
from evalstore.options.values import (
    PAIRS,
    PATH,
    TEXT,
)


@dataclass(frozen=True)
class Grouping(Options):
    group_by: str | None = option(TEXT, "TAG", "The mean and spread over runs that share this tag's value, or `name`.")


@dataclass(frozen=True)
class RunsOptions(Options):
    command = "runs"

    experiment: str | None = option(TEXT, "E", "Only this experiment's runs.")
    tag: Mapping[str, str] = option(PAIRS, "KEY=VALUE", "Only runs with this tag. Repeat for more.", {})
    since: datetime | None = shared.since()
    sort: str | None = option(TEXT, "METRIC", "Best first by this metric. Default: oldest first.")


@dataclass(frozen=True)
class GroupsOptions(Grouping, RunsOptions):
    """`runs` with the options that turn its result into groups."""


@dataclass(frozen=True)
class CompareOptions(Resampling, NamesRuns):
    command = "compare"

    metric: str | None = shared.metric()
    beta: float | None = shared.beta()
    export: Path | None = option(
        PATH, "FILE", "Write every fixed, broken and always wrong example, as .csv or .parquet."
    )
