"""The examples that a page carries: a few for each subset, within a size that can be sent."""

from collections.abc import Mapping, Set
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db.catalog import StoredRun
from evalstore.db.sql import Relation, constant
from evalstore.diagnose.cards import cards_by_id
from evalstore.diagnose.results import ShownExample
from evalstore.reports.content import limits
from evalstore.reports.content.pairs import PairTests
from evalstore.reports.content.subsets import GradedRuns, SubsetRows
from evalstore.reports.results import Entry, ExampleList, Subset
from evalstore.text.wording import shorten

# What a page spends on a subset, on each run's answer to an example, and on a marked piece, apart from their text.
_LIST_BYTES, _ANSWER_BYTES, _PIECE_BYTES = 24, 34, 16

Answers = Mapping[tuple[int, str], ShownExample]


def _answers(graded: GradedRuns, run: StoredRun, wanted: Relation) -> dict[tuple[int, str], ShownExample]:
    ids = sa.select(wanted.c.id).where(wanted.c.run_id == constant(run.id))
    found = cards_by_id(graded.session, run, graded.datasets[run.id], graded.spec, graded.averaging, ids)
    return {(run.id, card.example): _cut(card.shown, limits.TEXT_WIDTHS[0]) for card in found}


def _cut(example: ShownExample, width: int) -> ShownExample:
    return example._replace(columns={name: shorten(text, width) for name, text in example.columns.items()})


def _sides(subset: Subset) -> tuple[int, ...]:
    return (subset.run_id,) if subset.baseline_id is None else (subset.baseline_id, subset.run_id)


def _bytes(answers: Answers, carried: Set[tuple[int, str]], width: int) -> int:
    """Equal texts are stored once."""
    shown = [answers[key] for key in carried]
    texts = {value for example in shown for value in example.columns.values()}
    marked = {pieces for example in shown for pieces in (example.truth, example.prediction or ())}
    return (
        sum(_ANSWER_BYTES + len(example.id) + 8 * len(example.columns) for example in shown)
        + sum(len(text[:width].encode()) + 3 for text in texts)
        + sum(len(piece.text.encode()) + _PIECE_BYTES for pieces in marked for piece in pieces)
    )


def _shown_confusions(entry: Entry, tests: PairTests) -> set[tuple[str, str]]:
    """Those that the page has for a run: in its matrix or its list, or among those that changed in any pair."""
    has_matrix = len(entry.metrics.classes) <= limits.MATRIX_CLASSES
    own = entry.confusions if has_matrix else entry.confusions[: limits.LISTED_CONFUSIONS]
    changed = {(cell.truth, cell.predicted or "") for test in tests.values() for cell in test.confusions}
    return {(cell.truth, cell.predicted or "") for cell in own} | changed


class _Plan(NamedTuple):
    """How much to carry: `size` examples of each subset, with their texts cut to `width`."""

    size: int
    width: int = limits.TEXT_WIDTHS[0]
    # If given, the only pair whose classes and slices get examples.
    only_pair: Set[int | None] | None = None

    def depth(self, subset: Subset) -> int:
        if subset.finding is not None or not (subset.classes or subset.slice or subset.label):
            return 2 * self.size
        if subset.baseline_id is None or self.only_pair in (None, {subset.baseline_id, subset.run_id}):
            return self.size
        return 0


def _shrinking_plans(opening: Set[int | None]) -> list[_Plan]:
    """First fewer examples of each subset, then shorter texts, then fewer pairs."""
    fewer = [_Plan(size) for size in range(limits.EXAMPLES, 0, -1)]
    shorter = [_Plan(1, width) for width in limits.TEXT_WIDTHS[1:]]
    return [*fewer, *shorter, _Plan(1, limits.TEXT_WIDTHS[-1], only_pair=opening)]


def sample(
    graded: GradedRuns,
    entries: Mapping[int, Entry],
    tests: PairTests,
    discovered: Mapping[Subset, SubsetRows],
    opening: Set[int | None],
    size: int | None,
) -> dict[Subset, ExampleList]:
    """With no `size`, the most that fit."""
    shown = {run_id: _shown_confusions(entries[run_id], tests) for run_id in graded.runs}
    found = {
        it: rows
        for it, rows in (graded.subsets(2 * (size or limits.EXAMPLES)) | dict(discovered)).items()
        if len(it.classes) < 2 or (it.classes[0][1], it.classes[1][1]) in shown[it.run_id]
    }
    plans = [_Plan(size)] if size else _shrinking_plans(opening)
    classes = max(len(entries[run_id].metrics.classes) for run_id in graded.runs)
    budget = limits.EXAMPLE_BYTES + limits.BYTES_PER_CLASS * classes - _LIST_BYTES * len(found)

    answers: dict[tuple[int, str], ShownExample] = {}
    for plan in plans:
        carried = {(run, id_) for it, (_, ids) in found.items() for id_ in ids[: plan.depth(it)] for run in _sides(it)}
        if _ANSWER_BYTES * len(carried) > budget and plan is not plans[-1]:
            continue
        # Each plan carries part of what the one before did, so the answers are read only once.
        if not answers:
            wanted = graded.session.upload(carried, run_id="INTEGER", id="VARCHAR")
            for run in graded.runs.values():
                answers |= _answers(graded, run, wanted)
        if _bytes(answers, carried, plan.width) <= budget:
            break
    if plan.width < limits.TEXT_WIDTHS[0]:
        answers = {key: _cut(answer, plan.width) for key, answer in answers.items()}
    return {
        it: ExampleList(total, tuple(tuple(answers[run, id_] for run in _sides(it)) for id_ in ids[: plan.depth(it)]))
        for it, (total, ids) in found.items()
    }
