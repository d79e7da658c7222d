"""A truth and a prediction, or scores, on each row.

One pass over the rows tallies their distinct combinations. Labels, slices, counts and the fingerprint all come from
that small tally, which is also all that comes back from a cluster.
"""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.sql import Expr, Relation, Select, constant, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.readers import answers, lists, logits, roles, score_checks, scores
from evalstore.readers import labels as label_rules
from evalstore.readers.labels import Labels
from evalstore.readers.staging import Aligned, Input, MatchRules
from evalstore.readers.tools.marks import WRONG
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import with_sums
from evalstore.tasks.rows import ParsedRun, RunInput, Sides
from evalstore.tasks.single_label import on_spark
from evalstore.tasks.single_label.task import table_for, top_index, with_cells
from evalstore.tasks.summaries import SUMS, summed
from evalstore.text.notes import Note
from evalstore.text.wording import quoted, quoted_listing

RULES = MatchRules(one_label=True)
_ONLY_MARKS = Note(
    "only_right_or_wrong",
    "The log says only which answers were right, so there is accuracy and no class metric. If the answers name "
    "labels, --find-label or --extract reads them.",
)


def read(job: RunInput) -> Sides:
    run, truths, options = job.run, job.truths, job.options
    truth = roles.find_truth(truths or run, options, own_file=truths is not None)
    if truth is None:
        raise roles.missing(truths or run, roles.TRUTH, options)
    prediction = roles.find_prediction(run, options, truth)
    scored = scores.find(job.engine, run, options, [truth, prediction])
    warnings = []
    if scored and prediction in scored.columns:
        prediction = None
    elif prediction and options.threshold is not None:
        warnings.append(
            Note(
                "prediction_unused",
                f"--threshold decides the predictions, so the column {quoted(prediction.name)} is not used.",
            )
        )
        prediction = None
    if prediction is None and (scored is None or options.confidence):
        raise roles.missing(run, roles.PREDICTION, options)

    answers.require_column(options, run.name, has_one=prediction is not None)
    fields = ({"prediction": prediction.text} if prediction else {}) | (scored.fields if scored else {})
    ours = Input(run, fields if truths else {"truth": truth.text, **fields})
    used = [truth, prediction, *(scored.columns if scored else ())]
    hints = [] if options.spark else scores.hints(job.session, run, used, options)
    theirs = Input(truths, {"truth": truth.text}) if truths else None
    return Sides(ours, theirs, RULES, scored, warnings=warnings, hints=[_ONLY_MARKS] if run.graded else hints)


def _expected(job: RunInput) -> list[str]:
    """Where the rows are only some of a test set's, the two classes that a threshold decides between may be absent."""
    if job.known_labels is None:
        return []
    named = [] if job.options.positive is None else [job.options.positive]
    known = answers.wanted(job.known_labels, job.options)
    return [*named, *(known if len(known) <= 2 else ())]


def _decided(job: RunInput, aligned: Aligned, names: Sequence[str], truths: label_rules.Counts) -> Expr:
    """The prediction that the scores make, as a label."""
    options, values = job.options, aligned.rows.c.scores
    if len(names) > 1 and options.threshold is None:
        return f.list_extract(f.list_value(*names), top_index(values))  # type: ignore[no-any-return]
    known = label_rules.resolve(truths, {}, options, job.run.name, also=[*names, *_expected(job)], two_sided=True)
    positive = _positive(job, known)
    others = [found.label for found in known.classes if not found.positive]
    if len(others) > 1:
        raise EvalstoreError(
            f"{job.run.name}: a threshold on one score can't choose among {quoted_listing(others)}. "
            "Add a prediction column, or give a --score for each class and no --threshold."
        )
    score = lists.item(values, [known.codes[name] for name in names].index(positive) + 1 if names else 1)
    label = known.classes[positive].label
    return sa.case((score >= constant(options.cutoff), label), (score < constant(options.cutoff), others[0]))


def _positive(job: RunInput, labels: Labels) -> int:
    if labels.positive is None:
        raise EvalstoreError(
            f"{job.run.name}: a single score or threshold is the positive class's, and that is never guessed. "
            f"Name it with --positive; the labels are {quoted_listing(found.label for found in labels.classes)}."
        )
    return labels.positive.code


def _keys(aligned: Aligned, rows: Relation) -> list[Expr]:
    return [rows.c.truth, rows.c.prediction, *task_rows.slice_columns(aligned.schema, rows)]


def _tally(job: RunInput, aligned: Aligned) -> tuple[Relation, on_spark.Tally | None]:
    """The distinct combinations of labels and slices, and the finer cells that they were summed from on a cluster."""
    rows: Relation = with_sums(aligned.rows).subquery()
    mark, merged = task_rows.example_mark(aligned.schema, rows), None
    if job.engine is not job.session:
        names = [key.name for key in _keys(aligned, rows)]
        merged = on_spark.tally(job.session, job.engine, rows, names, mark, job.run.name)
        rows, mark = merged.cells, merged.cells.c.mark
    keys = _keys(aligned, rows)
    cell = sa.cast(f.row_number().over(order_by=keys), sa.Integer).label("cell")
    return job.session.stage(sa.select(*keys, *summed(rows), f.sum(mark).label("mark"), cell).group_by(*keys)), merged


def _in_cells(aligned: Aligned, rows: Relation, tally: Relation, columns: Sequence[Expr]) -> Select:
    same = (a.is_not_distinct_from(b) for a, b in zip(_keys(aligned, rows), _keys(aligned, tally), strict=True))
    return sa.select(*columns, tally.c.cell).join_from(rows, tally, sa.and_(*same))


def _from_a_cluster(
    job: RunInput, aligned: Aligned, tally: Relation, merged: on_spark.Tally, run: ParsedRun
) -> ParsedRun:
    """With scores or clusters, the cells that came back are kept, and stand in for the rows."""
    session, found, examples = job.session, merged.cells, with_sums(aligned.rows).subquery()
    content = sa.select(f.sum(found.c.content).label("content"))
    schema = replace(
        run.schema,
        source_mark=str(session.one(content)[0]),
        clusters=merged.clusters,
    )
    run = replace(run, schema=schema, on_cluster=examples)
    extras = [found.c[name] for name in ("scores", "cluster") if name in found.c]
    if not extras:
        return run
    position = f.row_number().over(order_by=[tally.c.cell, *extras, found.c.mark]) - constant(1)
    columns = [position.label("position"), *extras, *(found.c[name] for name in SUMS)]
    kept = session.stage(_in_cells(aligned, found, tally, columns))
    contents = {tables.merged_examples: kept, tables.label_cells: run.cells}
    run = replace(
        run, rows=with_cells(kept, run.cells), contents=contents, digested=[*run.digested, content.subquery()]
    )
    if merged.score_parts is None:
        return run
    (code,) = schema.score_codes
    hit = examples.c.truth.in_([spelling for spelling, its in run.labels.codes.items() if its == code])
    areas = on_spark.areas(session, job.engine, examples, hit, task_rows.slice_columns(schema, examples))
    same = sa.and_(run.slices.c.part == areas.c.part, f.coalesce(run.slices.c.value, "") == areas.c.value)
    exact = sa.select(run.slices.c.slice_id, areas.c.metric, constant(code).label("code"), areas.c.area.label("value"))
    note = Note(
        "merged_scores",
        f"There are too many distinct scores to bring back from Spark, so those within {1 / merged.score_parts:.1%} of "
        "each other were merged. ROC AUC and average precision are exact. Other numbers from scores are approximate.",
    )
    exact = exact.join_from(run.slices, areas, same).where(run.slices.c.counted)
    return replace(run, exact_values=exact.subquery(), warnings=[*run.warnings, note])


def _encoded(rows: Relation, spellings: Relation) -> Select:
    true, predicted = spellings.alias(), spellings.alias()
    columns = (rows.c[name] for name in (*SUMS, "mark", "cell") if name in rows.c)
    return (
        sa.select(*columns, true.c.code.label("truth"), predicted.c.code.label("prediction"))
        .select_from(rows)
        .join(true, true.c.spelling == rows.c.truth)
        .outerjoin(predicted, predicted.c.spelling == rows.c.prediction)
    )


def to_rows(job: RunInput, sides: Sides, aligned: Aligned) -> ParsedRun:
    session, options, name = job.session, job.options, job.run.name
    scored, predicted = sides.scores, "prediction" in aligned.rows.c
    if answers.is_free_text(options):
        known = answers.wanted(job.known_labels or (), options)
        aligned = answers.one_label_each(
            session, aligned, [*label_rules.survey(session, aligned.rows.c.truth), *known], options
        )
    elif options.map and predicted:
        prediction = answers.mapped(aligned.rows.c.prediction, options)
        aligned = replace(aligned, rows=answers.with_columns(aligned.rows, prediction=prediction).subquery())
    names: list[str] = []
    if scored:
        unanswered = trimmed(aligned.rows.c.prediction).is_(None) if predicted else sa.false()
        aligned, width = scores.check(aligned, scored, unanswered)
        are_logits = options.logits or (width > 1 and not job.literal and logits.look_like(aligned))
        if are_logits:
            aligned, options = logits.as_probabilities(aligned, options, exclusive=width > 1, width=width)
            job = replace(job, options=options)
        true = label_rules.survey(job.engine, aligned.rows.c.truth)
        names = scores.class_names(scored, width, true, options, name) if width > 1 else []
        if not predicted:
            decided = _decided(job, aligned, names, true).label("prediction")
            aligned = replace(aligned, rows=sa.select(aligned.rows, decided).subquery())

    tally, merged = _tally(job, aligned)
    truths, predictions = (label_rules.survey(session, tally.c[side], tally.c.n) for side in ("truth", "prediction"))
    label_rules.refuse_lists(truths, predictions, name)
    label_rules.refuse_scores(truths, predictions, name)
    labels = label_rules.resolve(
        truths,
        predictions,
        options,
        name,
        also=[*names, *_expected(job)],
        two_sided=bool(options.score),
        context=job.context(aligned),
    )
    # The second is such a run, exported and read again.
    graded = job.run.graded or set(predictions) - set(truths) == {WRONG}
    if graded:
        # The targets are no classes, so none is positive and their spelling doesn't matter.
        labels = Labels([found._replace(positive=False) for found in labels.classes], labels.codes, ())
    schema, capabilities = aligned.schema, set[Capability]()
    if scored:
        codes = [labels.codes[label] for label in names] or ([] if options.confidence else [_positive(job, labels)])
        decides = not predicted and not names
        schema, capabilities = scores.assess(aligned, codes, exclusive=True, decides=decides, options=options)
        aligned.warnings.extend(score_checks.of(aligned, scored, labels, codes, predicted=predicted))

    spellings, slices = labels.upload(session), task_rows.number_slices(session, schema, tally)
    cells = session.stage(task_rows.with_slice_ids(_encoded(tally, spellings), schema, tally, slices))
    unanswered = f.sum(when(cells.c.prediction.is_(None), cells.c.n, constant(0)))
    by_class = session.rows(sa.select(cells.c.truth, f.sum(cells.c.mark), unanswered).group_by(cells.c.truth))
    # Stored fingerprints have the sign of a truth such as +1 in them, and the same truth must give the same one.
    keys = [found.label if found.label.startswith("+") else found.key for found in labels.classes]
    test_set = task_rows.fingerprint(job.engine, ((keys[code], mark) for code, mark, _ in by_class))

    rows: Relation = cells.alias()
    contents: dict[sa.Table, Relation] = {}
    # The marks say which examples are in each cell. Summed weights are left out, as they vary in their last bits.
    left_out = ("w", "w2") if schema.has_rows else ("w", "w2", "cell")
    digested: list[Relation] = [sa.select(*(column for column in cells.c if column.name not in left_out)).subquery()]
    if schema.has_rows:
        query = _in_cells(aligned, aligned.rows, tally, task_rows.common_columns(schema, aligned.rows))
        # Scores are read several times. Without them, the rows go straight from the staged file into the store.
        examples = session.stage(query) if scored else query.subquery()
        rows = with_sums(with_cells(examples, cells)).subquery()
        contents = {table_for(schema, capabilities): examples, tables.label_cells: cells}
        digested += [examples] if scored or schema.kept or schema.cluster or schema.measures else []
    warnings = [*aligned.warnings, *labels.warnings]
    missing = sum(row[2] for row in by_class)
    run = ParsedRun(
        rows,
        cells,
        contents,
        digested,
        slices,
        labels,
        schema,
        capabilities,
        missing,
        test_set,
        warnings,
        graded=graded,
    )
    return run if merged is None else _from_a_cluster(job, aligned, tally, merged, run)
