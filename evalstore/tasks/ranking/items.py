"""Tables with a row for each query and item, TREC's among them, folded into a row for each query."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, roles
from evalstore.columns.folding import Folding
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, Table
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, as_number, constant, each, f, is_finite, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

_TREC = {"prediction": ("query", "", "item", "rank", "score", ""), "truth": ("query", "", "item", "relevance")}
# A column of larger numbers, such as times, holds no grades.
_HIGHEST_GRADE = 100
# Nor does one of more words than this, such as titles.
_MOST_GRADE_WORDS = 10
_MANY_TIED = 0.1
_NOT_RELEVANT = r"(?i)no?|f|bad|neg(ative)?|dislike[sd]?|(ir|no[nt]?[ _-]?)rel(evant)?"


def _grade(column: Column, options: IngestOptions) -> Expr:
    """--map turns judgements in words into numbers."""
    text = answers.mapped(column.text, options)
    number = f.coalesce(column.number, as_number(text))
    return when(text != column.text, as_number(text), number) if options.map else number


def as_name(text: Expr) -> Expr:
    return f.nfc_normalize(trimmed(text))  # type: ignore[no-any-return]


def best_first(pairs: Expr) -> Expr:
    """The items of a list of (score, item), ordered as trec_eval does."""
    return each(f.list_reverse_sort(pairs), lambda pair: f.struct_extract(pair, constant(2)))


def _from_trec(session: Session, table: Table, side: str, *, by_rank: bool) -> Table:
    """trec_eval passes over a run's ranks."""
    names = [name if by_rank or name != "rank" else "" for name in _TREC[side]]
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


def _order_columns(table: Table, options: IngestOptions) -> dict[str, Column]:
    """The `score`, highest first, and the `rank` or distance, lowest first. There may be both."""
    if len(options.score) > 1:
        raise EvalstoreError(f"A ranking has one score for each item. Give {flag('--score')} once.")
    score = None if options.rank else roles.find(table, roles.SCORE, next(iter(options.score), None))
    if score and roles.plain_name(score.name) in (*roles.RANK.names(), *roles.DISTANCE.names()) and not options.insist:
        raise EvalstoreError(
            f"{table.name}: {flag('--score')} puts the highest {quoted(score.name)} first. For the lowest first, give "
            f"{flag('--rank', score.name)} instead; if it is meant as it is, {flag('--insist')}."
        )
    found = {"score": score, "rank": roles.find(table, roles.RANK, options.rank, [score])}
    # Beside anything else that could order the items, a distance may be in miles.
    if not (any(found.values()) or roles.find(table, roles.PREDICTION)):
        found["rank"] = roles.find(table, roles.DISTANCE, taken=roles.assigned(table, options))
    if not any(found.values()):
        raise roles.missing(
            table, replace(roles.SCORE, what="score or rank", flag=f"{flag('--score')} or {flag('--rank')}")
        )
    return {name: column for name, column in found.items() if column}


def _merit(
    session: Session, table: Table, rows: Relation, columns: dict[str, Column], options: IngestOptions
) -> tuple[list[Expr], list[Note]]:
    """What orders a query's items, highest first. A system's own ranks settle ties, and which way its scores run."""
    if not columns.keys() >= {"score", "rank"}:
        return [rows.c.score if "score" in columns else -rows.c.rank], []
    step = rows.c.score - f.lag(rows.c.score).over(partition_by=rows.c.query, order_by=[rows.c.rank, -rows.c.score])
    steps = sa.select(step.label("step")).where(rows.c.rank.is_not(None)).subquery().c.step
    rises, falls = session.one(sa.select(f.bool_or(steps > constant(0)), f.bool_or(steps < constant(0))))
    score, rank = columns["score"].name, columns["rank"].name
    if not rises or (falls and options.score):
        return [rows.c.score, f.coalesce(-rows.c.rank, constant(-1e300))], []
    if falls:
        raise EvalstoreError(
            f"{table.name}: {quoted(score)} and {quoted(rank)} put the items in different orders. Choose one, with "
            f"{flag('--score', score)} or {flag('--rank', rank)}."
        )
    chosen, other = ("highest", flag("--rank", rank)) if options.score else ("lowest", flag("--score", score))
    text = (
        f"{quoted(score)} rises with {quoted(rank)}, as a distance does. Its {chosen} was put first. {other} turns "
        "that round."
    )
    return [rows.c.score if options.score else -rows.c.rank], [Note("scores_rise_with_rank", text)]


def ties(session: Session, merits: Expr) -> list[Note]:
    """A warning where ties decide much of the order. `merits` is a list for each query."""
    is_tied = (f.len(merits) > constant(1)) & (constant(2) * f.list_unique(merits) <= f.list_count(merits))
    tied, queries = session.one(sa.select(f.count().filter(is_tied), f.count(merits)))
    text = (
        f"Most scores tie in {tied:,} of {plural(queries, 'query')}, and tied items are ordered by their ids, as "
        f"trec_eval does. If the system had an order of its own, give that as a list or with {flag('--rank')}."
    )
    return [Note("tied_scores", text)] if tied and tied >= _MANY_TIED * queries else []


def _grade_column(table: Table, options: IngestOptions, taken: list[Column | None], *, own_file: bool) -> Column | None:
    """A truth file with no grades lists the relevant items."""
    grade = roles.find(table, roles.GRADE, options.truth, taken)
    if grade is None and not own_file:
        raise roles.missing(table, replace(roles.GRADE, flag=f"{flag('--truth')}, or give {flag('--truth-file')}"))
    return grade or (roles.find(table, roles.SCORE) if own_file else None)


def _check_pairs(session: Session, table: Table, rows: Relation, numbers: list[str], *, is_run: bool) -> None:
    """A truth may name an item twice, with one grade. A run that does so may well be two runs."""

    def first(condition: Expr) -> sa.Row[*tuple[object, ...]] | None:
        return session.first(sa.select(rows).where(condition).order_by(rows.c.place))

    for name in ("query", "item"):
        if bad := first(rows.c[name].is_(None)):
            raise EvalstoreError(f"{table.at(bad.place)}, has an empty {name}. Fill it in, or remove the row.")
    for name in numbers:
        is_needed = rows.c.needs_numbers & (name != "rank" or "score" not in numbers)
        if bad := first(sa.and_(~is_finite(rows.c[name]), is_needed | rows.c[f"{name}_text"].is_not(None))):
            shown = quoted(getattr(bad, f"{name}_text") or "")
            raise EvalstoreError(f"{table.at(bad.place)}, has the {name} {shown}. It must be a finite number.")
    last = f.max(rows.c.place).label("last")
    times = f.count() if is_run else f.count(rows.c.get("relevance", constant(1)).distinct())
    repeats = sa.select(rows.c.query, rows.c.item, last).group_by(rows.c.query, rows.c.item).having(times > constant(1))
    if bad := session.first(repeats.order_by(last)):
        raise EvalstoreError(
            f"{table.at(bad.last)}, repeats the item {quoted(bad.item)} for the query {quoted(bad.query)}"
            f"{'' if is_run else ', with another grade'}. Remove the repeat."
        )


def _doubt_ungraded(session: Session, table: Table, rows: Relation, unused: list[Column]) -> list[Note]:
    """Every row of a truth with no grades is relevant, which is wrong if one of the `unused` columns holds them."""
    warnings = []
    for index, column in enumerate(unused):
        text = rows.c[f"unused{index}"]
        number, says_no = as_number(text), f.bool_or(f.regexp_full_match(text, _NOT_RELEVANT))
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


def _has_nameless_items(table: Table, options: IngestOptions) -> bool:
    """A table for learning to rank has only the query, the grade and the score."""
    is_ordered = options.score or options.rank or roles.find(table, roles.SCORE) or roles.find(table, roles.RANK)
    listed = None if options.prediction is None else roles.lookup(table, options.prediction)
    found = listed or roles.find(table, roles.PREDICTION)
    return bool(is_ordered) and (found is None or found.name in options.score)


def by_query(session: Session, table: Table, sides: list[str], options: IngestOptions) -> Table:
    """One row for each query, with its `truth` and `prediction` as the task stores them."""
    if table.stored:
        return table
    if table.lines:
        table, options = (
            _from_trec(session, table, sides[-1], by_rank=options.rank is not None),
            replace(options, id=None, item=None, truth=None, score=()),
        )
    item = roles.find(table, roles.ITEM, options.item)
    if item is None and not (len(sides) == 2 and _has_nameless_items(table, options)):
        return table
    query = roles.find(table, roles.QUERY, options.id) or roles.require(table, replace(roles.ID, what="query"))
    numbers = _order_columns(table, options) if "prediction" in sides else {}
    if "truth" in sides and (grade := _grade_column(table, options, [query, item], own_file=len(sides) == 1)):
        numbers["relevance"] = grade
    folding = Folding(session, table, options, "query")

    fields: dict[str, Expr] = {"query": as_name(query.text)} | ({"item": as_name(item.text)} if item else {})
    for name, column in numbers.items():
        fields[name] = _grade(column, options) if name == "relevance" else column.number
        fields[f"{name}_text"] = when(~is_finite(fields[name]), trimmed(column.text))
    unused = [c for c in table.named if c not in (query, item, *folding.carried.values())] if not numbers else []
    fields |= folding.fields | {f"unused{index}": trimmed(column.text) for index, column in enumerate(unused)}
    # In one table for both sides, a row with no score was not retrieved, and one with no grade was not judged.
    staged = table.stage(session, fields | {"needs_numbers": sa.literal(len(sides) == 1)})
    filled = sa.select(staged).where(
        sa.or_(*(staged.c[it].is_not(None) for it in ("query", "item", *numbers) if it in fields))
    )
    if item:
        rows = filled.where(~answers.is_ignored(staged.c.item, options)).subquery()
    else:
        place = f.row_number().over(partition_by=staged.c.query, order_by=staged.c.place)
        rows = filled.add_columns(f.concat("item ", place).label("item")).subquery()
    _check_pairs(session, table, rows, list(numbers), is_run="prediction" in sides)
    warnings = [*table.warnings, *_doubt_ungraded(session, table, rows, unused)]
    if len(sides) == 2:
        judged = rows.c.query.in_(sa.select(rows.c.query).where(rows.c.relevance.is_not(None)).correlate(None))
        count, first = session.one(sa.select(f.count(rows.c.query.distinct()), f.min(rows.c.query)).where(~judged))
        warnings += (
            [Note("unjudged_queries", f"Left out {plural(count, 'query')} with no judgement, such as {quoted(first)}.")]
            if count
            else []
        )
        rows = sa.select(rows).where(judged).subquery()

    if sides == ["truth"]:
        once = f.row_number().over(partition_by=[rows.c.query, rows.c.item], order_by=rows.c.place).label("turn")
        turns = sa.select(rows, once).subquery()
        rows = sa.select(turns).where(turns.c.turn == constant(1)).subquery()

    folded: dict[str, Expr] = {options.id or "query_id": rows.c.query}
    if "truth" in sides:
        relevance = rows.c.relevance if "relevance" in numbers else constant(1.0)
        folded[options.truth or "truth"] = sa.cast(f.json_group_object(rows.c.item, relevance), sa.String)
    if "prediction" in sides:
        keys, notes = _merit(session, table, rows, numbers, options)
        merit, is_retrieved = f.list_value(*keys), keys[0].is_not(None)
        merits = sa.select(f.list(merit).filter(is_retrieved).label("merits")).group_by(rows.c.query).subquery()
        warnings += [*notes, *ties(session, merits.c.merits)]
        ranked = best_first(f.list(f.row(merit, rows.c.item)).filter(is_retrieved))
        folded[options.prediction or "prediction"] = f.coalesce(lists.as_json(ranked), "[]")
    return replace(folding.fold(rows, rows.c.query, folded), warnings=warnings)
