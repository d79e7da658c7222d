"""The command that writes a report."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import command
from evalstore.options.report import ReportOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(
    ReportOptions,
    "report -o report.html",
    "report bert roberta --baseline svm --metric accuracy -o report.html",
    "report prod~1 prod --format markdown",
)
def report(
    store: "Store",
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN...]", help="Default: the newest of each name.")
    ] = None,
    **options: Any,
) -> Result:
    """Say which run is best, and write a page that shows why."""
    return store.report(runs or (), **options)
