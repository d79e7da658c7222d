"""Files of examples, for people to read and for `ingest` or `truth` to read back."""

from collections.abc import Mapping
from pathlib import Path

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Select
from evalstore.readers.writing import free_name, write_rows


class Columns:
    """The columns of a file. Where a name is taken, the later column gets a suffix."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[Expr, bool]] = {}

    def _add(self, columns: Mapping[str, Expr], is_text: bool) -> None:
        for name, value in columns.items():
            self._columns[free_name(name, list(self._columns))] = value, is_text

    def add_texts(self, columns: Mapping[str, Expr]) -> None:
        self._add(columns, True)

    def add_numbers(self, columns: Mapping[str, Expr]) -> None:
        self._add(columns, False)

    def numbered(self) -> dict[str, Expr]:
        """The columns under names that hold none of the user's text."""
        return {f"c{index}": value for index, (value, _) in enumerate(self._columns.values())}

    def write(self, session: Session, query: Select, path: Path) -> None:
        """`query` selects the `numbered` columns."""
        rows = session.stage(query)
        texts = [is_text for _, is_text in self._columns.values()]
        write_rows(session, rows, list(self._columns), texts, path, marked=True)
        session.drop(rows)
