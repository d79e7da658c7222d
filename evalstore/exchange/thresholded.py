"""A run stored again, cut at a threshold that was chosen on another. It goes through an export, like any copy."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.compare.disagreement import all_examples
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.exchange.export import write_export
from evalstore.ingest.load import ingest
from evalstore.scoring.options import ThresholdsOptions
from evalstore.scoring.parts import at_threshold
from evalstore.scoring.results import Thresholds
from evalstore.tasks.base import RunDataset
from evalstore.testsets.predictions import PredictionLayout
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import find_key
from evalstore.text.wording import quoted, threshold


def _with_positive(run: StoredRun, dataset: RunDataset, label: str) -> RunDataset:
    key = find_key(label, [(found.label, found.key) for found in dataset.classes])
    scored = [found for found in dataset.classes if found.key == key and found.code in dataset.schema.score_codes]
    if not (scored and dataset.task.has_confusion and len(dataset.classes) == 2):
        raise EvalstoreError(
            f"{flag('--apply')} needs a single-label run with two classes and a score for {quoted(label)}, which "
            f"{run} is not."
        )
    return replace(dataset, classes=[found._replace(positive=found.key == key) for found in dataset.classes])


def _on_its_test_set(run: StoredRun) -> dict[str, object]:
    if run.run.truth is None:
        return {"partial": bool(run.run.pending)}
    is_partial = PredictionLayout.of(run).is_partial
    is_partial = is_partial or any(note.code == "examples_added_later" for note in run.run.warnings)
    return {"test_set": run.run.truth.name, "truth": None, "partial": bool(is_partial)}


def apply_threshold(database: Database, found: Thresholds, options: ThresholdsOptions) -> Thresholds:
    if found.best is None:
        raise EvalstoreError(f"Nothing was stored. {found.notes[0].template}")
    assert options.apply is not None
    value, source = found.best.threshold, found.run
    with database.session() as session:
        path = session.scratch / "run.parquet"
        with database.reading() as reader:
            run = catalog.find_run(reader, options.apply, options.experiment)
            run.require_rows(flag("--apply"))
            dataset = _with_positive(run, all_examples(reader, run), found.label)
            keywords = write_export(reader, run, at_threshold(dataset, run, value), path).keywords()
        origin = {"threshold": repr(value), "threshold_from": catalog.title(source)}
        keywords |= _on_its_test_set(run) | {"name": options.name or f"{run.run.name}-cut", "step": None}
        keywords |= {"tag": {**run.run.tags, **origin}, "at": None, "insist": True}
        keywords["positive"] = next(it.label for it in dataset.classes if it.positive)

        def forget_the_export(session: Session, run_id: int) -> None:
            session.run(sa.update(tables.runs).where(tables.runs.c.run_id == run_id).values(source=None))

        (stored,) = ingest(database, session, [path], keywords, forget_the_export)
    text = f"Stored {catalog.title(stored)}, which is {run} cut at {threshold(value)}."
    is_same = run.run.test_set == source.test_set
    notes = [note for note in found.notes if is_same or note.code != "threshold_on_test_set"]
    return replace(found, applied=stored, notes=(Note("threshold_applied", text), *notes))
