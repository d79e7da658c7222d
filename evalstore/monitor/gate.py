"""The regression gate. A run passes, fails, or has too little to tell."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evalstore.compare import contrast
from evalstore.compare.contrast import Contrast
from evalstore.compare.members import hidden_runs
from evalstore.compare.notes import averaging_notes, pairing_notes
from evalstore.compare.pairing import for_monitoring
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.interface.results import Rows
from evalstore.interface.shared import RESAMPLES
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.monitor import baselines
from evalstore.monitor.data_changes import differs
from evalstore.monitor.limits import Limits, unless_early
from evalstore.monitor.log import Log, read_log, write_check
from evalstore.monitor.omissions import omission
from evalstore.monitor.options import GateRules
from evalstore.monitor.regression import is_mended, judge
from evalstore.monitor.results import Acceptance, Check, Rule, verdict_of
from evalstore.monitor.volume import SLIVER, VOLUME_RULE, Volume
from evalstore.scoring.caveats import of_truth
from evalstore.scoring.costs import read_costs, require_use
from evalstore.scoring.datasets import resolve_metric, same_task
from evalstore.text.notes import Note
from evalstore.text.wording import day, plural

_COMPARABLE, _RECOVERED = "enough to compare", "the earlier drop is over"
_ABOUT_SIZE = (VOLUME_RULE, _COMPARABLE, _RECOVERED)


def record(database: Database, session: Session, result: Check, rules: GateRules) -> Check:
    if not result.run.examples:
        return result
    if not database.is_writable():
        unrecorded = Note("not_recorded", f"{database.path} is read-only, so this outcome was not recorded.")
        return replace(result, notes=(*result.notes, unrecorded))
    with database.writing(session):
        write_check(session, result, rules)
    return result


@dataclass(frozen=True)
class _Pardon:
    acceptance: Acceptance
    covers_drops: bool

    def applied(self, rule: Rule) -> Rule:
        if rule.passed or rule.kind == "limit" or (rule.kind == "baseline" and not self.covers_drops):
            return rule
        why = f"This was accepted on {day(self.acceptance.accepted_at)}: {self.acceptance.note}"
        return Rule(rule.rule, True, f"{rule.reason} {why}", "accepted")


def _pardon(run: StoredRun, baseline: StoredRun | None, log: Log, lenient: bool) -> _Pardon | None:
    """An acceptance covers the run's own past and what it had been checked against, but no new rival.

    Accepting that a run is small doesn't accept a drop that its labels show later.
    """
    found = log.accepted.get(run.id)
    if found is None or not (found.explicit or lenient):
        return None
    seen = [entry for entry in log.by_run[run.id] if entry.checked_at <= found.accepted_at]
    is_own = baseline is None or (baseline.run.experiment, baseline.run.name) == (run.run.experiment, run.run.name)
    if not (lenient or is_own or (baseline and baseline.id in {entry.baseline_id for entry in seen})):
        return None
    unmet = {rule.kind for entry in seen for rule in entry.rules if not rule.passed}
    return _Pardon(found, "baseline" in unmet or not unmet & {"incomplete", "undecided"})


def _against_baseline(
    session: Session, found: Contrast, spec: MetricSpec, rules: GateRules, volume: Volume, failures: Sequence[Rule]
) -> list[Rule]:
    """`failures` are those that the series has yet to recover from."""
    findings = found.test(session, RESAMPLES, 0)
    results = [unless_early(rule, volume) for rule in judge(found, findings, spec, rules)]
    drops = [rule for rule in failures if rule.kind == "baseline"]
    is_thin_pass = volume.is_short and not volume.is_sliver and verdict_of(results) == "pass"
    if drops and is_thin_pass and not is_mended(findings, spec, drops):
        needed = max(volume.labels_short, 1)
        reason = (
            f"An earlier run failed, and {plural(volume.run.examples, 'label')} can't show that the drop is over. "
            f"{plural(needed, 'more label')} would settle it."
        )
        results.insert(0, Rule(_RECOVERED, False, reason, "undecided", None, needed))
    return results


def _concluded(run: StoredRun, baseline: StoredRun | None, rules: Sequence[Rule], notes: Sequence[Note]) -> Check:
    rules = _without_empty_passes(rules)
    if run.run.pending:
        notes = [*notes, *(note for note in of_truth(run.run, run.run.name) if note.code == "pending")]
    if run.run.judge:
        notes = [*notes, Note("model_labelled", f"The truth is {run.run.labelled_by}.")]
    verdict = verdict_of(rules)
    return Check(
        verdict == "pass",
        verdict != "undecided",
        Rows(rules),
        run.run,
        baseline.run if baseline else None,
        tuple(dict.fromkeys(notes)),
    )


def _without_empty_passes(rules: Sequence[Rule]) -> list[Rule]:
    """Where there is too little to go by, a test that found nothing must not read as one that passed."""
    is_short = any(rule.kind == "incomplete" or rule.rule in _ABOUT_SIZE for rule in rules if not rule.passed)
    return [rule for rule in rules if not (is_short and rule.passed and rule.kind == "baseline")]


def _mismatch(session: Session, baseline: StoredRun, volume: Volume, log: Log) -> Rule | None:
    """A named baseline may itself have too little, and a series' first run has only its baseline to be held beside."""
    theirs = log if baseline.id in log.volumes else read_log(session, catalog.series_of(session, baseline.run))
    before, now = baseline.run.examples, volume.run.examples
    if theirs.volumes[baseline.id].is_few and before < now:
        reason = f"{baseline} has only {plural(before, 'label')}, so a drop could go unseen. Name another baseline."
        return Rule(_COMPARABLE, False, reason, "undecided")
    if not volume.usual_labels and volume.run.id not in log.accepted and now < SLIVER * before:
        needed = math.ceil(SLIVER * before) - now
        reason = f"The run has {plural(now, 'label')} and {baseline} has {before:,}, so a drop could go unseen."
        return Rule(
            _COMPARABLE, False, f"{reason} {plural(needed, 'more label')} would settle it.", "undecided", None, needed
        )
    return None


def _is_rolling(baseline: StoredRun, earlier: Sequence[StoredRun], log: Log) -> bool:
    """Whether the series' last runs up to the baseline each had other examples than the one before."""
    typical = [run for run in _before(baseline, earlier) if log.is_typical(run.run)]
    steps = list(itertools.pairwise([*typical[-2:], baseline]))
    return bool(steps) and all(differs(*step) for step in steps)


def _before(run: StoredRun, series: Sequence[StoredRun]) -> list[StoredRun]:
    place = (run.run.evaluated_at, run.id)
    return [other for other in series if other.run.examples and (other.run.evaluated_at, other.id) < place]


def with_baseline(
    session: Session, run: StoredRun, rules: GateRules, *, lenient: bool = False
) -> list[tuple[StoredRun, StoredRun]]:
    """The baseline and the run that a check would test, if it has a baseline."""
    series = catalog.series_of(session, run.run)
    baseline, _ = baselines.choose(
        session, run, _before(run, series), read_log(session, series), rules, lenient=lenient
    )
    return [(baseline, run)] if baseline else []


def check_run(session: Session, run: StoredRun, rules: GateRules, *, lenient: bool = False) -> Check:
    """A batch is `lenient`: it passes over a baseline that can't be found."""
    series = catalog.series_of(session, run.run)
    log = read_log(session, series)
    volume, earlier = log.volumes.get(run.id, Volume(run.run)), _before(run, series)
    if not run.run.examples:
        waiting = Rule("truth", False, f"{run} has no truth yet, so it can't pass. Nothing was recorded.", "skipped")
        return _concluded(run, None, [*filter(None, [volume.rule()]), waiting], ())
    if volume.awaits_people or (run.run.needs_labels and not run.run.estimated):
        return _concluded(run, None, [*filter(None, [volume.rule()])], ())
    baseline, notes = baselines.choose(session, run, earlier, log, rules, lenient=lenient)
    if baseline and bool(baseline.run.judge) != bool(run.run.judge):
        judged, other = (run, baseline) if run.run.judge else (baseline, run)
        reason = f"{judged} is model-labelled and people labelled {other}, so a gap may come from the labels alone."
        return _concluded(run, baseline, [Rule(_COMPARABLE, False, reason, "undecided")], notes)
    runs = [baseline, run] if baseline else [run]
    same_task(runs)
    notes += [] if lenient else hidden_runs(session, runs)
    costs, names = read_costs(session, rules.costs), catalog.display_names(other.run for other in runs)
    main, failures = (
        resolve_metric(session, runs, rules.metric, costs=costs),
        log.open_failures([it.run for it in earlier]),
    )
    of_size, results, against = volume.rule(), [], None
    if baseline:
        both = (baseline, run)
        reader = contrast.Reader(session, runs, main, ACROSS_RUNS, ["recall", "precision"])
        datasets = (reader.datasets[baseline.id], reader.datasets[run.id])
        pairing = for_monitoring(session, both, datasets, [main], is_rolling=_is_rolling(baseline, earlier, log))
        found, against = reader.contrast(both, pairing), (both, pairing)
        results = _against_baseline(session, found, main, rules, volume, failures)
        notes += pairing_notes([found], names)
        if not volume.is_sliver:
            of_size = (
                omission(session, both, datasets, rules.alpha) or of_size or _mismatch(session, baseline, volume, log)
            )
    limits, specs = Limits(session, run, series, volume, failures, rules, costs).check(against)
    specs = [main, *specs] if baseline else specs
    require_use(costs, specs)
    for spec in {spec.name: spec for spec in specs}.values():
        notes += averaging_notes(session, runs, spec, ACROSS_RUNS, names)
    # The run's own metric may be unknown where those that the rules ask for are not.
    is_answered = run.run.needs_labels and replace(volume, run=replace(run.run, needs_labels=None)).rule() is None
    if is_answered and of_size and of_size.kind == "undecided" and verdict_of([*results, *limits]) != "undecided":
        of_size = None
    results = [*results, *filter(None, [of_size]), *limits] or [Rule("baseline", True, " ".join(notes), "skipped")]
    if pardon := _pardon(run, baseline, log, lenient):
        results = [pardon.applied(rule) for rule in results]
    return _concluded(run, baseline, results, notes)
