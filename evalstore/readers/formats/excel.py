"""Excel workbooks."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from evalstore.columns import limits, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import InputFile, Table, no_rows, unreadable
from evalstore.errors import EvalstoreError
from evalstore.readers import wide
from evalstore.readers.formats import headless, workbook_bounds
from evalstore.readers.formats.header import find_header, skipped_data
from evalstore.readers.formats.memory import cell_text, columns_from
from evalstore.readers.formats.workbook_bounds import ERROR_MARK
from evalstore.text.flags import flag
from evalstore.text.wording import quoted, quoted_listing

_Rows = list[list[str]]


def _sheets(source: InputFile) -> tuple[dict[str, _Rows], list[str]]:
    """The rows of the sheets that could be meant, and the names of those passed over for being hidden."""
    chosen = source.options.sheet
    try:
        with workbook_bounds.checked(source).open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            hidden = [sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible]
            # --sheet is meant for the run's workbook. A truth file may have one sheet under another name.
            wanted = [chosen] if chosen in names else [name for name in names if name not in hidden]
            if chosen is not None and chosen not in names and len(names) > 1:
                raise EvalstoreError(f"{source.name} has no sheet {quoted(chosen)}, only {quoted_listing(names)}.")
            rows = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in wanted}
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(source.name, error) from error
    texts = {name: [[cell_text(cell) or "" for cell in row] for row in found] for name, found in rows.items()}
    return texts, [name for name in hidden if name not in wanted]


def _only(source: InputFile, names: Sequence[str], hidden: Sequence[str]) -> str:
    if not names and hidden:
        raise EvalstoreError(
            f"{source.name} has no examples on a visible sheet. To read a hidden one, name it with {flag('--sheet')}: "
            f"{quoted_listing(hidden)}."
        )
    if not names:
        raise no_rows(source.name)
    if len(names) > 1:
        raise EvalstoreError(
            f"{source.name} has more than one sheet that could hold the run: {quoted_listing(names)}. Choose one with "
            f"{flag('--sheet')}."
        )
    return names[0]


def _without_errors(source: InputFile, name: str, cells: Sequence[str], locate: Callable[[int], str]) -> Sequence[str]:
    """Refuse an error such as #N/A in a column of labels or ids. In any other, keep it as the text that it shows."""
    place = next((place for place, cell in enumerate(cells) if cell.startswith(ERROR_MARK)), None)
    if place is None:
        return cells
    options, plain = source.options, roles.plain_name(name)
    given = {roles.ID: options.id, roles.TRUTH: options.truth, roles.PREDICTION: options.prediction}
    vital = [options.item, options.cluster, options.repeat, *options.splitting_columns]
    vital += [known for role, own in given.items() for known in ([own] if own else role.names())]
    vital += [*roles.QUERY.names(), *roles.ITEM.names()] if options.shape is Shape.RANKING else []
    if plain in {roles.plain_name(known) for known in vital if known} and options.query is None:
        raise EvalstoreError(
            f"{source.name}, {locate(place)}, has the error {cells[place].removeprefix(ERROR_MARK)} in {quoted(name)}. "
            "Mend its formula, or empty the cell if there is no value."
        )
    return [cell.removeprefix(ERROR_MARK) for cell in cells]


def _table(source: InputFile, sheet: str, data: Sequence[tuple[str, Sequence[str]]], first_row: int) -> Table:
    def locate(place: int) -> str:
        return f"sheet {quoted(sheet)}, row {place + first_row}"

    places = set(wide.needed([name for name, _ in data], source.options))
    others = [cells for place, (_, cells) in enumerate(data) if place not in places]
    data = [
        (name, _without_errors(source, name, cells, locate)) for name, cells in map(data.__getitem__, sorted(places))
    ]
    if others:
        # A row with something in these alone is not an empty row.
        data.append(("", ["x" * any(row) for row in zip(*others, strict=True)]))
    columns = [replace(column, decimal_comma=True) for column in columns_from(source.session, source.name, data)]
    return Table(source.name, columns, locate, sheet=True)


def read(source: InputFile, names: Sequence[str] = ()) -> Table:
    """`names` are for a sheet with no header."""
    sheets, hidden = _sheets(source)
    if names:
        sheet = _only(source, [name for name, rows in sheets.items() if any(map(any, rows))], hidden)
        filled = [cells for cells in zip(*sheets[sheet], strict=True) if any(cells)]
        headless.check_fit(source, [row for row in zip(*filled, strict=True) if any(row)][: limits.HEAD_LINES], names)
        return _table(source, sheet, list(zip(names, filled, strict=True)), 1)
    found = {name: find_header(rows[: limits.HEAD_LINES], source.options) for name, rows in sheets.items()}
    headers = {name: header for name, header in found.items() if header}
    most = max((header.roles for header in headers.values()), default=0)
    sheet = _only(source, [name for name, header in headers.items() if header.roles == most], hidden)
    rows, header = sheets[sheet], headers[sheet]
    data = [
        (cells[0].removeprefix(ERROR_MARK), cells[1:]) for cells in zip(*rows[header.row :], strict=True) if any(cells)
    ]
    return replace(_table(source, sheet, data, header.row + 2), warnings=skipped_data(rows, header))
