"""Runs and written files as text."""

from typing import Any

from evalstore.reports.blocks.base import Block, Grid, Line, blocks_of, counted, first_metrics, title_of
from evalstore.reports.blocks.compare import group_grid
from evalstore.results.base import Result, Rows
from evalstore.results.compare import Group
from evalstore.results.runs import Demo, IngestedRun, Run, ScoredRun, Written
from evalstore.text.wording import amount, number, plural


def _scored_on(run: Run) -> str:
    """Short enough for a column."""
    name = run.truth.name if run.truth else ""
    return run.scored_on.replace(f"{name} version ", f"{name} v", 1)


def _tags(run: Run) -> str:
    return " ".join(f"{key}={value}" for key, value in run.tags.items())


@blocks_of.register
def _run(run: Run, everything: bool) -> list[Block]:
    if isinstance(run, IngestedRun):
        start = "Already stored" if run.retry else "Stored"
        pending = f" scored, {run.pending:,} pending" if run.pending else ""
        # Runs that one table was split into may differ in nothing but their tags.
        tags = f", tagged {_tags(run)}" if run.tags else ""
        return [Line(f"{start} {title_of(run)}: {counted(run, run.examples)}{pending}{tags}.")]
    return [Line(f"{title_of(run)}: {_tags(run) or 'no tags'}")]


@blocks_of.register(Rows)
def _rows(rows: Rows[Any], everything: bool) -> list[Block]:
    first = rows[0] if rows else None
    if isinstance(first, ScoredRun):
        names = first_metrics((run.metrics for run in rows), 99 if everything else 3)
        columns = {
            "id": [f"@{run.id}" for run in rows],
            "run": [run.name + " (superseded)" * run.superseded for run in rows],
            "experiment": [run.experiment for run in rows] if len({run.experiment for run in rows}) > 1 else [],
            "tags": [_tags(run) for run in rows] if any(run.tags for run in rows) else [],
            "test set": [_scored_on(run) for run in rows] if any(run.scored_on for run in rows) else [],
            "evaluated": [f"{run.evaluated_at:%Y-%m-%d}" for run in rows],
        }
        columns = {name: values for name, values in columns.items() if values}
        align = "l" * len(columns) + "r"
        columns["examples"] = [amount(run.examples) for run in rows]
        columns |= {name: [number(run.metrics.get(name)) for run in rows] for name in names}
        if any(run.value is not None for run in rows):
            columns[names[0]] = [number(run.value) for run in rows]
        return [Grid(list(columns), list(zip(*columns.values(), strict=True)), align)]
    if isinstance(first, Group):
        return [group_grid(rows, 99 if everything else 3)]
    if isinstance(first, Run):
        return [block for run in rows for block in blocks_of(run, everything)]
    return blocks_of.dispatch(Result)(rows, everything)


@blocks_of.register
def _demo(result: Demo, everything: bool) -> list[Block]:
    places = [
        ["a report on a sweep (simulated)", result.report],
        ["a report on real runs on digits", result.digits_report],
        ["the nightly site (simulated)", result.site],
        ["the store, for --store", result.store],
    ]
    return [Line(result.answer, True), Grid(["to see", "open"], places, "l")]


@blocks_of.register
def _written(result: Written, everything: bool) -> list[Block]:
    again: list[Block] = [Line("To read it back:"), Grid([], [[result.ingest]], "l")] if result.ingest else []
    return [Line(f"Wrote {result.path} ({plural(result.bytes, 'byte')})."), *again]
