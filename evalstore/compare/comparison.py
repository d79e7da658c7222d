"""Runs against a baseline: is each difference real, and where does it come from?"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalstore.compare import changes as changed_examples
from evalstore.compare import contrast
from evalstore.compare.contrast import Contrast, Findings
from evalstore.compare.significance import Tested, corrected
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS, Kind
from evalstore.results.base import Record, Rows
from evalstore.results.compare import (
    ClassDifference,
    Comparison,
    ConfusionChange,
    Difference,
    RunComparison,
    SliceDifference,
)
from evalstore.results.examples import Example
from evalstore.results.runs import Run
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import resolve_metric, same_task
from evalstore.stats.inference import detectable, is_too_few
from evalstore.tasks import TASKS
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import listing, number, plural, quoted_listing


def class_metric(spec: MetricSpec) -> str:
    """The per-class metric that best explains a change in `spec`."""
    if spec.metric.kind in (Kind.CLASS, Kind.CURVE):
        return spec.metric.name
    return "recall" if spec.metric.name in ("accuracy", "balanced_accuracy") else "f1"


@dataclass(frozen=True)
class Explained:
    contrast: Contrast
    changes: Counter[str] | None = None
    examples: Sequence[Example] = ()
    confusions: Sequence[ConfusionChange] = ()


def explain(session: Session, found: Contrast) -> Explained:
    confusions = (
        changed_examples.confusion_changes(session, found.runs, found.datasets)
        if found.datasets[0].task.has_confusion
        else []
    )
    if not found.pairing.paired:
        return Explained(found, confusions=confusions)
    changes, shown = changed_examples.sample_of(
        session, found.datasets[1], *changed_examples.changed(found.runs, found.datasets)
    )
    return Explained(found, changes, shown, confusions)


def _fields(tested: Tested) -> dict[str, Any]:
    return {field.name: getattr(tested, field.name) for field in dataclasses.fields(Difference)}


def _classes(findings: Findings, weighted: bool) -> list[ClassDifference]:
    classes = [
        ClassDifference(
            **_fields(tested),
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


def _slices(findings: Findings, spec: MetricSpec) -> list[SliceDifference]:
    slices = []
    for (row, _), tested in zip(
        findings.slices, corrected([test for _, test in findings.slices], spec.metric), strict=True
    ):
        numbers: dict[str, Any] = _fields(tested) | {"run_value": tested.value, "value": row.value}
        del numbers["test"]
        slices.append(SliceDifference(by=row.name, examples=row.n, small=row.n < metric_values.SMALL_SLICE, **numbers))
    return sorted(slices, key=lambda item: (item.by, not item.value, sort_key(item.value)))


def conclude(
    session: Session, explained: Sequence[Explained], spec: MetricSpec, resamples: int, seed: int
) -> list[RunComparison]:
    """Test each contrast, and correct over them all."""
    findings = [item.contrast.test(session, resamples, seed) for item in explained]
    overall = corrected([found.overall for found in findings], spec.metric)
    return [
        RunComparison(
            **_fields(tested),
            run=item.contrast.runs[1].run,
            paired=item.contrast.pairing.paired,
            detectable=detectable(tested.deviation, len(overall), item.contrast.runs[1].run.examples),
            standard_error=tested.deviation,
            resamples=found.resamples,
            shared=item.contrast.pairing.shared,
            changed_truths=item.contrast.pairing.changed_truths,
            fixed=None if item.changes is None else item.changes["fixed"],
            broken=None if item.changes is None else item.changes["broken"],
            classes=Rows(_classes(found, item.contrast.runs[1].schema.weighted)),
            slices=Rows(_slices(found, spec)),
            confusions=Rows(item.confusions),
            examples=Rows(item.examples),
        )
        for item, found, tested in zip(explained, findings, overall, strict=True)
    ]


def pairing_notes(contrasts: Sequence[Contrast], names: Mapping[int, str]) -> list[Note]:
    notes = [
        Note(
            "different_test_sets",
            f"{names[found.runs[1].id]} and {names[found.runs[0].id]} were not scored on the same test set: "
            f"{found.pairing.reason}. The test is unpaired, and a gap may come from the data.",
        )
        if found.pairing.shared is not None
        else Note(
            "unpaired",
            f"{names[found.runs[1].id]} and {names[found.runs[0].id]} are compared unpaired: {found.pairing.reason}.",
        )
        for found in contrasts
        if not found.pairing.paired
    ]
    if any(found.pairing.paired and not found.runs[0].schema.has_ids for found in contrasts):
        notes.append(Note("paired_by_position", "These runs have no ids, so their examples are paired by position."))
    return notes


def averaging_notes(
    session: Session, runs: Sequence[StoredRun], spec: MetricSpec, averaging: Averaging, names: Mapping[int, str]
) -> list[Note]:
    """Say where a value differs from that of `metrics`, which also averages over labels that the truth lacks."""
    across, alone = (
        metric_values.whole_runs(session, runs, [spec], dataclasses.replace(averaging, truth_only=only))
        for only in (True, False)
    )
    differing = [
        f"{number(alone[run.id][spec.name])} for {names[run.id]}"
        for run in runs
        if abs((across[run.id][spec.name] or 0) - (alone[run.id][spec.name] or 0)) > 1e-12
    ]
    if not differing:
        return []
    return [
        Note(
            "truth_classes_only",
            f"Across runs, {spec.name} covers the truth's classes only. `metrics` also counts labels that the truth "
            f"lacks, and gives {listing(differing, 3)}.",
        )
    ]


@dataclass(frozen=True)
class PreparedComparison:
    """A comparison whose cells have been read, and that needs the store no longer."""

    baseline: StoredRun
    spec: MetricSpec
    explained: Sequence[Explained]
    always_wrong: int | None
    suspects: Sequence[Example]
    names: Mapping[int, str]
    notes: Sequence[Note]

    def finish(self, session: Session, resamples: int, seed: int) -> Comparison:
        comparisons, notes = conclude(session, self.explained, self.spec, resamples, seed), list(self.notes)
        if (fewest := min(item.resamples for item in comparisons)) < resamples:
            notes.append(
                Note(
                    "fewer_resamples",
                    f"These runs have so many classes or scores that {fewest:,} resamples were drawn, not "
                    f"{resamples:,}.",
                )
            )
        if (
            size := min(run.examples for run in (self.baseline.run, *(c.run for c in comparisons)))
        ) < metric_values.SMALL_SLICE:
            how = "no gap could be significant" if is_too_few(size, 1) else "only a large gap can be significant"
            notes.append(
                Note(
                    "few_examples",
                    f"With {plural(size, TASKS[self.baseline.run.task].unit)}, intervals are rough and {how}.",
                )
            )
        if not self.spec.of_one_class and self.spec.metric.kind is not Kind.EXAMPLE:
            thin = sorted({found.label for item in comparisons for found in item.classes if found.thin}, key=sort_key)
            if thin and (self.spec.scope == "macro" or self.spec.name == "balanced_accuracy"):
                notes.append(
                    Note(
                        "thin_classes",
                        f"Thin classes, with under {metric_values.THIN} hits or misses, make the interval less sure: "
                        f"{quoted_listing(thin)}.",
                    )
                )
        names = Record((str(run_id), name) for run_id, name in self.names.items())
        return Comparison(
            self.spec.name,
            self.baseline.run,
            Rows(comparisons),
            self.always_wrong,
            Rows(self.suspects),
            tuple(notes),
            names,
        )


def paired_group(contrasts: Sequence[Contrast]) -> tuple[list[StoredRun], list[Any]]:
    """The baseline and the runs that are paired with it, with their datasets."""
    paired = [found for found in contrasts if found.pairing.paired]
    first = contrasts[0]
    return [first.runs[0], *(found.runs[1] for found in paired)], [
        first.datasets[0],
        *(found.datasets[1] for found in paired),
    ]


def gather(
    session: Session, baseline: StoredRun, runs: Sequence[StoredRun], spec: MetricSpec, averaging: Averaging
) -> PreparedComparison:
    contrasts = [contrast.gather(session, (baseline, run), spec, averaging, [class_metric(spec)]) for run in runs]
    names = display_names(run.run for run in (baseline, *runs))
    group, datasets = paired_group(contrasts)
    wrong, suspects = None, list[Example]()
    if len(group) > 1:
        counts, suspects = changed_examples.sample_of(
            session, datasets[0], *changed_examples.always_wrong(group, datasets)
        )
        wrong = counts[changed_examples.ALWAYS_WRONG]
    notes = pairing_notes(contrasts, names) + averaging_notes(session, [baseline, *runs], spec, averaging, names)
    return PreparedComparison(
        baseline, spec, [explain(session, found) for found in contrasts], wrong, suspects, names, notes
    )


def gather_named(
    session: Session, runs: Sequence[StoredRun], metric: str | None, beta: float | None
) -> PreparedComparison:
    """The first of `runs` is the baseline."""
    if len(runs) < 2:
        raise EvalstoreError("compare needs a baseline and at least one run to compare with it.")
    same_task(runs)
    spec = resolve_metric(session, runs, metric, beta=beta)
    others = list({run.id: run for run in runs[1:]}.values())
    return gather(session, runs[0], others, spec, Averaging(beta or 1.0, truth_only=True))


def reversed_view(item: RunComparison, baseline: Run) -> RunComparison:
    """The same test with the two runs' roles swapped, without its details."""
    delta, low, high = (None if value is None else -value for value in (item.delta, item.high, item.low))
    swapped: dict[str, Any] = {
        "baseline_value": item.value,
        "value": item.baseline_value,
        "fixed": item.broken,
        "broken": item.fixed,
    }
    details: dict[str, Any] = dict.fromkeys(("classes", "slices", "confusions", "examples"), Rows())
    return dataclasses.replace(item, run=baseline, delta=delta, low=low, high=high, **swapped, **details)
