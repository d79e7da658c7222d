"""Pushes, pulls and exchanges with MLflow as text."""

from evalstore.exchange.results import Transfer
from evalstore.interface.blocks import Block, Line, blocks_of
from evalstore.interface.display import id_of, shortened
from evalstore.testsets.display import rescored_blocks
from evalstore.text.wording import listing, plural


@blocks_of.register
def _transfer(result: Transfer, everything: bool) -> list[Block]:
    place = f"{'to' if result.action == 'push' else 'from'} {result.remote}"
    counts = {"run": len(result.runs), "truth version": len(result.truth_versions), "change": result.changes}
    if not any(counts.values()):
        return [Line(f"Nothing {'was pulled' if result.errors else f'new to {result.action}'} {place}.")]
    verb = f"Would {result.action}" if result.dry_run else f"{result.action.capitalize()}ed"
    blocks: list[Block] = [Line(f"{verb} {listing(plural(n, noun) for noun, n in counts.items() if n)} {place}.", True)]
    runs = [[id_of(run.id), run.name, run.experiment, f"{run.evaluated_at:%Y-%m-%d %H:%M}"] for run in result.runs]
    blocks += shortened(["id", "run", "experiment", "evaluated (UTC)"], runs, everything)
    versions = [[it.test_set, f"{it.created_at:%Y-%m-%d %H:%M}", it.note or ""] for it in result.truth_versions]
    blocks += shortened(["test set", "made (UTC)", "note"], versions, everything)
    if result.changed:
        blocks.append(Line(f"{'Would change' if result.dry_run else 'Changed'} {plural(result.changed, 'label')}."))
        labels = [[it.test_set, it.id, it.before, it.after or "(retired)"] for it in result.changed_labels]
        blocks += shortened(["test set", "id", "before", "after"], labels, everything)
    if result.rescored:
        verb = "Would rescore" if result.dry_run else "Rescored"
        blocks.append(Line(f"{verb} {plural(result.rescored, 'earlier run')} against the new truth."))
        blocks += rescored_blocks(result.rescored_runs, everything)
    conflicts = [
        [it.test_set, it.id, it.column, *("(none)" if value is None else value for value in (it.kept, it.overruled))]
        for it in result.conflicts
    ]
    if conflicts:
        blocks.append(Line("Changed differently in two stores", True))
    return blocks + shortened(["test set", "id", "column", "kept", "overruled"], conflicts, everything)
