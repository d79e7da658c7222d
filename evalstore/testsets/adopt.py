"""A test set made from the truth that a stored run brought, and the runs that are moved onto it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.columns import answers, lists
from evalstore.columns.options import IngestOptions
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, among, constant, f, hashed
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset, with_sums
from evalstore.tasks.columns import id_and_repeat, text_columns
from evalstore.testsets.columns import ColumnUses
from evalstore.testsets.examples import column_field
from evalstore.testsets.predictions import PredictionLayout, Predictions, as_rows, store_predictions
from evalstore.testsets.truth_file import TruthFile, labels_in_truth, truth_fields
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing, quoted

# Warnings that scoring again would not give again.
_ABOUT_THE_FILE = (
    *("skipped_rows", "unlabelled_rows", "unjudged_queries", "rows_differ"),
    *("prediction_unused", "uncoded", "unparsed_answers"),
)
# The options that still apply to a stored run, whose labels have been mapped, found and decided already.
_STILL_APPLY = (*vars(ColumnUses()), "task", "repeat", "measure", "id", "positive", "scheme", "ignore_case")
_STILL_APPLY += ("background", "match", "relevant_from")


@dataclass(frozen=True)
class _RunColumns:
    """A run's rows as text, with `place`, `example_id` and `repeat`, and its weights, slices and so on by name."""

    run: StoredRun
    dataset: RunDataset
    options: IngestOptions
    rows: Relation
    columns: Mapping[str, Expr]


def _columns_of(session: Session, run: StoredRun) -> _RunColumns:
    task, schema = TASKS[run.run.task], run.schema
    dataset = RunDataset.of(session, task, run, with_sums(task.stored_rows(run)).subquery())
    recorded = session.one(sa.select(tables.runs.c.options).where(tables.runs.c.run_id == run.id)).options
    options = IngestOptions.parse(json.loads(recorded))
    stored = dataset.task.readable(dataset.rows, run.id).subquery()
    identity: Expr = stored.c.example_id if schema.has_ids else sa.cast(stored.c.position + constant(1), sa.String)
    repeat: Expr = sa.cast(sa.null(), sa.String)
    if schema.repeat:
        identity, repeat = id_and_repeat(stored)
    amounts = {options.weight: stored.c.weight, options.count: stored.c.copies, options.cluster: stored.c.cluster}
    columns: dict[str, Expr] = {name: sa.cast(value, sa.String) for name, value in amounts.items() if name}
    columns |= text_columns(run, dataset, stored)
    keys = [stored.c.position.label("place"), identity.label("example_id"), repeat.label("repeat")]
    named = (value.label(f"column{index}") for index, value in enumerate(columns.values()))
    rest = (column for column in stored.c if column.name != "example_id")
    rows = sa.select(*keys, *named, *rest).subquery()
    options = replace(options, slice=tuple(schema.slices), keep=tuple(schema.kept), positive=run.run.positive)
    return _RunColumns(run, dataset, options, rows, {name: rows.c[f"column{n}"] for n, name in enumerate(columns)})


def _brought_its_truth(run: StoredRun) -> bool:
    """A run that says only which examples were right has nothing to score again."""
    has_answers = TASKS[run.run.task].capabilities <= run.capabilities
    return run.run.truth is None and run.schema.has_rows and has_answers and run.run.examples > 0


def _mark(session: Session, *values: Expr) -> object:
    return session.one(sa.select(f.sum(hashed(*values))))[0]


def _has_same_truth(session: Session, run: StoredRun, other: StoredRun) -> bool:
    """Fingerprints that another version of the engine made can't be compared, so then the rows are."""
    if len({(side.run.task, side.run.examples, side.schema.shuffle) for side in (run, other)}) > 1:
        return False
    if other.run.test_set.partition("-")[0] == run.run.test_set.partition("-")[0]:
        return other.run.test_set == run.run.test_set
    sides = (_columns_of(session, side).rows.c for side in (run, other))
    return len({_mark(session, rows.example_id, rows.truth_key, rows.n, rows.w) for rows in sides}) == 1


def _agreed_columns(session: Session, runs: Sequence[_RunColumns]) -> list[str]:
    """The first run's columns that describe examples. One that differs between runs or repeats describes answers."""
    agreed = []
    for name, value in runs[0].columns.items():
        marks = {_mark(session, run.rows.c.example_id, run.columns[name]) for run in runs if name in run.columns}
        rows = runs[0].rows
        varies = (
            sa.select(rows.c.example_id).group_by(rows.c.example_id).having(f.count(value.distinct()) > constant(1))
        )
        if len(marks) == 1 and not (runs[0].run.schema.repeat and session.first(varies)) and name != answers.RAW_COLUMN:
            agreed.append(name)
    return agreed


def _truth_of(session: Session, first: _RunColumns, shared: Sequence[str]) -> TruthFile:
    dataset, options, task = first.dataset, first.options, first.dataset.task
    fields = truth_fields(task, dataset, first.rows)
    values = fields | {column_field(name): first.columns[name] for name in shared}
    identity = first.rows.c.example_id
    named = (f.any_value(value).label(f"value{index}") for index, value in enumerate(values.values()))
    rows = session.stage(sa.select(f.min(first.rows.c.place).label("place"), identity, *named).group_by(identity))
    settings = Settings(
        **vars(ColumnUses.of(options).only(shared.__contains__)),
        positive=options.positive,
        labels=labels_in_truth(session, task, dataset.classes, dataset.cells),
        details=tuple(fields)[1:],
        id_column=options.id,
    )
    named_values = {name: rows.c[f"value{index}"] for index, name in enumerate(values)}
    notes = []
    if flags := [options.flag(name) for name in ("map", "ignore_label", "skip_unlabelled") if options.is_set(name)]:
        text = (
            f"{first.run} was read with {listing(flags)}, so the test set has its truth as that left it. "
            "Later runs and updates have to fit those labels and examples."
        )
        notes.append(Note("adopted_as_read", text))
    return TruthFile(str(first.run), task.name, first.run.schema.has_ids, rows, named_values, settings, notes)


def _predictions_of(session: Session, found: _RunColumns, shared: Sequence[str]) -> Predictions:
    run, dataset, options = found.run, found.dataset, found.options
    if run.prediction_layout is not None:
        stored = tables.rows_of(tables.predictions, run.id)
        rows = session.stage_numbered(sa.select(*(column for column in stored.c if column.name != "run_id")))
        return Predictions(rows, PredictionLayout.from_json(run.prediction_layout))
    exported, codes = dataset.task.exported(dataset, found.rows), run.schema.score_codes
    is_scored = bool(codes) or Capability.CONFIDENCE in run.capabilities
    own = {column_field(name): value for name, value in found.columns.items() if name not in shared}
    own |= {name: sa.cast(sa.null(), sa.String) for name in exported if name not in ("truth", "prediction")}
    columns = [found.rows.c[name] for name in ("place", "example_id", "repeat", "measures", *["scores"] * is_scored)]
    texts = (value.label(f"text{index}") for index, value in enumerate(own.values()))
    rows = sa.select(*columns, exported["prediction"].label("prediction"), *texts).subquery()
    measures = [lists.item(rows.c.measures, index + 1) for index in range(len(run.schema.measures))]
    named = {name: rows.c[f"text{index}"] for index, name in enumerate(own)}

    recorded = {name: value for name, value in options.recorded().items() if name in _STILL_APPLY}
    recorded |= {"score" if codes else "confidence": "score"} if is_scored else {}
    by_class = len(codes) > 1 or (bool(codes) and not dataset.task.has_confusion)
    declared = [known.label for known in dataset.classes if known.declared]
    layout = PredictionLayout(
        recorded,
        texts=list(own),
        score_column="score" if is_scored else None,
        score_names=[dataset.classes[code].label for code in codes] if by_class else ["score"],
        scores_are_labelled=by_class,
        label_list=declared,
        warnings=[(note.code, note.template) for note in run.run.warnings if note.code in _ABOUT_THE_FILE],
    )
    return Predictions(as_rows(session, rows, named, measures, rows.c.place, rows.c.example_id), layout)


@dataclass(frozen=True)
class Adoption:
    truth: TruthFile
    predictions: Mapping[int, Predictions]

    def attach(self, session: Session, test_set: StoredTestSet) -> None:
        """Put each run's predictions in the place of its rows. The caller then rescores them."""
        for table in (*tables.OWN_ROWS, tables.predictions):
            session.run(sa.delete(table).where(among(table.c.run_id, self.predictions)))
        for run_id, predictions in self.predictions.items():
            store_predictions(session, run_id, predictions.rows, test_set)
            values = {"truth_name": test_set.name, "prediction_layout": predictions.layout.to_json()}
            update = sa.update(tables.runs).where(tables.runs.c.run_id == run_id)
            session.run(update.values(**values, truth_version=test_set.version, first_truth_version=test_set.version))


def plan_adoption(session: Session, run: StoredRun) -> Adoption:
    run.require_rows(flag("--adopt"))
    if run.run.truth is not None:
        raise EvalstoreError(f"{run} is already on the test set {quoted(run.run.truth.name)}.")
    if not _brought_its_truth(run):
        raise EvalstoreError(f"{run} has no truth and answers to adopt. Create the test set from a file.")
    if run.schema.shuffle:
        raise EvalstoreError(
            f"{run} has no ids, and came from a data frame whose index was out of order, so later runs can't be "
            f"matched with its rows. Ingest it again with ids ({flag('--id', 'index')} takes the index)."
        )
    others = (
        other
        for other in catalog.select_runs(session, superseded=True)
        if other.id != run.id and not other.run.superseded and _brought_its_truth(other)
    )
    runs = [_columns_of(session, found) for found in (run, *(o for o in others if _has_same_truth(session, run, o)))]
    shared = _agreed_columns(session, runs)
    predictions = {found.run.id: _predictions_of(session, found, shared) for found in runs}
    return Adoption(_truth_of(session, runs[0], shared), predictions)
