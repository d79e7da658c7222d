"""Checks, histories and batches as text."""

from evalstore.interface.blocks import Block, Grid, Line, blocks_of
from evalstore.interface.display import span, title_of
from evalstore.monitor.results import Accepted, Check, History, Point, Series, Status, verdict_of
from evalstore.scoring.results import LearningCurve
from evalstore.text.wording import day, listing, number, plural, quoted, signed

_LATEST_RUNS = 12
VERDICTS = {"pass": "pass", "fail": "FAIL", "undecided": "undecided", None: ""}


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
        Grid(["result", "rule", "reason"], [[VERDICTS[it.verdict], it.rule, it.reason] for it in ordered], "l"),
    ]


@blocks_of.register
def _accepted(result: Accepted, everything: bool) -> list[Block]:
    return [Line(f"Accepted {title_of(result.run)} as the new normal: {result.note}")]


def state_of(status: Status) -> str:
    if status.retired:
        return "retired"
    if not status.is_judged:
        return "awaiting truth" if status.reason == "awaiting_truth" else "not enough to tell"
    return status.health + (f" ({status.reason.replace('_', ' ')})" if status.reason else "")


def _status(series: Series) -> list[Block]:
    status = series.status
    since = f" since {day(status.since_time)}" if status.since_time and status.is_judged else ""
    if status.retired:
        since = ""
    elif status.health == "healthy" and status.is_judged and status.waiting_runs and status.newest_decided:
        since = f" as of {day(status.newest_decided.evaluated_at)}"
    good = ""
    if status.last_good and status.health != "healthy":
        good = (
            f" The last good run is {title_of(status.last_good)}, at {status.metric} {number(status.last_good_value)}."
        )
    truth = series.truth
    scored_on = f" The test set is {quoted(truth.name)}, at version {truth.version}." if truth else ""
    if judged := sum(bool(point.run.judge) for point in series.points):
        scored_on += f" The truth of {plural(judged, 'run')} is model-labelled."
    heading = Line(f"{series.name} ({series.experiment}): {state_of(status)}{since}", True)
    lines = [status.summary + good + scored_on, *(it.summary for it in series.truth_changes[-1:])]
    if unread := [file.path for file in series.unreadable if file.error not in status.summary]:
        lines.append(f"The last batch could not use {listing(unread)}.")
    return [heading, *map(Line, lines)]


def _events(series: Series) -> dict[int, list[str]]:
    """What happened at a run, by its id."""
    found = [(change.run.id, f"shift of {signed(change.delta)}") for change in series.changes]
    found += [(change.run.id, "test set changed") for change in series.test_set_changes]
    found += [(point.run.id, "drift") for point in series.points if point.drift]
    found += [
        (it.back.id, f"ends an outage ({it.reason}) since {it.since:%Y-%m-%d}") for it in series.outages if it.back
    ]
    found += [(point.run.id, "truth corrected") for point in series.points if point.new_truth]
    found += {it.run_id: f"accepted on {it.accepted_at:%Y-%m-%d}: {it.note}" for it in series.acceptances}.items()
    events: dict[int, list[str]] = {}
    for run_id, text in found:
        events.setdefault(run_id, []).append(text)
    return events


def _row(point: Point, events: list[str]) -> list[str]:
    run, gate = point.run, "accepted" if point.accepted and point.passed else VERDICTS[point.verdict]
    labelled = run.rests_on if run.examples else "no truth yet"
    value, band = number(point.value), span(point.low, point.high)
    if point.value is None and point.estimate:
        value, band = f"~{number(point.estimate.value)}", span(point.estimate.low, point.estimate.high)
        labelled += ", so estimated from earlier runs"
    remarks = "; ".join([*events, labelled] if run.pending or not run.examples else events)
    return [f"@{run.id}", f"{run.evaluated_at:%Y-%m-%d}", value, band, gate, remarks]


def _best_step(curve: LearningCurve, metric: str) -> str:
    if curve.best is None:
        return f"{curve.name} has no {metric} at any step."
    return f"{curve.name} is best at step {curve.best_step}, with {metric} {number(curve.best.value)}."


def _training_run(series: Series, metric: str, everything: bool) -> list[Block]:
    (curve,), every = series.learning_curves, 1 if everything else 1 + len(series.points) // (2 * _LATEST_RUNS)
    rows = [
        [f"@{it.run_id}", str(it.step), number(it.value), "best" * (it is curve.best)]
        for back, it in enumerate(curve.checkpoints[::-1])
        if back % every == 0 or it is curve.best
    ]
    status = _status(series) if series.status.is_judged else []
    left_out = [Line("--all shows every step.")] * (every > 1)
    return [
        Line(_best_step(curve, metric), True),
        *status,
        Grid(["id", "step", metric, ""], rows[::-1], "lrrl"),
        *left_out,
    ]


@blocks_of.register
def _history(result: History, everything: bool) -> list[Block]:
    blocks: list[Block] = []
    for series in sorted(result.series, key=lambda series: series.urgency):
        if series.is_training_run:
            blocks += _training_run(series, result.metric, everything)
            continue
        points, events = series.points, _events(series)
        marked = {*sorted(events)[-_LATEST_RUNS:], *(point.run.id for point in points[-_LATEST_RUNS:])}
        rows = [_row(point, events.get(point.run.id, [])) for point in points if everything or point.run.id in marked]
        blocks += _status(series)
        if rows:
            blocks.append(Grid(["id", "evaluated", result.metric, "95% interval", "gate", ""], rows, "llrrl"))
        if len(rows) < len(points):
            blocks.append(Line(f"{plural(len(points) - len(rows), 'earlier run')} left out. --all shows every one."))
        blocks += [Line(_best_step(curve, result.metric)) for curve in series.learning_curves[-_LATEST_RUNS:]]
    return blocks
