"""The options of `push`, `pull`, `mlflow-export` and `mlflow-import`."""

from dataclasses import dataclass

from evalstore.interface.options import Options, option
from evalstore.interface.shared import AgainstTruth, NamesRuns
from evalstore.interface.values import SWITCH, TEXT


@dataclass(frozen=True)
class PushOptions(Options):
    command = "push"

    experiment: str | None = option(TEXT, "E", "Only the runs of this experiment, and their test sets.")
    dry_run: bool = option(SWITCH, "", "Say what would move, and move nothing.", False)


@dataclass(frozen=True)
class PullOptions(PushOptions):
    command = "pull"


@dataclass(frozen=True)
class ExportOptions(AgainstTruth, NamesRuns):
    command = "export"
