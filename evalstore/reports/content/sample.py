"""The examples that a page carries: a few for each subset, within a size that can be sent."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set

import sqlalchemy as sa

from evalstore.compare import outcomes
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import Relation, constant
from evalstore.interface.runs import Piece
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.reports.content import limits
from evalstore.reports.content.subsets import GradedRuns, SubsetRows
from evalstore.reports.results import Entry, ExampleList, ShownExample, Subset
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import text_columns
from evalstore.text.wording import amount, number, shorten

# What a page spends on a subset, on each run's answer to an example, and on a marked piece, apart from their text.
_LIST_BYTES, _ANSWER_BYTES, _PIECE_BYTES = 24, 34, 16

Answers = Mapping[tuple[int, str], ShownExample]


def _remark(dataset: RunDataset, spec: MetricSpec, row: Row) -> str:
    remarks = [f"{amount(row.n)} times"] if row.n > 1 else []
    if outcomes.has_own_values(dataset, spec):
        remarks.append(f"{spec.title} {number(row.example_value, 3)}")
    elif dataset.task.has_confusion and Capability.CONFIDENCE in dataset.capabilities and row.confidence is not None:
        remarks.append(f"confidence {number(row.confidence, 2)}")
    return ", ".join(remarks)


def _answers(
    session: Session, graded: GradedRuns, run: StoredRun, wanted: Relation, mistakes: Relation | None
) -> dict[tuple[int, str], ShownExample]:
    dataset = graded.datasets[run.id]
    task, grades = dataset.task, graded.table
    rows = task.readable(dataset.rows, run.id).subquery()
    columns = text_columns(run, dataset, rows)
    chosen = sa.and_(
        grades.c.run_id == constant(run.id), wanted.c.run_id == grades.c.run_id, wanted.c.id == grades.c.id
    )
    source = grades.join(wanted, chosen).join(rows, outcomes.example_name(dataset, rows) == grades.c.id)
    own = ("position", "n", "truth", "prediction", "truth_text", "prediction_text", "detail")
    query = sa.select(
        *columns.values(),
        *(rows.c.get(name, sa.null()).label(name) for name in own),
        grades.c.id.label("example"),
        grades.c.value.label("example_value"),
        grades.c.confidence,
    )
    wrong = defaultdict(list)
    if mistakes is not None:
        positions = sa.select(rows.c.position).select_from(source)
        for mistake in session.rows(sa.select(mistakes).where(mistakes.c.position.in_(positions))):
            wrong[mistake.position].append(mistake)

    def shown(row: Row) -> ShownExample:
        texts = (row.truth_text, row.prediction_text or row.truth_text)
        truth, prediction = task.mark(row, wrong.get(row.position, ())) or (
            (Piece(task.show(text, row.detail)),) for text in texts
        )
        values = {
            name: shorten(value, limits.TEXT_WIDTHS[0]) for name, value in zip(columns, row, strict=False) if value
        }
        prediction_ = None if row.prediction_text is None else prediction
        return ShownExample(row.example, truth, prediction_, _remark(dataset, graded.spec, row), values)

    return {(run.id, row.example): shown(row) for row in session.rows(query.select_from(source))}


def _sides(subset: Subset) -> tuple[int, ...]:
    return (subset.run_id,) if subset.baseline_id is None else (subset.baseline_id, subset.run_id)


def _carried(found: Mapping[Subset, SubsetRows], depth: Callable[[Subset], int]) -> set[tuple[int, str]]:
    return {(run, id_) for it, (_, ids) in found.items() for id_ in ids[: depth(it)] for run in _sides(it)}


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


def _offered(
    found: Mapping[Subset, SubsetRows], entries: Sequence[Entry], changed: Set[tuple[str, str]]
) -> list[Subset]:
    """Of the confusions, only those that the page shows."""
    shown = {}
    for entry in entries:
        cells = entry.confusions[
            : None if len(entry.metrics.classes) <= limits.MATRIX_CLASSES else limits.LISTED_CONFUSIONS
        ]
        shown[entry.run.id] = {(cell.truth, cell.predicted or "") for cell in cells} | changed
    return [it for it in found if len(it.classes) < 2 or (it.classes[0][1], it.classes[1][1]) in shown[it.run_id]]


class _Depth:
    """How many examples a subset gets. Without `all_pairs`, only the opening pair's classes and slices get any."""

    def __init__(self, size: int, opening: Set[int | None], *, all_pairs: bool = True) -> None:
        self.size, self.opening, self.all_pairs = size, opening, all_pairs

    def __call__(self, it: Subset) -> int:
        if it.finding is not None or not (it.classes or it.slice):
            return 2 * self.size
        return (
            self.size if self.all_pairs or it.baseline_id is None or {it.baseline_id, it.run_id} == self.opening else 0
        )


def sample(
    session: Session,
    graded: GradedRuns,
    runs: Sequence[tuple[StoredRun, Entry, Relation | None]],
    findings: Mapping[Subset, SubsetRows],
    changed_confusions: Set[tuple[str, str]],
    opening: Set[int | None],
    size: int | None,
) -> dict[Subset, ExampleList]:
    """With no `size`, the most that fit: first fewer of each subset, then shorter texts, then fewer pairs."""
    found = graded.subsets(2 * (size or limits.EXAMPLES)) | dict(findings)
    found = {it: found[it] for it in _offered(found, [entry for _, entry, _ in runs], changed_confusions)}
    depths = [_Depth(size, opening)] if size else [_Depth(it, opening) for it in range(limits.EXAMPLES, 0, -1)]
    plans = [(depth, limits.TEXT_WIDTHS[0]) for depth in depths]
    if not size:
        plans += [(depths[-1], width) for width in limits.TEXT_WIDTHS[1:]]
        plans.append((_Depth(1, opening, all_pairs=False), limits.TEXT_WIDTHS[-1]))
    classes = max(len(entry.metrics.classes) for _, entry, _ in runs)
    budget = limits.EXAMPLE_BYTES + limits.BYTES_PER_CLASS * classes - _LIST_BYTES * len(found)

    answers: dict[tuple[int, str], ShownExample] = {}
    for depth, width in plans:
        carried, is_last = _carried(found, depth), (depth, width) == plans[-1]
        if _ANSWER_BYTES * len(carried) > budget and not is_last:
            continue
        if not answers:
            wanted = session.upload(carried, run_id="INTEGER", id="VARCHAR")
            for run, _, mistakes in runs:
                answers |= _answers(session, graded, run, wanted, mistakes)
        if is_last or _bytes(answers, carried, width) <= budget:
            break
    if width < limits.TEXT_WIDTHS[0]:
        for key, shown in answers.items():
            answers[key] = shown._replace(columns={name: shorten(text, width) for name, text in shown.columns.items()})
    return {
        it: ExampleList(total, tuple(tuple(answers[run, id_] for run in _sides(it)) for id_ in ids[: depth(it)]))
        for it, (total, ids) in found.items()
    }
