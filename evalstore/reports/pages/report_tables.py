"""The tables of a report that don't change with the reader's choice of runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalstore.metrics import names
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import METRICS, Metric, merit
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO, MATRIX_CLASSES
from evalstore.reports.pages.report_data import VERDICTS, PageData
from evalstore.reports.results import Entry, Report
from evalstore.tasks import TASKS
from evalstore.text.spelling import key_of
from evalstore.text.wording import listing, number

_WIDEST = 9


def spec_of(name: str) -> MetricSpec:
    return names.parse(name, lambda label: (label, label))


@dataclass(frozen=True)
class MetricTable:
    title: str
    specs: Sequence[MetricSpec]
    entries: Sequence[Entry]

    @staticmethod
    def value(entry: Entry, spec: MetricSpec) -> float | None:
        return entry.mean_of(lambda metrics: metrics.metrics.get(spec.name))

    @property
    def best(self) -> list[set[float]]:
        """The values to stress in each column. None where all the runs are equal, or on different test sets."""
        if len({entry.run.test_set for entry in self.entries}) > 1:
            return [set() for _ in self.specs]
        found = []
        for spec in self.specs:
            values = (self.value(entry, spec) for entry in self.entries)
            merits = {value: merit(spec.metric, value) for value in values if value is not None}
            levels = sorted(set(merits.values()))
            found.append({value for value, level in merits.items() if levels[1:] and level == levels[-1]})
        return found


def has_one_class(entries: Sequence[Entry]) -> bool:
    """Words in a segmentation are one class, whose averages and table would all say the same."""
    return all(len(entry.metrics.classes) == 1 and not entry.metrics.confusion for entry in entries)


def metric_tables(entries: Sequence[Entry], spec: MetricSpec) -> list[MetricTable]:
    """The headline metrics first. A table that would be too wide for paper goes on in the next."""
    defined = dict.fromkeys(n for entry in entries for n, value in entry.metrics.metrics.items() if value is not None)
    known = {found.name: found for found in names.all_specs()}
    specs = {name: known.get(name) or spec_of(name) for name in defined}
    headline = dict.fromkeys([spec.name, *(name for entry in entries for name in entry.metrics.headline)])
    whole = [
        found for found in specs.values() if (found.scope == "run" or found.measure) and found.name not in headline
    ]
    averages = [f"{scope}_{name}" for scope in names.AVERAGES for name in ("precision", "recall", "f1")]
    groups = {
        "Main metrics": [specs[name] for name in headline if name in specs],
        "Other metrics": [found for found in whole if not found.k],
        "In the first K places": [found for found in specs.values() if found.k],
        "Averages": [] if has_one_class(entries) else [specs[name] for name in averages if name in specs],
    }
    tables = []
    for title, members in groups.items():
        width = len(members) if len(members) <= _WIDEST + 3 else _WIDEST - 1
        for start in range(0, len(members), width or 1):
            tables.append(MetricTable("" if start else title, members[start : start + width], entries))
    return tables


def glossary(shown: Sequence[Metric]) -> list[Metric]:
    return list({metric.name: metric for metric in (*METRICS, *shown) if metric in shown}.values())


def class_grid(report: Report, data: PageData) -> list[tuple[str, list[tuple[str, int]]]]:
    """For each class, the best runs' values, each with its verdict against the reference's."""
    columns = []
    for entry in report.entries[:ALL_PAIRS_UP_TO] if len(report.entries) > 2 else ():
        values = {key_of(row.label): row.get(data.class_metric.name) for row in entry.metrics.classes}
        tests = test.classes if (test := data.against_reference(entry)) else ()
        columns.append((values, {key_of(row.label): VERDICTS[row.verdict] for row in tests}))
    return [
        (label, [(number(values.get(key), 3), verdicts.get(key, 0)) for values, verdicts in columns])
        for label, key in zip(data.classes, map(key_of, data.classes), strict=True)
    ]


class MatrixCell(NamedTuple):
    times: float
    shade: float
    hit: bool
    # What the script opens examples for.
    topic: str | None


class Matrix(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[MatrixCell]]]


def matrix(entry: Entry, data: PageData) -> Matrix | None:
    """Truth against prediction. Where a task tells mistakes apart, those that are no confusion get a column or row."""
    classes = entry.metrics.classes
    if not (entry.metrics.confusion or entry.mistakes) or len(classes) > MATRIX_CLASSES:
        return None
    labels = [row.label for row in classes]
    counts = {(cell.truth, cell.predicted): cell.count for cell in entry.confusions}
    counts |= {(row.label, row.label): row.tp or 0 for row in classes}
    unanswered = [None] if any(predicted is None for _, predicted in counts) else []
    kinds = {(found.side, found.kind, found.label): found.times for found in entry.mistakes if not found.other}
    more = {side: list(dict.fromkeys(kind for at, kind, _ in kinds if at == side)) for side in ("truth", "prediction")}

    def cell(count: float, total: float, hit: bool = False, topic: str | None = None) -> MatrixCell:
        return MatrixCell(count, round(0.55 * min(count / total, 1) ** 0.6, 2) if total else 0, hit, topic)

    def topic(truth: str, predicted: str | None) -> str | None:
        second = "" if predicted is None else data.class_place(predicted)
        return None if truth == predicted else f"t{data.class_place(truth)}p{second}"

    def of_kind(side: str, kind: str, label: str, total: float) -> MatrixCell:
        opens = f"m{TASKS[entry.run.task].mistake_kinds.index(kind)}t{data.class_place(label)}"
        return cell(kinds.get((side, kind, label), 0), total, topic=opens)

    rows = [
        (
            row.label,
            [
                cell(counts.get((row.label, it), 0), row.support, it == row.label, topic(row.label, it))
                for it in (*labels, *unanswered)
            ]
            + [of_kind("truth", kind, row.label, row.support) for kind in more["truth"]],
        )
        for row in classes
        if row.support
    ]
    for kind in more["prediction"]:
        cells = [of_kind("prediction", kind, row.label, (row.tp or 0) + (row.fp or 0)) for row in classes]
        rows.append((f"({kind})", cells + [cell(0, 0)] * (len(unanswered) + len(more["truth"]))))
    return Matrix([*labels, *("(unanswered)" for _ in unanswered), *(f"({kind})" for kind in more["truth"])], rows)


def differing_tags(entries: Sequence[Entry]) -> dict[str, list[str | None]]:
    """With the facts of their provenance. Of a lone run, all of them."""
    runs = [entry.run.making for entry in entries]
    table = {key: [run.get(key) for run in runs] for key in dict.fromkeys(key for run in runs for key in run)}
    return {key: values for key, values in table.items() if len(set(values)) > 1 or (len(runs) == 1 and values[0])}


def undefined_notes(entries: Sequence[Entry]) -> list[str]:
    """The first few notes on undefined values, each after the runs that it is about. A lone run shows all its notes."""
    notes: dict[str, list[str]] = {}
    for entry in entries if len(entries) > 1 else ():
        for note in entry.metrics.notes:
            if note.code in ("undefined_classes", "empty_label_sets", "not_probabilities"):
                notes.setdefault(note, []).append(entry.name)
    return [note if len(runs) == len(entries) else f"{listing(runs)}: {note}" for note, runs in notes.items()][:6]
