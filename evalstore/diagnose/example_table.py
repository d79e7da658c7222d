"""A run's examples, or those that it shares with a baseline, as one table that can be sliced in many ways."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, divide, double, each, f, hashed, integers, only, when
from evalstore.diagnose import selection
from evalstore.diagnose.influence import Influence, influence
from evalstore.diagnose.selection import Selection
from evalstore.estimates.arrays import Flags, Ints
from evalstore.estimates.rows import reweighted
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.scoring import class_mix
from evalstore.scoring.datasets import dataset_of, whole
from evalstore.scoring.intervals import of_sample
from evalstore.scoring.parts import values_on
from evalstore.stats.cells import Population, Sample, clustering
from evalstore.stats.scorers import scorers_for
from evalstore.stats.significance import GapTest
from evalstore.stats.subgroups import Losses
from evalstore.tasks.base import RunDataset
from evalstore.tasks.summaries import SUMS, summed

# No metric reads these, and they are the largest.
_UNREAD = ("run_id", "position", "example_id", "kept", "slices", "detail")
# Tests hold several numbers for each row in memory, so a larger table is thinned for them.
MOST_ROWS = 500_000
Value = float | None


@dataclass(frozen=True)
class Slicing:
    """Some slices, numbered from 1. `key` is a column of the table, and `holds(key, N)` is true in slice N."""

    size: int
    key: Expr
    holds: Callable[[Expr, Expr], Expr]

    @classmethod
    def by_conditions(cls, conditions: Sequence[Expr]) -> "Slicing":
        flags = f.list_value(*conditions)
        return cls(len(conditions), flags, lambda key, number: f.list_extract(key, number))

    @classmethod
    def by_values(cls, column: Expr, values: Sequence[str]) -> "Slicing":
        place = f.list_position(f.list_value(*values), f.coalesce(column, ""))
        return cls(len(values), place, lambda key, number: key.is_not_distinct_from(number))

    def _numbers(self) -> Expr:
        return integers(range(1, self.size + 1))

    def inside(self, key: Expr) -> Expr:
        return only(self._numbers(), lambda number: self.holds(key, number))

    def inside_and_rest(self, key: Expr) -> Expr:
        """The rest of slice N is numbered -N."""
        return each(self._numbers(), lambda number: when(self.holds(key, number), number, -number))


@dataclass(frozen=True)
class Criteria:
    """What slices are tested on: the `losses` say how far each example pulls the metric down, or its change.

    The first `own` losses are the metric's influence. A mean over classes also depends on which classes a slice
    holds, and influence misses that. Such a mean gets one more loss, from the pooled metric. A slice that only this
    last one finds must also pass a test of the mean itself.
    """

    # The rows of the table that the metric depends on, which are the rows of `losses`.
    relevant: Flags
    losses: Sequence[Losses]
    own: int

    def across_classes(self) -> "Criteria":
        """For slices that are made of whole classes, where the rest has no examples of the same class to compare with.

        Only the pooled metric is used. If all classes do equally well, it is the same at any mix of classes.
        """
        return Criteria(self.relevant, [replace(self.losses[-1], stratum=None)], 1)

    def follows_class(self, codes: Ints) -> bool:
        """Whether examples with the same true classes always have the same code."""
        strata = self.losses[0].stratum
        if strata is None or not len(strata):
            return False
        usual = np.zeros(strata.max() + 1, dtype=codes.dtype)
        usual[strata] = codes
        return bool((usual[strata] == codes).all())


class ExampleTable:
    """`table` holds each run's columns under a prefix of its own, and the `columns` to slice by."""

    def __init__(
        self,
        session: Session,
        chosen: Selection,
        spec: MetricSpec,
        averaging: Averaging,
        sides: Sequence[Relation],
        columns: Mapping[str, Expr],
    ) -> None:
        self.session, self.runs, self.spec, self.averaging = session, chosen.runs, spec, averaging
        staged: dict[str, Expr] = {"position": sides[-1].c.position}
        for number, rows in enumerate(sides):
            staged |= {f"s{number}_{name}": value for name, value in rows.c.items() if name not in _UNREAD}
        staged |= {f"column{index}": value for index, value in enumerate(columns.values())}
        # Against a baseline, both runs have the same mix in every slice.
        self.has_mix = len(sides) == 1 and class_mix.matters(chosen.datasets[0], spec)
        if self.has_mix:
            dataset = chosen.datasets[0]
            strata = class_mix.stratum(dataset, sides[0])
            staged["s0_stratum"] = strata if dataset.task.has_confusion else class_mix.pooled(strata, sides[0].c.n)
        query = sa.select(*(value.label(name) for name, value in staged.items())).select_from(chosen.joined(sides))
        self.table = session.stage(query)
        self.columns = {name: self.table.c[f"column{index}"] for index, name in enumerate(columns)}
        # Both runs' rows are one row here, so its position names the example in either.
        self._datasets = [replace(it, schema=replace(it.schema, has_ids=False)) for it in chosen.datasets]

    @classmethod
    def of(
        cls, session: Session, chosen: Selection, spec: MetricSpec, averaging: Averaging, *, kept: bool
    ) -> "ExampleTable":
        chosen = replace(chosen, datasets=list(map(reweighted, whole(session, *chosen.datasets))))
        sides = [dataset.rows.alias() for dataset in chosen.datasets]
        columns = chosen.columns(sides, kept=kept)
        if kept:
            columns = chosen.with_sentence(columns, sides[-1])
        return cls(session, chosen, spec, averaging, sides, columns)

    @classmethod
    def of_counts(
        cls, session: Session, run: StoredRun, name: str, spec: MetricSpec, averaging: Averaging
    ) -> "ExampleTable":
        """For a run with no stored rows: the confusion matrices of one slice column, and one of all other examples."""
        cells, slices = (tables.rows_of(table, run.id) for table in (tables.confusion, tables.slices))
        both = cells.join(slices, slices.c.slice_id == cells.c.slice_id)
        outcome, is_whole = [cells.c.truth, cells.c.prediction], cells.c.slice_id == constant(tables.WHOLE_RUN)
        own = sa.select(*outcome, slices.c.value, *(cells.c[it] for it in SUMS)).select_from(both)
        left = [f.sum(when(is_whole, cells.c[it], -cells.c[it])) for it in SUMS]
        # No slice has this value, since values are trimmed.
        others = sa.select(*outcome, sa.literal(" "), *left).select_from(both).where(is_whole | (slices.c.name == name))
        found = sa.union_all(own.where(slices.c.name == name), others.group_by(*outcome).having(left[0] > constant(0)))
        numbered = session.stage_numbered(found)
        rows = sa.select(numbered.c.place.label("position"), *list(numbered.c)[1:]).subquery()
        dataset = dataset_of(session, run)
        dataset = replace(dataset, schema=replace(dataset.schema, counted=True))
        return cls(session, Selection([run], [dataset]), spec, averaging, [rows], {name: rows.c.value})

    def thinned(self, *keys: Expr) -> "ExampleTable":
        """Itself or, if it is large, a random part. Rare classes and `keys` are kept more often, and weigh less."""
        table, first = self.table, self._datasets[0]
        if self.size <= MOST_ROWS:
            return self
        stratum = hashed(constant(0), *keys, *([table.c.s0_truth] if first.task.has_confusion else []))
        sizes = self.session.stage(
            sa.select(stratum.label("stratum"), f.count().label("size")).select_from(table).group_by(stratum)
        )
        share, least = MOST_ROWS / self.size, MOST_ROWS / 4 / self.session.count(sizes)
        often = f.greatest(constant(1.0), f.least(constant(1 / share), constant(least / share) / sizes.c.size))
        columns = []
        for name, column in table.c.items():
            power = {"w": 1, "w2": 2}.get(name.partition("_")[2])
            columns.append((column / f.pow(often, constant(power))).label(name) if power else column)
        is_kept = hashed(table.c.position).op("%")(constant(2**30)) < often * constant(share * 2**30)
        part = copy.copy(self)
        part.table = self.session.stage(sa.select(*columns).where(sizes.c.stratum == stratum, is_kept))
        part.columns = {name: part.table.c[f"column{index}"] for index, name in enumerate(self.columns)}
        part._datasets = [replace(it, schema=replace(it.schema, weighted=True)) for it in self._datasets]
        return part

    @property
    def place(self) -> Expr:
        """A row's number from 0, which is its place in every array."""
        return sa.literal_column(f"{self.table.name}.rowid")

    def _rows(self, side: int, **more: Expr) -> Relation:
        prefix = f"s{side}_"
        own = (
            value.label(name.removeprefix(prefix)) for name, value in self.table.c.items() if name.startswith(prefix)
        )
        return sa.select(self.table.c.position, *own, *(value.label(name) for name, value in more.items())).subquery()

    def _dataset(self, side: int, rows: Relation, cells: Relation | None = None) -> RunDataset:
        dataset = self._datasets[side]
        schema = replace(dataset.schema, slices=("slicing",))
        return replace(dataset, schema=schema, rows=rows, cells=rows if cells is None else cells, slice_cells=None)

    def column(self, name: str) -> Expr:
        """One of the `columns` in any spelling, or its length."""
        found = selection.find_column(self.columns, name)
        assert found is not None
        return found

    def array(self, value: Expr) -> Any:
        """A column in the order of the places. A missing number is NaN."""
        found = self.session.arrays(sa.select(value.label("value")).select_from(self.table))["value"]
        return found.filled(np.nan) if np.ma.is_masked(found) else np.asarray(found)

    def codes(self, column: Expr, values: Sequence[str]) -> Any:
        """Each row's place in `values`, or their number where it has another."""
        known = self.session.upload(enumerate(values), code="SMALLINT", text="VARCHAR")
        query = sa.select(self.place.label("place"), known.c.code)
        found = self.session.arrays(query.join_from(self.table, known, known.c.text == selection.as_text(column)))
        codes = np.full(self.size, len(values), dtype=np.int16)
        codes[found["place"]] = found["code"]
        return codes

    @property
    def size(self) -> int:
        return self.session.once(("size", self.table.name), lambda: self.session.count(self.table))

    def _merged(self, side: int, keyed: Relation) -> Relation:
        """Equal rows as one cell. On a million examples, this makes `slices` several times faster."""
        names = (*self._datasets[side].task.outcome_columns, "key", "stratum")
        keys = [keyed.c[name] for name in names if name in keyed.c]
        return self.session.stage(sa.select(*keys, *summed(keyed)).group_by(*keys))

    def values(self, side: int, slicing: Slicing) -> tuple[dict[int, Value], dict[int, int]]:
        """One run's value and number of examples: in all (0), in each slice N, and in its rest (-N)."""
        keyed = self._rows(side, key=slicing.key)
        rows, cells = (
            sa.select(it, slicing.inside_and_rest(it.c.key).label("slices")).subquery()
            for it in (keyed, self._merged(side, keyed))
        )
        return self._values(side, slicing, self._dataset(side, rows, cells))

    def _at_one_mix(self, slicing: Slicing) -> RunDataset:
        """Each slice, and its rest at the slice's mix of classes. Classes that only one of them has are left out."""

        def in_parts(keyed: Relation) -> Relation:
            long = sa.select(keyed, f.unnest(slicing.inside_and_rest(keyed.c.key)).label("part")).subquery()
            return sa.select(long, f.list_value(long.c.part).label("slices")).subquery()

        keyed = self._rows(0, key=slicing.key)
        cells = in_parts(self._merged(0, keyed))
        held = self.session.stage(class_mix.shares(cells))
        mirrored = sa.select((-held.c.part).label("part"), held.c.stratum).subquery()
        common = class_mix.in_both(held, mirrored)
        sides = (
            sa.select((common.c.part * constant(sign)).label("part"), common.c.stratum, common.c.w) for sign in (1, -1)
        )
        wanted = sa.union_all(*(side.where(common.c.part > constant(0)) for side in sides)).subquery()
        by = self.session.stage(class_mix.factors(held, wanted))
        dataset = self._dataset(0, class_mix.reweighted(in_parts(keyed), by), class_mix.reweighted(cells, by))
        return replace(dataset, schema=replace(dataset.schema, weighted=True))

    def at_one_mix(self, slicing: Slicing) -> dict[int, Value]:
        """As `values`, with each rest at its slice's mix of classes."""
        return self._values(0, slicing, self._at_one_mix(slicing))[0]

    def _values(self, side: int, slicing: Slicing, dataset: RunDataset) -> tuple[dict[int, Value], dict[int, int]]:
        number = f.unnest(integers(range(-slicing.size, slicing.size + 1))).label("slice_id")
        nameless = (sa.cast(sa.null(), sa.String).label(name) for name in ("name", "value"))
        slices = sa.select(number, *nameless, sa.true().label("counted")).subquery()
        found = values_on(self.session, dataset, self.runs[side], self.spec, self.averaging, slices).items()
        return {number: value for number, (value, _) in found}, {number: size for number, (_, size) in found}

    def whole(self, side: int) -> Value:
        return self.values(side, Slicing.by_conditions([sa.false()]))[0].get(tables.WHOLE_RUN)

    def samples(self, slicing: Slicing, numbers: Sequence[int]) -> dict[int, Sample]:
        """The cells of some slices, paired where there is a baseline."""
        (scorer,) = scorers_for([self.spec], self._datasets[-1].capabilities, self.averaging)
        datasets = []
        for side in range(len(self.runs)):
            keyed = self._rows(side, key=slicing.key)
            rows = sa.select(keyed, slicing.inside(keyed.c.key).label("slices")).subquery()
            datasets.append(self._dataset(side, sa.select(rows).where(f.len(rows.c.slices) > constant(0)).subquery()))
        population = Population(self.session, scorer, datasets, slices_from=[0])
        found = population.slices(0, numbers)
        population.close()
        return found

    def interval(self, sample: Sample, value: Value, resamples: int, seed: int) -> tuple[Value, Value]:
        """Of one run's value on a slice. A curve's cells give that value only nearly."""
        found = None if value is None else of_sample(self.session, sample, resamples, seed)[1]
        return (None, None) if found is None or value is None else (min(found[0], value), max(found[1], value))

    @cached_property
    def _clusters(self) -> Any:
        datasets = [self._dataset(side, self._rows(side)) for side in range(len(self.runs))]
        clusters, side = clustering(self.session, datasets)
        if clusters is None:
            return None
        cluster = self.table.c[f"s{side}_cluster"]
        return self._numbered(cluster, when(cluster.is_(None), self.table.c.position))

    def _numbered(self, *keys: Expr) -> Any:
        """Each row's number among the distinct `keys`, from 0."""
        number = f.dense_rank().over(order_by=keys) - constant(1)
        found = self.session.arrays(sa.select(self.place.label("place"), number.label("number")))
        numbers = np.empty(self.size, dtype=np.int64)
        numbers[found["place"]] = found["number"]
        return numbers

    def _influence(self, spec: MetricSpec) -> Influence:
        *before, after = (
            influence(self.session, dataset, spec, self.averaging, self._rows(side, place=self.place))
            for side, dataset in enumerate(self._datasets)
        )
        return after.minus(before[0]) if before else after

    @cached_property
    def criteria(self) -> Criteria:
        n, w, w2 = (self.table.c[f"s0_{name}"] for name in SUMS)
        counts, weights = self.array(double(n)), np.ones(self.size)
        if self._datasets[0].schema.weighted:
            # Examples of unequal weight stand in as Kish's effective number of equal ones.
            counts, weights = (np.nan_to_num(self.array(it)) for it in (divide(w * w, w2), divide(w2, w)))
            counts = counts.round(9)
        own, pooled = self._influence(self.spec), None
        if (metric := self.spec.mean_of_classes) and not self.spec.over_examples(self._datasets[0].capabilities):
            pooled = self._influence(MetricSpec(f"micro_{metric.name}", metric, "micro"))
        relevant, strata = own.relevant | pooled.relevant if pooled else own.relevant, None
        if self.has_mix:
            strata = self._numbered(self.table.c.s0_stratum)
            # Slices are compared class by class, so a class with any relevant example keeps all its examples.
            relevant = np.bincount(strata, relevant)[strata] > 0
        relevant &= counts > 0
        losses = [*own.losses, *(pooled.losses if pooled else ())]
        return Criteria(
            relevant,
            [Losses(it, weights, counts, self._clusters, strata).of(relevant) for it in losses],
            len(own.losses),
        )

    def p_against_the_rest(
        self, slicing: Slicing, number: int, values: tuple[Value, Value], resamples: int, seed: int
    ) -> float:
        """The test that `compare` makes of two unpaired runs. `values` are the rest's and the slice's, at one mix."""
        (scorer,) = scorers_for([self.spec], self._datasets[0].capabilities, self.averaging)
        inside = slicing.holds(slicing.key, constant(number))
        rows = self._rows(0, part=when(inside, constant(number), constant(-number)))
        dataset, samples = self._at_one_mix(slicing) if self.has_mix else self._dataset(0, rows), []
        for part in (-number, number):
            rows, cells = (
                sa.select(it).where(it.c.part == constant(part)).subquery() for it in (dataset.rows, dataset.cells)
            )
            population = Population(self.session, scorer, [replace(dataset, rows=rows, cells=cells)])
            samples.append(population.sample())
            population.close()
        p_value = GapTest(self.session, samples, resamples, seed).of_metric(values).p_value
        return 1.0 if p_value is None else p_value
