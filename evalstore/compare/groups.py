"""Groups of seeds or folds: their means, and the tests between them."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from evalstore.compare import group_notes
from evalstore.compare import members as membership
from evalstore.compare.folds import parts_of, splits_of
from evalstore.compare.members import Members, tag_of
from evalstore.compare.options import Grouping
from evalstore.compare.pairing import on_shared_examples
from evalstore.compare.results import Group, Member
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.errors import EvalstoreError
from evalstore.estimates.rows import reweighted
from evalstore.interface.results import Record, Rows
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec, all_specs
from evalstore.metrics.registry import merit
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import whole_of
from evalstore.scoring.intervals import cluster_notes
from evalstore.scoring.parts import values_on
from evalstore.stats import sweeps
from evalstore.stats.bootstrap import on_common_blocks
from evalstore.stats.cells import Population, Sample
from evalstore.stats.scorers import scorers_for
from evalstore.stats.significance import GapResult, corrected, difference
from evalstore.stats.sweeps import GroupValues, between, interval_of
from evalstore.tasks.base import RunDataset
from evalstore.tasks.headline import headline
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import listing, quoted

# Only a variance is needed of the test set, and these give its root to about 4%.
BLOCKS, RESAMPLES = 1000, 500
# The mean of more runs varies a little less over test sets, so stopping here errs on the safe side.
_MOST_RESAMPLED = 10

Numbers = Mapping[str, float | None]
# Two groups by their values, the baseline first.
GroupPair = tuple[str | None, str | None]
Scores = Mapping[str | None, GroupValues]


class RankedGroups(NamedTuple):
    """The groups, best first, and the tests between them, which are corrected together."""

    groups: Rows[Group]
    tests: Mapping[GroupPair, GapResult]


@dataclass(frozen=True)
class GroupedRuns:
    """Runs in their groups, with each one's values and cells."""

    spec: MetricSpec
    options: Grouping
    members: Members
    numbers: Mapping[int, Numbers]
    # By run id: for folds, the split that each run was tested on, and for seeds, its cells.
    splits: Mapping[int, Hashable]
    samples: Mapping[int, Sample] = field(default_factory=dict)
    # The size of the cross-validated data, in test sets.
    folds: float = 0
    # Pairs of groups whose test sets differ, cut down to the examples that they share.
    shared: Mapping[GroupPair, "GroupedRuns"] = field(default_factory=dict)
    # By run id, the number of examples that are left, where a run was cut down.
    examples: Mapping[int, int] = field(default_factory=dict)
    notes: Sequence[Note] = ()
    # Whether a group of one run is tested, as if it varied like the others.
    tests_lone_runs: bool = False

    def fold_of(self, run: StoredRun) -> str | None:
        return None if self.options.fold is None else tag_of(run, self.options.fold)

    def size(self, value: str | None) -> int:
        """The examples that a group was tested on, over all its folds."""
        return sum(
            {self.fold_of(run): self.examples.get(run.id, run.run.examples) for run in self.members[value]}.values()
        )

    def by_split(self, pair: GroupPair) -> list[list[StoredRun]]:
        """The runs of both groups that are set against each other: all seeds, or those of each split that both have."""
        sides: list[defaultdict[Hashable, list[StoredRun]]] = [defaultdict(list), defaultdict(list)]
        for side, value in zip(sides, pair, strict=True):
            for run in self.members[value]:
                side[self.splits.get(run.id)].append(run)
        return [runs + sides[1][split] for split, runs in sides[0].items() if split in sides[1]]

    def _column(self, runs: Sequence[StoredRun], name: str) -> dict[Hashable, float]:
        """By split, or by run id. Empty where a run has no value, since a mean over the rest would flatter them."""
        found: defaultdict[Hashable, list[float]] = defaultdict(list)
        for run in runs:
            if (value := self.numbers[run.id].get(name)) is None:
                return {}
            found[self.splits.get(run.id, run.id)].append(value)
        return {key: statistics.fmean(values) for key, values in found.items()}

    def leader_pairs(self, among_best: int = 0) -> list[GroupPair]:
        """The group with the best mean and each other, from the best down. Then every other pair of the best few."""

        def rank(value: str | None) -> tuple[object, ...]:
            mean = GroupValues(list(self._column(self.members[value], self.spec.name).values())).mean
            return -merit(self.spec.metric, mean), sort_key(value or "")

        leader, *others = sorted(self.members, key=rank)
        return [(leader, other) for other in others] + list(itertools.combinations(others[: max(among_best - 1, 0)], 2))

    def scores(self, session: Session, resamples: int, seed: int) -> dict[str | None, GroupValues]:
        resampled, found = on_common_blocks(session, self.samples, BLOCKS, min(resamples, RESAMPLES), seed), {}
        for value, runs in self.members.items():
            column = self._column(runs, self.spec.name)
            values = list(column.values())
            if self.options.fold is not None:
                found[value] = GroupValues(values, list(column), units=self.size(value))
            elif drawn := [run.id for run in runs if run.id in resampled]:
                units = min(self.samples[run_id].effective_units for run_id in drawn)
                found[value] = sweeps.of_seeds(values, np.array([resampled[run_id] for run_id in drawn]), units)
            else:
                found[value] = GroupValues(values)
        return found

    def groups(self, scores: Scores) -> list[Group]:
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

    def _tests(
        self, session: Session, whole: Scores, pairs: Sequence[GroupPair], resamples: int, seed: int
    ) -> list[GapResult]:
        tests = []
        for pair in pairs:
            part = self.shared.get(pair)
            own = part.scores(session, resamples, seed) if part else whole
            # A lone run has no variance of its own on the shared examples either.
            sides = (own[it] if own[it].values[1:] else replace(own[it], lent=whole[it].lent) for it in pair)
            tests.append(between(self.spec, next(sides), next(sides), self.folds))
        return tests

    def tested(
        self, session: Session, pairs: Sequence[GroupPair], resamples: int, seed: int
    ) -> tuple[dict[str | None, Group], list[GapResult]]:
        """Each group by its value, and the test of each pair, corrected over those."""
        scores = self.scores(session, resamples, seed)
        tests = corrected(self._tests(session, scores, pairs, resamples, seed), self.spec.metric)
        return {group.value: group for group in self.groups(scores)}, tests

    def ranked(self, session: Session, resamples: int, seed: int, among_best: int = 0) -> RankedGroups:
        scores, pairs = sweeps.lending(self.scores(session, resamples, seed)), self.leader_pairs(among_best)
        testable, rivals = sum(bool(it.values and it.seeds.freedom) for it in scores.values()), len(scores) - 1
        tests = self._tests(session, scores, pairs, resamples, seed)
        tests = sweeps.corrected_in_sweep(self.spec, tests, rivals, testable)
        found, behind = {group.value: group for group in self.groups(scores)}, []
        for (leader, value), test in zip(pairs[:rivals], tests, strict=False):
            is_open = test.verdict == "inconclusive" and test.p_value is not None
            needed = sweeps.seeds_needed(scores[leader], scores[value], testable) if is_open else None
            behind.append(replace(found.pop(value), against_leader=difference(test), seeds_needed=needed))
        return RankedGroups(Rows([*found.values(), *behind], self.notes), dict(zip(pairs, tests, strict=True)))


def _sampled(
    session: Session, groups: GroupedRuns, averaging: Averaging, datasets: Mapping[int, RunDataset]
) -> GroupedRuns:
    """With the cells of the seeds. `datasets` stand in for the runs that were cut down."""
    samples, spec = {}, groups.spec
    for group in () if groups.options.fold else groups.members.values():
        if len(group) < 2 - groups.tests_lone_runs or any(
            groups.numbers[run.id].get(spec.name) is None for run in group
        ):
            continue
        # Runs that are only counts have no examples to draw in common, so one stands for them all.
        dealt = all(run.schema.has_rows and not run.schema.counted for run in group)
        for run in group[-_MOST_RESAMPLED if dealt else -1 :]:
            (scorer,) = scorers_for([spec], run.capabilities, averaging)
            dataset = datasets.get(run.id) or reweighted(whole_of(session, run))
            population = Population(session, scorer, [dataset], blocks=BLOCKS, dealt=dealt)
            samples[run.id] = population.sample()
            population.close()
    return replace(groups, samples=samples)


def _paired(session: Session, groups: GroupedRuns, averaging: Averaging, pairs: Sequence[GroupPair]) -> GroupedRuns:
    """With each pair whose test sets differ cut down to what they share, and a note on those that share too little."""
    spec, shared, unmatched = groups.spec, {}, list[StoredRun]()
    for pair in pairs:
        numbers, datasets, examples = dict(groups.numbers), {}, {}
        for runs in (splits := groups.by_split(pair)):
            if len({run.run.test_set for run in runs}) == 1:
                continue
            applies = all(spec.applies(run.capabilities) for run in runs)
            if not (applies and (found := on_shared_examples(session, runs))):
                unmatched += runs
                continue
            for run, dataset in zip(runs, found.datasets, strict=True):
                numbers[run.id] = {spec.name: values_on(session, dataset, run, spec, averaging)[WHOLE_RUN][0]}
                datasets[run.id], examples[run.id] = dataset, found.examples
        if datasets:
            used = {run.id for runs in splits for run in runs}
            members = {value: [run for run in groups.members[value] if run.id in used] for value in pair}
            part = replace(groups, members=members, numbers=numbers, examples=examples)
            shared[pair] = _sampled(session, part, averaging, datasets)
    if not pairs and not groups.options.fold:
        (only,) = groups.members.values()
        unmatched += only if len({run.run.test_set for run in only}) > 1 else []
    notes = [group_notes.different_test_sets(unmatched, groups.options.fold)] if unmatched else []
    if shared:
        notes.append(group_notes.shared_examples((*pair, part.size(pair[1])) for pair, part in shared.items()))
    return replace(groups, shared=shared, notes=[*groups.notes, *notes])


def read_groups(
    session: Session,
    runs: Sequence[StoredRun],
    options: Grouping,
    spec: MetricSpec,
    averaging: Averaging,
    numbers: Mapping[int, Numbers] | None = None,
    pairs: Sequence[GroupPair] | None = None,
    *,
    among_best: int = 0,
    tests_lone_runs: bool = False,
) -> GroupedRuns:
    """`numbers` are each run's metrics to average, by default `spec` and the task's headline.

    `pairs` are the groups that will be tested, by default the `leader_pairs`.
    """
    membership.grouped(runs, options)
    runs, notes = membership.distinct(session, runs, options)
    if options.fold and (unfolded := [run for run in runs if not tag_of(run, options.fold)]):
        names = listing((run.run.name for run in unfolded), 3)
        notes.append(Note("no_fold", f"Left out the runs that have no tag {quoted(options.fold)}: {names}."))
        runs = [run for run in runs if tag_of(run, options.fold)]
    members = membership.grouped(runs, options)
    if lost := [value for pair in pairs or () for value in pair if value not in members]:
        raise EvalstoreError(f"No run of the group {quoted(lost[0])} has the tag {quoted(options.fold)}.")
    if numbers is None:
        known = {it.name: it for it in all_specs(measures=runs[-1].schema.measures)}
        specs = {spec.name: spec} | {name: known[name] for name in headline(runs[-1]) if name != spec.name}
        numbers = metric_values.whole_runs(session, runs, list(specs.values()), averaging)
    splits = splits_of(session, members, options.fold) if options.fold else {}
    groups = GroupedRuns(spec, options, members, numbers, splits, tests_lone_runs=tests_lone_runs)
    groups = _sampled(session, groups, averaging, {})
    notes += [*group_notes.of_members(members, options, tests_lone_runs), *cluster_notes(list(groups.samples.values()))]
    if options.fold:
        groups = replace(groups, folds=parts_of(session, runs, options.fold))
        notes += group_notes.repeated_folds(members, splits, groups.folds)
    undefined = [v for v, it in members.items() if any(numbers[run.id].get(spec.name) is None for run in it)]
    if undefined:
        which = listing(map(group_notes.shown, undefined))
        text = f"{spec.name} is undefined in some runs of {which}, which leaves no mean to rank or test."
        notes.append(Note("undefined_in_group", text))
    pairs = groups.leader_pairs(among_best) if pairs is None else pairs
    return _paired(session, replace(groups, notes=notes), averaging, pairs)
