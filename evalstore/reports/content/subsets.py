"""The size and the first ids of every subset of examples that a page offers, in one pass over all its runs.

`evalstore examples` answers one such question. A page has one for each class, confusion and slice of each run and
each pair, which may be tens of thousands.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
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
from evalstore.reports.results import Subset
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import is_unchanged

_ASSESSED = ("id", "n", "w", "truth_key", "is_right", "quality", "value", "merit", "mistakes", "confidence", "slices")
# A topic is packed into one number, of its kind and two codes under this.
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
    """How each example went in each of several runs of one task, as one table."""

    def __init__(
        self,
        session: Session,
        runs: Sequence[tuple[StoredRun, RunDataset]],
        mistakes: Mapping[int, Relation | None],
        pairs: Sequence[tuple[int, int]],
        spec: MetricSpec,
        averaging: Averaging,
    ) -> None:
        """`pairs` are the ids of runs whose examples can be matched."""
        self.session, self.spec, self.dataset = session, spec, runs[0][1]
        self.datasets = {run.id: dataset for run, dataset in runs}
        self.labels = {run.id: {found.code: found.label for found in it.classes} for run, it in runs}
        # Where a task has items of its own, such as words, `--where truth=` means one of those and no class.
        by_class = self.dataset.task.items(self.dataset.rows, truth=True) is None
        self.has_classes = by_class and all(Capability.CLASSES in run.capabilities for run, _ in runs)
        self.pairs = [*pairs, *((second, first) for first, second in pairs)]

        def graded(run: StoredRun, dataset: RunDataset) -> Select:
            rows = outcomes.assessed(run, dataset, spec, averaging)
            telling = f.row_number().over(order_by=outcomes.most_telling(rows))
            columns = [rows.c[name] for name in (*_ASSESSED, *dataset.task.outcome_columns)]
            query = sa.select(constant(run.id).label("run_id"), telling.label("telling"), *columns)
            if (wrong := mistakes[run.id]) is not None:
                query = query.add_columns(self._swaps(run, wrong, rows).label("swaps"))
            return query if pairs else query.where(~rows.c.is_right)

        self.table = session.stage(sa.union_all(*(graded(*run) for run in runs)))
        self.worsened = self._stage_worsened() if pairs else None

    @staticmethod
    def _swaps(run: StoredRun, mistakes: Relation, rows: Relation) -> Expr:
        """The confusions that an example of several items truly has."""
        true, taken = (tables.rows_of(tables.classes, run.id) for _ in range(2))
        named = mistakes.join(true, true.c.label == mistakes.c.type).join(taken, taken.c.label == mistakes.c.other)
        query = sa.select(f.list(_topic(_Kind.CONFUSION, true.c.code, taken.c.code))).select_from(named)
        return query.where(mistakes.c.position == rows.c.position, mistakes.c.counts).scalar_subquery()

    def _stage_worsened(self) -> Relation:
        """A row for each example on which `run_id` does worse than `other`, or which it breaks."""
        pairs = self.session.upload(self.pairs, other="INTEGER", run_id="INTEGER")
        before, after = self.table.alias(), self.table.alias()
        same = sa.and_(before.c.run_id == pairs.c.other, before.c.id == after.c.id)
        # Where two test sets differ, runs are compared on the examples that are the same in both.
        unchanged = is_unchanged(before, after)
        worse, broken = (
            outcomes.has_change(it, self.dataset, self.spec, before, after) for it in ("worsened", "broken")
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
        wrong = [] if outcomes.has_own_values(self.dataset, self.spec) else [~after.c.is_right]
        return self.session.stage(query.where(*wrong, unchanged, sa.or_(worse, broken)))

    def changes(self) -> Mapping[tuple[int, int], Counter[str]]:
        """How many examples each pair's second run fixed, broke, improved and worsened."""
        counts = {pair: Counter[str]() for pair in self.pairs}
        if (rows := self.worsened) is not None:
            sums = (f.coalesce(f.sum(rows.c.n).filter(rows.c[name]), constant(0)) for name in ("worse", "broken"))
            query = sa.select(rows.c.other, rows.c.run_id, *sums).group_by(rows.c.other, rows.c.run_id)
            for other, run, worse, broken in self.session.rows(query):
                counts[other, run].update(worsened=int(worse), broken=int(broken))
                counts[run, other].update(improved=int(worse), fixed=int(broken))
        return counts

    def _class_topics(self, rows: Relation, *, paired: bool) -> tuple[list[Expr], list[Expr] | None]:
        """The classes that an example holds and, where it holds several, those that its mistakes are in."""
        if not self.has_classes:
            return [], None
        if self.dataset.task.has_confusion:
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
        rows += [] if self.worsened is None else self.session.rows(self._firsts(self.worsened, size, paired=True))
        found: dict[Subset, SubsetRows] = {}
        for other, run_id, topic, total, ids in rows:
            (kind, first), second = divmod(topic // _CODES, _CODES), topic % _CODES
            labels, where = self.labels[run_id], list[tuple[str, str]]()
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
