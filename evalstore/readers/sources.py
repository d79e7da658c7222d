"""From what the user named, be it a file, a folder of parts, standard input or a frame, to a `Table` and a digest."""

import gzip
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
import xxhash

from evalstore.columns import answers, limits, paths, roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, InputFile, Table, first_row, no_rows, unreadable
from evalstore.db.session import Session
from evalstore.db.sql import Select, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers import databases, query, tools
from evalstore.readers.formats import delimited, excel, headless, json_bounds, json_text, lakehouse, memory, text, typed
from evalstore.readers.tools import lm_eval
from evalstore.readers.tools.base import ToolTable
from evalstore.text.flags import flag
from evalstore.text.wording import quoted_listing

STANDARD_INPUT = "-"
_UNREAD = {".xls": "xlsx", ".npz": "npy", ".pkl": "Parquet", ".pickle": "Parquet", ".pt": "npy", ".zip": "a plain file"}
_UNREAD |= dict.fromkeys([".feather", ".arrow", ".orc"], "Parquet") | dict.fromkeys([".zst", ".bz2", ".xz"], "gzip")
_READERS: dict[str, Callable[[InputFile], Table]] = {
    "parquet": typed.read_parquet,
    "npy": memory.read_npy,
    "workbook": excel.read,
    "json": json_text.read,
    "text": delimited.read,
}


@dataclass(frozen=True)
class Opened:
    table: Table
    # The file's path and a digest of its bytes. A frame has neither; its content is hashed as it is staged.
    path: str | None = None
    digest: str | None = None


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def stem(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name.removesuffix(".parquet")
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def run_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem or, where stems collide, the nearest folder that tells the files apart."""
    stems = [stem(path) for path in paths]
    names = list(stems)
    for shared in {name for name in stems if stems.count(name) > 1}:
        group = {index: paths[index].absolute() for index, name in enumerate(stems) if name == shared}
        ways = [[path.parts[-min(up, len(path.parts))] for path in group.values()] for up in (2, 1, 3, 4, 5, 6)]
        ways.append([f"{path.parent.name}/{path.name}" for path in group.values()])
        distinct = next((way for way in ways if len(set(way)) == len(way)), [shared] * len(group))
        for index, name in zip(group, distinct, strict=True):
            names[index] = name
    return names


def parts_of(folder: Path) -> list[Path]:
    """A folder's data files in natural order, without markers such as _SUCCESS. A Delta table changes with its log."""
    folder = folder / lakehouse.DELTA_LOG if lakehouse.is_delta(folder) else folder

    def natural(path: Path) -> list[Any]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]

    files = (path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return sorted((p for p in files if not any(n[0] in "._" for n in p.relative_to(folder).parts)), key=natural)


def _scan(path: Path) -> tuple[str, bool]:
    """A file's digest, and whether it is short lines with no carriage return.

    The digest is xxHash, since SHA-256 would add half as much time again as parsing the file takes.
    """
    digest, unix = xxhash.xxh3_128(), True
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
            unix = unix and b"\r" not in chunk and (b"\n" in chunk or len(chunk) < 1 << 18)
    return digest.hexdigest(), unix


def _combined(digests: Sequence[str | None]) -> str:
    return xxhash.xxh3_128_hexdigest(repr(list(digests)).encode())


def file_digest(path: Path) -> str:
    return _combined([_scan(part)[0] for part in parts_of(path)]) if path.is_dir() else _scan(path)[0]


def _copy(session: Session, stream: Any) -> Path:
    copy = session.scratch_file()
    with copy.open("wb") as output:
        shutil.copyfileobj(stream, output)
    return copy


def _unpacked(session: Session, path: Path, name: str, suffix: str) -> Path:
    """A gzip file's content. The limits hold as it is unpacked, since one line of it could fill a disk."""
    copy = session.scratch_file()
    with gzip.open(path) as packed, copy.open("wb") as output:
        kind = _kind(packed.peek(64)[:64], suffix)

        def pieces() -> Iterator[bytes]:
            while piece := packed.read(1 << 20):
                output.write(piece)
                yield piece

        if kind == "text" or suffix in (".jsonl", ".ndjson"):
            text.check_lines(name, pieces())
        elif kind == "json":
            json_bounds.check_pieces(name, pieces(), limits.JSON_DEPTH)
        else:
            shutil.copyfileobj(packed, output)
    return copy


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _open_file(session: Session, path: Path, options: IngestOptions, *, must_fit: bool) -> Opened:
    name, place = str(path), str(path.resolve())
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if name == STANDARD_INPUT:
        name, place, path = "standard input", STANDARD_INPUT, _copy(session, sys.stdin.buffer)
    elif not path.is_file():  # A pipe can be read only once.
        with path.open("rb") as pipe:
            path = _copy(session, pipe)
    digest, unix = _scan(path)
    suffix = next((suffix for suffix in reversed(suffixes) if suffix != ".gz"), "")
    if _start(path).startswith(b"\x1f\x8b"):
        path, unix = _unpacked(session, path, name, suffix), False
    if suffix in _UNREAD:
        raise EvalstoreError(f"{name}: evalstore doesn't read {suffix} files. Save it as {_UNREAD[suffix]}.")
    if not (start := _start(path)):
        raise no_rows(name)
    source, kind = InputFile(session, path, name, suffix, options, unix_lines=unix), _kind(start, suffix)
    shaped = _shaped(source, kind, must_fit=must_fit)
    table = replace(shaped, shaped=True) if shaped else tools.read_file(source) or _READERS[kind](source)
    return Opened(replace(table, open_ends=text.open_end(source)) if kind == "text" else table, place, digest)


def _shaped(source: InputFile, kind: str, *, must_fit: bool) -> Table | None:
    """The file as --records and --columns say to read it. They may be meant for only the run, or only its truth."""
    options, table = source.options, None
    if options.records is not None:
        if kind == "json":
            table = json_text.records(source, options.records, optional=not must_fit)
        elif must_fit:
            raise EvalstoreError(f"{flag('--records')} is for JSON files, and {source.name} is none.")
    if not options.columns:
        return table
    try:
        if kind == "text":
            return delimited.read_without_header(source, options.columns)
        if kind == "workbook":
            return excel.read(source, options.columns)
        return headless.with_names(source.session, table or _READERS[kind](source), options.columns)
    except headless.Misfit:
        if must_fit:
            raise
        return table


def _kind(start: bytes, suffix: str) -> str:
    """A file's key in `_READERS`, by its first bytes and its ending."""
    if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
        return "parquet"
    if start.startswith(b"\x93NUMPY") or suffix == ".npy":
        return "npy"
    if start.startswith(b"PK\x03\x04") or suffix in (".xlsx", ".xlsm"):
        return "workbook"
    looks_like_json = re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start) and suffix not in delimited.SUFFIXES
    return "json" if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json else "text"


def _with_partitions(table: Table, folders: Sequence[str]) -> Table:
    """Add the columns that Spark and Hive write as folders named key=value."""
    pairs = [folder.partition("=") for folder in folders if "=" in folder and not table.headless]
    texts = {
        unquote(key): sa.cast(None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value), sa.String)
        for key, _, value in pairs
    }
    added = [Column(name, text, value=text) for name, text in texts.items() if roles.lookup(table, name) is None]
    return replace(table, columns=[*table.columns, *added])


def _open_delta(session: Session, folder: Path, options: IngestOptions) -> Opened:
    digest, delta = file_digest(folder), lakehouse.DeltaTable(str(folder.resolve()))
    table = memory.read_frame(session, str(folder), delta.rows(), options)
    return Opened(replace(table, unordered=None if delta.has_order else digest), str(folder.resolve()), digest)


def _columns_like(first: Table, part: Table) -> list[Column]:
    """A part's columns, in the order of the first part's."""
    ours, theirs = ([roles.plain_name(column.name) for column in table.columns] for table in (part, first))
    if sorted(ours) != sorted(theirs) or part.headless != first.headless:
        raise EvalstoreError(
            f"A folder is one run, but {part.name} has the columns {quoted_listing(ours, 12)} and "
            f"{first.name} has {quoted_listing(theirs, 12)}. To ingest each file as a run, name the files."
        )

    def by_name(table: Table) -> list[Column]:
        return sorted(table.columns, key=lambda column: (roles.plain_name(column.name), column.name))

    own = dict(zip(by_name(first), by_name(part), strict=True))
    return [own[column] for column in first.columns]


def _concatenated(parts: Sequence[Table], options: IngestOptions, *, blank_after_each: bool) -> list[Column]:
    # Only a query needs the files' own types, which the parts must then agree in.
    with_types = options.query is not None and all(c.value is not None for part in parts for c in part.columns)
    selects: list[Select] = []
    for part in parts:
        columns = list(enumerate(_columns_like(parts[0], part)))
        texts = (column.text.label(f"c{i}") for i, column in columns)
        numbers = (column.number.label(f"n{i}") for i, column in columns)
        values = (column.value.label(f"v{i}") for i, column in columns if with_types and column.value is not None)
        selects.append(sa.select(*texts, *numbers, *values))
        selects += [sa.select(sa.literal(""), sa.null())] if blank_after_each else []
    whole = sa.union_all(*selects).subquery().c
    every = [column for part in parts for column in part.columns]
    is_typed, commas = any(c.typed_number is not None for c in every), any(c.decimal_comma for c in every)
    return [
        Column(
            c.name,
            whole[f"c{i}"],
            whole[f"n{i}"] if is_typed else None,
            decimal_comma=commas,
            value=whole.get(f"v{i}"),
            is_json=with_types and c.is_json,
        )
        for i, c in enumerate(parts[0].columns)
    ]


def _open_folder(session: Session, folder: Path, options: IngestOptions, *, must_fit: bool) -> Opened:
    if lakehouse.is_delta(folder):
        return _open_delta(session, folder, options)
    lakehouse.refuse_others(folder)
    files = lm_eval.without_results(parts_of(folder))
    if not files:
        raise no_rows(str(folder))
    opened = [_open_file(session, path, options, must_fit=must_fit) for path in files]
    parts = [_with_partitions(o.table, p.relative_to(folder).parts[:-1]) for o, p in zip(opened, files, strict=True)]
    # A file's end ends its last sentence, as a blank line does.
    breaks = options.shape is Shape.TAGS and parts[0].lines

    def locate(place: int) -> str:
        for path, part in zip(files, parts, strict=True):
            (size,) = session.one(sa.select(f.count(f.coalesce(part.columns[0].text, ""))))
            if place < size:
                return f"part {path.relative_to(folder)}, {part.locate(place)}"
            place -= size + breaks
        return "its end"

    def mend() -> bool:
        return sum(part.mend() for part in parts) > 0

    columns = _concatenated(parts, options, blank_after_each=breaks)
    warnings = [warning for part in parts for warning in part.warnings]
    table = replace(parts[0], name=str(folder), columns=columns, locate=locate, mend=mend, warnings=warnings)
    table = replace(table, open_ends=[end for part in parts for end in part.open_ends])
    return Opened(table, str(folder.resolve()), _combined([part.digest for part in opened]))


def _open(session: Session, source: Any, options: IngestOptions, frame_name: str, *, must_fit: bool) -> Opened:
    if memory.is_frame(source):
        if must_fit and (options.records is not None or options.columns):
            raise EvalstoreError(f"{flag('--records')} and {flag('--columns')} are for files, not for a data frame.")
        return Opened(memory.read_frame(session, frame_name, source, options))
    if not is_path(source):
        raise EvalstoreError(
            f"A {type(source).__name__} is no file or data frame. For lists or arrays, give truth= and prediction=."
        )
    path = Path(source)
    if not path.exists() and str(path) != STANDARD_INPUT:
        raise EvalstoreError(f"There is no file {path}. Check the path.")
    try:
        return (_open_folder if path.is_dir() else _open_file)(session, path, options, must_fit=must_fit)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise unreadable(str(path), error) from error
    except OSError as error:
        raise EvalstoreError(f"Can't read {path}: {error.strerror}.") from error


def _refuse_columns(session: Session, table: Table, options: IngestOptions, *, as_truth: bool) -> None:
    """A line such as label<TAB>text would be taken as one label."""
    tabs_are_meant = "\t" in (options.separator or "") or (answers.is_free_text(options) and not as_truth)
    if table.lines and not options.shape.splits_lines and not tabs_are_meant:
        line = table.columns[0].text
        lines = table.stage(session, {"line": when(f.contains(line, "\t"), trimmed(line))})
        if bad := first_row(session, lines, f.contains(lines.c.line, "\t")):
            raise EvalstoreError(
                f"{table.at(bad.place)}, has columns and no header: {quoted_listing(bad.line.split(chr(9)), 4)}. Name "
                f"them with {flag('--columns')}, as in {flag('--columns', 'label,text')}. For a token and its tags, "
                f"give {flag('--task', 'spans')}."
            )


def _open_database(session: Session, source: Any, options: IngestOptions) -> Opened | None:
    if databases.is_url(source):
        table = databases.read_url(session, source, options.query)
        return Opened(table, table.name)
    try:
        found = databases.read_file(session, Path(source), options.query) if is_path(source) else None
    except OSError as error:
        raise EvalstoreError(f"Can't read {source}: {error.strerror}.") from error
    return None if found is None else Opened(found, str(Path(source).resolve()))


def open_source(
    session: Session,
    source: Any,
    options: IngestOptions,
    frame_name: str = "the data",
    *,
    as_truth: bool = False,
    truths: Table | None = None,
) -> Opened:
    """`truths` is the truth that a run will be matched with, which some tools' files can't be read without."""
    beside_run = as_truth and options.truth_file is not None
    if as_truth or options.truth_file is not None or options.test_set is not None:
        options = replace(options, columns=headless.names_for_side(options, as_truth=as_truth))
    if beside_run:
        options = replace(options, query=None)
    opened = _open_database(session, source, options)
    if opened is None:
        opened = _open(session, source, options, frame_name, must_fit=not (beside_run or (truths and truths.shaped)))
        if options.query is not None:
            # The file's digest is left out, since a query such as one for today's rows can give others next time.
            opened = Opened(query.on_table(session, opened.table, options.query), opened.path)
    table = tools.adapt(ToolTable(session, replace(opened.table, session=session), options, as_truth, truths))
    _refuse_columns(session, table, options, as_truth=as_truth)
    table = paths.with_paths(session, replace(table, session=session), table.options(options).named_columns)
    return replace(opened, table=table)
