"""Runs against each other."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

from evalstore.db import catalog
from evalstore.db.session import open_session
from evalstore.options.compare import CompareOptions, GroupsOptions
from evalstore.options.keywords import CompareKeywords, RunsKeywords
from evalstore.options.values import RunRef, Texts, flat
from evalstore.results import Comparison, Group, Rows, ScoredRun
from evalstore.store.base import StoreBase, takes
from evalstore.text.notes import Note


class CompareMethods(StoreBase):
    @overload
    def runs(self, *, group_by: Texts, fold: str | None = None, **options: Unpack[RunsKeywords]) -> Rows[Group]: ...
    @overload
    def runs(self, *, group_by: None = None, **options: Unpack[RunsKeywords]) -> Rows[ScoredRun]: ...
    @takes(GroupsOptions)
    def runs(self, **options: Any) -> Rows[ScoredRun] | Rows[Group]:
        """The stored runs, oldest first or best first by the metric `sort`, or their means by the tags `group_by`."""
        from evalstore.compare.ranking import list_runs

        given = GroupsOptions.parse(options)
        if not self._database.exists():
            return Rows[ScoredRun](notes=[Note("no_store", f"There is no store at {self.path} yet.")])
        # A superseded run is listed, but neither ranked nor averaged.
        listed = not (given.sort or given.group_by)
        filters: dict[str, Any] = {"since": given.since, "tags": given.tag.items(), "superseded": listed}
        with self._reading(given, **filters) as session:
            return list_runs(session, catalog.select_runs(session, given.experiment, **filters), given)

    @takes(CompareOptions)
    def compare(
        self, baseline: RunRef, *runs: RunRef | Sequence[RunRef], **options: Unpack[CompareKeywords]
    ) -> Comparison:
        """Test each run against the baseline. With `group_by`, they are values of those tags, and name groups."""
        from evalstore.compare import between_groups, comparison

        given = CompareOptions.parse(options)
        with open_session(self._memory_limit) as session:
            if given.group_by:
                with self._reading(given, within=session):
                    groups = between_groups.gather(session, [str(name) for name in (baseline, *flat(runs))], given)
                return groups.finish(session, given.resamples, given.seed)

            def named() -> list[catalog.StoredRun]:
                return [catalog.find_run(session, run, given.experiment) for run in (baseline, *flat(runs))]

            if given.spark is not None:
                from evalstore.compare.on_spark import join_sources

                join_sources(self._database, session, given.spark, lambda: comparison.pairs_among(named(), given))
            with self._reading(given, [baseline, *flat(runs)], within=session):
                found = named()
                prepared = comparison.gather_named(session, found, given)
                if given.export is not None:
                    from evalstore.exchange.export import export_changes

                    export_changes(session, prepared, self._output(session, given.export))
            return prepared.finish(session, given.resamples, given.seed)
