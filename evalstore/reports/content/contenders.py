"""What a report sets against each other, best first: its runs, or their groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalstore.compare.groups import RankedGroups, read_groups
from evalstore.compare.members import group_of
from evalstore.compare.options import Grouping
from evalstore.compare.pairing import pair
from evalstore.db.catalog import StoredRun, names_of
from evalstore.db.session import Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.interface.results import Record
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.reports.content import sweep
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO, MOST_RUNS
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Entry
from evalstore.scoring import evaluation, intervals
from evalstore.scoring.datasets import dataset_of, whole
from evalstore.scoring.parts import summaries_of
from evalstore.scoring.values import values
from evalstore.text.spelling import key_of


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


class Contenders(NamedTuple):
    """`singles` are the runs, which without a `ranking` of groups are the `entries` too."""

    entries: list[Entry]
    singles: list[Entry]
    baseline: Entry
    ranking: RankedGroups | None


def contenders_of(
    session: Session, runs: Sequence[StoredRun], grouping: Grouping | None, options: ReportOptions, spec: MetricSpec
) -> Contenders:
    if grouping is None:
        entries = _ranked_entries(session, runs, names_of(runs), spec, options.beta)
        return Contenders(entries, entries, next(it for it in entries if it.run.id == runs[0].id), None)
    # Groups on different examples take a pass over their rows for each pair.
    best = MOST_RUNS if grouping.fold or len({run.run.test_set for run in runs}) == 1 else ALL_PAIRS_UP_TO
    averaging, is_evident = Averaging(options.beta or 1.0, truth_only=True), not options.group_by
    grouped = read_groups(session, runs, grouping, spec, averaging, among_best=best, tests_lone_runs=is_evident)
    ranking = grouped.ranked(session, options.resamples, options.seed, best)
    counted = [run for group in grouped.members.values() for run in group]
    singles = _ranked_entries(session, counted, names_of(counted), spec, options.beta)
    entries, home = sweep.entries_of(ranking.groups, singles), group_of(runs[0], grouping)
    baseline = next((it for it in entries if it.group and it.group.value == home), entries[0])
    return Contenders(
        [it for n, it in enumerate(entries) if n < MOST_RUNS or it is baseline], singles, baseline, ranking
    )
