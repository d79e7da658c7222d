"""Questions about one run."""

from typing import Unpack

from evalstore.db import catalog
from evalstore.db.session import open_session
from evalstore.options.keywords import MetricsKeywords, ThresholdsKeywords
from evalstore.options.scoring import MetricsOptions, ThresholdsOptions
from evalstore.options.values import RunRef
from evalstore.results import Metrics, Thresholds
from evalstore.store.base import StoreBase, takes


class ScoringMethods(StoreBase):
    @takes(MetricsOptions)
    def metrics(self, run: RunRef, **options: Unpack[MetricsKeywords]) -> Metrics:
        """One run's metrics, classes and confusions, and those of the slices named in `by`."""
        from evalstore.scoring import evaluation

        given = MetricsOptions.parse(options)
        small = not given.intervals and given.truth_version is None
        with open_session(self._memory_limit, small=small) as session:
            with self._reading(given, [run], within=session):
                found = catalog.find_run(session, run, given.experiment)
                if small:
                    session.expect_bytes(8 * found.run.examples * (2 + len(found.schema.score_codes)))
                finish = evaluation.plan(session, found, given)
            return finish()

    @takes(ThresholdsOptions)
    def thresholds(self, run: RunRef, **options: Unpack[ThresholdsKeywords]) -> Thresholds:
        """The threshold with the best F-beta or, with `costs`, the least cost; or the best that meets a floor.

        `best` is None where none meets the floor.
        """
        from evalstore.scoring.curves import thresholds

        given = ThresholdsOptions.parse(options)
        with self._reading(given, [run]) as session:
            found = catalog.find_run(session, run, given.experiment)
            return thresholds(session, found, given)
