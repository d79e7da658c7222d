"""Rows to Parquet or CSV, in a form that the readers take back and that a spreadsheet opens safely."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa

from evalstore.columns.roles import plain_name
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, f, identifier, when
from evalstore.errors import EvalstoreError
from evalstore.readers.formats.delimited import ESCAPED_COLUMN
from evalstore.text.output import replacing
from evalstore.text.spelling import FORMULA, as_spreadsheet_text


def write_rows(
    session: Session, rows: Relation, names: Sequence[str], texts: Sequence[bool], path: Path, *, marked: bool
) -> None:
    """`texts` says which columns hold users' text. `marked` files say when that was escaped, so ingest can undo it."""
    suffixes = "".join(path.suffixes[-2:]).lower()
    columns: list[Expr] = list(rows.c)
    if suffixes.endswith(".parquet"):
        options = "FORMAT parquet, COMPRESSION zstd"
    elif suffixes.endswith((".csv", ".csv.gz")):
        options = f"FORMAT csv, HEADER, COMPRESSION {'gzip' if suffixes.endswith('.gz') else 'none'}"
        risky = [
            f.regexp_matches(c, FORMULA.pattern) & ~f.regexp_full_match(c, r"[+-][\d.]*([eE][+-]?\d+)?")
            for c in columns
        ]
        found = session.one(
            sa.select(f.bool_or(sa.or_(*(r for r, is_text in zip(risky, texts, strict=True) if is_text))))
        )[0]
        if found or any(as_spreadsheet_text(name) != name for name in names):
            columns = [
                when(risk | f.prefix(column, "'"), f.concat("'", column), column) if is_text else column
                for column, risk, is_text in zip(columns, risky, texts, strict=True)
            ]
            names = ["'" + name if name.startswith("'") else as_spreadsheet_text(name) for name in names]
            if marked:
                columns, names = [*columns, sa.null()], [*names, ESCAPED_COLUMN]
    else:
        raise EvalstoreError(f"{path} should end in .parquet, .csv or .csv.gz, which says how to write it.")
    query = sa.select(*(column.label(f"c{index}") for index, column in enumerate(columns)))
    with replacing(path) as draft:
        session.copy_to(query, draft, options, [identifier(name) for name in names])


def free_name(name: str, taken: Sequence[str]) -> str:
    used = {plain_name(other) for other in taken}
    while plain_name(name) in used:
        name += "_2"
    return name


class OutputColumns:
    """The columns of a file. Where a name is taken, the later column gets a suffix."""

    def __init__(self) -> None:
        self.columns: dict[str, Expr] = {}
        self._texts: list[bool] = []

    def add_column(self, name: str, value: Expr, *, text: bool) -> str:
        """Returns the name that it got."""
        name = free_name(name, list(self.columns))
        self.columns[name] = value
        self._texts.append(text)
        return name

    def add_texts(self, columns: Mapping[str, Expr]) -> None:
        for name, value in columns.items():
            self.add_column(name, value, text=True)

    def add_numbers(self, columns: Mapping[str, Expr]) -> None:
        for name, value in columns.items():
            self.add_column(name, value, text=False)

    def numbered(self) -> dict[str, Expr]:
        """The columns under names that hold none of the user's text."""
        return {f"c{index}": value for index, value in enumerate(self.columns.values())}

    def write(self, session: Session, query: Select, path: Path) -> None:
        """`query` selects the `numbered` columns."""
        rows = session.stage(query)
        write_rows(session, rows, list(self.columns), self._texts, path, marked=True)
        session.drop(rows)
