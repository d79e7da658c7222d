"""MS MARCO's runs: a query, an item and its rank on each line. Its judgements are in TREC's format."""

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Table
from evalstore.db.sql import constant, f
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows
from evalstore.text.flags import flag
from evalstore.text.wording import plural, quoted


def adapt(given: ToolTable) -> Table | None:
    if not given.truth_is_elsewhere or not given.table.lines or given.options.shape is not Shape.RANKING:
        return None
    first = [line for line in given.first(given.table.columns[0].text) if not line.startswith("#")]
    if not first or len(first[0].split()) != 3:
        return None
    rows = ToolRows.of(given)
    rows = rows.adding(cells=lists.words_in(rows[""]))
    rows = rows.where(~f.prefix(lists.item(rows.c.cells, 1), "#"))
    rows.refuse(
        f.len(rows.c.cells) != constant(3),
        lambda row: f"has {plural(len(row.cells), 'column')}. An MS MARCO run has three: query, item and rank.",
    )
    query, item, rank = (lists.item(rows.c.cells, index) for index in (1, 2, 3))
    rows = rows.adding(query=query, item=item, rank=sa.try_cast(rank, sa.Double))
    # Other tools write a score in the rank's place, and read as ranks those would turn each list upside down.
    order = {"partition_by": rows.c.query, "order_by": [rows.c.rank, rows.c.place]}
    start = f.least(f.min(rows.c.rank).over(partition_by=rows.c.query), constant(1))
    checked = rows.adding(expected=f.greatest(start, constant(0)) + f.row_number().over(**order) - constant(1))
    checked.refuse(
        checked.c.rank.is_distinct_from(checked.c.expected),
        lambda row: (
            f"has {quoted(row.cells[2])} where an MS MARCO run has the rank {row.expected:g}: each query's ranks "
            f"count up from 1. If the third column is a score, give {flag('--columns', 'query,item,score')}; if ranks "
            f"skip, {flag('--columns', 'query,item,rank')}."
        ),
    )
    return rows.table({"query": rows.c.query, "item": rows.c.item, "rank": rows.c.rank})
