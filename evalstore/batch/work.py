"""What the steps of one batch share: the store, and what has gone wrong so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from evalstore.batch.config import Config, Job
from evalstore.db.database import Database
from evalstore.monitor.deliveries import BatchError
from evalstore.text.notes import Note


@dataclass
class Work:
    config: Config
    database: Database
    errors: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    # The errors that belong to a series, which the store records so that its status shows them.
    failures: list[BatchError] = field(default_factory=list)

    def fail(self, job: Job, path: str, names: Sequence[str], time: datetime, message: str) -> None:
        if message not in self.errors:
            self.errors.append(message)
        self.failures += [BatchError(job.key, path, job.experiment, name, time, message) for name in names]
