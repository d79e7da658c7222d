"""The `truth` command: list test sets, and create, update, adopt or delete one."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns.label_checks import refuse_misreadings
from evalstore.columns.options import with_class_ids
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.values import texts
from evalstore.metrics import queries
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import parse
from evalstore.readers import inline, sources
from evalstore.tasks.headline import default_metric
from evalstore.tasks.options import checked_options
from evalstore.testsets import rescore, truth_update, versions
from evalstore.testsets.adopt import plan_adoption
from evalstore.testsets.options import READING, TruthOptions
from evalstore.testsets.results import RescoredRun, TruthHistory, TruthSummary, TruthUpdate
from evalstore.testsets.truth_file import TruthFile, read_truth
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing, plural, quoted, quoted_listing

log = logging.getLogger("evalstore")


def _list_test_sets(database: Database) -> Rows[TruthSummary]:
    if not database.exists():
        return Rows(notes=[Note("no_store", f"There is no store at {database.path} yet.")])
    with database.reading() as session:
        users = Counter(run.run.truth.name for run in catalog.select_runs(session) if run.run.truth)
        found = [versions.find(session, name) for name in versions.names(session)]
    notes = [] if found else [Note("no_test_sets", "There is no test set. `evalstore truth NAME FILE` creates one.")]
    return Rows((TruthSummary(s.name, s.task, s.version, s.examples, users[s.name]) for s in found), notes)


def describe(session: Session, name: str) -> TruthHistory:
    found = versions.find(session, name)
    runs = sum(not run.run.superseded for run in rescore.runs_on(session, name))
    uses = found.settings
    columns = (uses.slice, uses.keep, uses.weight, uses.count, uses.cluster)
    return TruthHistory(
        name, found.task, found.version, found.examples, runs, *columns, Rows(versions.history_of(session, name))
    )


def delete(session: Session, name: str) -> TruthUpdate:
    found = versions.find(session, name)
    if runs := rescore.runs_on(session, name):
        users = listing(f"{run.run.name} @{run.id}" for run in runs)
        raise EvalstoreError(
            f"The test set {quoted(name)} is used by {plural(len(runs), 'run')}: {users}. Delete those first."
        )
    stored = tables.truth_versions.c
    session.insert(tables.deleted_versions, sa.select(stored.uuid).where(stored.test_set == name))
    session.run(sa.delete(tables.test_sets).where(tables.test_sets.c.name == name))
    for table in (tables.truth_versions, tables.truth_ids, tables.truth_values):
        session.run(sa.delete(table).where(table.c.test_set == name))
    note = Note("deleted", f"Deleted {found}. `evalstore compact` gives back the disk space.")
    return TruthUpdate(name, 0, 0, 0, 0, found.examples, 0, False, Rows(), (note,))


def _headline_values(session: Session, runs: Sequence[StoredRun]) -> Callable[[int, str], float | None]:
    """Each run's value of any metric that could be its headline, as reports give it."""
    names = {default_metric([run]) for run in runs} | {"f1"}
    specs = [parse(name) for name in sorted(names)]
    rows = session.rows(queries.values(queries.Summaries([run.id for run in runs]), specs, ACROSS_RUNS)) if runs else ()
    values = {(row.run_id, spec.name): getattr(row, f"m{n}") for row in rows for n, spec in enumerate(specs)}
    return lambda run_id, name: values.get((run_id, name))


def _store(
    session: Session,
    test_set: StoredTestSet,
    file: TruthFile,
    options: TruthOptions,
    rescoring: Callable[[StoredTestSet], Sequence[StoredRun]],
    runs: Sequence[StoredRun],
) -> TruthUpdate:
    """`rescoring` brings runs to the new version, and gives back those among `runs` that it scored again."""
    change, notes = truth_update.changes_of(session, file, test_set, retire_rest=options.replace)
    notes = [*file.warnings, *notes]
    if truth_update.is_empty(session, change):
        if file.unused:
            text = (
                f"Not read from {file.name}: {quoted_listing(file.unused)}. {flag('--slice')} or {flag('--keep')} "
                "adds a column, and "
            )
            notes.append(Note("unused_columns", f"{text}{flag('--truth')} names the one with the corrections."))
        return TruthUpdate(test_set.name, test_set.version, test_set.examples, 0, 0, 0, 0, False, Rows(), tuple(notes))
    before = _headline_values(session, runs)
    after = truth_update.add_version(session, test_set, replace(change, note=options.note))
    truth_update.require_complete(session, after)
    log.info("Rescoring")
    touched = {run.id for run in rescoring(after)}
    rescored = [run for run in rescore.runs_on(session, after.name) if run.id in touched and not run.run.superseded]
    failures = [(run, note) for run in rescored for note in run.run.warnings if note.code == rescore.NOT_SCORED]
    had_failed = {run.id for run in runs if any(note.code == rescore.NOT_SCORED for note in run.run.warnings)}
    if failures and len(failures) == len(rescored) and (new := [x for x in failures if x[0].id not in had_failed]):
        raise EvalstoreError(
            f"Nothing was changed. {new[0][0]}: {new[0][1].template} Mend {file.name}, or delete the run."
        )
    notes += [note.about(run) for run, note in failures]

    now, moves = _headline_values(session, rescored), []
    for run in rescored:
        metric = default_metric([run])
        moves.append(
            RescoredRun(**vars(run.run), metric=metric, before=before(run.id, metric), after=now(run.id, metric))
        )
    made = versions.history_of(session, after.name)[-1]
    counts = (made.added, made.changed, made.retired, made.changed_columns)
    return TruthUpdate(after.name, after.version, after.examples, *counts, True, Rows(moves), tuple(notes))


def _require_name(name: str) -> None:
    if not name.strip():
        raise EvalstoreError("A test set's name can't be empty.")


def update(
    database: Database,
    session: Session,
    name: str,
    source: Any,
    keywords: Mapping[str, Any],
    options: TruthOptions,
    vet: Callable[[Session, TruthUpdate], None] = lambda session, made: None,
) -> TruthUpdate:
    """Create or update a test set. Of the `keywords` of an ingest, only those that read a truth are used.

    `vet` sees the update inside its transaction, and undoes it by raising an error.
    """
    _require_name(name)
    database.check_writable()
    known = None
    if database.exists():
        with database.reading(session):
            known = versions.lookup(session, name)
    given = {key: value for key, value in with_class_ids(keywords).items() if key in READING and value is not None}
    # New classes can be named for any task, although only some read a list of them.
    classes = texts(given.pop("classes", None))
    reading = replace(checked_options(({"task": known.task} if known else {}) | given), classes=classes)
    if known:
        truth_update.require_task(known, reading.task, "The file")
    log.info("Reading the truth")
    # A batch job's options describe its predictions too, and need not all fit its truth file.
    beside = replace(reading, truth_file=keywords.get("truth_file"))
    if known:
        # The test set's own columns are read without being named again, and may be paths.
        held = (known.settings.id_column, known.settings.truth_column, *known.settings.columns)
        beside = replace(beside, keep=(*reading.keep, *filter(None, held)))
    opened = sources.open_source(session, source, beside, "the truth", as_truth=True)
    file = read_truth(session, opened.table, reading, known)
    refuse_misreadings(file.name, file.warnings, insist=reading.insist)
    with database.writing(session, create=True):
        test_set = versions.lookup(session, name) or truth_update.create(session, name, file.task, has_ids=file.has_ids)
        runs = rescore.runs_on(session, name)
        made = _store(session, test_set, file, options, lambda after: rescore.follow(session, test_set, after), runs)
        vet(session, made)
        return made


def adopt(session: Session, name: str, run: StoredRun, options: TruthOptions) -> TruthUpdate:
    """Inside a transaction."""
    _require_name(name)
    if versions.lookup(session, name):
        raise EvalstoreError(
            f"The test set {quoted(name)} exists already. {flag('--adopt')} creates one, so give a new name."
        )
    adoption = plan_adoption(session, run)
    test_set = truth_update.create(session, name, run.run.task, has_ids=run.schema.has_ids)

    def attach(after: StoredTestSet) -> Sequence[StoredRun]:
        adoption.attach(session, after)
        rescore.rescore(session, after, runs := rescore.runs_on(session, name))
        return runs

    runs = [catalog.find_run(session, run_id) for run_id in adoption.predictions]
    # An id would mean another run in a store that pulls this version.
    note = options.note or f"Adopted from {run.run.name} of {run.run.evaluated_at:%Y-%m-%d}."
    return _store(session, test_set, adoption.truth, replace(options, note=note), attach, runs)


def truth(
    database: Database, name: str | None, file: Any, keywords: Mapping[str, Any]
) -> Rows[TruthSummary] | TruthHistory | TruthUpdate:
    options, reading = TruthOptions.split(keywords)
    if file is None:
        columns, reading = inline.as_table(reading)
        file = columns or None
    changes = file is not None or options.adopt is not None or options.delete
    if name is None and changes:
        raise EvalstoreError("Name the test set.")
    if file is not None and (options.adopt is not None or options.delete):
        raise EvalstoreError(f"Give a file, {flag('--adopt')} or {flag('--delete')}, and only one of them.")
    if file is None and (reading or options.replace or (options.note and options.adopt is None)):
        misplaced = options.flag(next(iter(reading), "replace" if options.replace else "note"))
        raise EvalstoreError(f"{misplaced} is for an update. Name the file that holds the truth.")
    if name is None:
        return _list_test_sets(database)
    if file is not None:
        with database.session() as session:
            return update(database, session, name, file, reading, options)
    with database.writing() if changes else database.reading() as session:
        if options.adopt is not None:
            return adopt(session, name, catalog.find_run(session, options.adopt, options.experiment), options)
        return delete(session, name) if options.delete else describe(session, name)
