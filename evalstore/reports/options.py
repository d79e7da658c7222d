"""The options of `report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalstore.compare.options import Grouping
from evalstore.interface import shared
from evalstore.interface.options import option
from evalstore.interface.shared import AgainstTruth, NamesRuns, Resampling
from evalstore.interface.values import RUN, RunRef, integer, number


@dataclass(frozen=True)
class ReportOptions(AgainstTruth, Resampling, Grouping, NamesRuns):
    command = "report"

    baseline: RunRef | None = option(RUN, "RUN", "The run that differences are from. Default: the first.")
    metric: str | None = shared.metric()
    beta: float | None = shared.beta()
    costs: Any = shared.costs()
    margin: float | None = option(number(0), "V", "A run that is at most this much worse is as good. Default: 0.01.")
    examples: int | None = option(
        integer(0, 1000),
        "N",
        "Examples in the page for each class, confusion and slice. 0 leaves out all their text. Default: up to 5.",
    )
    output: Path | None = shared.output("The HTML page to write, or Markdown for .md and a LaTeX table for .tex.")
