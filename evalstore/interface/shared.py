"""Options that several commands have."""

from dataclasses import dataclass
from typing import Any

from evalstore.interface.options import Options, option
from evalstore.interface.values import PATH, SINCE, SOURCE, TEXT, integer, number

RESAMPLES = 2000


def spark() -> Any:
    return option(TEXT, "URL", "Pair runs that were counted on Spark, by joining their source files there.")


def metric() -> Any:
    return option(TEXT, "M", "Such as macro_f1, accuracy or recall[fraud]. Default: the task's.")


def beta(default: float | None = None) -> Any:
    return option(number(1e-6, 1e6), "B", "The beta of fbeta: how many times as important recall is.", default)


def threshold() -> Any:
    return option(number(), "T", "Rescore the stored scores at this threshold.")


def costs() -> Any:
    """In Python also a data frame, or a dict of `(truth, prediction): cost`."""
    return option(SOURCE, "FILE", "A table of truth, prediction and cost, for expected_cost.")


def since() -> Any:
    return option(SINCE, "TIME", "Only runs evaluated since a date, or within a span such as 30d.")


def output(help: str) -> Any:
    return option(PATH, "FILE", help, flags="-o --output")


@dataclass(frozen=True)
class NamesRuns(Options):
    experiment: str | None = option(TEXT, "E", "The experiment, where a name is used in several.")


@dataclass(frozen=True)
class AgainstTruth(Options):
    truth_version: int | None = option(integer(1), "N", "Score against this version of the test set, not the newest.")
    rater: str | None = option(TEXT, "NAME", "Score against the labels of this rater or judge alone.")

    @property
    def truth_flags(self) -> tuple[str, ...]:
        """What another command needs to score against the same truth."""
        version = ("--truth-version", str(self.truth_version)) if self.truth_version else ()
        return version + (("--rater", self.rater) if self.rater is not None else ())


@dataclass(frozen=True)
class Resampling(Options):
    resamples: int = option(integer(100, 1_000_000), "N", "How many random draws to make. Default: 2000.", RESAMPLES)
    seed: int = option(integer(0, 2**53), "S", "The seed of the draws. Default: 0.", 0)
