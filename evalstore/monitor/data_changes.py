"""Where a series' test set changed, and how the model did on the examples that stayed."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from evalstore.compare.pairing import for_monitoring, is_lone_class
from evalstore.compare.shared import shared_values
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among
from evalstore.metrics.names import MetricSpec
from evalstore.monitor.class_history import ClassHistory
from evalstore.monitor.log import fingerprints
from evalstore.monitor.results import DataChange
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks import TASKS
from evalstore.text.wording import number, plural, quoted_listing

# After so many turnovers in a row, a series that had a test set is taken to run on fresh examples.
_FRESH_AFTER = 3


class _Shared(NamedTuple):
    """As `tables.shared_values` keeps it. Values that come with no counts are those of the shared classes."""

    shared: int | None
    changed_truths: int | None
    earlier_value: float | None
    value: float | None


_TYPES = {"run_id": "INTEGER", "earlier_id": "INTEGER", "test_sets": "VARCHAR", "metric": "VARCHAR"}
_TYPES |= dict(zip(_Shared._fields, ("BIGINT", "BIGINT", "DOUBLE", "DOUBLE"), strict=True))


def differs(earlier: StoredRun, run: StoredRun) -> bool:
    (method, content), (earlier_method, earlier_content) = (it.run.test_set.split("-") for it in (run, earlier))
    # Fingerprints made by different hash functions say nothing about each other.
    return content != earlier_content if method == earlier_method else run.run.examples != earlier.run.examples


class _Overlaps:
    """Rows are read once for each change, and what they show is kept."""

    def __init__(self, session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> None:
        self.session, self.spec, table = session, spec, tables.shared_values
        query = sa.select(table).where(
            among(table.c.run_id, (run.id for run in runs)), table.c.metric == spec.cache_key
        )
        rows = session.rows(query) if session.caching else ()
        self.known = {tuple(row[:4]): _Shared(*row[4:]) for row in rows}

    def of(self, earlier: StoredRun, run: StoredRun) -> _Shared:
        key = (run.id, earlier.id, fingerprints(run.run, earlier.run), self.spec.cache_key)
        if earlier.run.task != run.run.task or not all(self.spec.applies(it.capabilities) for it in (earlier, run)):
            return _Shared(None, None, None, None)
        if key not in self.known:
            session, runs, specs = self.session, (earlier, run), [self.spec]
            pairing = for_monitoring(session, runs, (dataset_of(session, earlier), dataset_of(session, run)), specs)
            before, after = shared_values(session, runs, pairing, specs).get(self.spec.name, (None, None))
            counts = (None, None) if pairing.left_out else (pairing.shared, pairing.changed_truths)
            self.known[key] = _Shared(*counts, before, after)
            self.session.keep(tables.shared_values, self.session.upload([(*key, *self.known[key])], **_TYPES))
        return self.known[key]


def _classes(labels: Sequence[str]) -> str:
    return f"the {'class' if len(labels) == 1 else 'classes'} {quoted_listing(labels)}"


def _change(runs: Sequence[StoredRun], index: int, found: _Shared, classes: ClassHistory, metric: str) -> DataChange:
    earlier, run = runs[index - 1].run, runs[index].run
    had, has = classes.support[index - 1] > 0, classes.support[index] > 0
    new, gone = (tuple(classes.labels[int(i)] for i in np.flatnonzero(mask)) for mask in (has & ~had, had & ~has))
    added, removed = (None if found.shared is None else it.examples - found.shared for it in (run, earlier))
    unit, parts = TASKS[run.task].unit, []
    if added is None and run.examples != earlier.examples:
        parts.append(f"{plural(run.examples, unit)} in place of {earlier.examples:,}")
    parts += [f"{plural(count, unit)} {what}" for count, what in ((added, "added"), (removed, "removed")) if count]
    parts += [f"the truth changed in {found.changed_truths:,}"] if found.changed_truths else []
    parts += [f"{_classes(labels)} {what}" for labels, what in ((new, "added"), (gone, "removed")) if labels]
    otherwise = "other weights" if found.shared is not None else "other examples or truth"
    summary = f"The test set changed: {', '.join(parts or [otherwise])}."
    if found.value is None or found.earlier_value is None:
        summary += " The model can't be judged on shared examples, so a gap may come from the data."
    else:
        stayed = plural((found.shared or 0) - (found.changed_truths or 0), f"shared {unit}")
        stayed = "shared classes" if found.shared is None else stayed
        went = f"went from {number(found.earlier_value)} to" if found.earlier_value != found.value else "stayed at"
        summary += f" On the {stayed}, {metric} {went} {number(found.value)}."
    values = found.earlier_value, found.value
    return DataChange(run, found.shared, added, removed, found.changed_truths, new, gone, *values, summary)


def _is_same(change: DataChange, run: StoredRun) -> bool:
    """Fingerprints also differ where a harness has only put the examples in another order."""
    return (change.added, change.removed, change.changed_truths) == (0, 0, 0) and run.schema.has_content


def _has_other_classes(classes: ClassHistory, index: int) -> bool:
    """Whether a run has a class that none before it had, or lacks one that all had, and not by the luck of a sample."""
    before, after = classes.support[index - 1], classes.support[index]
    for own, other, was_held in ((after, before, False), (before, after, True)):
        lone = np.flatnonzero((other == 0) & (own > 0))
        lone = lone[((classes.support[:index, lone] > 0) == was_held).all(axis=0)]
        if lone.size and is_lone_class(own[lone].max(), own.sum(), other.sum()):
            return True
    return False


def find_changes(
    session: Session, runs: Sequence[StoredRun], spec: MetricSpec, classes: ClassHistory
) -> tuple[dict[int, DataChange], bool]:
    """The changes by their run's place among the scored `runs`, and whether the series runs on fresh examples.

    Fresh examples are no change of test set, unless the classes change. They show as one turnover after another: each
    run has dropped examples and taken in others, as a sample of live traffic or a rolling window does. Two in a row
    may be a test set that was changed twice, and so may any that the next run stays with.
    """
    steps = [False, *itertools.starmap(differs, itertools.pairwise(runs))]
    overlaps = _Overlaps(session, runs, spec) if any(steps) else None
    changes, turnovers, in_a_row = dict[int, DataChange](), 0, 0
    for index, differing in enumerate(steps):
        # One repeated night doesn't make a test set of fresh examples.
        is_fresh = 2 * turnovers > index or in_a_row >= (_FRESH_AFTER if changes else 1)
        is_fresh &= turnovers >= _FRESH_AFTER or steps[index + 1 : index + 2] != [False]
        after_turnover = differing and is_fresh
        if overlaps and differing and (not is_fresh or _has_other_classes(classes, index)):
            change = _change(runs, index, overlaps.of(runs[index - 1], runs[index]), classes, spec.name)
            after_turnover = None in (change.value, change.shared) or bool(change.added and change.removed)
            # A second run that shares little with the first is fresh, unless the third stays with its examples.
            if (change.value is not None or index > 1 or steps[2:3] == [False]) and not _is_same(change, runs[index]):
                changes[index] = change
        turnovers, in_a_row = turnovers + after_turnover, (in_a_row + 1) * after_turnover
    return changes, 2 * turnovers >= len(runs) > 0 and len(changes) < turnovers
