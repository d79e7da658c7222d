"""The options of `mlflow-export` and `mlflow-import`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from evalstore.columns.options import IngestOptions
from evalstore.errors import EvalstoreError
from evalstore.interface.options import Option, Options, option
from evalstore.interface.values import SWITCH, TEXT
from evalstore.text.flags import flag


@dataclass(frozen=True)
class Tracking(Options):
    tracking_uri: str | None = option(TEXT, "URI", "The MLflow server. Default: $MLFLOW_TRACKING_URI.")


@dataclass(frozen=True)
class MlflowExportOptions(Tracking):
    command = "mlflow-export"

    experiment: str | None = option(TEXT, "E", "Only the runs of this experiment.")
    to_experiment: str | None = option(TEXT, "NAME", "The experiment in MLflow. Default: each run's own.")
    no_report: bool = option(SWITCH, "", "Leave out each run's report, which quotes examples.", False)


@dataclass(frozen=True)
class MlflowImportOptions(Tracking):
    command = "mlflow-import"

    artifact: str = option(TEXT, "PATH", "The predictions that each run logged, such as predictions.csv.", "")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        of_ingest = {name: it for name, it in IngestOptions.declared().items() if name != "spark"}
        helps = {
            "name": "One name for all the runs. Default: each one's name in MLflow.",
            "experiment": "The experiment that they belong to here. Default: the one in MLflow.",
            "at": "When they were evaluated, in ISO 8601. Default: when each started.",
        }
        of_ingest |= {name: replace(of_ingest[name], help=text, default=None) for name, text in helps.items()}
        return super().declared() | of_ingest

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The command's own options, and those of `ingest` as they were given."""
        theirs = cls.declared().keys() & IngestOptions.declared()
        of_ingest = {key: value for key, value in given.items() if key in theirs and value is not None}
        return cls.parse({key: value for key, value in given.items() if key not in theirs}), of_ingest

    def check(self) -> None:
        if not self.artifact.strip("/ "):
            raise EvalstoreError(f"Give {flag('--artifact')}, the path under which each run logged its predictions.")
