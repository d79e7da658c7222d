"""The limits on a JSON document's size and nesting, checked a piece at a time before anything parses it.

DuckDB has no setting for nesting, and its maximum_object_size bounds a whole document and not the values in it.
"""

from collections.abc import Iterable

import numpy as np

from evalstore.columns import limits
from evalstore.columns.table import InputFile
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import text

_PIECE = 1 << 20
_MARKS = np.isin(np.arange(256), list(b'"[]{},'))
_LEVELS = np.isin(np.arange(256), list(b"[{")).astype(np.int8) - np.isin(np.arange(256), list(b"]}")).astype(np.int8)


def nesting_error(place: str) -> EvalstoreError:
    return EvalstoreError(f"{place} is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it.")


def length_error(place: str) -> EvalstoreError:
    return EvalstoreError(
        f"{place} has a value longer than the limit of {limits.LINE_BYTES // 10**6} MB. Leave out its long texts."
    )


def check_pieces(name: str, pieces: Iterable[bytes], around: int = 0, *, items_at: int | None = None) -> None:
    """Refuse a value that is too long or too deep. `around` is the number of levels above the examples.

    The limit on length holds for each string and number, or for each whole item that lies `items_at` levels deep.
    """
    line, depth, in_string, escaped, since_mark = 1, 0, False, False, 0
    for piece in pieces:
        plain = (b"_" + piece[1:] if escaped else piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        escaped = plain.endswith(b"\\")
        codes = np.frombuffer(plain, np.uint8)
        places = np.flatnonzero(_MARKS[codes])
        quotes = codes[places] == ord('"')
        inside = np.logical_xor.accumulate(quotes) ^ in_string
        in_string = bool(inside[-1]) if len(inside) else in_string
        places = places[~(inside | quotes)]
        steps = _LEVELS[codes[places]]
        depths = depth + np.cumsum(steps, dtype=np.int64)
        depth = int(depths[-1]) if len(depths) else depth
        if len(deep := places[depths > limits.JSON_DEPTH + around]):
            raise nesting_error(f"{name}, line {line + piece.count(10, 0, deep[0])},")
        ends = places if items_at is None else places[depths - (steps > 0) <= items_at]
        if since_mark + (ends[0] if len(ends) else len(piece)) > limits.LINE_BYTES:
            raise length_error(f"{name}, line {line},")
        since_mark = len(piece) - int(ends[-1]) - 1 if len(ends) else since_mark + len(piece)
        line += piece.count(10)


def check(source: InputFile, around: int = 0, *, items_at: int | None = None) -> None:
    with text.opened(source) as file:
        pieces = (piece.encode() for piece in iter(lambda: file.read(_PIECE), ""))
        check_pieces(source.name, pieces, around, items_at=items_at)


def check_document(source: InputFile, around: int = 0, *, items_at: int | None = None) -> None:
    """For a file that is about to be held in memory whole."""
    if source.path.stat().st_size > limits.DOCUMENT_BYTES:
        raise EvalstoreError(
            f"{source.name} is one JSON document, and larger than the limit of {limits.DOCUMENT_BYTES // 10**6:,} MB. "
            "Write it as JSON Lines, with an example on each line."
        )
    check(source, around, items_at=items_at)
