"""The `compare` command: runs, or groups of them, against a baseline."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalstore.compare import changes
from evalstore.compare.comparison import ContrastDetails, conclude, explain, paired_group, pairs_of
from evalstore.compare.contrast import Reader
from evalstore.compare.disagreement import untested, with_disagreement
from evalstore.compare.members import hidden_runs
from evalstore.compare.notes import averaging_notes, evidence_notes, pairing_notes, unknown_gaps, unreachable_note
from evalstore.compare.options import CompareOptions
from evalstore.compare.results import Comparison, Example, differences_of
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.scoring.costs import requested_metric
from evalstore.scoring.datasets import reading_runs, same_task
from evalstore.tasks.headline import default_metric
from evalstore.text.notes import Note


def compare(database: Database, names: Sequence[RunRef], options: CompareOptions) -> Comparison:
    """The first of `names` is the baseline."""
    if options.group_by:
        from evalstore.compare.between_groups import compare_groups

        with reading_runs(database, (), options.experiment, options) as session:
            return compare_groups(session, list(map(str, names)), options)

    def runs() -> list[StoredRun]:
        return [catalog.find_run(session, name, options.experiment) for name in names]

    with database.session() as session:
        if options.spark is not None:
            from evalstore.spark.join import join_sources

            tested = None if options.all_pairs else len(names) - 1
            join_sources(database, session, options.spark, lambda: [*itertools.combinations(runs(), 2)][:tested])
        with reading_runs(database, names, options.experiment, options, session):
            export = options.export and output_path(database, session, options.export)
            return compare_runs(session, runs(), options, export)


def _without_labels(
    session: Session, baseline: StoredRun, runs: Sequence[StoredRun], options: CompareOptions
) -> Comparison:
    named = [baseline, *runs]
    same_task(named)
    if options.export is not None:
        raise EvalstoreError(
            f"With no labels, nothing is fixed or broken. To write the examples that differ, run `evalstore examples "
            f"@{runs[0].id} --baseline @{baseline.id} --only changed -o FILE`."
        )
    comparisons = Rows(
        replace(untested(session, baseline, run), differences=differences_of(baseline.run, run.run)) for run in runs
    )
    ids = " ".join(f"@{run.id}" for run in named)
    text = f"Only labels can say which is better. `evalstore sample {ids} -o FILE` chooses the examples to label."
    return Comparison(
        metric=options.metric or default_metric(named),
        baseline=baseline.run,
        comparisons=comparisons,
        always_wrong=None,
        suspects=Rows(),
        notes=(Note("awaiting_truth", text),),
        names=Record((str(key), name) for key, name in catalog.display_names(run.run for run in named).items()),
    )


def compare_runs(
    session: Session, named: Sequence[StoredRun], options: CompareOptions, export: Path | None = None
) -> Comparison:
    if len(named) < 2:
        raise EvalstoreError("compare needs a baseline and at least one run to compare with it.")
    baseline, runs = named[0], list({run.id: run for run in named[1:]}.values())
    if any(run.run.pending and not run.run.examples for run in named):
        return _without_labels(session, baseline, runs, options)
    spec, averaging = requested_metric(session, named, options)
    reader = Reader(session, [baseline, *runs], spec, averaging, [spec.class_metric])
    contrasts, others = [reader.contrast((baseline, run)) for run in runs], []
    if options.all_pairs and len(runs) > 1:
        plain = Reader(session, runs, spec, averaging, sliced=False)
        others = [plain.contrast(both) for both in itertools.combinations(runs, 2)]
    names = catalog.display_names(run.run for run in named)
    if export is not None:
        from evalstore.compare.export import export_changes

        export_changes(session, contrasts, names, spec, averaging, export)
    group, datasets = paired_group(contrasts)
    wrong, suspects = None, list[Example]()
    if len(group) > 1:
        counts, suspects = changes.sample_of(session, datasets[0], *changes.always_wrong(group, datasets))
        wrong = counts[changes.ALWAYS_WRONG]
    every = [*contrasts, *others]
    explained = [*(explain(session, found, spec, averaging) for found in contrasts), *map(ContrastDetails, others)]
    tests = conclude(session, explained, spec, options.resamples, options.seed, options=options)
    comparisons = tests[: len(contrasts)]
    notes = [*hidden_runs(session, named), *pairing_notes(every, names)]
    notes += averaging_notes(session, [baseline, *runs], spec, averaging, names)
    notes += evidence_notes(every, comparisons, spec, options.resamples)
    notes += unknown_gaps(session, every, tests, names)
    if options.detect is not None:
        notes += unreachable_note(
            [names[it.run.id] for it in comparisons if it.examples_needed is None], options.detect
        )
    pairs = ((names[found.runs[0].id], names[found.runs[1].id]) for found in every)
    return Comparison(
        metric=spec.name,
        baseline=baseline.run,
        comparisons=Rows(
            replace(with_disagreement(session, baseline, run, it), differences=differences_of(baseline.run, run.run))
            for run, it in zip(runs, comparisons, strict=True)
        ),
        always_wrong=wrong,
        suspects=Rows(suspects),
        notes=tuple(notes),
        names=Record((str(run_id), name) for run_id, name in names.items()),
        pairs=pairs_of(pairs, tests) if options.all_pairs else Rows(),
        margin=options.margin,
        detect=options.detect,
    )
