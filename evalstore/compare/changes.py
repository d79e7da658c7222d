"""The examples and confusions behind a difference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.compare import outcomes
from evalstore.compare.outcomes import example_name
from evalstore.compare.results import ConfusionChange, Example
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, when
from evalstore.interface.results import Record
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import kept_columns
from evalstore.tasks.examples import identity
from evalstore.text.wording import number

SHOWN = 10
ALWAYS_WRONG = "always wrong"


def _kept(datasets: Sequence[RunDataset], rows: Sequence[Relation]) -> dict[str, Expr]:
    """Kept columns by name. A later run's win."""
    sides = (kept_columns(dataset, side) for dataset, side in zip(datasets, rows, strict=True))
    return {name: value for side in sides for name, value in side.items()}


def side_by_side(
    runs: Sequence[StoredRun], datasets: Sequence[RunDataset], spec: MetricSpec, averaging: Averaging
) -> tuple[Relation, Relation, Relation]:
    """The baseline's assessed rows, the run's, and their join on the example."""
    a, b = (outcomes.assessed(run, dataset, spec, averaging) for run, dataset in zip(runs, datasets, strict=True))
    return a, b, a.join(b, identity(datasets[0], a) == identity(datasets[0], b))


def changed(
    runs: Sequence[StoredRun], datasets: Sequence[RunDataset], spec: MetricSpec, averaging: Averaging
) -> tuple[Select, list[str]]:
    """Every example that the run fixed or broke, and the names of its columns `kept0`, `kept1`..."""
    a, b, both = side_by_side(runs, datasets, spec, averaging)
    kept, flipped = _kept(datasets, (a, b)), outcomes.flipped(a, b)
    query = sa.select(
        b.c.position,
        b.c.n,
        b.c.id,
        when(flipped > constant(0), "fixed", "broken").label("change"),
        b.c.truth_text.label("truth"),
        a.c.prediction_text.label("baseline_prediction"),
        b.c.prediction_text.label("prediction"),
        f.abs(a.c.quality).label("baseline_quality"),
        f.abs(b.c.quality).label("quality"),
        b.c.get("detail", sa.null()).label("detail"),
        *(value.label(f"kept{index}") for index, value in enumerate(kept.values())),
    )
    return query.select_from(both).where(a.c.quality != b.c.quality), list(kept)


def between(
    session: Session, runs: Sequence[StoredRun], datasets: Sequence[RunDataset], spec: MetricSpec, averaging: Averaging
) -> tuple[Counter[str], list[Example]]:
    """How many examples were fixed, broken, improved and worsened, and the first few of the fixed and the broken."""
    dataset = datasets[1]
    graded_by = spec if outcomes.grades_rankings(dataset, spec) else None
    counts, examples = sample_of(session, dataset, *changed(runs, datasets, spec, averaging), graded_by)
    counts["improved"], counts["worsened"] = counts["fixed"], counts["broken"]
    if outcomes.has_partial_changes(dataset, spec):
        a, b, both = side_by_side(runs, datasets, spec, averaging)
        moves = sa.select(outcomes.moved(dataset, spec, a, b).label("sign"), b.c.n).select_from(both).subquery()
        found = {
            row[0]: row[1] for row in session.rows(sa.select(moves.c.sign, f.sum(moves.c.n)).group_by(moves.c.sign))
        }
        for name, sign in outcomes.MOVES.items():
            counts[name] = int(found.get(sign, 0))
    return counts, examples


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
    index = max(range(len(runs)), key=lambda place: len(datasets[place].schema.kept))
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
        *(value.label(f"kept{place}") for place, value in enumerate(kept.values())),
    )
    return query.join_from(rows, shared, shared.c.example == identity(datasets[0], rows)), list(kept)


def sample_of(
    session: Session, dataset: RunDataset, query: Select, kept: Sequence[str], graded_by: MetricSpec | None = None
) -> tuple[Counter[str], list[Example]]:
    """How many examples there are of each kind of change, and the first few of each.

    A ranking is shown with its value of `graded_by`, or else of its task's own metric.
    """
    found = session.stage(query)
    counts = Counter(
        {
            row[0]: int(row[1])
            for row in session.rows(sa.select(found.c.change, f.sum(found.c.n)).group_by(found.c.change))
        }
    )

    def shown(text: str | None, quality: float, row: Row) -> str | None:
        if text is None:
            return None
        if graded_by is None or graded_by.name == dataset.task.default_metric:
            return dataset.task.show_prediction(text, row.detail, quality)
        return f"{graded_by.title} {number(quality)}: {dataset.task.show(text, row.detail)}"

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


class Confusions(NamedTuple):
    """One run's mistakes by the keys of their true and predicted class, its whole weight, and each key's label."""

    mistakes: Mapping[tuple[str, str | None], float]
    total: float
    labels: Mapping[str | None, str]


def confusions_of(session: Session, dataset: RunDataset) -> Confusions:
    keys = {found.code: found.key for found in dataset.classes}
    cell = [dataset.cells.c.truth, dataset.cells.c.prediction]
    cells = session.rows(sa.select(*cell, f.sum(dataset.cells.c.w)).group_by(*cell))
    mistakes = {(keys[truth], keys.get(predicted)): weight for truth, predicted, weight in cells if truth != predicted}
    return Confusions(mistakes, sum(row[2] for row in cells), {found.key: found.label for found in dataset.classes})


def confusion_changes(baseline: Confusions, run: Confusions) -> list[ConfusionChange]:
    """The mistakes that grew most and those that shrank most, largest change first."""
    scale, labels, changes = round(run.total / baseline.total, 12), {**baseline.labels, **run.labels}, []
    for cell in {*baseline.mistakes, *run.mistakes}:
        before, after = baseline.mistakes.get(cell, 0.0) * scale, run.mistakes.get(cell, 0.0)
        if abs(after - before) > 1e-9 * after:
            changes.append(ConfusionChange(labels[cell[0]], labels.get(cell[1]), before, after, after - before))
    changes.sort(key=lambda change: (-round(abs(change.delta), 9), change.truth, change.predicted or ""))
    grew, shrank = ([change for change in changes if (change.delta > 0) == up][:SHOWN] for up in (True, False))
    return sorted(grew + shrank, key=changes.index)
