"""The rows that change with the reader's choice of runs, as text that the template and the script both show.

Classes and slices are listed once, and rows name them by their place in that list. The script only looks rows up
and, for a pair chosen the other way round, swaps their columns and signs.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from evalstore.compare.results import RunComparison, SliceDifference
from evalstore.metrics.registry import PER_CLASS, merit
from evalstore.reports.content.limits import CONFUSIONS_OF_CLASS, LISTED_CONFUSIONS, MOST_CLASSES
from evalstore.reports.results import Entry, Report
from evalstore.scoring.results import Confusion
from evalstore.stats.results import Difference
from evalstore.text.spelling import key_of, sort_key
from evalstore.text.wording import amount, inert, number, p_value, signed, threshold

Json = dict[str, Any]
VERDICTS = {"better": 1, "inconclusive": 0, "worse": -1}
_HEADING_WIDTH = 28


def _tested(row: Difference | SliceDifference, digits: int = 3) -> list[Any]:
    value = row.run_value if isinstance(row, SliceDifference) else row.value
    values = (number(value, digits) for value in (row.baseline_value, value))
    change = (signed(value, digits) for value in (row.delta, row.low, row.high))
    return [*values, *change, p_value(row.p_adjusted), VERDICTS[row.verdict]]


def _by_change(rows: Iterable[Any]) -> list[Any]:
    """Real changes before the others, and large before small."""
    return sorted(rows, key=lambda row: (row.verdict == "inconclusive", -abs(row.delta or 0)))


def _changed(at_all: int | None, wholly: int | None) -> str:
    return amount(at_all) + ("" if at_all == wholly else f" ({amount(wholly)} wholly)")


def _listed_confusions(entry: Entry) -> list[Confusion]:
    """The commonest of all, and of each class."""
    seen, listed = Counter[tuple[bool, str | None]](), []
    for place, cell in enumerate(entry.confusions):
        seen.update(sides := [(True, cell.truth), (False, cell.predicted)])
        if place < LISTED_CONFUSIONS or min(seen[side] for side in sides) <= CONFUSIONS_OF_CLASS:
            listed.append(cell)
    return listed


class PageData:
    def __init__(self, report: Report) -> None:
        spec = report.spec
        self.report, self.spec, self.class_metric = report, spec, PER_CLASS[spec.class_metric]
        self.class_columns = [PER_CLASS[name] for name in ("precision", "recall", "f1") if name != spec.class_metric]
        self.place = {entry.run.id: index for index, entry in enumerate(report.entries)}

        rows = [row for entry in report.entries for row in entry.metrics.classes]
        labels = {key_of(row.label): row.label for row in sorted(rows, key=lambda row: -(row.support or 0))}
        self.class_count = len(labels)
        self.classes = sorted(list(labels.values())[:MOST_CLASSES], key=sort_key)
        self._class_places = {key_of(label): index for index, label in enumerate(self.classes)}
        parts = [part for entry in report.entries for part in entry.metrics.slices]
        self.slices = list({(part.by.casefold(), part.value): (part.by, part.value) for part in parts}.values())
        self._slice_places = {(by.casefold(), value): index for index, (by, value) in enumerate(self.slices)}
        # Gaps are shown from the baseline where the page opens on it, and otherwise from the leader.
        self.reference = report.entries[
            self.place[report.baseline.id] if report.opening[0] == report.baseline.id else 0
        ]

        # Long names would make the heading of a column of numbers many lines high.
        self.short_names = all(len(entry.name) <= _HEADING_WIDTH for entry in report.entries)
        self.runs = [self._run(entry) for entry in report.entries]
        self.pairs = {self.key(*ids): self._pair(item) for ids, item in report.pairs.items()}

    def key(self, baseline: int, run: int) -> str:
        return f"{self.place[baseline]},{self.place[run]}"

    def against_reference(self, entry: Entry) -> RunComparison | None:
        return entry.against_baseline if self.reference.run == self.report.baseline else entry.against_leader

    def heading(self, run_id: int | None, role: str) -> str:
        return "" if run_id is None else self.runs[self.place[run_id]]["name"] if self.short_names else role

    def class_place(self, label: str) -> int | None:
        return self._class_places.get(key_of(label))

    def slice_place(self, by: str, value: str) -> int | None:
        return self._slice_places.get((by.casefold(), value))

    def _confused(self, cells: Sequence[Any]) -> list[tuple[int, int | None, Any]]:
        """Each cell after the places of its two classes. An unanswered example has no second."""
        placed = [(self.class_place(c.truth), c.predicted and self.class_place(c.predicted), c) for c in cells]
        return [(a, b, cell) for a, b, cell in placed if a is not None and (b is not None or cell.predicted is None)]

    def _classes(self, rows: Iterable[Any]) -> list[tuple[int, Any]]:
        """The metric's own class goes first."""
        focus = self.report.entries[0].focus
        ordered = sorted(rows, key=lambda row: row.label != focus)
        return [(place, row) for row in ordered if (place := self.class_place(row.label)) is not None]

    def _run(self, entry: Entry) -> Json:
        """Classes and slices go weakest first."""
        metric, name = self.class_metric, self.spec.name
        classes = sorted(entry.metrics.classes, key=lambda row: (not row.support, merit(metric, row.get(metric.name))))
        slices = sorted(
            entry.metrics.slices,
            key=lambda part: (
                part.metrics.get(name) is None,
                part.small,
                merit(self.spec.metric, part.metrics.get(name)),
            ),
        )
        points = entry.curves.points if entry.curves else ()
        return {
            "id": entry.run.id,
            "name": inert(entry.name),
            "classes": [
                [place, amount(row.support)]
                + [number(row.get(shown.name), 3) for shown in (metric, *self.class_columns)]
                + [amount(row[count]) for count in ("tp", "fp", "fn")]
                for place, row in self._classes(classes)
            ],
            "slices": [
                [self.slice_place(part.by, part.value), amount(part.examples), number(part.metrics.get(name), 3)]
                for part in slices
            ],
            "confusions": [
                [truth, predicted, amount(cell.count)]
                for truth, predicted, cell in self._confused(_listed_confusions(entry))
            ],
            "curve": [
                [threshold(p.threshold), *(number(value, 3) for value in (p.precision, p.recall, p.fbeta, p.fpr))]
                for p in points
            ],
        }

    def _pair(self, item: RunComparison) -> Json:
        return {
            "gap": _tested(item, 4),
            "changed": [_changed(item.improved, item.fixed), _changed(item.worsened, item.broken)],
            "classes": [[place, *_tested(row)] for place, row in self._classes(_by_change(item.classes))],
            "slices": [
                [place, amount(row.examples), *_tested(row)]
                for row in _by_change(item.slices)
                if (place := self.slice_place(row.by, row.value)) is not None
            ],
            "confusions": [
                [truth, predicted, amount(row.baseline_count), amount(row.count), _signed_count(row.delta)]
                for truth, predicted, row in self._confused(item.confusions)
            ],
        }

    def as_json(self) -> Json:
        baseline, run = self.report.opening
        return {
            "opening": [None if baseline is None else self.place[baseline], self.place[run]],
            "beta": f"{self.report.beta:g}",
            "shortNames": self.short_names,
            "classes": [inert(label) for label in self.classes],
            "slices": [inert(f"{by} = {value or '(empty)'}") for by, value in self.slices],
            "runs": self.runs,
            "pairs": self.pairs,
            "answers": {self.key(*ids): [*map(inert, words)] for ids, words in self.report.pair_answers.items()},
        }


def _signed_count(change: float) -> str:
    return ("+" if change > 0 else "−") + amount(abs(change))
