"""Commands that put runs into a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from evalstore.cli.shell import command, matching_files
from evalstore.options.base import Options
from evalstore.options.ingest import IngestOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(Options, "demo", "demo my-folder")
def demo(store: "Store", folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("evalstore-demo")) -> Result:
    """Write a demo store, report and site into a folder."""
    from evalstore.demo import run_demo

    return run_demo(folder)


@command(
    IngestOptions,
    "ingest runs/*.csv --experiment tickets --slice region",
    "ingest submission.csv --truth-file solution.csv --name bert --tag seed=1",
    "ingest scored.parquet --score p_fraud --positive fraud",
    "ingest output.conll --task spans",
)
def ingest(
    store: "Store",
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Each file, or folder of parts, is one run. - is standard input."),
    ],
    **options: Any,
) -> Result:
    """Store prediction files as runs."""
    return cast(Result, store.ingest(matching_files(files), **options))
