"""Whether a backup may take the place of a file that is a store."""

from pathlib import Path

import sqlalchemy as sa

from evalstore.db import formats, tables
from evalstore.db.attach import attached
from evalstore.db.database import read_info
from evalstore.db.session import QueryError, Session

# What people's work leaves in a store, and the columns that tell one piece of it from another.
_WORK = {
    tables.runs: ("run_id", "ingested_at"),
    tables.checks: ("run_id", "checked_at"),
    tables.acceptances: ("run_id", "accepted_at"),
    tables.tag_changes: ("run_id", "changed_at"),
    tables.truth_versions: ("uuid",),
    tables.absent_runs: ("uuid", "deleted"),
    tables.deleted_versions: ("uuid",),
}


def _other(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns), schema="other")


def _holds_more(session: Session, table: sa.Table, keys: tuple[str, ...]) -> bool:
    """Whether the other store has a row that this one lacks, and has not deleted."""
    theirs, gone = _other(table.name, *keys), tables.absent_runs.c
    query = sa.select(theirs)
    if table is tables.absent_runs:
        query = query.where(theirs.c.deleted)
    elif table is tables.truth_versions:
        query = query.where(theirs.c.uuid.not_in(sa.select(tables.deleted_versions.c.uuid)))
    elif "run_id" in keys:
        runs = _other(tables.runs.name, "run_id", "uuid").alias()
        deleted = sa.select(runs.c.run_id).where(runs.c.uuid.in_(sa.select(gone.uuid).where(gone.deleted)))
        query = query.where(theirs.c.run_id.not_in(deleted))
    ours = sa.select(*(table.c[key] for key in keys))
    return session.count(sa.except_(query, ours).subquery()) > 0


def is_earlier_copy(session: Session, path: Path) -> bool:
    """Whether the database at `path` is a copy of the attached store, in which nothing was done that this one lacks."""
    try:
        with attached(session, path.resolve(), "other"):
            info = {row.key: row.value for row in session.rows(sa.select(_other(tables.info.name, "key", "value")))}
            (revision,) = session.one(sa.select(_other("evalstore_version", "version_num")))
            if info.get("store_id") != read_info(session, "store_id") or revision not in formats.REVISIONS:
                return False
            if int(info.get("last_run_id", 0)) > int(read_info(session, "last_run_id") or 0):
                return False
            # The first format lacks most of these tables.
            return revision == formats.REVISIONS[0] or not any(_holds_more(session, *it) for it in _WORK.items())
    except QueryError:
        return False
