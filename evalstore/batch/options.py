"""The options of `batch`."""

from dataclasses import dataclass

from evalstore.interface.options import Options, option
from evalstore.interface.values import SWITCH


@dataclass(frozen=True)
class BatchOptions(Options):
    command = "batch"

    dry_run: bool = option(SWITCH, "", "List the work, and do none of it.", False)
