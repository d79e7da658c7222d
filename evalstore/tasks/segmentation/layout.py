"""A sentence on each line or row, with white space between its words."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.labels import Labels
from evalstore.columns.staging import Aligned, MatchRules
from evalstore.columns.table import Column, Table
from evalstore.db.catalog import Class
from evalstore.db.sql import Expr, f, when
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import match_items
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, inputs
from evalstore.tasks.segmentation.task import WORD, words_of
from evalstore.text.notes import Note
from evalstore.text.spelling import SPACES
from evalstore.text.wording import plural, quoted

RULES = MatchRules("sentence")


def _spaced(table: Table, column: Column) -> Expr:
    """The words between single spaces, or null for none. A table's cell may hold them as a JSON list."""
    text = column.text
    if not table.lines:
        is_list = sa.and_(f.prefix(text, '["'), f.json_valid(text))
        text = when(is_list, f.array_to_string(lists.stored(text), " "), f.nullif(text, "[]"))
    words = lists.words_in(f.nfc_normalize(text), f"[{SPACES}]")
    return f.nullif(f.array_to_string(words, " "), "")  # type: ignore[no-any-return]


def read(job: RunInput) -> FoundColumns:
    options = job.options
    # A blank line in both files parts paragraphs, and is no sentence.
    run, truths = (table and replace(table, sheet=table.sheet or table.lines) for table in (job.run, job.truths))
    assert run is not None
    truth, prediction = roles.truth_and_prediction(run, truths, options)
    fields, true_fields = {"prediction": _spaced(run, prediction)}, {"truth": _spaced(truths or run, truth)}
    return FoundColumns(*inputs(run, truths, fields, true_fields), RULES)


def to_rows(job: RunInput, sides: FoundColumns, aligned: Aligned) -> ParsedRun:
    session, run = job.session, aligned.run
    aligned = replace(aligned, rows=(rows := session.stage(sa.select(aligned.rows))))

    differ = f.replace(rows.c.truth, " ", "") != f.replace(rows.c.prediction, " ", "")
    if first := aligned.find(differ):
        count = session.one(sa.select(f.count(rows.c.position)).where(differ))[0]
        aligned.warnings.append(
            Note(
                "characters_differ",
                f"The characters differ from the truth's in {plural(count, 'sentence')}, so offsets there may not "
                f"line up. The first is {run.locate(first.place)}: {quoted(first.prediction)} for "
                f"{quoted(first.truth)}.",
            )
        )
    matched = match_items(words_of(rows, "truth").subquery(), words_of(rows, "prediction").subquery()).subquery()
    columns = {name: matched.c[name] for name in ("hits", "extras", "misses")}
    columns |= {name: rows.c[name] for name in ("truth", "prediction")}
    return task_rows.item_rows(
        session, aligned, Labels([Class(0, WORD, WORD, False, False)], {}, ()), [matched], columns
    )
