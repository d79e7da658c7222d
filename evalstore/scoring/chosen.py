"""The classes that `--label` names. Each counts in every average, even where it never occurs, as in scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.db import catalog
from evalstore.db.catalog import Class, StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, constant, double
from evalstore.errors import EvalstoreError
from evalstore.metrics.queries import Summaries
from evalstore.metrics.registry import WHAT_IT_TAKES, Capability
from evalstore.scoring.values import labelled
from evalstore.tasks.summaries import CLASS_TYPES
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import clean, find_key, key_of
from evalstore.text.wording import nearest, quoted, quoted_listing


@dataclass(frozen=True)
class ChosenClasses:
    keys: tuple[str, ...]
    # The run's classes and then those that it lacks, with the chosen ones declared.
    classes: Sequence[Class]
    notes: Sequence[Note]


def choose(session: Session, run: StoredRun, labels: Sequence[str]) -> ChosenClasses:
    if Capability.CLASSES not in run.capabilities:
        raise EvalstoreError(f"{run} has no class {quoted(labels[0])}: that needs {WHAT_IT_TAKES[Capability.CLASSES]}.")
    if not all(map(clean, labels)):
        raise EvalstoreError(f"{flag('--label')} is empty. Name a class.")
    classes = catalog.classes_of(session, run.id)
    known = [(found.label, found.key) for found in classes]
    chosen = {find_key(label, known) or key_of(clean(label)): clean(label) for label in labels}
    absent = {key: label for key, label in chosen.items() if find_key(label, known) is None}
    notes = []
    if absent:
        theirs = [label for label, _ in known]
        hint = nearest(next(iter(absent.values())), theirs[:5000]) or f" Its classes are {quoted_listing(theirs, 8)}."
        text = f"{run} has no example of {quoted_listing(absent.values())}, in truth or prediction."
        notes.append(Note("absent_class", text + hint))
    classes += [Class(len(known) + index, label, key, True, False) for index, (key, label) in enumerate(absent.items())]
    declared = [found._replace(declared=found.declared or found.key in chosen) for found in classes]
    return ChosenClasses(tuple(chosen), declared, notes)


def declaring(session: Session, source: Summaries, run: StoredRun, chosen: ChosenClasses) -> Summaries:
    """`source` with a row of counts for each chosen class in each slice. One that is absent has only true negatives."""
    classes = labelled(session.upload(chosen.classes, **CLASS_TYPES), run.id)
    counts, slices = source.class_counts, source.slices
    has_negatives = Capability.NEGATIVES in run.capabilities
    given: dict[str, Expr] = {"run_id": slices.c.run_id, "slice_id": slices.c.slice_id, "code": classes.c.code}
    given |= {f"tn{power}": slices.c[f"w{power}"] if has_negatives else double(sa.null()) for power in ("", "2")}
    is_counted = sa.exists().where(*(counts.c[name] == given[name] for name in ("run_id", "slice_id", "code")))
    zeros = sa.select(*(given.get(column.name, constant(0.0)) for column in counts.c)).where(
        slices.c.run_id == classes.c.run_id, slices.c.counted, classes.c.key.in_(chosen.keys), ~is_counted
    )
    return replace(source, classes=classes, class_counts=sa.union_all(sa.select(counts), zeros).subquery())
