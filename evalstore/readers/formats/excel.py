"""Excel workbooks."""

import re
import zipfile
import zlib
from dataclasses import replace

from python_calamine import CalamineError, CalamineWorkbook

from evalstore.errors import EvalstoreError
from evalstore.readers import limits
from evalstore.readers.formats.header import find_header, skipped_data
from evalstore.readers.formats.memory import cell_text, columns_from
from evalstore.readers.table import InputFile, Table, no_rows, unreadable
from evalstore.text.wording import quoted, quoted_listing


def _extent(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """Rows times columns up to a sheet's furthest cell, all of which the reader would allocate."""
    rows, letters = 0, set()
    with archive.open(member) as sheet:
        while chunk := sheet.read(1 << 24):
            letters |= set(re.findall(rb' r="([A-Z]+)', chunk))
            rows = max([rows, *map(int, re.findall(rb'<row r="(\d+)"[^>/]*>', chunk))])
    widths = (sum((letter - 64) * 26**power for power, letter in enumerate(reversed(name))) for name in letters)
    return rows * max(widths, default=0)


def _check_size(source: InputFile) -> None:
    with zipfile.ZipFile(source.path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > limits.WORKBOOK_BYTES:
            raise EvalstoreError(
                f"{source.name} unpacks to more than the limit of {limits.WORKBOOK_BYTES // 10**6:,} MB. "
                "Save it as CSV."
            )
        if any(_extent(archive, member) > limits.SHEET_CELLS for member in members if "worksheets/" in member.filename):
            raise EvalstoreError(
                f"{source.name} has a sheet that spans more than the limit of {limits.SHEET_CELLS:,} cells. "
                "Delete stray cells far from the table, or save it as CSV."
            )


def _sheets(source: InputFile) -> dict[str, list[list[str]]]:
    try:
        _check_size(source)
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            return {
                name: [
                    [cell_text(cell) or "" for cell in row]
                    for row in workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
                ]
                # --sheet is meant for the run's workbook. A truth file may have one sheet under another name.
                for name in ([source.sheet] if source.sheet in names else names)
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(source.name, error) from error


def read(source: InputFile) -> Table:
    sheets = _sheets(source)
    if source.sheet is not None and source.sheet not in sheets and len(sheets) > 1:
        raise EvalstoreError(f"{source.name} has no sheet {quoted(source.sheet)}, only {quoted_listing(sheets)}.")
    headers = {
        name: found for name, rows in sheets.items() if (found := find_header(source, rows[: limits.HEAD_LINES]))
    }
    if not headers:
        raise no_rows(source.name)
    most = max(header.roles for header in headers.values())
    name, *others = (name for name, header in headers.items() if header.roles == most)
    if others:
        raise EvalstoreError(
            f"{source.name} has more than one sheet that could hold the run: {quoted_listing([name, *others])}. "
            "Choose one with --sheet."
        )
    rows, header = sheets[name], headers[name]
    data = [(cells[0], cells[1:]) for cells in zip(*rows[header.row :], strict=True) if any(cells)]
    return Table(
        source.name,
        [replace(column, decimal_comma=True) for column in columns_from(source.session, source.name, data)],
        lambda place: f"sheet {quoted(name)}, row {place + header.row + 2}",
        sheet=True,
        warnings=skipped_data(rows, header),
    )
