"""Sentences and small tables, which the terminal and Markdown both render."""

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from evalstore.interface.results import Record, Result, Rows
from evalstore.interface.runs import Run, Written
from evalstore.text.wording import listing, number, plural, signed

MARKS = {"better": "▲ better", "worse": "▼ worse", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class Line:
    text: str
    heading: bool = False


@dataclass(frozen=True)
class Grid:
    """`align` has a letter for each column, l or r; the last one stands for the rest."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = "lr"

    def is_right(self, column: int) -> bool:
        return self.align[min(column, len(self.align) - 1)] == "r"


Block = Line | Grid


def span(low: float | None, high: float | None, *, sign: bool = False) -> str:
    def show(end: float | None) -> str:
        # The interval of a significant gap may be cut just short of 0, and must not seem to hold it.
        if sign and end and abs(end) < 1e-12:
            return ("+" if end > 0 else "−") + signed(end)
        return signed(end) if sign else number(end)

    return "–" if low is None else f"{show(low)} to {show(high)}"


def title_of(run: Run) -> str:
    about = f"@{run.id}, {run.experiment}, {run.evaluated_at:%Y-%m-%d}{', superseded' * run.superseded}"
    return f"{run.name} ({'; '.join(filter(None, [about, run.scored_on]))})"


def on_test_sets(runs: Iterable[Run]) -> str:
    """Words to end a heading with, which name the test sets that these runs are scored against."""
    runs = list(runs)
    named = dict.fromkeys(
        f"{run.truth.name} version {run.truth.version}" + f" ({run.labelled_by})" * bool(run.labelled_by)
        for run in runs
        if run.truth
    )
    sizes = dict.fromkeys(run.rests_on for run in runs if run.pending)
    return (f", on {listing(named)}" if named else "") + (f", {listing(sizes, 2)}" if sizes else "")


def display(result: Result, everything: bool) -> list[Block]:
    """A result as the `display` module beside its class shows it. `everything` asks for what is usually left out."""
    first = result[0] if isinstance(result, Rows) and result else result
    importlib.import_module(".display", type(first).__module__.rpartition(".")[0])
    return blocks_of_rows(first, result, everything) if isinstance(result, Rows) else blocks_of(result, everything)


@singledispatch
def blocks_of(result: Result, everything: bool) -> list[Block]:
    rows = result.to_rows()
    if not rows:
        return []
    align = "".join("r" if any(isinstance(row[key], int | float) for row in rows) else "l" for key in rows[0])
    return [Grid(list(rows[0]), [[_cell(value) for value in row.values()] for row in rows], align)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) > 1 else number(value, 6)
    return "–" if value is None else str(value)


def first_metrics(records: Iterable[Record], most: int) -> list[str]:
    """The leading metric of each kind of run, and then the next ones."""
    names = list(dict.fromkeys(tuple(record) for record in records))
    by_place = (kind[place] for place in range(most) for kind in names if place < len(kind))
    return list(dict.fromkeys(by_place))[: max(most, len({kind[0] for kind in names}))]


_ROWS = 20


def shortened(header: list[str], rows: list[list[str]], everything: bool, align: str = "l") -> list[Block]:
    shown = rows if everything else rows[:_ROWS]
    more = [Line(f"And {len(rows) - len(shown):,} more. --all shows every one.")] * (len(shown) < len(rows))
    return [Grid(header, shown, align), *more] if rows else []


def id_of(run_id: int | None) -> str:
    return "–" if run_id is None else f"@{run_id}"


def tags_of(run: Run) -> str:
    return " ".join(f"{key}={value}" for key, value in run.tags.items())


@blocks_of.register
def _written(result: Written, everything: bool) -> list[Block]:
    again: list[Block] = [Line("To read it back:"), Grid([], [[result.ingest]], "l")] if result.ingest else []
    return [Line(f"Wrote {result.path} ({plural(result.bytes, 'byte')})."), *again]


@blocks_of.register
def _run(run: Run, everything: bool) -> list[Block]:
    return [Line(f"{title_of(run)}: {tags_of(run) or 'no tags'}")]


@singledispatch
def blocks_of_rows(first: object, rows: Rows[Any], everything: bool) -> list[Block]:
    """A table, by the type of its first row."""
    if isinstance(first, Run):
        return [block for run in rows for block in blocks_of(run, everything)]
    return blocks_of(rows, everything)
