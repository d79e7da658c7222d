"""Two sets of examples, weighted so that they hold the classes in the same shares.

Precision, and so F1, moves with the mix of classes although the model is as good on each. So does accuracy, where some
classes are harder. Only a gap that remains at the same mix is the model's.
"""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, divide, each, f, integers, when
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.stats.cells import class_keys
from evalstore.tasks.base import RunDataset

# Rarer sets of classes than this are taken together, since each would have too few examples to be compared with.
_FEWEST = 10


def matters(dataset: RunDataset, spec: MetricSpec) -> bool:
    return Capability.CLASSES in dataset.capabilities and spec.measure is None


def stratum(dataset: RunDataset, rows: Relation, keys: Sequence[str] | None = None) -> Expr:
    """An example's true class, or its set of them. With `keys`, it is the same in every run."""
    if dataset.task.has_confusion and keys is None:
        return rows.c.truth
    numbers = {key: number for number, key in enumerate(keys or [found.key for found in dataset.classes])}
    common = integers(numbers[found.key] for found in dataset.classes)
    true = each(dataset.task.true_classes(rows), lambda code: f.list_extract(common, code + constant(1)))
    return sa.cast(f.list_sort(true), sa.String)


def pooled(strata: Expr, n: Expr) -> Expr:
    return when(f.sum(n).over(partition_by=strata) >= constant(_FEWEST), strata, "")


def shares(rows: Relation) -> Select:
    """The weight `w` of each `stratum` in each `part`."""
    keys = [rows.c.part, rows.c.stratum]
    return sa.select(*keys, f.sum(rows.c.w).label("w")).group_by(*keys)


def in_both(own: Relation, other: Relation) -> Relation:
    """Those of some `shares` whose strata the other has too."""
    same = sa.and_(own.c.part == other.c.part, own.c.stratum == other.c.stratum)
    return sa.select(own).join_from(own, other, same).subquery()


def factors(own: Relation, wanted: Relation) -> Select:
    """From two sets of `shares`: the `factor` that gives `own` the mix of `wanted`, for the strata that both have."""
    same = sa.and_(own.c.part == wanted.c.part, own.c.stratum == wanted.c.stratum)
    mine, theirs = (divide(it.c.w, f.sum(it.c.w).over(partition_by=own.c.part)) for it in (own, wanted))
    return sa.select(own.c.part, own.c.stratum, divide(theirs, mine).label("factor")).join_from(own, wanted, same)


def reweighted(rows: Relation, by: Relation) -> Relation:
    """Rows with a `part` and a `stratum`, at their `factors`. Those that have none are left out."""
    rest = (column for column in rows.c if column.name not in ("w", "w2"))
    sums = [(rows.c.w * by.c.factor).label("w"), (rows.c.w2 * by.c.factor * by.c.factor).label("w2")]
    same = sa.and_(rows.c.part == by.c.part, rows.c.stratum == by.c.stratum)
    return sa.select(*rest, *sums).join_from(rows, by, same).subquery()


def slices_at_one_mix(
    session: Session, datasets: Sequence[RunDataset], pairs: Sequence[tuple[int, int]]
) -> list[RunDataset]:
    """Two unpaired runs, with each slice of the first at the mix that it has in the second.

    `pairs` are the slices' ids in both. An example is there once for each of them that it is in.
    """
    keys, known = class_keys(datasets), session.upload(pairs, id0="INTEGER", id1="INTEGER")

    def in_parts(side: int, cells: Relation) -> Relation:
        rest = [column for column in cells.c if column.name != "slices"]
        strata = stratum(datasets[side], cells, keys).label("stratum")
        long = sa.select(*rest, strata, f.unnest(cells.c.slices).label("member")).subquery()
        query = sa.select(long, f.list_value(long.c.member).label("slices"), known.c.id1.label("part"))
        return query.join_from(long, known, known.c[f"id{side}"] == long.c.member).subquery()

    cells = [in_parts(side, it.cells if it.slice_cells is None else it.slice_cells) for side, it in enumerate(datasets)]
    held = [session.stage(shares(it)) for it in cells]
    found = []
    for side, dataset in enumerate(datasets):
        by = session.stage(factors(held[side], in_both(held[1], held[0])))
        merged, rows = reweighted(cells[side], by), reweighted(in_parts(side, dataset.rows), by)
        schema = replace(dataset.schema, weighted=True)
        found.append(replace(dataset, schema=schema, rows=rows, cells=merged, slice_cells=None))
    return found
