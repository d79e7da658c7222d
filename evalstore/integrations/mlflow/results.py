"""What was exchanged with MLflow."""

from typing import Any

from evalstore.interface.results import Result, Rows, result
from evalstore.text.notes import Note


@result
class MlflowRun(Result):
    """`action` is created or updated for an export, and ingested, unchanged, no artifact or failed for an import."""

    id: int | None
    name: str
    action: str
    mlflow_experiment: str
    mlflow_run_id: str


@result
class MlflowTransfer(Result):
    tracking_uri: str
    runs: Rows[MlflowRun]
    errors: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()

    def to_rows(self) -> list[dict[str, Any]]:
        return self.runs.to_rows()
