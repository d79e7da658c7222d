"""Everything that a comparison report shows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from evalstore.analysis import answer, comparison, contrast, curves, examples, intervals, reading, scoring
from evalstore.analysis.listing import groups_of, rank_key
from evalstore.analysis.significance import corrected
from evalstore.analysis.subjects import measure_for, same_task, subject_of
from evalstore.db import catalog
from evalstore.db.catalog import RunRef, StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.results import Entry, Report
from evalstore.sampling.statistics import detectable
from evalstore.tabular import Record
from evalstore.tasks import TASKS
from evalstore.wording import quoted

MOST_RUNS = 50


@dataclass(frozen=True)
class Request:
    runs: Sequence[RunRef] = ()
    experiment: str | None = None
    baseline: RunRef | None = None
    metric: str | None = None
    beta: float | None = None
    group_by: str | None = None
    resamples: int = scoring.RESAMPLES
    seed: int = 0


def newest_runs(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The newest run of each series in the order ingested, or the last two of a lone series."""
    newest = {run.run.name: run for run in runs}
    return list(runs[-2:]) if len(newest) == 1 else sorted(newest.values(), key=lambda run: run.id)


def _chosen(session: Session, request: Request) -> tuple[list[StoredRun], list[str]]:
    """The runs to report, the baseline first."""
    runs, notes = [catalog.find_run(session, name, request.experiment) for name in request.runs], []
    first = [] if request.baseline is None else [catalog.find_run(session, request.baseline, request.experiment)]
    if not runs:
        known = catalog.select_runs(session, request.experiment)
        if not known:
            if request.experiment is not None:
                raise catalog.unknown(session, "experiment", request.experiment)
            raise EvalstoreError("The store has no runs. Ingest one first.")
        experiment = (first[0] if first else max(known, key=lambda run: run.id)).run.experiment
        runs = [run for run in known if run.run.experiment == experiment]
        if len(runs) < len(known):
            notes.append(f"This covers the experiment {quoted(experiment)}. --experiment chooses another.")
        runs = runs if request.group_by else newest_runs(runs)
        if len(runs) > MOST_RUNS - len(first):
            notes.append(
                f"This covers the newest {MOST_RUNS - len(first)} of {len(runs):,} runs. Name runs to choose others."
            )
            runs = runs[len(first) - MOST_RUNS :]
    runs = list({run.id: run for run in [*first, *runs]}.values())
    if len(runs) > MOST_RUNS:
        raise EvalstoreError(f"A report holds up to {MOST_RUNS} runs, not {len(runs):,}. Name fewer, or use `history`.")
    same_task(runs)
    return runs, notes


def plan(session: Session, request: Request) -> Callable[[], Report]:
    """Read what is needed. The function that is returned does the resampling, and needs the store no longer."""
    runs, notes = _chosen(session, request)
    baseline, names = runs[0], catalog.display_names(run.run for run in runs)
    measure = measure_for(session, runs, request.metric, beta=request.beta)
    averaging = Averaging(request.beta or 1.0, truth_only=True)
    values = {
        run_id: found[measure.name] for run_id, found in reading.whole_runs(session, runs, [measure], averaging).items()
    }
    bands = intervals.bands(session, runs, measure, values) if measure.metric.name != "fbeta" else {}
    ranked = sorted(runs, key=lambda run: rank_key(measure, values[run.id]))
    leader = ranked[0]

    entries = []
    for run in ranked:
        metrics = scoring.plan(session, run, scoring.Request(request.beta, by=run.layout.slices, truth_only=True))()
        if band := bands.get(run.id):
            metrics = replace(metrics, intervals=Record({measure.name: band}))
        drawn = curves.for_drawing(session, run, metrics, averaging.beta)
        mistakes, marked = examples.marked_mistakes(session, subject_of(session, run))
        entries.append(Entry(names[run.id], metrics, values[run.id], None, None, drawn, mistakes, tuple(marked)))
    against_baseline = comparison.gather(session, baseline, runs[1:], measure, averaging) if len(runs) > 1 else None
    # The baseline's test against the leader is among those above, seen from the other side.
    rivals = [] if leader is baseline else [run for run in ranked[1:] if run is not baseline]
    against_leader = [
        comparison.Explained(contrast.gather(session, (leader, run), measure, averaging, sliced=False))
        for run in rivals
    ]
    if against_baseline is None:
        notes += comparison.averaging_notes(session, runs, measure, averaging, names)

    def finish() -> Report:
        compared = against_baseline.finish(session, request.resamples, request.seed) if against_baseline else None
        to_baseline = {item.run.id: item for item in (compared.comparisons if compared else ())}
        to_leader = list(to_baseline.values())
        if leader is not baseline:
            to_leader = comparison.conclude(session, against_leader, measure, request.resamples, request.seed)
            to_leader.append(comparison.reversed_view(to_baseline[leader.id], baseline.run))
        # The leader was picked for being ahead, so the correction is over every pair that could have been tested.
        pairs = math.comb(len(runs), 2)
        by_run = {
            item.run.id: replace(item, detectable=detectable(item.standard_error, pairs, item.run.examples))
            for item in corrected(to_leader, measure.metric, pairs)
        }
        done = [
            replace(entry, against_baseline=to_baseline.get(run.id), against_leader=by_run.get(run.id))
            for run, entry in zip(ranked, entries, strict=True)
        ]
        numbers = [
            (run.run, {measure.name: e.value} | {n: e.metrics.metrics[n] for n in e.metrics.headline})
            for run, e in zip(ranked, done, strict=True)
        ]
        unit = TASKS[baseline.run.task].unit
        return Report(
            measure.name,
            baseline.run,
            leader.run,
            tuple(answer.sentences(done, baseline.run, measure, unit)),
            tuple(answer.cautions(done)),
            tuple(_leaderboard_row(rank, entry, measure.name) for rank, entry in enumerate(done, 1)),
            tuple(groups_of(numbers, request.group_by, measure) if request.group_by else ()),
            (*notes, *(compared.notes if compared else ())),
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
