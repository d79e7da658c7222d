"""Which format a store is in, why a file can't be opened as one, and the way to today's format."""

import errno
import os
import re
import sys
import threading
from pathlib import Path

import sqlalchemy as sa

from evalstore.db.attach import is_cut_short, is_no_database
from evalstore.db.session import QueryError, Session
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag

# Every revision in migrations/, oldest first. Listing them here spares each command Alembic's slow import.
REVISIONS = ["0001", "0002", "0003"]
SCRIPT_LOCATION = "evalstore.migrations:."

# Windows' ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
_IN_USE = (32, 33)
_ALEMBIC = threading.Lock()  # Alembic keeps the running migration in module globals.


def current() -> str:
    return REVISIONS[-1]


def require_file(path: Path) -> None:
    if path.is_dir():
        raise EvalstoreError(
            f"{path} is a folder. {flag('--store')} names a file, such as {path / 'evalstore.duckdb'}."
        )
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


def _why_not_opened(path: Path) -> int | None:
    """The `errno` that opening a file for writing gives, with EBUSY where Windows says that it is in use."""
    if sys.platform != "win32":
        # Opening it and closing it again would drop this process's locks on it.
        return None if os.access(path, os.W_OK) else errno.EACCES
    import _winapi

    try:
        _winapi.CloseHandle(_winapi.CreateFile(str(path), _winapi.GENERIC_WRITE, 0, 0, _winapi.OPEN_EXISTING, 0, 0))
    except OSError as error:
        return errno.EBUSY if error.winerror in _IN_USE else error.errno
    return None


def explain(path: Path, error: QueryError) -> EvalstoreError:
    """Only DuckDB's own words are read. What it quotes from the system is in the user's language."""
    cause = str(error)
    if is_no_database(error):
        return _no_store(path)
    if "file handle conflict" in cause:
        return EvalstoreError(
            f"Another DuckDB connection in this program holds {path} open. Close that connection and try again."
        )
    is_shut = "Cannot open file" in cause
    if is_shut and _why_not_opened(path) in (errno.EACCES, errno.EPERM, errno.EROFS):
        return read_only(path)
    if is_shut or re.search("Conflicting lock|Could not set lock", cause):
        holder = re.search(r"(?:held|open) in\s+(.+? \(PID \d+\))", cause)
        return EvalstoreError(
            f"Another program holds {path} open{f': {holder[1]}' if holder else ''}. "
            f"Close its connection and try again.{f' ({cause})' if is_shut and not holder else ''}"
        )
    if re.search("version number|newer version", cause):
        return EvalstoreError(f"{path} was written by a newer DuckDB. It was left as it is. Upgrade evalstore.")
    return _damaged(path, cause)
