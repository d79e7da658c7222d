"""Results for a terminal. Users' text is never taken as markup or as escape codes, and no number is ever cut."""

import io
import itertools
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalstore.interface.blocks import Grid, Line, display
from evalstore.text.wording import inert

_GAP = 2
_NARROWEST_TEXT = 12
_STYLES = {"▲ better": "blue", "▼ worse": "red", "FAIL": "bold red", "failed": "bold red"}


def _print_grid(console: Console, grid: Grid) -> None:
    header = [inert(cell) for cell in grid.header]
    rows = [[inert(cell) for cell in row] for row in grid.rows]
    table = Table(box=None, padding=(0, 0, 0, _GAP), pad_edge=False, show_header=bool(header))
    narrowest, widest, texts = -_GAP, -_GAP, []
    for column, cells in enumerate(zip(*([header] if header else []), *rows, strict=True)):
        width, is_number = max(map(cell_len, cells)), grid.is_right(column)
        is_one_word = bool(header) and cell_len(header[column]) == width and " " not in header[column]
        is_fixed = is_number or width <= _NARROWEST_TEXT or not header or is_one_word
        table.add_column(
            Text(header[column] if header else ""),
            justify="right" if is_number else "left",
            width=width if is_fixed else None,
            overflow="fold",
        )
        narrowest += (width if is_fixed else _NARROWEST_TEXT) + _GAP
        widest += width + _GAP
        texts += [] if is_fixed else [column]
    # Rich lays out each cell apart, which is slow, so neighbouring rows that won't wrap share their cells.
    shortest = _NARROWEST_TEXT - _GAP if widest > console.width else widest
    for wraps, run in itertools.groupby(rows, lambda row: any(cell_len(row[column]) > shortest for column in texts)):
        for group in ([row] for row in run) if wraps else [run]:
            columns = zip(*group, strict=True)
            table.add_row(*(Text("\n").join(Text(cell, _STYLES.get(cell, "")) for cell in cells) for cells in columns))
    # Where wrapping its text is not enough, the table runs past the edge. Rich would go on to cut the numbers.
    options = console.options.update(width=max(console.width, narrowest))
    lines = [
        Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        for segments in console.render_lines(table, options, pad=False)
    ]
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)


def print_result(console: Console, result: Any, everything: bool) -> None:
    previous = None
    for block in display(result, everything):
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


def as_text(result: Any) -> str:
    """With its notes, and without colours."""
    print_result(
        Console(file=(text := io.StringIO()), highlight=False, force_jupyter=False, color_system=None), result, False
    )
    notes = [f"note: {inert(note)}" for note in getattr(result, "notes", ())]
    return "\n".join([*text.getvalue().splitlines(), *notes])
