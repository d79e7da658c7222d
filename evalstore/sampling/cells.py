"""Examples of one run, or of two joined on the example, grouped into the cells that are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, hashed, raw
from evalstore.sampling.scorers import NO_CLASS, Scorer
from evalstore.stats.arrays import Floats, Ints
from evalstore.tasks.base import RunDataset
from evalstore.tasks.summaries import SUMS, summed
from evalstore.text.spelling import sort_key


@dataclass(frozen=True)
class Entries:
    """What one example of each cell adds to one run's summary: `values[i]`, three numbers, under `key[i]`."""

    unit: Ints
    key: Ints
    values: Floats
    # The class and the step of each key.
    klass: Ints
    step: Ints


@dataclass(frozen=True)
class Sample:
    """Cells, with the entries of one run or of two paired ones. It holds no connection to the store."""

    scorer: Scorer
    datasets: Sequence[RunDataset]
    # The class keys of all the runs, in label order. A `klass` is an index into these.
    keys: Sequence[str]
    n: Floats
    w: Floats
    w2: Floats
    sides: Sequence[Entries]
    # Where cells are random blocks of examples: each block's summed weight.
    block_weights: Floats | None = None

    @property
    def effective_size(self) -> float:
        return float(self.w.sum() ** 2 / self.w2.sum())


def class_keys(datasets: Sequence[RunDataset]) -> list[str]:
    return sorted({found.key for dataset in datasets for found in dataset.classes}, key=sort_key)


def identity(dataset: RunDataset, rows: Relation) -> Expr:
    return rows.c.example_id if dataset.schema.has_ids else rows.c.position


class Population:
    """The examples behind a scorer, joined once, from which the whole run or any slice can be sampled.

    With more than `blocks * 25` distinct cells, as continuous scores give, examples are dealt at random into
    `blocks` blocks, and those are drawn. A sum over random blocks has the same variance as one over examples.
    """

    def __init__(
        self,
        session: Session,
        scorer: Scorer,
        datasets: Sequence[RunDataset],
        *,
        keys: Sequence[str] | None = None,
        slices_from: int | None = None,
        blocks: int = 2000,
    ) -> None:
        self.session, self.scorer, self.datasets, self.blocks = session, scorer, datasets, blocks
        self.keys = class_keys(datasets) if keys is None else keys
        first = datasets[0]
        merged = len(datasets) == 1 and not scorer.reads_rows
        cells = first.cells if slices_from is None or first.slice_cells is None else first.slice_cells
        relations = [(cells if merged else dataset.rows).alias() for dataset in datasets]
        joined: Relation = relations[0]
        if len(datasets) == 2:
            joined = joined.join(relations[1], identity(first, relations[0]) == identity(first, relations[1]))
        columns = {
            f"s{side}_{name}": value
            for side, (dataset, rows) in enumerate(zip(datasets, relations, strict=True))
            for name, value in scorer.cell(dataset, rows).items()
        }
        self.names = list(columns)
        if slices_from is not None:
            columns["slices"] = relations[slices_from].c.slices
        sums = {name: relations[0].c[name] for name in SUMS}
        examples = sa.select(*(value.label(name) for name, value in (columns | sums).items())).select_from(joined)

        rows = examples.subquery()
        self.blocked = False
        if (scorer.reads_rows or not first.task.has_confusion) and not first.schema.counted:
            distinct = f.approx_count_distinct(hashed(*(rows.c[name] for name in columns)))
            self.blocked = session.one(sa.select(distinct))[0] > blocks * 25
        self.table: Relation
        if self.blocked:
            block = hashed(identity(first, relations[0])).op("%")(constant(blocks))
            dealt = examples.add_columns(sa.cast(block, sa.Integer).label("block"))
            # Keeping a copy pays only where it spares a join.
            self.table = session.stage(dealt) if len(datasets) == 2 else dealt.subquery()
            return
        self.table = session.stage(self._merge(rows, list(columns)))
        if len(datasets) == 2:
            # Cells are numbered by the same run first whichever is the baseline, so swapping them mirrors the result.
            half = len(self.names) // 2
            orders = [self.names, self.names[half:] + self.names[:half]]
            marks = (f.sum(hashed(*(self.table.c[name] for name in [*order, "n"]))) for order in orders)
            _, self.names = min(zip(session.one(sa.select(*marks)), orders, strict=True))

    @staticmethod
    def _merge(examples: Relation, names: Sequence[str]) -> Select:
        keys = [examples.c[name] for name in names]
        return sa.select(*keys, *summed(examples)).group_by(*keys)

    def sample(self, slice_id: int | None = None) -> Sample:
        session = self.session
        chosen = sa.select(self.table)
        if slice_id is not None:
            chosen = chosen.where(f.list_contains(self.table.c.slices, constant(slice_id)))
        units: Relation
        if self.blocked:
            # An example's entries go to its block, at its weight.
            cells = chosen.subquery()
            units = sa.select(*cells.c, f.struct_pack(cells.c.block, cells.c.w).label("unit")).subquery()
        else:
            # Numbering cells by content makes the draws independent of the order of the rows.
            cells = self._merge(chosen.subquery(), self.names).subquery()
            number = f.row_number().over(order_by=[cells.c[name] for name in self.names]) - constant(1)
            units = session.stage(sa.select(*cells.c, number.label("unit")))

        drawn = units.c.block if self.blocked else units.c.unit
        sums = session.arrays(
            sa.select(drawn.label("unit"), *(sa.cast(total, sa.Double).label(total.name) for total in summed(units)))
            .group_by(drawn)
            .order_by(drawn)
        )
        sides = [self._entries(units, side, sums["unit"]) for side in range(len(self.datasets))]
        if isinstance(units, sa.TableClause):
            session.drop(units)
        weights = sums["w"] if self.blocked else None
        return Sample(self.scorer, self.datasets, self.keys, sums["n"], sums["w"], sums["w2"], sides, weights)

    def _entries(self, units: Relation, side: int, unit_numbers: Ints) -> Entries:
        prefix, dataset = f"s{side}_", self.datasets[side]
        own = (units.c[name].label(name.removeprefix(prefix)) for name in self.names if name.startswith(prefix))
        entries = self.scorer.entries(dataset, sa.select(units.c.unit, units.c.w, *own).subquery()).subquery()
        unit: Expr = entries.c.unit
        scale: Any = constant(1)
        if self.blocked:
            unit, scale = (f.struct_extract(entries.c.unit, raw(f"'{name}'")) for name in ("block", "w"))
        keys = [unit, entries.c.code, entries.c.step]
        values = (f.sum(entries.c[name] * scale).label(name) for name in "abc")
        found = self.session.arrays(sa.select(unit.label("unit"), *keys[1:], *values).group_by(*keys).order_by(*keys))

        index = {key: number for number, key in enumerate(self.keys)}
        klass_of = np.array([*(index[found.key] for found in dataset.classes), NO_CLASS])
        # Classes that always count get a key even where no example touches them.
        always = [index[c.key] for c in dataset.classes if (c.declared or c.positive) and not self.scorer.reads_rows]
        klass = np.concatenate([klass_of[found["code"]], np.array(always, dtype=np.int64)])
        step = np.concatenate([found["step"], np.zeros(len(always), dtype=np.int64)])
        distinct, key = np.unique(((klass + 1) << 32) + step, return_inverse=True)
        return Entries(
            unit=np.searchsorted(unit_numbers, found["unit"]),
            key=key[: len(found["unit"])],
            values=np.column_stack([found[name] for name in "abc"]),
            klass=(distinct >> 32) - 1,
            step=distinct & 0xFFFFFFFF,
        )
