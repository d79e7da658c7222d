"""The Python API. Each method is also the command of the same name, and hands over to one feature.

A feature is imported where it is used, so that a command loads only its own, and `--help` none.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

import evalstore
from evalstore.app.options import MEMORY_LIMIT, ServeOptions
from evalstore.batch.options import BatchOptions
from evalstore.columns.options import IngestOptions
from evalstore.compare.options import CompareOptions, GroupsOptions
from evalstore.db.options import DeleteOptions, TagOptions
from evalstore.diagnose.options import ExampleOptions, ExamplesOptions, SampleOptions, SlicesOptions, SuspectsOptions
from evalstore.exchange.options import ExportOptions, PullOptions, PushOptions
from evalstore.integrations.mlflow.options import MlflowExportOptions, MlflowImportOptions
from evalstore.interface.commands import ANY_RUNS, RUN, RUNS, Argument, command
from evalstore.interface.options import Options
from evalstore.interface.values import Pairs, RunRef, Texts, Values, finite, flat, pairs
from evalstore.monitor.options import AcceptOptions, CheckOptions, HistoryOptions
from evalstore.plugins import load_plugins
from evalstore.reports.options import ReportOptions
from evalstore.scoring.options import MetricsOptions, ThresholdsOptions
from evalstore.testsets.options import TruthOptions
from evalstore.text.flags import flag
from evalstore.text.output import PathLike

if TYPE_CHECKING:
    from evalstore import keywords
    from evalstore.reports.content.overview import ExperimentOverview
    from evalstore.review.reviews import Reviews

Runs = RunRef | Sequence[RunRef]
_OUTPUT = ("-o", "--output")


def _estimate_partial_runs(session: Any) -> None:
    from evalstore.testsets.rescore import estimate_partial_runs

    estimate_partial_runs(session)


class Store:
    """A file of evaluation runs. It is created by the first ingest, and is open only during a call.

    Any number of threads and processes may use one store at once. `memory_limit` is a size such as "2GB", past which
    the engine spills to disk; `lock_timeout` is how many seconds to wait for another process.
    """

    def __init__(
        self, path: PathLike | None = None, *, memory_limit: str | None = None, lock_timeout: float = 600
    ) -> None:
        from evalstore.db.database import Database
        from evalstore.metrics.views import refresh_views

        load_plugins()
        self.path = Path(path or os.environ.get("EVALSTORE_STORE") or "evalstore.duckdb").expanduser()
        timeout = finite(lock_timeout, flag("--lock-timeout"), 0)
        self._database = Database(
            self.path,
            refresh_views,
            timeout,
            memory_limit,
            is_named=path is not None,
            after_upgrade=_estimate_partial_runs,
        )

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @overload
    def ingest(  # type: ignore[overload-overlap]
        self, sources: list[Any] | tuple[Any, ...], /, **options: Unpack[keywords.Ingest]
    ) -> evalstore.Rows[evalstore.IngestedRun]: ...
    @overload
    def ingest(self, source: object = ..., /, **options: Unpack[keywords.Ingest]) -> evalstore.IngestedRun: ...
    @overload
    def ingest(
        self, first: object, second: object, /, *more: object, **options: Unpack[keywords.Ingest]
    ) -> evalstore.Rows[evalstore.IngestedRun]: ...
    @command(
        IngestOptions,
        Argument("FILE...", "Each file, or folder of parts, is one run. - is standard input."),
        examples=[
            "ingest runs/*.csv --experiment tickets --slice region",
            "ingest submission.csv --truth-file solution.csv --name bert --tag seed=1",
            "ingest scored.parquet --score p_fraud --positive fraud",
            "ingest output.conll --task spans",
        ],
    )
    def ingest(self, /, *sources: Any, **options: Any) -> evalstore.IngestedRun | evalstore.Rows[evalstore.IngestedRun]:
        """Store prediction files as runs: all of them, or none.

        A source may be a data frame. With no source, an option that names a column takes its values instead, as a
        list or an array, and `slice` and `keep` take dicts of them. With `name_from` or the like, the result is a
        list of runs.
        """
        from evalstore.ingest.load import ingest_sources

        return ingest_sources(self._database, sources, options)

    def ingest_all(self, runs: Iterable[Mapping[str, Any]]) -> evalstore.Rows[evalstore.IngestedRun]:
        """Store several runs, all or none. Each is a dict of `ingest`'s keywords, and any file or frame as `source`."""
        from evalstore.ingest.load import ingest_all

        return ingest_all(self._database, runs)

    @overload
    def truth(self) -> evalstore.Rows[evalstore.TruthSummary]: ...
    @overload
    def truth(self, name: str) -> evalstore.TruthHistory: ...
    @overload
    def truth(self, name: str, *, changes: int) -> evalstore.VersionChanges: ...  # type: ignore[overload-overlap]
    @overload
    def truth(
        self, name: str, file: PathLike | Values | None = None, **options: Unpack[keywords.Truth]
    ) -> evalstore.TruthUpdate: ...
    @command(
        TruthOptions,
        Argument("[NAME]", "Alone, it lists the versions."),
        Argument("[FILE]", "Truths or columns to add or correct."),
        examples=[
            "truth tickets gold.csv --slice region --keep text",
            "truth tickets corrections.csv --note 'second review'",
            "truth tickets --adopt bert",
            "truth tickets",
        ],
    )
    def truth(
        self, name: str | None = None, file: Any = None, **options: Any
    ) -> (
        evalstore.Rows[evalstore.TruthSummary]
        | evalstore.TruthHistory
        | evalstore.TruthUpdate
        | evalstore.VersionChanges
    ):
        """List, create or update test sets, and rescore their runs.

        `file` may be a data frame. With none, an option that names a column takes its values instead, as in `ingest`.
        """
        from evalstore.testsets.truth import truth

        return truth(self._database, name, file, options)

    @overload
    def runs(
        self, *, group_by: Texts, fold: str | None = None, **options: Unpack[keywords.Runs]
    ) -> evalstore.Rows[evalstore.Group]: ...
    @overload
    def runs(
        self, *, group_by: None = None, **options: Unpack[keywords.Runs]
    ) -> evalstore.Rows[evalstore.ScoredRun]: ...
    @command(
        GroupsOptions,
        examples=[
            "runs --experiment tickets --sort macro_f1",
            "runs --tag model=bert --where 'recall[fraud]>0.8' --since 30d",
            "runs --group-by model",
        ],
    )
    def runs(self, **options: Any) -> evalstore.Rows[evalstore.ScoredRun] | evalstore.Rows[evalstore.Group]:
        """List the stored runs with their metrics.

        They come oldest first, or in the order of `sort`, or as their means by the tags `group_by`.
        """
        from evalstore.compare.ranking import list_runs

        return list_runs(self._database, GroupsOptions.parse(options))

    @command(
        MetricsOptions,
        RUN,
        examples=["metrics bert", "metrics bert --intervals --by region", "metrics prod~1 --beta 2 --format json"],
    )
    def metrics(self, run: RunRef, **options: Unpack[keywords.Metrics]) -> evalstore.Metrics:
        """Show one run's metrics, classes and confusions."""
        from evalstore.scoring.evaluation import metrics

        return metrics(self._database, run, MetricsOptions.parse(options))

    @command(
        ThresholdsOptions,
        RUN,
        examples=[
            "thresholds model --beta 2",
            "thresholds validation --min-precision 0.95 --apply test --name shipped",
        ],
    )
    def thresholds(self, run: RunRef, **options: Unpack[keywords.Thresholds]) -> evalstore.Thresholds:
        """Choose a threshold on a run's scores.

        It has the best F-beta or, with `costs`, the least cost. `best` is None where none meets a floor that is given.
        """
        from evalstore.scoring.curves import thresholds

        found = thresholds(self._database, run, asked := ThresholdsOptions.parse(options))
        if asked.apply is None:
            return found
        from evalstore.exchange.thresholded import apply_threshold

        return apply_threshold(self._database, found, asked)

    @command(
        CompareOptions,
        Argument("BASELINE", "The run, or with --group-by the group, to compare against."),
        RUNS,
        examples=[
            "compare baseline bert roberta",
            "compare prod~1 prod --metric 'recall[fraud]'",
            "compare bert roberta --group-by model",
            "compare large small --margin 0.01",
            "compare a b --export changed.csv",
        ],
    )
    def compare(self, baseline: RunRef, *runs: Runs, **options: Unpack[keywords.Compare]) -> evalstore.Comparison:
        """Test whether runs really differ from a baseline, and where.

        With `group_by`, the arguments are values of those tags, and name groups.
        """
        from evalstore.compare.command import compare

        return compare(self._database, [baseline, *flat(runs)], CompareOptions.parse(options))

    @command(
        ExamplesOptions,
        RUN,
        examples=[
            "examples bert --only wrong",
            "examples bert --where truth=fraud --where prediction=ok",
            "examples new --baseline old --only broken --where region=west -o broken.csv",
        ],
    )
    def examples(self, run: RunRef, **options: Unpack[keywords.Examples]) -> evalstore.Examples:
        """List a run's examples, the most telling first."""
        from evalstore.diagnose.examples import examples

        return examples(self._database, run, ExamplesOptions.parse(options))

    @command(ExampleOptions, Argument("ID"), examples=["example t1042 --run bert", "example t1042 --test-set tickets"])
    def example(self, id: str | int, **options: Unpack[keywords.Example]) -> evalstore.ExampleHistory:
        """Show what every run, rater and judge said of one example, and when that changed."""
        from evalstore.diagnose.example import example

        return example(self._database, str(id), ExampleOptions.parse(options))

    @command(
        SlicesOptions, RUN, examples=["slices bert", "slices bert --discover", "slices new --baseline old --discover"]
    )
    def slices(self, run: RunRef, **options: Unpack[keywords.Slices]) -> evalstore.Slices:
        """Find where a run is weak, or where it lost against a baseline."""
        from evalstore.diagnose.slices import slices

        return slices(self._database, run, SlicesOptions.parse(options))

    @command(
        SampleOptions,
        RUNS,
        examples=["sample bert --size 300 -o todo.csv", "sample old new --size 300 --metric accuracy -o todo.csv"],
    )
    def sample(self, *runs: Runs, **options: Unpack[keywords.Sample]) -> evalstore.LabelSample:
        """Choose the pending examples whose labels would say most about a run, or about the gap between several."""
        from evalstore.diagnose.sample import sample

        return sample(self._database, flat(runs), SampleOptions.parse(options))

    @command(SuspectsOptions, RUNS, examples=["suspects bert", "suspects bert roberta svm -o review.csv"])
    def suspects(self, *runs: Runs, **options: Unpack[keywords.Suspects]) -> evalstore.Suspects:
        """Rank likely label errors, each with the label to suggest.

        The runs must not have been trained on these examples.
        """
        from evalstore.diagnose.suspects import suspects

        return suspects(self._database, flat(runs), SuspectsOptions.parse(options))

    @command(
        ReportOptions,
        Argument("[RUN...]", "Default: the newest of each name."),
        examples=[
            "report -o report.html",
            "report bert roberta --baseline svm --metric accuracy -o report.html",
            "report prod~1 prod --format markdown",
        ],
    )
    def report(self, *runs: Runs, **options: Unpack[keywords.Report]) -> evalstore.Report:
        """Say which run is best, and write a page that shows why."""
        from evalstore.reports.commands import report

        return report(self._database, flat(runs), ReportOptions.parse(options))

    @command(
        CheckOptions,
        RUN,
        examples=[
            "check prod --baseline prod~1",
            "check prod --baseline last-pass --min 'recall[fraud]=0.8' --junit gate.xml",
        ],
    )
    def check(self, run: RunRef, **options: Unpack[keywords.Check]) -> evalstore.Check:
        """Fail, with exit code 1, if a run has regressed or breaks a limit.

        The result is false unless every rule passed. The outcome is recorded in the store.
        """
        from evalstore.reports.commands import check

        return check(self._database, run, CheckOptions.parse(options))

    @command(AcceptOptions, RUN, examples=["accept prod --note 'the new fraud rules cost some recall'"])
    def accept(self, run: RunRef, **options: Unpack[keywords.Accept]) -> evalstore.Accepted:
        """Take a run as the new normal, although it is worse than its baseline. Plain limits still hold."""
        from evalstore.monitor.acceptance import accept

        return accept(self._database, run, AcceptOptions.parse(options))

    @command(
        HistoryOptions,
        examples=[
            "history --name prod -o history.html",
            "history --experiment tickets --metric 'recall[fraud]' --since 90d",
        ],
    )
    def history(self, **options: Unpack[keywords.History]) -> evalstore.History:
        """Show each series over time, and when it got worse."""
        from evalstore.reports.commands import history

        return history(self._database, HistoryOptions.parse(options))

    @command(
        BatchOptions,
        Argument("CONFIG", "A TOML file of jobs."),
        examples=["batch nightly.toml", "batch nightly.toml --dry-run"],
    )
    def batch(self, config: PathLike, **options: Unpack[keywords.Batch]) -> evalstore.Batch:
        """Ingest new files, check them and rebuild a site. Exits 2 if a file failed, or else 1 if a series is failing.

        A path that was given to `Store` wins over the file's `store`.
        """
        from evalstore.batch.runner import run_batch

        return run_batch(self._database, Path(config), dry_run=BatchOptions.parse(options).dry_run)

    @command(ServeOptions, examples=["serve", "serve --media images --read-only", "serve --port 8765 --no-open"])
    def serve(self, **options: Unpack[keywords.Serve]) -> evalstore.Serving:
        """Browse the whole store, and review labels, in a browser.

        From Python it returns at once, and the app runs beside your program. The result's `wait()` blocks.
        """
        from evalstore.app.server import serve

        asked, store = ServeOptions.parse(options), copy.copy(self)
        limit = self._database.memory_limit or MEMORY_LIMIT
        store._database = replace(self._database, memory_limit=limit, is_foreign=asked.read_only)
        return serve(store, asked)

    @command(
        PushOptions,
        Argument("URL", "A folder, or a URL such as s3://bucket/evals."),
        ANY_RUNS,
        examples=["push /shared/evals", "push s3://team/evals bert roberta"],
    )
    def push(self, url: PathLike, *runs: Runs, **options: Unpack[keywords.Push]) -> evalstore.Transfer:
        """Send runs and test sets to a shared folder or bucket, with their tags and checks."""
        from evalstore.exchange.push import push_runs

        return push_runs(self._database, url, flat(runs), PushOptions.parse(options))

    @command(
        PullOptions,
        Argument("URL|STORE", "Where runs were pushed, or another store's file."),
        examples=["pull s3://team/evals --experiment tickets", "pull laptop.duckdb --dry-run"],
    )
    def pull(self, url: PathLike, **options: Unpack[keywords.Pull]) -> evalstore.Transfer:
        """Fetch the runs and test sets that this store lacks.

        A bundle that can't be used is skipped, and named in the result's `errors`.
        """
        from evalstore.exchange.pull import pull_from

        return pull_from(self._database, url, PullOptions.parse(options))

    @command(
        MlflowExportOptions,
        ANY_RUNS,
        examples=["mlflow-export", "mlflow-export bert --tracking-uri http://localhost:5000"],
    )
    def mlflow_export(self, *runs: Runs, **options: Unpack[keywords.MlflowExport]) -> evalstore.MlflowTransfer:
        """Log runs' metrics, intervals, tags and reports to MLflow, or bring them up to date there."""
        from evalstore.integrations.mlflow.export import export_runs

        return export_runs(self._database, flat(runs), MlflowExportOptions.parse(options))

    @command(
        MlflowImportOptions,
        Argument("EXPERIMENT", "Its name or id in MLflow."),
        examples=[
            "mlflow-import sweep --artifact predictions.csv",
            "mlflow-import sweep --artifact eval/table.json --truth-file gold.csv",
        ],
    )
    def mlflow_import(
        self, mlflow_experiment: str, /, **options: Unpack[keywords.MlflowImport]
    ) -> evalstore.MlflowTransfer:
        """Ingest the predictions that an MLflow experiment's runs logged, with their parameters as tags.

        A run that can't be read is skipped, and named in the result's `errors`.
        """
        from evalstore.integrations.mlflow.import_runs import import_runs

        return import_runs(self._database, str(mlflow_experiment), *MlflowImportOptions.split(options))

    @command(
        Options,
        Argument("QUERY"),
        examples=['sql "select name, macro_f1 from run_metrics order by 2 desc"', 'sql "describe class_metrics"'],
    )
    def sql(self, query: str) -> evalstore.Rows[evalstore.Record]:
        """Run a read-only query on the views run_metrics, class_metrics and run_tags."""
        from evalstore.db.console import run_query

        return run_query(self._database, query)

    @command(
        TagOptions,
        RUN,
        Argument("[KEY=VALUE...]"),
        examples=["tag bert stage=prod owner=search", "tag @12 --remove stage"],
    )
    def tag(self, run: RunRef, tag: Pairs = (), **options: Unpack[keywords.Tag]) -> evalstore.Run:
        """Set or remove a run's tags."""
        from evalstore.db.edits import retag

        return retag(self._database, run, pairs(tag, "The tag"), TagOptions.parse(options))

    @command(
        ExportOptions,
        RUN,
        Argument("FILE", "Ends in .parquet, .csv or .csv.gz.", _OUTPUT),
        examples=["export bert -o bert.parquet", "export @12 -o run.csv"],
    )
    def export(self, run: RunRef, output: PathLike, **options: Unpack[keywords.Export]) -> evalstore.Written:
        """Write a run's rows to a file that ingest reads back.

        The result's `ingest` is the command that does so.
        """
        from evalstore.exchange.export import export

        return export(self._database, run, output, ExportOptions.parse(options))

    @command(DeleteOptions, RUNS, examples=["delete @12", "delete prod~1 old-model --yes"])
    def delete(self, *runs: Runs, **options: Unpack[keywords.Delete]) -> evalstore.Rows[evalstore.Run]:
        """Remove runs for good. Their ids are never used again."""
        from evalstore.db.edits import delete_runs

        return delete_runs(self._database, flat(runs), DeleteOptions.parse(options))

    @command(Options, Argument("FILE", "The copy to write.", _OUTPUT), examples=["backup -o backups/2026-03-01.duckdb"])
    def backup(self, output: PathLike) -> evalstore.Written:
        """Write a complete copy of the store. Copying its file while another process writes to it is no backup."""
        from evalstore.db.outputs import backup

        return backup(self._database, output)

    @command(Options, examples=["compact"])
    def compact(self) -> evalstore.Written:
        """Give back the disk space of deleted runs."""
        return self._database.compact()

    # The app needs these beside the commands. They are no part of the documented API.

    def revision(self) -> object:
        """Differs after any write, and is None while there is no store."""
        return self._database.state() if self._database.exists() else None

    def find(self, *runs: Runs) -> list[evalstore.Run]:
        """The runs that are named or else all, oldest first, without the cost of their metrics."""
        from evalstore.db import catalog

        if not (flat(runs) or self._database.exists()):
            return []
        with self._database.session(small=True) as session, self._database.reading(session):
            found = [catalog.find_any_run(session, run) for run in flat(runs)] or catalog.select_runs(session)
        return [stored.run for stored in found]

    def overview(self) -> list[ExperimentOverview]:
        from evalstore.reports.content.overview import overview_of

        if not self._database.exists():
            return []
        with self._database.reading() as session:
            return overview_of(session)

    def live_report(self, *runs: Runs, **options: Unpack[keywords.Report]) -> evalstore.Report:
        """As `report`, with all that its page shows apart from the examples."""
        from evalstore.reports.commands import report

        return report(self._database, flat(runs), ReportOptions.parse(options), live=True)

    def reviews(self) -> Reviews:
        from evalstore.review.reviews import Reviews

        return Reviews(self._database)
