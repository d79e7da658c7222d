"""The data files of LIBSVM, LIBLINEAR and SVMlight, and what `svm-predict` writes."""

import re

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.columns.shapes import Shape
from evalstore.columns.table import InputFile, Table
from evalstore.db.sql import constant, each, f, trimmed
from evalstore.readers.formats import text
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows
from evalstore.text.flags import flag
from evalstore.text.wording import plural

_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_EXAMPLE = re.compile(rf"{_NUMBER}(?:,{_NUMBER})*(?:\s+(?:qid|\d+):{_NUMBER})+(?:\s*#.*)?")
# With -b 1, the first line gives the order of the probabilities.
_HEADER = re.compile(rf"labels(?: {_NUMBER}){{2,}}\s*")


def read(source: InputFile, start: str) -> Table | None:
    """As plain lines, since `labels` would be taken for the name of a column."""
    return text.read_lines(source) if _HEADER.fullmatch(start.partition("\n")[0]) else None


def _data(given: ToolTable) -> Table:
    rows = ToolRows.of(given)
    rows = rows.where(f.coalesce(~f.prefix(trimmed(rows[""]), "#"), sa.false()))
    # An example with no label starts with its first feature.
    first = f.regexp_extract(trimmed(rows[""]), r"^([^\s:#]*)(?:[\s#]|$)", constant(1))
    labels = each(lists.words_in(first, "[,]"), lambda label: f.ltrim(label, "+"))
    rows = rows.adding(labels=labels)
    if given.options.shape is Shape.LABEL_SET:
        return rows.table({"truth": lists.as_json(rows.c.labels)})
    several = f.len(rows.c.labels) > constant(1)
    rows.refuse(several, lambda row: f"has {len(row.labels)} labels. Give {flag('--task', 'multi-label')}.")
    return rows.table({"truth": lists.item(rows.c.labels, 1)})


def _probabilities(given: ToolTable, classes: list[str]) -> Table:
    rows = ToolRows.of(given)
    rows = rows.adding(cells=lists.words_in(rows[""]))
    rows = rows.where((rows.c.place > constant(0)) & (f.len(rows.c.cells) > constant(0)))
    rows.refuse(
        f.len(rows.c.cells) != constant(len(classes) + 1),
        lambda row: f"has {plural(len(row.cells), 'value')}. It needs a label and {len(classes)} probabilities.",
    )
    scores = {f"p_{label}": lists.item(rows.c.cells, index) for index, label in enumerate(classes, 2)}
    return rows.table({"prediction": lists.item(rows.c.cells, 1), **scores}, score=("p_*",))


def adapt(given: ToolTable) -> Table | None:
    if not given.table.lines or not given.options.shape.is_labels:
        return None
    first = given.first(given.table.columns[0].text)
    if given.is_truth:
        return _data(given) if any(_EXAMPLE.fullmatch(line) for line in first) else None
    return _probabilities(given, first[0].split()[1:]) if first and _HEADER.fullmatch(first[0]) else None
