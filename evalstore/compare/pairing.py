"""Which examples two runs are compared on: all of them, those that they share, or each run's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.compare.results import PairingKind
from evalstore.db.catalog import Class, StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation, f
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.scoring.datasets import dataset_of, whole
from evalstore.tasks.base import RunDataset
from evalstore.tasks.examples import Overlap, all_rows, identity, is_unchanged, overlap_of, restricted
from evalstore.text.flags import flag
from evalstore.text.wording import plural

# A class that only one sample has is taken for a change of test set where chance would do that this rarely.
_LONE_CLASS_P_VALUE = 0.01
# A part of two test sets stands for them if it is half of the smaller, or else this share of it and so many examples.
_LEAST_SHARE, _FEWEST_SHARED = 0.1, 30

Runs = tuple[StoredRun, StoredRun]
Datasets = tuple[RunDataset, RunDataset]


@dataclass(frozen=True)
class Pairing:
    kind: PairingKind
    # Both runs, cut down to the examples that they are compared on.
    datasets: Datasets
    # Examples in both runs, and how many of them have another truth. None where that can't be known.
    shared: int | None = None
    changed_truths: int | None = None
    # How the two test sets differ, or why they can't be matched.
    reason: str | None = None
    # The number of examples that are compared one by one.
    examples: int | None = None
    # The labels of the classes whose examples `on_common_classes` took out.
    left_out: Sequence[str] = ()
    # Whether the classes are the letters of choices that were shuffled, and so mean something else in each run.
    relettered: bool = False

    @property
    def paired(self) -> bool:
        """Whether the runs have the same examples and truth."""
        return self.kind == "full"

    @property
    def matched(self) -> bool:
        return self.kind != "none"

    @property
    def is_estimated(self) -> bool:
        return any(dataset.pending is not None or dataset.estimate for dataset in self.datasets)

    @property
    def needs_recount(self) -> bool:
        """Whether the runs are compared on other rows than their stored counts are of."""
        return self.kind == "shared" or bool(self.left_out) or (self.matched and self.is_estimated)

    def as_a_whole(self, session: Session) -> "Pairing":
        """With rows that stand for the pending examples too. Matched runs are estimated from their joint answers."""
        if not self.is_estimated:
            return self
        if self.matched:
            before, after = whole(session, *self.datasets)
        else:
            before, after = (whole(session, dataset)[0] for dataset in self.datasets)
        return replace(self, datasets=(before, after))


def _is_enough(part: int, whole: int) -> bool:
    return part > 0 and (2 * part >= whole or part >= max(_LEAST_SHARE * whole, _FEWEST_SHARED))


def decide(runs: Runs, datasets: Datasets, overlap: Overlap, *, by_id: bool) -> Pairing:
    """The kind of pairing that an overlap allows. The datasets are passed on as they are."""
    sizes = [run.run.examples for run in runs]
    shared, changed, unchanged = overlap.shared, overlap.changed_truths, overlap.unchanged
    if unchanged == sizes[0] == sizes[1]:
        return Pairing("full", datasets, shared, 0, examples=shared)
    reweighed = shared - changed - unchanged
    reason = f"of their {sizes[0]:,} and {plural(sizes[1], datasets[0].task.unit)}, {shared:,} are shared"
    reason += "" if by_id else " by position"
    reason += f", and the truth changed in {changed:,}" if shared else ""
    reason += f", and the weight or count in {reweighed:,}" if reweighed else ""
    # Without ids, one row more or less may have moved all that follow. And a count is itself an outcome, so keeping
    # the rows whose counts agree would keep those on which the runs do.
    comparable = (by_id or sizes[0] == sizes[1]) and not (reweighed and any(run.schema.counted for run in runs))
    if comparable and _is_enough(unchanged, min(sizes)) and overlap.beyond_chance:
        return Pairing("shared", datasets, shared, changed, reason, unchanged)
    return Pairing("none", datasets, shared, changed, reason)


def _unmatchable(runs: Runs) -> str | None:
    first, second = (run.schema for run in runs)
    if first.has_ids != second.has_ids:
        return "only one of them has ids, so their examples can't be matched"
    if bool(first.repeat) != bool(second.repeat):
        return f"only one of them was ingested with {flag('--repeat')}, so their answers can't be matched one to one"
    if first.shuffle != second.shuffle and first.has_ids:
        return "their ids are only places in a shuffled order, and what their examples ask doesn't match either"
    if first.shuffle != second.shuffle:
        return "they have no ids, and their rows are in different orders, or in none"
    return None


def pair(session: Session, runs: Runs, datasets: Datasets, specs: Sequence[MetricSpec] = ()) -> Pairing:
    """`specs` are the metrics that the runs will be compared by."""
    if not all(run.schema.has_rows for run in runs):
        from evalstore.spark.joint import joined_cells

        if isinstance(joined := joined_cells(session, runs, datasets, specs), str):
            return Pairing("none", datasets, reason=joined)
        pairing = decide(runs, *joined, by_id=True)
        return pairing if pairing.matched else replace(pairing, datasets=datasets)
    if by_content := _by_content(session, runs, datasets):
        return by_content
    if reason := _unmatchable(runs):
        return Pairing("none", datasets, reason=reason)
    if any(dataset.pending is not None for dataset in datasets):
        return _with_pending(session, runs, datasets)
    if runs[0].run.test_set == runs[1].run.test_set:
        return Pairing("full", datasets, runs[0].run.examples, 0, examples=runs[0].run.examples)
    # Fingerprints also differ where only the hash function or the rounding of weights does, so look at the rows.
    return _by_rows(session, runs, datasets)


def _side_by_side(runs: Runs, datasets: Datasets) -> Relation:
    """Each `example` that both runs have, `n` times: its truth `before` and `after`, and whether it is `unchanged`."""
    a, b = (dataset.task.readable(dataset.rows, run.id).subquery() for run, dataset in zip(runs, datasets, strict=True))
    example = identity(datasets[0], a)
    columns = [a.c.truth_key.label("before"), b.c.truth_key.label("after"), is_unchanged(a, b).label("unchanged")]
    query = sa.select(example.label("example"), *columns, f.least(a.c.n, b.c.n).label("n"))
    return query.join_from(a, b, example == identity(datasets[0], b)).subquery()


def overlap_between(session: Session, runs: Runs, datasets: Datasets) -> Overlap:
    both = _side_by_side(runs, datasets).c
    keys = [both.before, both.after, both.unchanged]
    truths = session.stage(sa.select(*keys, f.sum(both.n).label("n")).group_by(*keys))
    overlap = overlap_of(session, truths)
    session.drop(truths)
    return overlap


def _by_content(session: Session, runs: Runs, datasets: Datasets) -> Pairing | None:
    """Where a harness has put the same examples in other places, or their choices under other letters.

    The second run's examples then take the ids that they have in the first.
    """
    first, second = (run.schema for run in runs)
    if not (first.has_content and second.has_content) or runs[0].run.test_set == runs[1].run.test_set:
        return None
    a, b = (dataset.task.readable(dataset.rows, run.id).subquery() for run, dataset in zip(runs, datasets, strict=True))
    columns = [a.c.content, a.c.example_id, (a.c.example_id != b.c.example_id).label("moved")]
    columns.append((a.c.truth_key != b.c.truth_key).label("relettered"))
    both = session.stage(sa.select(*columns).join_from(a, b, a.c.content == b.c.content))
    shared, moved, relettered = session.one(sa.select(f.count(), f.bool_or(both.c.moved), f.bool_or(both.c.relettered)))
    if not (moved or relettered or (shared and first.shuffle != second.shuffle)):
        return None
    pairing = decide(runs, datasets, Overlap(shared, 0, shared, 0), by_id=True)
    if not pairing.matched:
        return pairing

    def matched(dataset: RunDataset) -> RunDataset:
        own = dataset.rows
        rest = (column for column in own.c if column.name != "example_id")
        rows = sa.select(*rest, both.c.example_id).join_from(own, both, own.c.content == both.c.content).subquery()
        return dataset.with_rows(rows)

    return replace(pairing, datasets=(matched(datasets[0]), matched(datasets[1])), relettered=relettered)


def _by_rows(session: Session, runs: Runs, datasets: Datasets) -> Pairing:
    pairing = decide(runs, datasets, overlap_between(session, runs, datasets), by_id=runs[0].schema.has_ids)
    if pairing.kind != "shared":
        return pairing
    both = _side_by_side(runs, datasets)
    kept = session.stage(sa.select(both.c.example).where(both.c.unchanged))
    before, after = (restricted(it, identity(it, it.rows).in_(sa.select(kept.c.example))) for it in datasets)
    return replace(pairing, datasets=(before, after))


def _with_pending(session: Session, runs: Runs, datasets: Datasets) -> Pairing:
    """An example that either run has no truth for is pending in both. It is shared all the same."""
    overlap, sides = overlap_between(session, runs, datasets), [all_rows(dataset) for dataset in datasets]
    names = [identity(datasets[0], side) for side in sides]
    waits = sa.select(names[0].label("example"), sides[0].c.n).where(
        names[0] == names[1], sides[0].c.is_pending | sides[1].c.is_pending
    )
    waiting = session.stage(waits)
    count, sizes = (
        int(session.one(sa.select(f.sum(waiting.c.n)))[0] or 0),
        [run.run.examples + run.run.pending for run in runs],
    )
    shared, alike = overlap.shared + count, overlap.unchanged + count
    reason = f"of their {sizes[0]:,} and {plural(sizes[1], datasets[0].task.unit)}, {shared:,} are shared"
    reason += f", and the truth changed in {overlap.changed_truths:,}" if overlap.changed_truths else ""
    if not (overlap.unchanged and overlap.beyond_chance and _is_enough(alike, min(sizes))):
        return Pairing("none", datasets, shared, overlap.changed_truths, reason)
    if overlap.unchanged == runs[0].run.examples == runs[1].run.examples and alike == sizes[0] == sizes[1]:
        return Pairing("full", datasets, shared, 0, examples=overlap.unchanged)
    both = _side_by_side(runs, datasets)
    kept = session.stage(sa.select(both.c.example).where(both.c.unchanged))
    before, after = (
        replace(
            restricted(it, identity(it, it.rows).in_(sa.select(kept.c.example))),
            pending=sa.select(side).where(identity(it, side).in_(sa.select(waiting.c.example))).subquery(),
        )
        for it, side in zip(datasets, sides, strict=True)
    )
    return Pairing("shared", (before, after), shared, overlap.changed_truths, reason, overlap.unchanged)


class SharedExamples(NamedTuple):
    datasets: Sequence[RunDataset]
    examples: int


def on_shared_examples(session: Session, runs: Sequence[StoredRun]) -> SharedExamples | None:
    """Any number of runs cut down to the examples that all have unchanged, if they can be paired as two runs are."""
    if not all(
        run.run.examples and not run.run.estimated and run.schema.has_rows and run.run.task == runs[0].run.task
        for run in runs
    ):
        return None
    datasets = {run.id: dataset_of(session, run) for run in runs}
    first, *others = {run.run.test_set: run for run in runs}.values()
    each = []
    for other in (run for run in runs if run.schema.has_content and run.run.test_set != first.run.test_set):
        if by_content := _by_content(session, (first, other), (datasets[first.id], datasets[other.id])):
            datasets[other.id] = by_content.datasets[1]
    for other in others:
        pairing = pair(session, (first, other), (datasets[first.id], dataset_of(session, other)))
        if not pairing.matched:
            return None
        own = pairing.datasets[0]
        each.append(sa.select(identity(own, own.rows).label("example"), own.rows.c.n))
    kept = session.stage(sa.select(sa.intersect(*each).subquery()))
    examples = int(session.one(sa.select(f.sum(kept.c.n)))[0] or 0)
    if 2 * examples < min(run.run.examples for run in runs):
        return None
    cut = [restricted(it, identity(it, it.rows).in_(sa.select(kept.c.example))) for it in datasets.values()]
    return SharedExamples(cut, examples)


def is_lone_class(size: float, own_total: float, other_total: float) -> bool:
    """Whether a class has too many examples in one run for chance to have left the other with none."""
    return bool((own_total / (own_total + other_total)) ** size < _LONE_CLASS_P_VALUE)


def examples_by_class(session: Session, dataset: RunDataset) -> dict[Class, int]:
    """How many examples truly have each class, leaving out those that none has."""
    if Capability.CLASSES not in dataset.capabilities:
        return {}
    cells = dataset.cells
    each = sa.select(f.unnest(dataset.task.true_classes(cells)).label("code"), cells.c.n).subquery()
    sizes = session.rows(sa.select(each.c.code, f.sum(each.c.n)).group_by(each.c.code).order_by(each.c.code))
    classes = {found.code: found for found in dataset.classes}
    return {classes[code]: int(size) for code, size in sizes if size}


def _without(dataset: RunDataset, truths: Sequence[Class]) -> RunDataset:
    """The merged cells are cut too, since they are all that a run with no stored rows has."""

    def rest(cells: Relation) -> Relation:
        return sa.select(cells).where(~dataset.task.holds_any(cells, [found.code for found in truths])).subquery()

    by_slice = None if dataset.slice_cells is None else rest(dataset.slice_cells)
    return replace(dataset, rows=rest(dataset.rows), cells=rest(dataset.cells), slice_cells=by_slice)


def on_common_classes(session: Session, runs: Runs, pairing: Pairing) -> Pairing:
    """Runs that can't be paired can still be told from their test sets where a whole class has come or gone."""
    # A few labels may well lack a class.
    if pairing.matched or any(run.run.estimated for run in runs):
        return pairing
    sizes, totals = [examples_by_class(session, it) for it in pairing.datasets], [run.run.examples for run in runs]
    datasets, left_out = list(pairing.datasets), []
    for side, other in ((0, 1), (1, 0)):
        known, own = {found.key for found in sizes[other]}, sizes[side]
        lone = [it for it in own if it.key not in known and is_lone_class(own[it], totals[side], totals[other])]
        if not lone:
            continue
        datasets[side] = _without(datasets[side], lone)
        rest = int(session.one(sa.select(f.sum(datasets[side].cells.c.n)))[0] or 0)
        # With one label each, the examples of one class alone say nothing of its precision.
        if len(own) - len(lone) < 1 + datasets[side].task.has_confusion or not _is_enough(rest, totals[side]):
            return pairing
        left_out += [found.label for found in lone]
    cut = (datasets[0], datasets[1])
    # A new class that was marked in the old examples changed their truth. The others can still be paired.
    if left_out and pairing.shared and not _unmatchable(runs) and all(run.schema.has_rows for run in runs):
        again = _by_rows(session, runs, cut)
        pairing, cut = (again, again.datasets) if again.matched else (pairing, cut)
    return replace(pairing, datasets=cut, left_out=left_out)


def for_monitoring(
    session: Session, runs: Runs, datasets: Datasets, specs: Sequence[MetricSpec], *, is_rolling: bool = False
) -> Pairing:
    """The examples on which a gap is the model's and not the data's.

    In a series that `is_rolling`, taking in new examples each time, the new ones are what is watched. The few that a
    run happens to share with its baseline don't stand for them.
    """
    pairing = pair(session, runs, datasets, specs)
    if is_rolling and 2 * (pairing.examples or 0) < min(run.run.examples for run in runs):
        pairing = replace(pairing, kind="none", datasets=datasets, examples=None)
    return on_common_classes(session, runs, pairing)
