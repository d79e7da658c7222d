"""Groups of seeds or folds against a baseline group, in the form of a comparison between runs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from evalstore.compare import groups, members
from evalstore.compare.comparison import fields_of, pairs_of, requested_metric
from evalstore.compare.groups import PreparedGroups
from evalstore.compare.notes import averaging_notes, unreachable_note
from evalstore.compare.significance import Tested, detectable, examples_needed, gap_of, within_margin
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.options.compare import CompareOptions
from evalstore.results.base import Record, Rows
from evalstore.results.compare import Comparison, Group, RunComparison, Whole
from evalstore.text.notes import Note


@dataclass(frozen=True)
class PreparedGroupComparison:
    prepared: PreparedGroups
    # The groups' values as they were named, the baseline's first.
    values: Sequence[str]
    pairs: Sequence[tuple[str, str]]
    options: CompareOptions
    notes: Sequence[Note]

    def finish(self, session: Session, resamples: int, seed: int) -> Comparison:
        prepared, options, spec = self.prepared, self.options, self.prepared.spec
        found, tests = prepared.tested(session, self.pairs, resamples, seed)
        baseline, *others = self.values
        comparisons = [
            self._compared(found[baseline], found[value], test, len(tests))
            for value, test in zip(others, tests, strict=False)
        ]
        notes = [*prepared.notes, *self.notes]
        if options.detect is not None:
            unmet = [str(item.group) for item in comparisons if item.examples_needed is None]
            notes += unreachable_note(unmet, options.detect, folds=bool(options.fold))
        return Comparison(
            spec.name,
            prepared.members[baseline][-1].run,
            Rows(comparisons),
            None,
            Rows(),
            tuple(notes),
            Record((str(prepared.members[value][-1].id), value) for value in self.values),
            pairs_of(self.pairs, tests) if options.all_pairs else Rows(),
            Rows(found[value] for value in self.values),
            options.margin,
            options.detect,
        )

    def _compared(self, baseline: Group, group: Group, test: Tested, tests: int) -> RunComparison:
        prepared, options = self.prepared, self.options
        pair, newest = (baseline.value, group.value), prepared.members[group.value][-1].run
        used, runs = prepared.shared.get(pair, prepared), [run for value in pair for run in prepared.members[value]]
        alike = [
            run for found in prepared.by_split(pair) if len({it.run.test_set for it in found}) == 1 for run in found
        ]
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
            within_margin=within_margin(prepared.spec.metric, test, options.margin),
            examples_needed=examples_needed(test, options.detect, examples, tests),
            group=group.value,
        )


def gather(session: Session, names: Sequence[str], options: CompareOptions) -> PreparedGroupComparison:
    """The first of `names` is the baseline's."""
    chosen = members.named(session, names, options, options.experiment)
    if len(chosen) < 2:
        raise EvalstoreError("compare needs a baseline and at least one other group to compare with it.")
    runs: list[StoredRun] = [run for group in chosen.values() for run in group]
    spec, averaging = requested_metric(session, runs, options)
    pairs = list(itertools.combinations(chosen, 2))[: None if options.all_pairs else len(chosen) - 1]
    prepared = groups.gather(session, runs, options, spec, averaging, pairs=pairs)
    kept = [run for group in prepared.members.values() for run in group]
    notes = averaging_notes(session, kept, spec, averaging, display_names(run.run for run in kept))
    return PreparedGroupComparison(prepared, list(chosen), pairs, options, notes)
