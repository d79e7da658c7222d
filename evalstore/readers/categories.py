"""Labels and slices of a large file, staged as small numbers in place of text.

A column of DuckDB's ENUM type compares, sorts and converts as its text does, so later queries needn't know. It takes a
fraction of the memory, and is grouped and joined several times as fast. Only its hash differs from the text's.
"""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr, Relation, constant, f

# The smallest input that is worth the extra queries, and how many of its first rows the categories are taken from.
LARGE_BYTES = 2**25
SAMPLE_ROWS = 50_000


def _labelled(fields: Mapping[str, Expr]) -> sa.Select[*tuple[object, ...]]:
    return sa.select(*(value.label(name) for name, value in fields.items()))


def _category_type(session: Session, sample: Expr) -> Expr | None:
    """None where some value occurs just once, since the rest of the file then very likely holds others."""
    counts = sa.select(f.count().label("n")).where(sample.is_not(None)).group_by(sample).subquery()
    if session.one(sa.select(f.min(counts.c.n)))[0] == 1:
        return None
    values = sa.union(sa.select(sample.label("value")).where(sample.is_not(None)), sa.select(sa.literal("")))
    return session.enum_of(values.order_by(constant(1)))


def stage_with_categories(session: Session, fields: Mapping[str, Expr], names: Sequence[str]) -> Relation | None:
    """As `Table.stage`, with the fields `names` as categories. None where the fields have to be staged as text."""
    # An input of unknown size may be a stream, which can be read only once.
    if not (names and LARGE_BYTES <= session.expected_bytes < float("inf")):
        return None
    try:
        sample = session.stage(_labelled({name: fields[name] for name in names}).limit(SAMPLE_ROWS))
        types = {name: _category_type(session, sample.c[name]) for name in names}
        encoded = {name: f.cast_to_type(fields[name], kind) for name, kind in types.items() if kind is not None}
        return session.stage_numbered(_labelled({**fields, **encoded})) if encoded else None
    except QueryError:
        # The read stops at the first value that the sample lacked. If the file is at fault, the plain read says how.
        return None
