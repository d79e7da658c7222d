"""What the store records of one series, from which its status is decided."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from evalstore.interface.runs import Run
from evalstore.monitor.deliveries import Deadlines, RecordedOutage
from evalstore.monitor.log import Log, Outcome
from evalstore.monitor.results import DataChange, Drift, Health, Reason, Status, UnreadableFile
from evalstore.monitor.shifts import Shifts


def awaits_truth(run: Run) -> bool:
    return bool(run.pending or run.judge or not run.examples)


@dataclass(frozen=True)
class Evidence:
    """Runs are oldest first, and a place counts those in `decided`."""

    metric: str
    higher_is_better: bool
    runs: Sequence[Run]
    # By run id, as are the changes of test set and the drifts.
    values: Mapping[int, float | None]
    log: Log
    shifts: Shifts
    data_changes: Mapping[int, DataChange]
    drifts: Mapping[int, Drift]
    unreadable: Sequence[UnreadableFile]
    outages: Sequence[RecordedOutage]
    deadlines: Deadlines
    now: datetime

    @cached_property
    def decided(self) -> list[Run]:
        return [run for run in self.runs if self.log.is_decided(run)]

    @cached_property
    def waiting(self) -> list[Run]:
        """The runs after the last decided one that have no truth, or too little."""
        since = itertools.takewhile(lambda run: not self.log.is_decided(run), reversed(self.runs))
        return [run for run in since if not self.log.volumes[run.id].is_sliver][::-1]

    @property
    def newest(self) -> Run | None:
        return next(reversed(self.runs), None)

    def value(self, place: int) -> float | None:
        return self.values[self.decided[place].id]

    def data_change(self, place: int) -> DataChange | None:
        return self.data_changes.get(self.decided[place].id)

    @property
    def last(self) -> int:
        return len(self.decided) - 1

    def outcome(self, place: int) -> Outcome | None:
        return self.log.outcomes.get(self.decided[place].id)

    def place_of(self, run_id: int | None) -> int | None:
        return next((place for place in range(self.last, -1, -1) if self.decided[place].id == run_id), None)

    def status(
        self, health: Health, reason: Reason | None, since: int | None, good: int | None, *sentences: str
    ) -> Status:
        (began, since_value), (last_good, good_value), (newest, value) = (
            (None, None) if place is None or place < 0 else (self.decided[place], self.value(place))
            for place in (since, good, self.last)
        )
        summary, time = " ".join(filter(None, sentences)), began.evaluated_at if began else None
        return Status(
            health=health,
            since=began,
            last_good=last_good,
            summary=summary,
            reason=reason,
            since_time=time,
            metric=self.metric,
            value=value,
            since_value=since_value,
            last_good_value=good_value,
            newest_decided=newest,
            waiting_runs=sum(map(awaits_truth, self.waiting)),
            waiting_examples=sum(run.pending for run in self.waiting),
            retired=self.deadlines.retired,
        )
