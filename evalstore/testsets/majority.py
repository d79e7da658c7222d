"""The label that most of an example's raters gave."""

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.db.sql import Relation, Select, collect, constant, f


def _by_label(counts: Relation, winners: Relation) -> Relation:
    """Each label of a set is voted on by itself. On a tie it stays if the winning set has it."""
    split = sa.select(counts.c.number, counts.c.votes, f.unnest(lists.stored(counts.c.value)).label("label")).subquery()
    votes = sa.select(split.c.number, split.c.label, f.sum(split.c.votes).label("votes"))
    tally = votes.group_by(split.c.number, split.c.label).subquery()
    lead = constant(2) * tally.c.votes - winners.c.voters
    stays = sa.or_(lead > 0, sa.and_(lead == 0, f.list_contains(lists.stored(winners.c.value), tally.c.label)))
    order = (sa.try_cast(tally.c.label, sa.Double), f.lower(tally.c.label), tally.c.label)
    return (
        sa.select(
            winners.c.number,
            f.coalesce(lists.as_json(collect(tally.c.label, *order).filter(stays)), "[]").label("value"),
            f.coalesce(f.bool_or(lead == 0), sa.false()).label("is_tie"),
        )
        .select_from(winners.outerjoin(tally, tally.c.number == winners.c.number))
        .group_by(winners.c.number)
        .subquery()
    )


def majority(labels: Relation, ids: Relation, *, of_label_sets: bool) -> Select:
    """From rows of `number` and `value`, each example's `value`, and whether that `is_tie`.

    A tie goes by a hash of the example's id and each label, which favours no rater and no class in any store.
    """
    given = sa.select(labels.c.number, labels.c.value, f.count().label("votes")).where(labels.c.value.is_not(None))
    counts = given.group_by(labels.c.number, labels.c.value).subquery()
    lot = f.md5(f.concat(ids.c.example_id, " ", counts.c.value))
    most, next_most = (f.list_extract(f.max(counts.c.votes, constant(2)), constant(place)) for place in (1, 2))
    winners = (
        sa.select(
            counts.c.number,
            f.arg_max(counts.c.value, f.row(counts.c.votes, lot)).label("value"),
            f.coalesce(most == next_most, sa.false()).label("is_tie"),
            f.sum(counts.c.votes).label("voters"),
        )
        .join_from(counts, ids, ids.c.number == counts.c.number)
        .group_by(counts.c.number)
        .subquery()
    )
    found = _by_label(counts, winners) if of_label_sets else winners
    return sa.select(found.c.number, found.c.value, found.c.is_tie)
