"""The options of `tag`, `export` and `delete`."""

from dataclasses import dataclass

from evalstore.options.base import option
from evalstore.options.shared import NamesRuns, OnTruthVersion
from evalstore.options.values import (
    SWITCH,
    TEXTS,
)


@dataclass(frozen=True)
class TagOptions(NamesRuns):
    command = "tag"

    remove: tuple[str, ...] = option(TEXTS, "KEY", "A tag to remove. Repeat for more.", ())


@dataclass(frozen=True)
class ExportOptions(OnTruthVersion, NamesRuns):
    command = "export"


@dataclass(frozen=True)
class DeleteOptions(NamesRuns):
    command = "delete"

    dry_run: bool = option(SWITCH, "", "Say which runs are meant, and delete none.", False)
