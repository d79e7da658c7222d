"""Which examples a review takes up: suspects, disputed ones, a sample of the pending ones, or chosen ones."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.diagnose.example import without_repeat
from evalstore.diagnose.options import SampleOptions, SuspectsOptions
from evalstore.diagnose.sample import draw_sample, test_set_of
from evalstore.diagnose.suspects import find_suspects
from evalstore.errors import EvalstoreError
from evalstore.interface.values import RunRef, whole
from evalstore.review.content import UNKNOWN, mark_of
from evalstore.review.drafts import Draft, QueueItem, QueueKind
from evalstore.testsets import versions
from evalstore.testsets.agreement import disputed_ids
from evalstore.testsets.examples import TRUTH, rater_field
from evalstore.testsets.labellings import labelled_examples, reviewed_ids
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.spelling import clean
from evalstore.text.times import now
from evalstore.text.wording import quoted

LONGEST_QUEUE = 1000


@dataclass(frozen=True)
class QueueRequest:
    """Disputed examples are those of a `test_set`, and chosen ones its `ids`. The other kinds go by `runs`."""

    kind: QueueKind
    reviewer: str
    runs: Sequence[RunRef] = ()
    test_set: str = ""
    as_rater: bool = False
    size: int | str = 100
    ids: Sequence[str] = ()


def _doubted(
    session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun], draft: Draft, size: int
) -> list[QueueItem]:
    """A suspect whose label a review has confirmed is still one, and nobody wants to be asked about it again."""
    done = reviewed_ids(session, test_set, rater_field(draft.reviewer) if draft.as_rater else TRUTH)
    if draft.kind == "disputed":
        items = list(map(QueueItem, disputed_ids(session, test_set, size + len(done))))
    else:
        found = find_suspects(session, runs, SuspectsOptions(limit=size + len(done))).suspects
        items = [QueueItem(it.id, suggested=it.proposal, score=it.score) for it in found]
    if not (fresh := [item for item in items if item.id not in done]):
        what = "disputed" if draft.kind == "disputed" else "suspect"
        raise EvalstoreError(f"No example of {test_set} is {what}{', apart from those reviewed before' * bool(items)}.")
    return fresh[:size]


def _chosen(
    session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun], ids: Sequence[str]
) -> list[QueueItem]:
    """Only those with a label. Pending ones that were picked by eye would bias every estimate."""
    ids = list(dict.fromkeys(without_repeat(session, runs[-1], it) if runs else it for it in ids))
    known = labelled_examples(session, test_set, ids)
    labelled = [it for it in ids if it in known and known[it].labellings]
    if not labelled:
        raise EvalstoreError(f"None of these examples has a label in {test_set}. A blind sample gives first labels.")
    return list(map(QueueItem, labelled))


def new_draft(database: Database, asked: QueueRequest) -> Draft:
    size, reviewer = whole(asked.size, "A review's size", 1, LONGEST_QUEUE), clean(asked.reviewer)
    if not reviewer:
        raise EvalstoreError("Give your name, so that the labels can be credited to you.")
    with database.writing() if asked.kind == "sample" else database.reading() as session:
        runs = list({run.id: run for run in (catalog.find_run(session, name) for name in asked.runs)}.values())
        by_name = asked.kind in ("disputed", "chosen")
        test_set = versions.find(session, asked.test_set) if by_name else test_set_of(session, runs)
        if asked.as_rater and reviewer in test_set.settings.judges:
            raise EvalstoreError(f"{quoted(reviewer)} is a judge of {test_set}, and so can't be a rater too.")
        uuids = [run.run.uuid for run in runs]
        draft = Draft(secrets.token_hex(6), asked.kind, test_set.name, uuids, reviewer, asked.as_rater, now(), [])
        if draft.is_blind:
            chosen = draw_sample(session, runs, SampleOptions(size=size))[1].chosen
            rows = session.rows(sa.select(chosen.c.example_id).order_by(chosen.c.place))
            draft.items = [QueueItem(row.example_id) for row in rows]
        elif asked.kind == "chosen":
            draft.items = _chosen(session, test_set, runs, asked.ids)[:size]
        else:
            draft.items = _doubted(session, test_set, runs, draft, size)
        known = labelled_examples(session, versions.find(session, test_set.name), [item.id for item in draft.items])
    for item in draft.items:
        item.seen = mark_of(known.get(item.id, UNKNOWN), draft)
    return draft
