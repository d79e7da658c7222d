"""Results as Markdown, fit for a pull request."""

import re

from evalstore.interface.blocks import Grid, Line, display
from evalstore.interface.results import Result
from evalstore.text.wording import inert

# An underscore inside a word is no emphasis, so macro_f1 stays readable.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.|:(?=[\w+-]+:)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", inert(text))
    text = re.sub("[&<>]", lambda found: _ENTITIES[found[0]], text)
    # A code host would notify @name and link #12. A word joiner after the sign is invisible, and stops that.
    return re.sub(r"@(?=[A-Za-z])|#(?=\d)", r"\g<0>&#8288;", text)


def _paragraph(line: Line) -> str:
    text = re.sub(r"^(\d+)([.)])(?= )", r"\1\\\2", re.sub(r"^[#+=-]", r"\\\g<0>", escape(line.text.strip())))
    return f"**{text}**" if line.heading else text


def _table(grid: Grid) -> str:
    if not grid.header:
        return "\n".join("    " + inert(row[0]) for row in grid.rows)
    rule = ["---:" if grid.is_right(column) else "---" for column in range(len(grid.header))]
    rows = [map(escape, grid.header), rule, *(map(escape, row) for row in grid.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def render(result: Result, everything: bool = False) -> str:
    parts = [_paragraph(block) if isinstance(block, Line) else _table(block) for block in display(result, everything)]
    # Whoever reads the pull request never sees standard error.
    parts += [f"> {_paragraph(Line(note))}" for note in getattr(result, "notes", ())]
    return "\n\n".join(parts) + "\n"
