"""The options of `truth`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evalstore.columns.options import IngestOptions
from evalstore.errors import EvalstoreError
from evalstore.interface import shared
from evalstore.interface.options import Option, Options, option
from evalstore.interface.values import RUN, SWITCH, TEXT, RunRef, integer
from evalstore.text.spelling import clean
from evalstore.text.wording import listing

# The options of `ingest` that say how a truth is read.
READING = (
    *("task", "skip_unlabelled", "encoding", "sheet", "records", "columns", "query", "id", "truth", "weight", "count"),
    *("slice", "keep", "cluster", "item", "positive", "classes", "map", "ignore_label", "separator", "insist"),
    "background",
)


@dataclass(frozen=True)
class TruthOptions(Options):
    command = "truth"

    replace: bool = option(SWITCH, "", "Retire the examples that the file lacks.", False)
    overwrite: bool = option(SWITCH, "", "Apply every row, even where that undoes a correction.", False)
    rater: str | None = option(TEXT, "NAME", "The labels are this person's, and are kept beside other raters'.")
    rater_from: str | None = option(
        TEXT, "COL", "The file has a row for each example and rater. This column names the rater."
    )
    judge: str | None = option(TEXT, "NAME", "The labels are this model's. They never override a person's.")
    note: str | None = option(TEXT, "TEXT", "Why this version was made.")
    adopt: RunRef | None = option(RUN, "RUN", "Create the test set from the truth that a stored run brought.")
    experiment: str | None = option(TEXT, "E", "The experiment of that run, where its name is used in several.")
    delete: bool = option(SWITCH, "", "Remove the test set and all its versions, if no run uses it.", False)
    purge: str | None = option(TEXT, "COL", "Remove a kept column's text from every version, for good.")
    changes: int | None = option(integer(1), "VERSION", "List the truths that this version changed, up to 1,000.")
    output: Path | None = shared.output("Write the disputed examples as a review file.")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {**super().declared(), **{name: IngestOptions.declared()[name] for name in READING}}

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The command's own options, and those for reading the file as they were given."""
        reading = {key: value for key, value in given.items() if key in READING and value is not None}
        return cls.parse({key: value for key, value in given.items() if key not in READING}), reading

    def check(self) -> None:
        for names in (("rater", "rater_from", "judge"), ("adopt", "delete", "purge", "changes", "output")):
            if len(given := [self.flag(name) for name in names if self.is_set(name)]) > 1:
                raise EvalstoreError(f"Give only one of {listing(given)}.")
        for name in ("rater", "judge"):
            if (value := getattr(self, name)) is not None and value != (clean(value) or None):
                raise EvalstoreError(f"{self.flag(name)} needs a name, with no spaces around it.")
