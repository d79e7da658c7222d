"""A test set's examples at one version, put together from the values that each version changed."""

from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, integers
from evalstore.metrics.registry import Capability
from evalstore.tasks import TASKS
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.spelling import sort_key

TRUTH = "truth"
# The column that makes a file a review file. It holds each truth as it was written, which shows what was edited.
ORIGINAL = "evalstore_original_truth"


def column_field(name: str) -> str:
    """What a user's column is stored under, apart from the task's own fields."""
    return f"column:{name}"


def ids_of(test_set: StoredTestSet) -> Relation:
    ids = tables.truth_ids
    return sa.select(ids.c.number, ids.c.example_id).where(ids.c.test_set == test_set.name).subquery()


def values_of(test_set: StoredTestSet, fields: Sequence[str], numbers: Select | None = None) -> Select:
    """The `value` in force for each `number` and `field`: that of the latest change."""
    values = tables.truth_values.c
    latest = f.arg_max_null(values.value, f.list_extract(integers(test_set.precedence), values.version))
    query = sa.select(values.number, values.field, latest.label("value")).where(
        values.test_set == test_set.name, values.version <= constant(test_set.version), values.field.in_(fields)
    )
    return (query if numbers is None else query.where(values.number.in_(numbers))).group_by(values.number, values.field)


def values_by_id(test_set: StoredTestSet, fields: Sequence[str]) -> Relation:
    """As `values_of`, with each `example_id`."""
    ids, values = ids_of(test_set), values_of(test_set, fields).subquery()
    return sa.select(ids.c.example_id, values).join_from(ids, values, ids.c.number == values.c.number).subquery()


def labels_among(session: Session, task: str, truths: Select) -> list[str]:
    """The labels in one column of stored truths. Only single labels and label sets have any that a run must know."""
    (truth,) = truths.subquery().c
    if Capability.LABEL_SETS in TASKS[task].capabilities:
        (truth,) = sa.select(f.unnest(f.from_json(truth, '["VARCHAR"]')).label("label")).subquery().c
    elif not TASKS[task].has_confusion:
        return []
    found = session.rows(sa.select(truth).where(truth.is_not(None)).distinct())
    return sorted((label for (label,) in found), key=sort_key)


def labels_of(session: Session, test_set: StoredTestSet) -> list[str]:
    """The labels in force. Its settings also have those that were corrected away, such as a misspelling."""
    truths = values_of(test_set, [TRUTH]).subquery()
    return session.once(
        ("labels", test_set.name, test_set.version),
        lambda: labels_among(session, test_set.task, sa.select(truths.c.value)) if test_set.version else [],
    )


class TruthRows:
    """A row for each id that a test set knows, or for the `numbers` among them, in a temporary table.

    `truth` is null where an example has none yet, and where it is `retired`.
    """

    def __init__(
        self, session: Session, test_set: StoredTestSet, *, text: bool = True, numbers: Select | None = None
    ) -> None:
        """Without `text`, the columns that are only kept to be shown are null."""
        settings = test_set.settings
        columns = settings.columns if text else [*settings.required, *settings.slice]
        self.test_set, self.labels = test_set, list[str]()
        self._fields = list(dict.fromkeys([TRUTH, *settings.details, *map(column_field, columns)]))
        if not test_set.version:  # There may be no store yet, and there is nothing to read in it.
            types = {"number": "BIGINT", "example_id": "VARCHAR", "retired": "BOOLEAN"}
            self.rows = session.upload([], **types, **{f"field{n}": "VARCHAR" for n in range(len(self._fields))})
            return
        values, ids = values_of(test_set, self._fields, numbers).subquery(), ids_of(test_set)
        wide = (
            sa.select(
                values.c.number,
                f.bool_or(sa.and_(values.c.field == TRUTH, values.c.value.is_(None))).label("retired"),
                *(
                    f.any_value(values.c.value).filter(values.c.field == field).label(f"field{index}")
                    for index, field in enumerate(self._fields)
                ),
            )
            .group_by(values.c.number)
            .subquery()
        )
        query = sa.select(ids, f.coalesce(wide.c.retired, sa.false()).label("retired"), *list(wide.c)[2:])
        query = query.select_from(ids.outerjoin(wide, wide.c.number == ids.c.number))
        query = query if numbers is None else query.where(ids.c.number.in_(numbers))
        self.rows = session.stage(query.order_by(ids.c.number))
        self.labels = (
            labels_among(session, test_set.task, sa.select(self.field(TRUTH)))
            if numbers is None
            else labels_of(session, test_set)
        )

    def field(self, name: str) -> Expr:
        if name not in self._fields:
            return sa.cast(sa.null(), sa.String)
        return self.rows.c[f"field{self._fields.index(name)}"]


def register_ids(session: Session, test_set: StoredTestSet, rows: Relation) -> None:
    """Give a number to each `example_id` that has none, in the order of `place`. Without ids, a row's is its place."""
    ids = ids_of(test_set)
    new = (
        sa.select(rows.c.example_id, f.min(rows.c.place).label("place"))
        .where(~sa.exists().where(ids.c.example_id == rows.c.example_id))
        .group_by(rows.c.example_id)
        .subquery()
    )
    number = sa.cast(new.c.example_id, sa.BigInteger) - constant(1)
    if test_set.has_ids:
        number = f.row_number().over(order_by=[new.c.place, new.c.example_id]) + constant(session.count(ids) - 1)
    query = sa.select(sa.literal(test_set.name).label("test_set"), number.label("number"), new.c.example_id)
    session.insert(tables.truth_ids, query.order_by("number"))
