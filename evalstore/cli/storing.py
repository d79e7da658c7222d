"""Commands that put runs into a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalstore.cli.shell import command, given, option, switch

if TYPE_CHECKING:
    from evalstore.store import Store
    from evalstore.tabular import Result


@command("demo", "demo my-folder")
def demo(store: "Store", folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("evalstore-demo")) -> "Result":
    """Write a demo store, report and site into a folder."""
    from evalstore.demo import run_demo

    return run_demo(folder)


@command(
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
    name: Annotated[str | None, option("N", "The run's name. Default: the file's stem.")] = None,
    experiment: Annotated[str | None, option("E", "The experiment that it belongs to. Default: default.")] = None,
    at: Annotated[str | None, option("TIME", "When it was evaluated, in ISO 8601. Default: now.")] = None,
    tag: Annotated[list[str] | None, option("KEY=VALUE", "A tag. Repeat for more.")] = None,
    task: Annotated[
        str | None, option("T", "single-label (the default), multi-label, spans, segmentation or ranking.")
    ] = None,
    truth_file: Annotated[str | None, option("FILE", "The truth, matched by id or else by position.")] = None,
    id: Annotated[str | None, option("COL", "The column of ids, or of queries.")] = None,
    truth: Annotated[str | None, option("COL", "The column of true labels.")] = None,
    prediction: Annotated[str | None, option("COL", "The column of predicted labels.")] = None,
    weight: Annotated[str | None, option("COL", "Each row's importance.")] = None,
    count: Annotated[str | None, option("COL", "How many identical examples each row stands for.")] = None,
    slice: Annotated[list[str] | None, option("COL", "A column to break results down by. Repeat for more.")] = None,
    keep: Annotated[list[str] | None, option("COL", "A column to show beside examples. Repeat for more.")] = None,
    positive: Annotated[str | None, option("LABEL", "The positive class, unless it is 1 or true.")] = None,
    score: Annotated[
        list[str] | None, option("COL", "The positive class's score, one for each class, 'PREFIX*' or a list column.")
    ] = None,
    confidence: Annotated[str | None, option("COL", "The probability of the predicted class.")] = None,
    threshold: Annotated[float | None, option("T", "A score at or above this is positive. Default: 0.5.")] = None,
    classes: Annotated[
        list[str] | None, option("LABEL", "The classes of a list of scores or flags, in order.", "--class")
    ] = None,
    ignore_case: Annotated[bool, switch("--ignore-case", "Merge labels that differ only in case.")] = False,
    skip_unlabelled: Annotated[bool, switch("--skip-unlabelled", "Leave out rows with an empty truth.")] = False,
    encoding: Annotated[str | None, option("NAME", "Such as cp1252 or utf-16. Default: UTF-8.")] = None,
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook that has several.")] = None,
    separator: Annotated[str | None, option("S", "What parts the labels, or the ranked items, in a cell.")] = None,
    scheme: Annotated[str | None, option("S", "Spans: read tags strictly, as iob1, iob2, ioe or bioes.")] = None,
    item: Annotated[str | None, option("COL", "Ranking: the column of items.")] = None,
    rank: Annotated[str | None, option("COL", "Ranking: order by this column, lowest first.")] = None,
    spark: Annotated[str | None, option("URL", "Count Parquet on a Spark cluster, and store only the counts.")] = None,
) -> "Result":
    """Store prediction files as runs."""
    return store.ingest(files, **given(locals(), "files"))


@command("batch nightly.toml", "batch nightly.toml --dry-run", shortens=True)
def batch(
    store: "Store",
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML file of jobs.")],
    dry_run: Annotated[bool, switch("--dry-run", "List the work, and do none of it.")] = False,
) -> "Result":
    """Ingest new files, check them and rebuild a site.

    Exits 2 if a file failed, and otherwise 1 if the newest run of any series fails its check.
    """
    return store.batch(config, dry_run=dry_run)
