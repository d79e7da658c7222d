"""Everything that a report shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalstore.compare import notes
from evalstore.compare.comparison import conclude
from evalstore.compare.groups import read_groups
from evalstore.compare.pairing import pair
from evalstore.compare.results import Group
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.estimates.rows import reweighted
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.reports.content import answer, cautions, findings, pairs, raters
from evalstore.reports.content.calibration import calibration_of
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO
from evalstore.reports.content.measures import tradeoffs, unmeasured
from evalstore.reports.content.pairs import Contrasts, PairTests
from evalstore.reports.content.runs import chosen_runs, names_of, opening_and_detailed
from evalstore.reports.content.sample import sample
from evalstore.reports.content.scores import curves_of
from evalstore.reports.content.subsets import GradedRuns
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Entry, Report
from evalstore.scoring import evaluation, intervals
from evalstore.scoring.datasets import dataset_of, resolve_metric, whole, whole_of
from evalstore.scoring.parts import summaries_of
from evalstore.scoring.values import values
from evalstore.tasks import TASKS
from evalstore.text.notes import Note
from evalstore.text.spelling import key_of

_ACROSS_FOLDS = Note(
    "runs_of_different_folds",
    "Single runs of different folds have different examples, so a gap between two of them may come from the data. "
    "To choose a model, go by the groups.",
)


def _with_tests(entry: Entry, ranked: Sequence[Entry], baseline: StoredRun, tests: PairTests) -> Entry:
    own = entry.run.id
    better = (it.name for it in ranked if (test := tests.get((it.run.id, own))) and test.verdict == "worse")
    return replace(
        entry,
        against_baseline=tests.get((baseline.id, own)),
        against_leader=tests.get((ranked[0].run.id, own)),
        beaten_by=next(better, None),
    )


def _flags(options: ReportOptions, spec: MetricSpec) -> tuple[str, ...]:
    """What another command needs to ask the report's question."""
    metric = ("--metric", spec.name) if options.metric or options.beta else ()
    return metric + (("--beta", f"{options.beta:g}") if options.beta else ()) + options.truth_flags


def _leaderboard_row(rank: int, entry: Entry, metric: str) -> Record:
    keys = ("delta", "low", "high", "p_adjusted", "verdict")
    row = {"rank": rank, "run": entry.name, "run_id": entry.run.id, "metric": metric, "value": entry.value}
    return Record(row | {key: getattr(entry.against_baseline, key, None) for key in keys})


def _estimated_together(
    session: Session, runs: Sequence[StoredRun], spec: MetricSpec, averaging: Averaging
) -> dict[int, tuple[float | None, float | None]]:
    """For a few estimated runs of the same examples, each one's value and the best guess at it, as their tests have
    them.
    """
    if not (1 < len(runs) <= ALL_PAIRS_UP_TO and all(run.run.estimated for run in runs)):
        return {}
    datasets = [dataset_of(session, run) for run in runs]
    if not all(
        pair(session, (runs[0], run), (datasets[0], it)).paired for run, it in zip(runs[1:], datasets[1:], strict=True)
    ):
        return {}
    found = {}
    for run, dataset in zip(runs, whole(session, *datasets), strict=True):
        source = summaries_of(session, dataset, run, [spec], None, averaging)
        value, guess = (
            values(session, it, [spec], averaging, [run])[run.id, WHOLE_RUN][1][spec.name]
            for it in (source, replace(source, unknown_values=None))
        )
        found[run.id] = value, guess
    return found


def _ranked_entries(
    session: Session, runs: Sequence[StoredRun], names: Mapping[int, str], spec: MetricSpec, beta: float | None
) -> list[Entry]:
    found, entries = evaluation.across_runs(session, runs, beta, [spec]), []
    for run in runs:
        metrics = found[run.id]
        value = metrics.metrics[spec.name]
        # Runs are set against each other by the interval of their gap. Only a lone run shows its own.
        if len(runs) == 1 and (value is not None or run.run.estimated) and not spec.metric.takes_beta:
            band = intervals.bands(session, runs, spec, {run.id: value}, of_future=False).get(run.id)
            metrics = replace(metrics, intervals=Record({spec.name: band} if band else {}))
        label = run.run.positive if spec.scope == "positive" else spec.name.partition("[")[2][:-1]
        focus = next((row.label for row in metrics.classes if key_of(row.label) == key_of(label or "")), label)
        entries.append(Entry(names[run.id], metrics, value, focus if spec.of_one_class else None))
    joint = _estimated_together(session, runs, spec, Averaging(beta or 1.0, truth_only=True))
    entries = [replace(entry, value=joint[entry.run.id][0]) for entry in entries] if joint else entries
    return sorted(entries, key=lambda entry: -merit(spec.metric, joint[entry.run.id][1] if joint else entry.value))


def _with_details(entry: Entry, graded: GradedRuns, *, page: bool) -> Entry:
    """Add what takes the run's rows to work out, if it is one of the `graded` runs."""
    session, run = graded.session, graded.runs.get(entry.run.id)
    if run is None or (run.run.estimated and run.run.needs_labels):
        return entry
    dataset = reweighted(whole_of(session, run))
    return replace(
        entry,
        curves=curves_of(session, dataset, entry.metrics, graded.spec, graded.averaging.beta) if page else None,
        calibration=calibration_of(session, dataset) if page else None,
        mistakes=graded.count_mistakes(entry.run.id),
    )


def _pairing_notes(
    contrasts: Contrasts, baseline: StoredRun, names: Mapping[int, str], options: ReportOptions
) -> list[Note]:
    # Groups have their own notes on differing test sets, and folds are meant to differ.
    from_baseline = [
        it for ids, it in contrasts.items() if ids[0] == baseline.id and (it.pairing.matched or not options.group_by)
    ]
    across_folds = options.fold and not all(it.pairing.matched for it in contrasts.values())
    return [*notes.pairing_notes(from_baseline, names), *([_ACROSS_FOLDS] if across_folds else [])]


def report_of(
    session: Session, named: Sequence[RunRef], options: ReportOptions, *, page: bool = True, discover: bool = True
) -> Report:
    """Without `page`, what only a page shows is left out. `discover` searches for weak slices and suspect labels."""
    runs, said = chosen_runs(session, named, options)
    session.expect_bytes(sum(8 * run.run.examples * (2 + len(run.schema.score_codes)) for run in runs))
    spec = resolve_metric(session, runs, options.metric, beta=options.beta)
    averaging = Averaging(options.beta or 1.0, truth_only=True)
    groups = Rows[Group]()
    if options.group_by:
        groups = read_groups(session, runs, options, spec, averaging).ranked(session, options.resamples, options.seed)
        counted = {member.run_id for group in groups for member in group.members}
        runs = [run for run in runs if run.id in counted or (options.baseline is not None and run is runs[0])]
    baseline, names, unit = runs[0], names_of(runs), TASKS[runs[0].run.task].unit
    entries = _ranked_entries(session, runs, names, spec, options.beta)
    opening, detailed = opening_and_detailed(runs, [entry.run.id for entry in entries], groups)

    contrasts = pairs.contrasts_of(session, detailed, baseline, opening, spec, averaging)
    graded = GradedRuns(session, detailed, contrasts, spec, averaging)
    # The leader was picked for being ahead, so the correction is over every pair that could have been tested.
    among = math.comb(len(entries), 2)
    explained = pairs.explain(session, contrasts, graded.changes() if page else {}, with_confusions=page)
    results = conclude(session, explained, spec, options.resamples, options.seed, among=among)
    tested = {
        ids: pairs.with_one_verdict(it, spec, entries[0].focus) for ids, it in zip(contrasts, results, strict=True)
    }
    tests = pairs.both_ways(tested, {run.id: run.run for run in runs})
    entries = [_with_tests(_with_details(entry, graded, page=page), entries, baseline, tests) for entry in entries]
    by_id = {entry.run.id: entry for entry in entries}

    discoveries = findings.weak_slices(graded, opening, options) if discover else []
    suspects, examples = None, {}
    if page and graded.runs and options.examples != 0:
        suspects = findings.suspect_labels(graded) if discover else None
        discovered = findings.examples_of(graded, discoveries, options)
        examples = sample(graded, by_id, tested, discovered, set(opening), options.examples)

    said += [*groups.notes, *_pairing_notes(contrasts, baseline, names, options)]
    said = list(dict.fromkeys([*said, *notes.averaging_notes(session, runs, spec, averaging, names)]))
    if tested:
        said += notes.evidence_notes(list(contrasts.values()), results, spec, options.resamples)
    if against_measures := tradeoffs(entries, groups, spec):
        said += unmeasured(entries)
    if grouped := bool(groups and groups[0].mean is not None):
        words = [*answer.about_groups(groups, entries, spec)]
    else:
        words = [*answer.about_runs(entries, by_id[baseline.id], tests, spec, unit)]
    agreement, by_rater = raters.about_raters(session, entries, runs, spec, averaging)
    words += raters.in_words(agreement, by_rater, spec) if options.rater is None and not grouped else []
    words += answer.about_discoveries(discoveries, by_id, spec, unit, grouped=grouped)
    return Report(
        metric=spec.name,
        baseline=baseline.run,
        leader=by_id[opening[1]].run if grouped else entries[0].run,
        answer=tuple(words),
        cautions=(
            *cautions.cautions(entries, by_id[baseline.id], spec, by_fold=bool(options.fold)),
            *cautions.warnings(entries, quoting=options.examples != 0),
        ),
        leaderboard=Rows(_leaderboard_row(rank, entry, spec.name) for rank, entry in enumerate(entries, 1)),
        groups=Rows(groups),
        notes=tuple(said),
        agreement=agreement,
        raters=by_rater,
        entries=tuple(entries),
        detailed=tuple(by_id[run.id] for run in detailed),
        pairs=tested,
        pair_answers={
            (first, second): tuple(answer.about_pair(names[first], names[second], item, spec, among))
            for (first, second), item in tests.items()
        },
        opening=opening,
        tradeoffs=tuple(against_measures),
        discoveries=tuple(discoveries),
        suspects=suspects,
        examples=examples,
        flags=_flags(options, spec),
        unit=unit,
        beta=averaging.beta,
    )
