"""Commands that watch a series."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import RunArgument, command
from evalstore.options.monitor import AcceptOptions, BatchOptions, CheckOptions, HistoryOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(
    CheckOptions,
    "check prod --baseline prod~1",
    "check prod --baseline last-pass --min 'recall[fraud]=0.8' --junit gate.xml",
)
def check(store: "Store", run: RunArgument, **options: Any) -> Result:
    """Fail, with exit code 1, if a run has regressed or breaks a limit."""
    return store.check(run, **options)


@command(AcceptOptions, "accept prod --note 'the new fraud rules cost some recall'")
def accept(store: "Store", run: RunArgument, **options: Any) -> Result:
    """Take a run as the new normal, although it is worse than its baseline."""
    return store.accept(run, **options)


@command(
    HistoryOptions,
    "history --name prod -o history.html",
    "history --experiment tickets --metric 'recall[fraud]' --since 90d",
    shortens=True,
)
def history(store: "Store", **options: Any) -> Result:
    """Show each series over time, and when it got worse."""
    return store.history(**options)


@command(BatchOptions, "batch nightly.toml", "batch nightly.toml --dry-run", shortens=True)
def batch(
    store: "Store",
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML file of jobs.", readable=False)],
    **options: Any,
) -> Result:
    """Ingest new files, check them and rebuild a site.

    Exits 2 if a file failed, and otherwise 1 if any series is failing.
    """
    return store.batch(config, **options)
