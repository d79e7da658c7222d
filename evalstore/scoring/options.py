"""The options of `metrics` and `thresholds`."""

from dataclasses import dataclass
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.interface import shared, values
from evalstore.interface.options import option
from evalstore.interface.shared import AgainstTruth, NamesRuns, Resampling
from evalstore.interface.values import LABEL, LABELS, RUN, SWITCH, TEXT, TEXTS, RunRef

_FILL = values.choice({"0": 0.0, "1": 1.0, "skip": None}, "Literal[0, 1, '0', '1', 'skip']", **{"0.0": "0", "1.0": "1"})


@dataclass(frozen=True)
class MetricsOptions(AgainstTruth, Resampling, NamesRuns):
    command = "metrics"

    beta: float | None = shared.beta()
    # None leaves an undefined value out.
    zero_division: float | None = option(
        _FILL, "0|1|skip", "What an undefined value counts as in averages. Default: 0.", 0.0
    )
    label: tuple[str, ...] = option(LABELS, "L", "Average over these classes only. Repeat for more.", ())
    by: tuple[str, ...] = option(TEXTS, "SLICE", "Break down by a slice column. Repeat for more.", ())
    k: tuple[int, ...] = option(
        values.integers(1), "K", "A ranking's cutoff, or the K of top-K accuracy. Repeat for more.", ()
    )
    threshold: float | None = shared.threshold()
    costs: Any = shared.costs()
    intervals: bool = option(SWITCH, "", "Add 95% intervals.", False)


@dataclass(frozen=True)
class ThresholdsOptions(AgainstTruth, NamesRuns):
    command = "thresholds"

    label: str | None = option(LABEL, "L", "The class. Default: the positive one.")
    beta: float = shared.beta(1.0)
    min_precision: float | None = option(values.number(0, 1), "P", "Find the most recall at this precision or more.")
    min_recall: float | None = option(values.number(0, 1), "R", "Find the most precision at this recall or more.")
    costs: Any = shared.costs()
    apply: RunRef | None = option(RUN, "RUN", "Store this other run again, cut at the chosen threshold.")
    name: str | None = option(TEXT, "NAME", "The name of that new run. Default: its own, and -cut.")

    def check(self) -> None:
        if self.name is not None and self.apply is None:
            raise EvalstoreError(f"{self.flag('name')} is for the run that {self.flag('apply')} stores.")
