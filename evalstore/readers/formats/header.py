"""Finding the header below any title rows, for delimited text and spreadsheets alike."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import header_names, plain_name
from evalstore.text.notes import Note
from evalstore.text.spelling import clean
from evalstore.text.wording import plural


class Header(NamedTuple):
    # How many roles the row names, and how many cells it fills. A larger pair is the likelier header.
    roles: int
    filled: int
    row: int


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if clean(cell))


def find_header(rows: Sequence[Sequence[str]], options: IngestOptions) -> Header | None:
    """The first row that names the most roles or, where none names any, the first one that is as wide as the data."""
    sizes = [_filled(row) for row in rows]
    if not any(sizes):
        return None
    # A data frame's index has no name, and yet is a column.
    sizes[0] += len(rows) > 1 and sizes[0] == len(rows[0]) - 1 == sizes[1] - 1 > 0 and not clean(rows[0][0])
    usual = max(Counter(filter(None, sizes)).most_common(), key=lambda pair: (pair[1], pair[0]))[0]
    known = header_names(options)

    def roles(index: int) -> int:
        named = len(known.intersection(map(plain_name, rows[index])))
        # A title such as "Predictions" stands alone above a wider table.
        if sizes[index] == 1 and usual > 2:
            return 0
        # One word, such as the label "gold", makes no header of a row that is just like the one above it.
        return 0 if named == 1 and index and sizes[index - 1] == sizes[index] > 1 else named

    counts = [roles(index) for index in range(len(rows))]
    best = max(counts)
    candidates = [index for index, count in enumerate(counts) if count == best and sizes[index]]
    wide = [index for index in candidates if sizes[index] >= max(usual - 1, min(usual, 2))]
    row = (wide or candidates)[0]
    return Header(best, sizes[row], row)


def skipped_data(rows: Sequence[Sequence[str]], header: Header) -> list[Note]:
    """A warning if rows above the header look more like examples than like a title."""
    full = sum(1 for row in rows[: header.row] if _filled(row) >= max(header.filled, 2))
    text = f"Skipped {plural(full, 'full row')} above the header, as part of a title."
    return [Note("skipped_rows", text)] if full else []
