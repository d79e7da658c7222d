"""One file read into a table, with its ids checked, and the rows that come of matching it with its truth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, Engine, Table, no_rows
from evalstore.db.catalog import RunSchema
from evalstore.db.session import Row
from evalstore.db.sql import Expr, Relation, constant, f, hashed, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import NUMBER, clean
from evalstore.text.wording import quoted

FILLED, _EMPTY, _HEADER = 0, 1, 2


@dataclass(frozen=True)
class Input:
    """A table, and the fields that a task wants from it. One of the tables must give `truth`."""

    table: Table
    fields: Mapping[str, Expr]
    # The id column, where the task finds it itself.
    identity: Column | None = None
    # A column that may show its rows to be out of order, beside a data frame's index.
    row_numbers: Column | None = None


@dataclass(frozen=True)
class MatchRules:
    unit: str = "example"
    # A row with nothing in it is an example, as when both label sets are empty.
    keep_empty_rows: bool = False
    # An id that the truth lacks is left out with a warning, as trec_eval does with an unjudged query.
    drop_unknown: bool = False
    # So is an example whose truth matches this pattern, as a query with an empty list of judgements has.
    unjudged: str | None = None
    # The truth is one label, to which --map and --ignore-label apply as it stands.
    one_label: bool = False
    # Given the rows matched so far, raises a better error than that the files differ in length.
    explain_lengths: Callable[["Aligned"], None] = lambda aligned: None


@dataclass(frozen=True)
class Aligned:
    """`rows` has `position`, `example_id`, `weight`, `copies`, `slice0`..., `kept0`... and the task's fields.

    `place` is a row's number in the run's file, null where the run lacks it; `truth_place` that in the truth's.
    """

    engine: Engine
    rows: Relation
    run: Table
    truths: Table
    schema: RunSchema
    warnings: list[Note] = field(default_factory=list)
    # Which weights, slices and the like come from the truth's file.
    from_truth: frozenset[str] = frozenset()
    # Whether empty rows were passed over, and whether examples keep their places even so, as those of a test set do.
    gaps: bool = False
    fixed_places: bool = False
    # How many rows there are, once all are known to have a truth, and how many more wait for one.
    size: int = 0
    pending: int = 0
    may_be_empty: bool = False

    def find(self, condition: Expr, rows: Relation | None = None) -> Row | None:
        """The first row that meets a condition."""
        rows = self.rows if rows is None else rows
        return self.engine.first(sa.select(rows).where(condition).order_by(rows.c.place, rows.c.truth_place))

    def at(self, row: Row, side: str = "prediction") -> str:
        return self.truths.at(row.truth_place) if side == "truth" or row.place is None else self.run.at(row.place)


@dataclass(frozen=True)
class Staged:
    table: Table
    rows: Relation
    has_ids: bool
    size: int
    empty: int
    # The number of rows down to the last one that holds anything.
    extent: int
    shuffle: str | None
    index_name: str = "index"

    def filled(self) -> Relation:
        return sa.select(self.rows).where(self.rows.c.state == FILLED).subquery() if self.empty else self.rows


def _state(table: Table) -> Expr:
    """Whether each row is filled, is empty, or repeats the header."""
    texts, names = [column.text for column in table.columns], [column.name for column in table.columns]
    empty = trimmed(f.concat(*texts)).is_(None)
    wordy = len(names) > 1 and not all(NUMBER.fullmatch(clean(name)) for name in names)
    again = sa.and_(*(text == name for text, name in zip(texts, names, strict=True) if name)) if wordy else sa.false()
    return sa.cast(
        sa.case((empty, constant(_EMPTY)), (again, constant(_HEADER)), else_=constant(FILLED)), sa.SmallInteger
    )


def _shuffle(engine: Engine, rows: Relation, *, may_repeat: bool) -> str | None:
    """A digest of an index if that is out of order. A column whose values repeat may be a class's index."""
    index = rows.c.frame_index
    number = sa.try_cast(index, sa.Double)
    order = {"order_by": rows.c.place}
    falls = f.coalesce(number < f.lag(number).over(**order), index < f.lag(index).over(**order))
    steps = (
        sa.select(index, falls.label("falls"), hashed(f.row_number().over(**order), index).label("mark"))
        .where(index.is_not(None))
        .subquery()
    )
    found = engine.one(sa.select(f.bool_or(steps.c.falls), f.sum(steps.c.mark)))
    if not found[0] or (
        not may_repeat and engine.one(sa.select(f.count() > f.count(steps.c.frame_index.distinct())))[0]
    ):
        return None
    return f"{int(found[1]) % 2**64:016x}"


def stage(engine: Engine, given: Input, extra: Mapping[str, Expr], options: IngestOptions, rules: MatchRules) -> Staged:
    table, fields = given.table, {**given.fields, **extra}
    identity = given.identity or (None if table.headless else roles.find(table, roles.ID, options.id))
    if identity is not None:
        fields["example_id"] = trimmed(identity.text)
    elif order := table.index or given.row_numbers:
        fields["frame_index"] = trimmed(order.text)
    if table.sheet:
        fields["state"] = _state(table)
    rows = table.stage(engine, fields)

    state = rows.c.state if table.sheet else constant(FILLED)
    found = engine.one(
        sa.select(
            f.count(rows.c.place).label("size"),
            f.count(when(state == _EMPTY, constant(1))).label("empty"),
            f.max(when(state == FILLED, rows.c.place)).label("last"),
            f.min(when(state == _HEADER, rows.c.place)).label("header"),
        )
    )
    if found.header is not None:
        raise EvalstoreError(
            f"{table.at(found.header)}, repeats the header. Remove that line; "
            "files that belong together can be put in a folder and ingested as one run."
        )
    # A test set that partial runs wait on has no examples yet.
    if found.last is None and not table.stored:
        raise no_rows(table.name)
    empty = 0 if rules.keep_empty_rows and identity is None and table.index is None else found.empty
    shuffle = None
    if identity is None:
        shuffle = (
            _shuffle(engine, rows, may_repeat=table.index is not None) if "frame_index" in fields else table.unordered
        )
    extent = 0 if found.last is None else found.last + 1
    staged = Staged(table, rows, has_ids=bool(identity), size=found.size, empty=empty, extent=extent, shuffle=shuffle)
    if given.row_numbers and not table.index:
        staged = replace(staged, index_name=given.row_numbers.name)
    if identity is not None:
        _check_ids(engine, table, staged.filled())
    return staged


def _check_ids(engine: Engine, table: Table, rows: Relation) -> None:
    identity = rows.c.example_id
    if (place := engine.one(sa.select(f.min(rows.c.place)).where(identity.is_(None)))[0]) is not None:
        raise EvalstoreError(f"{table.at(place)}, has an empty id. Give every row one, or remove the id column.")
    keys = [identity, *([rows.c.repeat] if "repeat" in rows.c else [])]
    if engine.may_repeat(f.concat_ws(" ", *keys) if len(keys) > 1 else identity):
        first, last = f.min(rows.c.place).label("first"), f.max(rows.c.place).label("last")
        repeats = sa.select(identity, first, last).group_by(*keys).having(f.count() > constant(1))
        if found := engine.first(repeats.order_by(last)):
            raise EvalstoreError(
                f"{table.at(found.last)}, repeats the id {quoted(found.example_id)} of {table.locate(found.first)}. "
                f"Each example may occur once: remove the repeat, or name another id column with {flag('--id')}. For "
                f"several answers to each example, name the column that tells them apart with {flag('--repeat')}."
            )
