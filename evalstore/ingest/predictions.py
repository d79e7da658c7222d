"""A run's predictions, read from its file to be stored apart from the truth."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import roles, scores, vectors
from evalstore.columns.align import align
from evalstore.columns.extras import check_measures
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.columns.table import Column, Table
from evalstore.db.sql import Expr, constant, is_finite, trimmed, when
from evalstore.tasks.base import Task
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, layout_of, parse_matched
from evalstore.testsets.columns import ColumnUses
from evalstore.testsets.examples import TRUTH, TruthRows, column_field
from evalstore.testsets.predictions import PredictionLayout, Predictions, as_rows, parse_predictions
from evalstore.testsets.truth_file import column_values

# Fields that every layout's predictions may have. Any other is the task's own text.
_STANDARD = ("prediction", "scores", "bad_score", "bad_prediction")


def truth_table(examples: TruthRows) -> Table:
    """The test set as a truth file. Without ids, its kept columns can show that a run's rows are in another order."""
    test_set, settings = examples.test_set, examples.test_set.settings
    columns = [Column(settings.truth_column or TRUTH, examples.any_label)]
    if test_set.has_ids:
        columns.append(Column("id", examples.rows.c.example_id))
    else:
        columns += [Column(name, examples.field(column_field(name))) for name in settings.keep]
    return Table(str(test_set), columns, stored=True)


def _capture(job: RunInput, sides: FoundColumns, matched: Aligned, recorded: IngestOptions) -> Predictions:
    """The run's side of matched rows. What no truth has checked yet is checked here, since it is not read again."""
    options, scored = job.options, sides.scores
    check_measures(matched)
    vectors.check_flags(matched, "prediction")
    if scored:
        rows = matched.rows
        lacks = trimmed(rows.c.prediction).is_(None) if "prediction" in rows.c else sa.false()
        matched, _ = scores.check(matched, scored, lacks)
    rows = matched.rows
    own = sa.select(
        *(column for column in rows.c if column.name not in matched.from_truth or column.name == "repeat")
    ).subquery()
    texts: dict[str, Expr] = {
        name: own.c[name]
        for name in sides.run.fields
        if name not in _STANDARD and "truth" not in name and not name.startswith("true_")
    }
    texts |= column_values(own, options)
    numbers = [own.c[f"measure{index}"] for index in range(len(options.measure))]
    place = own.c.place
    identity = own.c.example_id if matched.schema.has_ids else sa.cast(own.c.truth_place + constant(1), sa.String)
    keys = [place, own.c.truth_place.label("number"), identity.label("example_id")]
    label_list = sides.label_lists.get("prediction")
    layout = PredictionLayout(
        replace(recorded, query=None, tag={}).recorded(),
        "prediction" in rows.c,
        list(texts),
        scored.columns[0].name if scored else None,
        scored.names if scored else None,
        label_list=None if label_list is None else list(label_list),
        warnings=[(note.code, note.template) for note in (*matched.warnings, *sides.warnings)],
        literal=False,
    )
    return Predictions(as_rows(job.session, own, texts, [when(is_finite(x), x) for x in numbers], *keys), layout)


def with_score_labels(predictions: Predictions, parsed: ParsedRun) -> Predictions:
    """Once it is known which class each score is for, that no longer depends on the truth."""
    if len(codes := parsed.schema.score_codes) < 2:
        return predictions
    width = len(predictions.layout.score_names or codes)
    names = [parsed.labels.classes[code].label for code in codes[:width]]
    return replace(predictions, layout=replace(predictions.layout, score_names=names, scores_are_labelled=True))


def with_own_truth(task: Task, job: RunInput) -> tuple[ParsedRun, Predictions]:
    """A partial run that brings its own truth keeps its predictions too, for the day that a test set adopts it."""
    sides = layout_of(task).read(job)
    matched = align(job.engine, sides.run, sides.truths, job.options, sides.rules)
    predictions = _capture(job, sides, matched, job.options)
    parsed = parse_matched(task, job, sides, matched)
    return parsed, with_score_labels(predictions, parsed)


def on_test_set(task: Task, job: RunInput, examples: TruthRows) -> tuple[ParsedRun, Predictions]:
    session, options, settings = job.session, job.options, examples.test_set.settings
    if "classes" in task.options and not task.has_confusion and not options.classes:
        options = replace(options, classes=settings.classes)
    theirs = {roles.plain_name(name) for name in settings.columns}
    if options.partial:  # The test set may never get the text or the slice of an example that is pending.
        named = {roles.plain_name(name) for name in (*options.slice, *options.keep) if roles.lookup(job.run, name)}
        theirs -= named - set(map(roles.plain_name, settings.required))
    own = settings.plus(ColumnUses.of(options)).only(lambda name: roles.plain_name(name) not in theirs)
    truths = truth_table(examples)
    named_id = settings.id_column if settings.id_column and roles.find(job.run, roles.ID) is None else None
    reading = replace(
        own.put_in(options),
        id=options.id or (named_id if named_id and roles.lookup(job.run, named_id) else None),
        truth=truths.columns[0].name,
    )
    if reading.id and examples.test_set.has_ids:
        truths = replace(truths, columns=[truths.columns[0], replace(truths.columns[1], name=reading.id)])
    job = replace(job, truths=truths, options=reading)
    sides = layout_of(task).read(job)
    matched = align(session, sides.run, sides.truths, reading, sides.rules)
    if not options.partial:
        matched = _without_unanswered_blanks(matched)
    predictions = _capture(job, sides, matched, options)
    parsed = parse_predictions(session, examples, predictions.rows, predictions.layout, matched.run)
    return replace(parsed, hints=sides.hints), with_score_labels(predictions, parsed)


def _without_unanswered_blanks(matched: Aligned) -> Aligned:
    """A test set also knows ids that are retired, or that other runs wait for. Answers to those are kept unscored."""
    rows = matched.rows
    return replace(
        matched, rows=sa.select(rows).where(rows.c.truth.is_not(None) | rows.c.place.is_not(None)).subquery()
    )
