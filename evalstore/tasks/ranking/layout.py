"""Rankings: TREC runs and judgements, tables with a row for each query and item, or a ranked list for each query.

The first two are folded into the third, which is also what an export writes.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, roles
from evalstore.columns.labels import Labels
from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import SIDES
from evalstore.columns.staging import Aligned, Input, MatchRules
from evalstore.columns.table import Column, Table
from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import (
    Expr,
    Relation,
    as_number,
    collect,
    constant,
    divide,
    each,
    f,
    is_finite,
    only,
    trimmed,
    when,
)
from evalstore.errors import EvalstoreError
from evalstore.tasks import rows as task_rows
from evalstore.tasks.ranking.items import as_name, best_first, by_query, ties
from evalstore.tasks.ranking.task import RELEVANT, SHOWN_ITEMS, ranked_outcomes
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

# Parquet gives an object the keys of every other row too, each with a null.
_NO_JUDGEMENTS = r"""\s*(\[\s*\]|\(\)|set\(\)|\{(\s*"(\\.|[^"\\])*"\s*:\s*null\s*,?)*\s*\})\s*"""
RULES = MatchRules("query", drop_unknown=True, unjudged=_NO_JUDGEMENTS)
_PADDING = "-1"
_DEVIATIONS = 3.5


def _identity(table: Table, options: IngestOptions) -> Column | None:
    if table.headless:
        return None
    given = roles.lookup(table, options.id) if options.id else None
    return given or roles.find(table, roles.ID) or roles.find(table, roles.QUERY)


def _parsed(text: Expr, separator: str | None) -> tuple[Expr, Expr]:
    """A cell's items, and the number beside each where the cell is an object. Null where it is unreadable."""
    document = when(f.regexp_full_match(text, r"(?s)\{\s*(.+:.+)?\}"), lists.json_in(text))
    bare = lists.split(text, separator) if separator else when(~f.regexp_matches(text, r"[\s,;|]"), f.list_value(text))
    items = sa.case(
        (document.is_not(None), f.json_keys(document)),
        (f.regexp_matches(text, r"^[\[(]\s*[\[({]|^\{.*['\"]\s*:"), None),
        (lists.is_list(text), lists.texts_in(text)),
        (text.is_not(None), only(bare, lambda part: trimmed(part).is_not(None))),
    )
    # A whole number that went through a column of floats is still the same item.
    whole = each(items, lambda item: f.regexp_replace(as_name(item), r"^(-?(?:0|[1-9]\d*))\.0$", r"\1"))
    return whole, f.json_extract_string(document, "$.*")


def _without_padding(session: Session, aligned: Aligned, options: IngestOptions) -> Aligned:
    """Without blanks, the ignored items, and a -1 that only ever fills up lists, as a search index leaves it."""
    rows = aligned.rows

    def has_a_real_one(items: Expr) -> Expr:
        tail = f.list_slice(items, f.list_position(items, _PADDING), f.len(items))
        others = only(items, lambda it: f.regexp_full_match(it, r"-\d+") & (it != _PADDING))
        return sa.or_(*(f.len(it) > constant(0) for it in (only(tail, lambda it: it != _PADDING), others)))

    padded = sa.or_(*(f.contains(rows.c[side], _PADDING) for side in SIDES))
    is_item = aligned.find(padded & sa.or_(*(has_a_real_one(rows.c[f"{side}_items"]) for side in SIDES)))
    gone = options if is_item else replace(options, ignore_label=(*options.ignore_label, _PADDING), map={})
    doubtful = sa.true() if options.ignore_label else padded
    changed: dict[str, Expr] = {}
    for side in SIDES:
        items, numbers = rows.c[f"{side}_items"], rows.c[f"{side}_numbers"]
        # Parquet gives an object the keys of every other row too, each with a null.
        stays = each(
            f.list_zip(items, f.coalesce(numbers, items)),
            lambda pair: (
                f.struct_extract(pair, constant(2)).is_not(None)
                & ~answers.is_ignored(f.struct_extract(pair, constant(1)), gone)
            ),
        )
        is_whole = ~f.coalesce(doubtful, sa.false()) & (f.list_count(f.coalesce(numbers, items)) == f.len(items))
        changed |= {it.name: when(is_whole, it, f.list_where(it, stays)) for it in (items, numbers)}
    return replace(aligned, rows=session.stage(answers.with_columns(rows, **changed)))


def _with_lists(session: Session, aligned: Aligned, options: IngestOptions) -> Aligned:
    """The rows with the lists `truth_items`, `truth_numbers`, `prediction_items` and `prediction_numbers`."""
    parts = [
        part.label(f"{side}_{name}")
        for side in SIDES
        for name, part in zip(("items", "numbers"), _parsed(aligned.rows.c[side], options.separator), strict=True)
    ]
    aligned = _without_padding(session, replace(aligned, rows=session.stage(sa.select(aligned.rows, *parts))), options)
    rows = aligned.rows
    for side in SIDES:
        items, numbers = rows.c[f"{side}_items"], rows.c[f"{side}_numbers"]
        strange = only(numbers, lambda text: text.is_not(None) & ~is_finite(as_number(text)))
        is_graded = (f.list_unique(items) == f.len(items)) & (f.len(strange) == constant(0))
        fine = items.is_not(None) & (numbers.is_(None) | is_graded)
        if bad := aligned.find(sa.and_(rows.c[side].is_not(None), ~f.coalesce(fine, sa.false()))):
            raise EvalstoreError(
                f"{aligned.at(bad, side)}: {quoted(getattr(bad, side))} is no list of items, nor an object with one "
                f"number for each. {flag('--separator')} splits plain text, and {flag('--item')} names the column of a "
                "table with a row for each item."
            )
    return aligned


def _items(session: Session, rows: Relation, *, lowest_first: bool) -> tuple[Relation, Relation, Expr]:
    """The relevant items with their grades, the retrieved ones with their ranks, and a query's list of those."""
    judged = sa.select(
        rows.c.position,
        rows.c.truth_numbers.is_(None).label("ungraded"),
        f.unnest(rows.c.truth_items).label("item"),
        f.unnest(rows.c.truth_numbers).label("grade"),
    ).subquery()
    grade = when(judged.c.ungraded, constant(1.0), as_number(judged.c.grade))
    relevant = sa.select(judged.c.position, judged.c.item, grade.label("grade")).where(grade > constant(0)).distinct()
    items, scores = rows.c.prediction_items, rows.c.prediction_numbers
    pairs = each(
        scores,
        lambda score, index: f.row(
            constant(-1 if lowest_first else 1) * as_number(score), f.list_extract(items, index)
        ),
    )
    found = when(scores.is_(None), items, best_first(pairs))
    listed = sa.select(rows.c.position, found.label("found")).subquery().c
    # An item that comes again takes up a place, and gains nothing there.
    firsts = each(listed.found, lambda item, place: when(f.list_position(listed.found, item) == place, item))
    once = when(f.list_unique(listed.found) == f.len(listed.found), listed.found, firsts)
    retrieved = sa.select(
        listed.position, f.unnest(once).label("item"), f.generate_subscripts(listed.found, constant(1)).label("rank")
    )
    return session.stage(relevant), retrieved.subquery(), found


def _not_relevant(rows: Relation, found: Expr) -> Expr:
    """The first items that were judged and found wanting, as JSON. Null for a query with no such judgement at all."""
    is_wanting = each(rows.c.truth_numbers, lambda it: f.coalesce(as_number(it) <= constant(0), sa.false()))
    wanting = f.list_where(rows.c.truth_items, is_wanting)
    shown = f.list_intersect(f.list_slice(found, constant(1), constant(SHOWN_ITEMS)), wanting)
    return when(f.len(wanting) > constant(0), lists.as_json(f.list_sort(shown)))


def _doubts(session: Session, aligned: Aligned, outcomes: Relation) -> Iterator[Note]:
    items, scores = aligned.rows.c.prediction_items, aligned.rows.c.prediction_numbers
    yield from ties(session, each(scores, lambda it: as_number(it)))
    if count := session.one(sa.select(f.count().filter(f.list_unique(items) < f.len(items))))[0]:
        yield Note(
            "repeated_items",
            f"An item comes twice in the list of {plural(count, 'query')}. Only its first place counts, and the others "
            "are wasted.",
        )
    size = f.len(outcomes.c.hits) + f.len(outcomes.c.extras)
    depths = (
        sa.select(divide(f.list_avg(outcomes.c.ranks) - constant(0.5), size).label("depth"))
        .where(size > constant(1))
        .subquery()
        .c.depth
    )
    queries, depth = session.one(sa.select(f.count(depths), f.avg(depths)))
    # By chance, a relevant item's depth is even from 0 to 1, with a variance of 1/12.
    if queries and (depth - 0.5) * math.sqrt(12 * queries) > _DEVIATIONS:
        yield Note(
            "worse_than_chance",
            "The relevant items come later than they would by chance. If a lower score is better, as with a distance, "
            f"name its column with {flag('--rank')}.",
        )


def read(job: RunInput) -> FoundColumns:
    session, options = job.session, job.options
    if job.run.lines and job.truths is None:
        raise EvalstoreError(
            f"{job.run.name} is taken as a TREC run, which needs its judgements: give {flag('--truth-file')}."
        )
    run = by_query(session, job.run, ["prediction"] if job.truths else ["truth", "prediction"], options)
    truths = by_query(session, job.truths, ["truth"], options) if job.truths else None
    if run is job.run and options.rank:  # Its objects hold distances.
        options = replace(options, prediction=options.prediction or options.rank)
    truth, prediction = roles.truth_and_prediction(run, truths, options)
    fields, true_fields = {"prediction": trimmed(prediction.text)}, {"truth": trimmed(truth.text)}
    ours = Input(run, fields if truths else true_fields | fields, _identity(run, options))
    theirs = Input(truths, true_fields, _identity(truths, options)) if truths else None
    return FoundColumns(ours, theirs, RULES)


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    session, options = job.session, job.options
    aligned = _with_lists(session, aligned, options)

    relevant, retrieved, found = _items(session, aligned.rows, lowest_first=options.rank is not None)
    outcomes = session.stage(ranked_outcomes(aligned.rows.alias(), relevant, retrieved, options.relevant_from))
    in_order = f.map(collect(relevant.c.item, relevant.c.item), collect(relevant.c.grade, relevant.c.item))
    texts = (
        sa.select(relevant.c.position, lists.as_json(in_order).label("text")).group_by(relevant.c.position).subquery()
    )
    columns: dict[str, Expr] = {column.name: column for column in outcomes.c if column.name != "position"}
    columns |= {"truth": f.coalesce(texts.c.text, "{}"), "prediction": lists.as_json(found)}
    columns["detail"] = _not_relevant(aligned.rows, found)
    if not session.first(sa.select(relevant).where(relevant.c.grade >= constant(options.relevant_from or 0))):
        aligned.warnings.append(Note("nothing_relevant", "No item is judged relevant, so every query scores 0."))
    elif not session.first(sa.select(outcomes).where(f.len(outcomes.c.ranks) > constant(0))):
        aligned.warnings.append(
            Note("nothing_found", "No retrieved item is relevant. Check that the run and the truth spell items alike.")
        )
    aligned.warnings.extend(_doubts(session, aligned, outcomes))
    labels = Labels([Class(0, RELEVANT, RELEVANT, True, False)], {}, ())
    return task_rows.item_rows(session, aligned, labels, [outcomes, texts], columns)
