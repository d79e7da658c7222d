"""Runs against a baseline: is each difference real, and where does it come from?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evalstore.compare import changes as changed_examples
from evalstore.compare.contrast import Contrast, Findings
from evalstore.compare.options import CompareOptions
from evalstore.compare.results import (
    ClassDifference,
    ConfusionChange,
    Example,
    Pair,
    RunComparison,
    SliceDifference,
    Whole,
)
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.results import Rows
from evalstore.metrics.averages import SMALL_SLICE, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, Capability
from evalstore.stats.results import Difference, fields_of
from evalstore.stats.significance import corrected, detectable, examples_needed, gap_of, within_margin
from evalstore.tasks.base import RunDataset
from evalstore.text.spelling import sort_key

_CHANGES = ("fixed", "broken", "improved", "worsened")
_NO_OPTIONS = CompareOptions()


@dataclass(frozen=True)
class ContrastDetails:
    contrast: Contrast
    changes: Counter[str] | None = None
    examples: Sequence[Example] = ()
    confusions: Sequence[ConfusionChange] = ()


def _has_examples(found: Contrast) -> bool:
    return found.pairing.matched and all(run.schema.has_rows for run in found.runs)


def explain(session: Session, found: Contrast, spec: MetricSpec, averaging: Averaging) -> ContrastDetails:
    has_classes = all(Capability.CLASSES in run.capabilities for run in found.runs)
    confused = has_classes and found.datasets[0].task.has_confusion
    matrices = [
        changed_examples.confusions_of(session, dataset)
        for dataset in found.pairing.as_a_whole(session).datasets
        if confused
    ]
    confusions = changed_examples.confusion_changes(*matrices) if confused else []
    if not found.pairing.matched:
        return ContrastDetails(found, confusions=confusions)
    changes, shown = changed_examples.between(session, found.runs, found.datasets, spec, averaging)
    # The cells that a cluster joined can be counted, but they are no examples to show.
    return ContrastDetails(found, changes, shown if _has_examples(found) else (), confusions)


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
        slices.append(SliceDifference(by=row.name, examples=row.n, small=row.n < SMALL_SLICE, **numbers))
    return sorted(slices, key=lambda item: (item.by, not item.value, sort_key(item.value)))


def conclude(
    session: Session,
    explained: Sequence[ContrastDetails],
    spec: MetricSpec,
    resamples: int,
    seed: int,
    *,
    among: int | None = None,
    options: CompareOptions = _NO_OPTIONS,
) -> list[RunComparison]:
    """Test each contrast, and correct over them all, or over `among` where they were picked from more."""
    findings = [item.contrast.test(session, resamples, seed) for item in explained]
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


def paired_group(contrasts: Sequence[Contrast]) -> tuple[list[StoredRun], list[RunDataset]]:
    """The baseline and the runs whose examples can be set beside its own, with their datasets."""
    matched = [found for found in contrasts if _has_examples(found)]
    first = (matched or contrasts)[0]
    return [first.runs[0], *(it.runs[1] for it in matched)], [first.datasets[0], *(it.datasets[1] for it in matched)]
