"""How much a run has to go by, beside what its series usually has."""

import math
import statistics
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from evalstore.interface.runs import Run
from evalstore.monitor.results import Rule
from evalstore.tasks import TASKS
from evalstore.text.wording import plural

VOLUME_RULE = "enough examples"

# How many earlier runs give the usual numbers.
_USUAL = 15
# The share of the usual rows under which a run is a sliver.
SLIVER = 0.1
# The shares of the usual labels under which finding nothing shows nothing. The bar is higher while labels are to come,
# since waiting for them costs little, whereas a quiet day stays as small as it is.
_FEW_SO_FAR, _FEW = 0.5, 0.25
# Under this share, a test misses a drop more often than the series' tests usually do.
_SHORT = 0.9


@dataclass(frozen=True)
class Volume:
    """The usual numbers are 0 where no earlier run gives them, and for a run that was accepted."""

    run: Run
    usual_rows: int = 0
    usual_labels: int = 0
    # Whether it has only a judge's labels, in a series that people label.
    awaits_people: bool = False

    @property
    def rows(self) -> int:
        return self.run.examples + self.run.pending

    @property
    def is_sliver(self) -> bool:
        # A run that can't be scored has no count of its rows.
        return 0 < self.rows < SLIVER * self.usual_rows

    @property
    def is_few(self) -> bool:
        """Whether it has far fewer labelled examples than usual."""
        return self.run.examples < self._enough or self.is_sliver or self.awaits_people or bool(self.run.needs_labels)

    @property
    def is_short(self) -> bool:
        return self.run.examples < _SHORT * self.usual_labels or self.is_few

    @property
    def _enough(self) -> int:
        return math.ceil((_FEW_SO_FAR if self.run.pending else _FEW) * self.usual_labels)

    @property
    def labels_short(self) -> int:
        return max(math.ceil(_SHORT * self.usual_labels) - self.run.examples, 0)

    def rule(self) -> Rule | None:
        """What a check must say of the run's size, if anything."""
        unit, normal = TASKS[self.run.task].unit, "If this is the new normal, say so with `evalstore accept`."
        if self.is_sliver:
            reason = f"The run has {plural(self.rows, unit)}, where its series usually has {self.usual_rows:,}."
            return Rule(VOLUME_RULE, False, f"{reason} Its file may be cut short. {normal}", "incomplete")
        if self.awaits_people:
            reason = "The run is only model-labelled, and people label its series. Their labels would settle it."
            return Rule(VOLUME_RULE, False, reason, "undecided")
        if self.run.needs_labels:
            return Rule(VOLUME_RULE, False, self.run.needs_labels, "undecided")
        if not (self.is_few and self.run.examples):
            return None
        needed = self._enough - self.run.examples
        needed = min(needed, self.run.pending) or needed
        reason = (
            f"The run has {plural(self.run.examples, f'labelled {unit}')}, where its series usually has "
            f"{self.usual_labels:,}, so a drop could go unseen. {plural(needed, 'more label')} would settle it."
        )
        return Rule(VOLUME_RULE, False, reason if self.run.pending else f"{reason} {normal}", "undecided", None, needed)


def volumes(series: Sequence[Run], accepted: Container[int]) -> dict[int, Volume]:
    """By run id. A run with far too little has no say in what is usual, however many such runs come.

    Accepting one makes its size the usual one.
    """
    found, rows, labels = {}, list[int](), list[int]()
    has_people = any(run.examples and not run.judge for run in series)
    for run in series:
        usual_rows, usual_labels = (statistics.median_high(sizes[-_USUAL:] or [0]) for sizes in (rows, labels))
        volume = Volume(run, usual_rows, usual_labels)
        if run.id in accepted:
            rows, labels = [] if volume.is_sliver else rows, [] if volume.is_few else labels
            volume = Volume(run)
        found[run.id] = volume = replace(volume, awaits_people=has_people and bool(run.judge))
        rows += [volume.rows] if volume.rows and not volume.is_sliver else []
        labels += [run.examples] if run.examples and not volume.is_few else []
    return found
