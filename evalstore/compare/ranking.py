"""The list of runs, with their metrics, sorted or grouped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalstore.compare.conditions import Condition, as_number
from evalstore.compare.members import tag_of
from evalstore.compare.options import GroupsOptions
from evalstore.compare.results import Group, ScoredRun
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.metrics import names
from evalstore.metrics.averages import ACROSS_RUNS, Averaging
from evalstore.metrics.names import Costs, MetricSpec
from evalstore.metrics.registry import merit
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import cost_notes, read_costs, require_use
from evalstore.scoring.datasets import reading_runs, resolve_metric
from evalstore.tasks.headline import headline
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import quoted


def _numbers(
    session: Session, runs: Sequence[StoredRun], first: Sequence[MetricSpec], averaging: Averaging
) -> dict[int, Record]:
    """By run id, the metrics `first` and then the usual ones that the run has."""
    # Runs of one kind have the same metrics, and a store may hold thousands of runs.
    kinds = {(run.capabilities, run.run.positive is None): run for run in runs}
    measures = dict.fromkeys(name for run in kinds.values() for name in run.schema.measures)
    known = {m.name: m for m in names.all_specs(measures=measures) if not m.metric.takes_beta}
    known |= {spec.name: spec for spec in first}
    shown = {}
    for kind, run in kinds.items():
        usual = (m.name for m in known.values() if m.scope == "run" or m.metric.usual)
        rest = [
            name
            for name in usual
            if known[name].applies(run.capabilities) and not (known[name].of_one_class and kind[1])
        ]
        shown[kind] = list(dict.fromkeys([*(spec.name for spec in first), *headline(run), *rest]))
    specs = [known[name] for name in dict.fromkeys(name for listed in shown.values() for name in listed)]
    values = metric_values.whole_runs(session, runs, specs, averaging)
    return {
        run.id: Record((name, values[run.id][name]) for name in shown[run.capabilities, run.run.positive is None])
        for run in runs
    }


def list_runs(database: Database, options: GroupsOptions) -> Rows[ScoredRun] | Rows[Group]:
    if not database.exists():
        return Rows[ScoredRun](notes=[Note("no_store", f"There is no store at {database.path} yet.")])
    # A superseded run is listed, but neither ranked nor averaged.
    listed = not (options.sort or options.group_by) and options.costs is None
    filters: dict[str, Any] = {"since": options.since, "tags": options.tag.items(), "superseded": listed}
    with reading_runs(database, (), options.experiment, options, **filters) as session:
        rows = _listed(session, catalog.select_runs(session, options.experiment, **filters), options)
    if not rows:
        return Rows[ScoredRun](notes=[Note("no_runs", "No run matches.")])
    return Rows(rows[::-1], rows.notes) if options.reverse else rows


def _tag(run: StoredRun, key: str) -> str | None:
    return tag_of(run, key) or tag_of(run, key.removeprefix("tags."))


def _metric(session: Session, runs: Sequence[StoredRun], key: str, costs: Costs | None) -> MetricSpec | None:
    """None where `key` is a tag. One that has a metric's name is written `tags.NAME`."""
    try:
        return resolve_metric(session, runs, key, every=False, costs=costs)
    except EvalstoreError:
        if any(_tag(run, key) is not None for run in runs):
            return None
        raise


def _in_order_of(text: str | None) -> tuple[bool, object]:
    return text is None, sort_key(text or "")


def _listed(session: Session, runs: Sequence[StoredRun], options: GroupsOptions) -> Rows[Any]:
    if not runs:
        return Rows()
    costs, conditions = read_costs(session, options.costs), list(map(Condition.parse, options.where))
    keys = {it.key for it in conditions} | {*filter(None, [options.sort])}
    specs = {key: _metric(session, runs, key, costs) for key in keys}
    limits = [(spec, it) for it in conditions if (spec := specs[it.key])]
    if wordy := next((it for _, it in limits if as_number(it.wanted) is None), None):
        raise EvalstoreError(f"{flag('--where')} compares {wordy.key} with a number, not {quoted(wordy.wanted)}.")
    order = specs[options.sort] if options.sort else None
    if order is None and (costs or options.group_by):
        order = resolve_metric(session, runs, None, every=False, costs=costs)
    first = [
        *filter(None, [order]),
        *(resolve_metric(session, runs, it, every=False, costs=costs) for it in options.metric),
    ]
    first += [spec for spec, _ in limits]
    require_use(costs, first)
    runs = [run for run in runs if all(it.holds(_tag(run, it.key)) for it in conditions if specs[it.key] is None)]
    if not runs:
        return Rows()
    by_tag = options.sort if options.sort and specs[options.sort] is None else None
    if by_tag:
        runs = sorted(runs, key=lambda run: _in_order_of(_tag(run, by_tag)))

    rows: Rows[Any]
    if order and options.group_by:
        from evalstore.compare import groups  # NumPy is slow to import, and a plain list doesn't need it.

        grouped = groups.read_groups(
            session, runs, options, order, ACROSS_RUNS, _numbers(session, runs, first, ACROSS_RUNS)
        )
        rows, places = grouped.ranked(session, groups.RESAMPLES, 0).groups, {run.id: n for n, run in enumerate(runs)}
        if by_tag:
            rows = Rows(sorted(rows, key=lambda it: min(places[member.run_id] for member in it.members)), rows.notes)
    else:
        numbers = _numbers(session, runs, first, Averaging())
        rows = Rows(ScoredRun(**vars(run.run), metrics=numbers[run.id]) for run in runs)
        rows = _ranked(session, runs, rows, order) if order and not by_tag else rows
    # A group passes or fails as a whole, since leaving out its worst seeds would flatter its mean.
    kept = (row for row in rows if all(it.holds(row.metrics.get(spec.name)) for spec, it in limits))
    return Rows(kept, [*rows.notes, *(cost_notes(session, runs, costs) if costs else ())])


def _ranked(session: Session, runs: Sequence[StoredRun], rows: Rows[ScoredRun], order: MetricSpec) -> Rows[ScoredRun]:
    values, notes = metric_values.whole_runs(session, runs, [order], ACROSS_RUNS), []
    scored = [replace(row, value=values[row.id][order.name]) for row in rows]
    if len({run.test_set for run in scored}) > 1:
        text = "These runs were not all scored on the same test set, so their order may say more about the data."
        notes.append(Note("different_test_sets", text))
    if any(abs((run.value or 0) - (run.metrics[order.name] or 0)) > 1e-12 for run in scored):
        from evalstore.compare.notes import averaging_notes

        notes += averaging_notes(session, runs, order, ACROSS_RUNS, display_names(scored))
    return Rows(sorted(scored, key=lambda run: -merit(order.metric, run.value)), notes)
