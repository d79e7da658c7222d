"""Commands that look after a store."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.progress import say
from evalstore.cli.shell import RunArgument, command, option
from evalstore.errors import EvalstoreError
from evalstore.options.base import Options
from evalstore.options.housekeeping import DeleteOptions, ExportOptions, TagOptions
from evalstore.results import Result
from evalstore.text.wording import inert, listing, plural

if TYPE_CHECKING:
    from evalstore.store import Store

OutputArgument = Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as -o.", readable=False)]


def _one_output(argument: Path | None, output: Path | None) -> Path:
    if (path := argument or output) is None or (argument and output):
        raise EvalstoreError("Name one file to write, with -o FILE.")
    return path


@command(Options, 'sql "select name, macro_f1 from run_metrics order by 2 desc"', 'sql "describe class_metrics"')
def sql(store: "Store", query: Annotated[str, typer.Argument(metavar="QUERY")]) -> Result:
    """Run a read-only query on the views run_metrics, class_metrics and run_tags."""
    return store.sql(query)


@command(TagOptions, "tag bert stage=prod owner=search", "tag @12 --remove stage")
def tag(
    store: "Store",
    run: RunArgument,
    tags: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE...]")] = None,
    **options: Any,
) -> Result:
    """Set or remove a run's tags."""
    return store.tag(run, tags or (), **options)


@command(ExportOptions, "export bert -o bert.parquet", "export @12 -o run.csv")
def export(
    store: "Store",
    run: RunArgument,
    file: OutputArgument = None,
    output: Annotated[Path | None, option("FILE", "Ends in .parquet, .csv or .csv.gz.", "-o", "--output")] = None,
    **options: Any,
) -> Result:
    """Write a run's rows to a file that ingest reads back."""
    return store.export(run, _one_output(file, output), **options)


@command(DeleteOptions, "delete @12", "delete prod~1 old-model --yes")
def delete(
    store: "Store",
    runs: Annotated[list[str], typer.Argument(metavar="RUN...")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
    **options: Any,
) -> Result:
    """Remove runs for good."""
    found = store.delete(runs, experiment=options["experiment"], dry_run=True)
    if options["dry_run"]:
        return found
    if not yes:
        names = listing((f"{run.name} (@{run.id}, {run.evaluated_at:%Y-%m-%d})" for run in found), 20)
        print(f"Delete {inert(names)} for good? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise EvalstoreError("Nothing was deleted. Answer y, or give --yes.")
    deleted = store.delete(found)
    say("note", f"Deleted {plural(len(deleted), 'run')}. `evalstore compact` gives back the disk space.")
    return deleted


@command(Options, "backup -o backups/2026-03-01.duckdb")
def backup(
    store: "Store",
    file: OutputArgument = None,
    output: Annotated[Path | None, option("FILE", "The copy to write.", "-o", "--output")] = None,
) -> Result:
    """Write a complete copy of the store."""
    return store.backup(_one_output(file, output))


@command(Options, "compact")
def compact(store: "Store") -> Result:
    """Give back the disk space of deleted runs."""
    return store.compact()
