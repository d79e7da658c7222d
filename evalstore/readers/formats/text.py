"""Bytes to UTF-8 with plain line ends, and files with one value a line."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import sqlalchemy as sa

from evalstore.columns import limits
from evalstore.columns.table import Column, InputFile, Table, pattern_for, positional
from evalstore.db.sql import Relation, constant, f, raw
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag


def _wrong_encoding(source: InputFile, line: int | None) -> EvalstoreError:
    place = f"{source.name}, line {line}," if line else source.name
    return EvalstoreError(
        f"{place} is not {source.options.encoding or 'UTF-8'} text. Name the file's encoding with "
        f"{flag('--encoding')}: cp1252 for a CSV from Excel on Western Windows, or utf-16 for its 'Unicode text'."
    )


@contextmanager
def opened(source: InputFile, errors: str = "strict") -> Iterator[TextIO]:
    """The one place where bytes become text. The file is given from after its byte order mark, if it has one."""
    try:
        with source.path.open(encoding=source.options.encoding or "utf-8", errors=errors) as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError as error:
        line = None
        if isinstance(error, UnicodeDecodeError) and errors == "strict":
            # The error gives only a place in the last piece that was read, so look for the line.
            line = next((number for number, text in enumerate(lines(source, "replace"), 1) if "\ufffd" in text), None)
        raise _wrong_encoding(source, line) from None


def too_long(name: str, line: int) -> EvalstoreError:
    return EvalstoreError(
        f"{name}, line {line}, is longer than the limit of {limits.LINE_BYTES // 10**6} MB. "
        "Check the file's format, or leave out its long texts."
    )


def check_lines(name: str, pieces: Iterable[bytes]) -> None:
    """Refuse a line that is too long. Each piece must be shorter than the limit."""
    line, length = 1, 0
    for piece in pieces:
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
        line, length = line + piece.count(b"\n"), length + len(piece) if end < 0 else len(piece) - end - 1
        # The encoding is not known yet, and may take four bytes for a letter.
        if length > 4 * limits.LINE_BYTES:
            raise too_long(name, line)


def lines(source: InputFile, errors: str = "strict") -> Iterator[str]:
    """A file's lines. One that is too long is refused without being read whole."""
    with opened(source, errors) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.LINE_BYTES + 1), ""), 1):
            if len(line.encode()) > limits.LINE_BYTES:
                raise too_long(source.name, number)
            yield line


def head(source: InputFile) -> list[str]:
    first = list(itertools.islice(lines(source), limits.HEAD_LINES))
    if first and "\0" in first[0]:
        raise _wrong_encoding(source, 1)
    return first


def open_end(source: InputFile) -> list[str]:
    """The last characters of a file that doesn't end in a line break."""
    with source.path.open("rb") as file:
        file.seek(max(source.path.stat().st_size - 256, 0))
        end = file.read().decode(source.options.encoding or "utf-8", errors="replace")
    return [] if end.endswith(("\n", "\r")) else [end.rstrip()]


def normalised(source: InputFile, skip_lines: int = 0, mark: str = "", *, any_length: bool = False) -> Path:
    """A copy that DuckDB can read. `mark` goes before each line end, and the last line is given one."""
    copy = source.session.scratch_file()
    with opened(source) as file, copy.open("w", encoding="utf-8", newline="") as output:
        for _ in range(skip_lines):
            file.readline()
        line, length, last = skip_lines + 1, 0, "\n"
        while chunk := file.read(1 << 18):
            end = chunk.rfind("\n")
            line, length = line + chunk.count("\n"), length + len(chunk) if end < 0 else len(chunk) - end - 1
            # DuckDB's max_line_size is not enough: a last line that outgrows its buffer is dropped with no error.
            if length > limits.LINE_BYTES and not any_length:
                raise too_long(source.name, line)
            output.write(chunk.replace("\n", mark + "\n") if mark else chunk)
            last = chunk[-1]
        if last != "\n":
            output.write(mark + "\n")
    return copy


def without_lines(source: InputFile, numbers: Set[int]) -> Path:
    copy = source.session.scratch_file()
    with copy.open("w", encoding="utf-8", newline="") as output:
        output.writelines(line for number, line in enumerate(lines(source), 1) if number not in numbers)
    return copy


def read_csv(path: Callable[[], Path], width: int, delimiter: str, *, quote: str, header: bool) -> Relation:
    """Everything is stated, since DuckDB's sniffer drops rows and cuts labels without a word."""
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(width))
    settings = (
        f"columns = {{{columns}}}, header = {header}, delim = chr({ord(delimiter)}), quote = '{quote}', "
        f"escape = '{quote}', comment = '', new_line = '\\n', auto_detect = false, strict_mode = true, "
        f"hive_partitioning = false, compression = 'none', max_line_size = {limits.LINE_BYTES + 2}, "
        f"buffer_size = {2 * limits.LINE_BYTES}"
    )
    pattern = sa.bindparam(None, callable_=lambda: pattern_for(path()), type_=sa.String)
    return positional(f.read_csv(pattern, raw(settings)), width)


def read_lines(source: InputFile) -> Table:
    """Every line is a row, blank ones too."""
    separator = "\x1f"

    def explain() -> bool:
        for number, line in enumerate(lines(source), 1):
            if separator in line:
                raise EvalstoreError(f"{source.name}, line {number}, holds a control character. Is it plain text?")
        return False

    # The mark keeps DuckDB from passing over blank lines.
    copy = normalised(source, mark="$")
    marked = read_csv(lambda: copy, 1, separator, quote="", header=False).c.c0
    columns = [Column("", f.array_slice(marked, constant(1), constant(-2)))]
    return Table(source.name, columns, lambda place: f"line {place + 1}", headless=True, lines=True, mend=explain)
