"""Groups of seeds or folds against a baseline group, in the form of a comparison between runs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from evalstore.compare import groups, members
from evalstore.compare.comparison import fields_of, pairs_of, requested_metric
from evalstore.compare.groups import PreparedGroups, between
from evalstore.compare.notes import averaging_notes, unreachable_note
from evalstore.compare.significance import Tested, corrected, detectable, examples_needed, gap_of, within_margin
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.options.compare import CompareOptions
from evalstore.results.base import Record, Rows
from evalstore.results.compare import Comparison, Group, RunComparison, Whole
from evalstore.text.notes import Note
from evalstore.text.wording import quoted


@dataclass(frozen=True)
class PreparedGroupComparison:
    prepared: PreparedGroups
    # The groups' values as they were named, the baseline's first.
    values: Sequence[str]
    options: CompareOptions
    notes: Sequence[Note]

    def finish(self, session: Session, resamples: int, seed: int) -> Comparison:
        prepared, options, spec = self.prepared, self.options, self.prepared.spec
        scores = prepared.scores(session, resamples, seed)
        found = {group.value: group for group in prepared.groups(scores)}
        pairs = list(itertools.combinations(self.values, 2))[: None if options.all_pairs else len(self.values) - 1]
        tests = corrected([between(spec, scores[a], scores[b], prepared.folds) for a, b in pairs], spec.metric)
        baseline, *others = self.values
        comparisons = [
            self._compared(found[baseline], found[value], test, len(tests))
            for value, test in zip(others, tests, strict=False)
        ]
        notes = [*prepared.notes, *self.notes]
        if options.detect is not None:
            unmet = [str(item.group) for item in comparisons if item.examples_needed is None]
            notes += unreachable_note(unmet, options.detect)
        return Comparison(
            spec.name,
            prepared.members[baseline][-1].run,
            Rows(comparisons),
            None,
            Rows(),
            tuple(notes),
            Record((str(prepared.members[value][-1].id), value) for value in self.values),
            pairs_of(pairs, tests) if options.all_pairs else Rows(),
            Rows(found[value] for value in self.values),
            options.margin,
            options.detect,
        )

    def _compared(self, baseline: Group, group: Group, test: Tested, tests: int) -> RunComparison:
        prepared, options = self.prepared, self.options
        sides = [prepared.members[it.value] for it in (baseline, group)]
        before, after = ({(prepared.fold_of(run), run.run.test_set) for run in runs} for runs in sides)
        paired = before == after and len(before) == len({fold for fold, _ in before})
        newest = sides[1][-1].run
        clusters = (prepared.samples[run.id].clusters for runs in sides for run in runs if run.id in prepared.samples)
        return RunComparison(
            **fields_of(test),
            run=newest,
            paired=paired,
            standard_error=test.deviation,
            detectable=detectable(test, tests, newest.examples),
            resamples=0 if options.fold else min(options.resamples, groups.RESAMPLES),
            shared=None,
            changed_truths=None,
            fixed=None,
            broken=None,
            classes=Rows(),
            slices=Rows(),
            confusions=Rows(),
            examples=Rows(),
            pairing="full" if paired else "shared" if options.fold and before & after else "none",
            whole=Whole(baseline.mean, group.mean, gap_of((baseline.mean, group.mean))),
            clusters=min(filter(None, clusters), default=None),
            within_margin=within_margin(prepared.spec.metric, test, options.margin),
            examples_needed=examples_needed(test, options.detect, newest.examples, tests),
            group=group.value,
        )


def gather(session: Session, names: Sequence[str], options: CompareOptions) -> PreparedGroupComparison:
    """The first of `names` is the baseline's."""
    chosen = members.named(session, names, options, options.experiment)
    if len(chosen) < 2:
        raise EvalstoreError("compare needs a baseline and at least one other group to compare with it.")
    runs: list[StoredRun] = [run for group in chosen.values() for run in group]
    spec, averaging = requested_metric(session, runs, options)
    prepared = groups.gather(session, runs, options, spec, averaging)
    for value in chosen:
        if value not in prepared.members:
            raise EvalstoreError(f"No run of the group {quoted(value)} has the tag {quoted(options.fold)}.")
    kept = [run for group in prepared.members.values() for run in group]
    notes = averaging_notes(session, kept, spec, averaging, display_names(run.run for run in kept))
    return PreparedGroupComparison(prepared, list(chosen), options, notes)
