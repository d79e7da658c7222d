"""Learning curves: a metric over the checkpoints of a training run."""

from collections.abc import Mapping

from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.results import Rows
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.scoring.results import Checkpoint, LearningCurve
from evalstore.scoring.values import whole_runs
from evalstore.text.notes import Note

CHOSEN_ON_THE_SAME_DATA = Note(
    "best_step_on_same_data",
    "The best step was chosen on the examples that it is scored on, so its value is likely too good. Confirm it on "
    "other data.",
)


def checkpoints_of(session: Session, run: StoredRun) -> list[StoredRun]:
    """All those of its training run."""
    every = [] if run.run.step is None else catalog.training_runs_of(session, run.run.experiment, [run.run.name])
    return next((own for own in every if run.id in (it.id for it in own)), [run])


def learning_curves(
    session: Session, runs: Mapping[str, StoredRun], spec: MetricSpec, averaging: Averaging
) -> Rows[LearningCurve]:
    """Under the names of `runs`, for each of their training runs that has several checkpoints."""
    several = {
        own[0].id: (name, own) for name, run in list(runs.items())[::-1] if (own := checkpoints_of(session, run))[1:]
    }
    scored = [run for _, own in several.values() for run in own if run.run.examples]
    values, curves = whole_runs(session, scored, [spec], averaging) if scored else {}, []
    for name, own in reversed(several.values()):
        points = Rows(Checkpoint(it.id, it.run.step or 0, values.get(it.id, {}).get(spec.name)) for it in own)
        best = max(points, key=lambda it: merit(spec.metric, it.value))
        curves.append(LearningCurve(name, points, None if best.value is None else best.step))
    return Rows(curves, [CHOSEN_ON_THE_SAME_DATA] if curves else [])
