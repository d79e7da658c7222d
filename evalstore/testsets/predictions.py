"""A run's predictions as they are stored apart from the truth, and the rows that the two make together.

They are stored as the task's layout read them. Scoring them is the second half of an ingest, with the test set in the
place of a truth file, so both ways give the same numbers.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.align import schema_for
from evalstore.columns.answers import RAW_COLUMN
from evalstore.columns.extras import extra_fields
from evalstore.columns.options import IngestOptions
from evalstore.columns.scores import Scores
from evalstore.columns.staging import Aligned, Input
from evalstore.columns.table import Column, Table
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, hashed, when
from evalstore.tasks import TASKS
from evalstore.tasks.columns import id_and_repeat
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, layout_of, parse_matched
from evalstore.testsets.columns import ColumnUses
from evalstore.testsets.examples import TRUTH, TruthRows, column_field, ids_of, labels_among, register_ids
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.notes import Note
from evalstore.text.spelling import find_key, key_of
from evalstore.text.wording import plural, quoted


@dataclass(frozen=True)
class PredictionLayout:
    """What a run's rows in `predictions` hold, and how they are scored."""

    # The options of its ingest.
    options: Mapping[str, Any]
    has_prediction: bool = True
    # The name of each entry of `texts`: a field of the task, or a column of the run's own.
    texts: Sequence[str] = ()
    # Where there are scores: their first column's name, and the class or column of each, if they are no plain list.
    score_column: str | None = None
    score_names: Sequence[str] | None = None
    # Whether `score_names` are known to be labels.
    scores_are_labelled: bool = False
    # Where the predictions are known to be lists of labels, the labels that they declare.
    label_list: Sequence[str] | None = None
    # The code and text of each warning about the file itself.
    warnings: Sequence[Sequence[str]] = field(default=())
    # Whether its predictions' case and its scores are taken exactly as they are stored. That holds for a run that was
    # adopted, and for those of format 0002, which must keep their numbers.
    literal: bool = True

    @classmethod
    def from_json(cls, text: str) -> "PredictionLayout":
        return cls(**json.loads(text))

    @classmethod
    def of(cls, run: StoredRun) -> "PredictionLayout":
        assert run.prediction_layout is not None
        return cls.from_json(run.prediction_layout)

    @property
    def is_partial(self) -> bool:
        return bool(self.options.get("partial"))

    def to_json(self) -> str:
        return json.dumps(vars(self), sort_keys=True)

    def gives_away(self, column: str) -> bool:
        """Whether a kept column holds the run's answer or its confidence, which a blind labeller must not see."""
        named = [self.options.get("prediction"), self.options.get("confidence"), *self.options.get("score", ())]
        read = [roles.plain_name(it) for it in (*named, self.score_column, RAW_COLUMN, *roles.PREDICTION.names()) if it]
        name = roles.plain_name(column)
        return any(name.startswith(it[:-1]) if it.endswith("*") else it == name for it in read) or any(
            it.startswith((f"{column}.", f"{column}[")) for it in named if it
        )


def with_settings(options: IngestOptions, settings: Settings) -> IngestOptions:
    """A run has the test set's columns and its own. Where both have one, the test set's wins, like a truth file's."""
    uses = settings.plus(ColumnUses.of(options))
    named = {"positive": options.positive or settings.positive, "background": options.background or settings.background}
    return replace(uses.put_in(options), **named)  # type: ignore[arg-type]


def _unscored_classes(session: Session, layout: PredictionLayout, examples: TruthRows, truths: Select) -> list[str]:
    """The classes that the run's own `truths` have gained since it was made, and that it has no score for."""
    if not (layout.score_names and layout.scores_are_labelled):
        return []
    scored = [(name.casefold(), key_of(name.casefold())) for name in layout.score_names]
    known = {label for label, _ in scored}

    def lacking(labels: Sequence[str]) -> list[str]:
        return [x for x in labels if x.casefold() not in known and find_key(x.casefold(), scored) is None]

    return lacking(examples.labels) and lacking(labels_among(session, examples.test_set.task, truths))


def _scores(layout: PredictionLayout, values: Expr, unscored: Sequence[str]) -> tuple[Scores | None, dict[str, Expr]]:
    """An `unscored` class has the lowest score: for probabilities, 0."""
    if layout.score_column is None:
        return None, {}
    names = layout.score_names
    if names and unscored:
        names = [*names, *unscored]
        lowest = when(f.list_min(values) < constant(0), f.list_min(values) - constant(1), constant(0.0))
        values = when(values.is_not(None), f.list_resize(values, constant(len(names)), lowest))
    fields = {"scores": values, "bad_score": when(values.is_(None), "")}
    return Scores([Column(layout.score_column, sa.null())], names, are_labels=layout.scores_are_labelled), fields


def _coverage(
    session: Session, examples: TruthRows, predictions: Relation, unit: str, *, repeats: bool
) -> tuple[int, list[Note]]:
    """How many of a run's rows have a truth, and how the test set has moved since the run answered all of it."""
    test_set, number = examples.test_set, predictions.c.number
    # These are mostly few, unlike those that have a truth.
    unlabelled = session.once(
        ("unlabelled", examples.rows),
        lambda: session.stage(sa.select(examples.rows.c.number).where(examples.any_label.is_(None))),
    )
    counted, held = number.distinct() if repeats else number, unlabelled.c.number.is_(None)
    query = sa.select(f.count().filter(held), f.count(counted).filter(held), f.count(counted).filter(~held))
    source = predictions.outerjoin(unlabelled, unlabelled.c.number == number)
    size, covered, gone = session.one(query.select_from(source))
    name, notes = f"{quoted(test_set.name)} version {test_set.version}", []
    if test_set.rater is not None:
        text = f"{quoted(test_set.rater)} has no label for {plural(gone, unit)} of the run, which the scores leave out."
        return size, [Note("examples_unrated", text)] if gone else []
    if added := test_set.examples - covered:
        text = f"{name} has {plural(added, unit)} that it lacked when the run was stored, which the scores leave out."
        notes.append(Note("examples_added_later", text))
    if gone:
        text = f"The run answers {plural(gone, unit)} that {name} doesn't hold, which the scores leave out."
        notes.append(Note("examples_retired", text))
    return size, notes


def _truth_for(session: Session, examples: TruthRows, predictions: Relation) -> tuple[TruthRows, bool]:
    """Judges' labels stand in only while the run has no person's. After that, their examples wait for one.

    Also says whether any do.
    """
    if not examples.test_set.settings.judges:
        return examples, False
    counts = sa.select(f.count(examples.field(TRUTH)), f.count(examples.any_label))
    by_people, by_any = session.one(counts.where(examples.rows.c.number == predictions.c.number))
    return (
        (examples.by_judges(), False)
        if by_any and not (by_people or examples.test_set.by_people)
        else (examples, by_any > by_people)
    )


def parse_predictions(
    session: Session,
    examples: TruthRows,
    predictions: Relation,
    layout: PredictionLayout,
    source: Table | None = None,
    *,
    needs_pending: bool = False,
) -> ParsedRun:
    """`source` is the file that `predictions` are being read from. Their `place` in it then shows in errors."""
    examples, awaits_people = _truth_for(session, examples, predictions)
    test_set, settings, truths = examples.test_set, examples.test_set.settings, examples.rows
    task = TASKS[test_set.task]
    options = with_settings(IngestOptions.parse(layout.options), settings)

    def locate(number: int) -> str:
        found = session.first(sa.select(truths.c.example_id).where(truths.c.number == constant(number)))
        return f"{task.unit} {quoted(found.example_id if found else number)}"

    texts = {name: lists.item(predictions.c.texts, index) for index, name in enumerate(layout.texts, 1)}
    prefix = column_field("")
    own = {
        n.removeprefix(prefix): Column(n.removeprefix(prefix), texts.pop(n))
        for n in layout.texts
        if n.startswith(prefix)
    }
    for index, name in enumerate(options.measure, 1):
        value = lists.item(predictions.c.measures, index)
        own[name] = Column(name, own[name].text if name in own else sa.cast(value, sa.String), value)
    held = {name: examples.field(column_field(name)) for name in settings.columns}
    for name in own.keys() & held.keys() if options.partial else ():
        held[name] = f.coalesce(held[name], own[name].text)
    theirs = [Column(name, text) for name, text in held.items()]
    run_table = Table(
        source.name if source else "the run",
        [Column("", sa.null()), *own.values()],
        source.locate if source else locate,
        open_ends=source.open_ends if source else (),
    )
    truth_table = Table(str(test_set), [Column("", sa.null()), *theirs], locate)
    run_extra, truth_extra = extra_fields(run_table, truth_table, options)

    joined = predictions.outerjoin(truths, truths.c.number == predictions.c.number)
    unscored = _unscored_classes(session, layout, examples, sa.select(examples.field(TRUTH)).select_from(joined))
    scores, score_fields = _scores(layout, predictions.c.scores, unscored)
    fields = {name: examples.field(name) for name in (TRUTH, *settings.details)} | texts | score_fields
    fields |= run_extra | truth_extra | {"truth_place": truths.c.number}
    fields["place"] = predictions.c.place if source else predictions.c.number
    if layout.has_prediction:
        fields["prediction"] = predictions.c.prediction
    if test_set.has_ids:
        fields["example_id"] = truths.c.example_id
    if options.repeat:
        fields["repeat"] = predictions.c.repeat
    if needs_pending and not task.is_estimable:
        # Such a task's layout takes no example without a truth, so the prediction stands in for one.
        fields |= {TRUTH: predictions.c.prediction} | {f"true_{name}": text for name, text in texts.items()}
    covered = truths.c.retired.is_not(True) if options.partial else examples.any_label.is_not(None)
    rows = sa.select(*(value.label(name) for name, value in fields.items())).select_from(joined).where(covered)

    warnings = [Note(code, text) for code, text in layout.warnings]
    size = 0
    if not options.partial:
        size, moved = _coverage(session, examples, predictions, task.unit, repeats=bool(options.repeat))
        warnings += moved
    if awaits_people:
        options, size = replace(options, partial=True), 0
    schema = schema_for(options, has_ids=test_set.has_ids)
    matched = Aligned(session, rows.subquery(), run_table, truth_table, schema, warnings, frozenset(truth_extra))
    label_lists = {"truth": settings.classes} | ({} if layout.label_list is None else {"prediction": layout.label_list})
    sides = FoundColumns(Input(run_table, {}), Input(truth_table, {}), layout_of(task).RULES, scores, label_lists)
    if layout.scores_are_labelled:
        options = replace(options, classes=())
    # The labels of examples that were added later must not move the scores of a run that leaves those out.
    job = RunInput(
        session, session, run_table, truth_table, options, examples.labels if options.partial else (), layout.literal
    )
    if needs_pending:
        # Before any label, a lone score has no second class to choose, and a stand-in does for that.
        is_lone = not layout.has_prediction and len(layout.score_names or ()) < 2 and len(job.known_labels or ()) < 2
        labels = [options.positive, f"not {options.positive}"] if options.positive else ["0", "1"]
        job = replace(
            job, needs_pending=True, known_labels=labels if is_lone and task.has_confusion else job.known_labels
        )
    parsed = parse_matched(task, job, sides, replace(matched, fixed_places=True, may_be_empty=True, size=size))
    if (parsed.estimated or needs_pending) and (known := examples.known_of_all()):
        scored = parsed.rows
        same = (
            truths.c.example_id == id_and_repeat(scored)[0] if options.repeat else truths.c.number == scored.c.position
        )
        columns = (value.label(name) for name, value in known.items())
        parsed = replace(parsed, rows=sa.select(scored, *columns).join_from(scored, truths, same).subquery())
    if needs_pending and not task.is_estimable and parsed.digested:
        rest = (column for column in parsed.rows.c if column.name != TRUTH)
        parsed = replace(parsed, rows=sa.select(*rest, sa.cast(sa.null(), sa.String).label(TRUTH)).subquery())
    return replace(parsed, judge=examples.judge)


def parse_labels(session: Session, examples: TruthRows, labels: Relation) -> ParsedRun:
    """Rows of `place`, `number` and `value`, each scored against itself, which gives the task's own form of it."""
    task, table = TASKS[examples.test_set.task], Table(str(examples.test_set), [Column("", sa.null())])
    fields: dict[str, Expr] = {
        "place": labels.c.place,
        "truth_place": labels.c.place,
        TRUTH: labels.c.value,
        "prediction": labels.c.value,
    }
    for name in examples.test_set.settings.details:
        fields[name] = fields[name.removeprefix("true_")] = examples.field(name)
    rows = sa.select(*(value.label(name) for name, value in fields.items())).where(
        examples.rows.c.number == labels.c.number
    )
    options = IngestOptions(task=task.name)
    matched = Aligned(session, rows.subquery(), table, table, schema_for(options, has_ids=False), fixed_places=True)
    sides = FoundColumns(Input(table, {}), Input(table, {}), layout_of(task).RULES)
    return parse_matched(task, RunInput(session, session, table, table, options, known_labels=()), sides, matched)


@dataclass(frozen=True)
class Predictions:
    """`rows` has `place`, `example_id` and the columns of the table `predictions`."""

    rows: Relation
    layout: PredictionLayout

    def digest(self, session: Session) -> str:
        content = (column for column in self.rows.c if column.name not in ("place", "number"))
        found = session.one(sa.select(f.sum(hashed(*content))))[0]
        return hashlib.sha256(repr([found, self.layout.texts, self.layout.score_names]).encode()).hexdigest()


def as_rows(session: Session, rows: Relation, texts: Mapping[str, Expr], measures: list[Expr], *keys: Expr) -> Relation:
    """Stage `keys`, and the columns of the table `predictions`, from rows with a `prediction` or `scores`."""
    values: dict[str, Expr | None] = {name: rows.c.get(name) for name in ("prediction", "scores", "repeat")}
    values["texts"] = f.list_value(*texts.values()) if texts else None
    values["measures"] = f.list_value(*measures) if measures else None
    columns = (
        (sa.cast(sa.null(), tables.predictions.c[name].type) if value is None else value).label(name)
        for name, value in values.items()
    )
    return session.stage(sa.select(*keys, *columns))


def store_predictions(session: Session, run_id: int, rows: Relation, test_set: StoredTestSet | None) -> None:
    """`rows` are as in `Predictions`. On a test set an example is stored as its number there, which is far smaller."""
    columns = [
        constant(run_id).label("run_id"),
        *(rows.c[name] for name in ("prediction", "scores", "repeat", "texts", "measures")),
    ]
    if test_set is None:
        session.insert(tables.predictions, sa.select(*columns, rows.c.example_id).order_by(rows.c.place))
        return
    register_ids(session, test_set, rows)
    ids = ids_of(test_set)
    query = sa.select(*columns, ids.c.number).join_from(rows, ids, ids.c.example_id == rows.c.example_id)
    session.insert(tables.predictions, query.order_by(ids.c.number, rows.c.repeat))
