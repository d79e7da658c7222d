"""Corrections that were made only where one run erred.

Reviewing one model's mistakes finds the wrong labels that count against it, and none of those that count for it.
"""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.compare.pairing import Datasets, Pairing, Runs
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import constant, f
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Metric
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import identity, restricted
from evalstore.tasks.rows import dataset_from
from evalstore.testsets import versions
from evalstore.testsets.examples import TRUTH, ids_of

# The fewest corrections that can show it, and how many of them there are for each one in the other run's favour.
_FEWEST, _LOPSIDED = 5, 10


@dataclass(frozen=True)
class OneSided:
    metric: Metric
    # The side that was reviewed, and how many corrections were in its favour and in the other's.
    favoured: int
    corrections: tuple[int, int]
    # How many examples only the other run gets wrong, by labels that nobody has looked at again.
    unchecked: int
    uncorrected: Datasets


def one_sided_corrections(session: Session, runs: Runs, pairing: Pairing, spec: MetricSpec) -> OneSided | None:
    """None once half of the other run's own mistakes have been looked at too, whether or not that changed a label."""
    truth, stored = runs[0].run.truth, tables.truth_values.c
    if not (pairing.matched and truth and truth == runs[1].run.truth) or spec.measure or runs[0].run.rater:
        return None
    if sum(row.changed for row in versions.rows_of(session, truth.name)[: truth.version]) < _FEWEST:
        return None
    test_set, answered = (
        versions.find(session, truth.name, truth.version),
        tables.rows_of(tables.predictions, runs[0].id),
    )
    again = sa.select(stored.number, f.count(stored.depth).label("rulings")).where(
        stored.test_set == truth.name, stored.field == TRUTH
    )
    again = again.where(stored.number.in_(sa.select(answered.c.number))).group_by(stored.number)
    reviewed = session.stage(again.having(f.count() > constant(1)))
    if session.count(sa.select(reviewed).where(reviewed.c.rulings > constant(1)).subquery()) < _FEWEST:
        return None
    from evalstore.testsets.runs import parse_stored  # It loads the layouts.

    def uncorrected(side: int) -> RunDataset:
        now, run, first = pairing.datasets[side], runs[side], replace(test_set, uncorrected=True)
        parsed = session.once(("uncorrected", run.id, truth), lambda: parse_stored(session, first, run, text=False))
        dataset = dataset_from(now.task, parsed)
        compared = identity(dataset, dataset.rows).in_(sa.select(identity(now, now.rows)).correlate(None))
        return dataset if pairing.paired else replace(restricted(dataset, compared), pending=dataset.pending)

    datasets = uncorrected(0), uncorrected(1)
    rows, ids = [it.rows.alias() for it in (*datasets, *pairing.datasets)], ids_of(test_set)
    names, quality = [identity(datasets[0], it) for it in rows], [datasets[0].task.quality(it) for it in rows]
    before, after = quality[1] - quality[0], quality[3] - quality[2]
    seen = sa.select(ids.c.example_id if test_set.has_ids else ids.c.number).where(ids.c.number == reviewed.c.number)
    counts = [
        after < before,
        after > before,
        before < 0,
        before > 0,
        (before < 0) & names[0].in_(seen),
        (before > 0) & names[0].in_(seen),
    ]
    found = session.one(
        sa.select(*(f.count().filter(it) for it in counts)).where(*(it == names[0] for it in names[1:]))
    )
    favoured = int(found[1] > found[0])
    gained, lost, leads, checked = found[favoured], found[1 - favoured], found[2 + favoured], found[4 + favoured]
    if gained < _FEWEST or gained < _LOPSIDED * lost or 2 * checked >= leads:
        return None
    return OneSided(spec.metric, favoured, (gained, lost), leads - checked, datasets)
