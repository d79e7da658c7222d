"""Commands that look into a run's errors."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalstore.cli.shell import RunArgument, command
from evalstore.options.diagnose import ExamplesOptions, SlicesOptions, SuspectsOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(
    ExamplesOptions,
    "examples bert --only wrong",
    "examples bert --where truth=fraud --where prediction=ok",
    "examples new --baseline old --only broken --where region=west -o broken.csv",
    shortens=True,
)
def examples(store: "Store", run: RunArgument, **options: Any) -> Result:
    """List a run's examples, the most telling first."""
    return store.examples(run, **options)


@command(SlicesOptions, "slices bert", "slices bert --discover", "slices new --baseline old --discover", shortens=True)
def slices(store: "Store", run: RunArgument, **options: Any) -> Result:
    """Find where a run is weak, or where it lost against a baseline."""
    return store.slices(run, **options)


@command(SuspectsOptions, "suspects bert", "suspects bert roberta svm -o review.csv", shortens=True)
def suspects(store: "Store", runs: Annotated[list[str], typer.Argument(metavar="RUN...")], **options: Any) -> Result:
    """Rank likely label errors, each with the label to suggest."""
    return store.suspects(runs, **options)
