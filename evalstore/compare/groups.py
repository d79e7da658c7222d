"""Groups of seeds or folds: their means, and the tests between them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalstore.compare import members as membership
from evalstore.compare.members import Members, tag_of
from evalstore.compare.ranking import rank_key
from evalstore.compare.significance import Tested, concluded, corrected, difference, untested
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec, all_specs
from evalstore.options.compare import Grouping
from evalstore.results.base import Record, Rows
from evalstore.results.compare import Group, Member
from evalstore.sampling.bootstrap import on_common_blocks
from evalstore.sampling.cells import Population, Sample
from evalstore.sampling.scorers import scorers_for
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import dataset_of
from evalstore.scoring.evaluation import headline
from evalstore.scoring.intervals import cluster_notes
from evalstore.stats import inference, training
from evalstore.stats.arrays import Floats
from evalstore.stats.inference import Interval
from evalstore.stats.training import Uncertainty
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import listing, quoted, quoted_listing

# Only a variance is needed of the test set, and these give its root to about 4%.
BLOCKS, RESAMPLES = 1000, 500
# The mean of more runs varies a little less over test sets, so stopping here errs on the safe side.
_MOST_RESAMPLED = 10

Numbers = Mapping[str, float | None]


@dataclass(frozen=True)
class GroupValues:
    """One group's values: one for each run, or for each fold the mean of its runs."""

    values: Sequence[float]
    folds: Sequence[str] | None = None
    # For seeds, the mean over them on each of the test sets that a bootstrap draws for all groups alike.
    resampled: Floats | None = None
    units: float = math.inf

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None


def _variance(draws: Floats) -> float:
    defined = draws[~np.isnan(draws)]
    return float(defined.var(ddof=1)) if len(defined) > 1 else math.nan


def _half_width(spec: MetricSpec, found: Uncertainty, units: float) -> float:
    """Runs that all agree still leave what so many examples could have missed."""
    return max(inference.student(found.freedom) * math.sqrt(found.variance), spec.metric.span * inference.unseen(units))


def interval_of(spec: MetricSpec, scores: GroupValues, folds: int) -> Interval | None:
    if len(scores.values) < 2 or scores.mean is None:
        return None
    if scores.resampled is None:
        found = training.over_folds(scores.values, folds)
    else:
        found = training.over_seeds([scores.values], _variance(scores.resampled), scores.units)
    if not math.isfinite(found.variance):
        return None
    half = _half_width(spec, found, scores.units)
    return max(scores.mean - half, spec.metric.low), min(scores.mean + half, spec.metric.high)


def between(spec: MetricSpec, before: GroupValues, after: GroupValues, folds: int) -> Tested:
    """The second group's mean minus the first's. Folds are compared on those that both groups have."""
    if before.folds is not None and after.folds is not None:
        first, second = (dict(zip(it.folds or (), it.values, strict=True)) for it in (before, after))
        if len(common := [fold for fold in first if fold in second]) < 2:
            return untested((before.mean, after.mean))
        before, after = (replace(it, values=[own[f] for f in common]) for it, own in ((before, first), (after, second)))
    values, units = (before.mean, after.mean), min(before.units, after.units)
    if min(len(before.values), len(after.values)) < 2 or values[0] is None or values[1] is None:
        return untested(values)
    if before.resampled is None or after.resampled is None:
        gaps = [b - a for a, b in zip(before.values, after.values, strict=True)]
        test, found, least = "corrected resampled t", training.over_folds(gaps, folds), inference.all_one_way(len(gaps))
    else:
        test_set = _variance(after.resampled - before.resampled)
        found = training.over_seeds([before.values, after.values], test_set, units)
        test, least = "Welch over seeds", inference.all_one_way(units)
    if not math.isfinite(found.variance):
        return untested(values)
    delta, error = values[1] - values[0], math.sqrt(found.variance)
    # Gaps that are all the same have no spread to measure them by, and only their signs are left.
    p_value = inference.student_p(delta / error, found.freedom) if error > 1e-12 else least
    if before.resampled is not None:
        # Seeds that agree are one run, and a gap of so many examples' worth needs that many to have changed.
        p_value = max(p_value, inference.all_one_way(_fewest_changed(delta, found.variance - found.training)))
    half = _half_width(spec, found, units)
    tested = concluded(spec.metric, values, (delta - half, delta + half), p_value, test, error)
    return replace(tested, training=math.sqrt(found.training), freedom=found.freedom)


def _fewest_changed(delta: float, test_set: float) -> float:
    """The number of equal changes, all one way, that would give this gap and this variance over test sets."""
    return delta**2 / test_set if test_set > 0 else math.inf


@dataclass(frozen=True)
class PreparedGroups:
    """Groups whose cells have been read, and that need the store no longer."""

    spec: MetricSpec
    options: Grouping
    members: Members
    numbers: Mapping[int, Numbers]
    # By run id, for seeds.
    samples: Mapping[int, Sample]
    notes: Sequence[Note]

    @property
    def folds(self) -> int:
        return len({self.fold_of(run) for runs in self.members.values() for run in runs} - {None})

    def fold_of(self, run: StoredRun) -> str | None:
        return None if self.options.fold is None else tag_of(run, self.options.fold)

    def _column(self, runs: Sequence[StoredRun], name: str) -> dict[str, float]:
        """By fold, or by run id. Empty where a run has no value, since a mean over the rest would flatter them."""
        found: defaultdict[str, list[float]] = defaultdict(list)
        for run in runs:
            if (value := self.numbers[run.id].get(name)) is None:
                return {}
            found[self.fold_of(run) or str(run.id)].append(value)
        return {key: statistics.fmean(values) for key, values in found.items()}

    def scores(self, session: Session, resamples: int, seed: int) -> dict[str | None, GroupValues]:
        resampled, found = on_common_blocks(session, self.samples, BLOCKS, min(resamples, RESAMPLES), seed), {}
        for value, runs in self.members.items():
            column = self._column(runs, self.spec.name)
            values = list(column.values())
            if self.options.fold is not None:
                examples = sum({self.fold_of(run): run.run.examples for run in runs}.values())
                found[value] = GroupValues(values, list(column), units=examples)
            elif drawn := [run.id for run in runs if run.id in resampled]:
                units = min(self.samples[run_id].effective_units for run_id in drawn)
                found[value] = GroupValues(
                    values, None, np.mean([resampled[run_id] for run_id in drawn], axis=0), units
                )
            else:
                found[value] = GroupValues(values)
        return found

    def groups(self, scores: Mapping[str | None, GroupValues]) -> list[Group]:
        """In the order of the members."""
        found = []
        for value, runs in self.members.items():
            metrics = dict.fromkeys(name for run in runs for name in self.numbers[run.id])
            columns = {name: list(self._column(runs, name).values()) for name in metrics}
            low, high = interval_of(self.spec, scores[value], self.folds) or (None, None)
            names = display_names(run.run for run in runs)
            members = (
                Member(run.id, names[run.id], self.fold_of(run), self.numbers[run.id].get(self.spec.name))
                for run in runs
            )
            means = Record((name, statistics.fmean(it) if it else None) for name, it in columns.items())
            spread = Record((name, statistics.stdev(it) if len(it) > 1 else None) for name, it in columns.items())
            by, mean = ",".join(self.options.group_by), scores[value].mean
            found.append(Group(by, value, len(runs), means, spread, self.spec.name, mean, low, high, Rows(members)))
        return found

    def finish(self, session: Session, resamples: int, seed: int) -> Rows[Group]:
        """Best first, each tested against the leader."""
        scores = self.scores(session, resamples, seed)
        leader, *others = sorted(self.groups(scores), key=lambda it: (rank_key(self.spec, it.mean), sort_key(it.name)))
        tests = [between(self.spec, scores[leader.value], scores[it.value], self.folds) for it in others]
        # The leader was picked for being ahead, so the correction is over every pair that could have been tested.
        testable = sum(len(it.values) > 1 for it in scores.values())
        tests = corrected(tests, self.spec.metric, math.comb(testable, 2))
        behind = (replace(it, against_leader=difference(test)) for it, test in zip(others, tests, strict=True))
        return Rows([leader, *behind], self.notes)


def _shown(value: str | None) -> str:
    return quoted("(none)" if value is None else value)


def _seed_notes(members: Members) -> list[Note]:
    notes, runs = [], [run for group in members.values() for run in group]
    if lone := [_shown(value) for value, group in members.items() if len(group) == 1]:
        notes.append(
            Note(
                "group_of_one",
                f"{listing(lone)} {'has' if len(lone) == 1 else 'each have'} only one run, which can't show how much "
                "training varies, so there is no interval and no test. Add seeds, or compare single runs without "
                "--group-by.",
            )
        )
    if len({run.run.test_set for run in runs}) > 1:
        tags = (tag for run in runs for tag in run.run.tags if "fold" in tag.lower())
        advice = f"If they are folds of a cross-validation, add --fold {next(tags, 'TAG')}."
        notes.append(
            Note(
                "different_test_sets",
                f"These runs were not all scored on the same test set, so a gap may come from the data. {advice}",
            )
        )
    return notes


def _fold_notes(members: Members, tag: str) -> list[Note]:
    folds = {value: {str(tag_of(run, tag)) for run in runs} for value, runs in members.items()}
    every, notes = set[str]().union(*folds.values()), []
    lacking = [
        f"{_shown(value)} lacks {quoted_listing(sorted(every - own, key=sort_key))}"
        for value, own in folds.items()
        if own != every
    ]
    if lacking:
        notes.append(
            Note(
                "different_folds",
                f"The groups have different folds: {listing(lacking, 3)}. Two groups are tested on the folds that both "
                "have, and not at all with fewer than two. Each group's own mean is over all of its folds.",
            )
        )
    elif len(every) == 1:
        notes.append(Note("group_of_one", "There is only one fold, so there is no interval and no test."))
    test_sets: defaultdict[str, set[str]] = defaultdict(set)
    for run in (run for runs in members.values() for run in runs):
        test_sets[str(tag_of(run, tag))].add(run.run.test_set)
    if len(test_sets) > 1 and len(set[str]().union(*test_sets.values())) == 1:
        text = (
            "Every fold seems to have the same test set, as stratified folds without ids also can. If these are models "
            "that were tested on one held-out set, leave out --fold: they are then taken as seeds, and that set's own "
            "luck is allowed for."
        )
        notes.append(Note("folds_share_a_test_set", text))
    if mixed := sorted((fold for fold, found in test_sets.items() if len(found) > 1), key=sort_key):
        notes.append(
            Note(
                "different_test_sets",
                f"The runs with {tag} = {quoted_listing(mixed)} were not all scored on the same examples and truth, "
                "so a gap may come from the split.",
            )
        )
    return notes


def gather(
    session: Session,
    runs: Sequence[StoredRun],
    options: Grouping,
    spec: MetricSpec,
    averaging: Averaging,
    numbers: Mapping[int, Numbers] | None = None,
) -> PreparedGroups:
    """`numbers` are each run's metrics to average. By default they are `spec` and the task's headline."""
    membership.grouped(runs, options)
    runs, notes = membership.distinct(session, runs, options)
    if options.fold and (unfolded := [run for run in runs if not tag_of(run, options.fold)]):
        names = listing((run.run.name for run in unfolded), 3)
        notes.append(Note("no_fold", f"Left out the runs that have no tag {quoted(options.fold)}: {names}."))
        runs = [run for run in runs if tag_of(run, options.fold)]
    members = membership.grouped(runs, options)
    notes += _fold_notes(members, options.fold) if options.fold else _seed_notes(members)
    if numbers is None:
        known = {it.name: it for it in all_specs(measures=runs[-1].schema.measures)}
        specs = {spec.name: spec} | {name: known[name] for name in headline(runs[-1]) if name != spec.name}
        numbers = metric_values.whole_runs(session, runs, list(specs.values()), averaging)
    samples = {}
    for group in members.values():
        if options.fold or len(group) < 2 or any(numbers[run.id].get(spec.name) is None for run in group):
            continue
        # Runs that are only counts have no examples to draw in common, so one stands for them all.
        dealt = all(run.schema.has_rows and not run.schema.counted for run in group)
        for run in group[-_MOST_RESAMPLED if dealt else -1 :]:
            (scorer,) = scorers_for([spec], run.capabilities, averaging)
            population = Population(session, scorer, [dataset_of(session, run)], blocks=BLOCKS, dealt=dealt)
            samples[run.id] = population.sample()
            population.close()
    notes += cluster_notes(list(samples.values()))
    if undefined := [_shown(v) for v, it in members.items() if any(numbers[r.id].get(spec.name) is None for r in it)]:
        text = f"{spec.name} is undefined in some runs of {listing(undefined)}, which leaves no mean to rank or test."
        notes.append(Note("undefined_in_group", text))
    return PreparedGroups(spec, options, members, numbers, samples, notes)
