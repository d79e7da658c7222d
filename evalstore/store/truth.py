"""Test sets."""

from typing import Any, Unpack, overload

from evalstore.db import catalog
from evalstore.db.session import open_session
from evalstore.errors import EvalstoreError
from evalstore.options.keywords import TruthKeywords
from evalstore.options.truth import TruthOptions
from evalstore.options.values import Values
from evalstore.results import Note, Rows, TruthHistory, TruthSummary, TruthUpdate
from evalstore.store.base import StoreBase, takes
from evalstore.text.output import PathLike


class TruthMethods(StoreBase):
    @overload
    def truth(self) -> Rows[TruthSummary]: ...
    @overload
    def truth(self, name: str) -> TruthHistory: ...
    @overload
    def truth(
        self, name: str, file: PathLike | Values | None = None, **options: Unpack[TruthKeywords]
    ) -> TruthUpdate: ...
    @takes(TruthOptions)
    def truth(
        self, name: str | None = None, file: Any = None, **options: Any
    ) -> Rows[TruthSummary] | TruthHistory | TruthUpdate:
        """List the test sets, or one's versions. With a file or a data frame, create or update it and rescore its runs.

        With no file, an option that names a column takes its values instead, as in `ingest`.
        """
        from evalstore.ingest import inline, truth

        given, reading = TruthOptions.split(options)
        if file is None:
            columns, reading = inline.as_table(reading)
            file = columns or None
        changes = file is not None or given.adopt is not None or given.delete
        if name is None and changes:
            raise EvalstoreError("Name the test set.")
        if file is not None and (given.adopt is not None or given.delete):
            raise EvalstoreError("Give a file, --adopt or --delete, and only one of them.")
        if file is None and (reading or given.replace or (given.note and given.adopt is None)):
            flag = given.flag(next(iter(reading), "replace" if given.replace else "note"))
            raise EvalstoreError(f"{flag} is for an update. Name the file that holds the truth.")
        if name is None:
            if not self._database.exists():
                return Rows(notes=[Note("no_store", f"There is no store at {self.path} yet.")])
            with self._reading() as session:
                return truth.list_test_sets(session)
        if file is not None:
            with open_session(self._memory_limit) as session:
                return truth.update(self._database, session, name, file, reading, given)
        with self._writing() if changes else self._reading() as session:
            if given.adopt is not None:
                return truth.adopt(session, name, catalog.find_run(session, given.adopt, given.experiment), given)
            return truth.delete(session, name) if given.delete else truth.describe(session, name)
