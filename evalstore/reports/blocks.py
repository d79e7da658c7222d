"""What each result shows as text: sentences and small tables, which the terminal and Markdown both render."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from evalstore.results import (
    Batch,
    Check,
    Comparison,
    Demo,
    Difference,
    Group,
    History,
    IngestedRun,
    Metrics,
    Report,
    Run,
    RunComparison,
    ScoredRun,
    SliceDifference,
    Thresholds,
    Written,
)
from evalstore.tabular import Record, Result, Rows
from evalstore.tasks import TASKS
from evalstore.wording import amount, day, number, p_clause, p_value, plural, signed

_ROWS = 25
_FEW = 5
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
    show = signed if sign else number
    return "–" if low is None else f"{show(low)} to {show(high)}"


def _title(run: Run) -> str:
    return f"{run.name} (@{run.id}, {run.experiment}, {run.evaluated_at:%Y-%m-%d})"


def _examples(run: Run, count: int) -> str:
    return plural(count, TASKS[run.task].unit)


@singledispatch
def blocks_of(result: Result, everything: bool) -> list[Block]:
    """`everything` asks for what is usually left out."""
    rows = result.to_rows()
    if not rows:
        return []
    align = "".join("r" if any(isinstance(row[key], int | float) for row in rows) else "l" for key in rows[0])
    return [Grid(list(rows[0]), [[_cell(value) for value in row.values()] for row in rows], align)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) > 1 else number(value, 6)
    return "–" if value is None else str(value)


def _tags(run: Run) -> str:
    return " ".join(f"{key}={value}" for key, value in run.tags.items())


@blocks_of.register
def _run(run: Run, everything: bool) -> list[Block]:
    if isinstance(run, IngestedRun):
        start = "Already stored" if run.retry else "Stored"
        return [Line(f"{start} {_title(run)}: {_examples(run, run.examples)}.")]
    return [Line(f"{_title(run)}: {_tags(run) or 'no tags'}")]


def _first_metrics(records: Iterable[Record], most: int) -> list[str]:
    """The leading metric of each kind of run, and then the next ones."""
    names = list(dict.fromkeys(tuple(record) for record in records))
    by_place = (kind[place] for place in range(most) for kind in names if place < len(kind))
    return list(dict.fromkeys(by_place))[: max(most, len({kind[0] for kind in names}))]


@blocks_of.register(Rows)
def _rows(rows: Rows[Any], everything: bool) -> list[Block]:
    first = rows[0] if rows else None
    if isinstance(first, ScoredRun):
        names = _first_metrics((run.metrics for run in rows), 99 if everything else 3)
        columns = {
            "id": [f"@{run.id}" for run in rows],
            "run": [run.name for run in rows],
            "experiment": [run.experiment for run in rows] if len({run.experiment for run in rows}) > 1 else [],
            "tags": [_tags(run) for run in rows] if any(run.tags for run in rows) else [],
            "evaluated": [f"{run.evaluated_at:%Y-%m-%d}" for run in rows],
        }
        columns = {name: values for name, values in columns.items() if values}
        align = "l" * len(columns) + "r"
        columns["examples"] = [amount(run.examples) for run in rows]
        columns |= {name: [number(run.metrics.get(name)) for run in rows] for name in names}
        return [Grid(list(columns), list(zip(*columns.values(), strict=True)), align)]
    if isinstance(first, Group):
        return [group_grid(rows, 99 if everything else 3)]
    if isinstance(first, Run):
        return [block for run in rows for block in blocks_of(run, everything)]
    return blocks_of.dispatch(Result)(rows, everything)


def group_grid(groups: Sequence[Group], most: int) -> Grid:
    names = _first_metrics((group.metrics for group in groups), most)

    def cell(group: Group, name: str) -> str:
        spread = group.spread.get(name)
        return number(group.metrics.get(name)) + ("" if spread is None else f" ± {number(spread)}")

    rows = [["(none)" if g.value is None else g.value, str(g.runs), *(cell(g, name) for name in names)] for g in groups]
    return Grid([groups[0].by, "runs", *names], rows)


def _class_grids(result: Metrics, everything: bool) -> list[Block]:
    classes, blocks = list(result.classes), list[Block]()
    if len(classes) > _ROWS and not everything:
        blocks.append(Line(f"The 10 classes with the lowest F1, of {len(classes):,}. --all shows every one."))
        classes = sorted(classes, key=lambda row: (not row.support, row.f1 or 0))[:10]
    usual = ["precision", "recall", "f1", *(["fbeta"] if any("fbeta" in name for name in result.headline) else [])]
    usual += ["roc_auc"] if "roc_auc" in classes[0] and not result.intervals else []
    counts = ["support", "tp", "fp", "fn"]
    tables = [[*counts[: 1 if result.intervals else 4], *usual]]
    if everything:
        rest = [name for name in classes[0] if name not in ("label", "thin", "fbeta", *tables[0])]
        rest = [name for name in rest if any(row[name] is not None for row in classes)]
        tables += [rest[start : start + 5] for start in range(0, len(rest), 5)]

    def cell(row: Record, name: str) -> str:
        if name in (*counts, "tn"):
            return amount(row[name])
        band = result.intervals.get(f"{name}[{row.label}]") if name in usual else None
        return f"{number(row[name], 3)} [{number(band[0], 2)}, {number(band[1], 2)}]" if band else number(row[name])

    for names in tables:
        rows = [
            [row.label + (" *" if row.thin and result.intervals else ""), *(cell(row, n) for n in names)]
            for row in classes
        ]
        blocks.append(Grid(["class", *names], rows))
    return blocks + ([Line("* thin class")] if result.intervals and any(row.thin for row in classes) else [])


@blocks_of.register
def _metrics(result: Metrics, everything: bool) -> list[Block]:
    run = result.run
    about = [_examples(run, run.examples), *([f"{run.unanswered:,} unanswered"] if run.unanswered else [])]
    about += [] if run.positive is None else [f"positive class {run.positive}"]
    names = [name for name, value in result.metrics.items() if value is not None] if everything else result.headline
    rows = [[name, number(result.metrics[name])] for name in names]
    if result.intervals:
        rows = [[*row, span(*result.intervals.get(row[0], (None, None)))] for row in rows]
    blocks: list[Block] = [
        Line(f"{_title(run)}: {', '.join(about)}", True),
        Grid(["metric", "value", "95% interval"][: len(rows[0])], rows),
    ]
    if result.classes:
        blocks += _class_grids(result, everything)
    for by in dict.fromkeys(part.by for part in result.slices):
        names = result.headline[: None if everything else 4]
        rows = [
            [
                (part.value or "(empty)") + (" (small)" if part.small else ""),
                amount(part.examples),
                *(number(part.metrics[n]) for n in names),
            ]
            for part in result.slices
            if part.by == by
        ]
        blocks.append(Grid([by, "examples", *names], rows))
    return blocks


def _tested(item: Difference | SliceDifference) -> list[str]:
    return [signed(item.delta), span(item.low, item.high, sign=True), p_value(item.p_adjusted), MARKS[item.verdict]]


_TESTED = ["delta", "95% interval", "p", "verdict"]


def _details(item: RunComparison, name: str, everything: bool) -> list[Block]:
    most = None if everything else _FEW
    said = f"{item.test}, {p_clause(item.p_value)} before correction." if item.test else "no test is possible."
    if item.fixed is not None:
        said += f" It fixed {_examples(item.run, item.fixed)} and broke {amount(item.broken)}."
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
            [f"{row.by} = {row.value or '(empty)'}" + (" (small)" if row.small else ""), *_tested(row)]
            for row in slices
        ]
        blocks.append(Grid(["slice", *_TESTED], rows, "lrrrl"))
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
    rows = [[name, number(item.value), *_tested(item)] for name, item in zip(names, result.comparisons, strict=True)]
    blocks: list[Block] = [
        Line(f"{result.metric} against {baseline}", True),
        Grid(["run", "value", *_TESTED], rows, "lrrrrl"),
    ]
    for name, item in zip(names, result.comparisons, strict=True):
        blocks += _details(item, name, everything)[: None if everything or len(names) <= 3 else 1]
    if result.always_wrong:
        blocks.append(
            Line(
                f"Wrong in every run: {_examples(result.baseline, result.always_wrong)}, which may be mislabelled. "
                "--export lists them."
            )
        )
    return blocks


@blocks_of.register
def _report(result: Report, everything: bool) -> list[Block]:
    blocks: list[Block] = [
        Line(result.answer[0], True),
        *([Line(" ".join(result.answer[1:]))] if result.answer[1:] else []),
    ]
    if len(result.entries) > 1:
        rows = [
            [
                e.name,
                number(e.value),
                *(_tested(e.against_baseline) if e.against_baseline else ["", "", "", "baseline"]),
            ]
            for e in result.entries
        ]
        blocks.append(Grid(["run", result.metric, *_TESTED], rows, "lrrrrl"))
    blocks += [group_grid(result.groups, 3)] if result.groups else []
    blocks += [Line(caution) for caution in result.cautions]
    return blocks + ([Line(f"Wrote {result.output}.")] if result.output else [])


@blocks_of.register
def _check(result: Check, everything: bool) -> list[Block]:
    blocks: list[Block] = [Line(f"{_title(result.run)} {'passed' if result.passed else 'FAILED'} its check.", True)]
    ordered = sorted(result.rules, key=lambda rule: rule.passed)
    return [
        *blocks,
        Grid(["result", "rule", "reason"], [["pass" if r.passed else "FAIL", r.rule, r.reason] for r in ordered], "l"),
    ]


@blocks_of.register
def _history(result: History, everything: bool) -> list[Block]:
    blocks: list[Block] = []
    for series in result.series:
        status, points = series.status, series.points
        since = f" since {day(status.since.evaluated_at)}" if status.since else ""
        good = (
            f" The last good run is {_title(status.last_good)}."
            if status.last_good and status.health != "healthy"
            else ""
        )
        blocks += [
            Line(f"{series.name} ({series.experiment}): {status.health}{since}", True),
            Line(status.summary + good),
        ]
        shifts = {change.run.id: f"shift of {signed(change.delta)}" for change in series.changes}
        shown = [p for i, p in enumerate(points) if everything or i >= len(points) - 12 or p.run.id in shifts]
        rows = [
            [
                f"@{p.run.id}",
                f"{p.run.evaluated_at:%Y-%m-%d}",
                number(p.value),
                span(p.low, p.high),
                {True: "pass", False: "FAIL", None: ""}[p.passed],
                shifts.get(p.run.id, ""),
            ]
            for p in shown
        ]
        blocks.append(Grid(["id", "evaluated", result.metric, "95% interval", "gate", ""], rows, "llrrl"))
        if len(shown) < len(points):
            blocks.append(Line(f"{plural(len(points) - len(shown), 'earlier run')} left out. --all shows every one."))
    return blocks


@blocks_of.register
def _thresholds(result: Thresholds, everything: bool) -> list[Block]:
    best, curve = result.best, result.curve
    # In full, since a rounded threshold can fall on the other side of a score.
    found = f"the best threshold is {best.threshold!r}" if best else "no threshold will do"
    step = 1 if everything else max(len(curve) // 10, 1)
    rows = [
        [f"{p.threshold:.6g}", number(p.precision), number(p.recall), number(p.fbeta), "◀ best" if p == best else ""]
        for index, p in enumerate(curve)
        if index % step == 0 or p == best
    ]
    title = Line(f"{result.run.name}, class {result.label}: {found}.", True)
    return [title, Grid(["threshold", "precision", "recall", f"F{result.beta:g}", ""], rows, "rrrrl")]


@blocks_of.register
def _demo(result: Demo, everything: bool) -> list[Block]:
    places = [
        ["the comparison report", result.report],
        ["the nightly site (simulated)", result.site],
        ["the store, for --store", result.store],
    ]
    return [Line(result.answer, True), Grid(["to see", "open"], places, "l")]


@blocks_of.register
def _written(result: Written, everything: bool) -> list[Block]:
    again: list[Block] = [Line("To read it back:"), Grid([], [[result.ingest]], "l")] if result.ingest else []
    return [Line(f"Wrote {result.path} ({plural(result.bytes, 'byte')})."), *again]


@blocks_of.register
def _batch(result: Batch, everything: bool) -> list[Block]:
    files = [file for file in result.files if everything or file.action != "unchanged"]
    actions = [file.action for file in result.files]
    counts = ", ".join(f"{actions.count(action):,} {action}" for action in dict.fromkeys(actions))
    blocks: list[Block] = [Line(f"{plural(len(actions), 'file')}{': ' + counts if counts else ''}.", True)]
    if files:
        blocks.append(
            Grid(
                ["file", "run", "outcome"],
                [[f.path, f.name + (f" @{f.run_id}" if f.run_id else ""), f.action] for f in files],
                "l",
            )
        )
    if result.series:
        outcome = {True: "pass", False: "FAIL", None: "unchecked"}
        blocks.append(
            Grid(
                ["result", "series", "reason"],
                [[outcome[s.passed], f"{s.experiment}/{s.name}", s.reason] for s in result.series],
                "l",
            )
        )
    return blocks + ([Line(f"The site is {result.site}.")] if result.site else [])
