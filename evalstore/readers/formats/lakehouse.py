"""Folders in which a log says which Parquet files count. Read as plain parts, they would give deleted rows too."""

from pathlib import Path
from typing import Any

from evalstore.columns.table import unreadable
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag

DELTA_LOG = "_delta_log"
# Each format, and what only its folders hold.
MARKS = {"Delta": DELTA_LOG, "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json*"}
# A larger file is read in pieces that come in any order.
_ONE_PIECE_BYTES = 1_000_000


def is_delta(folder: Path) -> bool:
    return (folder / DELTA_LOG).is_dir()


def not_read(table: object, kind: str) -> EvalstoreError:
    return EvalstoreError(
        f"{table} is a table of Apache {kind}, which evalstore doesn't read. Its files may hold rows that were "
        "deleted. Export the table to Parquet, or load it and give the data frame."
    )


def tables_around(location: str) -> list[str]:
    """A location, and the folders that it could be a partition or the data of."""
    found = [location.rstrip("/")]
    while "=" in (name := found[-1].rpartition("/")[2]) or name == "data":
        found.append(found[-1].rpartition("/")[0])
    return found


def only_a_part(location: object, table: object) -> EvalstoreError:
    return EvalstoreError(
        f"Only the log of the Delta table {table} says which files in {location} are current. Name the table itself, "
        f"and choose rows with {flag('--query')}."
    )


def refuse_others(folder: Path) -> None:
    """Refuse any such table in or around a folder that is no Delta table itself."""
    for kind, mark in MARKS.items():
        around = (Path(it) for it in tables_around(folder.resolve().as_posix()) if any(Path(it).glob(mark)))
        within = (found.parents[mark.count("/")] for found in folder.rglob(mark))
        if table := next(around, None) or next(within, None):
            raise only_a_part(folder, table) if kind == "Delta" else not_read(table, kind)


class DeltaTable:
    """The newest version of one."""

    def __init__(self, location: str) -> None:
        try:
            import deltalake
        except ImportError:
            raise EvalstoreError(f"{location} is a Delta table. To read it: pip install 'evalstore[delta]'") from None
        self._location, self._errors = location, (deltalake.exceptions.DeltaError, OSError)
        try:
            self._table = deltalake.DeltaTable(location)
        except self._errors as error:
            raise unreadable(location, error) from error

    def rows(self) -> Any:
        """As an Arrow table."""
        try:
            return self._table.scan().read_all()
        except Exception as error:  # A failure in the stream has no class of its own.
            raise unreadable(self._location, error) from error

    @property
    def has_order(self) -> bool:
        """Whether its rows come as they were written."""
        sizes = self._table.get_add_actions().column("size_bytes").to_pylist()
        return len(sizes) == 1 and sizes[0] < _ONE_PIECE_BYTES

    def plain_files(self) -> list[str]:
        """The current files, for a reader that knows only Parquet."""
        mapping = self._table.metadata().configuration.get("delta.columnMapping.mode", "none")
        if mapping != "none" or self._table.deletion_vectors().read_all().num_rows:
            raise EvalstoreError(
                f"The Delta table {self._location} has deletion vectors or column mapping, so its files aren't plain "
                f"Parquet. Ingest it without {flag('--spark')}, or write it to Parquet first."
            )
        return self._table.file_uris()
