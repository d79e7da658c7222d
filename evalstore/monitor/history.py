"""Series of runs over time: their values and bands, where they shifted, and their status."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from evalstore.columns.options import IngestOptions
from evalstore.compare.notes import averaging_notes
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun, names_of
from evalstore.db.session import Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import Costs, MetricSpec
from evalstore.monitor import data_changes, deliveries, drift, shifts
from evalstore.monitor.class_history import MOST_TRACKS, class_tracks, read_classes
from evalstore.monitor.corrections import find_corrections
from evalstore.monitor.deliveries import Deadlines, SeriesKey
from evalstore.monitor.estimation import estimates_of
from evalstore.monitor.evidence import Evidence
from evalstore.monitor.log import Log, read_logs
from evalstore.monitor.options import HistoryOptions
from evalstore.monitor.outages import longest_pause, outages_of
from evalstore.monitor.results import DataChange, Drift, History, PerformanceEstimate, Point, Series, Track, TruthChange
from evalstore.monitor.status import status_of
from evalstore.scoring import intervals
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import read_costs, require_use
from evalstore.scoring.datasets import resolve_metric
from evalstore.scoring.learning import CHOSEN_ON_THE_SAME_DATA, checkpoints_of, learning_curves
from evalstore.scoring.results import LearningCurve
from evalstore.stats.inference import Interval
from evalstore.tasks import TASKS
from evalstore.tasks.headline import default_metric
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.times import now
from evalstore.text.wording import listing, quoted

_MOST_CURVES = 12
# Each series' runs, oldest first. One whose every file was unreadable has none.
Members = Mapping[SeriesKey, Sequence[StoredRun]]


def by_series(runs: Sequence[StoredRun]) -> dict[SeriesKey, list[StoredRun]]:
    members: dict[SeriesKey, list[StoredRun]] = {}
    for run in runs:
        members.setdefault((run.run.experiment, run.run.name), []).append(run)
    return members


def _scored(runs: Sequence[StoredRun]) -> list[StoredRun]:
    return [run for run in runs if run.run.examples]


def _default_spec(session: Session, runs: Sequence[StoredRun]) -> MetricSpec:
    alike = [run for run in runs if run.run.task == runs[-1].run.task]
    return resolve_metric(session, alike, default_metric(alike), every=False)


def _shown_spec(session: Session, members: Members, metric: str | None, costs: Costs | None) -> MetricSpec | None:
    all_series = [scored for series in members.values() if (scored := _scored(series))]
    runs = [run for series in all_series for run in series]
    if not runs:
        return None
    if metric is None and costs is None:
        if len(tasks := sorted({series[-1].run.task for series in all_series})) > 1:
            raise EvalstoreError(
                f"These series are of different tasks ({listing(tasks)}), so they can't be compared. Choose those of "
                f"one task with {flag('--experiment')} or {flag('--name')}."
            )
        return _default_spec(session, runs)
    spec = resolve_metric(session, runs, metric, every=False, costs=costs)
    require_use(costs, [spec])
    for series in all_series if spec.scope == "positive" else ():
        # A series whose positive class changed has no one line to draw.
        if named := [run for run in series if run.run.positive is not None and spec.applies(run.capabilities)]:
            resolve_metric(session, named, spec.name)
    return spec


class _Reader:
    """What all the series need from the store, read once."""

    def __init__(
        self, session: Session, members: Members, metric: str | None, costs: Costs | None, detailed: bool
    ) -> None:
        self.session, self.is_default, self.detailed = session, metric is None and costs is None, detailed
        self.spec, self.runs = (
            _shown_spec(session, members, metric, costs),
            _scored([*itertools.chain(*members.values())]),
        )
        self.unreadable, self.deadlines = deliveries.unreadable_files(session), deliveries.deadlines(session)
        self.outages = deliveries.outages(session)
        # With nothing scored yet, it is the task that says what the metric will be.
        task = next((runs[-1].run.task for runs in members.values() if runs), IngestOptions().task)
        self.metric = self.spec.name if self.spec else metric or TASKS[task].default_metric
        self.values: dict[int, float | None] = {}
        self.bands: Mapping[int, Interval | None] = {}
        self.slices: defaultdict[int, dict[tuple[str, str], tuple[int, float | None]]] = defaultdict(dict)
        if self.spec is None:
            return
        source = metric_values.source_for(session, self.runs, [self.spec], sliced=detailed)
        found = metric_values.values(session, source, [self.spec], ACROSS_RUNS, self.runs)
        for (run_id, slice_id), (row, numbers) in found.items():
            if slice_id == WHOLE_RUN:
                self.values[run_id] = numbers[self.metric]
            else:
                self.slices[run_id][row.name, row.value] = (row.n, numbers[self.metric])
        if detailed:
            self.bands = intervals.bands(session, self.runs, self.spec, self.values)

    def _points(
        self,
        runs: Sequence[StoredRun],
        log: Log,
        corrections: Sequence[TruthChange],
        drifts: Mapping[int, Drift],
        estimates: Mapping[int, PerformanceEstimate],
    ) -> list[Point]:
        corrected = {change.run.id for change in corrections if change.run}
        scored, longest = _scored(runs), longest_pause([run.run for run in runs])
        changed = {run.id for earlier, run in itertools.pairwise(scored) if data_changes.differs(earlier, run)}
        return [
            Point(
                run.run,
                self.values.get(run.id),
                low=(band := self.bands.get(run.id) or (None, None))[0],
                high=band[1],
                passed=log.passed(run.id),
                after_gap=run.run.evaluated_at - earlier.run.evaluated_at > longest,
                new_test_set=run.id in changed,
                accepted=run.id in log.accepted,
                new_truth=run.id in corrected,
                verdict=log.outcomes[run.id].verdict if run.id in log.outcomes else None,
                # A model that answers quite otherwise is not right as often as it was.
                estimate=None if run.id in drifts and drifts[run.id].gross else estimates.get(run.id),
                drift=drifts.get(run.id),
            )
            for earlier, run in itertools.pairwise([*runs[:1], *runs])
        ]

    def _slice_tracks(self, runs: Sequence[StoredRun]) -> tuple[Track, ...]:
        latest = next((self.slices[run.id] for run in reversed(runs) if run.id in self.slices), {})
        largest = sorted(latest, key=lambda key: -latest[key][0])[:MOST_TRACKS]
        return tuple(
            Track(
                f"{by} = {value or '(empty)'}",
                tuple(self.slices.get(run.id, {}).get((by, value), (0, None))[1] for run in runs),
            )
            for by, value in sorted(largest, key=lambda key: (key[0], sort_key(key[1])))
        )

    def series(self, key: SeriesKey, runs: Sequence[StoredRun], log: Log) -> Series:
        session, scored = self.session, _scored(runs)
        classes, corrections = read_classes(session, scored), find_corrections(session, runs)
        profiles = drift.watched_profiles(session, runs)
        drifts, estimates = drift.find(runs, profiles, log), {}
        if self.detailed and self.spec:
            estimates = estimates_of(session, runs, profiles, self.spec, self.values)
        places = [place for place, run in enumerate(scored) if log.is_typical(run.run)]
        typical, their_classes = [scored[place] for place in places], classes.of_runs(places)

        def evidence(spec: MetricSpec | None, values: Mapping[int, float | None]) -> tuple[Evidence, bool]:
            changed, is_fresh, found = dict[int, DataChange](), False, shifts.Shifts([])
            if spec:
                changed, is_fresh = data_changes.find_changes(session, typical, spec, their_classes)
                found = shifts.find(typical, [values[run.id] for run in typical], spec, changed, their_classes, log)
            return Evidence(
                metric=spec.name if spec else self.metric,
                higher_is_better=spec.metric.higher_is_better if spec else True,
                runs=[run.run for run in runs],
                values=values,
                log=log,
                shifts=found,
                data_changes={change.run.id: change for change in changed.values()},
                drifts=drifts,
                unreadable=self.unreadable.get(key, ()),
                outages=self.outages.get(key, ()),
                deadlines=self.deadlines.get(key, Deadlines()),
                now=now(),
            ), is_fresh

        shown, is_fresh = evidence(self.spec, self.values)
        judged = shown
        # A series is judged on its own default metric, whichever others are listed beside it.
        if self.is_default and scored and (own := _default_spec(session, scored)).name != self.metric:
            found = metric_values.whole_runs(session, scored, [own], ACROSS_RUNS)
            judged, _ = evidence(own, {run.id: found[run.id][own.name] for run in scored})
        place = {run.id: index for index, run in enumerate(scored)}
        recall, mix = (
            tuple(
                Track(it.name, tuple(it.values[place[r.id]] if r.id in place else None for r in runs)) for it in tracks
            )
            for tracks in class_tracks(classes, shown.shifts.changes)
        )
        curves = Rows[LearningCurve]()
        if self.detailed and self.spec and (stepped := [run for run in runs if run.run.step is not None]):
            names = names_of(stepped := stepped[-_MOST_CURVES:])
            curves = learning_curves(session, {names[run.id]: run for run in stepped}, self.spec, ACROSS_RUNS)
        return Series(
            learning_curves=curves,
            best_step=curves[-1].best_step if curves else None,
            name=key[1],
            experiment=key[0],
            status=status_of(judged),
            points=Rows(self._points(runs, log, corrections, drifts, estimates)),
            changes=Rows(shown.shifts.changes),
            checks=Rows(log.checks),
            acceptances=Rows(log.acceptances),
            test_set_changes=Rows(shown.data_changes.values()),
            truth_changes=Rows(corrections),
            unreadable=Rows(shown.unreadable),
            outages=Rows(outages_of(shown)),
            verdicts={
                run_id: outcome.unmet or [rule for entry in outcome.checks for rule in entry.rules]
                for run_id, outcome in log.outcomes.items()
            },
            fresh_examples=is_fresh,
            class_count=classes.count,
            recall=recall,
            mix=mix,
            slices=self._slice_tracks(runs),
        )


def read_history(
    session: Session, members: Members, metric: str | None, costs: Costs | None = None, *, detailed: bool = True
) -> History:
    """A status needs no bands or slices, which only a `detailed` history has."""
    reader, keys = _Reader(session, members, metric, costs, detailed), sorted(members)
    logs = read_logs(session, [members[key] for key in keys])
    series = Rows(reader.series(key, members[key], log) for key, log in zip(keys, logs, strict=True))
    spec, runs = reader.spec, reader.runs
    if spec is None or not detailed:
        return History(reader.metric, series, (), spec is None or spec.metric.higher_is_better)
    notes = averaging_notes(session, runs, spec, ACROSS_RUNS, catalog.display_names(run.run for run in runs))
    notes += [CHOSEN_ON_THE_SAME_DATA] * any(it.learning_curves for it in series)
    return History(spec.name, series, tuple(notes), spec.metric.higher_is_better)


def _window(series: Series, since: datetime) -> Series:
    first = bisect.bisect_left(series.points, since, key=lambda point: point.run.evaluated_at)
    shown = {point.run.id for point in series.points[first:]}
    recall, mix, slices = (
        tuple(Track(track.name, track.values[first:]) for track in tracks)
        for tracks in (series.recall, series.mix, series.slices)
    )
    return replace(
        series,
        points=Rows(series.points[first:]),
        changes=Rows(change for change in series.changes if change.run.id in shown),
        checks=Rows(entry for entry in series.checks if entry.run_id in shown),
        acceptances=Rows(found for found in series.acceptances if found.run_id in shown),
        test_set_changes=Rows(change for change in series.test_set_changes if change.run.id in shown),
        truth_changes=Rows(it for it in series.truth_changes if it.run is None or it.run.id in shown),
        outages=Rows(it for it in series.outages if it.back is None or it.back.id in shown),
        recall=recall,
        mix=mix,
        slices=slices,
    )


def _with_checkpoints(session: Session, history: History, members: Members) -> History:
    """A series of one training run has no history but its steps. Those rise and fall, and no alarm is about them."""

    def by_step(series: Series) -> Series:
        (*earlier, last), (point, *_) = members[series.experiment, series.name], series.points
        if earlier:
            return series
        quiet = replace(
            point, passed=None, verdict=None, accepted=False, estimate=None, drift=None, low=None, high=None
        )
        steps = zip(checkpoints_of(session, last), series.learning_curves[0].checkpoints, strict=True)
        points = Rows(point if run.id == last.id else replace(quiet, run=run.run, value=it.value) for run, it in steps)
        return replace(series, points=points, recall=(), mix=(), slices=())

    return replace(history, series=Rows(by_step(it) if it.learning_curves else it for it in history.series))


def history_of(session: Session, options: HistoryOptions) -> History:
    """`since` chooses what is shown. The status and the shifts always come from the whole series."""
    experiment, names, since = options.experiment, options.name, options.since
    members: dict[SeriesKey, list[StoredRun]] = {
        key: []
        for key in deliveries.unreadable_files(session)
        if experiment in (None, key[0]) and (not names or key[1] in names)
    }
    members |= by_series(catalog.select_runs(session, experiment, names))
    if experiment is not None and not members and not catalog.select_runs(session, experiment):
        raise catalog.unknown(session, "experiment", experiment)
    for name in sorted(set(names) - {name for _, name in members}):
        raise catalog.unknown(session, "name", name, experiment)
    if not members:
        raise EvalstoreError("The store has no runs.")
    costs = read_costs(session, options.costs)
    if since is None:
        return _with_checkpoints(session, read_history(session, members, options.metric, costs), members)

    recent = {key: runs for key, runs in members.items() if not runs or runs[-1].run.evaluated_at >= since}
    if not recent:
        raise EvalstoreError(f"There are no runs since {since:%Y-%m-%d %H:%M} UTC.")
    history, notes = read_history(session, recent, options.metric, costs), []
    # A series that has stopped must not drop out of sight for that very reason.
    watched = deliveries.unreadable_files(session).keys() | deliveries.deadlines(session).keys()
    for key in sorted(watched & members.keys() - recent.keys()):
        status = read_history(session, {key: members[key]}, None, detailed=False).series[0].status
        if status.health == "failing" and not status.retired:
            text = f"{quoted(key[1])} has no run in this window, and is failing. {status.summary}"
            notes.append(Note("failing_outside_window", text))
    history = replace(history, series=Rows(_window(it, since) for it in history.series))
    return replace(_with_checkpoints(session, history, members), notes=(*history.notes, *notes))
