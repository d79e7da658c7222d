"""Checks, histories and batches as text."""

from evalstore.reports.blocks.base import Block, Grid, Line, blocks_of, span, title_of
from evalstore.results.monitor import Batch, Check, History
from evalstore.text.wording import day, number, plural, signed


@blocks_of.register
def _check(result: Check, everything: bool) -> list[Block]:
    blocks: list[Block] = [Line(f"{title_of(result.run)} {'passed' if result.passed else 'FAILED'} its check.", True)]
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
            f" The last good run is {title_of(status.last_good)}."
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
