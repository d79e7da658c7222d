"""Changes to stored runs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among, f
from evalstore.errors import EvalstoreError
from evalstore.results.runs import Run
from evalstore.text.times import now
from evalstore.text.wording import nearest, quoted


def set_tags(session: Session, run: StoredRun, tags: Mapping[str, str]) -> None:
    """Each difference is recorded with its time, so that it can travel to other stores."""
    changes = tables.tag_changes
    latest = session.one(sa.select(f.max(changes.c.changed_at)).where(changes.c.run_id == run.id))[0]
    # A change made here comes after all that this store has seen, whatever the clocks say.
    moment = max(catalog.naive(now()), (latest or datetime.min) + timedelta(microseconds=1))
    for key in sorted({*run.run.tags, *tags}):
        if tags.get(key) != run.run.tags.get(key):
            session.insert_row(changes, run_id=run.id, key=key, value=tags.get(key), changed_at=moment)
    changed = sa.update(tables.runs).where(tables.runs.c.run_id == run.id)
    session.run(changed.values(tags=json.dumps(dict(tags), sort_keys=True)))


def retag(session: Session, run: StoredRun, tags: Iterable[tuple[str, str]], remove: Sequence[str]) -> Run:
    for key in remove:
        if key not in run.run.tags:
            raise EvalstoreError(f"{run} has no tag {quoted(key)}.{nearest(key, run.run.tags)}")
    kept = {key: value for key, value in run.run.tags.items() if key not in remove} | dict(tags)
    set_tags(session, run, kept)
    return catalog.find_run(session, run.id).run


def delete(session: Session, runs: Sequence[StoredRun]) -> None:
    stored = tables.runs.c
    gone = sa.select(stored.run_id.label("id"), stored.uuid, sa.true().label("deleted"))
    session.insert(tables.absent_runs, gone.where(among(stored.run_id, (run.id for run in runs))))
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
