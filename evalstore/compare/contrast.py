"""One run against one baseline: the cells of both, and the tests of their gap."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evalstore.compare.corrections import OneSided, one_sided_corrections
from evalstore.compare.pairing import Datasets, Pairing, Runs, pair
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.estimates.rows import reweighted
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, Capability, Metric
from evalstore.scoring import class_mix, parts
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import dataset_of
from evalstore.scoring.intervals import FEW_RESAMPLES
from evalstore.scoring.values import labelled
from evalstore.stats import delong
from evalstore.stats.cells import Population, Sample, class_keys, clustering
from evalstore.stats.estimated_gaps import gap_test
from evalstore.stats.inference import ALPHA
from evalstore.stats.scorers import Scorer, scorers_for
from evalstore.stats.significance import GapResult, Values, by_delong, confirmed, untested
from evalstore.tasks.summaries import CLASS_TYPES


class SlicePlace(NamedTuple):
    """A slice column, one of its values, and the number of examples that have it."""

    name: str
    value: str
    n: int


class SliceCells(NamedTuple):
    place: SlicePlace
    # Given where its cells don't hold them exactly.
    values: Values | None
    samples: Sequence[Sample]
    # Of unpaired runs: their examples at the same mix of classes.
    at_one_mix: Sequence[Sample] = ()

    def test(self, session: Session, resamples: int, seed: int) -> GapResult:
        """A gap counts only so far as it remains at the same mix."""
        tested = gap_test(session, self.samples, resamples, seed).of_metric(self.values)
        if not self.at_one_mix or tested.p_value is None or tested.p_value >= ALPHA:
            return tested
        again = gap_test(session, self.at_one_mix, resamples, seed).of_metric()
        return confirmed(self.samples[0].scorer.specs[0].metric, tested, again)


@dataclass(frozen=True)
class Findings:
    """Uncorrected tests. A class comes with its row in the run, and whether it is thin in either."""

    overall: GapResult
    resamples: int
    classes: Mapping[str, Sequence[tuple[Row, bool, GapResult]]]
    slices: Sequence[tuple[SlicePlace, GapResult]]


def _held_before(now: Findings, before: Findings, one_sided: OneSided) -> Findings:
    """A gap in favour of the run whose mistakes were reviewed counts only so far as it was there before the review."""

    def held(metric: Metric, test: GapResult, earlier: GapResult | None) -> GapResult:
        if not test.delta or ((test.delta > 0) == metric.higher_is_better) != bool(one_sided.favoured):
            return test
        return confirmed(metric, test, earlier)

    of_classes = {(name, row.key): test for name, rows in before.classes.items() for row, _, test in rows}
    of_slices = {place[:2]: test for place, test in before.slices}
    classes = {
        name: [(row, thin, held(PER_CLASS[name], test, of_classes.get((name, row.key)))) for row, thin, test in rows]
        for name, rows in now.classes.items()
    }
    slices = [(place, held(one_sided.metric, test, of_slices.get(place[:2]))) for place, test in now.slices]
    return Findings(held(one_sided.metric, now.overall, before.overall), now.resamples, classes, slices)


@dataclass(frozen=True)
class Contrast:
    runs: Runs
    pairing: Pairing
    # On the examples that are compared, and over each entire run.
    values: Values
    whole: Values
    # For each scorer, one paired sample or two independent ones. The first holds the spec, unless `settled` does.
    samples: Sequence[Sequence[Sample]]
    classes: Sequence[tuple[Row, Row]] = ()
    slices: Sequence[SliceCells] = ()
    # DeLong's test, which needs no draws, and the tests of classes that repeat it.
    settled: GapResult | None = None
    settled_classes: Mapping[str, Mapping[str, GapResult]] = field(default_factory=dict)
    # Where the truth was corrected only in one run's favour: that, and the same contrast before the corrections.
    one_sided: OneSided | None = None
    uncorrected: "Contrast | None" = None

    @property
    def datasets(self) -> Datasets:
        return self.pairing.datasets

    @property
    def examples(self) -> int:
        return self.pairing.examples or self.runs[1].run.examples

    @property
    def clusters(self) -> int | None:
        """Of unpaired runs, the smaller number."""
        return min((sample.clusters for part in self.samples for sample in part if sample.clusters), default=None)

    def test(self, session: Session, resamples: int, seed: int) -> Findings:
        drawn = [gap_test(session, samples, resamples, seed) for samples in self.samples]
        by_metric = {metric.name: found for found in drawn for metric in found.scorer.per_class}

        def of_class(name: str, before: Row, after: Row) -> GapResult:
            values = (getattr(before, name), getattr(after, name))
            if name in by_metric:
                return by_metric[name].of_class(PER_CLASS[name], after.key, values)
            return self.settled_classes[name].get(after.key) or untested(values)

        classes = {
            name: [(after, before.thin or after.thin, of_class(name, before, after)) for before, after in self.classes]
            for name in (*self.settled_classes, *by_metric)
        }
        slices = [(it.place, it.test(session, min(resamples, FEW_RESAMPLES), seed)) for it in self.slices]
        overall = self.settled or drawn[0].of_metric(self.values)
        findings = Findings(overall, min((found.resamples for found in drawn), default=resamples), classes, slices)
        if self.uncorrected is None or self.one_sided is None:
            return findings
        return _held_before(findings, self.uncorrected.test(session, resamples, seed), self.one_sided)


class Reader:
    """What the store holds of several runs, read once for any number of contrasts between them."""

    def __init__(
        self,
        session: Session,
        runs: Sequence[StoredRun],
        spec: MetricSpec,
        averaging: Averaging,
        per_class: Sequence[str] = (),
        *,
        sliced: bool = True,
    ) -> None:
        self.session, self.spec, self.averaging = session, spec, averaging
        self.per_class = per_class if all(Capability.CLASSES in run.capabilities for run in runs) else ()
        self.datasets = {run.id: dataset_of(session, run) for run in runs}
        source = metric_values.source_for(session, runs, [spec], sliced=sliced)
        found = sorted(metric_values.values(session, source, [spec], averaging, runs).items())
        self.values = {place: numbers[spec.name] for place, (_, numbers) in found}
        self.slices: defaultdict[int, list[Row]] = defaultdict(list)
        self.classes: defaultdict[int, list[Row]] = defaultdict(list)
        for _, (row, _) in found:
            self.slices[row.run_id] += [row] if row.name is not None else []
        if self.per_class or spec.metric.has_delong:
            for row in metric_values.class_rows(session, source, self.per_class, averaging):
                self.classes[row.run_id].append(row)

    def contrast(self, runs: Runs, pairing: Pairing | None = None) -> Contrast:
        """`runs` are the baseline and the run."""
        pairing = pairing or pair(
            self.session, runs, (self.datasets[runs[0].id], self.datasets[runs[1].id]), [self.spec]
        )
        found = self._contrast(runs, pairing)
        if (one_sided := one_sided_corrections(self.session, runs, pairing, self.spec)) is None:
            return found
        earlier = self._contrast(runs, replace(pairing, kind="shared", datasets=one_sided.uncorrected))
        return replace(found, one_sided=one_sided, uncorrected=earlier)

    def _contrast(self, runs: Runs, given: Pairing) -> Contrast:
        spec, pairing = self.spec, given.as_a_whole(self.session)
        whole = (self.values[runs[0].id, WHOLE_RUN], self.values[runs[1].id, WHOLE_RUN])
        values, rows = whole, [self.classes[run.id] for run in runs]
        if pairing.needs_recount:
            (before, rows[0]), (after, rows[1]) = (self._recounted(runs, pairing, side) for side in (0, 1))
            values = (before, after)
        known = {row.key: row for row in rows[0] if row.listed}
        classes = [
            (known[row.key], row) for row in rows[1] if row.listed and row.key in known and not pairing.relettered
        ]

        capabilities, per_class = runs[1].capabilities, list(self.per_class)
        settled, settled_classes = None, {}
        if found := self._delong(pairing, values, classes):
            key, settled = found
            if spec.metric.name in per_class and all(len(it.schema.score_codes) == 1 for it in pairing.datasets):
                per_class.remove(spec.metric.name)
                settled_classes = {spec.metric.name: {key: settled}}
        metrics = [PER_CLASS[name] for name in per_class]
        scorers = scorers_for([] if settled else [spec], capabilities, self.averaging, metrics)
        (plain,) = scorers_for([spec], capabilities, self.averaging)
        wanted = self._wanted_slices(runs, pairing)

        samples, slices = [], []
        for scorer in [*scorers, *([plain] if settled and any(wanted) else [])]:
            populations = self._populations(pairing, scorer, wanted if scorer.specs else ([], []))
            if scorer in scorers:
                samples.append([population.sample() for population in populations])
            if scorer.specs and any(wanted):
                slices = self._slices(runs, pairing, populations, wanted, plain)
            for population in populations:
                population.close()
        return Contrast(runs, given, values, whole, samples, classes, slices, settled, settled_classes)

    def _recounted(self, runs: Runs, pairing: Pairing, side: int) -> tuple[float | None, list[Row]]:
        """One run's value and classes on the shared examples."""
        session, run = self.session, runs[side]
        source = parts.summaries_of(session, pairing.datasets[side], run, [self.spec], None, self.averaging)
        source = replace(
            source, classes=labelled(session.upload(pairing.datasets[side].classes, **CLASS_TYPES), run.id)
        )
        _, numbers = metric_values.values(session, source, [self.spec], self.averaging, [run])[run.id, WHOLE_RUN]
        rows = metric_values.class_rows(session, source, self.per_class, self.averaging) if self.classes[run.id] else []
        return numbers[self.spec.name], list(rows)

    def _populations(self, pairing: Pairing, scorer: Scorer, wanted: Sequence[Sequence[Row]]) -> list[Population]:
        session, keys = self.session, class_keys(pairing.datasets)
        if pairing.matched:
            sides = [side for side in (0, 1) if wanted[side]]
            return [Population(session, scorer, pairing.datasets, keys=keys, slices_from=sides)]
        return [
            Population(session, scorer, [dataset], keys=keys, slices_from=[0] if rows else [])
            for dataset, rows in zip(pairing.datasets, wanted, strict=True)
        ]

    def _wanted_slices(self, runs: Runs, pairing: Pairing) -> tuple[list[Row], list[Row]]:
        """Matched runs lend each other their slices. Others need a slice in both, and the two lists then match."""
        before, after = (self.slices[run.id] for run in runs)
        if pairing.matched:
            own = {name.casefold() for name in runs[1].schema.slices}
            return [row for row in before if row.name.casefold() not in own], after
        known = {(row.name.casefold(), row.value): row for row in before}
        after = [row for row in after if (row.name.casefold(), row.value) in known]
        return [known[row.name.casefold(), row.value] for row in after], after

    def _slices(
        self,
        runs: Runs,
        pairing: Pairing,
        populations: Sequence[Population],
        wanted: Sequence[list[Row]],
        plain: Scorer,
    ) -> list[SliceCells]:
        def sampled(population: Population, side: int, rows: Sequence[Row]) -> dict[int, Sample]:
            found = population.slices(side, [row.slice_id for row in rows])
            return {number: replace(sample, scorer=plain) for number, sample in found.items()}

        if not pairing.matched:
            first, second = (sampled(it, 0, rows) for it, rows in zip(populations, wanted, strict=True))
            before, after = (self._on_slices_of(runs, pairing, side, side) for side in (0, 1))
            alike = self._at_one_mix(pairing, wanted, plain)
            return [
                SliceCells(
                    SlicePlace(b.name, b.value, b.n),
                    (before[a.slice_id], after[b.slice_id]),
                    [first[a.slice_id], second[b.slice_id]],
                    alike.get(b.slice_id, ()),
                )
                for a, b in zip(*wanted, strict=True)
                if not pairing.left_out or (a.slice_id in first and b.slice_id in second)
            ]
        found = []
        for side in (side for side in (1, 0) if wanted[side]):
            samples = sampled(populations[0], side, wanted[side])
            exact = [] if plain.swappable else [self._on_slices_of(runs, pairing, own, side) for own in (0, 1)]
            for row in wanted[side]:
                if (sample := samples.get(row.slice_id)) and sample.n.any():
                    values = (exact[0].get(row.slice_id), exact[1].get(row.slice_id)) if exact else None
                    found.append(SliceCells(SlicePlace(row.name, row.value, round(sample.n.sum())), values, [sample]))
        return found

    def _at_one_mix(self, pairing: Pairing, wanted: Sequence[list[Row]], scorer: Scorer) -> dict[int, list[Sample]]:
        """By the second run's slice ids."""
        if not all(class_mix.matters(it, self.spec) for it in pairing.datasets) or self.spec.metric.grows_with_size:
            return {}
        pairs = [(a.slice_id, b.slice_id) for a, b in zip(*wanted, strict=True)]
        keys, sides = class_keys(pairing.datasets), []
        for side, dataset in enumerate(
            class_mix.slices_at_one_mix(self.session, list(map(reweighted, pairing.datasets)), pairs)
        ):
            population = Population(self.session, scorer, [dataset], keys=keys, slices_from=[0])
            sides.append(population.slices(0, [ids[side] for ids in pairs]))
            population.close()
        return {b: [sides[0][a], sides[1][b]] for a, b in pairs if a in sides[0] and b in sides[1]}

    def _on_slices_of(self, runs: Runs, pairing: Pairing, side: int, owner: int) -> dict[int, float | None]:
        """One run's value on each slice of either run."""
        session, run = self.session, runs[side]
        if side == owner and not pairing.needs_recount:
            return {row.slice_id: self.values[run.id, row.slice_id] for row in self.slices[run.id]}
        dataset = pairing.datasets[side]
        dataset = dataset if side == owner else parts.with_slices_of(dataset, pairing.datasets[owner])
        slices = tables.rows_of(tables.slices, runs[owner].id)
        found = parts.values_on(session, dataset, run, self.spec, self.averaging, slices)
        return {slice_id: value for slice_id, (value, _) in found.items()}

    def _delong(
        self, pairing: Pairing, values: Values, classes: Sequence[tuple[Row, Row]]
    ) -> tuple[str, GapResult] | None:
        """The class and its test, for one class's ROC AUC over independent examples without weights."""
        spec, datasets = self.spec, pairing.datasets
        if not (spec.metric.has_delong and spec.of_one_class) or None in values:
            return None
        rows = next((both for both in classes if (both[1].key == spec.key if spec.key else both[1].positive)), None)
        if rows is None or any(it.schema.weighted for it in datasets) or clustering(self.session, datasets)[0]:
            return None
        groups = [datasets] if pairing.matched else [(dataset,) for dataset in datasets]
        variance = sum(delong.variance(self.session, group, spec) for group in groups)
        size = min(row.support if row.tn is None else min(row.support, row.fp + row.tn) for row in rows)
        return rows[1].key, by_delong(spec.metric, values, variance, size)
