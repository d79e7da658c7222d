"""The gate, history and batches."""

from pathlib import Path
from typing import Unpack

from evalstore.db import catalog
from evalstore.db.session import open_session
from evalstore.options.keywords import AcceptKeywords, BatchKeywords, CheckKeywords, HistoryKeywords
from evalstore.options.monitor import AcceptOptions, BatchOptions, CheckOptions, HistoryOptions
from evalstore.options.values import RunRef
from evalstore.results import Accepted, Batch, Check, History
from evalstore.store.base import StoreBase, takes
from evalstore.text.output import PathLike, write_text


class MonitorMethods(StoreBase):
    @takes(HistoryOptions)
    def history(self, **options: Unpack[HistoryKeywords]) -> History:
        """Each series over time, with the runs at which it shifted, and a page of that in `output`."""
        from evalstore.monitor.history import history_of

        given = HistoryOptions.parse(options)
        with self._reading(given, names=given.name) as session:
            path = None if given.output is None else self._output(session, given.output)
            result = history_of(session, given)
        if path is not None:
            from evalstore.reports.output import write_history

            return write_history(path, result)
        return result

    @takes(CheckOptions)
    def check(self, run: RunRef, **options: Unpack[CheckKeywords]) -> Check:
        """The regression gate. The result is false where a rule failed, and the outcome is recorded in the store."""
        from evalstore.monitor import gate
        from evalstore.reports import junit, markdown

        given = CheckOptions.parse(options)
        with open_session(self._memory_limit) as session:
            if given.spark is not None:
                from evalstore.compare.on_spark import join_sources

                def wanted_pair() -> list[tuple[catalog.StoredRun, catalog.StoredRun]]:
                    return gate.with_baseline(session, catalog.find_run(session, run, given.experiment), given)

                join_sources(self._database, session, given.spark, wanted_pair)
            with self._database.reading(session):
                wanted = ((given.junit, junit.render), (given.markdown, markdown.render))
                outputs = [(self._output(session, path), render) for path, render in wanted if path is not None]
                prepared = gate.gather(session, catalog.find_run(session, run, given.experiment), given)
            result = gate.record(self._database, session, prepared.finish(session), given)
        for path, render in outputs:
            write_text(path, render(result))
        return result

    @takes(AcceptOptions)
    def accept(self, run: RunRef, **options: Unpack[AcceptKeywords]) -> Accepted:
        """Take a run as the new normal: it counts as passed against its baseline. Plain limits still hold."""
        from evalstore.monitor.acceptance import accept

        given = AcceptOptions.parse(options)
        with self._writing() as session:
            return accept(session, catalog.find_run(session, run, given.experiment), given.note)

    @takes(BatchOptions)
    def batch(self, config: PathLike, **options: Unpack[BatchKeywords]) -> Batch:
        """Ingest and check a batch file's new files, and rebuild its site. A path given here wins over its `store`."""
        from evalstore.batch.runner import run_batch

        dry_run = BatchOptions.parse(options).dry_run
        return run_batch(
            Path(config), self._database, self._memory_limit, store_is_named=self._is_named, dry_run=dry_run
        )
