"""What a report reads from the rows of the runs that it shows in detail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalstore.compare import changes
from evalstore.compare.comparison import ContrastDetails
from evalstore.compare.contrast import Contrast, Reader
from evalstore.compare.results import ConfusionChange
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.reports.content.calibration import calibration_of
from evalstore.reports.content.findings import Diagnosis, find
from evalstore.reports.content.mistakes import count_mistakes, stage_mistakes
from evalstore.reports.content.sample import sample
from evalstore.reports.content.scores import curves_of
from evalstore.reports.content.subsets import GradedRuns
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Entry, ExampleList, Subset
from evalstore.scoring.datasets import dataset_of

Contrasts = Mapping[tuple[int, int], Contrast]


@dataclass(frozen=True)
class Details:
    entries: Mapping[int, Entry]
    pairs: Mapping[tuple[int, int], ContrastDetails]
    findings: Diagnosis
    examples: Mapping[Subset, ExampleList]


def contrasts_of(
    session: Session,
    runs: Sequence[StoredRun],
    pairs: Sequence[tuple[int, int]],
    spec: MetricSpec,
    averaging: Averaging,
) -> Contrasts:
    if not pairs:
        return {}
    reader, by_id = Reader(session, runs, spec, averaging, [spec.class_metric]), {run.id: run for run in runs}
    return {(first, second): reader.contrast((by_id[first], by_id[second])) for first, second in pairs}


def _confusion_changes(session: Session, contrasts: Contrasts) -> dict[tuple[int, int], list[ConfusionChange]]:
    """A run's confusions are read once, unless a pair is compared on only some of its examples."""
    known: dict[Relation, changes.Confusions] = {}
    for dataset in (it for found in contrasts.values() for it in found.datasets if it.task.has_confusion):
        if dataset.cells not in known:
            known[dataset.cells] = changes.confusions_of(session, dataset)
    return {
        both: changes.confusion_changes(*(known[it.cells] for it in found.datasets))
        for both, found in contrasts.items()
        if known
    }


def read_details(
    session: Session,
    runs: Sequence[tuple[StoredRun, Entry]],
    contrasts: Contrasts,
    opening: tuple[int | None, int],
    spec: MetricSpec,
    options: ReportOptions,
    *,
    page: bool,
    discover: bool,
) -> Details:
    averaging = Averaging(options.beta or 1.0, truth_only=True)
    entries = {run.id: entry for run, entry in runs}
    stored = [(run, dataset_of(session, run)) for run, _ in runs if run.schema.has_rows]
    mistakes = {run.id: stage_mistakes(session, dataset) for run, dataset in stored}
    for run, dataset in stored:
        entry = entries[run.id]
        entries[run.id] = replace(
            entry,
            curves=curves_of(session, dataset, entry.metrics, spec, averaging.beta) if page else None,
            calibration=calibration_of(session, dataset) if page else None,
            mistakes=count_mistakes(session, dataset, mistakes[run.id]),
        )
    matched = [both for both, it in contrasts.items() if it.pairing.matched and {*both} <= {*mistakes}]
    with_examples = page and options.examples != 0
    wanted = stored and (with_examples or (page and matched))
    graded = GradedRuns(session, stored, mistakes, matched, spec, averaging) if wanted else None
    counts = graded.changes() if graded else {}
    confusions = _confusion_changes(session, contrasts) if page else {}
    explained = {
        both: ContrastDetails(found, counts.get(both), confusions=confusions.get(both, ()))
        for both, found in contrasts.items()
    }
    findings = find(session, [run for run, _ in stored] if discover else [], opening, matched, options, page=page)
    examples = {}
    if graded and with_examples:
        changed = {(cell.truth, cell.predicted or "") for cells in confusions.values() for cell in cells}
        sides = [(run, entries[run.id], mistakes[run.id]) for run, _ in stored]
        examples = sample(session, graded, sides, findings.examples, changed, set(opening), options.examples)
    return Details(entries, explained, findings, examples)
