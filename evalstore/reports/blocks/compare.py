"""Comparisons and groups as text."""

from collections.abc import Sequence

from evalstore.reports.blocks.base import MARKS, Block, Grid, Line, blocks_of, counted, first_metrics, span
from evalstore.results.compare import Comparison, Difference, Group, RunComparison, SliceDifference
from evalstore.text.wording import amount, number, p_clause, p_value, signed

_FEW = 5


TESTED = ["delta", "95% interval", "p", "verdict"]


def group_grid(groups: Sequence[Group], most: int) -> Grid:
    names = first_metrics((group.metrics for group in groups), most)

    def cell(group: Group, name: str) -> str:
        spread = group.spread.get(name)
        return number(group.metrics.get(name)) + ("" if spread is None else f" ± {number(spread)}")

    rows = [["(none)" if g.value is None else g.value, str(g.runs), *(cell(g, name) for name in names)] for g in groups]
    return Grid([groups[0].by, "runs", *names], rows)


def tested_cells(item: Difference | SliceDifference) -> list[str]:
    return [signed(item.delta), span(item.low, item.high, sign=True), p_value(item.p_adjusted), MARKS[item.verdict]]


def _details(item: RunComparison, name: str, everything: bool) -> list[Block]:
    most = None if everything else _FEW
    said = f"{item.test}, {p_clause(item.p_value)} before correction." if item.test else "no test is possible."
    if item.fixed is not None:
        said += f" It fixed {counted(item.run, item.fixed)} and broke {amount(item.broken)}."
    if item.verdict == "inconclusive" and item.detectable:
        said += f" This test set would reliably show a gap of about {number(item.detectable)} or more."
    blocks: list[Block] = [Line(f"{name}: {said}")]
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


@blocks_of.register
def _comparison(result: Comparison, everything: bool) -> list[Block]:
    names = [result.names[str(item.run.id)] for item in result.comparisons]
    baseline = f"{result.names[str(result.baseline.id)]} ({number(result.comparisons[0].baseline_value)})"
    rows = [
        [name, number(item.value), *tested_cells(item)] for name, item in zip(names, result.comparisons, strict=True)
    ]
    blocks: list[Block] = [
        Line(f"{result.metric} against {baseline}", True),
        Grid(["run", "value", *TESTED], rows, "lrrrrl"),
    ]
    for name, item in zip(names, result.comparisons, strict=True):
        blocks += _details(item, name, everything)[: None if everything or len(names) <= 3 else 1]
    if result.always_wrong:
        blocks.append(
            Line(
                f"Wrong in every run: {counted(result.baseline, result.always_wrong)}, which may be mislabelled. "
                "--export lists them."
            )
        )
    return blocks
