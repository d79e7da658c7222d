"""Putting runs into a store."""

from typing import Any, Unpack, overload

from evalstore.db.session import open_session
from evalstore.options.ingest import IngestOptions
from evalstore.options.keywords import IngestKeywords
from evalstore.results import IngestedRun, Rows
from evalstore.store.base import StoreBase, takes


class IngestMethods(StoreBase):
    @overload
    def ingest(  # type: ignore[overload-overlap]
        self, sources: list[Any] | tuple[Any, ...], /, **options: Unpack[IngestKeywords]
    ) -> Rows[IngestedRun]: ...
    @overload
    def ingest(self, source: object = ..., /, **options: Unpack[IngestKeywords]) -> IngestedRun: ...
    @overload
    def ingest(
        self, first: object, second: object, /, *more: object, **options: Unpack[IngestKeywords]
    ) -> Rows[IngestedRun]: ...
    @takes(IngestOptions)
    def ingest(self, /, *sources: Any, **options: Unpack[IngestKeywords]) -> IngestedRun | Rows[IngestedRun]:
        """Store a run from each file, folder or data frame: all of them, or none.

        With no source, an option that names a column takes its values instead, as a list or an array, and `slice`
        and `keep` take dicts of them. With `name_from`, `at_from` or `tag_from`, the result is a list of runs.
        """
        from evalstore.ingest.load import ingest
        from evalstore.readers.databases import is_url

        with open_session(self._memory_limit, small=options.get("test_set") is None) as session:
            runs = ingest(self._database, session, sources, options)
        splits = any(options.get(key) for key in ("name_from", "at_from", "tag_from"))
        listed = any(isinstance(source, list | tuple) and not is_url(source) for source in sources)
        return Rows(runs) if splits or listed or len(runs) > 1 else runs[0]
