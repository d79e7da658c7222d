"""A log's own figure, held against the accuracy that is about to be stored."""

import sqlalchemy as sa

from evalstore.db.sql import f
from evalstore.tasks.rows import ParsedRun, RunInput
from evalstore.text.notes import Note
from evalstore.text.wording import number


def differences(job: RunInput, parsed: ParsedRun) -> list[Note]:
    """Against another truth than the log's, the two have nothing to do with each other."""
    stated = next((it for it in job.run.stated if it.tags.items() <= job.options.tag.items()), None)
    if stated is None or job.truths or job.options.test_set or "truth" not in parsed.cells.c:
        return []
    cells = parsed.cells.c
    right, size = job.session.one(sa.select(f.sum(cells.w).filter(cells.truth == cells.prediction), f.sum(cells.w)))
    ours = (right or 0) / size
    if not stated.causes if stated.value is None else abs(stated.value - ours) < 1e-9:
        return []
    theirs = (
        f"{stated.tool}'s figure differs" if stated.value is None else f"{stated.tool} reports {number(stated.value)}"
    )
    reason = (
        f", as it {' and '.join(stated.causes)}" if stated.causes else ". The log doesn't say why; it may be incomplete"
    )
    return [
        Note(
            "differs_from_harness",
            f"Accuracy is {number(ours)}, with {right or 0:,g} of {size:,g} wholly right. {theirs}{reason}.",
        )
    ]
