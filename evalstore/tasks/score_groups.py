"""The score groups that the areas under curves are read from, made without sorting every score.

A curve bends only where a positive is, so all the negatives between two neighbouring positives can be one group.
With a thousand classes, one score in a thousand is a positive. Sorting those, and looking the rest up among them,
is many times quicker than sorting all.
"""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from evalstore.db.session import Session
from evalstore.db.sql import Relation, constant, f
from evalstore.tasks.base import RunDataset

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
_CHUNK = 1_000_000
# Beyond this, their table takes too much memory, and the engine's sort, which spills to disk, does better.
_MOST_POSITIVES = 1_000_000


def _places(values: Floats | Ints, among: Floats | Ints) -> Ints:
    """2i + 1 for a value that equals `among[i]`, and 2i for one just under it. None may exceed the last."""
    if len(among) > 100_000:
        # In order, the look-ups stay in the processor's cache.
        order, index = np.argsort(values), np.empty(len(values), dtype=np.int64)
        index[order] = np.searchsorted(among, values[order])
    else:
        index = np.searchsorted(among, values)
    places: Ints = 2 * index + (among[index] == values)
    return places


class _Curves:
    """The weights of positives and negatives at each place, on several numbered curves."""

    def __init__(self, curves: int, width: int, positive_keys: Ints, weights: Floats) -> None:
        # A key is a curve's number times `width`, plus a place. Each curve ends with a key above all its scores.
        self.width, self.keys = width, np.union1d(positive_keys, np.arange(1, curves + 1) * width - 1)
        self.pos, self.neg = self.summed(positive_keys, weights), np.zeros(2 * len(self.keys))

    def summed(self, keys: Ints, weights: Floats) -> Floats:
        return np.bincount(_places(keys, self.keys), weights, 2 * len(self.keys)).astype(np.float64, copy=False)

    def columns(self) -> dict[str, np.ndarray]:
        used = np.flatnonzero(self.pos + self.neg)
        return {
            "curve": self.keys[used // 2] // self.width,
            "score": used,
            "pos": self.pos[used],
            "neg": self.neg[used],
        }


def merged_groups(
    session: Session, dataset: RunDataset, rows: Relation, partitions: Sequence[tuple[str, ...]]
) -> list[Relation] | None:
    """For each partition, such as by `slice_id` and `code`, groups whose `score` is only their order.

    `rows` have a `slice_id`. None where there are too many positives.
    """
    by_slice = sa.select(rows.c.slice_id, f.count(), f.max(rows.c.position)).group_by(rows.c.slice_id)
    slice_ids, sizes, lasts = np.array(sorted(map(tuple, session.rows(by_slice))), dtype=np.int64).T
    classes, scores = len(dataset.classes), int(sizes.sum()) * len(dataset.schema.score_codes)
    wanted = ["slice_id"] * (len(slice_ids) > 1) + ["w"]

    def fetch(part: Relation, *, hit: bool) -> dict[str, np.ndarray]:
        long = dataset.task.scored(dataset, part, wanted).subquery()
        query = sa.select(*(long.c[name] for name in (*wanted, "code", "score")))
        return session.arrays(query.where(long.c.hit).limit(_MOST_POSITIVES + 1) if hit else query.where(~long.c.hit))

    positives = fetch(rows, hit=True)
    if len(positives["score"]) > _MOST_POSITIVES:
        return None
    thresholds = np.append(np.unique(positives["score"]), np.inf)
    width = 2 * len(thresholds)

    def keys(found: dict[str, np.ndarray]) -> list[Ints]:
        place = _places(found["score"], thresholds)
        number = np.searchsorted(slice_ids, found["slice_id"]) if "slice_id" in found else 0
        code = found["code"].astype(np.int64)
        return [(number * classes + code if "code" in by else number) * width + place for by in partitions]

    tables = [
        _Curves(len(slice_ids) * (classes if "code" in by else 1), width, own, positives["w"])
        for by, own in zip(partitions, keys(positives), strict=True)
    ]
    end = int(lasts.max()) + 1
    step = max(1, end * _CHUNK // max(scores, _CHUNK))

    def weigh(negatives: dict[str, np.ndarray]) -> list[Floats]:
        return [table.summed(own, negatives["w"]) for table, own in zip(tables, keys(negatives), strict=True)]

    def add(weighed: Future[list[Floats]]) -> None:
        for table, sums in zip(tables, weighed.result(), strict=True):
            table.neg += sums

    # Two chunks are looked up while the next is read. NumPy searches without the interpreter's lock.
    with ThreadPoolExecutor(2) as pool:
        under_way: list[Future[list[Floats]]] = []
        for start in range(0, end, step):
            part = sa.select(rows).where(rows.c.position.between(constant(start), constant(start + step - 1)))
            under_way.append(pool.submit(weigh, fetch(part.subquery(), hit=False)))
            if len(under_way) > 2:
                add(under_way.pop(0))
        for weighed in under_way:
            add(weighed)

    relations: list[Relation] = []
    for by, table in zip(partitions, tables, strict=True):
        columns = table.columns()
        number, columns["code"] = np.divmod(columns.pop("curve"), classes if "code" in by else 1)
        columns["slice_id"] = slice_ids[number]
        groups = sa.table(session.register(columns), *map(sa.column, columns))
        numbers = (sa.cast(groups.c[name], sa.Integer).label(name) for name in by)
        relations.append(sa.select(*numbers, groups.c.score, groups.c.pos, groups.c.neg).subquery())
    return relations
