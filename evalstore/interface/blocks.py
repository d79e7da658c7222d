"""Sentences and small tables, which the terminal and Markdown both render."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from evalstore.text.wording import number


@dataclass(frozen=True)
class Line:
    text: str
    heading: bool = False


@dataclass(frozen=True)
class Grid:
    """`align` has a letter for each column, l or r; the last one stands for the rest."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = "lr"

    def is_right(self, column: int) -> bool:
        return self.align[min(column, len(self.align) - 1)] == "r"


Block = Line | Grid


def display(result: Any, everything: bool) -> list[Block]:
    """A result as the `display` module beside its class shows it. `everything` asks for what is usually left out."""
    first = result[0] if isinstance(result, Sequence) and result else result
    if importlib.util.find_spec(".display", package := type(first).__module__.rpartition(".")[0]):
        importlib.import_module(".display", package)
    return blocks_of_rows(first, result, everything) if isinstance(result, Sequence) else blocks_of(result, everything)


@singledispatch
def blocks_of(result: Any, everything: bool) -> list[Block]:
    rows = result.to_rows()
    if not rows:
        return []
    align = "".join("r" if any(isinstance(row[key], int | float) for row in rows) else "l" for key in rows[0])
    return [Grid(list(rows[0]), [[_cell(value) for value in row.values()] for row in rows], align)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) > 1 else number(value, 6)
    return "–" if value is None else str(value)


@singledispatch
def blocks_of_rows(first: object, rows: Any, everything: bool) -> list[Block]:
    """A table, by the type of its first row."""
    return blocks_of(rows, everything)
