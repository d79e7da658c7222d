"""The splits of a cross-validation, which may have been repeated."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import sqlalchemy as sa

from evalstore.compare.members import Members, replicate_tags, tag_of
from evalstore.compare.pairing import on_shared_examples
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import f
from evalstore.scoring.datasets import dataset_of


def splits_of(session: Session, members: Members, tag: str) -> dict[int, Hashable]:
    """By run id, what the runs on one split have in common. It is their fold, unless each repeat was split anew.

    Averaging the folds of such repeats would shrink the variance that the test corrects by, though no data was added.
    """
    within: defaultdict[Hashable, list[StoredRun]] = defaultdict(list)
    for value, runs in members.items():
        for run in runs:
            within[value, tag_of(run, tag)].append(run)
    several = {frozenset(run.run.test_set for run in runs): runs for runs in within.values() if len(runs) > 1}
    anew = sum(len(test_sets) > 1 and not on_shared_examples(session, runs) for test_sets, runs in several.items())
    repeated = 2 * anew > len(several)

    def repeat(run: StoredRun) -> Hashable:
        return tuple(pair for pair in replicate_tags(run) if pair[0] != tag) or run.run.test_set

    return {run.id: (tag_of(run, tag), repeated and repeat(run)) for runs in members.values() for run in runs}


def parts_of(session: Session, runs: Sequence[StoredRun], tag: str) -> float:
    """The size of the whole data, in test sets. It is the number of folds, unless their ids show that they overlap."""
    folds, runs = len({tag_of(run, tag) for run in runs}), list({run.run.test_set: run for run in runs}.values())
    if not all(run.run.examples and run.schema.has_rows and run.schema.has_ids for run in runs):
        return folds
    c = sa.union_all(*(sa.select(dataset_of(session, run).rows.c.example_id) for run in runs)).subquery().c
    ids, rows = session.one(sa.select(f.count(c.example_id.distinct()), f.count()))
    # Row numbers that start again in each fold say nothing of overlap, and are no more than the largest fold has.
    are_row_numbers = ids < 1.1 * max(run.run.examples for run in runs)
    return folds if are_row_numbers else min(folds, float(len(runs) * ids / rows))
