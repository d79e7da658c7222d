"""Whether two runs were scored on the same examples with the same truth."""

from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import constant, f
from evalstore.sampling.cells import identity
from evalstore.tasks.base import RunDataset
from evalstore.text.wording import plural


@dataclass(frozen=True)
class Pairing:
    paired: bool
    # Examples in both runs, and how many of them have another truth. None where that can't be known.
    shared: int | None
    changed_truths: int | None
    # Why the runs are not paired.
    reason: str | None = None


def pair(session: Session, runs: tuple[StoredRun, StoredRun], datasets: tuple[RunDataset, RunDataset]) -> Pairing:
    first, second = (run.schema for run in runs)
    if not (first.has_rows and second.has_rows):
        return Pairing(False, None, None, "a run counted on Spark has no stored rows to match")
    if first.has_ids != second.has_ids:
        return Pairing(False, None, None, "only one of them has ids, so their examples can't be matched")
    if first.shuffle != second.shuffle:
        return Pairing(
            False, None, None, "they have no ids, and a data frame's index shows their rows in different orders"
        )
    sizes = [run.run.examples for run in runs]
    if runs[0].run.test_set == runs[1].run.test_set:
        return Pairing(True, sizes[0], 0)

    # Fingerprints also differ where only the hash function or the rounding of weights does, so look at the rows.
    a, b = (dataset.task.readable(dataset.rows, run.id).subquery() for run, dataset in zip(runs, datasets, strict=True))
    both = f.least(a.c.n, b.c.n)
    reweighed = sa.or_(a.c.n != b.c.n, f.abs(a.c.w - b.c.w) > a.c.w * constant(1e-9))
    query = sa.select(f.sum(both), f.sum(both).filter(a.c.truth_key != b.c.truth_key), f.sum(both).filter(reweighed))
    same = identity(datasets[0], a) == identity(datasets[0], b)
    shared, changed, other_weights = (int(count or 0) for count in session.one(query.select_from(a.join(b, same))))
    if shared == sizes[0] == sizes[1] and not changed and not other_weights:
        return Pairing(True, shared, 0)
    reason = f"of their {sizes[0]:,} and {plural(sizes[1], datasets[0].task.unit)}, {shared:,} are shared"
    reason += "" if first.has_ids else " by position"
    reason += f", and the truth changed in {changed:,}" if shared else ""
    reason += f", and the weight or count in {other_weights:,}" if other_weights else ""
    return Pairing(False, shared, changed, reason)
