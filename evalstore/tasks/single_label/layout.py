"""A truth and a prediction, or scores, on each row.

One pass over the rows tallies their distinct combinations. Labels, slices, counts and the fingerprint all come from
that small tally, which is also all that comes back from a cluster.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, codings, label_checks, lists, logits, roles, score_checks, scores
from evalstore.columns import labels as label_rules
from evalstore.columns.labels import WRONG, Labels
from evalstore.columns.staging import Aligned, MatchRules
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import with_sums
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, inputs
from evalstore.tasks.single_label.task import table_for, top_index, with_cells
from evalstore.tasks.summaries import SUMS, summed
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import quoted, quoted_listing

RULES = MatchRules(one_label=True)
_ONLY_MARKS = Note(
    "only_right_or_wrong",
    "The log says only which answers were right, so there is accuracy and no class metric. If the answers name "
    f"labels, {flag('--find-label')} or {flag('--extract')} reads them.",
)


def read(job: RunInput) -> FoundColumns:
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
                f"{flag('--threshold')} decides the predictions, so the column {quoted(prediction.name)} is not used.",
            )
        )
        prediction = None
    if prediction is None and (scored is None or options.confidence):
        raise roles.missing(run, roles.PREDICTION, options)

    answers.require_column(options, run.name, has_one=prediction is not None)
    fields = {"prediction": answers.filled(prediction.text, run, options.for_predictions)} if prediction else {}
    fields |= scored.fields if scored else {}
    true = {"truth": answers.filled(truth.text, truths or run, options)}
    ours, theirs = inputs(run, truths, fields, true)
    used = [truth, prediction, *(scored.columns if scored else ())]
    hints = [] if job.engine is not job.session else scores.hints(job.session, run, used, options)
    return FoundColumns(ours, theirs, RULES, scored, warnings=warnings, hints=[_ONLY_MARKS] if run.graded else hints)


def _expected(job: RunInput) -> list[str]:
    """Where the rows are only some of a test set's, the two classes that a threshold decides between may be absent."""
    if job.known_labels is None:
        return []
    named = [] if job.options.positive is None else [job.options.positive]
    known = answers.wanted(job.known_labels, job.options)
    return [*named, *(known if len(known) <= 2 else ())]


def _decided(job: RunInput, aligned: Aligned, names: Sequence[str], truths: Mapping[str, float]) -> Expr:
    """The prediction that the scores make, as a label."""
    options, values = job.options, aligned.rows.c.scores
    if len(names) > 1 and options.threshold is None:
        return f.list_extract(f.list_value(*names), top_index(values))  # type: ignore[no-any-return]
    known = label_rules.resolve(truths, {}, options, job.run.name, also=[*names, *_expected(job)], two_sided=True)
    positive = _positive(job, known)
    others = [found.label for found in known.classes if not found.positive]
    if len(others) > 1:
        raise EvalstoreError(
            f"{job.run.name}: a threshold on one score can't choose among {quoted_listing(others)}. Add a prediction "
            f"column, or give a {flag('--score')} for each class and no {flag('--threshold')}."
        )
    score = lists.item(values, [known.codes[name] for name in names].index(positive) + 1 if names else 1)
    label = known.classes[positive].label
    return sa.case((score >= constant(options.cutoff), label), (score < constant(options.cutoff), others[0]))


def _positive(job: RunInput, labels: Labels) -> int:
    if labels.positive is None:
        raise EvalstoreError(
            f"{job.run.name}: a single score or threshold is the positive class's, and that is never guessed. Name it "
            f"with {flag('--positive')}; the labels are {quoted_listing(found.label for found in labels.classes)}."
        )
    return labels.positive.code


def _keys(aligned: Aligned, rows: Relation) -> list[Expr]:
    return [rows.c.truth, rows.c.prediction, *task_rows.slice_columns(aligned.schema, rows)]


def _tally(job: RunInput, aligned: Aligned) -> tuple[Relation, task_rows.MergedRows | None]:
    """The distinct combinations of labels and slices, and the finer cells that they were summed from on a cluster."""
    rows: Relation = with_sums(aligned.rows).subquery()
    mark, merged = task_rows.example_mark(aligned.schema, rows), None
    if isinstance(job.engine, task_rows.Cluster):
        merged = job.engine.merged(job.session, rows, [key.name for key in _keys(aligned, rows)], mark, job.run.name)
        rows, mark = merged.cells, merged.cells.c.mark
    keys = _keys(aligned, rows)
    cell = sa.cast(f.row_number().over(order_by=keys), sa.Integer).label("cell")
    return job.session.stage(sa.select(*keys, *summed(rows), f.sum(mark).label("mark"), cell).group_by(*keys)), merged


def in_cells(aligned: Aligned, rows: Relation, tally: Relation, columns: Sequence[Expr]) -> Select:
    same = (a.is_not_distinct_from(b) for a, b in zip(_keys(aligned, rows), _keys(aligned, tally), strict=True))
    return sa.select(*columns, tally.c.cell).join_from(rows, tally, sa.and_(*same))


def _encoded(rows: Relation, spellings: Relation) -> Select:
    true, predicted = spellings.alias(), spellings.alias()
    columns = (rows.c[name] for name in (*SUMS, "mark", "cell") if name in rows.c)
    return (
        sa.select(*columns, true.c.code.label("truth"), predicted.c.code.label("prediction"))
        .select_from(rows)
        .outerjoin(true, true.c.spelling == rows.c.truth)
        .outerjoin(predicted, predicted.c.spelling == rows.c.prediction)
    )


def _with_answers(job: RunInput, aligned: Aligned) -> Aligned:
    """The rows with each prediction as a label, where it has to be found in free text or mapped."""
    session, options = job.session, job.options.for_predictions
    if answers.is_free_text(options):
        known = [
            *label_rules.survey(session, aligned.rows.c.truth),
            *answers.wanted(job.known_labels or (), job.options),
        ]
        return answers.one_label_each(session, aligned, known, options)
    if not (options.map and "prediction" in aligned.rows.c):
        return aligned
    prediction = answers.mapped(aligned.rows.c.prediction, options)
    return replace(aligned, rows=answers.with_columns(aligned.rows, prediction=prediction).subquery())


def _with_scores(job: RunInput, aligned: Aligned, scored: scores.Scores) -> tuple[RunInput, Aligned, list[str]]:
    """The rows with checked scores and with a prediction, and the class of each of several scores."""
    predicted = "prediction" in aligned.rows.c
    unanswered = trimmed(aligned.rows.c.prediction).is_(None) if predicted else sa.false()
    aligned, width = scores.check(aligned, scored, unanswered)
    if job.options.logits or (width > 1 and not job.literal and logits.look_like(aligned)):
        aligned, options = logits.as_probabilities(aligned, job.options, exclusive=width > 1, width=width)
        job = replace(job, options=options)
    true = label_rules.survey(job.engine, aligned.rows.c.truth)
    names = scores.class_names(scored, width, true, job.options, job.run.name) if width > 1 else []
    if not predicted:
        decided = _decided(job, aligned, names, true).label("prediction")
        aligned = replace(aligned, rows=sa.select(aligned.rows, decided).subquery())
    return job, aligned, names


def _labels(job: RunInput, aligned: Aligned, tally: Relation, scored: Sequence[str]) -> tuple[Labels, bool]:
    """The classes, and whether all that is known is which examples were right."""
    name, options = job.run.name, job.options
    true, predicted = (label_rules.survey(job.session, tally.c[side], tally.c.n) for side in ("truth", "prediction"))
    label_rules.refuse_lists(true, predicted, name)
    label_rules.refuse_scores(true, predicted, name)
    also, context = [*scored, *_expected(job)], job.context(aligned)
    labels = label_rules.resolve(
        true, predicted, options, name, also=also, two_sided=bool(options.score), context=context
    )
    # The second is such a run, exported and read again.
    if job.run.graded or set(predicted) - set(true) == {WRONG}:
        # The targets are no classes, so none is positive and their spelling doesn't matter.
        return Labels([found._replace(positive=False) for found in labels.classes], labels.codes, ()), True
    cells = sa.select(tally.c.truth, tally.c.prediction, f.sum(tally.c.n)).group_by(tally.c.truth, tally.c.prediction)

    def confusions() -> Iterator[tuple[int, int, float]]:
        found = job.session.rows(cells)
        return ((labels.codes[t], labels.codes[p], n) for t, p, n in found if t in labels.codes and p in labels.codes)

    doubts = [
        *codings.joined_labels(true, predicted, options),
        *codings.other_codings(labels, true, predicted, [*also, *context.test_set], confusions),
    ]
    return replace(labels, warnings=[*labels.warnings, *doubts]), False


def _counted(job: RunInput, aligned: Aligned, tally: Relation, labels: Labels) -> ParsedRun:
    """The run as its cells alone."""
    session, schema = job.session, aligned.schema
    spellings, slices = labels.upload(session), task_rows.number_slices(session, schema, tally)
    cells = session.stage(task_rows.with_slice_ids(_encoded(tally, spellings), schema, tally, slices))
    unanswered = f.sum(when(cells.c.prediction.is_(None), cells.c.n, constant(0)))
    by_class = session.rows(
        sa.select(cells.c.truth, f.sum(cells.c.mark), unanswered)
        .where(cells.c.truth.is_not(None))
        .group_by(cells.c.truth)
    )
    # Stored fingerprints have the sign of a truth such as +1 in them, and the same truth must give the same one.
    keys = [found.label if found.label.startswith("+") else found.key for found in labels.classes]
    # The marks say which examples are in each cell. Summed weights are left out, as they vary in their last bits.
    left_out = ("w", "w2") if schema.has_rows else ("w", "w2", "cell")
    return ParsedRun(
        rows=cells.alias(),
        cells=cells,
        contents={},
        digested=[sa.select(*(column for column in cells.c if column.name not in left_out)).subquery()],
        slices=slices,
        labels=labels,
        schema=schema,
        capabilities=(),
        unanswered=sum(row[2] for row in by_class),
        test_set=task_rows.fingerprint(job.engine, ((keys[code], mark) for code, mark, _ in by_class)),
        warnings=[*aligned.warnings, *labels.warnings],
    )


def _with_examples(session: Session, aligned: Aligned, tally: Relation, run: ParsedRun) -> ParsedRun:
    schema, scored = run.schema, "scores" in aligned.rows.c
    query = in_cells(aligned, aligned.rows, tally, task_rows.common_columns(schema, aligned.rows))
    # Scores are read several times. Without them, the rows go straight from the staged file into the store.
    examples = session.stage(query) if scored else query.subquery()
    has_extras = scored or schema.kept or schema.cluster or schema.measures
    return replace(
        run,
        rows=with_sums(with_cells(examples, run.cells)).subquery(),
        contents={table_for(schema, set(run.capabilities)): examples, tables.label_cells: run.cells},
        digested=[*run.digested, examples] if has_extras else run.digested,
    )


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    scored, predicted, names = sides.scores, "prediction" in aligned.rows.c, list[str]()
    aligned, capabilities = _with_answers(job, aligned), set[Capability]()
    if scored:
        job, aligned, names = _with_scores(job, aligned, scored)
    tally, merged = _tally(job, aligned)
    labels, graded = _labels(job, aligned, tally, names)
    if scored:
        codes = [labels.codes[label] for label in names] or ([] if job.options.confidence else [_positive(job, labels)])
        decides = not predicted and not names
        schema, capabilities = scores.assess(aligned, codes, exclusive=True, decides=decides, options=job.options)
        aligned.warnings.extend(score_checks.of(aligned, scored, labels, codes, predicted=predicted))
        aligned = replace(aligned, schema=schema)
    capabilities |= {Capability.BACKGROUND} if job.options.background else set()
    hints = [] if graded else list(label_checks.background_hint([it.label for it in labels.classes], job.options))
    run = replace(_counted(job, aligned, tally, labels), capabilities=capabilities, graded=graded, hints=hints)
    return merged.completed(job, aligned, tally, run) if merged else _with_examples(job.session, aligned, tally, run)
