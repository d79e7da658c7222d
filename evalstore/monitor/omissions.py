"""Whether a run leaves out examples of its baseline in a way that would hide a drop."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.compare.pairing import Datasets, Runs, examples_by_class, overlap_between
from evalstore.db import tables
from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import Expr, constant, f
from evalstore.monitor.results import Rule
from evalstore.monitor.volume import SLIVER
from evalstore.stats.inference import fisher
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import restricted
from evalstore.testsets import versions
from evalstore.testsets.examples import TRUTH, values_by_id
from evalstore.testsets.predictions import PredictionLayout
from evalstore.text.wording import plural, quoted

_RULE = "no examples left out"
# In a large test set any tidying is significant. A group must also have lost this much more of itself than the rest.
_LEAST_EXCESS = 0.01


class _Loss(NamedTuple):
    """How many examples of one kind the run lacks, and how many the baseline has."""

    kind: str
    lacking: int
    had: int


def _is_uneven(loss: _Loss, total: _Loss, alpha: float) -> bool:
    rest_lacking, rest = total.lacking - loss.lacking, total.had - loss.had
    if not (loss.had and rest) or loss.lacking / loss.had - rest_lacking / rest < _LEAST_EXCESS:
        return False
    return fisher(loss.lacking, loss.had, rest_lacking, rest) / 2 < alpha


def _is_owed(session: Session, runs: Runs, datasets: Datasets) -> Expr:
    """Whether a row of the baseline is one that the run neither answers nor has lost to its test set."""
    example, truth, answers = datasets[0].rows.c.example_id, runs[1].run.truth, tables.predictions.c
    answered = sa.select(answers.example_id).where(answers.run_id == runs[1].id)
    if truth is None:
        held = sa.union_all(answered, sa.select(datasets[1].rows.c.example_id)).subquery()
        return ~sa.exists().where(held.c.example_id == example)
    truths = values_by_id(versions.find(session, truth.name, truth.version), [TRUTH])
    in_force = sa.select(truths.c.example_id).where(truths.c.value.is_not(None))
    owed = in_force.where(truths.c.number.not_in(answered.with_only_columns(answers.number)))
    return example.in_(owed)


def _count(session: Session, dataset: RunDataset, worse_than: float) -> tuple[int, int]:
    """All its examples, and those whose quality is under a mark."""
    rows = dataset.rows
    worse = dataset.task.quality(rows) < constant(worse_than - 1e-9)
    found = session.one(sa.select(f.sum(rows.c.n), f.sum(rows.c.n).filter(worse)))
    return int(found[0] or 0), int(found[1] or 0)


def _of_classes(lacking: Mapping[Class, int], had: Mapping[Class, int]) -> list[_Loss]:
    return [_Loss(f"of the class {quoted(it.label)}", lacking.get(it, 0), size) for it, size in had.items()]


def _by_id(session: Session, runs: Runs, datasets: Datasets) -> list[_Loss]:
    overlap = overlap_between(session, runs, datasets)
    # Fresh examples may be numbered as the earlier ones were.
    if not (0 < overlap.shared < runs[0].run.examples and overlap.beyond_chance):
        return []
    before, task = datasets[0], datasets[0].task
    had, kept = examples_by_class(session, before), {it.key for it in examples_by_class(session, datasets[1])}
    if gone := [it.code for it in had if it.key not in kept]:
        before = restricted(before, ~task.holds_any(before.rows, gone))
        had = examples_by_class(session, before)
    lacking = restricted(before, _is_owed(session, runs, (before, datasets[1])))
    mean = float(session.one(sa.select(f.avg(task.quality(before.rows))))[0] or 0)
    (missing, missing_wrong), (size, wrong) = (_count(session, it, mean) for it in (lacking, before))
    if 2 * (runs[1].run.examples - overlap.shared) >= missing:
        return []  # Others have taken their place.
    mistakes = _Loss("that the baseline got wrong", missing_wrong, wrong)
    return [_Loss("", missing, size), *_of_classes(examples_by_class(session, lacking), had), mistakes]


def _by_counts(session: Session, datasets: Datasets) -> list[_Loss]:
    """Without ids, it is the same test set where no class has grown and most examples are in classes that stayed."""
    had, has = (examples_by_class(session, dataset) for dataset in datasets)
    kept = {it.key: size for it, size in has.items()}
    had = {it: size for it, size in had.items() if it.key in kept}
    lacking = {it: size - kept[it.key] for it, size in had.items()}
    stayed = sum(size for it, size in had.items() if not lacking[it])
    if len(had) < len(has) or min(lacking.values(), default=-1) < 0 or 2 * stayed < sum(had.values()):
        return []
    return [_Loss("", sum(lacking.values()), sum(had.values())), *_of_classes(lacking, had)]


def _known_by_content(dataset: RunDataset) -> RunDataset:
    rest = (column for column in dataset.rows.c if column.name != "example_id")
    return replace(dataset, rows=sa.select(*rest, dataset.rows.c.content.label("example_id")).subquery())


def _losses(session: Session, runs: Runs, datasets: Datasets) -> list[_Loss]:
    """Of all examples first, and then of each kind. Empty where the run owes the baseline none."""
    baseline, run = runs
    if baseline.run.test_set == run.run.test_set:
        return []
    if run.run.truth and not PredictionLayout.of(run).is_partial:
        return []  # It is scored on all of its test set, and what it doesn't answer is a miss.
    if all(it.schema.has_content for it in runs):
        return _by_id(session, runs, (_known_by_content(datasets[0]), _known_by_content(datasets[1])))
    if all(it.schema.has_ids and it.schema.one_each for it in runs):
        return _by_id(session, runs, datasets)
    return [] if run.run.pending else _by_counts(session, datasets)


def omission(session: Session, runs: Runs, datasets: Datasets, alpha: float) -> Rule | None:
    """`runs` are the baseline and the run. Examples that are missing at random fail with a chance under `alpha`."""
    total, *kinds = _losses(session, runs, datasets) or [_Loss("", 0, 0)]
    uneven = [loss for loss in kinds if _is_uneven(loss, total, alpha / len(kinds))]
    if not uneven and total.had - total.lacking >= SLIVER * total.had:
        return None
    reason = f"The run lacks {total.lacking:,} of the {plural(total.had, datasets[0].task.unit)} of {runs[0]}"
    if worst := max(uneven, key=lambda loss: loss.lacking / loss.had, default=None):
        reason += f", and {worst.lacking:,} of the {worst.had:,} {worst.kind}"
    remedy = "Score those too or, if they have left the test set, say so with `evalstore accept`."
    return Rule(_RULE, False, f"{reason}. {remedy}", "incomplete")
