"""Commands that share runs with other stores."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import command
from evalstore.options.exchange import PullOptions, PushOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store

_Runs = Annotated[list[str] | None, typer.Argument(metavar="[RUN...]", help="Default: every run.")]


@command(PushOptions, "push /shared/evals", "push s3://team/evals bert roberta", shortens=True)
def push(
    store: "Store",
    url: Annotated[str, typer.Argument(metavar="URL", help="A folder, or a URL such as s3://bucket/evals.")],
    runs: _Runs = None,
    **options: Any,
) -> Result:
    """Send runs and test sets to a shared folder or bucket."""
    return store.push(url, *(runs or ()), **options)


@command(PullOptions, "pull s3://team/evals --experiment tickets", "pull laptop.duckdb --dry-run", shortens=True)
def pull(
    store: "Store",
    url: Annotated[str, typer.Argument(metavar="URL|STORE", help="Where runs were pushed, or another store's file.")],
    **options: Any,
) -> Result:
    """Fetch the runs and test sets that this store lacks."""
    return store.pull(url, **options)
