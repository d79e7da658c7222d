"""The options of `truth`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from evalstore.columns.options import IngestOptions
from evalstore.errors import EvalstoreError
from evalstore.interface.options import Option, Options, option
from evalstore.interface.values import RUN, SWITCH, TEXT, RunRef
from evalstore.text.flags import flag

# The options of `ingest` that say how a truth is read.
READING = (
    *("task", "skip_unlabelled", "encoding", "sheet", "records", "columns", "query", "id", "truth", "weight", "count"),
    *("slice", "keep", "cluster", "item", "positive", "classes", "map", "ignore_label", "separator", "insist"),
)


@dataclass(frozen=True)
class TruthOptions(Options):
    command = "truth"

    replace: bool = option(SWITCH, "", "Retire the examples that the file lacks.", False)
    note: str | None = option(TEXT, "TEXT", "Why this version was made.")
    adopt: RunRef | None = option(RUN, "RUN", "Create the test set from the truth that a stored run brought.")
    experiment: str | None = option(TEXT, "E", "The experiment of that run, where its name is used in several.")
    delete: bool = option(SWITCH, "", "Remove the test set and all its versions, if no run uses it.", False)

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {**super().declared(), **{name: IngestOptions.declared()[name] for name in READING}}

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The command's own options, and those for reading the file as they were given."""
        reading = {key: value for key, value in given.items() if key in READING and value is not None}
        return cls.parse({key: value for key, value in given.items() if key not in READING}), reading

    def check(self) -> None:
        if self.adopt is not None and (self.delete or self.replace):
            raise EvalstoreError(
                f"{flag('--adopt')} creates a test set, so it goes with neither {flag('--delete')} nor "
                f"{flag('--replace')}."
            )
