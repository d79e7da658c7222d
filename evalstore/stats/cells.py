"""Examples of one run, or of two joined on the example, grouped into the cells that are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, hashed, raw, when
from evalstore.db.tables import WHOLE_RUN
from evalstore.estimates.arrays import Floats, Ints
from evalstore.estimates.rows import REAL, census, reweighted
from evalstore.stats.scorers import NO_CLASS, Scorer
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import identity
from evalstore.tasks.summaries import SUMS, summed
from evalstore.text.spelling import sort_key

_ORIGINS = ("stratum", "role", "imagined", "block")
# The numbers that are set aside for each stratum's blocks.
_STRATUM_BLOCKS = 2**16
_MOST_CELLS_A_BLOCK = 25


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
    # Where each cell is one cluster, or one random block of units, with its entries summed: the cell's block.
    blocks: Ints | None = None
    # The number of clusters, where those are the independent units.
    clusters: int | None = None
    # Of an estimated run: each cell's stratum, role, imagined example and block, as `estimates.rows` numbers them.
    origins: Ints | None = None
    # Where it is one slice of such a run, its share of the whole.
    slice_share: float | None = None
    # Whether each of its real cells is a random block of one stratum, with the mean of its examples' entries.
    dealt: bool = False

    @property
    def summed(self) -> bool:
        return self.blocks is not None

    @property
    def weighted(self) -> bool:
        return any(dataset.schema.weighted for dataset in self.datasets)

    @cached_property
    def units(self) -> Floats:
        """How many equal, independent units each cell stands for.

        Where weights differ within a cell, it stands in as `w²/w2` examples, which keeps its mean and its variance.
        """
        if self.summed or self.dealt:
            return (self.n > 0).astype(np.float64)
        if self.origins is not None:
            return np.divide(self.w**2, self.w2, out=np.zeros(len(self.w)), where=self.n > 0).round(6)
        # Rounded, since sums of weights differ in their last bits with the order of the rows.
        return (self.w**2 / self.w2).astype(np.float32).astype(np.float64) if self.weighted else self.n

    @property
    def mass(self) -> Floats:
        """What each cell's entries are multiplied by to give the run's own summary."""
        return np.ones(len(self.n)) if self.summed else self.w

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective number of examples."""
        return float(self.w.sum() ** 2 / self.w2.sum())

    @cached_property
    def effective_units(self) -> float:
        """The same of the independent units. One large cluster among small ones leaves few."""
        if self.clusters is None:
            return self.effective_size
        if self.origins is not None:
            return float(self.clusters)
        return float(self.w.sum() ** 2 / (self.w**2).sum()) * self.clusters / len(self.w)

    def part(self, cells: Ints, n: Floats, w: Floats, w2: Floats) -> "Sample":
        """Some of the examples: the `cells` that hold any, in order, and their sums."""
        if self.origins is not None:
            return self._slice_of_estimate(cells, np.array([n, w, w2]))
        return self._of(cells, n, w, w2)

    def _slice_of_estimate(self, cells: Ints, sums: Floats) -> "Sample":
        """Any slice may hold a miss that was not seen, so each keeps the imagined cells that have no weight."""
        assert self.origins is not None
        every = np.zeros((3, len(self.n)))
        every[:, cells] = sums
        kept = np.flatnonzero((every[1] > 0) | (self.w == 0))
        return replace(
            self._of(kept, *every[:, kept]),
            origins=self.origins[:, kept],
            slice_share=float(sums[1].sum() / self.w.sum()),
        )

    def _of(self, cells: Ints, n: Floats, w: Floats, w2: Floats) -> "Sample":
        place = np.full(len(self.n), -1)
        place[cells] = np.arange(len(cells))
        sides = []
        for side in self.sides:
            kept = place[side.unit] >= 0
            sides.append(replace(side, unit=place[side.unit[kept]], key=side.key[kept], values=side.values[kept]))
        return replace(self, n=n, w=w, w2=w2, sides=sides)


def class_keys(datasets: Sequence[RunDataset]) -> list[str]:
    return sorted({found.key for dataset in datasets for found in dataset.classes}, key=sort_key)


def count_clusters(session: Session, dataset: RunDataset) -> int | None:
    """None where examples are independent, as they also are when each has a cluster to itself."""
    if not dataset.schema.cluster:
        return None
    clusters, examples = session.one(sa.select(f.count(dataset.rows.c.cluster.distinct()), f.sum(dataset.rows.c.n)))
    clusters = dataset.schema.clusters or clusters
    return int(clusters) if clusters < (examples or 0) else None


def clustering(session: Session, datasets: Sequence[RunDataset]) -> tuple[int | None, int]:
    """The number of clusters in paired runs, and the run that names them. Of two ways, the coarser is the safer."""
    counts = [(count, side) for side, dataset in enumerate(datasets) if (count := count_clusters(session, dataset))]
    return min(counts) if counts else (None, 0)


class Population:
    """The examples behind a scorer, joined once, from which the whole run or any slice can be sampled.

    This is where the independent unit is decided: the cluster, where a run has them, and otherwise the example.
    With more than `blocks` clusters, or many times more distinct cells as continuous scores give, the units are dealt
    at random into `blocks` blocks, and those are drawn. A sum over random blocks has the same variance as one over
    the units. `dealt` asks for blocks in any case, and a unit then falls in the same one whichever run holds it.
    An estimated run is dealt only for having many cells, and each of its strata by itself.
    """

    def __init__(
        self,
        session: Session,
        scorer: Scorer,
        datasets: Sequence[RunDataset],
        *,
        keys: Sequence[str] | None = None,
        slices_from: Sequence[int] = (),
        blocks: int = 2000,
        dealt: bool = False,
    ) -> None:
        if datasets[0].estimate and scorer.specs and not scorer.per_class and all(it.measure for it in scorer.specs):
            datasets = list(map(census, datasets))
        self.session, self.scorer, self.datasets = session, scorer, datasets
        self.keys = class_keys(datasets) if keys is None else keys
        first = datasets[0]
        self.clusters, clustered_by = clustering(session, list(map(reweighted, datasets)))
        merged = len(datasets) == 1 and not (scorer.reads_rows or self.clusters or dealt or first.estimate)
        # These hold an example once for each of its slices, and once for the whole run.
        self._repeats = merged and bool(slices_from) and first.slice_cells is not None
        cells = first.slice_cells if self._repeats and first.slice_cells is not None else first.cells
        relations = [(cells if merged else dataset.rows).alias() for dataset in datasets]
        joined: Relation = relations[0]
        if len(datasets) == 2:
            joined = joined.join(relations[1], identity(first, relations[0]) == identity(first, relations[1]))
        columns = {
            f"s{side}_{name}": value
            for side, (dataset, rows) in enumerate(zip(datasets, relations, strict=True))
            for name, value in scorer.cell(dataset, rows).items()
        }
        for side, rows in enumerate(relations if first.estimate else ()):
            columns |= {f"s{side}_{name}": rows.c[name] for name in _ORIGINS}
        self.names = list(columns)
        columns |= {f"slices{side}": relations[side].c.slices for side in slices_from}
        sums = {name: relations[0].c[name] for name in SUMS}
        examples = sa.select(*(value.label(name) for name, value in (columns | sums).items())).select_from(joined)

        self.blocked = not first.estimate and (dealt or self.clusters is not None)
        if not self.blocked and (scorer.reads_rows or not first.task.has_confusion) and first.schema.one_each:
            rows = examples.subquery()
            distinct = f.approx_count_distinct(hashed(*(rows.c[name] for name in self.names)))
            self.blocked = session.one(sa.select(distinct))[0] > blocks * _MOST_CELLS_A_BLOCK
        self.table: Relation
        if not self.blocked:
            self.table = session.stage(self._numbered(self._merge(examples.subquery(), list(columns)).subquery()))
            return
        unit = relations[clustered_by].c.cluster if self.clusters else identity(first, relations[0])
        block: Expr = hashed(unit).op("%")(constant(blocks))
        if first.estimate:
            c = relations[0].c
            own = block if first.estimate.design.clusters is None else c.block
            block = when(c.imagined == constant(REAL), c.stratum * constant(_STRATUM_BLOCKS) + own, -c.imagined - 1)
        elif self.clusters and self.clusters <= blocks and not dealt:
            block = f.dense_rank().over(order_by=unit)
        examples = examples.add_columns(sa.cast(block, sa.BigInteger).label("block"))
        if not scorer.reads_rows:
            examples = self._merge(examples.subquery(), [*columns, "block"])
        # Keeping a copy pays only where it spares a join or a grouping.
        self.table = session.stage(examples) if len(datasets) == 2 or not scorer.reads_rows else examples.subquery()

    @staticmethod
    def _merge(examples: Relation, names: Sequence[str]) -> Select:
        keys = [examples.c[name] for name in names]
        return sa.select(*keys, *summed(examples)).group_by(*keys)

    def _numbered(self, cells: Relation) -> Select:
        """Numbering cells by content makes the draws independent of the order of the rows.

        `unit` numbers a cell among all, and `own0` and `own1` by one run's content alone.
        """

        def number(*order: Expr) -> Expr:
            return f.dense_rank().over(order_by=order) - constant(1)  # type: ignore[no-any-return]

        sides = [[cells.c[name] for name in self._names_of(side)] for side in range(len(self.datasets))]
        if len(sides) == 1:
            return sa.select(cells, number(*sides[0]).label("unit"))
        # Cells are numbered by the same run first whichever is the baseline, so swapping them mirrors the result.
        marks = [f.sum(hashed(*first, *second, cells.c.n)).over() for first, second in (sides, sides[::-1])]
        own = (number(*content).label(f"own{side}") for side, content in enumerate(sides))
        ranked = sa.select(cells, *own, (marks[0] <= marks[1]).label("in_order")).subquery()
        c = ranked.c
        return sa.select(
            ranked, number(when(c.in_order, c.own0, c.own1), when(c.in_order, c.own1, c.own0)).label("unit")
        )

    def _names_of(self, side: int) -> list[str]:
        return [name for name in self.names if name.startswith(f"s{side}_")]

    def close(self) -> None:
        """Free the joined examples. Samples that were taken stay usable."""
        if isinstance(self.table, sa.TableClause):
            self.session.drop(self.table)

    def sample(self) -> Sample:
        if self._repeats:
            return self.slices(0, [WHOLE_RUN])[WHOLE_RUN]
        return self._of_blocks(self.table) if self.blocked else self._of_cells

    def slices(self, side: int, slice_ids: Sequence[int]) -> dict[int, Sample]:
        """A sample for each of one run's slices that holds any example."""
        table, member = self.table, self.table.c[f"slices{side}"]
        if self.blocked and self.datasets[0].estimate:
            return self._slices_of_estimate(member, slice_ids)
        if self.blocked:
            parts = {
                number: self._of_blocks(sa.select(table).where(f.list_contains(member, constant(number))).subquery())
                for number in slice_ids
            }
            return {
                number: replace(part, clusters=part.clusters and min(part.clusters, len(part.n)))
                for number, part in parts.items()
                if len(part.n)
            }
        long = sa.select(f.unnest(member).label("slice_id"), table.c.unit, *(table.c[name] for name in SUMS)).subquery()
        found = self._sums(long, long.c.slice_id, long.c.unit)
        starts, ends = (np.searchsorted(found["slice_id"], np.add(slice_ids, past)) for past in (0, 1))
        return {
            number: self._of_cells.part(*(found[name][start:end] for name in ("unit", *SUMS)))
            for number, start, end in zip(slice_ids, starts, ends, strict=True)
            if end > start
        }

    def _slices_of_estimate(self, member: Expr, slice_ids: Sequence[int]) -> dict[int, Sample]:
        """As `Sample.part` gives them of cells."""
        table, found = self.table, {}
        total = self.session.one(sa.select(f.sum(table.c.w)))[0]
        for number in slice_ids:
            is_kept = f.list_contains(member, constant(number)) | (table.c.w == constant(0))
            if (part := self._of_blocks(sa.select(table).where(is_kept).subquery())).w.any():
                found[number] = replace(part, slice_share=float(part.w.sum() / total))
        return found

    def _sums(self, cells: Relation, *keys: Expr) -> dict[str, Any]:
        totals = (sa.cast(total, sa.Double).label(total.name) for total in summed(cells))
        return self.session.arrays(sa.select(*keys, *totals).group_by(*keys).order_by(*keys))

    @cached_property
    def _of_cells(self) -> Sample:
        cells = self._merge(self.table, ["unit", *self.names]).subquery()
        sums = self._sums(self.table, self.table.c.unit)
        sides = [self._entries(cells, side, sums["unit"]) for side in range(len(self.datasets))]
        sample = Sample(self.scorer, self.datasets, self.keys, sums["n"], sums["w"], sums["w2"], sides)
        if not self.datasets[0].estimate:
            return sample
        return replace(sample, clusters=self.clusters, origins=self._origins(cells, cells.c.unit))

    def _origins(self, cells: Relation, unit: Expr) -> Ints:
        query = sa.select(*(f.min(cells.c[f"s0_{name}"]).label(name) for name in _ORIGINS))
        return np.array(list(self.session.arrays(query.group_by(unit).order_by(unit)).values()), dtype=np.int64)

    def _of_blocks(self, cells: Relation) -> Sample:
        # An example's entries go to its block, at its weight. An imagined one is alone there, and may have none.
        weight = when(cells.c.block < constant(0), constant(1.0), cells.c.w)
        scaled = sa.select(cells, weight.label("scale")).subquery()
        units = sa.select(scaled, f.struct_pack(scaled.c.block, scaled.c.scale).label("unit")).subquery()
        sums = self._sums(cells, cells.c.block)
        sides = [self._entries(units, side, sums["block"]) for side in range(len(self.datasets))]
        n, w, w2 = (sums[name] for name in SUMS)
        sample = Sample(self.scorer, self.datasets, self.keys, n, w, w2, sides, sums["block"], self.clusters)
        if not self.datasets[0].estimate:
            return sample
        total = np.where((sums["block"] < 0) | (w == 0), 1.0, w)
        means = [replace(side, values=side.values / total[side.unit, None]) for side in sides]
        return replace(sample, sides=means, blocks=None, origins=self._origins(cells, cells.c.block), dealt=True)

    def _entries(self, units: Relation, side: int, unit_numbers: Ints) -> Entries:
        prefix, dataset = f"s{side}_", self.datasets[side]
        own = (units.c[name].label(name.removeprefix(prefix)) for name in self.names if name.startswith(prefix))
        entries = self.scorer.entries(dataset, sa.select(units.c.unit, units.c.w, *own).subquery()).subquery()
        unit: Expr = entries.c.unit
        scale: Any = constant(1)
        if self.blocked:
            unit, scale = (f.struct_extract(entries.c.unit, raw(f"'{name}'")) for name in ("block", "scale"))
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
