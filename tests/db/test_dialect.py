from datetime import datetime

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstore.db.session import QueryError, open_session
from evalstore.db.sql import f

HARD_TEXT = st.lists(
    st.sampled_from(["'", "\\", "%", "%(x)s", "$1", "?", "--", "/*", "\0", "\xa0", "$$", '"', "é"])
).map("".join)


@settings(max_examples=100)
@given(
    HARD_TEXT
    | st.floats(allow_nan=False)
    | st.integers(-(2**63), 2**63)
    | st.datetimes(datetime(1, 1, 2))
    | st.binary()
)
def test_a_value_comes_back_as_it_went_in(value):
    with open_session() as session:
        staged = session.stage(
            sa.select(sa.literal(value, sa.types.NullType()).label("a % b"), sa.literal("\xa0").label("z"))
        )
        assert tuple(session.one(sa.select(staged))) == (value, "\xa0")


def test_floats_are_doubles_and_a_negative_number_starts_no_comment():
    with open_session() as session:
        assert tuple(session.one(sa.select(f.typeof(0.5), f.typeof(np.float32(1)), -sa.literal(-3)))) == (
            "DOUBLE",
            "DOUBLE",
            3,
        )


def test_a_query_that_was_compiled_for_one_table_reads_the_one_that_it_is_given():
    with open_session() as session:
        staged = [session.upload([(1, number)], key="INTEGER", x="INTEGER") for number in range(4)]
        for a, b in ((0, 1), (1, 0), (2, 3), (3, 3)):
            left, right = staged[a], staged[b].alias()
            assert tuple(session.one(sa.select(left.c.x, right.c.x).where(left.c.key == right.c.key))) == (a, b)
        for table in staged[:2]:
            session.run(sa.update(table).values(x=table.c.x + 10))
        for table in staged[1:3]:
            session.run(sa.delete(table).where(table.c.key == 1))
        assert [session.rows(sa.select(table.c.x)) for table in staged] == [[(10,)], [], [], [(3,)]]


def test_nothing_of_one_session_reaches_the_next():
    with open_session() as session:
        staged = session.upload([(1,)], x="INTEGER")
        session.run("ATTACH ':memory:' AS forgotten")
    for statement in (f"FROM {staged.name}", "USE forgotten"):
        with open_session() as session, pytest.raises(QueryError):
            session.run(statement)
