"""Commands that answer questions about stored runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalstore.cli.shell import (
    Beta,
    Experiment,
    Metric,
    Resamples,
    RunArgument,
    Seed,
    Since,
    command,
    given,
    option,
    switch,
)

if TYPE_CHECKING:
    from evalstore.store import Store
    from evalstore.tabular import Result

GroupBy = Annotated[str | None, option("TAG", "The mean and spread over runs that share this tag's value, or `name`.")]
Limits = list[str] | None


@command(
    "runs --experiment tickets --sort macro_f1",
    "runs --tag model=bert --since 30d",
    "runs --group-by model",
    shortens=True,
)
def runs(
    store: "Store",
    experiment: Annotated[str | None, option("E", "Only this experiment's runs.")] = None,
    tag: Annotated[list[str] | None, option("KEY=VALUE", "Only runs with this tag. Repeat for more.")] = None,
    since: Since = None,
    sort: Annotated[str | None, option("METRIC", "Best first by this metric. Default: oldest first.")] = None,
    group_by: GroupBy = None,
) -> "Result":
    """List the stored runs with their metrics."""
    return store.runs(**given(locals()))


@command("metrics bert", "metrics bert --intervals --by region", "metrics prod~1 --beta 2 --format json", shortens=True)
def metrics(
    store: "Store",
    run: RunArgument,
    experiment: Experiment = None,
    beta: Beta = None,
    zero_division: Annotated[
        str, option("0|1|skip", "What an undefined value counts as in averages. Default: 0.")
    ] = "0",
    label: Annotated[list[str] | None, option("L", "Average over these classes only. Repeat for more.")] = None,
    by: Annotated[list[str] | None, option("SLICE", "Break down by a slice column. Repeat for more.")] = None,
    k: Annotated[list[int] | None, option("K", "Ranking: a cutoff. Repeat for more.", "--k")] = None,
    threshold: Annotated[float | None, option("T", "Rescore the stored scores at this threshold.")] = None,
    intervals: Annotated[bool, switch("--intervals", "Add 95% intervals.")] = False,
    resamples: Resamples = 2000,
    seed: Seed = 0,
) -> "Result":
    """Show one run's metrics."""
    return store.metrics(**given(locals()))


@command(
    "compare baseline bert roberta",
    "compare prod~1 prod --metric 'recall[fraud]'",
    "compare a b --export changed.csv",
    shortens=True,
)
def compare(
    store: "Store",
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help="The run to compare against.")],
    runs: Annotated[list[str], typer.Argument(metavar="RUN...")],
    experiment: Experiment = None,
    metric: Metric = None,
    beta: Beta = None,
    resamples: Resamples = 2000,
    seed: Seed = 0,
    export: Annotated[
        Path | None, option("FILE", "Write every fixed, broken and always wrong example, as .csv or .parquet.")
    ] = None,
) -> "Result":
    """Test whether runs really differ from a baseline, and where."""
    return store.compare(
        baseline, runs, experiment=experiment, metric=metric, beta=beta, resamples=resamples, seed=seed, export=export
    )


@command(
    "report -o report.html",
    "report bert roberta --baseline svm --metric accuracy -o report.html",
    "report prod~1 prod --format markdown",
)
def report(
    store: "Store",
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN...]", help="Default: the newest of each name.")
    ] = None,
    experiment: Experiment = None,
    baseline: Annotated[str | None, option("RUN", "The run that differences are from. Default: the first.")] = None,
    metric: Metric = None,
    beta: Beta = None,
    group_by: GroupBy = None,
    resamples: Resamples = 2000,
    seed: Seed = 0,
    output: Annotated[
        Path | None, option("FILE", "The HTML page to write, or Markdown for .md.", "-o", "--output")
    ] = None,
) -> "Result":
    """Say which run is best, and write a page that shows why."""
    return store.report(runs or (), **given(locals(), "runs"))


@command(
    "history --name prod -o history.html",
    "history --experiment tickets --metric 'recall[fraud]' --since 90d",
    shortens=True,
)
def history(
    store: "Store",
    experiment: Annotated[str | None, option("E", "Only this experiment's series.")] = None,
    name: Annotated[list[str] | None, option("N", "Only this series. Repeat for more.")] = None,
    metric: Metric = None,
    since: Since = None,
    output: Annotated[
        Path | None, option("FILE", "The HTML page to write, or Markdown for .md.", "-o", "--output")
    ] = None,
) -> "Result":
    """Show each series over time, and when it got worse."""
    return store.history(experiment=experiment, name=name or (), metric=metric, since=since, output=output)


@command("check prod --baseline prod~1", "check prod --baseline last-pass --min 'recall[fraud]=0.8' --junit gate.xml")
def check(
    store: "Store",
    run: RunArgument,
    experiment: Experiment = None,
    baseline: Annotated[
        str | None, option("RUN|last-pass", "Fail if the metric, a class or a slice is significantly worse.")
    ] = None,
    metric: Metric = None,
    alpha: Annotated[float, option("A", "The chance of a false alarm, over all tests together. Default: 0.01.")] = 0.01,
    tolerance: Annotated[float, option("V", "Ignore real drops up to this size.")] = 0.0,
    min: Annotated[Limits, option("M=V", "Fail if a metric is under a value. Repeat for more.")] = None,
    max: Annotated[Limits, option("M=V", "Fail if a metric is over a value.")] = None,
    max_drop: Annotated[
        Limits, option("M=V", "Fail if a metric is worse than the baseline's by more than this.")
    ] = None,
    junit: Annotated[Path | None, option("FILE", "Write the outcome as JUnit XML.")] = None,
    markdown: Annotated[Path | None, option("FILE", "Write the outcome as Markdown.")] = None,
) -> "Result":
    """Fail, with exit code 1, if a run has regressed or breaks a limit."""
    return store.check(**given(locals()))


@command("thresholds model --beta 2", "thresholds model --min-precision 0.95 --label fraud", shortens=True)
def thresholds(
    store: "Store",
    run: RunArgument,
    experiment: Experiment = None,
    label: Annotated[str | None, option("L", "The class. Default: the positive one.")] = None,
    beta: Annotated[float, option("B", "How many times as important recall is. Default: 1.")] = 1.0,
    min_precision: Annotated[float | None, option("P", "Find the most recall at this precision or more.")] = None,
    min_recall: Annotated[float | None, option("R", "Find the most precision at this recall or more.")] = None,
) -> "Result":
    """Choose a threshold on a run's scores."""
    return store.thresholds(
        run, experiment=experiment, label=label, beta=beta, min_precision=min_precision, min_recall=min_recall
    )


@command('sql "select name, macro_f1 from run_metrics order by 2 desc"', 'sql "describe class_metrics"')
def sql(store: "Store", query: Annotated[str, typer.Argument(metavar="QUERY")]) -> "Result":
    """Run a read-only query on the views run_metrics and class_metrics."""
    return store.sql(query)
