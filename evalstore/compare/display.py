"""Comparisons and groups as text."""

from collections.abc import Sequence

from evalstore.compare.results import Comparison, Group, Pair, RunComparison, ScoredRun, SliceDifference
from evalstore.interface.blocks import Block, Grid, Line, blocks_of, blocks_of_rows
from evalstore.interface.display import MARKS, first_metrics, on_test_sets, span, tags_of
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.stats.results import Difference
from evalstore.tasks.headline import counted
from evalstore.text.wording import amount, number, p_clause, p_value, percent, plural, signed

_FEW = 5


TESTED = ["delta", "95% interval", "p", "verdict"]


_WITHIN = {
    "yes": "It is shown to be at most {} worse.",
    "no": "It is shown to be more than {} worse.",
    "unknown": "This can't show whether it is at most {} worse.",
}


def group_grid(groups: Sequence[Group], most: int) -> Grid:
    """The mean and standard deviation of each metric, with the interval and the test of the first."""
    names = first_metrics((group.metrics for group in groups), most)

    def cell(group: Group, name: str) -> str:
        spread = group.spread.get(name)
        return number(group.metrics.get(name)) + ("" if spread is None else f" ± {number(spread)}")

    columns = [
        (groups[0].by, [group.name for group in groups]),
        ("runs", [str(group.runs) for group in groups]),
        (names[0], [cell(group, names[0]) for group in groups]),
    ]
    if any(group.low is not None for group in groups):
        columns.append(("95% interval", [span(group.low, group.high) for group in groups]))
    tests = [group.against_leader for group in groups]
    if any(test and test.test for test in tests):
        verdicts = [(MARKS[test.verdict] if test.test else "not tested") if test else "" for test in tests]
        columns += [("p", [p_value(test.p_adjusted) if test else "" for test in tests]), ("against the best", verdicts)]
    columns += [(name, [cell(group, name) for group in groups]) for name in names[1:]]
    return Grid([name for name, _ in columns], list(zip(*(cells for _, cells in columns), strict=True)))


def tested_cells(item: Difference | SliceDifference | Pair) -> list[str]:
    return [signed(item.delta), span(item.low, item.high, sign=True), p_value(item.p_adjusted), MARKS[item.verdict]]


def _summary(result: Comparison, item: RunComparison) -> str:
    over = f", on {plural(item.clusters, 'cluster')}" if item.clusters else ""
    said = [f"{item.test}{over}, {p_clause(item.p_value)} before correction." if item.test else "no test is possible."]
    if item.verdict == "inconclusive" and item.low is not None and not item.low <= 0 <= (item.high or 0):
        said.append("The interval leaves out 0, but the gap is not significant once corrected for the other tests.")
    if item.fixed is not None:
        who = "Of those with a label, it" if item.run.pending else "It"
        said.append(f"{who} fixed {counted(item.run, item.fixed)} and broke {amount(item.broken)}.")
        if (item.improved, item.worsened) != (item.fixed, item.broken):
            said.append(
                f"Counting partial changes, {amount(item.improved)} improved and {amount(item.worsened)} worsened."
            )
    if item.within_margin is not None:
        said.append(_WITHIN[item.within_margin].format(f"{result.margin:g}"))
    if item.examples_needed is not None:
        has = " that both have" if item.pairing == "shared" else f", and it has {item.run.examples:,}"
        needed = counted(item.run, item.examples_needed)
        said.append(f"Showing a gap of {result.detect:g} four times in five takes about {needed}{has}.")
    elif item.verdict == "inconclusive" and item.detectable:
        evidence = "This test set" if item.group is None else "These runs"
        said.append(f"{evidence} would reliably show a gap of about {number(item.detectable)} or more.")
    return " ".join(said)


def _details(item: RunComparison, everything: bool) -> list[Block]:
    most = None if everything else _FEW
    blocks: list[Block] = []
    if classes := [row for row in item.classes if row.delta][:most]:
        rows = [
            [
                row.label,
                number(row.baseline_value),
                number(row.value),
                signed(row.delta),
                p_value(row.p_adjusted),
                MARKS[row.verdict],
            ]
            for row in classes
        ]
        blocks.append(
            Grid([f"class ({classes[0].metric})", "baseline", "run", "delta", "p", "verdict"], rows, "lrrrrl")
        )
    if slices := sorted(item.slices, key=lambda row: (row.verdict == "inconclusive", -abs(row.delta or 0)))[:most]:
        rows = [
            [f"{row.by} = {row.value or '(empty)'}" + (" (small)" if row.small else ""), *tested_cells(row)]
            for row in slices
        ]
        blocks.append(Grid(["slice", *TESTED], rows, "lrrrl"))
    if everything and item.confusions:
        rows = [
            [c.truth, c.predicted or "(unanswered)", amount(c.baseline_count), amount(c.count)] for c in item.confusions
        ]
        blocks.append(Grid(["truth", "predicted", "baseline", "run"], rows, "llr"))
    if everything and item.examples:
        kept = list(item.examples[0].kept)
        rows = [
            [
                e.id,
                e.change,
                e.truth,
                e.baseline_prediction or "–",
                e.prediction or "–",
                *(e.kept[k] or "" for k in kept),
            ]
            for e in item.examples
        ]
        blocks.append(Grid(["example", "change", "truth", "baseline", "run", *kept], rows, "l"))
    return blocks


def _disagreement(name: str, baseline: str, item: RunComparison, most: int | None) -> list[Block]:
    if (found := item.disagreement) is None:
        return []
    share = f"{found.changed:,} of {counted(item.run, found.examples)} ({percent(found.share)})"
    blocks: list[Block] = [Line(f"{name} disagrees with {baseline} on {share}.", item.is_unlabelled)]
    # Once there are labels, the classes and slices that gained or lost say more.
    if not item.is_unlabelled and most is not None:
        return blocks
    switches = [
        [it.baseline_prediction or "(unanswered)", it.prediction or "(unanswered)", amount(it.examples)]
        for it in found.switches[:most]
    ]
    slices = [
        [f"{it.by} = {it.value or '(empty)'}", amount(it.examples), amount(it.changed), percent(it.share)]
        for it in found.slices[:most]
    ]
    blocks += [Grid([baseline, name, "examples"], switches, "llr")] if switches else []
    blocks += [Grid(["slice", "examples", "changed", "share"], slices, "lr")] if slices else []
    return blocks


@blocks_of.register
def _comparison(result: Comparison, everything: bool) -> list[Block]:
    names = [result.names[str(item.run.id)] for item in result.comparisons]
    baseline, most = result.names[str(result.baseline.id)], None if everything else _FEW
    if all(item.is_unlabelled for item in result.comparisons):
        both = zip(names, result.comparisons, strict=True)
        return [block for name, item in both for block in _disagreement(name, baseline, item, most)]
    before = {number(item.baseline_value) for item in result.comparisons}
    # On shared examples or folds, the baseline has another value against each run.
    varies = len(before) > 1
    header = [result.groups[0].by if result.groups else "run", *["baseline"] * varies, "value", *TESTED]
    rows = [
        [name, *[number(item.baseline_value)] * varies, number(item.value), *tested_cells(item)]
        for name, item in zip(names, result.comparisons, strict=True)
    ]
    align = "l" + "r" * (len(header) - 2) + "l"
    if result.margin is not None:
        header.append(f"within {result.margin:g}")
        rows = [[*row, item.within_margin or "unknown"] for row, item in zip(rows, result.comparisons, strict=True)]
    blocks: list[Block] = [
        Line(
            f"{result.metric} against {baseline}"
            + ("" if varies else f" ({before.pop()})")
            + on_test_sets([result.baseline, *(item.run for item in result.comparisons)]),
            True,
        ),
        Grid(header, rows, align),
    ]
    for name, item in zip(names, result.comparisons, strict=True):
        blocks.append(Line(f"{name}: {_summary(result, item)}"))
        blocks += [Line(f"It differs in {item.differs_in}.")] if item.differences else []
        blocks += _disagreement(name, baseline, item, most)
        blocks += _details(item, everything) if everything or len(names) <= 3 else []
    if result.groups:
        blocks.append(group_grid(result.groups, 99 if everything else 1))
    if result.pairs:
        pairs = [[pair.baseline, pair.run, *tested_cells(pair)] for pair in result.pairs]
        blocks += [Line("Every pair, corrected together", True), Grid(["baseline", "run", *TESTED], pairs, "llrrrl")]
    if result.always_wrong:
        blocks.append(
            Line(
                f"Wrong in every run: {counted(result.baseline, result.always_wrong)}, which may be mislabelled. "
                "--export lists them."
            )
        )
    return blocks


def _scored_on(run: Run) -> str:
    """Short enough for a column."""
    name = run.truth.name if run.truth else ""
    return run.scored_on.replace(f"{name} version ", f"{name} v", 1)


@blocks_of_rows.register
def _runs(first: ScoredRun, rows: Rows[ScoredRun], everything: bool) -> list[Block]:
    names = first_metrics((run.metrics for run in rows), 99 if everything else 3)
    columns = {
        "id": [f"@{run.id}" for run in rows],
        "run": [run.name + " (superseded)" * run.superseded for run in rows],
        "experiment": [run.experiment for run in rows] if len({run.experiment for run in rows}) > 1 else [],
        "step": [str(run.step if run.step is not None else "") for run in rows]
        if any(run.step is not None for run in rows)
        else [],
        "tags": [tags_of(run) for run in rows] if any(run.tags for run in rows) else [],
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


@blocks_of_rows.register
def _groups(first: Group, rows: Rows[Group], everything: bool) -> list[Block]:
    return [group_grid(rows, 99 if everything else 3)]
