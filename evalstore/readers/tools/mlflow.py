"""The tables that `mlflow.log_table` writes, which are pandas' `orient="split"`: `columns`, and `data` row by row."""

import json
import re

import sqlalchemy as sa

from evalstore.columns import limits, paths, roles
from evalstore.columns.table import Column, InputFile, Table, no_rows, row_number
from evalstore.db.sql import constant, f, raw
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import json_bounds, json_text
from evalstore.readers.tools.base import is_json_lines
from evalstore.text.wording import plural

_START = re.compile(r'\s*\{\s*"(columns|data|index)"\s*:\s*\[')


def read(source: InputFile, start: str) -> Table | None:
    found = _START.match(start)
    if not found or is_json_lines(source, start) or not re.search(r'"columns"\s*:|"data"\s*:\s*\[\s*\[', start):
        return None
    session, documents = source.session, json_text.documents_of(source, 2)
    document = documents.c.document
    parts = session.rows(
        sa.select(f.json_keys(document), sa.cast(f.json_extract(document, "$.columns"), sa.String)).limit(2)
    )
    if len(parts) > 1 or set(parts[0][0]) - {"index"} != {"columns", "data"} or not parts[0][1].startswith("["):
        return None
    names = [str(name) for name in json.loads(parts[0][1])]
    data, index = (f.unnest(f.json_extract(document, raw(f"'$.{key}[*]'"))) for key in ("data", "index"))
    rows = session.stage_numbered(sa.select(data.label("cells"), index.label("label")))
    if not names or not session.count(rows):
        raise no_rows(source.name)

    size, length = (
        f.coalesce(f.json_array_length(rows.c.cells), constant(0)),
        f.strlen(sa.cast(rows.c.cells, sa.String)),
    )
    wrong = (size != constant(len(names))) | (length > constant(limits.LINE_BYTES))
    if bad := session.first(sa.select(rows.c.place, size.label("size")).where(wrong).order_by(rows.c.place)):
        place = f"{source.name}, {row_number(bad.place)},"
        if bad.size == len(names):
            raise json_bounds.length_error(place)
        raise EvalstoreError(f"{place} has {plural(bad.size, 'value')} for {plural(len(names), 'column')}.")
    cells = sa.select(f.json_extract(rows.c.cells, raw("'$[*]'")).label("cells"), rows.c.label).subquery()
    columns = [Column("", paths.scalar(cells.c.label))] if "index" in parts[0][0] else []
    columns += [
        Column(name, paths.scalar(f.list_extract(cells.c.cells, constant(place))))
        for place, name in enumerate(names, 1)
    ]
    # The name that `mlflow.evaluate` gives the predictions.
    named = {roles.plain_name(name) for name in names}
    is_output = "outputs" in named and not named & set(roles.PREDICTION.names()) and not source.options.score
    return Table(source.name, columns, defaults={"prediction": "outputs"} if is_output else {})
