"""Everything that a report shows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalstore.compare import notes
from evalstore.compare.comparison import conclude
from evalstore.compare.results import Group, differences_of, in_words
from evalstore.db.session import Session
from evalstore.estimates.rows import reweighted
from evalstore.interface.results import Record, Rows
from evalstore.interface.runs import Run
from evalstore.interface.values import RunRef
from evalstore.metrics.names import MetricSpec
from evalstore.reports.content import answer, cautions, findings, pairs, raters, sweep
from evalstore.reports.content.calibration import calibration_of
from evalstore.reports.content.contenders import Contenders, contenders_of
from evalstore.reports.content.corrections import corrections_of
from evalstore.reports.content.decision import Contest, decide
from evalstore.reports.content.measures import margin_of, tradeoffs, unmeasured
from evalstore.reports.content.pairs import Contrasts, PairTests
from evalstore.reports.content.runs import chosen_runs
from evalstore.reports.content.sample import sample
from evalstore.reports.content.scores import curves_of
from evalstore.reports.content.subsets import GradedRuns
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Entry, Report
from evalstore.scoring.costs import requested_metric
from evalstore.scoring.datasets import whole_of
from evalstore.scoring.learning import learning_curves
from evalstore.tasks import TASKS
from evalstore.text.notes import Note


def _with_tests(entry: Entry, ranked: Sequence[Entry], baseline: Run, tests: PairTests) -> Entry:
    own = entry.run.id
    better = (it.name for it in ranked if (test := tests.get((it.run.id, own))) and test.verdict == "worse")
    return replace(
        entry,
        against_baseline=tests.get((baseline.id, own)),
        against_leader=tests.get((ranked[0].run.id, own)),
        beaten_by=next(better, None),
    )


def _how_they_differ(baseline: Entry, entry: Entry) -> list[str]:
    differences = None if entry.group else differences_of(baseline.run, entry.run)
    return [f"They differ in {in_words(differences)}."] if differences else []


def _flags(options: ReportOptions, spec: MetricSpec) -> tuple[str, ...]:
    """What another command needs to ask the report's question."""
    flags = ["--metric", spec.name] if options.metric or options.beta else []
    flags += ["--beta", f"{options.beta:g}"] if options.beta else []
    if options.costs is not None:
        flags += ("--costs", str(options.costs) if isinstance(options.costs, str | Path) else "FILE")
    return (*flags, *options.truth_flags)


def _leaderboard_row(rank: int, entry: Entry, metric: str) -> Record:
    keys = ("delta", "low", "high", "p_adjusted", "verdict")
    row = {"rank": rank, "run": entry.name, "run_id": entry.run.id, "metric": metric, "value": entry.value}
    return Record(row | {key: getattr(entry.against_baseline, key, None) for key in keys})


def _with_details(entry: Entry, graded: GradedRuns, *, page: bool) -> Entry:
    """Add what takes the run's rows to work out, if it is one of the `graded` runs."""
    session, run = graded.session, graded.runs.get(entry.run.id)
    if run is None or (run.run.estimated and run.run.needs_labels):
        return entry
    dataset = reweighted(whole_of(session, run))
    return replace(
        entry,
        curves=curves_of(session, dataset, entry.metrics, graded.spec, graded.averaging.beta) if page else None,
        calibration=calibration_of(session, dataset, entry.name),
        mistakes=graded.count_mistakes(entry.run.id),
    )


def _opening(field: Contenders, options: ReportOptions) -> tuple[int | None, int]:
    """The ids of the pair that the page opens on: the best against the baseline that was meant, or the runner-up."""
    ids, baseline = [entry.run.id for entry in field.entries], field.baseline.run.id
    if options.baseline is not None or (len(ids) == 2 and field.ranking is None):
        return (baseline, next(it for it in ids if it != baseline)) if ids[1:] else (None, baseline)
    return (ids[1] if ids[1:] else None), ids[0]


def _searches(field: Contenders, opening: tuple[int | None, int]) -> list[tuple[int | None, int]]:
    """A search for weak slices is slow, so few runs get one. What one seed loses to another may be luck."""
    leader, *others = (entry.run.id for entry in field.entries)
    losses = [] if field.ranking else [opening, *((second, leader) for second in others[:1])]
    return [*losses, (None, leader), (None, opening[1])]


def _tests(
    graded: GradedRuns, contrasts: Contrasts, field: Contenders, opening: tuple[int | None, int], options: ReportOptions
) -> tuple[PairTests, list[Note]]:
    """Each pair one way round, which for the `opening` one is its own."""
    session, spec, runs = graded.session, graded.spec, {entry.run.id: entry.run for entry in field.entries}
    explained = pairs.explain(session, contrasts, graded.changes())
    # The leader was picked for being ahead, so the correction is over every pair that could have been tested.
    results = conclude(session, explained, spec, options.resamples, options.seed, among=math.comb(len(runs), 2))
    said = notes.evidence_notes(list(contrasts.values()), results, spec, options.resamples) if results else []
    tested: PairTests = dict(zip(contrasts, results, strict=True))
    if field.ranking:
        tested = sweep.tests_of(field.ranking, field.entries, pairs.both_ways(tested, runs))
        either = pairs.both_ways(tested, runs)
        tested = {(turned := ids[::-1] if ids[::-1] == opening else ids): either[turned] for ids in tested}
    else:
        from_baseline = [it for ids, it in contrasts.items() if field.baseline.run.id in ids]
        said = [*notes.pairing_notes(from_baseline, {it.run.id: it.name for it in field.entries}), *said]
    return {ids: pairs.with_one_verdict(it, spec, field.baseline.focus) for ids, it in tested.items()}, said


def report_of(
    session: Session,
    named: Sequence[RunRef],
    options: ReportOptions,
    *,
    page: bool = True,
    discover: bool = True,
    carry: bool = True,
) -> Report:
    """Without `page`, what only a page shows is left out. `discover` searches for weak slices and suspect labels.

    A page that can link to the examples need not `carry` any.
    """
    chosen, grouping, said = chosen_runs(session, named, options)
    session.expect_bytes(sum(8 * run.run.examples * (2 + len(run.schema.score_codes)) for run in chosen))
    (spec, averaging), runs = requested_metric(session, chosen, options), {run.id: run for run in chosen}
    field, unit = contenders_of(session, chosen, grouping, options, spec), TASKS[chosen[0].run.task].unit
    shown, opening = [runs[entry.run.id] for entry in field.entries], _opening(field, options)
    contrasts = pairs.contrasts_of(session, shown, runs[field.baseline.run.id], opening, spec, averaging)
    graded = GradedRuns(session, shown, contrasts, spec, averaging)
    tested, on_tests = _tests(graded, contrasts, field, opening, options)
    tests = pairs.both_ways(tested, {run.id: run.run for run in shown})
    detailed = (_with_details(entry, graded, page=page) for entry in field.entries)
    entries = [_with_tests(entry, field.entries, field.baseline.run, tests) for entry in detailed]
    by_id = {entry.run.id: entry for entry in entries}
    baseline, singles = by_id[field.baseline.run.id], field.singles if field.ranking else entries

    discoveries = findings.weak_slices(graded, _searches(field, opening), options) if discover else []
    suspects, examples = None, {}
    if page and graded.runs and options.examples != 0:
        suspects = findings.suspect_labels(graded) if discover else None
        if carry:
            discovered = findings.examples_of(graded, discoveries, options)
            examples = sample(graded, by_id, tested, discovered, set(opening), options.examples)

    groups = field.ranking.groups if field.ranking else Rows[Group]()
    names, margin = {it.run.id: it.name for it in singles}, margin_of(options.margin, spec, entries[0])
    said += [
        *groups.notes,
        *on_tests,
        *notes.averaging_notes(session, [runs[it] for it in names], spec, averaging, names),
    ]
    if against_measures := tradeoffs(entries, spec, margin):
        said += unmeasured(singles)
    if groups and groups[0].mean is not None:
        words = [*answer.about_groups(entries, singles[0], spec)]
    else:
        words = [*answer.about_runs(entries, baseline, tests, spec, unit)]
    agreement, by_rater = raters.about_raters(session, entries, shown, spec, averaging)
    words += raters.in_words(agreement, by_rater, spec) if options.rater is None and not groups else []
    words += answer.about_discoveries(discoveries, by_id, spec, unit, grouped=bool(groups))
    found = Contest(
        entries=entries,
        tests=tests,
        spec=spec,
        incumbent=None if options.baseline is None else baseline,
        discoveries=discoveries,
        tradeoffs=against_measures,
        margin=margin,
        is_margin_given=options.margin is not None,
        is_weighted=any(run.schema.weighted for run in chosen),
    )
    among = math.comb(len(groups or entries), 2)
    return Report(
        metric=spec.name,
        baseline=baseline.run,
        leader=entries[0].run,
        decision=decide(found, words[0]),
        answer=tuple(words),
        cautions=(
            *cautions.cautions(entries, baseline, spec),
            *cautions.warnings(singles, quoting=options.examples != 0),
        ),
        leaderboard=Rows(_leaderboard_row(rank, entry, spec.name) for rank, entry in enumerate(singles, 1)),
        groups=Rows(groups),
        notes=tuple(dict.fromkeys(said)),
        agreement=agreement,
        raters=by_rater,
        tradeoffs=Rows(against_measures),
        calibration=Rows(entry.calibration for entry in entries if entry.calibration),
        corrections=corrections_of(session, entries, runs, spec, averaging),
        learning_curves=learning_curves(session, {it.name: runs[it.run.id] for it in entries}, spec, averaging),
        spec=spec,
        entries=tuple(entries),
        singles=tuple(singles),
        pairs=tested,
        pair_answers={
            (first, second): (
                *answer.about_pair(by_id[first].name, by_id[second].name, item, spec, among),
                *_how_they_differ(by_id[first], by_id[second]),
            )
            for (first, second), item in tests.items()
        },
        opening=opening,
        discoveries=tuple(discoveries),
        suspects=suspects,
        examples=examples,
        flags=_flags(options, spec),
        truth_flags=options.truth_flags,
        unit=unit,
        beta=averaging.beta,
    )
