"""Rankings: TREC runs and judgements, tables with a row for each query and item, or a ranked list for each query.

The first two are folded into the third, which is also what an export writes.
"""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, roles
from evalstore.columns.labels import Labels
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned, Input, MatchRules
from evalstore.columns.table import Column, Table
from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, collect, constant, each, f, is_finite, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.tasks import rows as task_rows
from evalstore.tasks.ranking.task import RELEVANT, SHOWN_ITEMS, ranked_outcomes
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

# Parquet gives an object the keys of every other row too, each with a null.
_NO_JUDGEMENTS = r"""\s*(\[\s*\]|\(\)|set\(\)|\{(\s*"(\\.|[^"\\])*"\s*:\s*null\s*,?)*\s*\})\s*"""
RULES = MatchRules("query", drop_unknown=True, unjudged=_NO_JUDGEMENTS)
_TREC = {"prediction": ("query", "", "item", "", "score", ""), "truth": ("query", "", "item", "relevance")}
# A column of larger numbers, such as times, holds no grades.
_HIGHEST_GRADE = 100
# Nor does one of more words than this, such as titles.
_MOST_GRADE_WORDS = 10
_NOT_RELEVANT = r"(?i)no?|f|bad|neg(ative)?|dislike[sd]?|(ir|no[nt]?[ _-]?)rel(evant)?"


def _number(text: Expr) -> Expr:
    switch = sa.case((f.lower(text) == "true", constant(1)), (f.lower(text) == "false", constant(0)))
    return f.coalesce(sa.try_cast(text, sa.Double), switch)  # type: ignore[no-any-return]


def _grade(column: Column, options: IngestOptions) -> Expr:
    """--map turns judgements in words into numbers."""
    text = answers.mapped(column.text, options)
    number = f.coalesce(column.number, _number(text))
    return when(text != column.text, _number(text), number) if options.map else number


def _name(text: Expr) -> Expr:
    return f.nfc_normalize(trimmed(text))  # type: ignore[no-any-return]


def _best_first(pairs: Expr) -> Expr:
    """The items of a list of (score, item), ordered as trec_eval does."""
    return each(f.list_reverse_sort(pairs), lambda pair: f.struct_extract(pair, constant(2)))


def _from_trec(session: Session, table: Table, side: str) -> Table:
    names = _TREC[side]
    # Only a whole line is a comment, since items such as MS MARCO's passages have # in their names.
    lines = table.stage(session, {"cells": lists.words_in(f.regexp_replace(table.columns[0].text, r"^\s*#.*", ""))})
    count = f.len(lines.c.cells)
    # A run's last column is its name, which may hold spaces.
    fits = count >= constant(len(names)) if side == "prediction" else count == constant(len(names))
    if bad := session.first(sa.select(lines).where(count > constant(0), ~fits).order_by(lines.c.place)):
        form = (
            "run has six: query, Q0, item, rank, score and name"
            if side == "prediction"
            else "judgement has four: query, 0, item and relevance"
        )
        raise EvalstoreError(
            f"{table.at(bad.place)}, has {plural(len(bad.cells), 'column')}: {quoted(' '.join(bad.cells))}. "
            f"A TREC {form}. Any other table needs a header."
        )
    columns = [Column(name, lists.item(lines.c.cells, index)) for index, name in enumerate(names, 1) if name]
    warnings = []
    grade = sa.try_cast(lists.item(lines.c.cells, len(names)), sa.Double)
    if side == "truth" and (
        bad := session.first(sa.select(lines).where(grade != f.trunc(grade)).order_by(lines.c.place))
    ):
        columns[-1] = replace(columns[-1], typed_number=f.trunc(grade))
        warnings.append(
            Note(
                "fractional_grades",
                f"Grades such as {quoted(bad.cells[-1])} ({table.locate(bad.place)}) were cut to whole numbers, as "
                "trec_eval does, so one under 1 is not relevant. To keep fractions, give the judgements a header.",
            )
        )
    return Table(table.name, columns, table.locate, sheet=True, warnings=warnings)


def _order_field(table: Table, options: IngestOptions) -> tuple[str, Column]:
    if len(options.score) > 1:
        raise EvalstoreError(f"A ranking has one score for each item. Give {flag('--score')} once.")
    score = None if options.rank else roles.find(table, roles.SCORE, next(iter(options.score), None))
    if column := score or roles.find(table, roles.RANK, options.rank):
        return "score" if score else "rank", column
    raise roles.missing(
        table, replace(roles.SCORE, what="score or rank", flag=f"{flag('--score')} or {flag('--rank')}")
    )


def _grade_column(table: Table, options: IngestOptions, taken: list[Column], *, own_file: bool) -> Column | None:
    """A truth file with no grades lists the relevant items."""
    grade = roles.find(table, roles.GRADE, options.truth, taken)
    if grade is None and not own_file:
        raise roles.missing(table, replace(roles.GRADE, flag=f"{flag('--truth')}, or give {flag('--truth-file')}"))
    return grade or (roles.find(table, roles.SCORE) if own_file else None)


def _check_pairs(session: Session, table: Table, rows: Relation, numbers: list[str]) -> None:
    def first(condition: Expr) -> sa.Row[*tuple[object, ...]] | None:
        return session.first(sa.select(rows).where(condition).order_by(rows.c.place))

    for name in ("query", "item"):
        if bad := first(rows.c[name].is_(None)):
            raise EvalstoreError(f"{table.at(bad.place)}, has an empty {name}. Fill it in, or remove the row.")
    for name in numbers:
        if bad := first(sa.and_(~is_finite(rows.c[name]), rows.c.needs_numbers | rows.c[f"{name}_text"].is_not(None))):
            shown = quoted(getattr(bad, f"{name}_text") or "")
            raise EvalstoreError(f"{table.at(bad.place)}, has the {name} {shown}. It must be a finite number.")
    last = f.max(rows.c.place).label("last")
    repeats = (
        sa.select(rows.c.query, rows.c.item, last).group_by(rows.c.query, rows.c.item).having(f.count() > constant(1))
    )
    if bad := session.first(repeats.order_by(last)):
        raise EvalstoreError(
            f"{table.at(bad.last)}, repeats the item {quoted(bad.item)} for the query {quoted(bad.query)}. "
            "Remove the repeat."
        )


def _doubt_ungraded(session: Session, table: Table, rows: Relation, unused: list[Column]) -> list[Note]:
    """Every row of a truth with no grades is relevant, which is wrong if one of the `unused` columns holds them."""
    warnings = []
    for index, column in enumerate(unused):
        text = rows.c[f"unused{index}"]
        number, says_no = _number(text), f.bool_or(f.regexp_full_match(text, _NOT_RELEVANT))
        least, most, values, denies = session.one(
            sa.select(f.min(number), f.max(number), f.count(text.distinct()), says_no)
        )
        are_words = least is None and 1 < values <= _MOST_GRADE_WORDS
        if are_words and denies:
            raise EvalstoreError(
                f"{table.name}: {quoted(column.name)} looks like judgements in words. Turn them into numbers with "
                f"{flag('--map')}, 0 for not relevant, and name the column with {flag('--truth')} or, if every row is "
                f"relevant, with {flag('--keep')}."
            )
        if least is not None and least <= 0 and most <= _HIGHEST_GRADE:
            raise EvalstoreError(
                f"{table.name} has no column that looks like the relevance, but {quoted(column.name)} could be it. "
                f"Name it with {flag('--truth')} or, if every row is relevant, with {flag('--keep')}."
            )
        if are_words or (least is not None and 1 < most <= _HIGHEST_GRADE):
            warnings.append(
                Note(
                    "ungraded_truth",
                    f"Every row of the truth has the grade 1. If {quoted(column.name)} holds grades, name it with "
                    f"{flag('--truth')}; they must be numbers.",
                )
            )
    return warnings


def _by_query(session: Session, table: Table, sides: list[str], options: IngestOptions) -> Table:
    """One row for each query, with its `truth` and `prediction` as the task stores them."""
    if table.stored:
        return table
    if table.lines:
        table, options = (
            _from_trec(session, table, sides[-1]),
            replace(options, id=None, item=None, truth=None, score=()),
        )
    item = roles.find(table, roles.ITEM, options.item)
    if item is None:
        return table
    query = roles.find(table, roles.QUERY, options.id) or roles.require(table, replace(roles.ID, what="query"))
    numbers: dict[str, Column] = dict([_order_field(table, options)] if "prediction" in sides else [])
    if "truth" in sides and (grade := _grade_column(table, options, [query, item], own_file=len(sides) == 1)):
        numbers["relevance"] = grade
    wanted = [options.weight, options.count, options.cluster, *options.slice, *options.keep, *options.measure]
    carried = [(name, found) for name in dict.fromkeys(wanted) if name and (found := roles.lookup(table, name))]

    fields: dict[str, Expr] = {"query": _name(query.text), "item": _name(item.text)}
    for name, column in numbers.items():
        fields[name] = _grade(column, options) if name == "relevance" else column.number
        fields[f"{name}_text"] = when(~is_finite(fields[name]), trimmed(column.text))
    fields |= {f"carried{index}": column.text for index, (_, column) in enumerate(carried)}
    unused = [c for c in table.named if c not in (query, item, *(found for _, found in carried))] if not numbers else []
    fields |= {f"unused{index}": trimmed(column.text) for index, column in enumerate(unused)}
    # In one table for both sides, a row with no score was not retrieved, and one with no grade was not judged.
    staged = table.stage(session, fields | {"needs_numbers": sa.literal(len(sides) == 1)})
    filled = sa.or_(*(staged.c[name].is_not(None) for name in ("query", "item", *numbers)))
    rows = sa.select(staged).where(filled).subquery()
    _check_pairs(session, table, rows, list(numbers))
    warnings = [*table.warnings, *_doubt_ungraded(session, table, rows, unused)]
    if len(numbers) == 2:
        judged = rows.c.query.in_(sa.select(rows.c.query).where(rows.c.relevance.is_not(None)).correlate(None))
        count, first = session.one(sa.select(f.count(rows.c.query.distinct()), f.min(rows.c.query)).where(~judged))
        warnings += (
            [Note("unjudged_queries", f"Left out {plural(count, 'query')} with no judgement, such as {quoted(first)}.")]
            if count
            else []
        )
        rows = sa.select(rows).where(judged).subquery()

    folded: dict[str, Expr] = {}
    if "prediction" in sides:
        order = rows.c.score if "score" in numbers else -rows.c.rank
        best_first = _best_first(f.list(f.row(order, rows.c.item)).filter(order.is_not(None)))
        folded["prediction"] = f.coalesce(lists.as_json(best_first), "[]")
    if "truth" in sides:
        relevance = rows.c.relevance if "relevance" in numbers else constant(1.0)
        folded["truth"] = sa.cast(f.json_group_object(rows.c.item, relevance), sa.String)
    for index, (name, _) in enumerate(carried):
        value = rows.c[f"carried{index}"]
        mixed = sa.select(rows.c.query).group_by(rows.c.query).having(f.min(value) != f.max(value))
        if name not in options.keep and (bad := session.first(mixed.order_by(rows.c.query))):
            raise EvalstoreError(
                f"{table.name}: {quoted(name)} varies within the query {quoted(bad.query)}. "
                "A query is one example, so it has one weight and is in one slice."
            )
        folded[f"carried{index}"] = f.arg_min(value, rows.c.place)
    first = f.min(rows.c.place).label("line")
    columns = (value.label(name) for name, value in folded.items())
    queries = session.stage_numbered(sa.select(first, rows.c.query, *columns).group_by(rows.c.query).order_by(first))

    def locate(place: int) -> str:
        return table.locate(session.one(sa.select(queries.c.line).where(queries.c.place == place)).line)

    named = [Column(options.id or "query_id", queries.c.query)]
    named += [Column(getattr(options, side) or side, queries.c[side]) for side in sides]
    named += [
        Column(name, queries.c[f"carried{index}"], decimal_comma=column.decimal_comma)
        for index, (name, column) in enumerate(carried)
    ]
    return Table(table.name, named, locate, warnings=warnings)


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
    whole = each(items, lambda item: f.regexp_replace(_name(item), r"^(-?(?:0|[1-9]\d*))\.0$", r"\1"))
    return whole, f.json_extract_string(document, "$.*")


def _with_lists(session: Session, aligned: Aligned, options: IngestOptions) -> Aligned:
    """The rows with the lists `truth_items`, `truth_numbers`, `prediction_items` and `prediction_numbers`."""
    parts = [
        part.label(f"{side}_{name}")
        for side in _TREC
        for name, part in zip(("items", "numbers"), _parsed(aligned.rows.c[side], options.separator), strict=True)
    ]
    aligned = replace(aligned, rows=(rows := session.stage(sa.select(aligned.rows, *parts))))
    for side in _TREC:
        items, numbers = rows.c[f"{side}_items"], rows.c[f"{side}_numbers"]
        strange = only(numbers, lambda text: text.is_not(None) & ~is_finite(_number(text)))
        fine = sa.and_(f.list_unique(items) == f.len(items), f.coalesce(f.len(strange), constant(0)) == constant(0))
        if bad := aligned.find(sa.and_(rows.c[side].is_not(None), ~f.coalesce(fine, sa.false()))):
            raise EvalstoreError(
                f"{aligned.at(bad, side)}: {quoted(getattr(bad, side))} is no list of distinct items, nor an object "
                f"with a number for each. {flag('--separator')} splits plain text, and {flag('--item')} names the "
                "column of a table with a row for each item."
            )
    return aligned


def _items(session: Session, rows: Relation) -> tuple[Relation, Relation, Expr]:
    """The relevant items with their grades, the retrieved ones with their ranks, and a query's list of those."""
    judged = sa.select(
        rows.c.position,
        rows.c.truth_numbers.is_(None).label("ungraded"),
        f.unnest(rows.c.truth_items).label("item"),
        f.unnest(rows.c.truth_numbers).label("grade"),
    ).subquery()
    grade = when(judged.c.ungraded, constant(1.0), _number(judged.c.grade))
    relevant = sa.select(judged.c.position, judged.c.item, grade.label("grade")).where(grade > constant(0))
    items, scores = rows.c.prediction_items, rows.c.prediction_numbers
    pairs = each(scores, lambda score, index: f.row(_number(score), f.list_extract(items, index)))
    found = when(scores.is_(None), items, _best_first(pairs))
    retrieved = sa.select(
        rows.c.position, f.unnest(found).label("item"), f.generate_subscripts(found, constant(1)).label("rank")
    )
    return session.stage(relevant), retrieved.subquery(), found


def _not_relevant(rows: Relation, found: Expr) -> Expr:
    """The first items that were judged and found wanting, as JSON. Null for a query with no such judgement at all."""
    is_wanting = each(rows.c.truth_numbers, lambda it: f.coalesce(_number(it) <= constant(0), sa.false()))
    wanting = f.list_where(rows.c.truth_items, is_wanting)
    shown = f.list_intersect(f.list_slice(found, constant(1), constant(SHOWN_ITEMS)), wanting)
    return when(f.len(wanting) > constant(0), lists.as_json(f.list_sort(shown)))


def read(job: RunInput) -> FoundColumns:
    session, options = job.session, job.options
    if job.run.lines and job.truths is None:
        raise EvalstoreError(
            f"{job.run.name} is taken as a TREC run, which needs its judgements: give {flag('--truth-file')}."
        )
    run = _by_query(session, job.run, ["prediction"] if job.truths else ["truth", "prediction"], options)
    truths = _by_query(session, job.truths, ["truth"], options) if job.truths else None
    truth, prediction = roles.truth_and_prediction(run, truths, options)
    fields, true_fields = {"prediction": trimmed(prediction.text)}, {"truth": trimmed(truth.text)}
    ours = Input(run, fields if truths else true_fields | fields, _identity(run, options))
    theirs = Input(truths, true_fields, _identity(truths, options)) if truths else None
    return FoundColumns(ours, theirs, RULES)


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    session, options = job.session, job.options
    aligned = _with_lists(session, aligned, options)

    relevant, retrieved, found = _items(session, aligned.rows)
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
    labels = Labels([Class(0, RELEVANT, RELEVANT, True, False)], {}, ())
    return task_rows.item_rows(session, aligned, labels, [outcomes, texts], columns)
