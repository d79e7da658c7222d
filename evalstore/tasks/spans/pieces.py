"""Entities that a pipeline of Transformers gives piece by piece, put together again."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from evalstore.db.sql import Expr, Relation, Select, constant, f, when

LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"


def _joined(parts: Select, goes_on: Callable[[sa.ColumnCollection[str, Any], dict[str, Any]], Expr]) -> Select:
    """Each part that `goes_on` is joined to the one before, and takes the type and the prefix of the first."""
    c = parts.subquery().c
    order = {"partition_by": c.position, "order_by": [c.start, c.end]}
    m = sa.select(*c, f.coalesce(goes_on(c, order), sa.false()).label("goes_on")).subquery().c
    whole = f.count().filter(~m.goes_on)
    whole = whole.over(partition_by=m.position, order_by=[m.start, m.end, m.goes_on], rows=(None, 0))
    n = sa.select(*m, whole.label("whole")).subquery().c
    return sa.select(
        n.position,
        *(f.min(n[name]).label(name) for name in ("start", "first")),
        *(f.max(n[name]).label(name) for name in ("end", "last")),
        *(f.arg_min(n[name], n.start).label(name) for name in ("spelling", "prefix", "word")),
    ).group_by(n.position, n.whole)


def _in_a_word(c: sa.ColumnCollection[str, Any], order: dict[str, Any]) -> Expr:
    between_letters = sa.and_(
        f.regexp_matches(f.lag(c.word).over(**order), f"{LETTER}$"),
        f.regexp_matches(c.word, f"^{LETTER}"),
        f.lag(c.spelling).over(**order) == c.spelling,
        # Some tokenizers mark a word's first piece with a sign that is itself a Latin letter.
        ~f.prefix(c.word, "Ġ"),
    )
    return sa.and_(f.lag(c.end).over(**order) == c.start, f.prefix(c.word, "##") | between_letters)


def _in_an_entity(c: sa.ColumnCollection[str, Any], order: dict[str, Any]) -> Expr:
    return sa.and_(
        f.lag(c.last).over(**order) == c.first - constant(1),
        c.prefix.in_(["I", "E", "L", ""]),
        f.lag(c.spelling).over(**order) == c.spelling,
    )


def whole_entities(pieces: Relation) -> Select:
    """From `position`, `start`, `end`, `spelling`, `word` and a token's `number`. A span with no `word` stays as it is.

    A word takes the type of its first piece. Without aggregation, a type also has a prefix such as B-.
    """
    c = pieces.c
    is_token = sa.and_(c.word.is_not(None), c.number.is_not(None))
    prefix = when(is_token, f.regexp_extract(c.spelling, "^([BIESLU])-", constant(1)), "")
    kind = when(prefix != "", f.substr(c.spelling, constant(3)), c.spelling)
    numbers = (when(is_token, c.number, None).label(name) for name in ("first", "last"))
    parts = sa.select(c.position, c.start, c.end, c.word, kind.label("spelling"), prefix.label("prefix"), *numbers)
    found = _joined(_joined(parts, _in_a_word), _in_an_entity).subquery().c
    return sa.select(found.position, found.start, found.end, found.spelling).where(
        found.word.is_(None) | (found.spelling != "O")
    )
