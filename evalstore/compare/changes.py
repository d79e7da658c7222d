"""The examples and confusions behind a difference."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, Select, among, constant, f, when
from evalstore.results.base import Record
from evalstore.results.compare import ConfusionChange
from evalstore.results.examples import Example, MarkedExample
from evalstore.sampling.cells import identity
from evalstore.tasks.base import RunDataset

SHOWN = 10
ALWAYS_WRONG = "always wrong"


def example_name(dataset: RunDataset, rows: Relation) -> Expr:
    """An example's id or, without ids, its position from 1."""
    return rows.c.example_id if dataset.schema.has_ids else sa.cast(rows.c.position + constant(1), sa.String)


def _kept(datasets: Sequence[RunDataset], rows: Sequence[Relation]) -> dict[str, Expr]:
    """Kept columns by name. A later run's win."""
    return {
        name: f.list_extract(side.c.kept, constant(index))
        for dataset, side in zip(datasets, rows, strict=True)
        for index, name in enumerate(dataset.schema.kept, 1)
    }


def changed(runs: Sequence[StoredRun], datasets: Sequence[RunDataset]) -> tuple[Select, list[str]]:
    """Every example that the run fixed or broke, and the names of its columns `kept0`, `kept1`..."""
    task = datasets[0].task
    a, b = (task.readable(dataset.rows, run.id).subquery() for run, dataset in zip(runs, datasets, strict=True))
    kept = _kept(datasets, (a, b))
    query = sa.select(
        b.c.position,
        b.c.n,
        example_name(datasets[1], b).label("id"),
        when(task.quality(b) > task.quality(a), "fixed", "broken").label("change"),
        b.c.truth_text.label("truth"),
        a.c.prediction_text.label("baseline_prediction"),
        b.c.prediction_text.label("prediction"),
        task.quality(a).label("baseline_quality"),
        task.quality(b).label("quality"),
        b.c.get("detail", sa.null()).label("detail"),
        *(value.label(f"kept{index}") for index, value in enumerate(kept.values())),
    ).join_from(a, b, identity(datasets[0], a) == identity(datasets[0], b))
    return query.where(task.quality(a) != task.quality(b)), list(kept)


def always_wrong(runs: Sequence[StoredRun], datasets: Sequence[RunDataset]) -> tuple[Select, list[str]]:
    """Examples that every run gets wrong, as `changed` gives them. Where all agree on the answer, that is shown."""
    task = datasets[0].task
    sides = [task.readable(dataset.rows, run.id).subquery() for run, dataset in zip(runs, datasets, strict=True)]
    wrong = sa.union_all(
        *(
            sa.select(identity(datasets[0], side).label("example"), side.c.prediction_text).where(
                task.quality(side) == constant(0)
            )
            for side in sides
        )
    ).subquery()
    answer = wrong.c.prediction_text
    agree = sa.and_(f.min(answer) == f.max(answer), f.count(answer) == f.count())
    shared = (
        sa.select(wrong.c.example, when(agree, f.min(answer)).label("answer"))
        .group_by(wrong.c.example)
        .having(f.count() == constant(len(runs)))
        .subquery()
    )
    index = max(range(len(runs)), key=lambda number: len(datasets[number].schema.kept))
    rows = task.readable(datasets[index].rows, runs[index].id).subquery()
    kept = _kept([datasets[index]], [rows])
    query = sa.select(
        rows.c.position,
        rows.c.n,
        example_name(datasets[index], rows).label("id"),
        sa.literal(ALWAYS_WRONG).label("change"),
        rows.c.truth_text.label("truth"),
        sa.cast(sa.null(), sa.String).label("baseline_prediction"),
        shared.c.answer.label("prediction"),
        constant(0.0).label("baseline_quality"),
        constant(0.0).label("quality"),
        rows.c.get("detail", sa.null()).label("detail"),
        *(value.label(f"kept{number}") for number, value in enumerate(kept.values())),
    )
    return query.join_from(rows, shared, shared.c.example == identity(datasets[0], rows)), list(kept)


def sample_of(
    session: Session, dataset: RunDataset, query: Select, kept: Sequence[str]
) -> tuple[Counter[str], list[Example]]:
    """How many examples there are of each kind of change, and the first few of each."""
    found = session.stage(query)
    counts = Counter(
        {
            row[0]: int(row[1])
            for row in session.rows(sa.select(found.c.change, f.sum(found.c.n)).group_by(found.c.change))
        }
    )

    def shown(text: str | None, quality: float, row: Row) -> str | None:
        return None if text is None else dataset.task.show_prediction(text, row.detail, quality)

    examples = []
    for change in sorted(counts):
        # Runs that agree on another answer point to a wrong label more than runs that disagree.
        unsure = found.c.prediction.is_(None) if change == ALWAYS_WRONG else found.c.change
        order = [unsure, -f.abs(found.c.quality - found.c.baseline_quality), f.length(found.c.id), found.c.id]
        for row in session.rows(sa.select(found).where(found.c.change == change).order_by(*order).limit(SHOWN)):
            values = Record((name, getattr(row, f"kept{index}")) for index, name in enumerate(kept))
            texts = (shown(row.baseline_prediction, row.baseline_quality, row), shown(row.prediction, row.quality, row))
            examples.append(Example(row.id, change, dataset.task.show(row.truth, row.detail), *texts, values))
    session.drop(found)
    return counts, examples


def confusion_changes(
    session: Session, runs: Sequence[StoredRun], datasets: Sequence[RunDataset]
) -> list[ConfusionChange]:
    """The mistakes that grew most and those that shrank most, largest change first."""
    cells, counts = tables.confusion, defaultdict[tuple[str, str | None], list[float]](lambda: [0.0, 0.0])
    labels: dict[str | None, str] = {found.key: found.label for dataset in datasets for found in dataset.classes}
    totals = [0.0, 0.0]
    for side, (run, dataset) in enumerate(zip(runs, datasets, strict=True)):
        keys: Mapping[int, str] = {found.code: found.key for found in dataset.classes}
        query = sa.select(cells.c.truth, cells.c.prediction, cells.c.w)
        for truth, predicted, weight in session.rows(
            query.where(cells.c.run_id == run.id, cells.c.slice_id == tables.WHOLE_RUN)
        ):
            totals[side] += weight
            if truth != predicted:
                counts[keys[truth], keys.get(predicted)][side] = weight
    scale = round(totals[1] / totals[0], 12)
    changes = [
        ConfusionChange(labels[truth], labels.get(predicted), before * scale, after, after - before * scale)
        for (truth, predicted), (before, after) in counts.items()
        if abs(after - before * scale) > 1e-9 * after
    ]
    changes.sort(key=lambda change: (-round(abs(change.delta), 9), change.truth, change.predicted or ""))
    grew, shrank = ([change for change in changes if (change.delta > 0) == up][:SHOWN] for up in (True, False))
    return sorted(grew + shrank, key=changes.index)


def marked_mistakes(session: Session, dataset: RunDataset) -> tuple[Record, list[MarkedExample]]:
    """How often each kind of mistake occurs, and two examples of each, where the task tells kinds apart."""
    query = dataset.task.mistakes(dataset.rows)
    if query is None:
        return Record(), []
    found = session.stage(query)
    firsts = f.list_slice(f.list_sort(f.list_distinct(f.list(found.c.position))), constant(1), constant(2))
    kinds = session.rows(sa.select(found.c.kind, f.sum(found.c.w), firsts).where(found.c.counts).group_by(found.c.kind))
    positions = {position for _, _, some in kinds for position in some}
    mistakes = session.rows(sa.select(found).where(among(found.c.position, positions)))
    rows = dataset.rows
    chosen = sa.select(rows, example_name(dataset, rows).label("id")).where(among(rows.c.position, positions))
    examples = [
        MarkedExample(row.id, *pieces)
        for row in session.rows(chosen.order_by(rows.c.position))
        if (pieces := dataset.task.mark(row, [wrong for wrong in mistakes if wrong.position == row.position]))
    ]
    counts = {kind: weight for kind, weight, _ in kinds}
    return Record((kind, counts.get(kind, 0.0)) for kind in dataset.task.mistake_kinds), examples
