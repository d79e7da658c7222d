"""Everything that a report shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalstore.compare import groups, notes
from evalstore.compare.comparison import conclude
from evalstore.compare.results import Group
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.reports.content import answer, cautions
from evalstore.reports.content.details import Details, contrasts_of, read_details
from evalstore.reports.content.limits import MOST_RUNS
from evalstore.reports.content.measures import tradeoffs, unmeasured
from evalstore.reports.content.pairs import PairTests, both_ways, chosen_pairs, with_one_verdict
from evalstore.reports.content.runs import chosen_runs, median_runs, names_of
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Entry, Report
from evalstore.scoring import evaluation, intervals
from evalstore.scoring.datasets import resolve_metric
from evalstore.tasks import TASKS
from evalstore.text.notes import Note
from evalstore.text.spelling import key_of

_ACROSS_FOLDS = Note(
    "runs_of_different_folds",
    "Single runs of different folds have different examples, so a gap between two of them may come from the data. "
    "To choose a model, go by the groups.",
)


def _judged(entry: Entry, ranked: Sequence[Entry], baseline: StoredRun, tests: PairTests) -> Entry:
    own = entry.run.id
    beats = (it.name for it in ranked if (item := tests.get((it.run.id, own))) and item.verdict == "worse")
    return replace(
        entry,
        against_baseline=tests.get((baseline.id, own)),
        against_leader=tests.get((ranked[0].run.id, own)),
        beaten_by=next(beats, None),
    )


def _flags(options: ReportOptions, spec: MetricSpec) -> tuple[str, ...]:
    """What another command needs to ask the report's question."""
    metric = ("--metric", spec.name) if options.metric or options.beta else ()
    version = ("--truth-version", str(options.truth_version)) if options.truth_version else ()
    return metric + (("--beta", f"{options.beta:g}") if options.beta else ()) + version


def _leaderboard_row(rank: int, entry: Entry, metric: str) -> Record:
    keys = ("delta", "low", "high", "p_adjusted", "verdict")
    row = {"rank": rank, "run": entry.name, "run_id": entry.run.id, "metric": metric, "value": entry.value}
    return Record(row | {key: getattr(entry.against_baseline, key, None) for key in keys})


def _entries(
    session: Session, runs: Sequence[StoredRun], names: Mapping[int, str], spec: MetricSpec, beta: float | None
) -> list[Entry]:
    found, entries = evaluation.across_runs(session, runs, beta, [spec]), []
    for run in runs:
        metrics = found[run.id]
        value = metrics.metrics[spec.name]
        # Runs are set against each other by the interval of their gap. Only a lone run shows its own.
        if len(runs) == 1 and value is not None and not spec.metric.takes_beta:
            band = intervals.bands(session, runs, spec, {run.id: value}).get(run.id)
            metrics = replace(metrics, intervals=Record({spec.name: band} if band else {}))
        label = run.run.positive if spec.scope == "positive" else spec.name.partition("[")[2][:-1]
        focus = next((row.label for row in metrics.classes if key_of(row.label) == key_of(label or "")), label)
        entries.append(Entry(names[run.id], metrics, value, focus if spec.of_one_class else None))
    return entries


def _concluded(
    session: Session,
    options: ReportOptions,
    spec: MetricSpec,
    baseline: StoredRun,
    ranked: Sequence[Entry],
    ranked_groups: Rows[Group],
    opening: tuple[int | None, int],
    details: Details,
    said: Sequence[Note],
) -> Report:
    """Test the pairs, and put the answer in words."""
    unit = TASKS[baseline.run.task].unit
    # The leader was picked for being ahead, so the correction is over every pair that could have been tested.
    among = math.comb(len(ranked), 2)
    explained, focus = list(details.pairs.values()), ranked[0].focus
    results = conclude(session, explained, spec, options.resamples, options.seed, among=among)
    tested = {ids: with_one_verdict(item, spec, focus) for ids, item in zip(details.pairs, results, strict=True)}
    tests = both_ways(tested, {entry.run.id: entry.run for entry in ranked})
    entries = [_judged(details.entries.get(it.run.id, it), ranked, baseline, tests) for it in ranked]
    by_id, found = {entry.run.id: entry for entry in entries}, list(dict.fromkeys(said))
    if tested:
        found += notes.evidence_notes([item.contrast for item in explained], results, spec, options.resamples)
    if between := tradeoffs(entries, ranked_groups, spec):
        found += unmeasured(entries)
    if grouped := bool(ranked_groups and ranked_groups[0].mean is not None):
        words = [*answer.about_groups(ranked_groups, entries, spec)]
    else:
        words = [*answer.about_runs(entries, by_id[baseline.id], tests, spec, unit)]
    words += answer.about_discoveries(details.findings.discoveries, by_id, spec, unit, grouped=grouped)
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
        groups=Rows(ranked_groups),
        notes=tuple(found),
        entries=tuple(entries),
        detailed=tuple(entry for entry in entries if entry.run.id in details.entries),
        pairs=tested,
        pair_answers={
            (first, second): tuple(answer.about_pair(by_id[first].name, by_id[second].name, item, spec, among))
            for (first, second), item in tests.items()
        },
        opening=opening,
        tradeoffs=tuple(between),
        discoveries=details.findings.discoveries,
        suspects=details.findings.suspects,
        examples=details.examples,
        flags=_flags(options, spec),
        unit=unit,
        beta=options.beta or 1.0,
    )


def report_of(
    session: Session, named: Sequence[RunRef], options: ReportOptions, *, page: bool = True, discover: bool = True
) -> Report:
    """Without `page`, what only a page shows is left out. `discover` searches for weak slices and suspect labels."""
    runs, found = chosen_runs(session, named, options)
    session.expect_bytes(sum(8 * run.run.examples * (2 + len(run.schema.score_codes)) for run in runs))
    spec = resolve_metric(session, runs, options.metric, beta=options.beta)
    averaging = Averaging(options.beta or 1.0, truth_only=True)
    grouped = Rows[Group]()
    if options.group_by:
        grouped = groups.read_groups(session, runs, options, spec, averaging).ranked(
            session, options.resamples, options.seed
        )
        counted = {member.run_id for group in grouped for member in group.members}
        runs = [run for run in runs if run.id in counted or (options.baseline is not None and run is runs[0])]
    baseline, names = runs[0], names_of(runs)
    ranked = sorted(
        zip(runs, _entries(session, runs, names, spec, options.beta), strict=True),
        key=lambda both: -merit(spec.metric, both[1].value),
    )

    order = [run.id for run, _ in ranked]
    typical = median_runs(grouped) if grouped else []
    if typical:
        opening = (typical[1] if typical[1:] else None, typical[0])
    else:
        opening = (None, baseline.id) if len(runs) == 1 else (baseline.id, order[order[0] == baseline.id])
    detailed = [both for both in ranked if len(runs) <= MOST_RUNS or both[0].id in (baseline.id, *typical)]
    pairs = chosen_pairs([run.id for run, _ in detailed], baseline.id, opening)
    contrasts = contrasts_of(session, [run for run, _ in detailed], pairs, spec, averaging)
    details = read_details(session, detailed, contrasts, opening, spec, options, page=page, discover=discover)

    # Groups have their own notes on differing test sets, and folds are meant to differ.
    from_baseline = [
        it for ids, it in contrasts.items() if ids[0] == baseline.id and (it.pairing.matched or not grouped)
    ]
    found += [*grouped.notes, *notes.pairing_notes(from_baseline, names)]
    found += [_ACROSS_FOLDS] if options.fold and not all(it.pairing.matched for it in contrasts.values()) else []
    found += notes.averaging_notes(session, runs, spec, averaging, names)
    return _concluded(session, options, spec, baseline, [it for _, it in ranked], grouped, opening, details, found)
