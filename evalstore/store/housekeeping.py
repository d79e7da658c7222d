"""Looking after a store."""

from collections.abc import Sequence
from typing import Unpack

from evalstore.db import catalog, edits
from evalstore.db.session import open_session
from evalstore.options.housekeeping import DeleteOptions, ExportOptions, TagOptions
from evalstore.options.keywords import DeleteKeywords, ExportKeywords, TagKeywords
from evalstore.options.values import Pairs, RunRef, flat, pairs
from evalstore.results import Record, Rows, Run, Written
from evalstore.store.base import StoreBase, takes
from evalstore.text.output import PathLike


class HousekeepingMethods(StoreBase):
    def sql(self, query: str) -> Rows[Record]:
        """Run one read-only query, usually on the views `run_metrics`, `class_metrics` and `run_tags`."""
        from evalstore.db.console import run_query

        with open_session(self._memory_limit, own_engine=True) as session, self._database.reading(session):
            self._database.refresh_views(session, temporary=True)
            return run_query(session, query)

    @takes(TagOptions)
    def tag(self, run: RunRef, tag: Pairs = (), **options: Unpack[TagKeywords]) -> Run:
        """Set and remove a run's tags."""
        given, tags = TagOptions.parse(options), pairs(tag, "The tag")
        with self._writing() as session:
            return edits.retag(session, catalog.find_run(session, run, given.experiment), tags, given.remove)

    @takes(ExportOptions)
    def export(self, run: RunRef, output: PathLike, **options: Unpack[ExportKeywords]) -> Written:
        """Write a run's rows as Parquet or CSV. The result's `ingest` is the command that reads them back."""
        from evalstore.exchange.export import export_run

        given = ExportOptions.parse(options)
        with self._reading(given, [run]) as session:
            return export_run(session, catalog.find_run(session, run, given.experiment), self._output(session, output))

    @takes(DeleteOptions)
    def delete(self, *runs: RunRef | Sequence[RunRef], **options: Unpack[DeleteKeywords]) -> Rows[Run]:
        """Remove runs for good. Their ids are never used again."""
        given = DeleteOptions.parse(options)
        with self._reading() if given.dry_run else self._writing() as session:
            found = {
                run.id: run for run in (catalog.find_any_run(session, name, given.experiment) for name in flat(runs))
            }
            if not given.dry_run:
                edits.delete(session, list(found.values()))
        return Rows(run.run for run in found.values())

    def backup(self, output: PathLike) -> Written:
        """Write a complete copy of the store. Copying its file while another process writes to it is no backup."""
        with self._reading() as session:
            path = self._output(session, output, is_backup=True)
            self._database.copy(session, path)
        return Written(str(path), path.stat().st_size)

    def compact(self) -> Written:
        """Give back the disk space of deleted runs."""
        with open_session(self._memory_limit) as session:
            self._database.compact(session)
        return Written(str(self.path), self.path.stat().st_size)
