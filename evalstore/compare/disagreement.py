"""Where two runs answer differently, which needs no truth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.compare.results import Disagreement, RunComparison, SliceDisagreement, Switch
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, f
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.metrics.averages import SMALL_SLICE
from evalstore.scoring.datasets import with_pending
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import merged, slice_columns
from evalstore.tasks.examples import identity, restricted
from evalstore.tasks.summaries import CLASS_TYPES

_MOST_ROWS = 100


def all_examples(session: Session, run: StoredRun) -> RunDataset:
    """With the pending ones. For the rest of the session, the run's classes and slices are those of all of them."""

    def make() -> RunDataset:
        dataset, slices = with_pending(session, run)
        if run.run.pending and not run.run.estimated:
            own = {tables.classes: session.upload(dataset.classes, **CLASS_TYPES), tables.slices: slices}
            for table, rows in own.items():
                held = session.stage(sa.select(*(rows.c[it.name] for it in list(table.c)[1:])))
                session.shadow(table)
                session.run(sa.delete(table).where(table.c.run_id == run.id))
                session.insert(table, sa.select(constant(run.id).label("run_id"), held))
        return dataset

    dataset = session.once(("all examples", run.id), make)
    return dataset.with_rows(sa.select(dataset.rows).subquery())


def are_matchable(runs: Sequence[StoredRun]) -> bool:
    """Without a truth to go by, only a common test set says that equal ids are equal examples."""
    names = {run.run.truth and run.run.truth.name for run in runs}
    return len(names) == 1 and all(run.schema.has_rows and run.schema.has_ids | bool(run.run.truth) for run in runs)


def in_common(session: Session, runs: Sequence[StoredRun]) -> list[RunDataset]:
    """The examples that all the runs have."""
    if runs[1:] and not are_matchable(runs):
        raise EvalstoreError(
            f"{runs[0]} and {runs[1]} are not on one test set, so their unlabelled examples can't be matched."
        )
    datasets = [all_examples(session, run) for run in runs]
    ids = [sa.select(identity(it, it.rows.alias())) for it in datasets]
    return [
        restricted(it, sa.and_(sa.true(), *(identity(it, it.rows).in_(theirs) for theirs in (*ids[:n], *ids[n + 1 :]))))
        for n, it in enumerate(datasets)
    ]


def has_changed(before: Relation, after: Relation) -> Expr:
    """From one example's two readable rows."""
    return before.c.prediction_key.is_distinct_from(after.c.prediction_key)


def disagreement(session: Session, runs: Sequence[StoredRun]) -> Disagreement | None:
    """Of a baseline and a run. None where they have no example in common."""
    datasets = in_common(session, runs)
    task = datasets[0].task
    before, after = sides = [task.readable(it.rows, run.id).subquery() for run, it in zip(runs, datasets, strict=True)]
    columns = merged([slice_columns(*side) for side in zip(runs, datasets, sides, strict=True)][::-1])
    values = [after.c.n, has_changed(before, after).label("changed")]
    values += [side.c.prediction_text.label(f"answer{n}") for n, side in enumerate(sides)]
    values += [f.coalesce(value, "").label(f"slice{n}") for n, value in enumerate(columns.values())]
    rows = session.stage(sa.select(*values).where(identity(datasets[0], before) == identity(datasets[0], after)))
    size, changed = f.sum(rows.c.n), f.coalesce(f.sum(rows.c.n).filter(rows.c.changed), constant(0))
    examples, total = session.one(sa.select(size, changed))
    if not examples:
        return None
    answers = rows.c.answer0, rows.c.answer1
    switches = sa.select(*answers, size).where(rows.c.changed).group_by(*answers).order_by(size.desc(), *answers)
    slices = [
        SliceDisagreement(name, value, int(n), int(k), k / n)
        for name, column in zip(columns, list(rows.c)[4:], strict=True)
        for value, n, k in session.rows(sa.select(column, size, changed).group_by(column).order_by(column))
    ]
    slices.sort(key=lambda it: (it.examples < SMALL_SLICE, -it.share))
    return Disagreement(
        examples=int(examples),
        changed=int(total),
        share=total / examples,
        switches=Rows(
            Switch(old and task.show(old, None), new and task.show(new, None), int(n))
            for old, new, n in (session.rows(switches.limit(_MOST_ROWS)) if task.is_estimable else ())
        ),
        slices=Rows(slices[:_MOST_ROWS]),
    )


def with_disagreement(session: Session, baseline: StoredRun, run: StoredRun, found: RunComparison) -> RunComparison:
    if not ((baseline.run.pending or run.run.pending) and are_matchable([baseline, run])):
        return found
    return replace(found, disagreement=disagreement(session, [baseline, run]))


def untested(session: Session, baseline: StoredRun, run: StoredRun) -> RunComparison:
    """All that can be said while one of the runs has no label."""
    if (found := disagreement(session, [baseline, run])) is None:
        raise EvalstoreError(
            f"{baseline} and {run} have no example in common, and one of them has no label yet. `evalstore history` "
            "shows whether a series' predictions have drifted."
        )
    unknown = ("baseline_value value delta low high p_value p_adjusted test standard_error detectable").split()  # noqa: SIM905
    values: dict[str, Any] = dict.fromkeys([*unknown, "changed_truths", "fixed", "broken"])
    values |= dict.fromkeys(["classes", "slices", "confusions", "examples"], Rows())
    is_whole = all(found.examples == it.run.examples + it.run.pending for it in (baseline, run))
    return RunComparison(
        **values,
        verdict="inconclusive",
        run=run.run,
        paired=is_whole,
        pairing="full" if is_whole else "shared",
        resamples=0,
        shared=found.examples,
        disagreement=found,
    )
