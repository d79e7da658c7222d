"""Sharing runs with other stores, and with MLflow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from evalstore.db import catalog
from evalstore.options.exchange import MlflowExportOptions, MlflowImportOptions, PullOptions, PushOptions
from evalstore.options.keywords import MlflowExportKeywords, MlflowImportKeywords, PullKeywords, PushKeywords
from evalstore.options.values import RunRef, flat
from evalstore.results import MlflowTransfer, Transfer
from evalstore.store.base import StoreBase, takes
from evalstore.text.output import PathLike


class ExchangeMethods(StoreBase):
    @takes(PushOptions)
    def push(self, url: PathLike, *runs: RunRef | Sequence[RunRef], **options: Unpack[PushKeywords]) -> Transfer:
        """Send what a folder or bucket lacks: by default every run and test set, with their tags and checks."""
        from evalstore.exchange.inventory import Scope
        from evalstore.exchange.push import push
        from evalstore.exchange.remote import Remote

        given = PushOptions.parse(options)
        with self._reading() as session:
            named = [catalog.find_run(session, run, given.experiment).run.uuid for run in flat(runs)]
            if given.experiment is not None:
                catalog.require_runs(session, given.experiment, (), None)
        experiments = None if given.experiment is None or runs else [given.experiment]
        scope = Scope(experiments, named if runs else None)
        return push(self._database, self._memory_limit, Remote(url), scope, given.dry_run)

    @takes(PullOptions)
    def pull(self, url: PathLike, **options: Unpack[PullKeywords]) -> Transfer:
        """Fetch what this store lacks from a folder, a bucket or another store's file.

        A bundle that can't be used is skipped, and named in the result's `errors`.
        """
        from evalstore.exchange.inventory import Scope
        from evalstore.exchange.pull import pull, pull_store
        from evalstore.exchange.remote import Remote, is_url

        given = PullOptions.parse(options)
        scope = Scope(None if given.experiment is None else [given.experiment])
        if not is_url(url) and (path := Path(url).expanduser()).is_file():
            return pull_store(self._database, self._memory_limit, path, scope, given.dry_run)
        return pull(self._database, self._memory_limit, Remote(url), scope, given.dry_run)

    @takes(MlflowExportOptions)
    def mlflow_export(
        self, *runs: RunRef | Sequence[RunRef], **options: Unpack[MlflowExportKeywords]
    ) -> MlflowTransfer:
        """Log runs to MLflow, by default all of them. One that is there already is brought up to date."""
        from evalstore.exchange.mlflow_export import export_runs
        from evalstore.exchange.tracking import TrackingServer

        given = MlflowExportOptions.parse(options)
        with self._reading() as session:
            named = [catalog.find_run(session, run, given.experiment) for run in flat(runs)]
            found = {
                run.id: run.run
                for run in (named if runs else catalog.require_runs(session, given.experiment, (), None))
            }
        server = TrackingServer(given.tracking_uri)
        return export_runs(
            self._database, self._memory_limit, server, [*found.values()], with_report=not given.no_report
        )

    @takes(MlflowImportOptions)
    def mlflow_import(self, mlflow_experiment: str, /, **options: Unpack[MlflowImportKeywords]) -> MlflowTransfer:
        """Ingest the `artifact` of each run of an MLflow experiment, with the run's parameters as tags.

        A run that can't be read is skipped, and named in the result's `errors`.
        """
        from evalstore.exchange.mlflow_import import import_runs
        from evalstore.exchange.tracking import TrackingServer

        given, of_ingest = MlflowImportOptions.split(options)
        server = TrackingServer(given.tracking_uri)
        return import_runs(
            self._database, self._memory_limit, server, str(mlflow_experiment), given.artifact, of_ingest
        )
