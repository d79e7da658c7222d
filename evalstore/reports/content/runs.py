"""Which runs a report covers, and which of them it opens on and shows in detail."""

from collections import defaultdict
from collections.abc import Sequence

from evalstore.compare import members
from evalstore.compare.results import Group, Member
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Run
from evalstore.interface.values import RunRef
from evalstore.reports.content.limits import ALL_PAIRS_UP_TO, MOST_RUNS
from evalstore.reports.options import ReportOptions
from evalstore.scoring.datasets import same_task
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing, quoted

_TAG_WIDTH = 30


def _newest_runs(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The newest run of each series in the order ingested, or the last two of a lone series."""
    newest = {run.run.name: run for run in runs}
    return list(runs[-2:]) if len(newest) == 1 else sorted(newest.values(), key=lambda run: run.id)


def _of_experiment(
    session: Session, first: Sequence[StoredRun], options: ReportOptions
) -> tuple[list[StoredRun], list[Note]]:
    known, notes = catalog.select_runs(session, options.experiment), []
    if not known:
        if options.experiment is not None:
            raise catalog.unknown(session, "experiment", options.experiment)
        raise EvalstoreError("The store has no runs. Ingest one first.")
    experiment = (first[0] if first else max(known, key=lambda run: run.id)).run.experiment
    runs = [run for run in known if run.run.experiment == experiment]
    if len(runs) < len(known):
        text = f"This covers the experiment {quoted(experiment)}. {flag('--experiment')} chooses another."
        notes.append(Note("one_experiment", text))
    runs = [run for run in runs if not run.run.superseded] or runs
    if waiting := [run for run in runs if not run.run.examples]:
        runs = [run for run in runs if run.run.examples] or waiting[-1:]
        names = listing(catalog.display_names(run.run for run in waiting).values())
        notes.append(Note("awaiting_truth", f"Left out, since no example has its truth yet: {names}."))
    if options.group_by:
        return runs, notes
    runs, room = _newest_runs(runs), MOST_RUNS - len(first)
    if len(runs) > room:
        text = (
            f"This covers the newest {room} of {len(runs):,} runs. Name runs to choose others, or use "
            f"{flag('--group-by')}."
        )
        notes.append(Note("runs_left_out", text))
    return runs[-room:], notes


def chosen_runs(
    session: Session, named: Sequence[RunRef], options: ReportOptions
) -> tuple[list[StoredRun], list[Note]]:
    """The baseline comes first."""
    runs, notes = [catalog.find_run(session, name, options.experiment) for name in named], list[Note]()
    first = [] if options.baseline is None else [catalog.find_run(session, options.baseline, options.experiment)]
    if not runs:
        runs, notes = _of_experiment(session, first, options)
    runs = list({run.id: run for run in [*first, *runs]}.values())
    if len(runs) > MOST_RUNS and not options.group_by:
        raise EvalstoreError(
            f"A report holds up to {MOST_RUNS} runs, not {len(runs):,}. Name fewer, or use {flag('--group-by')} or "
            "`history`."
        )
    same_task(runs)
    for run in runs:
        run.require_truth()
    return runs, notes + ([] if options.group_by else members.hidden_runs(session, runs))


def _median_runs(groups: Sequence[Group]) -> list[int]:
    """A typical run of each of the best groups, and never their luckiest. Folds are matched to the leader's."""

    def median(group: Group, fold: str | None = None) -> Member:
        alike = [member for member in group.members if member.fold == fold] or list(group.members)
        return sorted(alike, key=lambda member: member.value or 0)[(len(alike) - 1) // 2]

    fold = median(groups[0]).fold
    return [median(group, fold).run_id for group in groups[: ALL_PAIRS_UP_TO - 1]]


def opening_and_detailed(
    runs: Sequence[StoredRun], ranked: Sequence[int], groups: Sequence[Group]
) -> tuple[tuple[int | None, int], list[StoredRun]]:
    """The ids of the pair that the page opens on, and the runs that it shows in detail, best first."""
    by_id, baseline = {run.id: run for run in runs}, runs[0].id
    medians = _median_runs(groups) if groups else []
    detailed = [by_id[it] for it in ranked if len(runs) <= MOST_RUNS or it in (baseline, *medians)]
    if medians:
        return (medians[1] if medians[1:] else None, medians[0]), detailed
    best_other = next((it for it in ranked if it != baseline), None)
    return ((None, baseline) if best_other is None else (baseline, best_other)), detailed


def names_of(runs: Sequence[StoredRun]) -> dict[int, str]:
    """Runs that share a name are told apart by their tags where those do it, as in `bert seed=2`, or else by date."""
    names, series = dict(catalog.display_names(run.run for run in runs)), defaultdict[str, list[Run]](list)
    for run in runs:
        series[run.run.name].append(run.run)
    for name, alike in series.items():
        keys = sorted({key for run in alike for key in run.tags if len({it.tags.get(key) for it in alike}) > 1})
        tagged = {
            run.id: " ".join([name, *(f"{key}={run.tags[key]}" for key in keys if key in run.tags)]) for run in alike
        }
        distinct = len(set(tagged.values()) - set(names.values())) == len(alike)
        if distinct and max(map(len, tagged.values())) <= len(name) + _TAG_WIDTH:
            names |= tagged
    return names
