"""Metrics and thresholds as text."""

from evalstore.interface.blocks import Block, Grid, Line, blocks_of
from evalstore.interface.display import on_test_sets, span, title_of
from evalstore.interface.results import Record
from evalstore.metrics.registry import CURVES, PER_CLASS
from evalstore.scoring.results import Metrics, Thresholds
from evalstore.tasks.headline import counted
from evalstore.text.wording import amount, number, plural, threshold

_ROWS = 25


def _with_band(value: float | None, band: tuple[float, float] | None) -> str:
    return f"{number(value, 3)} [{number(band[0], 3)}, {number(band[1], 3)}]" if band else number(value)


def _class_grids(result: Metrics, everything: bool) -> list[Block]:
    classes, blocks = list(result.classes), list[Block]()
    if len(classes) > _ROWS and not everything:
        blocks.append(Line(f"The 10 classes with the lowest F1, of {len(classes):,}. --all shows every one."))
        classes = sorted(classes, key=lambda row: (not row.support, row.f1 or 0))[:10]
    with_beta = [name for name, metric in PER_CLASS.items() if metric.takes_beta]
    usual = [name for name, metric in PER_CLASS.items() if metric.usual]
    usual += [name for name in with_beta if any(name in shown for shown in result.headline)]
    usual += [name for name in CURVES[:1] if name in classes[0] and not result.intervals]
    counts, marks_thin = ["support", "tp", "fp", "fn"], result.intervals and not result.estimated
    tables = [[*counts[: 1 if result.intervals else 4], *usual]]
    if everything:
        rest = [name for name in classes[0] if name not in ("label", "thin", *with_beta, *tables[0])]
        rest = [name for name in rest if any(row[name] is not None for row in classes)]
        tables += [rest[start : start + 5] for start in range(0, len(rest), 5)]

    def cell(row: Record, name: str) -> str:
        if name in (*counts, "tn"):
            return amount(row[name])
        return _with_band(row[name], result.intervals.get(f"{name}[{row.label}]") if name in usual else None)

    for names in tables:
        rows = [
            [row.label + (" *" if row.thin and marks_thin else ""), *(cell(row, n) for n in names)] for row in classes
        ]
        blocks.append(Grid(["class", *names], rows))
    return blocks + ([Line("* thin class")] if marks_thin and any(row.thin for row in classes) else [])


def _measure_grid(result: Metrics) -> Grid:
    if result.intervals:
        names = [f"{name}[{measure}]" for measure, values in result.measures.items() for name in values]
        rows = [[name, number(result.metrics[name]), span(*result.intervals.get(name, (None, None)))] for name in names]
        return Grid(["measure", "value", "95% interval"], rows)
    rows = [[measure, *map(number, values.values())] for measure, values in result.measures.items()]
    return Grid(["measure", *next(iter(result.measures.values()))], rows)


@blocks_of.register
def _metrics(result: Metrics, everything: bool) -> list[Block]:
    run = result.run
    about = [counted(run, run.examples), *([f"{run.unanswered:,} unanswered"] if run.unanswered else [])]
    about += [plural(result.clusters, "cluster")] if result.clusters else []
    about += [] if run.positive is None else [f"positive class {run.positive}"]
    names = (
        [name for name, value in result.metrics.items() if value is not None or name in result.intervals]
        if everything
        else result.headline
    )
    measured = [f"{name}[{measure}]" for measure, values in result.measures.items() for name in values]
    names = [name for name in names if name not in measured]
    rows = [[name, number(result.metrics[name])] for name in names]
    if result.intervals:
        rows = [[*row, span(*result.intervals.get(row[0], (None, None)))] for row in rows]
    header = ["metric", "value", "95% interval"][: len(rows[0])]
    if result.estimated:
        header, rows = [*header, "labelled only"], [[*row, number(result.labelled_metrics[row[0]])] for row in rows]
    blocks: list[Block] = [
        Line(f"{title_of(run)}: {', '.join(about)}", True),
        Grid(header, rows),
    ]
    if result.measures:
        blocks.append(_measure_grid(result))
    if result.classes:
        blocks += _class_grids(result, everything)
    for by in dict.fromkeys(part.by for part in result.slices):
        names = [name for name in result.headline if name not in measured][
            : None if everything else 3 if result.intervals else 4
        ]
        names += [name for name in result.headline if name in measured]
        rows = [
            [
                (part.value or "(empty)") + (" (small)" if part.small else ""),
                amount(part.examples),
                *(_with_band(part.metrics[n], part.intervals.get(n)) for n in names),
            ]
            for part in result.slices
            if part.by == by
        ]
        blocks.append(Grid([by, "examples", *names], rows))
    return blocks


@blocks_of.register
def _thresholds(result: Thresholds, everything: bool) -> list[Block]:
    best, curve = result.best, result.curve
    # In full, since a rounded threshold can fall on the other side of a score.
    found = f"the best threshold is {best.threshold!r}" if best else "no threshold will do"
    columns = {"precision": "precision", "recall": "recall", "fbeta": f"F{result.beta:g}"}
    if any(point.expected_cost is not None for point in curve):
        columns["expected_cost"] = "expected cost"
    step = 1 if everything else max(len(curve) // 10, 1)
    rows = [
        [threshold(p.threshold), *(number(getattr(p, name)) for name in columns), "◀ best" if p == best else ""]
        for index, p in enumerate(curve)
        if index % step == 0 or p == best
    ]
    title = Line(f"{result.run.name}, class {result.label}{on_test_sets([result.run])}: {found}.", True)
    return [title, Grid(["threshold", *columns.values(), ""], rows, "r" * (len(columns) + 1) + "l")]
