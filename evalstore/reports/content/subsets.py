"""The size and the first ids of every subset of examples that a page offers, in one pass over all its runs.

`evalstore examples` answers one such question. A page has one for each class, confusion and slice of each run and
each pair, which may be tens of thousands.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from evalstore.compare import outcomes
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, among, constant, each, f, integers, when
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.reports.content.pairs import Contrasts
from evalstore.reports.results import Mistake, Subset
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import is_unchanged

_ASSESSED = ("id", "n", "w", "truth_key", "is_right", "quality", "value", "merit", "mistakes", "confidence", "slices")
# A topic is what a subset is about. It is packed into one integer: its kind, and two codes that are each below this.
_CODES = 2**28
_UNANSWERED = _CODES - 1


class _Kind(IntEnum):
    ALL = 0
    TRUTH = 1
    PREDICTION = 2
    CONFUSION = 3
    SLICE = 4
    # A slice of the other run of a pair.
    LENT_SLICE = 5


class SubsetRows(NamedTuple):
    total: int
    ids: Sequence[str]


def _topic(kind: _Kind, first: Any = None, second: Any = None) -> Expr:
    packed: Expr = sa.cast(constant(kind * _CODES**2), sa.BigInteger)
    packed = packed if first is None else packed + sa.cast(first, sa.BigInteger) * constant(_CODES)
    return packed if second is None else packed + second


def _topics(kind: _Kind, codes: Expr) -> Expr:
    return each(f.coalesce(codes, integers(())), lambda code: _topic(kind, code))


class GradedRuns:
    """How each example went in each of a report's runs. Runs that store no rows are left out."""

    def __init__(
        self, session: Session, runs: Sequence[StoredRun], contrasts: Contrasts, spec: MetricSpec, averaging: Averaging
    ) -> None:
        self.session, self.spec, self.averaging = session, spec, averaging
        self.runs = {run.id: run for run in runs if run.schema.has_rows}
        self.datasets = {run_id: dataset_of(session, run) for run_id, run in self.runs.items()}
        # The pairs whose examples can be matched, both ways round.
        matched = [ids for ids, it in contrasts.items() if it.pairing.matched and set(ids) <= set(self.runs)]
        self.pairs = [*matched, *((second, first) for first, second in matched)]
        # The rows of `Task.mistakes`, for a task that tells kinds of mistake apart.
        self.mistakes = {
            run_id: session.stage(query)
            for run_id, dataset in self.datasets.items()
            if (query := dataset.task.mistakes(dataset.rows)) is not None
        }

    @property
    def _dataset(self) -> RunDataset:
        """The first run's, for what all of them share, such as the task."""
        return next(iter(self.datasets.values()))

    def count_mistakes(self, run_id: int) -> tuple[Mistake, ...]:
        if (rows := self.mistakes.get(run_id)) is None:
            return ()
        keys = [rows.c[name] for name in ("type", "side", "kind", "other")]
        query = sa.select(*keys, f.sum(rows.c.w)).where(rows.c.counts).group_by(*keys).order_by(*keys)
        found = (Mistake(*row) for row in self.session.rows(query))
        return tuple(sorted(found, key=lambda mistake: self._dataset.task.mistake_kinds.index(mistake.kind)))

    @cached_property
    def table(self) -> Relation:
        """A row for each example of each run. With no pair to compare, only the wrong ones."""
        parts = []
        for run_id, dataset in self.datasets.items():
            rows = outcomes.assessed(self.runs[run_id], dataset, self.spec, self.averaging)
            telling = f.row_number().over(order_by=outcomes.most_telling(rows))
            columns = [rows.c[name] for name in (*_ASSESSED, *dataset.task.outcome_columns)]
            query = sa.select(constant(run_id).label("run_id"), telling.label("telling"), *columns)
            if run_id in self.mistakes:
                query = query.add_columns(self._swaps(run_id, rows).label("swaps"))
            parts.append(query if self.pairs else query.where(~rows.c.is_right))
        return self.session.stage(sa.union_all(*parts))

    def _swaps(self, run_id: int, rows: Relation) -> Expr:
        """For an example of several items, the confusions in which one of its items was taken for another class."""
        mistakes = self.mistakes[run_id]
        true, taken = (tables.rows_of(tables.classes, run_id) for _ in range(2))
        named = mistakes.join(true, true.c.label == mistakes.c.type).join(taken, taken.c.label == mistakes.c.other)
        query = sa.select(f.list(_topic(_Kind.CONFUSION, true.c.code, taken.c.code))).select_from(named)
        return query.where(mistakes.c.position == rows.c.position, mistakes.c.counts).scalar_subquery()

    @cached_property
    def _worsened(self) -> Relation:
        """A row for each example on which `run_id` does worse than `other`, or which it breaks."""
        pairs = self.session.upload(self.pairs, other="INTEGER", run_id="INTEGER")
        before, after = self.table.alias(), self.table.alias()
        same = sa.and_(before.c.run_id == pairs.c.other, before.c.id == after.c.id)
        # Where two test sets differ, runs are compared on the examples that are the same in both.
        unchanged = is_unchanged(before, after)
        worse, broken = (
            outcomes.has_change(it, self._dataset, self.spec, before, after) for it in ("worsened", "broken")
        )
        query = sa.select(
            pairs.c.other,
            *(column for column in after.c if column.name not in ("truth_key", "merit", "quality")),
            before.c.slices.label("lent_slices"),
            *(f.coalesce(after.c[name] - before.c[name], constant(0)).label(name) for name in ("merit", "quality")),
            worse.label("worse"),
            broken.label("broken"),
        ).select_from(after.join(pairs, pairs.c.run_id == after.c.run_id).join(before, same))
        # Unless a right answer can be more or less right, only a wrong one is worse than another.
        wrong = [] if outcomes.has_own_values(self._dataset, self.spec) else [~after.c.is_right]
        return self.session.stage(query.where(*wrong, unchanged, sa.or_(worse, broken)))

    def changes(self) -> Mapping[tuple[int, int], Counter[str]]:
        """How many examples each pair's second run fixed, broke, improved and worsened."""
        counts = {pair: Counter[str]() for pair in self.pairs}
        if self.pairs:
            rows = self._worsened
            sums = (f.coalesce(f.sum(rows.c.n).filter(rows.c[name]), constant(0)) for name in ("worse", "broken"))
            query = sa.select(rows.c.other, rows.c.run_id, *sums).group_by(rows.c.other, rows.c.run_id)
            for other, run, worse, broken in self.session.rows(query):
                counts[other, run].update(worsened=int(worse), broken=int(broken))
                counts[run, other].update(improved=int(worse), fixed=int(broken))
        return counts

    def _class_topics(self, rows: Relation, *, paired: bool) -> tuple[list[Expr], list[Expr] | None]:
        """The classes that an example holds and, where it holds several, those that its mistakes are in."""
        # Where a task has items of its own, such as words, `--where truth=` means one of those and no class.
        has_items = self._dataset.task.items(self._dataset.rows, truth=True) is not None
        if has_items or any(Capability.CLASSES not in run.capabilities for run in self.runs.values()):
            return [], None
        if self._dataset.task.has_confusion:
            predicted = f.coalesce(rows.c.prediction, constant(_UNANSWERED))
            own = [_topic(_Kind.PREDICTION, predicted), _topic(_Kind.CONFUSION, rows.c.truth, predicted)]
            return [f.list_value(_topic(_Kind.TRUTH, rows.c.truth), *([] if paired else own))], None
        true, predicted = (f.list_distinct(f.list_concat(rows.c.hits, rows.c[name])) for name in ("misses", "extras"))
        held, wrong = [_topics(_Kind.TRUTH, true)], [_topics(_Kind.TRUTH, rows.c.misses)]
        if not paired:
            held.append(_topics(_Kind.PREDICTION, predicted))
            wrong.append(_topics(_Kind.PREDICTION, rows.c.extras))
            if "swaps" in rows.c:
                held.append(f.flatten(each(true, lambda a: each(predicted, lambda b: _topic(_Kind.CONFUSION, a, b)))))
                wrong.append(rows.c.swaps)
        return held, wrong

    def _firsts(self, rows: Relation, size: int, *, paired: bool) -> Select:
        held, wrong = self._class_topics(rows, paired=paired)
        topics = [f.list_value(_topic(_Kind.ALL)), *held, _topics(_Kind.SLICE, rows.c.slices)]
        if paired and len({tuple(it.schema.slices) for it in self.datasets.values()}) > 1:
            topics.append(_topics(_Kind.LENT_SLICE, rows.c.lent_slices))
        order = [rows.c[name] for name in (("merit", "quality", "telling") if paired else ("telling",))]
        long = sa.select(
            (rows.c.other if paired else sa.cast(sa.null(), sa.Integer)).label("other"),
            *(rows.c[name] for name in ("run_id", "id", "n")),
            *order,
            f.unnest(f.list_concat(*topics)).label("topic"),
            *([] if wrong is None else [f.list_concat(*wrong).label("wrong")]),
        )
        found = long.where(rows.c.worse if paired else ~rows.c.is_right).subquery()
        key: list[Any] = [found.c[column.name] for column in order]
        if wrong is not None:
            # A sentence that holds a class may be wrong in another. Those that are wrong in this one come first.
            key.insert(0, when(f.list_contains(found.c.wrong, found.c.topic), constant(0), constant(1)))
        keys = [found.c.other, found.c.run_id, found.c.topic]
        firsts = f.arg_min(found.c.id, f.row(*key) if key[1:] else key[0], constant(size))
        return sa.select(*keys, f.sum(found.c.n), firsts).group_by(*keys).order_by(*keys)

    def subsets(self, size: int) -> dict[Subset, SubsetRows]:
        """Each with its first `size` ids. A slice that is too small to have been counted has none."""
        slices = tables.slices.c
        query = sa.select(slices.run_id, slices.slice_id, slices.name, slices.value).where(slices.counted)
        named: defaultdict[int, dict[int, tuple[str, str]]] = defaultdict(dict)
        for run_id, slice_id, name, value in self.session.rows(query.where(among(slices.run_id, self.datasets))):
            named[run_id][slice_id] = (name, value)

        rows = list(self.session.rows(self._firsts(self.table, size, paired=False)))
        rows += self.session.rows(self._firsts(self._worsened, size, paired=True)) if self.pairs else []
        labels_of = {run_id: {it.code: it.label for it in own.classes} for run_id, own in self.datasets.items()}
        found: dict[Subset, SubsetRows] = {}
        for other, run_id, topic, total, ids in rows:
            (kind, first), second = divmod(topic // _CODES, _CODES), topic % _CODES
            labels, where = labels_of[run_id], list[tuple[str, str]]()
            if kind in (_Kind.TRUTH, _Kind.CONFUSION):
                where.append(("truth", labels[first]))
            if kind in (_Kind.PREDICTION, _Kind.CONFUSION):
                where.append(("prediction", labels.get(first if kind == _Kind.PREDICTION else second, "")))
            part = None
            if kind in (_Kind.SLICE, _Kind.LENT_SLICE):
                part = named[run_id if kind == _Kind.SLICE else other].get(first)
                if part is None:
                    continue
            found.setdefault(Subset(run_id, other, tuple(where), part), SubsetRows(int(total), ids))
        return found
