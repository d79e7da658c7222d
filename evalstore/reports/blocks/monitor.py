"""Checks, histories and batches as text."""

from evalstore.reports.blocks.base import Block, Grid, Line, blocks_of, span, title_of
from evalstore.results.monitor import (
    Accepted,
    Batch,
    BatchFile,
    BatchSeries,
    Check,
    History,
    Point,
    Series,
    Status,
    verdict_of,
)
from evalstore.text.wording import day, listing, number, plural, quoted, signed

_LATEST_RUNS = 12
_VERDICTS = {"pass": "pass", "fail": "FAIL", "undecided": "undecided", None: ""}


@blocks_of.register
def _check(result: Check, everything: bool) -> list[Block]:
    outcome = {
        "pass": "passed its check",
        "fail": "FAILED its check",
        "undecided": "is UNDECIDED: there is too little to tell",
    }[verdict_of(result.rules)]
    ordered = sorted(result.rules, key=lambda rule: (rule.passed, rule.verdict != "fail", rule.kind != "incomplete"))
    return [
        Line(f"{title_of(result.run)} {outcome}.", True),
        Grid(["result", "rule", "reason"], [[_VERDICTS[it.verdict], it.rule, it.reason] for it in ordered], "l"),
    ]


@blocks_of.register
def _accepted(result: Accepted, everything: bool) -> list[Block]:
    return [Line(f"Accepted {title_of(result.run)} as the new normal: {result.note}")]


def _state(status: Status) -> str:
    if not status.is_judged:
        return "awaiting truth" if status.reason == "awaiting_truth" else "not enough to tell"
    return status.health + (f" ({status.reason.replace('_', ' ')})" if status.reason else "")


def _status(series: Series) -> list[Block]:
    status = series.status
    since = f" since {day(status.since_time)}" if status.since_time and status.is_judged else ""
    good = ""
    if status.last_good and status.health != "healthy":
        good = (
            f" The last good run is {title_of(status.last_good)}, at {status.metric} {number(status.last_good_value)}."
        )
    truth = series.points[-1].run.truth if series.points else None
    scored_on = f" The test set is {quoted(truth.name)}, at version {truth.version}." if truth else ""
    heading = Line(f"{series.name} ({series.experiment}): {_state(status)}{since}", True)
    lines = [status.summary + good + scored_on, *(it.summary for it in series.truth_changes[-1:])]
    if unread := [file.path for file in series.unreadable if file.error not in status.summary]:
        lines.append(f"The last batch could not use {listing(unread)}.")
    return [heading, *map(Line, lines)]


def _events(series: Series) -> dict[int, list[str]]:
    """What happened at a run, by its id."""
    found = [(change.run.id, f"shift of {signed(change.delta)}") for change in series.changes]
    found += [(change.run.id, "test set changed") for change in series.test_set_changes]
    found += [(point.run.id, "truth corrected") for point in series.points if point.new_truth]
    found += {it.run_id: f"accepted on {it.accepted_at:%Y-%m-%d}: {it.note}" for it in series.acceptances}.items()
    events: dict[int, list[str]] = {}
    for run_id, text in found:
        events.setdefault(run_id, []).append(text)
    return events


def _row(point: Point, events: list[str]) -> list[str]:
    run, gate = point.run, _VERDICTS[point.verdict]
    labelled = f"{run.examples:,} of {run.examples + run.pending:,} labelled" if run.examples else "no truth yet"
    remarks = "; ".join([*events, labelled] if run.pending or not run.examples else events)
    return [
        f"@{run.id}",
        f"{run.evaluated_at:%Y-%m-%d}",
        number(point.value),
        span(point.low, point.high),
        gate,
        remarks,
    ]


@blocks_of.register
def _history(result: History, everything: bool) -> list[Block]:
    blocks: list[Block] = []
    for series in sorted(result.series, key=lambda series: series.urgency):
        points, events = series.points, _events(series)
        marked = {*sorted(events)[-_LATEST_RUNS:], *(point.run.id for point in points[-_LATEST_RUNS:])}
        rows = [_row(point, events.get(point.run.id, [])) for point in points if everything or point.run.id in marked]
        blocks += _status(series)
        if rows:
            blocks.append(Grid(["id", "evaluated", result.metric, "95% interval", "gate", ""], rows, "llrrl"))
        if len(rows) < len(points):
            blocks.append(Line(f"{plural(len(points) - len(rows), 'earlier run')} left out. --all shows every one."))
    return blocks


def _file_row(file: BatchFile) -> list[str]:
    outcome = file.action + (f", in place of @{file.replaces}" if file.replaces else "")
    return [file.path, file.name + (f" @{file.run_id}" if file.run_id else ""), outcome]


def _series_row(series: BatchSeries) -> list[str]:
    outcome = {True: "pass", False: "FAIL", None: _VERDICTS[series.verdict] or "unchecked"}[series.passed]
    return [outcome, f"{series.experiment}/{series.name}", _state(series.status), series.reason]


@blocks_of.register
def _batch(result: Batch, everything: bool) -> list[Block]:
    files = [file for file in result.files if everything or file.action != "unchanged"]
    # A file that holds several runs has a row for each, and counts as unchanged only if all of them are.
    changed = [file for file in result.files if file.action != "unchanged"]
    actions = list({(file.experiment, file.path): file.action for file in (*result.files, *changed)}.values())
    counts = ", ".join(f"{actions.count(action):,} {action}" for action in dict.fromkeys(actions))
    blocks: list[Block] = [Line(f"{plural(len(actions), 'file')}{': ' + counts if counts else ''}.", True)]
    if files:
        blocks.append(Grid(["file", "run", "outcome"], [_file_row(file) for file in files], "l"))
    if result.series:
        ordered = sorted(result.series, key=lambda series: series.status.urgency)
        blocks.append(Grid(["result", "series", "status", "reason"], [_series_row(series) for series in ordered], "l"))
    return blocks + ([Line(f"The site is {result.site}.")] if result.site else [])
