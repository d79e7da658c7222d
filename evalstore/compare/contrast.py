"""One run against one baseline: the cells to read while the store is open, and the tests to make of them after."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from evalstore.compare import delong
from evalstore.compare.pairing import Pairing, pair
from evalstore.compare.significance import FEW_RESAMPLES, BootstrapTest, Observed, Tested
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, Capability, Metric
from evalstore.sampling.cells import Population, Sample, class_keys
from evalstore.sampling.scorers import Scorer, scorers_for
from evalstore.scoring import recount
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks.base import RunDataset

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
    datasets: tuple[RunDataset, RunDataset]
    pairing: Pairing
    observed: Both
    # For each scorer, one paired sample or two independent ones. The first scorer holds the spec.
    samples: Sequence[Sequence[Sample]]
    variance: float | None
    classes: Sequence[tuple[Row, Row]]
    slices: Sequence[tuple[Row, Both, Sequence[Sample]]] = field(default=())

    def test(self, session: Session, resamples: int, seed: int) -> Findings:
        drawn = [BootstrapTest(session, samples, resamples, seed) for samples in self.samples]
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
            for metric in found.samples[0].scorer.per_class
        }
        slices = [
            (row, BootstrapTest(session, samples, min(resamples, FEW_RESAMPLES), seed).of_metric(*observed))
            for row, observed, samples in self.slices
        ]
        return Findings(drawn[0].of_metric(*self.observed, self.variance), drawn[0].resamples, classes, slices)

    def _of(self, row: Row, metric: Metric) -> Observed:
        trials = getattr(row, f"{metric.name}_size", None)
        return Observed(
            getattr(row, metric.name), trials or row.size, trials if self.datasets[0].task.counts_once else None
        )


class _Reader:
    def __init__(
        self, session: Session, runs: tuple[StoredRun, StoredRun], spec: MetricSpec, averaging: Averaging, sliced: bool
    ) -> None:
        self.session, self.runs = session, runs
        self.datasets = (dataset_of(session, runs[0]), dataset_of(session, runs[1]))
        self.pairing, self.keys = pair(session, runs, self.datasets), class_keys(self.datasets)
        self.source = metric_values.source_for(session, runs, [spec], sliced=sliced)
        self.values = metric_values.values(session, self.source, [spec], averaging, runs)
        self.spec, self.averaging = spec, averaging
        is_plain = metric_values.is_proportion(spec, self.datasets[0].task)
        self.trials = metric_values.trial_sizes(session, self.source, spec, averaging) if is_plain else {}

    def observed(self, run: StoredRun, slice_id: int) -> Observed:
        row, numbers = self.values[run.id, slice_id]
        trials = self.trials.get((run.id, slice_id))
        return Observed(numbers[self.spec.name], trials or row.w**2 / row.w2, trials)

    def populations(self, scorer: Scorer, *, sliced: bool = False) -> list[Population]:
        groups = [self.datasets] if self.pairing.paired else [(dataset,) for dataset in self.datasets]
        return [
            Population(self.session, scorer, group, keys=self.keys, slices_from=0 if sliced else None)
            for group in groups
        ]

    def classes(self, names: Sequence[str]) -> list[tuple[Row, Row]]:
        """The classes that both truths hold."""
        rows = metric_values.class_rows(self.session, self.source, names, self.averaging, sizes=True) if names else []
        before, after = ({row.key: row for row in rows if row.run_id == run.id and row.listed} for run in self.runs)
        return [(before[key], row) for key, row in after.items() if key in before]

    def slices(self) -> list[tuple[Row, Both, Sequence[Sample]]]:
        if not self.source.sliced:
            return []
        (scorer,) = scorers_for([self.spec], self.runs[1].capabilities, self.averaging)
        if self.pairing.paired:
            own = {name.casefold() for name in self.runs[1].schema.slices}
            lent = {name.casefold() for name in self.runs[0].schema.slices} - own
            return self._paired_slices(scorer, 1, own) + self._paired_slices(scorer, 0, lent)
        before = {(row.name.casefold(), row.value): row for row in self._slice_rows(0)}
        shared = [
            (before[key], row) for row in self._slice_rows(1) if (key := (row.name.casefold(), row.value)) in before
        ]
        populations = self.populations(scorer, sliced=True) if shared else []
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

    def _paired_slices(self, scorer: Scorer, side: int, names: Set[str]) -> list[tuple[Row, Both, Sequence[Sample]]]:
        """The slices of one run. The other is scored on the same examples, whatever slices it has itself."""
        rows = [row for row in self._slice_rows(side) if row.name.casefold() in names]
        if not rows:
            return []
        owner, other = self.runs[side], self.runs[1 - side]
        lent = recount.on_slices_of(self.session, other, owner, self.spec, self.averaging)
        population = Population(self.session, scorer, self.datasets, keys=self.keys, slices_from=side)
        found: list[tuple[Row, Both, Sequence[Sample]]] = []
        for row in rows:
            own = self.observed(owner, row.slice_id)
            theirs = own._replace(value=lent[row.slice_id])
            found.append((row, (theirs, own) if side else (own, theirs), [population.sample(row.slice_id)]))
        return found

    def variance(self) -> float | None:
        """DeLong's, for one class's ROC AUC without weights."""
        spec, datasets = self.spec, self.datasets
        defined = all(self.observed(run, WHOLE_RUN).value is not None for run in self.runs)
        if not (spec.metric.name == "roc_auc" and spec.of_one_class and defined) or any(
            s.schema.weighted for s in datasets
        ):
            return None
        groups = [datasets] if self.pairing.paired else [(dataset,) for dataset in datasets]
        return sum(delong.variance(self.session, group, spec) for group in groups)


def gather(
    session: Session,
    runs: tuple[StoredRun, StoredRun],
    spec: MetricSpec,
    averaging: Averaging,
    per_class: Sequence[str] = (),
    *,
    sliced: bool = True,
) -> Contrast:
    """`runs` are the baseline and the run."""
    reader = _Reader(session, runs, spec, averaging, sliced)
    names = per_class if Capability.CLASSES in runs[1].capabilities else ()
    scorers = scorers_for([spec], runs[1].capabilities, averaging, [PER_CLASS[name] for name in names])
    return Contrast(
        runs,
        reader.datasets,
        reader.pairing,
        (reader.observed(runs[0], WHOLE_RUN), reader.observed(runs[1], WHOLE_RUN)),
        [[population.sample() for population in reader.populations(scorer)] for scorer in scorers],
        reader.variance(),
        reader.classes(names),
        reader.slices(),
    )
