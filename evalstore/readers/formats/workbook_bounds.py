"""A workbook's limits, checked a piece at a time, and a copy of it in which error cells can be told from empty ones.

The library that reads workbooks allocates every cell up to the furthest, copies a shared string into each cell that
uses it, and gives an error such as #N/A as an empty cell.
"""

import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from evalstore.columns import limits
from evalstore.columns.table import InputFile
from evalstore.errors import EvalstoreError

# In the copy, an error cell is text that begins with this character, which is of a range for private use.
ERROR_MARK = "\uf8e0"

_PIECE = 1 << 22
# A sheet may span this many cells however few it fills, and otherwise so many for each that it fills.
_SMALL_SPAN, _SPAN_PER_CELL = 2_000_000, 50
_OPENING = re.compile(rb"<(?:\w+:)?(?:c|si)[\s>]")
_CLOSING = re.compile(rb"</(?:\w+:)?(?:c|si)>|/>\s*<(?:/|\w+:)?row")
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^>]*?\s)??r\s*=\s*["']\$?([A-Za-z]+)\$?(\d+)["'][^>]*(?<!/)>""")
_FILLED_ROW = re.compile(rb"""<(?:\w+:)?row\s(?:[^>]*?\s)??r\s*=\s*["'](\d+)["'][^>]*(?<!/)>\s*<(?:\w+:)?c>""")
_SHARED_USE = re.compile(rb"""\st\s*=\s*["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,9})<""")
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si\b(?:[^>]*/>|.*?</(?:\w+:)?si>)", re.DOTALL)
_ERROR_TYPE = re.compile(rb"""\st\s*=\s*["']e["']""")
_ERROR_CELL = re.compile(
    rb"""(<(?:\w+:)?c\s(?:[^>]*?\s)??)t\s*=\s*["']e["']([^>]*(?<!/)>(?:(?!</(?:\w+:)?c>).)*?<(?:\w+:)?v>)""", re.DOTALL
)


def _pieces(source: InputFile, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's bytes, cut only where a cell or a string begins."""
    rest = b""
    with archive.open(member) as file:
        while chunk := file.read(_PIECE):
            rest += chunk
            near_end = [found.start() for found in _OPENING.finditer(rest, max(len(rest) - 4096, 1))]
            cut = max(near_end or (found.start() for found in _OPENING.finditer(rest, 1)), default=0)
            if not cut and len(rest) > limits.LINE_BYTES:
                if not _CLOSING.search(rest):
                    raise EvalstoreError(
                        f"{source.name} has a cell longer than the limit of {limits.LINE_BYTES // 10**6} MB. "
                        "Leave out its long texts."
                    )
                cut = rest.rfind(b"<") if rest.rfind(b"<") > len(rest) - _PIECE else len(rest)
            yield rest[:cut]
            rest = rest[cut:]
    yield rest


def _too_large(source: InputFile, what: str, limit: int) -> EvalstoreError:
    return EvalstoreError(f"{source.name} {what} more than the limit of {limit // 10**6:,} MB. Save it as CSV.")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def _check_sheet(source: InputFile, pieces: Iterator[bytes], lengths: list[int]) -> bool:
    """Whether the sheet has error cells. `lengths` are those of the shared strings."""
    rows = width = filled = text = 0
    has_errors = False
    for piece in pieces:
        cells = _FILLED_CELL.findall(piece)
        rows = max([rows, *map(int, {row for _, row in cells}), *map(int, _FILLED_ROW.findall(piece))])
        width = max([width, 1, *map(_column_number, {letters for letters, _ in cells})])
        filled += max(len(cells), piece.count(b"</c>"))
        text += sum(lengths[index] for index in map(int, _SHARED_USE.findall(piece)) if index < len(lengths))
        has_errors = has_errors or _ERROR_TYPE.search(piece) is not None
        if text > limits.WORKBOOK_TEXT_BYTES:
            raise _too_large(source, "has text that comes to", limits.WORKBOOK_TEXT_BYTES)
    if rows * width > min(limits.SHEET_CELLS, max(_SMALL_SPAN, filled * _SPAN_PER_CELL)):
        raise EvalstoreError(
            f"{source.name} has a sheet that spans {rows * width:,} cells, down to row {rows:,}, and fills {filled:,}. "
            f"The limit is {limits.SHEET_CELLS:,} cells, or {_SMALL_SPAN:,} if nearly all are empty. "
            "Delete stray cells far from the table, or save it as CSV."
        )
    return has_errors


def _copy_with_marks(source: InputFile, archive: zipfile.ZipFile, marked: list[zipfile.ZipInfo]) -> Path:
    copy = source.session.scratch_file()
    with zipfile.ZipFile(copy, "w") as output:
        for member in archive.infolist():
            with output.open(member.filename, "w") as file:
                if member in marked:
                    for piece in _pieces(source, archive, member):
                        file.write(_ERROR_CELL.sub(rb'\1t="str"\2' + ERROR_MARK.encode(), piece))
                else:
                    with archive.open(member) as original:
                        shutil.copyfileobj(original, file)
    return copy


def checked(source: InputFile) -> Path:
    """The workbook itself or, where it has error cells, a copy with those marked."""
    with zipfile.ZipFile(source.path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > limits.WORKBOOK_BYTES:
            raise _too_large(source, "unpacks to", limits.WORKBOOK_BYTES)
        sheets = [member for member in members if re.search(r"(?i)sheets?/[^/]*\.xml$", member.filename)]
        lengths: list[int] = []
        for member in members:
            if member not in sheets and member.filename.endswith((".xml", ".rels")):
                if member.file_size > limits.WORKBOOK_TEXT_BYTES:
                    raise _too_large(source, "has text that comes to", limits.WORKBOOK_TEXT_BYTES)
                if "sharedstrings" in member.filename.lower():
                    for piece in _pieces(source, archive, member):
                        lengths += map(len, _SHARED_STRING.findall(piece))
        # The tags around a string are no part of its text.
        lengths = [max(length - len("<si><t></t></si>"), 0) for length in lengths]
        marked = [member for member in sheets if _check_sheet(source, _pieces(source, archive, member), lengths)]
        return _copy_with_marks(source, archive, marked) if marked else source.path
