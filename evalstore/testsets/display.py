"""Test sets and their updates as text."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath

from evalstore.interface.blocks import Block, Grid, Line, blocks_of
from evalstore.interface.display import shortened
from evalstore.tasks import TASKS
from evalstore.testsets.results import (
    Agreement,
    RaterPair,
    RescoredRun,
    TruthHistory,
    TruthUpdate,
    TruthVersion,
    VersionChanges,
)
from evalstore.text.spelling import sort_key
from evalstore.text.wording import amount, listing, number, plural, signed

_RUNS, _PAIRS_BY_CLASS, _DISPUTES = 20, 3, 5


def _versions(versions: Sequence[TruthVersion]) -> Grid:
    def origin(version: TruthVersion) -> str:
        return listing(version.raters, 3) or PurePath(version.source or "").name

    counts = {"examples": "examples", "added": "added", "corrected": "changed", "retired": "retired"}
    counts |= {"columns": "changed_columns"} | (
        {"labelled again": "labelled"} if any(it.labelled for it in versions) else {}
    )
    rows = [
        [
            str(it.version),
            f"{it.created_at:%Y-%m-%d %H:%M}",
            *(amount(getattr(it, name)) for name in counts.values()),
            origin(it),
            it.note or "",
        ]
        for it in versions
    ]
    return Grid(["version", "made (UTC)", *counts, "from", "note"], rows, "rl" + "r" * len(counts) + "l")


def _pairs(pairs: Sequence[RaterPair], everything: bool) -> list[Block]:
    """Each pair, and then a row for each class with a column for each of the first pairs."""
    key = "f1" if all(pair.kappa is None for pair in pairs) else "kappa"
    rows = [[" and ".join(pair.raters), amount(pair.examples), number(getattr(pair, key))] for pair in pairs]
    shown = pairs if everything else pairs[:_PAIRS_BY_CLASS]
    values = [{row.label: getattr(row, key) for row in pair.classes} for pair in shown]
    labels = sorted({label for found in values for label in found}, key=sort_key)
    by_class = [[label, *(number(found.get(label)) for found in values)] for label in labels]
    return [
        *shortened(["raters", "examples", key], rows, everything, "lr"),
        *shortened([f"{key} by class", *(" and ".join(pair.raters) for pair in shown)], by_class, everything, "lr"),
    ]


def _judge(pair: RaterPair, everything: bool) -> list[Block]:
    overall = f"F1 {number(pair.f1)}" if pair.kappa is None else f"kappa {number(pair.kappa)}"
    header = ["class", "by the judge", "by people", "by both", "kappa", "f1"]
    rows = [
        [it.label, *map(amount, (it.first, it.second, it.both)), number(it.kappa), number(it.f1)] for it in pair.classes
    ]
    title = f"The judge {pair.raters[0]} against people: {overall} on {plural(pair.examples, 'example')}"
    return [Line(title, True), *shortened(header, rows, everything, "lr")]


def _agreement(found: Agreement, name: str, everything: bool) -> list[Block]:
    blocks: list[Block] = []
    if found.examples:
        title = (
            f"Krippendorff's alpha is {number(found.alpha)}, on {plural(found.examples, 'example')} with several raters"
        )
        blocks += [Line(title, True), *_pairs(found.pairs, everything)]
    if found.disputed:
        command = shlex.join(["evalstore", "truth", name, "-o", "disputed.csv"])
        advice = f"To rule on them, fill in and load the file from `{command}`."
        blocks.append(Line(f"The raters tie on {plural(found.disputed, 'example')}. {advice}"))
        rows = [
            [it.id, it.truth, "; ".join(f"{rater}: {label}" for rater, label in it.labels.items())]
            for it in found.disputes[: None if everything else _DISPUTES]
        ]
        blocks.append(Grid(["disputed", "counts as", "raters said"], rows, "l"))
    return blocks + [block for pair in found.judges for block in _judge(pair, everything)]


@blocks_of.register
def _history(result: TruthHistory, everything: bool) -> list[Block]:
    size = plural(result.examples, TASKS[result.task].unit)
    blocks: list[Block] = [Line(f"{result.name} ({result.task}): {size}, {plural(result.runs, 'run')}", True)]
    columns = {"Slices": listing(result.slices, 20), "Kept columns": listing(result.kept, 20)}
    uses = {**columns, "Weights": result.weight, "Counts": result.count, "Clusters": result.cluster}
    blocks += [Line(f"{what}: {names}.") for what, names in uses.items() if names]
    if result.model_labelled:
        only = (
            f"{plural(result.model_labelled, TASKS[result.task].unit)} only model-labelled, by {listing(result.judges)}"
        )
        blocks.append(Line(f"It has {only}."))
    blocks.append(_versions(result.versions) if result.versions else Line("It has no truth yet."))
    return blocks + (_agreement(result.agreement, result.name, everything) if result.agreement else [])


def _row(run: RescoredRun) -> list[str]:
    change = None if run.before is None or run.after is None else run.after - run.before
    name = f"{run.name} (@{run.id}, {run.evaluated_at:%Y-%m-%d}{', model-labelled' * bool(run.judge)})"
    return [name, run.metric, number(run.before), number(run.after), signed(change), amount(run.pending)]


def rescored_blocks(rescored: Sequence[RescoredRun], everything: bool) -> list[Block]:
    blocks: list[Block] = []
    if runs := rescored[0 if everything else -_RUNS :]:
        header = ["rescored", "metric", "before", "after", "change", "pending"][: 5 + any(run.pending for run in runs)]
        blocks.append(Grid(header, [_row(run)[: len(header)] for run in runs], "llr"))
    if len(runs) < len(rescored):
        blocks.append(Line(f"{plural(len(rescored) - len(runs), 'earlier run')} too. --all shows every one."))
    return blocks


@blocks_of.register
def _update(result: TruthUpdate, everything: bool) -> list[Block]:
    if not result.new_version:
        is_removal = any(note.code in ("deleted", "purged") for note in result.notes)
        return (
            []
            if is_removal or not result.version
            else [Line(f"Nothing changed: {result.name} is still at version {result.version}.")]
        )
    counts = {
        "added": result.added,
        "changed by the vote" if result.raters else "corrected": result.changed,
        "retired": result.retired,
    }
    counts["labelled again"] = result.labelled
    counts["with new values in their columns"] = result.changed_columns
    what = listing(f"{count:,} {how}" for how, count in counts.items() if count) or "its columns have new uses"
    title = Line(f"{result.name} version {result.version} has {plural(result.examples, 'example')}: {what}.", True)
    return [title, *rescored_blocks(result.rescored, everything)]


@blocks_of.register
def _changes(result: VersionChanges, everything: bool) -> list[Block]:
    first = f" These are the first {len(result.changes):,}." * (len(result.changes) < result.total)
    title = f"{result.name} version {result.version.version} changed {plural(result.total, 'truth')}.{first}"
    rows = [[it.id, it.before or "(none)", it.after or "(retired)"] for it in result.changes]
    return [Line(title, True), *shortened(["id", "before", "after"], rows, everything)]
