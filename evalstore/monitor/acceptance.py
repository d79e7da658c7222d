"""Accepting a run as the new normal."""

import json

from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.values import RunRef
from evalstore.monitor import drift
from evalstore.monitor.baselines import LAST_PASS
from evalstore.monitor.log import read_log, write_acceptance, write_check
from evalstore.monitor.options import AcceptOptions, GateRules
from evalstore.monitor.results import Accepted, Check
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import plural, quoted


def accept(database: Database, name: RunRef, options: AcceptOptions) -> Accepted:
    with database.writing() as session:
        return _accept(session, catalog.find_run(session, name, options.experiment), options.note)


def _accept(session: Session, run: StoredRun, note: str) -> Accepted:
    if run.run.superseded:
        raise EvalstoreError(f"The file of {run} was rewritten, so it is no part of the history. Accept the new run.")
    series = catalog.series_of(session, run.run)
    log = read_log(session, series)
    is_waiting = run.run.pending and not log.is_decided(run.run)
    if is_waiting and run.id in drift.find(series, drift.watched_profiles(session, series), log):
        write_acceptance(session, run.id, at := now(), note, of_drift=True)
        text = "This accepts the change in its predictions. A drop that its labels show later still fails."
        return Accepted(run.run, at, note, (Note("drift_accepted", text),))
    if not run.run.examples and (sliver := log.volumes[run.id].rule()):
        # The log must show that it was the size that was accepted, and not whatever the labels will bring.
        write_check(session, Check(False, True, Rows([sliver]), run.run, None, ()), GateRules())
    elif not run.run.examples:
        scored = [other for other in series if other.run.examples]
        remedy = f" The newest scored run is {scored[-1]}: `evalstore accept @{scored[-1].id}`." if scored else ""
        raise EvalstoreError(f"{run} has no truth yet, so there is nothing to accept in it.{remedy}")
    write_acceptance(session, run.id, at := now(), note, of_drift=False)
    log = read_log(session, series)
    outcome = log.outcomes[run.id]
    notes = [
        Note("limit_still_fails", f"It still fails a limit, which accepting doesn't lift: {rule.reason}")
        for rule in outcome.failures("limit")
    ]
    later = [other.id for other in series[series.index(run) + 1 :]]
    if failed := sum(other in log.outcomes and log.outcomes[other].regressed for other in later):
        notes.append(
            Note(
                "later_runs_failed",
                f"{plural(failed, 'later run')} failed against an older baseline. Check again, as the next batch will.",
            )
        )
    named = outcome.against_baseline and json.loads(outcome.against_baseline.settings)["baseline"]
    if isinstance(named, str) and named != LAST_PASS and "~" not in named:
        notes.append(
            Note(
                "fixed_baseline",
                f"It was checked against {quoted(named)}. Later runs will fail that too, until you name a new "
                "baseline.",
            )
        )
    return Accepted(run.run, at, note, tuple(notes))
