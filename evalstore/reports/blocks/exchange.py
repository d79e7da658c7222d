"""Pushes, pulls and exchanges with MLflow as text."""

from collections import Counter

from evalstore.reports.blocks.base import Block, Grid, Line, blocks_of
from evalstore.results.exchange import MlflowTransfer, Transfer
from evalstore.text.wording import listing, plural

_ROWS = 20


def _table(header: list[str], rows: list[list[str]], everything: bool) -> list[Block]:
    shown = rows if everything else rows[:_ROWS]
    more = [Line(f"And {len(rows) - len(shown):,} more. --all shows every one.")] * (len(shown) < len(rows))
    return [Grid(header, shown, "l"), *more] if rows else []


def _id(run_id: int | None) -> str:
    return "–" if run_id is None else f"@{run_id}"


@blocks_of.register
def _transfer(result: Transfer, everything: bool) -> list[Block]:
    place = f"{'to' if result.action == 'push' else 'from'} {result.remote}"
    counts = {"run": len(result.runs), "truth version": len(result.truth_versions), "change": result.changes}
    if not any(counts.values()):
        return [Line(f"Nothing {'was pulled' if result.errors else f'new to {result.action}'} {place}.")]
    verb = f"Would {result.action}" if result.dry_run else f"{result.action.capitalize()}ed"
    blocks: list[Block] = [Line(f"{verb} {listing(plural(n, noun) for noun, n in counts.items() if n)} {place}.", True)]
    runs = [[_id(run.id), run.name, run.experiment, f"{run.evaluated_at:%Y-%m-%d %H:%M}"] for run in result.runs]
    blocks += _table(["id", "run", "experiment", "evaluated (UTC)"], runs, everything)
    versions = [[it.test_set, f"{it.created_at:%Y-%m-%d %H:%M}", it.note or ""] for it in result.truth_versions]
    blocks += _table(["test set", "made (UTC)", "note"], versions, everything)
    if result.rescored:
        blocks.append(Line(f"Rescored {plural(result.rescored, 'earlier run')} against the new truth."))
    conflicts = [
        [it.test_set, it.id, it.column, *("(none)" if value is None else value for value in (it.kept, it.overruled))]
        for it in result.conflicts
    ]
    if conflicts:
        blocks.append(Line("Changed differently in two stores", True))
    return blocks + _table(["test set", "id", "column", "kept", "overruled"], conflicts, everything)


@blocks_of.register
def _mlflow(result: MlflowTransfer, everything: bool) -> list[Block]:
    counts = listing(f"{count:,} {action}" for action, count in Counter(run.action for run in result.runs).items())
    rows = [
        [_id(run.id), run.name, run.action, run.mlflow_run_id]
        for run in result.runs
        if everything or run.action != "unchanged"
    ]
    heading = Line(f"{plural(len(result.runs), 'run')} at {result.tracking_uri}{f': {counts}' * bool(counts)}.", True)
    return [heading, *_table(["id", "run", "action", "MLflow run"], rows, everything)]
