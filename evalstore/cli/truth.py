"""The command for test sets."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import command
from evalstore.options.truth import TruthOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(
    TruthOptions,
    "truth tickets gold.csv --slice region --keep text",
    "truth tickets corrections.csv --note 'second review'",
    "truth tickets --adopt bert",
    "truth tickets",
    shortens=True,
)
def truth(
    store: "Store",
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Alone, it lists the versions.")] = None,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="Truths or columns to add or correct.")] = None,
    **options: Any,
) -> Result:
    """List, create or update test sets, and rescore their runs."""
    return store.truth(name, file, **options)  # type: ignore[arg-type]
