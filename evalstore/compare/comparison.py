"""Runs against a baseline: is each difference real, and where does it come from?"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalstore.compare import changes as changed_examples
from evalstore.compare.contrast import Contrast, Findings, Reader, findings_of
from evalstore.compare.members import hidden_runs
from evalstore.compare.notes import averaging_notes, evidence_notes, pairing_notes, unreachable_note
from evalstore.compare.significance import corrected, detectable, examples_needed, gap_of, within_margin
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, Capability
from evalstore.options.compare import CompareOptions
from evalstore.results.base import Record, Rows
from evalstore.results.compare import (
    ClassDifference,
    Comparison,
    ConfusionChange,
    Difference,
    Pair,
    RunComparison,
    SliceDifference,
    Whole,
)
from evalstore.results.examples import Example
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import read_costs, require_use
from evalstore.scoring.datasets import resolve_metric, same_task
from evalstore.tasks.base import RunDataset
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key

_CHANGES = ("fixed", "broken", "improved", "worsened")
_NO_OPTIONS = CompareOptions()


@dataclass(frozen=True)
class Explained:
    contrast: Contrast
    changes: Counter[str] | None = None
    examples: Sequence[Example] = ()
    confusions: Sequence[ConfusionChange] = ()


def _has_examples(found: Contrast) -> bool:
    return found.pairing.matched and all(run.schema.has_rows for run in found.runs)


def explain(session: Session, found: Contrast, spec: MetricSpec, averaging: Averaging) -> Explained:
    has_classes = all(Capability.CLASSES in run.capabilities for run in found.runs)
    confused = has_classes and found.datasets[0].task.has_confusion
    matrices = [changed_examples.confusions_of(session, dataset) for dataset in found.datasets if confused]
    confusions = changed_examples.confusion_changes(*matrices) if confused else []
    if not found.pairing.matched:
        return Explained(found, confusions=confusions)
    changes, shown = changed_examples.between(session, found.runs, found.datasets, spec, averaging)
    # The cells that a cluster joined can be counted, but they are no examples to show.
    return Explained(found, changes, shown if _has_examples(found) else (), confusions)


def fields_of(tested: Difference) -> dict[str, Any]:
    return {field.name: getattr(tested, field.name) for field in dataclasses.fields(Difference)}


def pairs_of(names: Iterable[tuple[str, str]], tests: Sequence[Difference]) -> Rows[Pair]:
    return Rows(
        Pair(*both, it.delta, it.low, it.high, it.p_value, it.p_adjusted, it.verdict)
        for both, it in zip(names, tests, strict=True)
    )


def _classes(findings: Findings, weighted: bool) -> list[ClassDifference]:
    classes = [
        ClassDifference(
            **fields_of(tested),
            label=row.label,
            metric=name,
            support=row.support if weighted else round(row.support),
            thin=thin,
        )
        for name, found in findings.classes.items()
        for (row, thin, _), tested in zip(
            found, corrected([test for _, _, test in found], PER_CLASS[name]), strict=True
        )
    ]
    return sorted(
        classes, key=lambda item: (item.delta is None, -round(abs(item.delta or 0), 12), sort_key(item.label))
    )


def slice_differences(findings: Findings, spec: MetricSpec) -> list[SliceDifference]:
    """Corrected over the slices."""
    slices = []
    for (row, _), tested in zip(
        findings.slices, corrected([test for _, test in findings.slices], spec.metric), strict=True
    ):
        numbers: dict[str, Any] = fields_of(tested) | {"run_value": tested.value, "value": row.value}
        del numbers["test"]
        slices.append(SliceDifference(by=row.name, examples=row.n, small=row.n < metric_values.SMALL_SLICE, **numbers))
    return sorted(slices, key=lambda item: (item.by, not item.value, sort_key(item.value)))


def conclude(
    session: Session,
    explained: Sequence[Explained],
    spec: MetricSpec,
    resamples: int,
    seed: int,
    *,
    among: int | None = None,
    options: CompareOptions = _NO_OPTIONS,
) -> list[RunComparison]:
    """Test each contrast, and correct over them all, or over `among` where they were picked from more."""
    findings = findings_of(session, [item.contrast for item in explained], resamples, seed)
    overall = corrected([found.overall for found in findings], spec.metric, among)
    tests, results = max(len(overall), among or 0), []
    for item, found, tested in zip(explained, findings, overall, strict=True):
        contrast, pairing = item.contrast, item.contrast.pairing
        changes: dict[str, Any] = {name: None if item.changes is None else item.changes[name] for name in _CHANGES}
        results.append(
            RunComparison(
                **fields_of(tested),
                **changes,
                run=contrast.runs[1].run,
                paired=pairing.paired,
                detectable=detectable(tested, tests, contrast.clusters or contrast.examples),
                standard_error=tested.deviation,
                resamples=found.resamples,
                shared=pairing.shared,
                changed_truths=pairing.changed_truths,
                classes=Rows(_classes(found, contrast.runs[1].schema.weighted)),
                slices=Rows(slice_differences(found, spec)),
                confusions=Rows(item.confusions),
                examples=Rows(item.examples),
                pairing=pairing.kind,
                whole=Whole(*contrast.whole, gap_of(contrast.whole)),
                clusters=contrast.clusters,
                within_margin=within_margin(spec.metric, tested, options.margin),
                examples_needed=examples_needed(tested, options.detect, contrast.examples, tests),
            )
        )
    return results


@dataclass(frozen=True)
class PreparedComparison:
    """A comparison whose cells have been read, and that needs the store no longer."""

    baseline: StoredRun
    spec: MetricSpec
    averaging: Averaging
    explained: Sequence[Explained]
    # For all pairs, those that leave the baseline out.
    others: Sequence[Explained]
    always_wrong: int | None
    suspects: Sequence[Example]
    names: Mapping[int, str]
    notes: Sequence[Note]
    options: CompareOptions

    def finish(self, session: Session, resamples: int, seed: int) -> Comparison:
        every, names, options = [*self.explained, *self.others], self.names, self.options
        tests = conclude(session, every, self.spec, resamples, seed, options=options)
        comparisons, contrasts = tests[: len(self.explained)], [item.contrast for item in every]
        notes = [*self.notes, *evidence_notes(contrasts, comparisons, self.spec, resamples)]
        if options.detect is not None:
            unmet = [names[item.run.id] for item in comparisons if item.examples_needed is None]
            notes += unreachable_note(unmet, options.detect)
        pairs = ((names[found.runs[0].id], names[found.runs[1].id]) for found in contrasts)
        return Comparison(
            self.spec.name,
            self.baseline.run,
            Rows(comparisons),
            self.always_wrong,
            Rows(self.suspects),
            tuple(notes),
            Record((str(run_id), name) for run_id, name in names.items()),
            pairs_of(pairs, tests) if options.all_pairs else Rows(),
            margin=options.margin,
            detect=options.detect,
        )


def paired_group(contrasts: Sequence[Contrast]) -> tuple[list[StoredRun], list[RunDataset]]:
    """The baseline and the runs whose examples can be set beside its own, with their datasets."""
    matched = [found for found in contrasts if _has_examples(found)]
    first = (matched or contrasts)[0]
    return [first.runs[0], *(it.runs[1] for it in matched)], [first.datasets[0], *(it.datasets[1] for it in matched)]


def gather(
    session: Session,
    baseline: StoredRun,
    runs: Sequence[StoredRun],
    spec: MetricSpec,
    averaging: Averaging,
    options: CompareOptions = _NO_OPTIONS,
) -> PreparedComparison:
    every = [baseline, *runs]
    reader = Reader(session, every, spec, averaging, [spec.class_metric])
    contrasts, others = [reader.contrast((baseline, run)) for run in runs], []
    if options.all_pairs and len(runs) > 1:
        plain = Reader(session, runs, spec, averaging, sliced=False)
        others = [plain.contrast(both) for both in itertools.combinations(runs, 2)]
    names = display_names(run.run for run in every)
    group, datasets = paired_group(contrasts)
    wrong, suspects = None, list[Example]()
    if len(group) > 1:
        counts, suspects = changed_examples.sample_of(
            session, datasets[0], *changed_examples.always_wrong(group, datasets)
        )
        wrong = counts[changed_examples.ALWAYS_WRONG]
    notes = pairing_notes([*contrasts, *others], names) + averaging_notes(session, every, spec, averaging, names)
    explained, rest = [explain(session, found, spec, averaging) for found in contrasts], list(map(Explained, others))
    return PreparedComparison(baseline, spec, averaging, explained, rest, wrong, suspects, names, notes, options)


def requested_metric(
    session: Session, runs: Sequence[StoredRun], options: CompareOptions
) -> tuple[MetricSpec, Averaging]:
    same_task(runs)
    costs = read_costs(session, options.costs)
    spec = resolve_metric(session, runs, options.metric, beta=options.beta, costs=costs)
    require_use(costs, [spec])
    return spec, Averaging(options.beta or 1.0, truth_only=True)


def pairs_among(runs: Sequence[StoredRun], options: CompareOptions) -> list[tuple[StoredRun, StoredRun]]:
    """The pairs that will be tested. The first of `runs` is the baseline."""
    return list(itertools.combinations(runs, 2)) if options.all_pairs else [(runs[0], run) for run in runs[1:]]


def gather_named(session: Session, runs: Sequence[StoredRun], options: CompareOptions) -> PreparedComparison:
    """The first of `runs` is the baseline."""
    if len(runs) < 2:
        raise EvalstoreError("compare needs a baseline and at least one run to compare with it.")
    others = list({run.id: run for run in runs[1:]}.values())
    prepared = gather(session, runs[0], others, *requested_metric(session, runs, options), options)
    return dataclasses.replace(prepared, notes=[*hidden_runs(session, runs), *prepared.notes])
