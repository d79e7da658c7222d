"""A comparison report as one HTML page: what is shown, and what is left out when there is too much."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalstore.metrics import names
from evalstore.metrics.registry import METRICS, Metric
from evalstore.reports import report_charts
from evalstore.reports.svg import DASHES
from evalstore.results.base import Record
from evalstore.results.compare import ClassDifference
from evalstore.results.report import Entry, Report
from evalstore.results.scoring import Confusion
from evalstore.text import templating
from evalstore.text.spelling import key_of, sort_key

_ALL_CLASSES = 60
_SOME_CLASSES = 30
_MATRIX_CLASSES = 26
_TOP_CONFUSIONS = 15
_SOME_SLICES = 40
_DETAILED_RUNS = 6


@dataclass(frozen=True)
class Link:
    text: str
    href: str


@dataclass(frozen=True)
class _Cell:
    value: float | None
    delta: float | None = None
    verdict: str | None = None


@dataclass(frozen=True)
class _Row:
    name: str
    size: float
    flagged: bool
    cells: Sequence[_Cell]

    @property
    def change(self) -> tuple[bool, float]:
        """Real changes before the others, and large before small."""
        real = [abs(cell.delta or 0) for cell in self.cells if cell.verdict in ("better", "worse")]
        return bool(real), max(real or [abs(cell.delta or 0) for cell in self.cells])


def _class_metric(report: Report) -> str:
    return next((row.metric for e in report.entries if e.against_baseline for row in e.against_baseline.classes), "f1")


def _class_rows(report: Report, metric: str) -> list[_Row]:
    own = [{key_of(row.label): row for row in entry.metrics.classes if row.support} for entry in report.entries]
    tests: list[Mapping[str, ClassDifference]] = [
        {key_of(row.label): row for row in entry.against_baseline.classes} if entry.against_baseline else {}
        for entry in report.entries
    ]
    rows = []
    for key, first in sorted(
        {k: row for found in reversed(own) for k, row in found.items()}.items(), key=lambda item: sort_key(item[0])
    ):
        cells = [
            _Cell(
                found[key][metric] if key in found else None,
                *((tested[key].delta, tested[key].verdict) if key in tested else ()),
            )
            for found, tested in zip(own, tests, strict=True)
        ]
        rows.append(_Row(first.label, first.support, first.thin, cells))
    return rows


def _slice_rows(report: Report) -> list[_Row]:
    cells: dict[tuple[str, str], list[_Cell]] = {}
    sizes: dict[tuple[str, str], tuple[int, bool]] = {}
    baseline = next(index for index, entry in enumerate(report.entries) if entry.against_baseline is None)

    def put(key: tuple[str, str], column: int, cell: _Cell) -> None:
        cells.setdefault(key, [_Cell(None)] * len(report.entries))[column] = cell

    for column, entry in enumerate(report.entries):
        for part in entry.metrics.slices:
            put((part.by, part.value), column, _Cell(part.metrics.get(report.metric)))
            sizes.setdefault((part.by, part.value), (part.examples, part.small))
    for column, entry in enumerate(report.entries):
        for row in entry.against_baseline.slices if entry.against_baseline else ():
            put((row.by, row.value), column, _Cell(row.run_value, row.delta, row.verdict))
            put((row.by, row.value), baseline, _Cell(row.baseline_value))
    return [_Row(f"{by} = {value or '(empty)'}", *sizes[by, value], row) for (by, value), row in cells.items()]


def _trimmed(rows: Sequence[_Row], limit: int, keep: int) -> list[_Row]:
    """Every row, or the largest changes, or for a lone run the weakest."""
    if len(rows) <= limit:
        return list(rows)
    if len(rows[0].cells) == 1:
        return sorted(rows, key=lambda row: row.cells[0].value or 0)[:keep]
    return sorted(rows, key=lambda row: row.change, reverse=True)[:keep]


@dataclass(frozen=True)
class _Detail:
    """One run's classes, and its confusion matrix or, if that is too large, its commonest confusions."""

    entry: Entry
    classes: Sequence[Record]
    columns: Sequence[str | None]
    matrix: Sequence[tuple[str, Sequence[tuple[float, float]]]]
    top: Sequence[Confusion]
    confusions: int


def _detail(entry: Entry) -> _Detail:
    classes, cells = entry.metrics.classes, entry.metrics.confusion
    shown = (
        classes
        if len(classes) <= _ALL_CLASSES
        else sorted(classes, key=lambda row: (not row.support, row.f1 or 0))[:_TOP_CONFUSIONS]
    )
    wrong = sorted((cell for cell in cells if cell.truth != cell.predicted), key=lambda cell: -cell.count)
    if not cells or len(classes) > _MATRIX_CLASSES:
        return _Detail(entry, shown, [], [], wrong[:_TOP_CONFUSIONS], len(wrong))
    counts = {(cell.truth, cell.predicted): cell.count for cell in cells}
    columns = [*(row.label for row in classes), *([None] if any(cell.predicted is None for cell in cells) else [])]
    matrix = [
        (row.label, [(count := counts.get((row.label, column), 0), count / row.support) for column in columns])
        for row in classes
        if row.support
    ]
    return _Detail(entry, shown, columns, matrix, [], len(wrong))


def _differing_tags(entries: Sequence[Entry]) -> dict[str, list[str | None]]:
    """Of a lone run, all of them."""
    runs = [entry.metrics.run for entry in entries]
    table: dict[str, list[str | None]] = {
        key: [run.tags.get(key) for run in runs] for key in sorted({k for run in runs for k in run.tags})
    }
    table["git commit"] = [run.git_commit and run.git_commit[:10] for run in runs]
    return {key: values for key, values in table.items() if len(set(values)) > 1 or (len(runs) == 1 and values[0])}


def _notes(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Each note on undefined values, with the runs that it is about."""
    notes: dict[str, list[str]] = {}
    for entry in entries:
        for note in entry.metrics.notes:
            if "undefined" in note:
                notes.setdefault(note, []).append(entry.name)
    return notes


def _glossary(shown: Sequence[str]) -> list[Metric]:
    used = [names.parse(name, lambda label: (label, label)).metric for name in shown]
    return [metric for metric in METRICS if metric in used]


def render(report: Report, links: Sequence[Link] = ()) -> str:
    entries, lone = report.entries, len(report.entries) == 1
    class_metric = _class_metric(report)
    classes, slices = _class_rows(report, class_metric), _slice_rows(report)
    defined = {name for entry in entries for name, value in entry.metrics.metrics.items() if value is not None}
    others = [
        name
        for name in dict.fromkeys(n for e in entries for n in e.metrics.headline)
        if name != report.metric and name in defined
    ]
    # Words in a segmentation are one class, whose averages and table would all say the same.
    one_class = all(len(entry.metrics.classes) == 1 and not entry.metrics.confusion for entry in entries)
    scopes = ["micro"] if one_class else [scope for scope in names.AVERAGES if f"{scope}_f1" in defined]
    whole_run = [m for m in names.all_specs() if m.scope == "run" and m.name in defined]
    averaged = {f"{scope}_{name}" for scope in scopes for name in ("precision", "recall", "f1")}
    shown_above = {report.metric, *averaged, *(others if lone else ())}
    compared = [entry for entry in entries if entry.against_baseline]
    return templating.render(
        "report.html",
        report=report,
        links=links,
        baseline=next(entry for entry in entries if entry.against_baseline is None),
        others=others,
        scopes=scopes,
        further=[n for n in dict.fromkeys([*others, *(m.name for m in whole_run if not m.k)]) if n not in shown_above],
        at_cutoffs=list(dict.fromkeys(m.name.partition("_at_")[0] for m in whole_run if m.k)),
        cutoffs=names.STORED_KS,
        notes=_notes(entries),
        differences=None if lone else [report_charts.differences(report, width) for width in (720, 220)],
        class_metric=class_metric,
        classes=_trimmed(classes, _ALL_CLASSES, _SOME_CLASSES),
        class_count=len(classes),
        slices=_trimmed(slices, _SOME_SLICES, _SOME_SLICES),
        slice_count=len(slices),
        details=[_detail(entry) for entry in entries if entry.metrics.classes and not one_class],
        compared=compared[:_DETAILED_RUNS],
        compared_count=len(compared),
        figures=report_charts.score_figures(entries, report.beta),
        dashes=DASHES,
        tags=_differing_tags(entries),
        glossary=_glossary([report.metric, *others, *(m.name for m in whole_run), *averaged, f"macro_{class_metric}"]),
        averages={scope: meaning for scope, meaning in names.AVERAGES.items() if scope in scopes},
    )
