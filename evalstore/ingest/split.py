"""One table that holds many runs, by model, day or fold, as a table for each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from evalstore.columns import limits, roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Table, carried, no_rows, rebuilt
from evalstore.db.session import Session
from evalstore.db.sql import Relation, constant, f, trimmed
from evalstore.errors import EvalstoreError
from evalstore.interface.values import whole
from evalstore.text.flags import flag
from evalstore.text.spelling import clean
from evalstore.text.times import parse_time
from evalstore.text.wording import plural, quoted, quoted_listing

# So many runs of a row each come from a column of ids or of exact times.
_MOST_RUNS_OF_ONE_ROW = 20

# A run's value in each of the columns that tell the runs apart.
_Value = str | datetime | int
_Values = dict[str, _Value]


@dataclass(frozen=True)
class RunTable:
    """One run of a source. Its `options` hold its own time and tags."""

    name: str
    run: Table
    truths: Table | None
    options: IngestOptions
    # Whether it is only some of its source's rows, so that the source's digest doesn't stand for it.
    is_split: bool = False


def _time(text: str) -> datetime:
    """ISO 8601, or Unix time in seconds or, as pandas writes it to JSON, milliseconds."""
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text, re.ASCII):
        return datetime.fromtimestamp(float(text) / (1000 if text.isdigit() and len(text) == 13 else 1), UTC)
    return parse_time(text)


class _Groups:
    """A table's rows, read once and grouped by their values in some of its columns."""

    def __init__(self, session: Session, table: Table, flags: dict[str, str], options: IngestOptions) -> None:
        self._session, self._table = session, table
        columns = {name: roles.named(table, name, named_by) for name, named_by in flags.items()}
        keys = {f"key{index}": f.coalesce(trimmed(column.text), "") for index, column in enumerate(columns.values())}
        blank = trimmed(f.concat(*(column.text for column in table.columns))).is_(None)
        staged = table.stage(session, {**{part.name: part for part in carried(table.columns)}, **keys, "blank": blank})
        rows = sa.select(staged).where(~staged.c.blank).subquery()
        by = [rows.c[key] for key in keys]
        first = f.min(rows.c.place).label("first")
        found = session.rows(sa.select(*by, first, f.count()).group_by(*by).order_by(first).limit(limits.RUNS + 1))
        if not found:
            raise no_rows(table.name)
        if len(found) > limits.RUNS or (
            len(found) > _MOST_RUNS_OF_ONE_ROW and sum(r[-1] for r in found) < 2 * len(found)
        ):
            raise EvalstoreError(
                f"{table.name} would make "
                f"{'over ' * (len(found) > limits.RUNS)}{plural(min(len(found), limits.RUNS), 'run')}, one for each "
                f"value of {quoted_listing(flags)}. Is that an id, or a time to the second? {flag('--query')} can cut "
                "times down to days, or choose fewer rows."
            )
        # Spellings of one value, such as a time in two zones, are one run.
        numbers: dict[tuple[_Value, ...], int] = {}
        spellings = []
        for *texts, place, _ in found:
            if len(table.columns) > 1 and texts == [clean(column.name) for column in columns.values()]:
                raise EvalstoreError(f"{table.at(place)}, repeats the header. Remove that line.")
            values = tuple(self._value(name, text, place, options) for name, text in zip(flags, texts, strict=True))
            spellings.append((*texts, numbers.setdefault(values, len(numbers))))
        self.values = [dict(zip(flags, values, strict=True)) for values in numbers]
        known = session.upload(spellings, **dict.fromkeys(keys, "VARCHAR"), part="INTEGER")
        same = sa.and_(*(known.c[key] == rows.c[key] for key in keys))
        # In this order, reading one run skips the blocks of all the others.
        ordered = sa.select(rows, known.c.part).join_from(rows, known, same).order_by(known.c.part, rows.c.place)
        self._rows: Relation = session.stage(ordered)

    def _value(self, name: str, text: str, place: int, options: IngestOptions) -> _Value:
        if not text and name in (options.name_from, options.at_from, options.step_from):
            raise EvalstoreError(
                f"{self._table.at(place)}, has nothing in {quoted(name)}, so it belongs to no run. Fill it in, or "
                f"leave such rows out with {flag('--query')}."
            )
        try:
            if name == options.name_from:
                replace(options, name=text, name_from=None).check()
            if name == options.step_from:
                return whole(text, "A step", 0, 2**53)
            return _time(text) if name == options.at_from else clean(text)
        except EvalstoreError as error:
            raise EvalstoreError(f"{self._table.at(place)}, in {quoted(name)}: {error.template}") from None

    def table(self, number: int, described: str) -> Table:
        rows = sa.select(self._rows).where(self._rows.c.part == constant(number)).subquery()

        def locate(place: int) -> str:
            own = sa.select(rows.c.place).order_by(rows.c.place).offset(place).limit(1)
            return self._table.locate(self._session.one(own).place)

        name, columns = f"{self._table.name} ({described})", rebuilt(self._table.columns, rows)
        return replace(self._table, name=name, columns=columns, locate=locate, mend=Table.mend)


def _text(value: _Value) -> str:
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
    return str(value)


def _described(values: _Values) -> str:
    return ", ".join(f"{name} {quoted(_text(value))}" for name, value in values.items())


def _own_options(options: IngestOptions, values: _Values, tagged: Sequence[str]) -> IngestOptions:
    at = parse_time(_text(values[options.at_from])) if options.at_from else options.at
    tags = {**options.tag, **{name: _text(values[name]) for name in tagged}}
    step = int(_text(values[options.step_from])) if options.step_from else options.step
    return replace(options, at=at, step=step, step_from=None, tag=dict(sorted(tags.items())))


def split(session: Session, name: str, run: Table, truths: Table | None, options: IngestOptions) -> list[RunTable]:
    """The runs that a table holds, oldest first. A truth that has any of the same columns is split by them too."""
    given = [(options.name_from, flag("--name-from")), (options.at_from, flag("--at-from"))]
    given += [(options.step_from, flag("--step-from"))]
    given += [(column, flag("--tag-from")) for column in (*options.tag_from, *run.runs_by)]
    flags = {column: named_by for column, named_by in given if column is not None}
    if not flags:
        return [RunTable(name, run, truths, options)]
    groups = _Groups(session, run, flags, options)
    shared = {column: named_by for column, named_by in flags.items() if truths and roles.lookup(truths, column)}
    true_groups = _Groups(session, truths, shared, options) if truths and shared else None
    # What a format tells its runs apart by is in their names, where it differs.
    naming = [column for column in run.runs_by if len({values[column] for values in groups.values}) > 1]
    parts = []
    for number, values in enumerate(groups.values):
        own_truths = truths
        if truths and true_groups:
            wanted = {column: values[column] for column in shared}
            if wanted not in true_groups.values:
                raise EvalstoreError(f"{truths.name} has no row with {_described(wanted)}, as {run.name} has.")
            own_truths = true_groups.table(true_groups.values.index(wanted), _described(wanted))
        words = [_text(values[options.name_from]) if options.name_from else name]
        words += [_text(values[column]) for column in naming if column != options.name_from]
        own = _own_options(options, values, [*options.tag_from, *run.runs_by])
        parts.append(
            RunTable("/".join(words), groups.table(number, _described(values)), own_truths, own, is_split=True)
        )
    return sorted(parts, key=lambda part: (part.options.at or 0, part.options.step or 0))
