"""Any number of pairs among some runs, tested and corrected as one family."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalstore.compare.comparison import Explained, conclude, explain
from evalstore.compare.contrast import Reader
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.metrics.averages import Averaging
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


def gather(
    session: Session,
    runs: Sequence[StoredRun],
    spec: MetricSpec,
    averaging: Averaging,
    pairs: Iterable[tuple[int, int]] | None = None,
    *,
    details: bool = True,
) -> PreparedPairs:
    """`pairs` are places in `runs`, by default every one before another. `details` are classes, slices and changes."""
    reader = Reader(session, runs, spec, averaging, [spec.class_metric] if details else [], sliced=details)
    places = itertools.combinations(range(len(runs)), 2) if pairs is None else pairs
    contrasts = (reader.contrast((runs[first], runs[second])) for first, second in places)
    return PreparedPairs(
        spec, [explain(session, it, spec, averaging) if details else Explained(it) for it in contrasts]
    )
