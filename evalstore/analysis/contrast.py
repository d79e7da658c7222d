"""One run against one baseline: the cells to read while the store is open, and the tests to make of them after."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from evalstore.analysis import delong, reading, recounting
from evalstore.analysis.pairing import Pairing, pair
from evalstore.analysis.significance import FEW_RESAMPLES, Drawn, Observed, Tested
from evalstore.analysis.subjects import subject_of
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import Measure
from evalstore.metrics.registry import PER_CLASS, Feature, Metric
from evalstore.sampling.cells import Population, Sample, class_keys
from evalstore.sampling.lenses import Lens, lenses_for
from evalstore.tasks.base import Subject

Both = tuple[Observed, Observed]


@dataclass(frozen=True)
class Findings:
    """Uncorrected tests. A class comes with its row in the run, and a slice with its row in `slices`."""

    overall: Tested
    resamples: int
    classes: Mapping[str, Sequence[tuple[Row, bool, Tested]]]
    slices: Sequence[tuple[Row, Tested]]


@dataclass(frozen=True)
class Contrast:
    runs: tuple[StoredRun, StoredRun]
    subjects: tuple[Subject, Subject]
    pairing: Pairing
    observed: Both
    # For each lens, one paired sample or two independent ones. The first lens holds the measure.
    samples: Sequence[Sequence[Sample]]
    variance: float | None
    classes: Sequence[tuple[Row, Row]]
    slices: Sequence[tuple[Row, Both, Sequence[Sample]]] = field(default=())

    def test(self, session: Session, resamples: int, seed: int) -> Findings:
        drawn = [Drawn(session, samples, resamples, seed) for samples in self.samples]
        classes = {
            metric.name: [
                (
                    after,
                    before.thin or after.thin,
                    found.of_class(metric, after.key, *(self._of(row, metric) for row in (before, after))),
                )
                for before, after in self.classes
            ]
            for found in drawn
            for metric in found.samples[0].lens.per_class
        }
        slices = [
            (row, Drawn(session, samples, min(resamples, FEW_RESAMPLES), seed).of_measure(*observed))
            for row, observed, samples in self.slices
        ]
        return Findings(drawn[0].of_measure(*self.observed, self.variance), drawn[0].resamples, classes, slices)

    def _of(self, row: Row, metric: Metric) -> Observed:
        trials = getattr(row, f"{metric.name}_size", None)
        return Observed(
            getattr(row, metric.name), trials or row.size, trials if self.subjects[0].task.counts_once else None
        )


class _Reader:
    def __init__(
        self, session: Session, runs: tuple[StoredRun, StoredRun], measure: Measure, averaging: Averaging, sliced: bool
    ) -> None:
        self.session, self.runs = session, runs
        self.subjects = (subject_of(session, runs[0]), subject_of(session, runs[1]))
        self.pairing, self.keys = pair(session, runs, self.subjects), class_keys(self.subjects)
        self.source = reading.source_for(session, runs, [measure], sliced=sliced)
        self.values = reading.values(session, self.source, [measure], averaging, runs)
        self.measure, self.averaging = measure, averaging
        is_plain = reading.is_proportion(measure, self.subjects[0].task)
        self.trials = reading.trial_sizes(session, self.source, measure, averaging) if is_plain else {}

    def observed(self, run: StoredRun, slice_id: int) -> Observed:
        row, numbers = self.values[run.id, slice_id]
        trials = self.trials.get((run.id, slice_id))
        return Observed(numbers[self.measure.name], trials or row.w**2 / row.w2, trials)

    def populations(self, lens: Lens, *, sliced: bool = False) -> list[Population]:
        groups = [self.subjects] if self.pairing.paired else [(subject,) for subject in self.subjects]
        return [
            Population(self.session, lens, group, keys=self.keys, slices_from=0 if sliced else None) for group in groups
        ]

    def classes(self, names: Sequence[str]) -> list[tuple[Row, Row]]:
        """The classes that both truths hold."""
        rows = reading.class_rows(self.session, self.source, names, self.averaging, sizes=True) if names else []
        before, after = ({row.key: row for row in rows if row.run_id == run.id and row.listed} for run in self.runs)
        return [(before[key], row) for key, row in after.items() if key in before]

    def slices(self) -> list[tuple[Row, Both, Sequence[Sample]]]:
        if not self.source.sliced:
            return []
        (lens,) = lenses_for([self.measure], self.runs[1].features, self.averaging)
        if self.pairing.paired:
            own = {name.casefold() for name in self.runs[1].layout.slices}
            lent = {name.casefold() for name in self.runs[0].layout.slices} - own
            return self._paired_slices(lens, 1, own) + self._paired_slices(lens, 0, lent)
        before = {(row.name.casefold(), row.value): row for row in self._slice_rows(0)}
        shared = [
            (before[key], row) for row in self._slice_rows(1) if (key := (row.name.casefold(), row.value)) in before
        ]
        populations = self.populations(lens, sliced=True) if shared else []
        return [
            (
                rows[1],
                (self.observed(self.runs[0], rows[0].slice_id), self.observed(self.runs[1], rows[1].slice_id)),
                [population.sample(row.slice_id) for population, row in zip(populations, rows, strict=True)],
            )
            for rows in shared
        ]

    def _slice_rows(self, side: int) -> list[Row]:
        rows = (row for row, _ in self.values.values() if row.run_id == self.runs[side].id and row.name is not None)
        return sorted(rows, key=lambda row: row.slice_id)

    def _paired_slices(self, lens: Lens, side: int, names: Set[str]) -> list[tuple[Row, Both, Sequence[Sample]]]:
        """The slices of one run. The other is scored on the same examples, whatever slices it has itself."""
        rows = [row for row in self._slice_rows(side) if row.name.casefold() in names]
        if not rows:
            return []
        owner, other = self.runs[side], self.runs[1 - side]
        lent = recounting.on_slices_of(self.session, other, owner, self.measure, self.averaging)
        population = Population(self.session, lens, self.subjects, keys=self.keys, slices_from=side)
        found: list[tuple[Row, Both, Sequence[Sample]]] = []
        for row in rows:
            own = self.observed(owner, row.slice_id)
            theirs = own._replace(value=lent[row.slice_id])
            found.append((row, (theirs, own) if side else (own, theirs), [population.sample(row.slice_id)]))
        return found

    def variance(self) -> float | None:
        """DeLong's, for one class's ROC AUC without weights."""
        measure, subjects = self.measure, self.subjects
        defined = all(self.observed(run, WHOLE_RUN).value is not None for run in self.runs)
        if not (measure.metric.name == "roc_auc" and measure.of_one_class and defined) or any(
            s.layout.weighted for s in subjects
        ):
            return None
        groups = [subjects] if self.pairing.paired else [(subject,) for subject in subjects]
        return sum(delong.variance(self.session, group, measure) for group in groups)


def gather(
    session: Session,
    runs: tuple[StoredRun, StoredRun],
    measure: Measure,
    averaging: Averaging,
    per_class: Sequence[str] = (),
    *,
    sliced: bool = True,
) -> Contrast:
    """`runs` are the baseline and the run."""
    reader = _Reader(session, runs, measure, averaging, sliced)
    names = per_class if Feature.CLASSES in runs[1].features else ()
    lenses = lenses_for([measure], runs[1].features, averaging, [PER_CLASS[name] for name in names])
    return Contrast(
        runs,
        reader.subjects,
        reader.pairing,
        (reader.observed(runs[0], WHOLE_RUN), reader.observed(runs[1], WHOLE_RUN)),
        [[population.sample() for population in reader.populations(lens)] for lens in lenses],
        reader.variance(),
        reader.classes(names),
        reader.slices(),
    )
