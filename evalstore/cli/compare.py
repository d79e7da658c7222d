"""Commands that set runs against each other."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import command
from evalstore.options.compare import CompareOptions, GroupsOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(
    GroupsOptions,
    "runs --experiment tickets --sort macro_f1",
    "runs --tag model=bert --since 30d",
    "runs --group-by model",
    shortens=True,
)
def runs(store: "Store", **options: Any) -> Result:
    """List the stored runs with their metrics."""
    return store.runs(**options)


@command(
    CompareOptions,
    "compare baseline bert roberta",
    "compare prod~1 prod --metric 'recall[fraud]'",
    "compare bert roberta --group-by model",
    "compare large small --margin 0.01",
    "compare a b --export changed.csv",
    shortens=True,
)
def compare(
    store: "Store",
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="The run, or with --group-by the group, to compare against.")
    ],
    runs: Annotated[list[str], typer.Argument(metavar="RUN...")],
    **options: Any,
) -> Result:
    """Test whether runs really differ from a baseline, and where."""
    return store.compare(baseline, runs, **options)
