"""In-memory DuckDB instances. Starting one takes longer than a small operation does, so a spare one is kept."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # A file may be rewritten between two operations, within one tick of its clock.
    "enable_external_file_cache": False,
}
# After longer work the cost of starting is nothing, and closing the instance gives its memory back.
_BRIEF_SECONDS = 2.0

# By process, since a forked child has none of its parent's threads, and would wait for them for ever.
_spare: dict[int, duckdb.DuckDBPyConnection] = {}


@contextmanager
def private_connection(*, reuse: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection to an instance that nothing else is using. Temporary tables and views end with the connection.

    Work that changes other settings than `open_session` does, or runs SQL that is not ours, must not `reuse` one.
    """
    instance = (_spare.pop(os.getpid(), None) if reuse else None) or duckdb.connect(config=_SETTINGS)
    start, is_clean = time.monotonic(), False
    try:
        with instance.cursor() as connection:
            yield connection
        with suppress(duckdb.Error):
            is_clean = reuse and time.monotonic() - start < _BRIEF_SECONDS and _is_clean(instance)
    finally:
        if not is_clean or _spare.setdefault(os.getpid(), instance) is not instance:
            instance.close()


def _is_clean(instance: duckdb.DuckDBPyConnection) -> bool:
    """Nothing is still attached, and the next operation can name its own folder to spill to."""
    instance.execute("SET temp_directory = ''")  # DuckDB refuses this once it has spilled.
    return instance.execute("SELECT count(*) FROM duckdb_databases() WHERE NOT internal").fetchall() == [(1,)]
