"""Commands about one run."""

from typing import TYPE_CHECKING, Any

from evalstore.cli.shell import RunArgument, command
from evalstore.options.scoring import MetricsOptions, ThresholdsOptions
from evalstore.results import Result

if TYPE_CHECKING:
    from evalstore.store import Store


@command(
    MetricsOptions,
    "metrics bert",
    "metrics bert --intervals --by region",
    "metrics prod~1 --beta 2 --format json",
    shortens=True,
)
def metrics(store: "Store", run: RunArgument, **options: Any) -> Result:
    """Show one run's metrics."""
    return store.metrics(run, **options)


@command(
    ThresholdsOptions, "thresholds model --beta 2", "thresholds model --min-precision 0.95 --label fraud", shortens=True
)
def thresholds(store: "Store", run: RunArgument, **options: Any) -> Result:
    """Choose a threshold on a run's scores."""
    return store.thresholds(run, **options)
