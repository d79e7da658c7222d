"""Opening DuckDB files, without harm to them or to the user's own connections.

Closing any handle on a file drops every POSIX lock that the process holds on it. So Python never opens a database
here, not even to see what it is: the user's connection in the same notebook would be left unlocked.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from evalstore.db.session import QueryError, Session
from evalstore.db.sql import f, identifier, text_literal
from evalstore.errors import EvalstoreError

READING = "READ_ONLY"
# Later versions compress text only through a dictionary, or by zstd, which makes a run half as large again.
REPLAYING = "STORAGE_VERSION 'v1.2.0'"
# DuckDB can replay half a transaction from a log that a kill cut short. With no log, a change exists only once a
# checkpoint has switched the file's header over to it, which is one write.
WRITING = f"{REPLAYING}, RECOVERY_MODE 'no_wal_writes'"

_HEADERS = 3 * 4096  # bytes before a database's first block


def _keep_read_locks(file: Path) -> None:
    """DuckDB lets two readers in one process share a file, and when one closes it the other loses its lock."""
    if sys.platform == "win32":
        return
    import fcntl

    with suppress(OSError):
        ours = file.stat()
        for descriptor in (int(entry.name) for entry in Path("/dev/fd").iterdir()):
            with suppress(OSError):
                is_reader = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
                if is_reader and os.path.samestat(os.fstat(descriptor), ours):
                    fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


@contextmanager
def attached(session: Session, file: Path, name: str, options: str = READING) -> Iterator[None]:
    """Make the database in `file` available as `name`."""
    try:
        session.run(f"ATTACH {text_literal(file)} AS {name} (TYPE duckdb, {options})")
        try:
            yield
        finally:
            with suppress(EvalstoreError):
                session.run(f"DETACH {name}")
    finally:
        if options == READING:
            _keep_read_locks(file)


def is_database(session: Session, path: Path) -> bool:
    """Whether a file is a DuckDB database, even one that is damaged or in use."""
    if not path.is_file() or path.stat().st_size < _HEADERS:
        return False
    try:
        with attached(session, path.resolve(), "probed"):
            return True
    except QueryError as error:
        if not os.access(path, os.R_OK):
            raise EvalstoreError(f"Can't read {path}: Permission denied.") from error
        return not is_no_database(error)


def is_no_database(error: QueryError) -> bool:
    return "not a valid DuckDB database" in str(error)


def is_cut_short(session: Session, file: Path, name: str) -> bool:
    """Whether the attached database uses a block past the end of its file. DuckDB notices only when it reads one."""
    sizes = f.pragma_database_size().table_valued("database_name", "block_size", "total_blocks")
    size, total = session.one(sa.select(sizes.c.block_size, sizes.c.total_blocks).where(sizes.c.database_name == name))
    present = (file.stat().st_size - _HEADERS) // size
    if present >= total:
        return False
    # Free blocks at the end are counted but may have been given back, so it takes a list of those in use.
    with session.driver() as driver:
        tables = f"SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = {text_literal(name)}"
        uses = [f"SELECT block_id FROM pragma_metadata_info({text_literal(name)})"]
        for place in driver.execute(tables).fetchall():
            table = text_literal(".".join(map(identifier, (name, *place))))
            uses.append(f"SELECT unnest(list_append(additional_block_ids, block_id)) FROM pragma_storage_info({table})")
        return bool(
            driver.execute(f"SELECT max(block_id) >= {present} FROM ({' UNION ALL '.join(uses)})").fetchall()[0][0]
        )
