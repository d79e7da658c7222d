"""Which format a store is in, why a file can't be opened as one, and the way to today's format."""

import re
import threading
from pathlib import Path

import sqlalchemy as sa

from evalstore.db.session import QueryError, Session
from evalstore.db.sql import f
from evalstore.errors import EvalstoreError

# Every revision in migrations/, oldest first. Listing them here spares each command Alembic's slow import.
REVISIONS = ["0001", "0002"]
SCRIPT_LOCATION = "evalstore.migrations:."

_ALEMBIC = threading.Lock()  # Alembic keeps the running migration in module globals.


def current() -> str:
    return REVISIONS[-1]


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(12)[8:] == b"DUCK"
    except OSError as error:
        raise EvalstoreError(f"Can't read {path}: {error.strerror}.") from error


def check_header(path: Path) -> None:
    if path.is_dir():
        raise EvalstoreError(f"{path} is a folder. --store names a file, such as {path / 'evalstore.duckdb'}.")
    if not is_database(path):
        raise EvalstoreError(
            f"{path} is not an evalstore store: it is no DuckDB file, or its start is damaged. "
            "It was left as it is. Name another file with --store."
        )


def identify(session: Session, path: Path) -> str:
    """The revision of the attached store. Refuses a newer store and anybody else's database."""
    found = f.duckdb_tables().table_valued("database_name", "table_name")
    names = {row[0] for row in session.rows(sa.select(found.c.table_name).where(found.c.database_name == "store"))}
    version = sa.table("evalstore_version", sa.column("version_num"))
    row = session.first(sa.select(version)) if version.name in names else None
    if row is None:
        raise EvalstoreError(
            f"{path} is another program's DuckDB database, not an evalstore store. "
            "It was left as it is. Name another file with --store."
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


def read_only(path: Path) -> EvalstoreError:
    return EvalstoreError(f"{path} is read-only, and this command writes to it. Use a writable copy.")


def explain(path: Path, error: QueryError) -> EvalstoreError:
    cause = str(error)
    if re.search("Conflicting lock|Could not set lock|file handle conflict|used by another process", cause):
        holder = re.search(r"held in (.+? \(PID \d+\))", cause)
        return EvalstoreError(
            f"Another program holds {path} open{f': {holder[1]}' if holder else ''}. "
            "Close its connection and try again."
        )
    if re.search("Permission denied|Read-only file system", cause):
        return read_only(path)
    if re.search("version number|newer version", cause):
        return EvalstoreError(f"{path} was written by a newer DuckDB. It was left as it is. Upgrade evalstore.")
    return EvalstoreError(f"{path} is damaged and was left as it is. Restore it from a backup. ({cause})")
