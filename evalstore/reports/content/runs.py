"""Which runs a report covers, how they are grouped, and what they are called."""

from collections.abc import Sequence

from evalstore.compare import members
from evalstore.compare.options import Grouping
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.values import RunRef
from evalstore.reports.content.limits import MOST_RUNS
from evalstore.reports.options import ReportOptions
from evalstore.scoring.datasets import same_task
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing, quoted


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
    if waiting := [run for run in runs if not run.run.examples]:
        runs = [run for run in runs if run.run.examples] or waiting[-1:]
        names = listing(catalog.display_names(run.run for run in waiting).values())
        notes.append(Note("awaiting_truth", f"Left out, since no example has its truth yet: {names}."))
    return runs, notes


def _seeds_of(session: Session, name: RunRef, experiment: str | None) -> list[StoredRun]:
    """The run that is named, or all of them where a series' name stands for several seeds or folds."""
    run = catalog.find_run(session, name, experiment)
    series = [it for it in catalog.series_of(session, run.run) if it.run.examples] if name == run.run.name else []
    return series if grouping_of(series) else [run]


def grouping_of(runs: Sequence[StoredRun]) -> Grouping | None:
    found = members.evident_grouping(runs)
    is_one_model = found and len(members.grouped(runs, found)) == 1
    # One model on other examples each time is a nightly job that happens to record its seed.
    is_nightly = found and is_one_model and not found.fold and len({run.run.test_set for run in runs}) > 1
    return None if is_nightly else found


def _newest(runs: Sequence[StoredRun], room: int) -> tuple[list[StoredRun], list[Note]]:
    """The newest run of each series in the order ingested, or the last two of a lone series."""
    newest = {run.run.name: run for run in runs}
    runs = runs[-2:] if len(newest) == 1 else sorted(newest.values(), key=lambda run: run.id)
    text = f"This covers the newest {room} of {len(runs):,} runs. Name others, or use {flag('--group-by')}."
    return list(runs[-room:]), [Note("runs_left_out", text)] * (len(runs) > room)


def chosen_runs(
    session: Session, named: Sequence[RunRef], options: ReportOptions
) -> tuple[list[StoredRun], Grouping | None, list[Note]]:
    """The baseline comes first."""
    runs, notes = [run for name in named for run in _seeds_of(session, name, options.experiment)], list[Note]()
    first = [] if options.baseline is None else _seeds_of(session, options.baseline, options.experiment)
    if not named:
        runs, notes = _of_experiment(session, first, options)
    every = list({run.id: run for run in [*first, *runs]}.values())
    grouping = options if options.group_by else grouping_of(every)
    # Whoever picks seeds of one model one by one wants them set against each other.
    is_picked = not options.group_by and len(every) <= len(named) + (options.baseline is not None) and named
    if grouping and is_picked and len(members.grouped(every, grouping)) == 1:
        grouping = None
    if not (named or grouping):
        runs, left_out = _newest(runs, MOST_RUNS - len(first))
        every, notes = list({run.id: run for run in [*first, *runs]}.values()), notes + left_out
    if len(every) > MOST_RUNS and not grouping:
        raise EvalstoreError(
            f"A report holds up to {MOST_RUNS} runs, not {len(every):,}. Name fewer, or use {flag('--group-by')} or "
            "`history`."
        )
    same_task(every)
    for run in every:
        run.require_truth()
    if grouping and grouping is not options:
        how = flag("--group-by", ",".join(grouping.group_by)) + (
            f" and {flag('--fold', grouping.fold)}" if grouping.fold else ""
        )
        notes.append(Note("grouped", f"Runs that differ only in a seed or fold are grouped, as by {how}."))
    return every, grouping, notes + ([] if grouping else members.hidden_runs(session, every))
