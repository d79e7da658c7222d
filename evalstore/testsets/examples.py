"""A test set's examples at one version, put together from the values that each version changed."""

import copy
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, integers, when
from evalstore.metrics.registry import Capability
from evalstore.tasks import TASKS
from evalstore.testsets.majority import majority
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.spelling import sort_key

# The field of a ruling. Asked of `values_of`, it also gives the raters' majority where nobody has ruled.
TRUTH = "truth"
# No stored field, but what `values_of` calls the judges' majority.
JUDGED = "judged"


# How examples were chosen for labelling. Each field that starts so puts them in groups, each of them sampled evenly.
DRAWN = "drawn:"
# For an example that `sample` chose, a mark of that draw.
PICKED = "drawn:picked"


def rater_field(name: str) -> str:
    return f"rater:{name}"


def judge_field(name: str) -> str:
    return f"judge:{name}"


def label_fields(settings: Settings) -> list[str]:
    return [TRUTH, *map(rater_field, settings.raters), *map(judge_field, settings.judges)]


def column_field(name: str) -> str:
    """What a user's column is stored under, apart from the task's own fields."""
    return f"column:{name}"


def ids_of(test_set: StoredTestSet) -> Relation:
    ids = tables.truth_ids
    return sa.select(ids.c.number, ids.c.example_id).where(ids.c.test_set == test_set.name).subquery()


def rank(test_set: StoredTestSet) -> Expr:
    """Of the rows of `truth_values` for one example and field, the highest holds. Null for one that changed nothing."""
    values = tables.truth_values.c
    place = f.list_extract(integers(test_set.precedence), values.version)
    return sa.cast(values.depth, sa.BigInteger) * constant(len(test_set.precedence)) + place  # type: ignore[no-any-return]


def stored_values(test_set: StoredTestSet, fields: Sequence[str], numbers: Select | None = None) -> Select:
    """The `value` in force for each `number` and stored `field`."""
    values = tables.truth_values.c
    value = f.arg_max_null(values.value, rank(test_set))
    if test_set.uncorrected:
        value = when(values.field == TRUTH, when(value.is_not(None), f.arg_min(values.value, rank(test_set))), value)
    query = sa.select(values.number, values.field, value.label("value")).where(
        values.test_set == test_set.name,
        values.version <= constant(test_set.version),
        values.field.in_(fields),
        values.depth.is_not(None),
    )
    return (query if numbers is None else query.where(values.number.in_(numbers))).group_by(values.number, values.field)


def majority_of(test_set: StoredTestSet, fields: Sequence[str], numbers: Select | None = None) -> Relation:
    """As `majority`, among the raters or judges with these fields."""
    labels = stored_values(test_set, fields, numbers).subquery()
    of_label_sets = Capability.LABEL_SETS in TASKS[test_set.task].capabilities
    return majority(labels, ids_of(test_set), of_label_sets=of_label_sets).subquery()


def values_of(test_set: StoredTestSet, fields: Sequence[str], numbers: Select | None = None) -> Select:
    """The `value` in force for each `number` and `field`. A ruling beats the raters, and a null one retires."""
    settings, alone = test_set.settings, test_set.rater
    voters = {TRUTH: list(map(rater_field, settings.raters)), JUDGED: list(map(judge_field, settings.judges))}
    if alone is not None:
        voters = {JUDGED: [judge_field(alone)]} if alone in settings.judges else {TRUTH: [rater_field(alone)]}
    if not any(voters.values()):
        return stored_values(test_set, fields, numbers)
    rulings = stored_values(test_set, [TRUTH], numbers).subquery()
    retired = sa.select(rulings).where(rulings.c.value.is_(None)).subquery()
    parts = [stored_values(test_set, [name for name in fields if name != TRUTH], numbers)]
    parts += [sa.select(rulings if alone is None else retired)] if TRUTH in fields else []
    for name in filter(voters.get, fields):
        votes, settled = majority_of(test_set, voters[name], numbers), retired if alone or name == JUDGED else rulings
        is_open = ~sa.exists().where(settled.c.number == votes.c.number)
        parts.append(sa.select(votes.c.number, sa.literal(name), votes.c.value).where(is_open))
    return sa.select(sa.union_all(*parts).subquery())


def examples_of(test_set: StoredTestSet, numbers: Select | None = None) -> Relation:
    """Each labelled example's `number`, with people's label as `truth`, and that or else a judge's as `label`."""
    values = values_of(test_set, [TRUTH, JUDGED], numbers).subquery()
    truth, judged = (f.any_value(values.c.value).filter(values.c.field == name) for name in (TRUTH, JUDGED))
    query = sa.select(values.c.number, truth.label("truth"), f.coalesce(truth, judged).label("label"))
    return query.where(values.c.value.is_not(None)).group_by(values.c.number).subquery()


def values_by_id(test_set: StoredTestSet, fields: Sequence[str]) -> Relation:
    """As `values_of`, with each `example_id`."""
    ids, values = ids_of(test_set), values_of(test_set, fields).subquery()
    return sa.select(ids.c.example_id, values).join_from(ids, values, ids.c.number == values.c.number).subquery()


def labels_among(session: Session, task: str, truths: Select) -> list[str]:
    """The labels in one column of stored truths. Only single labels and label sets have any that a run must know."""
    (truth,) = truths.subquery().c
    if Capability.LABEL_SETS in TASKS[task].capabilities:
        (truth,) = sa.select(f.unnest(lists.stored(truth)).label("label")).subquery().c
    elif not TASKS[task].has_confusion:
        return []
    found = session.rows(sa.select(truth).where(truth.is_not(None)).distinct())
    return sorted((label for (label,) in found), key=sort_key)


def _labels_in_force(session: Session, test_set: StoredTestSet) -> list[str]:
    """One example that still has a label is enough to show it, so most examples are never worked out."""
    stored, task = tables.truth_values.c, test_set.task
    own = [stored.test_set == test_set.name, stored.version <= constant(test_set.version), stored.depth.is_not(None)]
    own.append(stored.field.in_(label_fields(test_set.settings)))
    last = session.stage(
        sa.select(stored.value, f.max(stored.number).label("number")).where(*own).group_by(stored.value)
    )

    def among(numbers: Select) -> list[str]:
        return labels_among(session, task, sa.select(examples_of(test_set, numbers.correlate(None)).c.label))

    found = among(sa.select(last.c.number))
    if not (doubtful := sorted(set(labels_among(session, task, sa.select(last.c.value))) - set(found))):
        return found
    is_set = Capability.LABEL_SETS in TASKS[task].capabilities
    holds = (
        f.list_has_any(lists.stored(stored.value), f.list_value(*doubtful)) if is_set else stored.value.in_(doubtful)
    )
    return sorted({*found, *among(sa.select(stored.number).where(*own, holds))}, key=sort_key)


def labels_of(session: Session, test_set: StoredTestSet) -> list[str]:
    """The labels in force. Its settings also have those that were corrected away, such as a misspelling."""
    return session.once(
        ("labels", test_set.name, test_set.version, test_set.rater),
        lambda: _labels_in_force(session, test_set) if test_set.version else [],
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
        self._fields += [JUDGED] if settings.judges else []
        self._fields += [*test_set.groupings, *[PICKED] * bool(test_set.groupings)]
        # The judges whose labels stand in for the truth.
        self.judge: str | None = None
        if not test_set.version and numbers is None:  # There may be no store yet, and there is nothing to read in it.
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
            labels_among(session, test_set.task, sa.select(self.any_label))
            if numbers is None
            else labels_of(session, test_set)
        )

    def field(self, name: str) -> Expr:
        name = JUDGED if self.judge and name == TRUTH else name
        if name not in self._fields:
            return sa.cast(sa.null(), sa.String)
        return self.rows.c[f"field{self._fields.index(name)}"]

    @property
    def any_label(self) -> Expr:
        """People's label, or else the judges'."""
        truth = self.field(TRUTH)
        return f.coalesce(truth, self.field(JUDGED)) if JUDGED in self._fields else truth

    def known_of_all(self) -> dict[str, Expr]:
        """What an estimate can go by, beside a run's own answers."""
        columns = {"judged": self.field(JUDGED)} if JUDGED in self._fields and not self.judge else {}
        if groups := [f.coalesce(self.field(name), "") for name in self.test_set.groupings]:
            columns |= {"drawn": f.concat_ws("/", *groups), "picked": self.field(PICKED)}
        return columns

    def by_judges(self) -> "TruthRows":
        rows = copy.copy(self)
        rows.judge = self.test_set.rater or ", ".join(sorted(self.test_set.settings.judges))
        return rows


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
