"""The options of `check`, `history` and `batch`."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.interface import shared, values
from evalstore.interface.options import Options, option
from evalstore.interface.results import plain
from evalstore.interface.shared import AgainstTruth, NamesRuns
from evalstore.interface.values import PATH, RUN, TEXT, TEXTS, RunRef
from evalstore.text.flags import flag

Limits = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class GateRules(Options):
    """What a run is checked for. These are also the keys of a batch job's check."""

    command = "check"

    baseline: RunRef | None = option(
        RUN, "RUN|last-pass", "Fail if the metric, a class or a slice is significantly worse."
    )
    metric: str | None = shared.metric()
    alpha: float = option(
        values.number(), "A", "The chance of a false alarm, over all tests together. Default: 0.01.", 0.01
    )
    tolerance: float = option(values.number(0), "V", "Let a significant drop pass if it is no larger than this.", 0.0)
    margin: float | None = option(
        values.number(0), "V", "Fail unless the metric is shown to be at most this much worse than the baseline's."
    )
    min: Limits = option(values.limits(), "M=V", "Fail if a metric is under a value. Repeat for more.", ())
    max: Limits = option(values.limits(), "M=V", "Fail if a metric is over a value.", ())
    max_drop: Limits = option(
        values.limits(0), "M=V", "Fail if a metric is worse than the baseline's by more than this.", ()
    )
    by: tuple[str, ...] = option(
        TEXTS, "SLICE", "Hold the limits in each slice of this column too, unless it is small. Repeat for more.", ()
    )
    costs: Any = shared.costs()

    @property
    def limits(self) -> list[tuple[str, str, float]]:
        """Each is the option, a metric's name and a number."""
        given = {"min": self.min, "max": self.max, "max-drop": self.max_drop}
        return [(named_by, name, bound) for named_by, bounds in given.items() for name, bound in bounds]

    def check(self) -> None:
        if self.baseline is None and not self.limits:
            raise EvalstoreError(
                f"There is nothing to check. Give {flag('--baseline')}, or a limit such as "
                f"{flag('--min', 'macro_f1=0.8')}."
            )
        if self.by and not self.limits:
            raise EvalstoreError(
                f"{flag('--by')} needs a limit, such as {flag('--min', 'recall=0.8')}. A baseline is tested in every "
                "slice without it."
            )
        if self.baseline is None and self.max_drop:
            raise EvalstoreError(f"{flag('--max-drop')} needs a run to drop from. Give {flag('--baseline')}.")
        if self.baseline is None and self.margin is not None:
            raise EvalstoreError(f"{flag('--margin')} needs a run to measure from. Give {flag('--baseline')}.")
        if self.margin is not None and self.tolerance:
            raise EvalstoreError(
                f"{flag('--margin')} is also the tolerance of the other tests. Give it or {flag('--tolerance')}, not "
                "both."
            )
        if not 0 < self.alpha < 1:
            raise EvalstoreError(f"{flag('--alpha')} must be between 0 and 1, not {self.alpha:g}.")

    def recorded(self) -> str:
        """As the store's log of checks keeps them."""
        settings = {name: getattr(self, name) for name in ("baseline", "metric", "alpha", "tolerance", "limits")}
        # Left out where unused, so that checks recorded without it still count as the same settings.
        settings |= {} if self.margin is None else {"margin": self.margin}
        settings |= {"by": self.by} if self.by else {}
        if self.costs is not None:
            # By content, so that a batch checks again when the table changes.
            is_file = isinstance(self.costs, str | Path) and Path(self.costs).is_file()
            content = Path(self.costs).read_bytes() if is_file else repr(self.costs).encode()
            settings["costs"] = hashlib.sha256(content).hexdigest()
        return json.dumps(plain(settings), sort_keys=True)


@dataclass(frozen=True)
class CheckOptions(GateRules, NamesRuns):
    junit: Path | None = option(PATH, "FILE", "Write the outcome as JUnit XML.")
    markdown: Path | None = option(PATH, "FILE", "Write the outcome as Markdown.")
    spark: str | None = shared.spark()


@dataclass(frozen=True)
class AcceptOptions(NamesRuns):
    command = "accept"

    note: str = option(TEXT, "TEXT", "Why this is the new normal. History shows it. Required.", "")

    def check(self) -> None:
        if not self.note.strip():
            raise EvalstoreError(f"Say why with {flag('--note')}, so that whoever reads the history later can tell.")


@dataclass(frozen=True)
class HistoryOptions(AgainstTruth):
    command = "history"

    experiment: str | None = option(TEXT, "E", "Only this experiment's series.")
    name: tuple[str, ...] = option(TEXTS, "N", "Only this series. Repeat for more.", ())
    metric: str | None = shared.metric()
    costs: Any = shared.costs()
    since: datetime | None = shared.since()
    output: Path | None = shared.output("The HTML page to write, or Markdown for .md.")
