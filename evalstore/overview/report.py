"""Everything that a comparison report shows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from evalstore.compare import changes as changed_examples
from evalstore.compare import comparison, contrast, groups
from evalstore.compare.ranking import rank_key
from evalstore.compare.significance import corrected
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.options.report import ReportOptions
from evalstore.options.scoring import MetricsOptions
from evalstore.options.values import RunRef
from evalstore.overview import answer
from evalstore.results.base import Record, Rows
from evalstore.results.compare import Group
from evalstore.results.report import Entry, Report
from evalstore.scoring import curves, evaluation, intervals
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import dataset_of, resolve_metric, same_task
from evalstore.stats.inference import detectable
from evalstore.tasks import TASKS
from evalstore.text.notes import Note
from evalstore.text.wording import quoted

MOST_RUNS = 50


def newest_runs(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The newest run of each series in the order ingested, or the last two of a lone series."""
    newest = {run.run.name: run for run in runs}
    return list(runs[-2:]) if len(newest) == 1 else sorted(newest.values(), key=lambda run: run.id)


def _chosen(session: Session, named: Sequence[RunRef], options: ReportOptions) -> tuple[list[StoredRun], list[Note]]:
    """The runs to report, the baseline first."""
    runs, notes = [catalog.find_run(session, name, options.experiment) for name in named], []
    first = [] if options.baseline is None else [catalog.find_run(session, options.baseline, options.experiment)]
    if not runs:
        known = catalog.select_runs(session, options.experiment)
        if not known:
            if options.experiment is not None:
                raise catalog.unknown(session, "experiment", options.experiment)
            raise EvalstoreError("The store has no runs. Ingest one first.")
        experiment = (first[0] if first else max(known, key=lambda run: run.id)).run.experiment
        runs = [run for run in known if run.run.experiment == experiment]
        if len(runs) < len(known):
            notes.append(
                Note(
                    "one_experiment", f"This covers the experiment {quoted(experiment)}. --experiment chooses another."
                )
            )
        runs = runs if options.group_by else newest_runs(runs)
        if len(runs) > MOST_RUNS - len(first):
            notes.append(
                Note(
                    "runs_left_out",
                    f"This covers the newest {MOST_RUNS - len(first)} of {len(runs):,} runs. Name runs to choose "
                    "others.",
                )
            )
            runs = runs[len(first) - MOST_RUNS :]
    runs = list({run.id: run for run in [*first, *runs]}.values())
    if len(runs) > MOST_RUNS:
        raise EvalstoreError(f"A report holds up to {MOST_RUNS} runs, not {len(runs):,}. Name fewer, or use `history`.")
    same_task(runs)
    return runs, notes


def plan(session: Session, named: Sequence[RunRef], options: ReportOptions) -> Callable[[], Report]:
    """Read what is needed. The function that is returned does the resampling, and needs the store no longer."""
    runs, notes = _chosen(session, named, options)
    baseline, names = runs[0], catalog.display_names(run.run for run in runs)
    spec = resolve_metric(session, runs, options.metric, beta=options.beta)
    averaging = Averaging(options.beta or 1.0, truth_only=True)
    values = {
        run_id: found[spec.name] for run_id, found in metric_values.whole_runs(session, runs, [spec], averaging).items()
    }
    bands = intervals.bands(session, runs, spec, values) if spec.metric.name != "fbeta" else {}
    ranked = sorted(runs, key=lambda run: rank_key(spec, values[run.id]))
    leader = ranked[0]

    entries = []
    for run in ranked:
        metrics = evaluation.plan(
            session, run, MetricsOptions(beta=options.beta, by=tuple(run.schema.slices)), truth_only=True
        )()
        if band := bands.get(run.id):
            metrics = replace(metrics, intervals=Record({spec.name: band}))
        drawn = curves.for_drawing(session, run, metrics, averaging.beta)
        mistakes, marked = changed_examples.marked_mistakes(session, dataset_of(session, run))
        entries.append(Entry(names[run.id], metrics, values[run.id], None, None, drawn, mistakes, tuple(marked)))
    against_baseline = comparison.gather(session, baseline, runs[1:], spec, averaging) if len(runs) > 1 else None
    # The baseline's test against the leader is among those above, seen from the other side.
    rivals = [] if leader is baseline else [run for run in ranked[1:] if run is not baseline]
    against_leader = [
        comparison.Explained(contrast.gather(session, (leader, run), spec, averaging, sliced=False)) for run in rivals
    ]
    if against_baseline is None:
        notes += comparison.averaging_notes(session, runs, spec, averaging, names)

    grouped = groups.gather(session, runs, options, spec, averaging) if options.group_by else None

    def finish() -> Report:
        compared = against_baseline.finish(session, options.resamples, options.seed) if against_baseline else None
        to_baseline = {item.run.id: item for item in (compared.comparisons if compared else ())}
        to_leader = list(to_baseline.values())
        if leader is not baseline:
            to_leader = comparison.conclude(session, against_leader, spec, options.resamples, options.seed)
            to_leader.append(comparison.reversed_view(to_baseline[leader.id], baseline.run))
        # The leader was picked for being ahead, so the correction is over every pair that could have been tested.
        pairs = math.comb(len(runs), 2)
        by_run = {
            item.run.id: replace(item, detectable=detectable(item.standard_error, pairs, item.run.examples))
            for item in corrected(to_leader, spec.metric, pairs)
        }
        done = [
            replace(entry, against_baseline=to_baseline.get(run.id), against_leader=by_run.get(run.id))
            for run, entry in zip(ranked, entries, strict=True)
        ]
        by_group = Rows[Group]() if grouped is None else grouped.finish(session, options.resamples, options.seed)
        unit = TASKS[baseline.run.task].unit
        return Report(
            spec.name,
            baseline.run,
            leader.run,
            tuple(answer.sentences(done, baseline.run, spec, unit)),
            tuple(answer.cautions(done)),
            Rows(_leaderboard_row(rank, entry, spec.name) for rank, entry in enumerate(done, 1)),
            Rows(by_group),
            (*notes, *by_group.notes, *(compared.notes if compared else ())),
            tuple(done),
            compared,
            unit,
            averaging.beta,
        )

    return finish


def _leaderboard_row(rank: int, entry: Entry, metric: str) -> Record:
    keys = ("delta", "low", "high", "p_adjusted", "verdict")
    row = {"rank": rank, "run": entry.name, "run_id": entry.metrics.run.id, "metric": metric, "value": entry.value}
    return Record(row | {key: getattr(entry.against_baseline, key, None) for key in keys})
