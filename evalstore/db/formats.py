"""Which format a store is in, why a file can't be opened as one, and the way to today's format."""

import os
import re
import threading
from pathlib import Path

import sqlalchemy as sa

from evalstore.db.attach import is_cut_short, is_no_database
from evalstore.db.session import QueryError, Session
from evalstore.errors import EvalstoreError

# Every revision in migrations/, oldest first. Listing them here spares each command Alembic's slow import.
REVISIONS = ["0001", "0002"]
SCRIPT_LOCATION = "evalstore.migrations:."

_ALEMBIC = threading.Lock()  # Alembic keeps the running migration in module globals.


def current() -> str:
    return REVISIONS[-1]


def require_file(path: Path) -> None:
    if path.is_dir():
        raise EvalstoreError(f"{path} is a folder. --store names a file, such as {path / 'evalstore.duckdb'}.")
    if not path.is_file():
        raise _no_store(path)
    if not os.access(path, os.R_OK):
        raise EvalstoreError(f"Can't read {path}: Permission denied.")


def _no_store(path: Path) -> EvalstoreError:
    return EvalstoreError(
        f"{path} is not an evalstore store: it is no DuckDB file, or its start is damaged. "
        "It was left as it is. Name another file."
    )


def identify(session: Session, path: Path, file: Path) -> str:
    """The revision of the attached store. Refuses a newer store, one that is cut short, and anybody else's database."""
    if is_cut_short(session, file, "store"):
        raise _damaged(path, "Its end is missing, as after a copy that did not finish.")
    try:
        row = session.first(sa.select(sa.table("evalstore_version", sa.column("version_num"), schema="store")))
    except QueryError as error:
        if is_damage(error):
            raise
        row = None
    if row is None:
        raise EvalstoreError(
            f"{path} is another program's DuckDB database, not an evalstore store. "
            "It was left as it is. Name another file."
        )
    if row.version_num not in REVISIONS:
        raise EvalstoreError(
            f"{path} was written by a newer evalstore (format {row.version_num}; this one reads up to {current()}). "
            "It was left as it is. Upgrade evalstore."
        )
    return str(row.version_num)


def migrate(session: Session) -> None:
    import duckdb_sqlalchemy.alembic_impl  # noqa: F401 (it registers the dialect with Alembic)
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": session.connection})
    config.set_main_option("script_location", SCRIPT_LOCATION)
    with _ALEMBIC, session.driver():
        command.upgrade(config, current())


def is_damage(error: QueryError) -> bool:
    return bool(re.search("Corrupt database|checksum|Could not read enough bytes|Serialization Error", str(error)))


def _damaged(path: Path, cause: str) -> EvalstoreError:
    return EvalstoreError(f"{path} is damaged and was left as it is. Restore it from a backup. ({cause})")


def read_only(path: Path) -> EvalstoreError:
    return EvalstoreError(f"{path} is read-only, and this command writes to it. Use a writable copy.")


def explain(path: Path, error: QueryError) -> EvalstoreError:
    cause = str(error)
    if is_no_database(error):
        return _no_store(path)
    if "file handle conflict" in cause:
        return EvalstoreError(
            f"Another DuckDB connection in this program holds {path} open. Close that connection and try again."
        )
    if re.search("Conflicting lock|Could not set lock|used by another process", cause):
        holder = re.search(r"held in (.+? \(PID \d+\))", cause)
        return EvalstoreError(
            f"Another program holds {path} open{f': {holder[1]}' if holder else ''}. "
            "Close its connection and try again."
        )
    if re.search("Permission denied|Read-only file system", cause):
        return read_only(path)
    if re.search("version number|newer version", cause):
        return EvalstoreError(f"{path} was written by a newer DuckDB. It was left as it is. Upgrade evalstore.")
    return _damaged(path, cause)
