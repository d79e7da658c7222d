"""Test sets and their updates as text."""

from evalstore.interface.display import Block, Grid, Line, blocks_of
from evalstore.tasks import TASKS
from evalstore.testsets.results import RescoredRun, TruthHistory, TruthUpdate
from evalstore.text.wording import amount, listing, number, plural, signed

_RUNS = 20


@blocks_of.register
def _history(result: TruthHistory, everything: bool) -> list[Block]:
    size = plural(result.examples, TASKS[result.task].unit)
    blocks: list[Block] = [Line(f"{result.name} ({result.task}): {size}, {plural(result.runs, 'run')}", True)]
    columns = {"Slices": listing(result.slices, 20), "Kept columns": listing(result.kept, 20)}
    uses = {**columns, "Weights": result.weight, "Counts": result.count, "Clusters": result.cluster}
    blocks += [Line(f"{what}: {names}.") for what, names in uses.items() if names]
    rows = [
        [
            str(v.version),
            f"{v.created_at:%Y-%m-%d %H:%M}",
            *map(amount, (v.examples, v.added, v.changed, v.retired, v.changed_columns)),
            v.note or "",
        ]
        for v in result.versions
    ]
    header = ["version", "made (UTC)", "examples", "added", "corrected", "retired", "columns", "note"]
    return [*blocks, Grid(header, rows, "rlrrrrrl") if rows else Line("It has no truth yet.")]


def _row(run: RescoredRun) -> list[str]:
    change = None if run.before is None or run.after is None else run.after - run.before
    name = f"{run.name} (@{run.id}, {run.evaluated_at:%Y-%m-%d})"
    return [name, run.metric, number(run.before), number(run.after), signed(change), amount(run.pending)]


@blocks_of.register
def _update(result: TruthUpdate, everything: bool) -> list[Block]:
    if not result.new_version:
        return [Line(f"Nothing changed: {result.name} is still at version {result.version}.")] if result.version else []
    counts = {"added": result.added, "corrected": result.changed, "retired": result.retired}
    counts["with new values in their columns"] = result.changed_columns
    what = listing(f"{count:,} {how}" for how, count in counts.items() if count) or "its columns have new uses"
    blocks: list[Block] = [
        Line(f"{result.name} version {result.version} has {plural(result.examples, 'example')}: {what}.", True)
    ]
    if runs := result.rescored[0 if everything else -_RUNS :]:
        header = ["rescored", "metric", "before", "after", "change", "pending"][: 5 + any(run.pending for run in runs)]
        blocks.append(Grid(header, [_row(run)[: len(header)] for run in runs], "llr"))
    if len(runs) < len(result.rescored):
        blocks.append(Line(f"{plural(len(result.rescored) - len(runs), 'earlier run')} too. --all shows every one."))
    return blocks
