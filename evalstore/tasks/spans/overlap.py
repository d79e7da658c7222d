"""Spans of one type that match where they overlap, each at most once."""

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Relation, collect, constant, f, fold, when


def match_overlapping(session: Session, true: Relation, predicted: Relation) -> tuple[Relation, Relation]:
    """Each side's spans, in which two that match have one `item`, and a span that matches none has its own.

    Pairs are taken up by their earlier end and then their later one, which matches as many as can be.
    """
    true, predicted = (session.stage_numbered(sa.select(side).order_by(*side.c)) for side in (true, predicted))
    a, b = true.c, predicted.c
    meet = sa.or_(sa.and_(a.start < b.end, b.start < a.end), sa.and_(a.start == b.start, a.end == b.end))
    # A true span goes by its place from 0, and a predicted one by its place from -1 down.
    pair, order = (
        f.list_value(a.place, -b.place - constant(1)),
        (f.least(a.end, b.end), f.greatest(a.end, b.end), a.place, b.place),
    )
    pairs = sa.select(collect(pair, *order).label("pairs")).where(a.position == b.position, a.code == b.code, meet)
    found = pairs.group_by(a.position, a.code).subquery()
    taken = fold(found.c.pairs, lambda used, more: when(f.list_has_any(used, more), used, f.list_concat(used, more)))
    lists = sa.select(taken.label("taken")).subquery()
    ends = (
        f.unnest(f.list_slice(lists.c.taken, constant(first), f.len(lists.c.taken), constant(2))) for first in (1, 2)
    )
    matches = session.stage(sa.select(*(end.label(name) for end, name in zip(ends, ("true", "given"), strict=True))))
    own = -b.place - constant(1)
    given = sa.select(
        predicted, f.coalesce(matches.c.true, own).label("item"), matches.c.true.is_not(None).label("matched")
    )
    return (
        sa.select(true, a.place.label("item"), a.place.in_(sa.select(matches.c.true)).label("matched")).subquery(),
        given.outerjoin_from(predicted, matches, matches.c.given == own).subquery(),
    )
