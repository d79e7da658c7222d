"""Results as CSV, in which users' text stays text when a spreadsheet opens it."""

import csv
import io

from evalstore.interface.results import Result
from evalstore.text.spelling import as_spreadsheet_text
from evalstore.text.wording import inert


def render(result: Result) -> str:
    rows, output = result.to_rows(), io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in filter(None, [result.columns(), *(list(row.values()) for row in rows)]):
        writer.writerow(
            as_spreadsheet_text(inert(cell, keep="\t\n")) if isinstance(cell, str) else cell for cell in row
        )
    return output.getvalue()
