"""Entries: the rows of the arrays that an estimate is worked out on. In a large run, each stands for several examples.

Examples share an entry only if they have the same answers, slices and sampled group, lie side by side by the first
run's score, and are all pending or all have the same role. One of them, by lot, lends the entry its other values.
"""

from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, f, hashed, when

# Up to so many examples are each an entry. More are cut into a quarter as many stretches, which their roles part again.
_MOST_ENTRIES = 500_000


class MergedExamples(NamedTuple):
    # Numbered by `place`, in an order that doesn't depend on the store. `members` counts an entry's examples.
    rows: Relation
    # Each `example`, the `place` of its entry, its `share` of the entry's copies, and whether it `is_first` there.
    places: Relation


def _starting(rows: Relation, *prefixes: str) -> list[Expr]:
    return [column for column in rows.c if column.name.startswith(prefixes)]


def _stretches(session: Session, known: Relation, size: int) -> Relation:
    """The `stretch` of each `row`. Half of the stretches go evenly to the kinds, so that a rare kind stays whole."""
    sizes = session.stage(sa.select(known.c.kind, f.count().label("size")).group_by(known.c.kind))
    half = _MOST_ENTRIES // 8
    stretches = sizes.c.size * constant(half / size) + constant(1 + half // session.count(sizes))
    order = [*_starting(known, "score")[:1], known.c.lot]
    rank = f.row_number().over(partition_by=known.c.kind, order_by=order) - constant(1)
    ranks = sa.select(known.c.place, known.c.kind, rank.label("rank")).subquery()
    stretch = f.floor(ranks.c.rank * stretches / sizes.c.size)
    query = sa.select(ranks.c.place.label("row"), stretch.label("stretch"))
    return session.stage(query.where(ranks.c.kind == sizes.c.kind))


def _entry_key(known: Relation, stretch: Expr) -> Expr:
    parts = [known.c.kind, stretch, *(known.c.truth == named for named in _starting(known, "named"))]
    parts += [*_starting(known, "picked"), *(weight.is_(None) for weight in _starting(known, "weight"))]
    # Pending examples may go by the one that was drawn. A label has to count with its own weight, cluster and stratum.
    if _starting(known, "weight", "cluster") or _starting(known, "score")[1:]:
        parts.append(when(known.c.truth.is_not(None), known.c.lot))
    return hashed(*parts)


def _merged(session: Session, examples: Relation, size: int) -> MergedExamples:
    kind = hashed(constant(0), *_starting(examples, "named", "slice", "drawn"))
    known = session.stage_numbered(sa.select(examples, kind.label("kind"), hashed(examples.c.example).label("lot")))
    stretches = _stretches(session, known, size)
    own = known.c.example, known.c.lot, known.c.copies, *_starting(known, "weight")
    keyed = sa.select(*own, _entry_key(known, stretches.c.stretch).label("entry"))
    members = session.stage(keyed.where(stretches.c.row == known.c.place))

    sums = {"members": f.count(), "copies": f.sum(members.c.copies), "lot": f.min(members.c.lot)}
    if "weight" in members.c:
        sums["weight"] = f.sum(members.c.weight * members.c.copies) / sums["copies"]
    grouped = sa.select(members.c.entry, *(value.label(name) for name, value in sums.items()))
    totals = session.stage(grouped.group_by(members.c.entry))
    lent = (known.c[name] for name in examples.c.keys() if name not in sums)  # noqa: SIM118 (it is no dict)
    rows = session.stage_numbered(sa.select(*lent, totals).where(totals.c.lot == known.c.lot).order_by(known.c.example))

    share, is_first = members.c.copies / rows.c.copies, members.c.lot == rows.c.lot
    places = sa.select(members.c.example, rows.c.place, share.label("share"), is_first.label("is_first"))
    shown = sa.select(*(column for column in rows.c if column.name not in ("entry", "lot")))
    return MergedExamples(shown.subquery(), places.where(members.c.entry == rows.c.entry).subquery())


def entries_of(session: Session, examples: Relation, size: int) -> MergedExamples:
    """`examples` are `size` rows with the columns that `ExampleArrays` is made from."""
    if size > _MOST_ENTRIES:
        return _merged(session, examples, size)
    rows = session.stage_numbered(sa.select(examples, constant(1).label("members")).order_by(examples.c.example))
    places = sa.select(rows.c.example, rows.c.place, constant(1.0).label("share"), sa.true().label("is_first"))
    return MergedExamples(rows, places.subquery())
