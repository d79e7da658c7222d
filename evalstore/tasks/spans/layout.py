"""Spans: as CoNLL columns, as a list of tags for each sentence, or as lists of (start, end, type)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.columns import answers, limits, lists, roles
from evalstore.columns import labels as label_rules
from evalstore.columns.label_checks import IGNORE_INDEX
from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import SIDES
from evalstore.columns.staging import Aligned, MatchRules
from evalstore.columns.table import Table
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, collect, constant, each, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import match_items
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, inputs
from evalstore.tasks.spans import offsets
from evalstore.tasks.spans.conll import by_sentence
from evalstore.tasks.spans.overlap import match_overlapping
from evalstore.tasks.spans.pieces import whole_entities
from evalstore.tasks.spans.suffix_tags import split_tags
from evalstore.tasks.spans.tag_lines import relabelled, tag_list
from evalstore.tasks.spans.task import SAME_PREFIX, SCHEMES, spans_of_tags
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import clean
from evalstore.text.wording import listing, plural, quoted

RULES = MatchRules("sentence")
UNTYPED = "span"


def _check_lengths(aligned: Aligned) -> None:
    true, predicted = (f.len(tag_list(aligned.rows.c[side])) for side in SIDES)
    rows = sa.select(aligned.rows, true.label("true"), predicted.label("predicted")).subquery()
    if bad := aligned.find(rows.c.true != rows.c.predicted, rows):
        raise EvalstoreError(
            f"{aligned.at(bad)}, has {plural(bad.predicted, 'predicted tag')}, but {aligned.at(bad, 'truth')}, has "
            f"{plural(bad.true, 'true one')}. Each token needs one of each; check for lost tokens or sentence breaks."
        )


def read(job: RunInput) -> FoundColumns:
    session, options = job.session, job.options
    run = by_sentence(session, job.run, ["prediction"] if job.truths else list(SIDES), options)
    truths = by_sentence(session, job.truths, ["truth"], options) if job.truths else None
    truth, prediction = roles.truth_and_prediction(run, truths, options)

    def words(table: Table, prefix: str) -> dict[str, Expr]:
        tokens, text = roles.find(table, roles.TOKENS), roles.find(table, roles.TEXT)
        nothing = sa.cast(sa.null(), sa.String)
        return {f"{prefix}tokens": tokens.text if tokens else nothing, f"{prefix}text": text.text if text else nothing}

    fields: dict[str, Expr] = {"prediction": trimmed(prediction.text), **words(run, "")}
    true_fields: dict[str, Expr] = {"truth": trimmed(truth.text), **words(truths or run, "true_")}
    rules = replace(RULES, explain_lengths=_check_lengths) if job.run.lines else RULES
    return FoundColumns(*inputs(run, truths, fields, true_fields), rules)


@dataclass(frozen=True)
class _Side:
    """`items` has `position` and `spelling`, with `token` and `prefix` for tags, or `start` and `end` for spans."""

    tagged: bool
    items: Relation


def _from_tags(session: Session, aligned: Aligned, side: str, scheme: str | None) -> _Side:
    rows = aligned.rows
    listed = session.stage(sa.select(rows.c.position, tag_list(rows.c[side]).label("tags")))
    tags = sa.select(
        listed.c.position,
        (f.generate_subscripts(listed.c.tags, constant(1)) - constant(1)).label("token"),
        f.coalesce(f.unnest(listed.c.tags), "").label("tag"),
    ).subquery()
    parsed, wrong = [], {}
    distinct = [tag for (tag,) in session.rows(sa.select(tags.c.tag).distinct().limit(5 * limits.CLASSES))]
    parts = split_tags({clean(tag) for tag in distinct})
    for tag in distinct:
        found = parts.get(clean(tag))
        if found and ((prefix := SAME_PREFIX.get(found[0], found[0])) in SCHEMES[scheme or "bioes"]):
            parsed.append((tag, prefix, found[1] or UNTYPED))
        elif found:
            wrong[tag] = f"whose prefix is not one of {flag('--scheme', scheme)} ({listing(SCHEMES[scheme or ''])})"
        elif clean(tag) == IGNORE_INDEX:
            wrong[tag] = (
                f"which marks a token to pass over. Leave such tokens out with {flag('--ignore-label', IGNORE_INDEX)}"
            )
        elif clean(tag) != "O":
            wrong[tag] = (
                "which is not O and has no prefix such as B- or I-. For one label a token, as with parts of speech, "
                f"use {flag('--task', 'single-label')}; for tags that are numbers, {flag('--map', '1=B-PER')} and so "
                "on"
            )
    if wrong:
        first = sa.select(rows, tags.c.token, tags.c.tag).join_from(tags, rows, rows.c.position == tags.c.position)
        bad = session.one(
            first.where(tags.c.tag.in_(list(wrong)[:1000])).order_by(tags.c.position, tags.c.token).limit(1)
        )
        raise EvalstoreError(
            f"{aligned.at(bad, side)}, token {bad.token + 1}, has the tag {quoted(bad.tag)}, {wrong[bad.tag]}."
        )
    if not aligned.run.lines and any(prefix in "IE" for _, prefix, _ in parsed):
        longest, sentences = session.one(sa.select(f.max(f.len(listed.c.tags)), f.count()))
        if longest == 1 and (sentences > 10 or (sentences > 1 and not aligned.find(lists.is_list(rows.c[side])))):
            raise EvalstoreError(
                f"{aligned.run.name} has one tag in each row, so no span could be longer than a token. Give a list of "
                f"tags for each sentence, a blank line after each, or the column of its id with {flag('--id')}."
            )
    known = session.upload(parsed, tag="VARCHAR", prefix="VARCHAR", spelling="VARCHAR")
    inside = sa.select(tags.c.position, tags.c.token, known.c.prefix, known.c.spelling)
    return _Side(True, session.stage(inside.join_from(tags, known, known.c.tag == tags.c.tag)))


def _from_spans(session: Session, aligned: Aligned, side: str, options: IngestOptions) -> _Side:
    rows = aligned.rows
    document = lists.json_in(rows.c[side])
    if bad := aligned.find(sa.and_(rows.c[side].is_not(None), f.json_type(document).is_distinct_from("ARRAY"))):
        raise EvalstoreError(
            f'{aligned.at(bad, side)}: {quoted(getattr(bad, side))} is no list such as [[0, 2, "PER"]].'
        )
    span = f.unnest(f.from_json(document, '["JSON"]')).label("span")
    every = sa.select(rows.c.position, rows.c.place, rows.c.truth_place, span).subquery()
    # A path such as result.*.value gives null for what is no span, such as a relation.
    spans = sa.select(every).where(every.c.span.is_not(None)).subquery()

    def part(*paths: str) -> Expr:
        return f.coalesce(*(f.json_extract_string(spans.c.span, path) for path in paths))  # type: ignore[no-any-return]

    start, end = (
        sa.try_cast(part(f"$[{index}]", *(f"$.{key}{it}" for it in ("", "_offset", "_char"))), sa.Double)
        for index, key in enumerate(("start", "end"))
    )
    one = f.list_value(part("$[2]", "$.type", "$.label", "$.entity_group", "$.entity", "$.entity_type", "$.tag"))
    several = f.json_extract_string(spans.c.span, "$.labels[*]")
    label = f.unnest(each(when(f.len(several) > constant(0), several, one), lambda it: trimmed(it)))
    of_pieces = (
        when(part("$.score").is_not(None), part("$.word")).label("word"),
        sa.try_cast(part("$.index"), sa.Integer).label("number"),
    )
    found: Relation = session.stage(
        sa.select(spans, start.label("start"), end.label("end"), label.label("spelling"), *of_pieces)
    )
    offsets = (sa.and_(value.between(0, 2**31), value == f.round(value)) for value in (found.c.start, found.c.end))
    fine = sa.and_(*offsets, found.c.start <= found.c.end, found.c.spelling.is_not(None))
    if bad := aligned.find(~f.coalesce(fine, sa.false()), found):
        raise EvalstoreError(
            f"{aligned.at(bad, side)}, has the span {quoted(bad.span)}. A span is [start, end, type], or an object "
            "with those keys, and its start is a whole number that is not past its end."
        )
    if session.first(sa.select(found).where(found.c.word.is_not(None))):
        found = whole_entities(found).subquery()
    whole = (sa.cast(found.c[name], sa.BigInteger).label(name) for name in ("start", "end"))
    spelling = answers.mapped(found.c.spelling, options).label("spelling")
    return _Side(False, sa.select(found.c.position, *whole, spelling).where(spelling != "").subquery())


def _has_tags(session: Session, aligned: Aligned, side: str) -> bool:
    text = aligned.rows.c[side]
    nested, flat = session.one(
        sa.select(f.bool_or(f.regexp_matches(text, r"^\[\s*[\[({]")), f.bool_or(~f.regexp_full_match(text, r"\[\s*\]")))
    )
    return bool(flat and not nested)


def _side(session: Session, aligned: Aligned, side: str, options: IngestOptions) -> _Side:
    if _has_tags(session, aligned, side):
        return _from_tags(session, aligned, side, options.scheme)
    return _from_spans(session, aligned, side, options)


def _warn_of_tokens(aligned: Aligned) -> None:
    rows = aligned.rows
    differ = sa.and_(rows.c.tokens != rows.c.true_tokens, tag_list(rows.c.tokens) != tag_list(rows.c.true_tokens))
    if first := aligned.find(differ):
        count = aligned.engine.one(sa.select(f.count(rows.c.position)).where(differ))[0]
        aligned.warnings.append(
            Note(
                "tokens_differ",
                f"The tokens differ from the truth's in {plural(count, 'sentence')}, first in "
                f"{aligned.run.locate(first.place)}. Tags were matched by position.",
            )
        )


def _spans(session: Session, side: _Side, spellings: Relation, scheme: str | None) -> tuple[Relation, Relation]:
    """One side's items with their class codes, and its distinct spans."""
    rest = (column for column in side.items.c if column.name != "spelling")
    same = spellings.c.spelling == side.items.c.spelling
    coded = sa.select(*rest, spellings.c.code).join_from(side.items, spellings, same).subquery()
    return coded, session.stage(spans_of_tags(coded, scheme) if side.tagged else sa.select(coded).distinct())


def _texts(spans: Relation, spellings: Relation) -> Relation:
    """Each sentence's spans as text."""
    names = sa.select(spellings.c.code, spellings.c.label).distinct().subquery()
    text = collect(f.json_array(spans.c.start, spans.c.end, names.c.label), spans.c.start, spans.c.end, spans.c.code)
    listed = sa.select(spans.c.position, lists.as_json(text).label("text"))
    return listed.join_from(spans, names, names.c.code == spans.c.code).group_by(spans.c.position).subquery()


def _stored(
    session: Session,
    aligned: Aligned,
    labels: label_rules.Labels,
    matched: Relation,
    texts: Sequence[Relation],
    wrong: Relation | None,
    is_inclusive: bool,
) -> ParsedRun:
    """`wrong` counts each sentence's wrong tags, where both sides are tags."""
    rows = aligned.rows
    detail: dict[str, Expr] = {
        "tokens": tag_list(f.coalesce(rows.c.true_tokens, rows.c.tokens)),
        "text": f.coalesce(rows.c.true_text, rows.c.text),
    }
    columns = {name: matched.c[name] for name in ("hits", "extras", "misses")} | {
        "truth": f.coalesce(texts[0].c.text, "[]"),
        "prediction": when(rows.c.prediction.is_not(None), f.coalesce(texts[1].c.text, "[]")),
    }
    detail |= {column.name: column for column in matched.c if column.name.startswith("matched_")}
    detail |= {"end_shift": constant(1)} if is_inclusive else {}
    parts: list[Relation] = [matched, *texts]
    if wrong is not None:
        detail |= {side: tag_list(rows.c[side]) for side in SIDES}
        tokens = f.len(detail["truth"])
        right = when(rows.c.prediction.is_not(None), tokens - f.coalesce(wrong.c.wrong, constant(0)), constant(0))
        columns |= {"tokens": tokens, "tokens_right": right}
        parts.append(wrong)
    columns["detail"] = sa.cast(f.json_object(*(part for pair in detail.items() for part in pair)), sa.String)
    return task_rows.item_rows(session, aligned, labels, parts, columns, [] if wrong is None else [Capability.TAGS])


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    session, options = job.session, job.options
    aligned = replace(aligned, rows=session.stage(sa.select(aligned.rows)))
    if options.map or options.ignore_label:
        aligned = relabelled(session, aligned, [side for side in SIDES if _has_tags(session, aligned, side)], options)
    both = [_side(session, aligned, side, options) for side in SIDES]
    tagged = all(side.tagged for side in both)
    if tagged:
        _check_lengths(aligned)
    if job.truths:
        _warn_of_tokens(aligned)
    true, predicted = (label_rules.survey(session, side.items.c.spelling) for side in both)
    labels = label_rules.resolve(true, predicted, options, job.run.name, context=job.context(aligned))
    spellings = labels.upload(session)

    coded, spans = zip(*(_spans(session, side, spellings, options.scheme) for side in both), strict=True)
    is_inclusive = False
    if not tagged:
        spans, is_inclusive = offsets.reconciled(session, aligned, spans, [side.tagged for side in both], options)
    texts = [_texts(found, spellings) for found in spans]
    if job.known_labels is None and not (labels.classes and any(session.count(found) for found in spans)):
        raise EvalstoreError(
            f"{job.run.name} has no span in any truth or prediction. Check its columns and {flag('--scheme')}."
        )

    aligned = replace(aligned, schema=replace(aligned.schema, scheme=options.scheme))
    matched = match_items(*spans).subquery() if options.match is None else _by_overlap(session, *spans)
    return _stored(session, aligned, labels, matched, texts, _wrong_tags(*coded) if tagged else None, is_inclusive)


def _by_overlap(session: Session, true: Relation, predicted: Relation) -> Relation:
    """As `match_items`, with whether each span of each side found a match, in the order of its stored list."""
    sides = match_overlapping(session, true, predicted)
    found = match_items(*(sa.select(it.c.position, it.c.code, it.c.item).subquery() for it in sides)).subquery()
    query = sa.select(found)
    for name, side in zip(SIDES, sides, strict=True):
        flags = collect(side.c.matched, side.c.start, side.c.end, side.c.code).label(f"matched_{name}")
        listed = sa.select(side.c.position, flags).group_by(side.c.position).subquery()
        query = query.add_columns(listed.c[flags.name]).outerjoin(listed, listed.c.position == found.c.position)
    return query.subquery()


def _wrong_tags(true: Relation, predicted: Relation) -> Relation:
    """How many of each sentence's tags differ. Tokens that are O on both sides are in neither relation."""
    same_token = sa.and_(true.c.position == predicted.c.position, true.c.token == predicted.c.token)
    differ = sa.or_(true.c.prefix.is_distinct_from(predicted.c.prefix), true.c.code.is_distinct_from(predicted.c.code))
    position = f.coalesce(true.c.position, predicted.c.position).label("position")
    wrong = sa.select(position).select_from(true.join(predicted, same_token, full=True)).where(differ).subquery()
    return sa.select(wrong.c.position, f.count().label("wrong")).group_by(wrong.c.position).subquery()
