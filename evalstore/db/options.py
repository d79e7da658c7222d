"""The options of `tag` and `delete`."""

from dataclasses import dataclass

from evalstore.interface.options import option
from evalstore.interface.shared import NamesRuns
from evalstore.interface.values import SWITCH, TEXTS


@dataclass(frozen=True)
class TagOptions(NamesRuns):
    command = "tag"

    remove: tuple[str, ...] = option(TEXTS, "KEY", "A tag to remove. Repeat for more.", ())


@dataclass(frozen=True)
class DeleteOptions(NamesRuns):
    command = "delete"

    dry_run: bool = option(SWITCH, "", "Say which runs are meant, and delete none.", False)
