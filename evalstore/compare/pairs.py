"""Any number of pairs among some runs, tested and corrected as one family."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalstore.compare.comparison import Explained, conclude
from evalstore.db.session import Session
from evalstore.metrics.names import MetricSpec
from evalstore.results.compare import RunComparison


@dataclass(frozen=True)
class PreparedPairs:
    """Pairs whose cells have been read, and that need the store no longer."""

    spec: MetricSpec
    explained: Sequence[Explained]

    def finish(
        self, session: Session, resamples: int, seed: int, among: int | None = None
    ) -> dict[tuple[int, int], RunComparison]:
        """By the ids of the baseline and the run. `among` is the number of pairs that these were picked from."""
        found = conclude(session, self.explained, self.spec, resamples, seed, among=among)
        ids = ((item.contrast.runs[0].id, item.contrast.runs[1].id) for item in self.explained)
        return dict(zip(ids, found, strict=True))
