"""A run's errors: which examples, where, and whether the label is at fault."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evalstore.db import catalog
from evalstore.db.session import Session
from evalstore.options.diagnose import ExamplesOptions, SlicesOptions, SuspectsOptions
from evalstore.options.keywords import ExamplesKeywords, SlicesKeywords, SuspectsKeywords
from evalstore.options.values import RunRef, flat
from evalstore.results import Examples, Slices, Suspects
from evalstore.store.base import StoreBase, takes


def _run_and_baseline(
    session: Session, run: RunRef, given: ExamplesOptions | SlicesOptions
) -> tuple[catalog.StoredRun, catalog.StoredRun | None]:
    found = catalog.find_run(session, run, given.experiment)
    return found, None if given.baseline is None else catalog.find_run(session, given.baseline, given.experiment)


class DiagnoseMethods(StoreBase):
    @takes(ExamplesOptions)
    def examples(self, run: RunRef, **options: Unpack[ExamplesKeywords]) -> Examples:
        """The examples that match, the most telling first, and how many there are."""
        from evalstore.diagnose.examples import find_examples

        given = ExamplesOptions.parse(options)
        with self._reading(given, [run, given.baseline]) as session:
            given = replace(given, output=given.output and self._output(session, given.output))
            return find_examples(session, *_run_and_baseline(session, run, given), given)

    @takes(SlicesOptions)
    def slices(self, run: RunRef, **options: Unpack[SlicesKeywords]) -> Slices:
        """The declared slices, weakest first, or with `discover` the significant weak spots in any column."""
        from evalstore.diagnose.slices import find_slices

        given = SlicesOptions.parse(options)
        with self._reading(given, [run, given.baseline]) as session:
            store = self.path if self._is_named else None
            return find_slices(session, *_run_and_baseline(session, run, given), given, store)

    @takes(SuspectsOptions)
    def suspects(self, *runs: RunRef | Sequence[RunRef], **options: Unpack[SuspectsKeywords]) -> Suspects:
        """Likely label errors, the likeliest first. The runs must not have been trained on these examples."""
        from evalstore.diagnose.suspects import find_suspects

        given = SuspectsOptions.parse(options)
        with self._reading(given, flat(runs)) as session:
            given = replace(given, output=given.output and self._output(session, given.output))
            found = [catalog.find_run(session, run, given.experiment) for run in flat(runs)]
            return find_suspects(session, found, given)
