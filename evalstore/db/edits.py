"""Changes to stored runs."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among
from evalstore.errors import EvalstoreError
from evalstore.results.runs import Run
from evalstore.text.wording import nearest, quoted


def retag(session: Session, run: StoredRun, tags: Iterable[tuple[str, str]], remove: Sequence[str]) -> Run:
    for key in remove:
        if key not in run.run.tags:
            raise EvalstoreError(f"{run} has no tag {quoted(key)}.{nearest(key, run.run.tags)}")
    kept = {key: value for key, value in run.run.tags.items() if key not in remove} | dict(tags)
    session.run(
        sa.update(tables.runs).where(tables.runs.c.run_id == run.id).values(tags=json.dumps(kept, sort_keys=True))
    )
    return catalog.find_run(session, run.id).run


def delete(session: Session, runs: Sequence[StoredRun]) -> None:
    for table in tables.PER_RUN:
        session.run(sa.delete(table).where(among(table.c.run_id, (run.id for run in runs))))
    for table in (tables.joint_runs, tables.joint_cells):
        session.run(sa.delete(table).where(among(table.c.other_id, (run.id for run in runs))))


def is_input(session: Session, path: Path) -> bool:
    """Whether a stored run came from this file, or from a folder of parts that holds it."""
    runs, names = tables.runs.c, [str(place) for place in (path.resolve(), *path.resolve().parents)]
    return (
        session.first(sa.select(runs.run_id).where(runs.source.in_(names) | runs.truth_source.in_(names))) is not None
    )
