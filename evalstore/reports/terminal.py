"""Results for a terminal. Users' text is never taken as markup or as escape codes, and no number is ever cut."""

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from evalstore.reports.blocks import Grid, Line, blocks_of
from evalstore.results.base import Result
from evalstore.text.wording import inert

_GAP = "  "
_NARROWEST_TEXT = 12
_STYLES = {"▲ better": "blue", "▼ worse": "red", "FAIL": "bold red", "failed": "bold red"}


def _widths(grid: Grid, rows: list[list[str]], room: int) -> list[int]:
    """Each column's width. Where the table is too wide, the widest columns of text give way."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    texts = [column for column in range(len(widths)) if not grid.is_right(column)]
    while texts and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(texts, key=lambda column: widths[column])
        if widths[widest] <= _NARROWEST_TEXT:
            break
        widths[widest] = min(widths[widest] - 1, room)
    return widths


def _print_grid(console: Console, grid: Grid) -> None:
    rows = [[inert(cell) for cell in row] for row in ([grid.header, *grid.rows] if grid.header else grid.rows)]
    widths = _widths(grid, rows, console.width) if grid.header else [cell_len(rows[0][0])]
    table = Text()
    for number, row in enumerate(rows):
        cells = [
            [cell] if cell_len(cell) <= width else [line.plain.rstrip() for line in Text(cell).wrap(console, width)]
            for cell, width in zip(row, widths, strict=True)
        ]
        for depth in range(max(map(len, cells))):
            line = Text()
            for column, (parts, width) in enumerate(zip(cells, widths, strict=True)):
                part = parts[depth] if depth < len(parts) else ""
                padded = " " * (width - cell_len(part)) + part if grid.is_right(column) else set_cell_size(part, width)
                line.append(_GAP if column else "").append(
                    padded, "bold" if grid.header and not number else _STYLES.get(part)
                )
            line.rstrip()
            table.append(line).append("\n")
    console.print(table, soft_wrap=True, end="")


def print_result(console: Console, result: Result, everything: bool) -> None:
    previous = None
    for block in blocks_of(result, everything):
        if previous is not None and (isinstance(block, Grid) or isinstance(previous, Grid)):
            console.print()
        if isinstance(block, Line):
            lines = Text(inert(block.text)).wrap(
                console, console.width, overflow="ignore" if not console.is_terminal else None
            )
            console.print(
                Text("\n".join(line.plain.rstrip() for line in lines), "bold" if block.heading else ""), soft_wrap=True
            )
        else:
            _print_grid(console, block)
        previous = block
