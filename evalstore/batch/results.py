"""What a batch did, and where its series stand."""

from typing import Any, Literal

from evalstore.interface.results import Result, Rows, plain, result
from evalstore.monitor.results import Status, Verdict
from evalstore.text.notes import Note


@result
class BatchFile(Result):
    path: str
    experiment: str
    name: str
    action: Literal["ingested", "unchanged", "failed", "to ingest"]
    run_id: int | None = None
    error: str | None = None
    # The run that this one supersedes, since its file or its truth file was rewritten.
    replaces: int | None = None


@result
class BatchSeries(Result):
    experiment: str
    name: str
    run_id: int
    passed: bool | None
    reason: str
    status: Status
    # That of the newest run's check, if it has one.
    verdict: Verdict | None


@result
class Batch(Result):
    passed: bool
    files: Rows[BatchFile]
    series: Rows[BatchSeries]
    errors: tuple[str, ...]
    site: str | None
    notes: tuple[Note, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        return [plain(file) for file in self.files]
