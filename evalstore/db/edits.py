"""Changes to stored runs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.options import DeleteOptions, TagOptions
from evalstore.db.session import Session
from evalstore.db.sql import among, f
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.interface.values import RunRef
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


def retag(database: Database, name: RunRef, tags: Iterable[tuple[str, str]], options: TagOptions) -> Run:
    with database.writing() as session:
        run = catalog.find_run(session, name, options.experiment)
        for key in options.remove:
            if key not in run.run.tags:
                raise EvalstoreError(f"{run} has no tag {quoted(key)}.{nearest(key, run.run.tags)}")
        kept = {key: value for key, value in run.run.tags.items() if key not in options.remove}
        set_tags(session, run, kept | dict(tags))
        return catalog.find_run(session, run.id).run


def delete_runs(database: Database, names: Sequence[RunRef], options: DeleteOptions) -> Rows[Run]:
    with database.reading() if options.dry_run else database.writing() as session:
        found = {run.id: run for run in (catalog.find_any_run(session, name, options.experiment) for name in names)}
        if not options.dry_run:
            delete(session, list(found.values()))
    return Rows(run.run for run in found.values())


def delete(session: Session, runs: Sequence[StoredRun]) -> None:
    stored = tables.runs.c
    gone = sa.select(stored.run_id.label("id"), stored.uuid, sa.true().label("deleted"))
    session.insert(tables.absent_runs, gone.where(among(stored.run_id, (run.id for run in runs))))
    for table in tables.PER_RUN:
        session.run(sa.delete(table).where(among(table.c.run_id, (run.id for run in runs))))
    for table in (tables.joint_runs, tables.joint_cells):
        session.run(sa.delete(table).where(among(table.c.other_id, (run.id for run in runs))))
