"""Label sets: as lists, as delimited cells, as 0/1 columns or vectors, or from a score for each label."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.columns import answers, codings, lists, logits, roles, scores, vectors
from evalstore.columns import labels as label_rules
from evalstore.columns.labels import Labels
from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import SIDES
from evalstore.columns.staging import Aligned, MatchRules
from evalstore.columns.table import UNJUDGED, Column, Table
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr, Relation, collect, constant, each, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import match_items
from evalstore.tasks.multi_label import cells
from evalstore.tasks.multi_label.task import reaching
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, inputs
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import clean
from evalstore.text.wording import quoted, quoted_listing

RULES = MatchRules()
_SEPARATORS = "|;,"


@dataclass(frozen=True)
class _Side:
    """One side's text, and for 0/1 columns their labels and the first cell that is neither."""

    text: Expr
    columns: list[Column]
    labels: list[str] | None = None
    bad: Expr | None = None
    # In delimited cells, a blank is how an empty set is written. Among lists or 0/1 columns it is a missing value.
    blank_is_a_set: bool = False
    # The labels whose 0/1 cell --map has emptied.
    unjudged: Expr | None = None

    def fields(self, side: str) -> dict[str, Expr]:
        return {side: self.text} | ({} if self.bad is None else {f"bad_{side}": self.bad})


def _wide(found: list[tuple[str, Column]], table: Table, options: IngestOptions) -> _Side:
    labels, columns = [label for label, _ in found], [column for _, column in found]
    written = f.list_value(*(f.replace(it.text, ",", ".") if it.decimal_comma else it.text for it in columns))
    names, texts = f.list_value(*labels), written
    if options.map:
        # -1.0E+00 is the -1 that a map names.
        texts = each(texts, lambda it: f.coalesce(sa.cast(sa.try_cast(it, sa.Double), sa.String), it))
        texts = each(each(texts, lambda it: answers.filled(it, table, options)), lambda it: answers.mapped(it, options))
    may_skip = "" in options.map.values()

    def flag_of(text: Expr) -> Expr:
        """-1 for a cell that --map has emptied, and null for one that is no flag."""
        return when((text == "") & may_skip, constant(-1), vectors.indicator(text))

    flags, given = each(texts, flag_of), trimmed(f.array_to_string(texts, "")).is_not(None)
    place = f.list_position(each(flags, lambda it: it.is_(None)), sa.true())
    heading = f.list_extract(f.list_value(*(quoted(it.name) for it in columns)), place)
    bad = when(given & place.is_not(None), f.concat(heading, " is '", f.list_extract(written, place), "'"))

    def with_flag(value: int) -> Expr:
        return lists.as_json(f.list_where(names, each(flags, lambda it: it.is_not_distinct_from(constant(value)))))

    return _Side(when(given, with_flag(1)), columns, labels, bad, unjudged=with_flag(-1) if may_skip else None)


def _holds_lists(session: Session, text: Expr) -> bool:
    """By the first cells with anything in them. A file that can't be read is explained when it is staged."""
    first = sa.select(text.label("cell")).where(text.is_not(None)).limit(1000).subquery()
    try:
        return bool(session.one(sa.select(f.bool_and(lists.is_list(first.c.cell))))[0])
    except QueryError:
        return False


def _listed(session: Session, table: Table, column: Column) -> _Side:
    text = trimmed(column.text)
    if _holds_lists(session, text):
        return _Side(text, [column])
    # Only a typed file can say that a value is missing.
    empty = "[]" if table.sheet or table.lines else when(column.text.is_not(None), "[]")
    return _Side(f.coalesce(text, empty), [column], blank_is_a_set=True)


def _is_one_of_the_labels(job: RunInput, column: Column) -> bool:
    """Whether a column such as `gold` or `target` is among the 0/1 columns that both files have."""
    options = job.options
    if job.truths is None or job.run.headless or options.truth or options.prediction or options.score:
        return False
    return bool(roles.lookup(job.run, column.name)) and roles.find_prediction(job.run, options, column) is None


def _truth_side(job: RunInput) -> _Side:
    table, options = job.truths or job.run, job.options
    if options.truth and options.truth.endswith("*"):
        return _wide(
            roles.matching(table, options.truth, flag("--truth"), roles.assigned(table, options)), table, options
        )
    column = roles.find_truth(table, options, own_file=job.truths is not None)
    if column and not _is_one_of_the_labels(job, column):
        return _listed(job.session, table, column)
    if job.truths is None:
        raise roles.missing(table, roles.TRUTH, options)
    return _wide(roles.matching(table, "*", flag("--truth"), roles.assigned(table, options)), table, options)


def _prediction_side(job: RunInput, truth: _Side) -> _Side | None:
    table, options = job.run, job.options.for_predictions
    taken = [*truth.columns, *roles.assigned(table, options)]
    if options.threshold is not None:
        return None
    if options.prediction and options.prediction.endswith("*"):
        return _wide(roles.matching(table, options.prediction, flag("--prediction"), taken), table, options)
    if column := roles.find_prediction(table, options, truth.columns[0]):
        return _listed(job.session, table, column)
    if options.score:
        return None
    if job.truths is None:
        raise roles.missing(table, roles.PREDICTION)
    return _wide(roles.matching(table, "*", flag("--prediction"), taken), table, options)


def _same_columns(job: RunInput, truth: _Side, prediction: _Side) -> _Side:
    """Two 0/1 tables must have the same labels. The run's header may differ in case and spacing."""
    if truth.labels is None or prediction.labels is None:
        return prediction
    true = {clean(label): label for label in truth.labels}
    loose = {roles.plain_name(label): label for label in truth.labels}
    labels = [true.get(clean(label)) or loose.get(roles.plain_name(label), label) for label in prediction.labels]
    if sorted(labels) != sorted(truth.labels) or len(set(labels)) < len(labels):
        raise EvalstoreError(
            f"{job.run.name} has the label columns {quoted_listing(labels, 8)}, and the truth has "
            f"{quoted_listing(truth.labels, 8)}. Each label needs one column in both; name others with "
            f"{flag('--keep')} or {flag('--id')}."
        )
    return _wide(list(zip(labels, prediction.columns, strict=True)), job.run, job.options.for_predictions)


def _joined(aligned: Aligned, sides: list[str], options: IngestOptions) -> list[Note]:
    texts = (when(~lists.is_list(aligned.rows.c[side]), aligned.rows.c[side]) for side in sides)
    found = [label_rules.survey(aligned.engine, text) for text in texts]
    return list(codings.joined_labels(found[0], found[-1], options))


def _separator(aligned: Aligned, sides: list[str], options: IngestOptions) -> str:
    if options.separator:
        return options.separator
    texts = f.concat(*(when(~lists.is_list(aligned.rows.c[side]), aligned.rows.c[side]) for side in sides), "")
    seen = aligned.engine.one(sa.select(*(f.bool_or(f.contains(texts, mark)) for mark in _SEPARATORS + " ")))
    used = [mark for mark, occurs in zip(_SEPARATORS, seen, strict=False) if occurs]
    if len(used) > 1:
        raise EvalstoreError(
            f"{aligned.run.name}: label cells hold {quoted_listing(used)}. Say which parts the labels with "
            f"{flag('--separator')}."
        )
    if not used and (joined := _joined(aligned, sides, options)):
        aligned.warnings.extend(joined)
    elif not used and seen[-1]:
        aligned.warnings.append(
            Note(
                "spaces_in_labels",
                f"Label cells hold spaces, and each is taken as one label. {flag('--separator', ' ')} splits them.",
            )
        )
    return (used or ["|"])[0]


def _parsed(session: Session, aligned: Aligned, sides: list[str], options: IngestOptions) -> Aligned:
    """The rows with each side's text as a list."""
    rows, separator = aligned.rows, _separator(aligned, sides, options)
    for side in sides:
        vectors.check_flags(aligned, side)
    sets = {
        side: sa.case(
            (cells.is_object(rows.c[side]), cells.flagged(rows.c[side])),
            (lists.is_list(rows.c[side]), lists.texts_in(rows.c[side])),
            (rows.c[side].is_not(None), lists.split(rows.c[side], separator)),
        ).label(f"{side}_set")
        for side in sides
    }
    aligned = replace(aligned, rows=session.stage(sa.select(rows, *sets.values())))
    for side in sides:
        if bad := aligned.find(sa.and_(aligned.rows.c[side].is_not(None), aligned.rows.c[f"{side}_set"].is_(None))):
            if re.fullmatch(label_rules.OBJECT, getattr(bad, side)):
                raise EvalstoreError(
                    f"{aligned.at(bad, side)}, has {quoted(getattr(bad, side))}, but an object of labels holds 0 or 1 "
                    f"for each. For scores, name the column with .* after it, as in {flag('--score', 'cats.*')}."
                )
            raise EvalstoreError(
                f'{aligned.at(bad, side)}: {quoted(getattr(bad, side))} is no list such as ["a", "b"].'
            )
    return aligned


def _items(rows: Relation, values: Expr) -> Relation:
    return sa.select(rows.c.position, f.unnest(values).label("spelling")).subquery()


def read(job: RunInput) -> FoundColumns:
    session, options = job.session, job.options
    truth = _truth_side(job)
    prediction = _prediction_side(job, truth)
    scored = scores.find(session, job.run, options, [*truth.columns, *(prediction.columns if prediction else ())])
    if prediction and scored and prediction.columns[0] in scored.columns:
        prediction = None
    answers.require_column(options, job.run.name, has_one=prediction is not None and prediction.labels is None)
    if prediction and answers.is_free_text(options):
        prediction = _Side(prediction.columns[0].text, prediction.columns)
    given = {"truth": truth} | ({"prediction": _same_columns(job, truth, prediction)} if prediction else {})
    fields = (given["prediction"].fields("prediction") if prediction else {}) | (scored.fields if scored else {})
    true, listed = truth.fields("truth"), roles.lookup(job.truths or job.run, UNJUDGED)
    if (unjudged := listed.text if listed else truth.unjudged) is not None:
        true[cells.UNJUDGED_FIELD] = unjudged
    ours, theirs = inputs(job.run, job.truths, fields, true)
    rules = MatchRules(keep_empty_rows=any(side.blank_is_a_set for side in given.values()))
    label_lists = {name: side.labels for name, side in given.items() if side.labels is not None}
    return FoundColumns(ours, theirs, rules, scored, label_lists)


def _sets(
    session: Session, aligned: Aligned, sides: FoundColumns, options: IngestOptions
) -> tuple[Aligned, list[str] | None]:
    """The rows with each side's `_set` as labels, and the labels that the file declares, before --map."""
    rows = aligned.rows
    declared = next((list(labels) for labels in sides.label_lists.values() if labels), None)
    sets: dict[str, Expr] = {side: rows.c[f"{side}_set"] for side in SIDES if f"{side}_set" in rows.c}
    keys = {side: cells.keys_in(session, rows.c[side]) for side in sets if side not in sides.label_lists}
    declared = declared or list(dict.fromkeys(key for found in keys.values() for key in found)) or None
    listed = {side: sets[side] for side, found in keys.items() if not found}
    for side, places in vectors.places(aligned, listed, list(options.classes) or declared).items():
        declared, sets[side] = places, vectors.present(sets[side], places)
    labelled = {
        f"{side}_set": cells.relabelled(labels, options if side == "truth" else options.for_predictions)
        for side, labels in sets.items()
    }
    return replace(aligned, rows=answers.with_columns(rows, **labelled).subquery()), declared


def _stored(
    session: Session, aligned: Aligned, labels: Labels, sets: Mapping[str, Expr], capabilities: Set[Capability]
) -> ParsedRun:
    """From each side's lists of labels to hits, extras and misses."""
    rows = aligned.rows
    spellings = labels.upload(session)
    coded, texts = [], []
    for side in SIDES:
        items = _items(rows, sets[side])
        distinct = sa.select(items.c.position, spellings.c.code, spellings.c.label).distinct()
        found = session.stage(distinct.join_from(items, spellings, spellings.c.spelling == items.c.spelling))
        coded.append(sa.select(found.c.position, found.c.code).subquery())
        text = lists.as_json(collect(found.c.label, found.c.code)).label("text")
        texts.append(sa.select(found.c.position, text).group_by(found.c.position).subquery())
    matched = match_items(*coded).subquery()
    columns = {column: matched.c[column] for column in ("hits", "extras", "misses")} | {
        "truth": when(rows.c.truth.is_not(None), f.coalesce(texts[0].c.text, "[]")),
        "prediction": when(sets["prediction"].is_not(None), f.coalesce(texts[1].c.text, "[]")),
    }
    if aligned.schema.has_unjudged:
        columns["detail"] = lists.as_json(rows.c.unjudged)
    return task_rows.item_rows(session, aligned, labels, [matched, *texts], columns, capabilities)


def _lists(job: RunInput, sides: FoundColumns, aligned: Aligned) -> tuple[Aligned, IngestOptions, int]:
    """The rows with each side's text as a list and with checked scores, and the number of those."""
    options, given = job.options, [side for side in SIDES if side in aligned.rows.c]
    if answers.is_free_text(options):
        aligned = answers.extract(job.session, aligned, options)
    aligned = _parsed(job.session, aligned, ["truth"] if options.find_label else given, options)
    if not sides.scores:
        return aligned, options, 0
    lacks = aligned.rows.c.prediction.is_(None) if "prediction" in given else sa.false()
    aligned, width = scores.check(aligned, sides.scores, lacks)
    if options.logits:
        aligned, options = logits.as_probabilities(aligned, options, exclusive=False, width=width)
    return aligned, options, width


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    session, name, scored, decides = job.session, job.run.name, sides.scores, "prediction" not in aligned.rows.c
    aligned, options, width = _lists(job, sides, aligned)
    aligned, declared = _sets(session, aligned, sides, options)
    true = label_rules.survey(session, _items(aligned.rows, aligned.rows.c.truth_set).c.spelling)
    known = answers.wanted(declared or (), options)
    if options.find_label:
        aligned = cells.with_found_labels(
            session, aligned, [*true, *known, *answers.wanted(job.known_labels or (), options)], options
        )
    if answers.is_free_text(options):
        answers.warn_of_unparsed(aligned, aligned.rows.c.prediction_set, options)
    names: list[str] = []
    if scored:
        named = (
            replace(options, classes=tuple(declared))
            if declared and scored.names is None and not options.classes
            else options
        )
        names = scores.class_names(scored, width, {*true, *known}, named, name)
        aligned, names = cells.without_ignored_scores(aligned, names, options)
    rows = aligned.rows
    sets: dict[str, Expr] = {side: rows.c[f"{side}_set"] for side in SIDES if f"{side}_set" in rows.c}
    if "prediction" not in sets:
        sets["prediction"] = when(
            rows.c.scores.is_not(None), reaching(rows.c.scores, f.list_value(*names), options.cutoff)
        )
    predicted = label_rules.survey(session, _items(rows, sets["prediction"]).c.spelling)
    label_rules.refuse_scores(true, predicted, name)
    labels = label_rules.resolve(
        true,
        predicted,
        options,
        name,
        also=[*known, *names, *answers.wanted(options.classes, options)],
        context=job.context(aligned),
    )
    if not labels.classes and job.known_labels is None:
        raise EvalstoreError(
            f"{name} has no label in any truth or prediction. Check the columns, or give {flag('--class')}."
        )
    doubts = codings.other_codings(labels, true, predicted, [*known, *names, *(job.known_labels or ())])
    aligned.warnings.extend(doubts)
    capabilities = set[Capability]()
    if scored:
        codes = [labels.codes[label] for label in names]
        schema, capabilities = scores.assess(aligned, codes, exclusive=False, decides=decides, options=options)
        aligned = replace(aligned, schema=schema)
    if cells.UNJUDGED_FIELD in rows.c:
        aligned, sets = cells.judged_only(aligned, sets, labels, options)
    return _stored(session, aligned, labels, sets, capabilities)
