"""Files whose labels are one rater's or judge's, or that have a row for each example and rater."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, Table
from evalstore.db.session import Session
from evalstore.db.sql import constant, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.testsets.examples import TRUTH, column_field, judge_field, rater_field
from evalstore.testsets.options import TruthOptions
from evalstore.testsets.truth_file import TruthFile, read_truth
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.wording import quoted

_BY = " by "


def _require_one_value_each(session: Session, file: TruthFile) -> None:
    rows = file.rows
    for name, value in file.values.items():
        varies = sa.select(rows.c.example_id).group_by(rows.c.example_id).having(f.min(value) != f.max(value))
        if name.startswith(column_field("")) and (found := session.first(varies.order_by(f.min(rows.c.place)))):
            raise EvalstoreError(
                f"{file.name}: {quoted(name.removeprefix(column_field('')))} differs between the raters of "
                f"{quoted(found.example_id)}. A column describes an example, so give it one value or leave it out."
            )


def _read_several(
    session: Session, table: Table, reading: IngestOptions, known: StoredTestSet | None, name: str
) -> TruthFile:
    """While the file is read, an id is "7 by ann", so that each task's layout sees one example in each rating."""
    named, id_name = roles.named(table, name, flag("--rater-from")), reading.id or (known and known.settings.id_column)
    identity = (id_name and roles.lookup(table, id_name)) or roles.find(table, roles.ID, reading.id)
    identity = identity or roles.find(table, roles.QUERY)
    if identity is None or identity is named:
        raise EvalstoreError(
            f"{flag('--rater-from')} needs the examples' ids in {table.name}. Name them with {flag('--id')}."
        )
    rater, bare = f.nfc_normalize(trimmed(named.text)), trimmed(identity.text)
    both = Column(identity.name, when(bare.is_not(None), f.concat(bare, _BY, rater)))
    columns = [both if it is identity else Column(it.name, rater) if it is named else it for it in table.columns]
    file = read_truth(
        session, replace(table, columns=columns), replace(reading, keep=(*reading.keep, named.name)), known
    )
    values = dict(file.values)
    rater, rows = values.pop(column_field(named.name)), file.rows
    if nameless := session.first(sa.select(rows.c.example_id).where(rater.is_(None)).order_by(rows.c.place)):
        example = quoted(nameless.example_id.removesuffix(_BY.rstrip()).rstrip())
        raise EvalstoreError(f"{table.name} has a label for {example} with nothing in {quoted(name)}. Name its rater.")
    example_id = f.left(rows.c.example_id, -(f.length(rater) + constant(len(_BY)))).label("example_id")
    named_values = (value.label(f"value{index}") for index, value in enumerate(values.values()))
    original = [] if file.original is None else [file.original.label("original")]
    rows = session.stage(
        sa.select(rows.c.place, example_id, rows.c.truth, rater.label("rater"), *named_values, *original)
    )
    values = {key: rows.c[f"value{index}"] for index, key in enumerate(values)}
    raters = sa.select(rows.c.rater).where(values[TRUTH].is_not(None) if TRUTH in values else sa.false()).distinct()
    settings = replace(
        file.settings,
        keep=tuple(kept for kept in file.settings.keep if kept != named.name),
        raters=tuple(row.rater for row in session.rows(raters.order_by(rows.c.rater))),
    )
    field = f.concat(rater_field(""), rows.c.rater)
    file = replace(
        file, rows=rows, values=values, settings=settings, original=rows.c.get("original"), label_field=field
    )
    _require_one_value_each(session, file)
    return file


def read_labels(
    session: Session, table: Table, reading: IngestOptions, known: StoredTestSet | None, options: TruthOptions
) -> TruthFile:
    """As `read_truth`, for whoever's labels they are. A rater may leave examples blank."""
    if (name := options.rater or options.judge) is None and options.rater_from is None:
        return read_truth(session, table, reading, known)
    reading = replace(reading, skip_unlabelled=True)
    if name is None:
        file = _read_several(session, table, reading, known, str(options.rater_from))
    else:
        file = read_truth(session, table, reading, known)
        settings = replace(file.settings, raters=(name,)) if options.rater else replace(file.settings, judges=(name,))
        file = replace(
            file, settings=settings, label_field=sa.literal((rater_field if options.rater else judge_field)(name))
        )
    if TRUTH not in file.values:
        raise EvalstoreError(f"{file.name} has no column that looks like labels. Name it with {flag('--truth')}.")
    both = file.settings.updated(known.settings) if known else file.settings
    if twice := sorted(set(both.raters) & set(both.judges)):
        raise EvalstoreError(f"{quoted(twice[0])} would be both a rater and a judge. Give one of them another name.")
    return file
