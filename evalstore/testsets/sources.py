"""What each source of labels has said, so that one that only repeats itself overrides nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, integers, when
from evalstore.testsets.examples import TRUTH, column_field, ids_of, label_fields, rank
from evalstore.testsets.truth_file import TruthFile
from evalstore.testsets.versions import StoredTestSet, rows_of

# The depth of a value that replaces none.
FIRST = -1
# A copy of some labels has this share of them.
NEARLY_ALL = 0.9
# Fewer labels than this are as likely to be given again on purpose as to be a copy of an earlier delivery.
_DELIVERY = 10


def _plain(field: Expr, value: Expr) -> Expr:
    """In a column, 1.0 for 1 or TRUE for true is how another program wrote it, and would split its slice in two."""
    whole = f.regexp_replace(value, r"^(-?\d+)\.0+$", r"\1")
    plain = when(value.in_(["True", "TRUE", "False", "FALSE"]), f.lower(value), whole)
    return when(field.startswith(column_field("")), plain, value)


def _beside_the_stored(session: Session, file: TruthFile, test_set: StoredTestSet) -> Relation:
    """The file's values, each with how it stands to the stored values of its example and field."""
    ids, stored, rows = ids_of(test_set), tables.truth_values.c, file.stated().subquery()
    given = session.stage(sa.select(rows, ids.c.number).join_from(rows, ids, ids.c.example_id == rows.c.example_id))
    is_same = _plain(stored.field, stored.value).is_not_distinct_from(_plain(given.c.field, given.c.value))
    time = f.coalesce(f.list_extract(integers(test_set.precedence), stored.version), constant(test_set.version))
    is_own = file.is_own(stored.source)
    known = (
        sa.select(
            given.c.number,
            given.c.field,
            f.max(stored.depth).label("depth"),
            f.arg_max(is_same, rank(test_set)).label("is_in_force"),
            f.arg_max(stored.value.is_(None), rank(test_set)).label("is_cleared"),
            f.arg_max(is_own | (stored.depth == 0), rank(test_set)).label("is_own"),
            f.arg_max(is_same, time).filter(is_own).label("is_said_again"),
            f.bool_or(is_same).label("was_given"),
        )
        .join_from(given, tables.truth_values, sa.and_(stored.number == given.c.number, stored.field == given.c.field))
        .where(stored.test_set == test_set.name)
        .group_by(given.c.number, given.c.field)
        .subquery()
    )
    same = sa.and_(known.c.number == given.c.number, known.c.field == given.c.field)
    return session.stage(sa.select(given, *list(known.c)[2:]).select_from(given.outerjoin(known, same)))


def _is_copy(session: Session, given: Relation, test_set: StoredTestSet, fields: Sequence[str]) -> bool:
    """Whether the file has nearly all the labels that some version had, or that some version added.

    `fields` are those that its labels go to.
    """
    stored = tables.truth_values.c
    rulings = (stored.test_set == test_set.name, stored.field.in_(fields), stored.depth.is_not(None))
    is_same = stored.value.is_not_distinct_from(given.c.value)
    in_force = f.arg_max(is_same, rank(test_set)).over(
        partition_by=[stored.number, stored.field], order_by=stored.version
    )
    states = (
        sa.select(
            stored.number,
            stored.field,
            stored.version,
            sa.cast(in_force, sa.Integer).label("matches"),
            sa.and_(is_same, stored.depth <= 0).label("was_added"),
        )
        .join_from(tables.truth_values, given, sa.and_(given.c.number == stored.number, given.c.field == stored.field))
        .where(*rulings)
        .subquery()
    )
    before = f.lag(states.c.matches, constant(1), constant(0)).over(
        partition_by=[states.c.number, states.c.field], order_by=states.c.version
    )
    steps = sa.select(states.c.version, (states.c.matches - before).label("gain"), states.c.was_added).subquery()
    found = session.rows(
        sa.select(steps.c.version, f.sum(steps.c.gain), f.count().filter(steps.c.was_added)).group_by(steps.c.version)
    )
    gains, repeated = (Counter({row[0]: row[column] for row in found}) for column in (1, 2))
    additions = sa.select(stored.version, f.count()).where(*rulings, stored.depth <= 0).group_by(stored.version)
    added = Counter(dict(map(tuple, session.rows(additions))))
    if any(size >= _DELIVERY and repeated[version] >= NEARLY_ALL * size for version, size in added.items()):
        return True
    matches = size = 0
    for version in rows_of(session, test_set.name):
        matches, size = matches + gains[version.version], size + added[version.version]
        if matches and matches >= NEARLY_ALL * (min(size, version.examples) if fields == [TRUTH] else size):
            return True
    return False


@dataclass(frozen=True)
class Statements:
    """A file's values, by what becomes of them. Each has `place`, `example_id`, `field`, `value`, `source`, `depth`."""

    changes: Select
    # Those that change nothing, and that their source is not yet known to have said.
    to_remember: Select
    # Those that repeat what their source said before, where that has since been corrected.
    outdated: Select


def weigh(session: Session, file: TruthFile, test_set: StoredTestSet, *, overwrite: bool, revive: bool) -> Statements:
    """Where the store doesn't know what a source said, but it is a copy, it is taken to have said any earlier value.

    With `revive`, a retired example comes back even if its label is nothing new. In a batch, only if this
    file had retired it.
    """
    given = _beside_the_stored(session, file, test_set)
    row, source = given.c, sa.cast(sa.literal(file.source), sa.String).label("source")
    is_unheard = sa.and_(row.depth.is_not(None), row.is_said_again.is_(None))
    fields = [TRUTH] if file.label_field is None else label_fields(file.settings)[1:]
    # A review file says nothing of the examples that nobody edited, so it can't be told from a copy of one.
    is_copy = file.original is not None
    is_copy |= bool(session.first(sa.select(row.number).where(is_unheard))) and _is_copy(
        session, given, test_set, fields
    )
    differs = ~f.coalesce(row.is_in_force, row.value.is_(None))
    is_repeat = f.coalesce(row.is_said_again, row.was_given if is_copy else sa.false(), sa.false())
    if file.label_field is not None:  # A rater's sheet may add columns, but it corrects none.
        is_repeat |= row.field.not_in(fields)
    revives = (
        sa.and_(row.field.in_(fields), row.is_cleared, row.is_own if file.is_followed else sa.true())
        if revive
        else sa.false()
    )
    applies = sa.and_(differs, sa.true() if overwrite else sa.or_(~is_repeat, row.depth.is_(None), revives))
    # A copy needs no record of the values that nobody has corrected, since it will be known for a copy again.
    is_known = f.coalesce(row.is_said_again, sa.and_(row.depth <= 0, ~differs) if is_copy else sa.false(), sa.false())
    depth = when(row.depth.is_(None), constant(FIRST), f.greatest(row.depth, constant(0)) + constant(1))
    values = sa.select(row.place, row.example_id, row.field, row.value, source)
    idle = values.add_columns(sa.cast(sa.null(), sa.Integer).label("depth")).where(~applies)
    return Statements(
        changes=values.add_columns(depth.label("depth")).where(applies),
        to_remember=idle.where(~is_known if file.source else sa.false()),
        outdated=idle.where(differs),
    )


def remember(session: Session, test_set: StoredTestSet, values: Relation) -> None:
    """Record what sources said in `values`, in the place of earlier records that no version has taken up yet."""
    stored, ids = tables.truth_values.c, ids_of(test_set)
    columns = (values.c[name] for name in ("field", "value", "source", "depth"))
    query = sa.select(sa.literal(test_set.name).label("test_set"), ids.c.number, *columns)
    said = session.stage(query.join_from(values, ids, ids.c.example_id == values.c.example_id))
    is_replaced = sa.exists().where(*(said.c[name] == stored[name] for name in ("number", "field", "source")))
    session.run(
        sa.delete(tables.truth_values).where(stored.test_set == test_set.name, stored.version.is_(None), is_replaced)
    )
    session.insert(tables.truth_values, sa.select(said))


def take_up_records(session: Session, test_set: StoredTestSet) -> None:
    """Put the records that have no version in the newest, with which they travel to other stores."""
    table, made = tables.truth_values, tables.truth_values.alias()
    waiting = (table.c.test_set == test_set.name, table.c.version.is_(None))
    same = (made.c[name] == table.c[name] for name in ("test_set", "number", "field", "source"))
    if session.first(sa.select(table).where(*waiting)):
        session.run(sa.delete(table).where(*waiting, sa.exists().where(made.c.version == test_set.version, *same)))
        session.run(sa.update(table).where(*waiting).values(version=test_set.version))
