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
from evalstore.db.sql import Expr, Relation, Select, among, constant, each, f, integers, only, when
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
    # Mistakes in a class, by its place among all the runs' classes.
    CLASS = 6
    # A kind of mistake, in a class or in any.
    MISTAKE = 7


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
        self.labels = {it.key: it.label for dataset in self.datasets.values() for it in dataset.classes}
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

    @cached_property
    def _has_classes(self) -> bool:
        # Where a task has items of its own, such as words, `--where truth=` means one of those and no class.
        has_items = self._dataset.task.items(self._dataset.rows, truth=True) is not None
        return not has_items and all(Capability.CLASSES in run.capabilities for run in self.runs.values())

    @property
    def _has_several_classes(self) -> bool:
        """In one example, which may be right in one of them and wrong in another."""
        return self._has_classes and not self._dataset.task.has_confusion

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
                query = query.add_columns(*self._of_mistakes(run_id, rows))
            if self._has_several_classes:
                place = {key: n for n, key in enumerate(self.labels)}
                places, wrong = (
                    integers(place[it.key] for it in dataset.classes),
                    f.list_concat(rows.c.misses, rows.c.extras),
                )
                query = query.add_columns(
                    f.list_select(places, each(wrong, lambda code: code + constant(1))).label("wrong")
                )
            parts.append(query if self.pairs else query.where(~rows.c.is_right))
        return self.session.stage(sa.union_all(*parts))

    def _of_mistakes(self, run_id: int, rows: Relation) -> list[Expr]:
        """An example's topics: the `swaps` of one of its items for another class, and its `kinds` of mistake."""
        mistakes = self.mistakes[run_id]
        true, taken = (tables.rows_of(tables.classes, run_id) for _ in range(2))
        named = mistakes.join(true, true.c.label == mistakes.c.type).outerjoin(taken, taken.c.label == mistakes.c.other)
        kind = f.list_position(f.list_value(*self._dataset.task.mistake_kinds), mistakes.c.kind) - constant(1)
        kinds = f.list_value(*(_topic(_Kind.MISTAKE, kind, code) for code in (true.c.code, constant(_UNANSWERED))))
        topics = {
            "swaps": f.list(_topic(_Kind.CONFUSION, true.c.code, taken.c.code)),
            "kinds": f.list_distinct(f.flatten(f.list(kinds))),
        }
        own = mistakes.c.position == rows.c.position, mistakes.c.counts
        return [
            sa.select(it).select_from(named).where(*own).scalar_subquery().label(name) for name, it in topics.items()
        ]

    @cached_property
    def _worsened(self) -> Relation:
        """A row for each example on which `run_id` does worse than `other`, if only in one of its classes."""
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
        conditions = [worse, broken]
        if self._has_several_classes:

            def times(side: Relation, place: Expr) -> Expr:
                return f.len(f.list_where(side.c.wrong, each(side.c.wrong, lambda it: it == place)))  # type: ignore[no-any-return]

            classes = only(f.list_distinct(after.c.wrong), lambda place: times(after, place) > times(before, place))
            query = query.add_columns(classes.label("worse_classes"))
            conditions.append(f.len(classes) > constant(0))
        # Unless a right answer can be more or less right, only a wrong one is worse than another.
        wrong = [] if outcomes.has_own_values(self._dataset, self.spec) else [~after.c.is_right]
        return self.session.stage(query.where(*wrong, unchanged, sa.or_(*conditions)))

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

    def _class_topics(self, rows: Relation, *, paired: bool) -> list[Expr]:
        if not self._has_classes:
            return []
        if self._dataset.task.has_confusion:
            predicted = f.coalesce(rows.c.prediction, constant(_UNANSWERED))
            own = [_topic(_Kind.PREDICTION, predicted), _topic(_Kind.CONFUSION, rows.c.truth, predicted)]
            return [
                when(
                    rows.c.worse if paired else sa.true(),
                    f.list_value(_topic(_Kind.TRUTH, rows.c.truth), *([] if paired else own)),
                )
            ]
        if paired:
            return [_topics(_Kind.CLASS, rows.c.worse_classes)]
        sides = ((_Kind.TRUTH, rows.c.misses), (_Kind.PREDICTION, rows.c.extras))
        topics = [_topics(kind, f.list_distinct(codes)) for kind, codes in sides]
        if "swaps" in rows.c:
            true, given = (f.list_distinct(f.list_concat(rows.c.hits, codes)) for _, codes in sides)
            topics += [
                rows.c.kinds,
                f.flatten(each(true, lambda a: each(given, lambda b: _topic(_Kind.CONFUSION, a, b)))),
            ]
        return topics

    def _firsts(self, rows: Relation, size: int, *, paired: bool) -> Select:
        whole = [f.list_value(_topic(_Kind.ALL)), _topics(_Kind.SLICE, rows.c.slices)]
        if paired and len({tuple(it.schema.slices) for it in self.datasets.values()}) > 1:
            whole.append(_topics(_Kind.LENT_SLICE, rows.c.lent_slices))
        topics = [
            when(rows.c.worse if paired else sa.true(), f.list_concat(*whole)),
            *self._class_topics(rows, paired=paired),
        ]
        order = [rows.c[name] for name in (("merit", "quality", "telling") if paired else ("telling",))]
        long = sa.select(
            (rows.c.other if paired else sa.cast(sa.null(), sa.Integer)).label("other"),
            *(rows.c[name] for name in ("run_id", "id", "n", "swaps") if name in rows.c),
            *order,
            f.unnest(f.list_concat(*topics)).label("topic"),
        )
        found = (long if paired else long.where(~rows.c.is_right)).subquery()
        key: list[Any] = [found.c[column.name] for column in order]
        if "swaps" in found.c:
            # A sentence can hold two classes without taking one for the other. Those that do come first.
            key.insert(0, when(f.list_contains(found.c.swaps, found.c.topic), constant(0), constant(1)))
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
        found, every_label = dict[Subset, SubsetRows](), list(self.labels.values())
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
            subset = Subset(run_id, other, tuple(where), part)
            if kind == _Kind.CLASS:
                subset = subset._replace(classes=(("truth", every_label[first]),))
            elif kind == _Kind.MISTAKE:
                subset = subset._replace(label=labels.get(second), mistake=self._dataset.task.mistake_kinds[first])
            found.setdefault(subset, SubsetRows(int(total), ids))
        return found
