"""Groups of seeds or folds against a baseline group, in the form of a comparison between runs."""

import itertools
from collections.abc import Sequence

from evalstore.compare import groups, members
from evalstore.compare.comparison import pairs_of
from evalstore.compare.groups import GroupedRuns
from evalstore.compare.notes import averaging_notes, unreachable_note
from evalstore.compare.options import CompareOptions
from evalstore.compare.results import Comparison, Group, RunComparison, Whole
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.scoring.costs import requested_metric
from evalstore.stats.results import fields_of
from evalstore.stats.significance import GapResult, detectable, examples_needed, gap_of, within_margin


def _compared(
    grouped: GroupedRuns, options: CompareOptions, baseline: Group, group: Group, test: GapResult, tests: int
) -> RunComparison:
    pair, newest = (baseline.value, group.value), grouped.members[group.value][-1].run
    used, runs = grouped.shared.get(pair, grouped), [run for value in pair for run in grouped.members[value]]
    alike = [run for found in grouped.by_split(pair) if len({it.run.test_set for it in found}) == 1 for run in found]
    paired = len(alike) == len(runs)
    examples = used.examples.get(newest.id, newest.examples)
    clusters = (used.samples[run.id].clusters for run in runs if run.id in used.samples)
    return RunComparison(
        **fields_of(test),
        run=newest,
        paired=paired,
        standard_error=test.deviation,
        detectable=detectable(test, tests, examples),
        resamples=0 if options.fold else min(options.resamples, groups.RESAMPLES),
        shared=None,
        changed_truths=None,
        fixed=None,
        broken=None,
        classes=Rows(),
        slices=Rows(),
        confusions=Rows(),
        examples=Rows(),
        pairing="full" if paired else "shared" if alike or used.examples else "none",
        whole=Whole(baseline.mean, group.mean, gap_of((baseline.mean, group.mean))),
        clusters=min(filter(None, clusters), default=None),
        within_margin=within_margin(grouped.spec.metric, test, options.margin),
        examples_needed=examples_needed(test, options.detect, examples, tests),
        group=group.value,
    )


def compare_groups(session: Session, names: Sequence[str], options: CompareOptions) -> Comparison:
    """The first of `names` is the baseline's."""
    chosen = members.named(session, names, options, options.experiment)
    if len(chosen) < 2:
        raise EvalstoreError("compare needs a baseline and at least one other group to compare with it.")
    runs: list[StoredRun] = [run for group in chosen.values() for run in group]
    spec, averaging = requested_metric(session, runs, options)
    pairs = list(itertools.combinations(chosen, 2))[: None if options.all_pairs else len(chosen) - 1]
    grouped = groups.read_groups(session, runs, options, spec, averaging, pairs=pairs)
    kept = [run for group in grouped.members.values() for run in group]
    notes = [*grouped.notes, *averaging_notes(session, kept, spec, averaging, display_names(run.run for run in kept))]
    found, tests = grouped.tested(session, pairs, options.resamples, options.seed)
    baseline, *others = chosen
    comparisons = [
        _compared(grouped, options, found[baseline], found[value], test, len(tests))
        for value, test in zip(others, tests, strict=False)
    ]
    if options.detect is not None:
        unmet = [str(item.group) for item in comparisons if item.examples_needed is None]
        notes += unreachable_note(unmet, options.detect, folds=bool(options.fold))
    return Comparison(
        metric=spec.name,
        baseline=grouped.members[baseline][-1].run,
        comparisons=Rows(comparisons),
        always_wrong=None,
        suspects=Rows(),
        notes=tuple(notes),
        names=Record((str(grouped.members[value][-1].id), value) for value in chosen),
        pairs=pairs_of(pairs, tests) if options.all_pairs else Rows(),
        groups=Rows(found[value] for value in chosen),
        margin=options.margin,
        detect=options.detect,
    )
