"""Files that commands write, which must never take the place of a store or of a run's input."""

from pathlib import Path

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.attach import is_database
from evalstore.db.database import Database
from evalstore.db.info import read_info
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Written
from evalstore.text.output import PathLike


def _work_in(session: Session) -> set[tuple[object, ...]]:
    """A mark of each thing that people have done in a store, led by the UUID of its run or version."""
    runs, gone, found = tables.runs, tables.absent_runs, set[tuple[object, ...]]()
    times = [tables.checks.c.checked_at, tables.acceptances.c.accepted_at, tables.tag_changes.c.changed_at]
    for query in (
        sa.select(runs.c.uuid, runs.c.ingested_at),
        *(sa.select(runs.c.uuid, time).where(time.table.c.run_id == runs.c.run_id) for time in times),
        sa.select(tables.truth_versions.c.uuid, tables.truth_versions.c.created_at),
        sa.select(gone.c.uuid).where(gone.c.deleted),
        sa.select(tables.deleted_versions.c.uuid),
    ):
        found.update(map(tuple, session.rows(query)))
    return found


def _is_earlier_copy(database: Database, session: Session, path: Path) -> bool:
    """Whether the database at `path` is a copy of the attached store, in which nothing was done that this one lacks."""
    try:
        with database.foreign(path).reading() as other:
            store_id, theirs = read_info(other, "store_id"), _work_in(other)
    except EvalstoreError:
        return False
    ours = _work_in(session)
    # A UUID alone marks what was deleted, and takes with it all that was done to that.
    return store_id == read_info(session, "store_id") and all(it in ours or it[:1] in ours for it in theirs)


def _is_input(session: Session, path: Path) -> bool:
    """Whether a stored run came from this file, or from a folder of parts that holds it."""
    runs, names = tables.runs.c, [str(place) for place in (path.resolve(), *path.resolve().parents)]
    return (
        session.first(sa.select(runs.run_id).where(runs.source.in_(names) | runs.truth_source.in_(names))) is not None
    )


def output_path(database: Database, session: Session, output: PathLike, *, is_backup: bool = False) -> Path:
    """A file that is safe to write. The store must be attached."""
    path = Path(output).expanduser()
    is_own = database.owns(path)
    if is_own or (is_database(session, path) and not (is_backup and _is_earlier_copy(database, session, path))):
        what = f"a store with work that {database.path} lacks" if is_backup and not is_own else "a store"
        raise EvalstoreError(f"{path} is {what}, and would be overwritten. Name another file.")
    if path.exists() and _is_input(session, path):
        raise EvalstoreError(f"{path} is an input of a stored run, and would be overwritten. Name another file.")
    return path


def backup(database: Database, output: PathLike) -> Written:
    with database.reading() as session:
        path = output_path(database, session, output, is_backup=True)
        database.copy(session, path)
    return Written(str(path), path.stat().st_size)
