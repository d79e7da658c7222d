"""The list of runs, with their metrics, sorted or grouped."""

from collections.abc import Sequence
from typing import Any

from evalstore.compare.options import GroupsOptions
from evalstore.compare.results import Group, ScoredRun
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.interface.results import Record, Rows
from evalstore.metrics import names
from evalstore.metrics.averages import ACROSS_RUNS, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import cost_notes, read_costs, require_use
from evalstore.scoring.datasets import reading_runs, resolve_metric
from evalstore.tasks.headline import default_metric, headline
from evalstore.text.notes import Note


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
        return _listed(session, catalog.select_runs(session, options.experiment, **filters), options)


def _listed(session: Session, runs: Sequence[StoredRun], options: GroupsOptions) -> Rows[ScoredRun] | Rows[Group]:
    if not runs:
        return Rows[ScoredRun](notes=[Note("no_runs", "No run matches.")])
    costs = read_costs(session, options.costs)
    if not (options.sort or options.group_by or costs):
        numbers = _numbers(session, runs, [], Averaging())
        return Rows(ScoredRun(**vars(run.run), metrics=numbers[run.id]) for run in runs)
    order = names.parse(default_metric(runs))
    if options.sort or costs:
        order = resolve_metric(session, runs, options.sort, every=False, costs=costs)
        require_use(costs, [order])
    notes = cost_notes(session, runs, costs) if costs else []
    if options.group_by:
        from evalstore.compare import groups  # NumPy is slow to import, and a plain list doesn't need it.

        numbers = _numbers(session, runs, [order], ACROSS_RUNS)
        grouped = groups.read_groups(session, runs, options, order, ACROSS_RUNS, numbers)
        ranked = grouped.ranked(session, groups.RESAMPLES, 0).groups
        return Rows(ranked, [*ranked.notes, *notes])

    numbers = _numbers(session, runs, [order], Averaging())
    values = metric_values.whole_runs(session, runs, [order], ACROSS_RUNS)
    scored = [ScoredRun(**vars(run.run), metrics=numbers[run.id], value=values[run.id][order.name]) for run in runs]
    if len({run.test_set for run in scored}) > 1:
        text = "These runs were not all scored on the same test set, so their order may say more about the data."
        notes.append(Note("different_test_sets", text))
    if any(abs((run.value or 0) - (run.metrics[order.name] or 0)) > 1e-12 for run in scored):
        from evalstore.compare.notes import averaging_notes

        notes += averaging_notes(session, runs, order, ACROSS_RUNS, display_names(scored))
    return Rows(sorted(scored, key=lambda run: -merit(order.metric, run.value)), notes)
