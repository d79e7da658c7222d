"""Commands that share runs with other stores, and with MLflow."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import command
from evalstore.options.exchange import MlflowExportOptions, MlflowImportOptions, PullOptions, PushOptions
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


@command(MlflowExportOptions, "mlflow-export", "mlflow-export bert --tracking-uri http://localhost:5000", shortens=True)
def mlflow_export(store: "Store", runs: _Runs = None, **options: Any) -> Result:
    """Log runs' metrics, intervals, tags and reports to MLflow."""
    return store.mlflow_export(*(runs or ()), **options)


@command(
    MlflowImportOptions,
    "mlflow-import sweep --artifact predictions.csv",
    "mlflow-import sweep --artifact eval/table.json --truth-file gold.csv",
    shortens=True,
)
def mlflow_import(
    store: "Store",
    mlflow_experiment: Annotated[str, typer.Argument(metavar="EXPERIMENT", help="Its name or id in MLflow.")],
    **options: Any,
) -> Result:
    """Ingest the predictions that an MLflow experiment's runs logged."""
    return store.mlflow_import(mlflow_experiment, **options)
