"""CSV, TSV and the like. Python reads the head and explains failures; DuckDB reads the rows."""

import importlib.util
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from evalstore.columns import limits, roles
from evalstore.columns.label_checks import TAG
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, InputFile, Table, no_rows
from evalstore.db.session import QueryError
from evalstore.db.sql import Expr, f, raw, trimmed
from evalstore.errors import EvalstoreError
from evalstore.readers import wide
from evalstore.readers.formats import headless, text
from evalstore.readers.formats.header import Header, find_header, skipped_data
from evalstore.text.flags import flag
from evalstore.text.spelling import clean
from evalstore.text.wording import plural, quoted

# An export that had to put an apostrophe before formula-like text says so with a column of this name.
ESCAPED_COLUMN = "evalstore_escaped"
SUFFIXES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".psv": "|"}
_LONE_TAG = re.compile(rf"(^|[\t,;])(\S+ )?\"?{TAG}\"?([\t,;]|$)|^\S+( \S+)* {TAG}( \S+)*$")


class _Record(NamedTuple):
    line: int
    cells: list[str]


class _Guess(NamedTuple):
    header: Header
    delimiter: str
    records: list[_Record]


@cache
def _csv() -> Any:
    """A private copy of Python's CSV parser. Raising `field_size_limit` on the shared one would change the caller's."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.LINE_BYTES)
    return module


def _records(
    source: InputFile, lines: Iterable[str], delimiter: str, first_line: int = 1, *, quote: str = '"'
) -> Iterator[_Record]:
    quoting = _csv().QUOTE_MINIMAL if quote else _csv().QUOTE_NONE
    reader = _csv().reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", quoting=quoting)
    line = first_line
    try:
        for cells in reader:
            yield _Record(line, cells)
            line = first_line + reader.line_num
    except _csv().Error:
        raise text.too_long(source.name, line) from None


def _delimiters(source: InputFile) -> Iterable[str]:
    """The first of equally good ones wins, which matters for a file of one column."""
    return dict.fromkeys([SUFFIXES.get(source.suffix, "\t"), *",\t;| "])


def _guess(source: InputFile, lines: Sequence[str]) -> _Guess | None:
    guesses = []
    for delimiter in _delimiters(source):
        records = list(_records(source, lines, delimiter))
        header = find_header([record.cells for record in records], source.options)
        # Titles and sentences have spaces too, so a header split by spaces must be mostly known names.
        if header is not None and (delimiter != " " or (header.roles >= 2 and header.roles * 2 > header.filled)):
            guesses.append(_Guess(header, delimiter, records))

    def fit(guess: _Guess) -> tuple[int, bool, int]:
        width = len(guess.records[guess.header.row].cells)
        below = [len(record.cells) for record in guess.records[guess.header.row + 1 :] if record.cells]
        return guess.header.roles, width > 1 and below.count(width) * 2 >= len(below), width

    return max(guesses, key=fit, default=None)


def _is_plain_lines(source: InputFile, guess: _Guess, lines_by_default: bool) -> bool:
    header, cells = guess.header, guess.records[guess.header.row].cells
    if source.suffix in SUFFIXES and not lines_by_default:
        return False
    if len(cells) > 1:
        return header.roles < (1 if header.row == 0 and not lines_by_default else 2)
    # A first line such as "gold" or "target" is a label if it comes again.
    again = any(record.cells == cells for record in guess.records[1:])
    return header.roles == 0 or header.row > 0 or again or lines_by_default


def _has_row_names(guess: _Guess, lines: Sequence[str]) -> bool:
    """R's write.table starts each row with its number in quotes, and gives that column no place in the header."""
    header, *below = (record for record in guess.records[guess.header.row :] if record.cells)
    return (
        guess.delimiter != ","
        and bool(below)
        and all(len(cells) == len(header.cells) + 1 and re.match(r'"\d+"', lines[line - 1]) for line, cells in below)
    )


def _has_sentences(source: InputFile, lines: Sequence[str]) -> bool:
    """Whether blank lines part a column of tags, which a table would lose, and no column has the sentences' ids."""
    if source.options.shape is not Shape.TAGS:
        return False
    ids = {*roles.SENTENCE.names()[:-1], roles.plain_name(source.options.id or "sentence_id")}
    if any(
        roles.plain_name(cell) in ids for line in lines if line[0] != "#" for cell in re.split('[\t,;"]', line[:500])
    ):
        return False
    filled = [place for place, line in enumerate(lines) if line.strip() and not line.startswith("#")]
    tagged = sum(bool(_LONE_TAG.search(lines[it][:500])) and "[" not in lines[it][1:] for it in filled)
    is_parted = any(not line.strip() for line in lines[filled[0] : filled[-1]]) if filled else False
    return 2 * tagged > len(filled) and (is_parted or lines[0].startswith("# "))


def read(source: InputFile) -> Table:
    lines = text.head(source)
    if _has_sentences(source, lines):
        return text.read_lines(source)
    # For a task that splits lines itself, text with no known header is plain lines even under a name such as .tsv.
    lines_by_default = source.options.shape.splits_lines and source.suffix != ".csv"
    if lines_by_default and source.options.shape is Shape.RANKING:
        # A comment in a TREC file may well name its columns.
        lines = ["\n" if line.lstrip().startswith("#") else line for line in lines]
    guess = _guess(source, lines)
    if guess is None and source.suffix in SUFFIXES:
        raise no_rows(source.name)
    if guess is None or _is_plain_lines(source, guess, lines_by_default):
        return text.read_lines(source)
    delimiter, (first_line, names) = guess.delimiter, guess.records[guess.header.row]
    if _has_row_names(guess, lines):
        names = ["", *names]
    table = _table(source, delimiter, names, first_line, header=True)
    return replace(table, warnings=skipped_data([record.cells for record in guess.records], guess.header))


def read_without_header(source: InputFile, names: Sequence[str]) -> Table:
    lines = text.head(source)
    if _has_sentences(source, lines):
        return text.read_lines(source)

    def quote(delimiter: str) -> str:
        """Plain text that is parted by tabs or spaces has no quoting, and its sentences may begin with a quote."""
        return "" if delimiter in "\t " and source.suffix not in SUFFIXES else '"'

    ways = {
        delimiter: [
            cells if any(cells[len(names) :]) else cells[: len(names)]
            for _, cells in _records(source, lines, delimiter, quote=quote(delimiter))
            if any(cells)
        ]
        for delimiter in _delimiters(source)
    }

    def fit(delimiter: str) -> tuple[bool, bool]:
        """Commas and spaces are in sentences too, so the file's own delimiter or a tab on every line settles it."""
        widths = [len(cells) for cells in ways[delimiter]]
        certain = delimiter in (SUFFIXES.get(source.suffix), "\t") and min(widths, default=0) > 1
        return certain, widths.count(len(names)) * 2 > len(widths)

    delimiter = max(ways, key=fit)
    if not ways[delimiter]:
        raise no_rows(source.name)
    headless.check_fit(source, ways[delimiter], names)
    return _table(source, delimiter, list(names), 1, header=False, quote=quote(delimiter))


def _table(
    source: InputFile, delimiter: str, names: list[str], first_line: int, *, header: bool, quote: str = '"'
) -> Table:
    as_it_is = source.unix_lines and source.options.encoding is None and first_line == 1
    path = source.path if as_it_is else text.normalised(source, first_line - 1)

    def data() -> Iterator[_Record]:
        below = itertools.islice(text.lines(source), first_line - 1, None)
        return itertools.islice(_records(source, below, delimiter, first_line, quote=quote), header, None)

    def is_skipped(record: _Record) -> bool:
        """DuckDB passes over blank lines, unless a line is one value. `mend` blanks short ones that hold nothing."""
        return 1 < len(names) > len(record.cells) and not clean("".join(record.cells))

    def locate(place: int) -> str:
        rows = itertools.filterfalse(is_skipped, data())
        return f"line {next(itertools.islice(rows, place, None), _Record(place + 1 + header, [])).line}"

    def mend() -> bool:
        nonlocal path
        if quote:
            _check_quotes(source, delimiter, first_line)
        blank = set()
        for record in data():
            line, cells = record
            if cells and is_skipped(record):
                blank.add(line)
            elif cells and (len(cells) < len(names) or any(cells[len(names) :])):
                remedy = f"; a value that holds {quoted(delimiter)} needs double quotes around it" if quote else ""
                raise EvalstoreError(
                    f"{source.name}, line {line}, has {plural(len(cells), 'value')} where "
                    f"{'the header' if header else flag('--columns')} has {len(names)}: "
                    f"{quoted(delimiter.join(cells))}. Mend the line{remedy}."
                )
        if blank:
            path = text.without_lines(source, {*range(first_line), *blank})
        return bool(blank)

    cells: list[Expr] = list(text.read_csv(lambda: path, len(names), delimiter, quote=quote, header=header).c)
    if clean(names[-1]) == ESCAPED_COLUMN:
        names = [name.removeprefix("'") for name in names[:-1]]
        cells = [f.regexp_replace(cell, "^'", "") for cell in cells[:-1]]
    places = wide.needed(names, source.options)
    columns = [Column(names[place], cells[place], decimal_comma=delimiter != ",") for place in places]
    if (others := sorted(set(range(len(names))) - set(places))) and _may_have_empty_rows(source, cells[:2]):
        # A row with something in these alone is not an empty row.
        columns.append(Column("", f.concat(cells[others[0]], raw(", ".join(f"c{place}" for place in others)))))
    return Table(source.name, columns, locate, sheet=True, mend=mend)


def _may_have_empty_rows(source: InputFile, cells: Sequence[Expr]) -> bool:
    """A look at a few columns costs far less than reading thousands."""
    try:
        return source.session.first(sa.select(cells[0]).where(trimmed(f.concat(*cells)).is_(None))) is not None
    except QueryError:
        return True


def _check_quotes(source: InputFile, delimiter: str, first_line: int) -> None:
    below = itertools.islice(text.lines(source), first_line - 1, None)
    reader, line = _csv().reader(below, delimiter=delimiter, strict=True), first_line
    try:
        for _ in reader:
            line = first_line + reader.line_num
    except _csv().Error as error:
        if "field limit" in str(error):
            raise EvalstoreError(
                f"{source.name}, line {line}, opens a double quote that is not closed within the limit of "
                f"{limits.LINE_BYTES // 10**6} MB. Close it, or leave out so long a text."
            ) from None
        raise EvalstoreError(
            f"{source.name}, line {line}, has a double quote that is not closed where its value ends. "
            'Put the whole value in double quotes, and write each one inside it twice ("").'
        ) from None
