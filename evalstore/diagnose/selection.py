"""The examples of one run, or those that it shares with others, and the conditions that pick some of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.columns.roles import plain_name
from evalstore.compare.pairing import pair
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, double, f, is_finite, raw, trimmed, when
from evalstore.diagnose.options import ExamplesOptions, SlicesOptions
from evalstore.errors import EvalstoreError
from evalstore.interface.values import RunRef
from evalstore.scoring.datasets import dataset_of, same_task
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import merged, slice_columns, text_columns
from evalstore.tasks.examples import identity, restricted
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import AS_DIGIT, NUMBER, clean
from evalstore.text.wording import nearest, plural, quoted, quoted_listing

_RANGE = re.compile(rf"(?P<low>{NUMBER.pattern})(?: +to +(?P<high>{NUMBER.pattern}))?", re.ASCII)
_DATE = r"\d{4}-\d\d-\d\d"
_DAYS = re.compile(rf"(?P<low>{_DATE})(?: +to +(?P<high>{_DATE}))?", re.ASCII)
_LENGTH = re.compile(r"length\((.+)\)", re.DOTALL)


@dataclass(frozen=True)
class Selection:
    """Runs, each restricted to the examples that all of them have with the same truth. A baseline comes first."""

    runs: Sequence[StoredRun]
    datasets: Sequence[RunDataset]
    notes: Sequence[Note] = ()

    @property
    def is_partial(self) -> bool:
        return any(note.code == "shared_examples" for note in self.notes)

    def joined(self, sides: Sequence[Relation]) -> Relation:
        """Each run's rows, side by side."""
        first, *others = sides
        joined = first
        for side in others:
            joined = joined.join(side, identity(self.datasets[0], first) == identity(self.datasets[0], side))
        return joined

    def columns(self, sides: Sequence[Relation], *, kept: bool = True) -> dict[str, Expr]:
        """The slice columns of all the runs, and the `kept` ones. A later run's win."""
        read = text_columns if kept else slice_columns
        return merged([read(*side) for side in zip(self.runs, self.datasets, sides, strict=True)][::-1])

    def with_sentence(self, columns: dict[str, Expr], rows: Relation) -> dict[str, Expr]:
        """An example's own words, where its task stores them, are a column `text` unless the user has one."""
        sentence = self.datasets[0].task.sentence(rows)
        return merged([columns, {} if sentence is None else {"text": sentence}])


def select(session: Session, runs: Sequence[StoredRun], purpose: str) -> Selection:
    same_task(runs)
    for run in runs:
        run.require_rows(purpose)
    datasets, notes = [dataset_of(session, run) for run in runs], []
    whole = datasets[0]
    for index, run in enumerate(runs[1:], 1):
        pairing = pair(session, (runs[0], run), (whole, datasets[index]))
        if not pairing.matched:
            raise EvalstoreError(
                f"{runs[0]} and {run} can't be matched example by example, which {purpose} needs: {pairing.reason}."
            )
        datasets[index] = pairing.datasets[1]
        if not pairing.paired:
            shared = sa.select(identity(whole, pairing.datasets[0].rows.alias()))
            datasets[0] = restricted(datasets[0], identity(whole, datasets[0].rows).in_(shared))
            kept = plural(pairing.examples or 0, whole.task.unit)
            text = f"This covers the {kept} that {runs[0]} and {run} have with the same truth: {pairing.reason}."
            notes.append(Note("shared_examples", text))
    if len(runs) > 1 and not whole.schema.has_ids:
        notes.append(Note("paired_by_position", "These runs have no ids, so their examples are paired by position."))
    return Selection(runs, datasets, notes)


def finite_number(text: Expr) -> Expr:
    number = sa.try_cast(text, sa.Double)
    return when(is_finite(number), number)


def as_day(text: Expr) -> Expr:
    """The date that a date or a time starts with, counted as Python's `toordinal` does."""
    day = sa.try_cast(f.regexp_extract(sa.cast(text, sa.String), f"^({_DATE})($|[ T])", constant(1)), sa.Date)
    before = f.date_diff(raw("'day'"), raw("DATE '0001-01-01'"), day)
    return when(before >= constant(0), double(before + constant(1)))


def length_name(column: str) -> str:
    return f"length({column})"


def find_column(columns: Mapping[str, Expr], name: str) -> Expr | None:
    """The column that a user means, or the number of characters in one."""
    found = columns.get(name)
    if found is None:
        found = next((value for known, value in columns.items() if plain_name(known) == plain_name(name)), None)
    if found is None and (inner := _LENGTH.fullmatch(name)) and (text := find_column(columns, inner[1])) is not None:
        return f.coalesce(f.length(text), constant(0))  # type: ignore[no-any-return]
    return found


def as_text(column: Expr) -> Expr:
    return f.coalesce(trimmed(sa.cast(column, sa.String)), raw("''"))  # type: ignore[no-any-return]


def equals(column: Expr, value: str) -> Expr:
    return as_text(column) == value


def between(number: Expr, low: float | Expr, high: float | Expr) -> Expr:
    return f.coalesce(number.between(low, high), sa.false())  # type: ignore[no-any-return]


def matches(session: Session, source: Relation, column: Expr, value: str) -> Expr:
    """A value as the column spells it or, where the column has no such text, a number, a date or a range."""
    exact = equals(column, value)
    # Midnight is written as the bare date, which still means the whole day.
    if not _DAYS.fullmatch(value) and session.first(sa.select(constant(1)).select_from(source).where(exact)):
        return exact
    if ends := _RANGE.fullmatch(value) or _DAYS.fullmatch(value):
        read = as_day if ends.re is _DAYS else finite_number
        low, high = (read(sa.literal(end)) for end in (ends["low"], ends["high"] or ends["low"]))
        if session.one(sa.select(low > high))[0]:
            raise EvalstoreError(f"The range {quoted(value)} runs backwards. Write its lower end first.")
        return exact | between(read(column), low, high)
    if value.lower() in AS_DIGIT:
        return f.lower(as_text(column)) == value.lower()  # type: ignore[no-any-return]
    return f.nfc_normalize(as_text(column)) == clean(value)  # type: ignore[no-any-return]


def unknown_column(run: StoredRun, name: str, known: Iterable[str]) -> EvalstoreError:
    known = list(known)
    return EvalstoreError(
        f"{run} has no column {quoted(name)}.{nearest(name, known)} {flag('--where')} takes "
        f"{quoted_listing(known, 12)}. A column is stored when the run is ingested with {flag('--slice')} or "
        f"{flag('--keep')}."
    )


def by_column(where: Iterable[tuple[str, str]], columns: Collection[str]) -> Mapping[str, Sequence[str]]:
    grouped: defaultdict[str, list[str]] = defaultdict(list)
    for name, value in where:
        # A column's own name may hold an equals sign.
        typed = f"{name}={value}"
        if longer := max((it for it in columns if "=" in it and typed.startswith(f"{it}=")), key=len, default=None):
            name, value = longer, typed[len(longer) + 1 :]
        grouped[name].append(value)
    return grouped


def run_and_baseline(
    session: Session, name: RunRef, options: ExamplesOptions | SlicesOptions
) -> tuple[StoredRun, StoredRun | None]:
    run = catalog.find_run(session, name, options.experiment)
    return run, None if options.baseline is None else catalog.find_run(session, options.baseline, options.experiment)
