"""How well raters agree with each other, and judges with people."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.db.session import Session
from evalstore.db.sql import Relation, collect, constant, divide, each, f, raw
from evalstore.interface.results import Record, Rows
from evalstore.metrics.registry import Capability
from evalstore.tasks import TASKS
from evalstore.testsets.examples import (
    TRUTH,
    TruthRows,
    column_field,
    examples_of,
    ids_of,
    judge_field,
    majority_of,
    rater_field,
    stored_values,
)
from evalstore.testsets.predictions import parse_labels
from evalstore.testsets.results import Agreement, ClassAgreement, Dispute, RaterPair
from evalstore.testsets.review import review_columns
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.spelling import sort_key

# Pairs are made of the raters with the most labels, since a crowd has millions of them.
_MOST_PAIRED = 50
_DISPUTES_LISTED = 100
PEOPLE = "people"


def _labels_by(session: Session, test_set: StoredTestSet, fields: Sequence[str]) -> Relation:
    """The `number`, `field` and `value` of each label of an example that is not retired.

    It counts `n` times. The field TRUTH gives people's labels.
    """
    examples, given = examples_of(test_set), stored_values(test_set, [it for it in fields if it != TRUTH]).subquery()
    parts = [sa.select(given).where(given.c.value.is_not(None), given.c.number.in_(sa.select(examples.c.number)))]
    if TRUTH in fields:
        parts.append(
            sa.select(examples.c.number, sa.literal(TRUTH), examples.c.truth).where(examples.c.truth.is_not(None))
        )
    labels, copies = (
        sa.union_all(*parts).subquery(),
        stored_values(test_set, [column_field(test_set.settings.count or "")]).subquery(),
    )
    query = sa.select(
        labels, f.coalesce(sa.cast(sa.cast(copies.c.value, sa.Double), sa.BigInteger), constant(1)).label("n")
    )
    return session.stage_numbered(query.select_from(labels.outerjoin(copies, copies.c.number == labels.c.number)))


def _items_in(session: Session, test_set: StoredTestSet, labels: Relation) -> Relation:
    """What each of `labels` marks: an `item` of a class `label`, with its `number` and `field`."""
    task, keys = TASKS[test_set.task], (labels.c.number, labels.c.field, labels.c.n)
    if not task.has_confusion and Capability.LABEL_SETS not in task.capabilities:
        items = task.true_items(parse_labels(session, TruthRows(session, test_set, text=False), labels).rows)
        if items is not None:
            found = items.subquery()
            return session.stage(
                sa.select(*keys, found.c.label, found.c.item).where(found.c.position == labels.c.place)
            )
    label = f.unnest(lists.stored(labels.c.value)) if Capability.LABEL_SETS in task.capabilities else labels.c.value
    return session.stage(sa.select(*keys, label.label("label"), sa.literal("").label("item")))


class _Marks(NamedTuple):
    """How many items each of two raters marked, and how many of them both did."""

    first: int
    second: int
    both: int

    @property
    def f1(self) -> float | None:
        return 2 * self.both / (self.first + self.second) if self.first + self.second else None

    def kappa(self, questions: int) -> float | None:
        """Cohen's, of so many answers of yes or no."""
        by_chance = self.first * (questions - self.second) + self.second * (questions - self.first)
        return 1 - questions * (self.first + self.second - 2 * self.both) / by_chance if by_chance else None


def _classes_in(session: Session, test_set: StoredTestSet, items: Relation) -> int:
    return len({*test_set.settings.classes, *(row.label for row in session.rows(sa.select(items.c.label).distinct()))})


def _pair(
    test_set: StoredTestSet, names: tuple[str, str], size: int, marks: Mapping[str, _Marks], classes: int
) -> RaterPair:
    task, pooled = TASKS[test_set.task], _Marks(*(sum(it[side] for it in marks.values()) for side in range(3)))
    has_kappa, kappa = Capability.NEGATIVES in task.capabilities, None
    if task.has_confusion:
        chance = sum(it.first * it.second for it in marks.values())
        kappa = (size * pooled.both - chance) / (size**2 - chance) if chance < size**2 else None
    elif has_kappa:
        kappa = pooled.kappa(size * classes)
    rows = (
        ClassAgreement(label, marks[label].kappa(size) if has_kappa else None, marks[label].f1, *marks[label])
        for label in sorted(marks, key=sort_key)
    )
    return RaterPair(names, size, kappa, pooled.f1, Rows(rows))


def _pairs(session: Session, test_set: StoredTestSet, names: Mapping[str, str]) -> list[RaterPair]:
    """Each two of the fields `names`, in that order, on the examples that both labelled."""
    labels = _labels_by(session, test_set, list(names))
    items, other = _items_in(session, test_set, labels), labels.alias()
    twin, fields = items.alias(), (labels.c.field, other.c.field)
    shared = sa.select(*fields, f.sum(labels.c.n)).where(labels.c.number == other.c.number).group_by(*fields)
    sizes = {(first, second): size for first, second, size in session.rows(shared)}
    same = sa.and_(
        twin.c.field == other.c.field, *(twin.c[name] == items.c[name] for name in ("number", "label", "item"))
    )
    keys = (items.c.field, other.c.field, items.c.label)
    counts = sa.select(*keys, f.sum(items.c.n), f.coalesce(f.sum(twin.c.n), constant(0))).group_by(*keys)
    counts = counts.select_from(items.join(other, other.c.number == items.c.number).outerjoin(twin, same))
    marked = defaultdict[tuple[str, str], dict[str, tuple[int, int]]](dict)
    for first, second, label, count, both in session.rows(counts):
        marked[first, second][label] = count, both
    classes, pairs = _classes_in(session, test_set, items), []
    for first, second in filter(sizes.get, itertools.combinations(names, 2)):
        ours, theirs = marked[first, second], marked[second, first]
        marks = {
            label: _Marks(ours.get(label, (0, 0))[0], *theirs.get(label, (0, 0)))
            for label in ours.keys() | theirs.keys()
        }
        pairs.append(_pair(test_set, (names[first], names[second]), sizes[first, second], marks, classes))
    return pairs


def _alpha(session: Session, test_set: StoredTestSet, labels: Relation) -> tuple[float | None, int]:
    """Krippendorff's nominal alpha, and how many examples have the two labels that it needs.

    For label sets, each label of each example is a question of yes or no. Any other answer counts as a whole.
    """
    raters = f.count().label("raters")
    units = session.stage(
        sa.select(labels.c.number, labels.c.n, raters).group_by(labels.c.number, labels.c.n).having(raters > 1)
    )
    examples, answers = session.one(
        sa.select(f.coalesce(f.sum(units.c.n), constant(0)), f.sum(units.c.raters * units.c.n))
    )
    are_sets = Capability.LABEL_SETS in TASKS[test_set.task].capabilities
    given = (
        _items_in(session, test_set, labels)
        if are_sets
        else sa.select(labels.c.number, labels.c.value.label("label")).subquery()
    )
    keys = (units.c.number, units.c.n, units.c.raters, given.c.label)
    votes = (
        sa.select(*keys, f.count().label("votes")).where(given.c.number == units.c.number).group_by(*keys).subquery()
    )
    against = divide(votes.c.votes * (votes.c.raters - votes.c.votes), votes.c.raters - constant(1))
    by_label = session.rows(
        sa.select(f.sum(against * votes.c.n), f.sum(votes.c.votes * votes.c.n)).group_by(votes.c.label)
    )
    observed, totals = math.fsum(row[0] for row in by_label), [int(row[1]) for row in by_label]
    if are_sets:
        answers, totals = (answers or 0) * _classes_in(session, test_set, given), [sum(totals)]
    expected = sum(total * (answers - total) for total in totals)
    return (1 - observed * (answers - 1) / expected if expected else None), examples


def _disputes(session: Session, test_set: StoredTestSet, labels: Relation) -> Relation:
    """The examples whose raters tie, and that nobody has ruled on, with the lists `raters` and `labels`."""
    votes, ids = majority_of(test_set, list(map(rater_field, test_set.settings.raters))), ids_of(test_set)
    rulings, keys = stored_values(test_set, [TRUTH]).subquery(), (votes.c.number, ids.c.example_id, votes.c.value)
    rater = f.substr(labels.c.field, constant(len(rater_field("")) + 1))
    query = sa.select(*keys, collect(rater, rater).label("raters"), collect(labels.c.value, rater).label("labels"))
    query = query.where(votes.c.is_tie, ids.c.number == votes.c.number, labels.c.number == votes.c.number)
    return session.stage(query.where(votes.c.number.not_in(sa.select(rulings.c.number))).group_by(*keys))


def disputed_ids(session: Session, test_set: StoredTestSet, limit: int) -> list[str]:
    labels = _labels_by(session, test_set, list(map(rater_field, test_set.settings.raters)))
    disputes = _disputes(session, test_set, labels)
    return [row.example_id for row in session.rows(sa.select(disputes).order_by(disputes.c.number).limit(limit))]


def _write_disputes(session: Session, test_set: StoredTestSet, disputes: Relation, path: Path) -> None:
    """The truth is left empty, so that a ruling which agrees with the drawn lot is still an edit."""
    examples, settings = TruthRows(session, test_set, numbers=sa.select(disputes.c.number)), test_set.settings
    said = each(disputes.c.raters, lambda rater, index: f.concat(rater, ": ", f.list_extract(disputes.c.labels, index)))
    file = review_columns(
        settings,
        disputes.c.example_id,
        sa.cast(sa.null(), sa.String),
        advice={"raters_said": f.array_to_string(said, raw("'; '"))},
        numbers={},
        details={name.removeprefix("true_"): examples.field(name) for name in settings.details},
        kept={name: examples.field(column_field(name)) for name in settings.columns},
    )
    query = sa.select(*(value.label(name) for name, value in file.numbered().items()))
    query = query.join_from(disputes, examples.rows, examples.rows.c.number == disputes.c.number)
    file.write(session, query.order_by(disputes.c.number), path)


def raters_by_labels(session: Session, test_set: StoredTestSet) -> list[str]:
    """Those who have a label in force, the one with most first."""
    labels = stored_values(test_set, list(map(rater_field, test_set.settings.raters))).subquery()
    query = sa.select(labels.c.field).where(labels.c.value.is_not(None)).group_by(labels.c.field)
    return [
        row.field.removeprefix(rater_field(""))
        for row in session.rows(query.order_by(f.count().desc(), labels.c.field))
    ]


def agreement_of(session: Session, test_set: StoredTestSet, review_file: Path | None = None) -> Agreement | None:
    """None where it has neither raters nor judges."""
    settings = test_set.settings
    if not (settings.raters or settings.judges):
        return None
    labels = _labels_by(session, test_set, list(map(rater_field, settings.raters)))
    (alpha, examples), disputes = _alpha(session, test_set, labels), _disputes(session, test_set, labels)
    if review_file is not None:
        _write_disputes(session, test_set, disputes, review_file)
    listed = session.rows(sa.select(disputes).order_by(disputes.c.number).limit(_DISPUTES_LISTED))
    paired = sorted(raters_by_labels(session, test_set)[:_MOST_PAIRED])
    return Agreement(
        alpha=alpha,
        examples=examples,
        disputed=session.count(disputes),
        disputes=Rows(
            Dispute(row.example_id, row.value, Record(zip(row.raters, row.labels, strict=True))) for row in listed
        ),
        pairs=Rows(_pairs(session, test_set, {rater_field(name): name for name in paired}) if paired[1:] else ()),
        judges=Rows(
            pair
            for judge in sorted(settings.judges)
            for pair in _pairs(session, test_set, {judge_field(judge): judge, TRUTH: PEOPLE})
        ),
    )
