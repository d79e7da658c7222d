"""Runs as text, and the phrases that several results share."""

from collections.abc import Iterable

from evalstore.interface.blocks import Block, Grid, Line, blocks_of, blocks_of_rows
from evalstore.interface.results import Record, Rows
from evalstore.interface.runs import Run, Written
from evalstore.text.wording import listing, number, plural, signed

MARKS = {"better": "▲ better", "worse": "▼ worse", "inconclusive": "inconclusive"}


def span(low: float | None, high: float | None, *, sign: bool = False) -> str:
    def show(end: float | None) -> str:
        # The interval of a significant gap may be cut just short of 0, and must not seem to hold it.
        if sign and end and abs(end) < 1e-12:
            return ("+" if end > 0 else "−") + signed(end)
        return signed(end) if sign else number(end)

    return "–" if low is None else f"{show(low)} to {show(high)}"


def title_of(run: Run) -> str:
    step = "" if run.step is None else f"step {run.step}, "
    about = f"@{run.id}, {step}{run.experiment}, {run.evaluated_at:%Y-%m-%d}{', superseded' * run.superseded}"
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


@blocks_of_rows.register
def _runs(first: Run, rows: Rows[Run], everything: bool) -> list[Block]:
    return [block for run in rows for block in blocks_of(run, everything)]
