"""The gate's plain limits: `--min`, `--max` and `--max-drop`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.compare.pairing import Pairing, Runs
from evalstore.compare.shared import shared_values
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import f
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import Costs, MetricSpec
from evalstore.monitor.options import GateRules
from evalstore.monitor.results import Rule
from evalstore.monitor.slice_limits import SLACK, SliceLimits
from evalstore.monitor.volume import Volume
from evalstore.scoring import intervals
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import UnknownClassError, resolve_metric, slice_names
from evalstore.stats.inference import Interval, Z, normal_quantile
from evalstore.tasks import TASKS
from evalstore.text.wording import number, plural, quoted, signed


def _undecided(rule: str, why: str, labels: int) -> Rule:
    return Rule(rule, False, f"{why} About {plural(labels, 'more label')} would settle it.", "undecided", None, labels)


@dataclass(frozen=True)
class Limits:
    """One run's limits. `failures` are those that its series has yet to recover from."""

    session: Session
    run: StoredRun
    series: Sequence[StoredRun]
    volume: Volume
    failures: Sequence[Rule]
    rules: GateRules
    costs: Costs | None

    def check(self, against: tuple[Runs, Pairing] | None) -> tuple[list[Rule], list[MetricSpec]]:
        results, specs, columns = [], [], slice_names(self.run, self.rules.by)
        for flag, name, bound in self.rules.limits:
            runs = list(against[0]) if against and flag == "max-drop" else [self.run]
            words = {"min": ">=", "max": "<=", "max-drop": "worsens by at most"}[flag] + f" {bound:g}"
            try:
                # A class that has vanished from the series is undefined, and fails. One that it never had is a slip.
                spec = resolve_metric(self.session, runs, name, classes_of=[*self.series, *runs], costs=self.costs)
            except UnknownClassError as error:
                if not self._may_come(error.label):
                    raise
                why = f"No label so far is {quoted(error.label)}."
                results.append(_undecided(f"{name} {words}", why, self._labels_to_come))
                continue
            specs.append(spec)
            rule, slices = f"{spec.name} {words}", SliceLimits(self.session, self.run, self.volume, spec, columns)
            if flag != "max-drop":
                sign = 1 if flag == "min" else -1
                results += [self._plain(rule, spec, bound, sign), *slices.plain(rule, bound, sign)]
            elif against:
                in_slices = (unless_early(it, self.volume) for it in slices.drops(rule, bound, *against))
                results += [self._drop(rule, spec, bound, *against), *in_slices]
        return results, specs

    @property
    def _is_early(self) -> bool:
        """Whether a good part of its labels is still to come."""
        run = self.run.run
        return bool(run.pending) and (self.volume.is_short or run.pending >= run.examples)

    @property
    def _labels_to_come(self) -> int:
        return min(self.volume.labels_short or self.run.run.examples, self.run.run.pending)

    def _may_come(self, label: str) -> bool:
        """Whether a class that no run has shown yet is likely to be real, and no slip in typing."""
        if not self._is_early:
            return False
        if not self.volume.usual_labels:
            return True
        answers = tables.predictions.c
        predicted = sa.select(answers.run_id).where(
            answers.run_id == self.run.id, f.contains(answers.prediction, label)
        )
        return self.session.first(predicted) is not None

    def _value(self, run: StoredRun, spec: MetricSpec) -> float | None:
        return metric_values.whole_runs(self.session, [run], [spec], ACROSS_RUNS)[run.id][spec.name]

    def _undefined(self, rule: Rule) -> Rule:
        why = "The labels so far leave it undefined."
        return _undecided(rule.rule, why, self._labels_to_come) if self._is_early or self.run.run.needs_labels else rule

    def _plain(self, rule: str, spec: MetricSpec, bound: float, sign: int) -> Rule:
        if (value := self._value(self.run, spec)) is None:
            if self.run.run.estimated and (
                bounds := intervals.of_run(self.session, self.run, spec, of_future=False)[1]
            ):
                return self._by_bounds(rule, spec, bound, sign, bounds)
            reason = f"{spec.name} is undefined, and an undefined value passes no limit."
            return self._undefined(Rule(rule, False, reason, "limit"))
        room, stated = sign * (value - bound), f"{spec.name} is {number(value)}"
        run, is_met = self.run.run, room >= -SLACK
        must_recover = is_met and self.volume.is_short and any(it.rule == rule for it in self.failures)
        # A series that always has this many labels is judged on them.
        if must_recover or (run.pending and not (is_met and self.volume.usual_labels)):
            # The less that is pending, the less it can move the run's value.
            share = 1.0 if must_recover or run.estimated else run.pending / (run.examples + run.pending)
            doubt = self._doubt(spec, upwards=(sign > 0) != is_met, of_future=must_recover) * math.sqrt(share)
            if doubt > abs(room) + SLACK:
                times = min((doubt / max(abs(room), SLACK)) ** 2 - 1, 1e6)
                most = self.volume.labels_short if must_recover else run.pending
                why = f"{stated} on {plural(run.examples, 'label')}, too few to tell which side of {bound:g} it is on."
                return _undecided(rule, why, max(min(math.ceil(run.examples * times), most), 1))
        if is_met:
            return Rule(rule, True, f"{stated}.", "limit")
        side = "under the minimum" if sign > 0 else "over the maximum"
        return Rule(rule, False, f"{stated}, which is {number(-room)} {side} of {bound:g}.", "limit")

    def _by_bounds(self, rule: str, spec: MetricSpec, bound: float, sign: int, bounds: Interval) -> Rule:
        """A metric that the labels can't tell may still be on one side of its limit, whatever the rest are."""
        stated, rooms = (
            f"{spec.name} is from {number(bounds[0])} to {number(bounds[1])}",
            [sign * (end - bound) for end in bounds],
        )
        if min(rooms) < 0 <= max(rooms):
            return Rule(rule, False, f"{stated}, for all that the labels can tell.", "undecided")
        return Rule(rule, min(rooms) >= 0, f"{stated}, whatever the unlabelled examples are.", "limit")

    def _doubt(self, spec: MetricSpec, *, upwards: bool, of_future: bool) -> float:
        """How far the true value may lie to one side of the measured one, at the gate's own rate of false alarms."""
        value, interval = intervals.of_run(self.session, self.run, spec, of_future=of_future)
        if value is None or interval is None:
            return math.inf
        # On a few labels, the interval of an average over classes is lopsided in a way that can't be trusted.
        ends = [abs(end - value) for end in interval]
        reach = ends[upwards] if self.run.run.estimated or TASKS[self.run.run.task].is_proportion(spec) else max(ends)
        return reach * normal_quantile(1 - self.rules.alpha) / Z

    def _drop(self, rule: str, spec: MetricSpec, bound: float, runs: Runs, pairing: Pairing) -> Rule:
        """A drop is the model's only on the examples that both runs have."""
        shared = shared_values(self.session, runs, pairing, [spec]).get(spec.name)
        before, value = shared or (self._value(runs[0], spec), self._value(runs[1], spec))
        if before is None or value is None:
            where = "" if value is None else f" in {runs[0]}"
            reason = f"{spec.name} is undefined{where}, and an undefined value passes no limit."
            return self._undefined(Rule(rule, False, reason))
        part = (
            f"On the shared {'classes' if pairing.left_out else 'examples'}, " if shared and not pairing.paired else ""
        )
        moved = (
            f"{part}{spec.name} went from {number(before)} in {runs[0]} to {number(value)} ({signed(value - before)})"
        )
        if not spec.is_worse(value - before) or abs(value - before) <= bound + SLACK:
            return Rule(rule, True, f"{moved}.")
        return unless_early(Rule(rule, False, f"{moved}, and may worsen by at most {bound:g}."), self.volume)


def unless_early(rule: Rule, volume: Volume) -> Rule:
    """A failure that no test has shown waits for the labels that the series usually has."""
    if rule.passed or rule.drop is not None or not (volume.run.pending and volume.is_short):
        return rule
    return _undecided(rule.rule, rule.reason, max(min(volume.labels_short, volume.run.pending), 1))
