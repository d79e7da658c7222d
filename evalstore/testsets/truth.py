"""The `truth` command: list test sets, and create, update, adopt or delete one."""

import hashlib
import logging
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.columns.label_checks import refuse_misreadings
from evalstore.columns.options import IngestOptions, with_class_ids
from evalstore.columns.roles import plain_name
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.values import texts
from evalstore.readers import inline, sources
from evalstore.tasks.options import checked_options
from evalstore.testsets import identity, purge, rescore, truth_update, versions
from evalstore.testsets.adopt import plan_adoption
from evalstore.testsets.agreement import agreement_of
from evalstore.testsets.columns import ColumnUses
from evalstore.testsets.contradictions import refuse_wholesale
from evalstore.testsets.examples import examples_of
from evalstore.testsets.labellings import changes_in
from evalstore.testsets.options import READING, TruthOptions
from evalstore.testsets.raters import read_labels
from evalstore.testsets.results import TruthHistory, TruthSummary, TruthUpdate, VersionChanges
from evalstore.testsets.sources import take_up_records
from evalstore.testsets.truth_file import TruthFile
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


def describe(session: Session, name: str, review_file: Path | None = None) -> TruthHistory:
    found = versions.find(session, name)
    uses, examples, notes = found.settings, examples_of(found), []
    if review_file is not None and not uses.raters:
        raise EvalstoreError(f"There are no raters in {found}, so no example is disputed. {flag('--rater')} adds one.")
    agreement = agreement_of(session, found, review_file)
    if review_file is not None and agreement:
        command = shlex.join(["evalstore", "truth", name, str(review_file)])
        text = (
            f"Wrote {plural(agreement.disputed, 'disputed example')}. Fill in the truth column, and then run "
            f"`{command}`."
        )
        notes.append(Note("review_disputes", text))
    by_judges = sa.select(examples).where(examples.c.truth.is_(None)).subquery()
    return TruthHistory(
        name=name,
        task=found.task,
        version=found.version,
        examples=found.examples,
        runs=sum(not run.run.superseded for run in rescore.runs_on(session, name)),
        slices=uses.slice,
        kept=uses.keep,
        weight=uses.weight,
        count=uses.count,
        cluster=uses.cluster,
        versions=Rows(versions.history_of(session, name)),
        raters=tuple(sorted(uses.raters)),
        judges=tuple(sorted(uses.judges)),
        model_labelled=session.count(by_judges) if uses.judges else 0,
        agreement=agreement,
        notes=tuple(notes),
    )


def delete(session: Session, name: str) -> TruthUpdate:
    found = versions.find(session, name)
    if runs := rescore.runs_on(session, name):
        users = listing(f"{run.run.name} @{run.id}" for run in runs)
        raise EvalstoreError(
            f"The test set {quoted(name)} is used by {plural(len(runs), 'run')}: {users}. Delete those first."
        )
    rows = versions.rows_of(session, name)
    roots = {*versions.roots_of(rows).values(), *(root for row in rows for root in row.replaces)}
    gone = ((version, name if version in roots else None) for version in roots | {row.uuid for row in rows})
    session.insert(tables.deleted_versions, sa.select(session.upload(gone, uuid="VARCHAR", test_set="VARCHAR")))
    truth_update.drop(session, name)
    note = Note("deleted", f"Deleted {found}. `evalstore compact` gives back the disk space.")
    return replace(TruthUpdate.unchanged(name, 0, 0, [note]), retired=found.examples)


def _store(
    session: Session,
    test_set: StoredTestSet,
    file: TruthFile,
    options: TruthOptions,
    rescoring: Callable[[StoredTestSet], Sequence[StoredRun]],
    runs: Sequence[StoredRun],
) -> TruthUpdate:
    """`rescoring` brings runs to the new version, and gives back those among `runs` that it scored again."""
    changes = truth_update.changes_of(session, file, test_set, options)
    notes = [*file.warnings, *changes.notes]
    if changes.is_empty(session):
        if file.unused:
            text = (
                f"Not read from {file.name}: {quoted_listing(file.unused)}. {flag('--slice')} or {flag('--keep')} "
                "adds a column, and "
            )
            notes.append(Note("unused_columns", f"{text}{flag('--truth')} names the one with the corrections."))
        return replace(
            TruthUpdate.unchanged(test_set.name, test_set.version, test_set.examples, notes), kept=changes.kept
        )
    before = rescore.headline_values(session, runs)
    origin = truth_update.origin_here(session, test_set, options.note, file)
    after = truth_update.add_version(session, test_set, changes.values, changes.settings, origin)
    take_up_records(session, after)
    made = versions.history_of(session, after.name)[-1]
    if not options.overwrite and file.label_field is None and file.original is None:
        refuse_wholesale(session, file, test_set, after, made.changed)
    if (purged := set(purge.purged_from(session, after.name))) & set(changes.settings.columns):
        purge.set_purged(session, after.name, purged - set(changes.settings.columns))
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

    counts = {
        name: getattr(made, name) for name in ("added", "changed", "retired", "changed_columns", "labelled", "raters")
    }
    moves = rescore.moves_of(session, rescored, before)
    # A test set that is made here may be a copy of one that was pulled under another name.
    if not origin.parents and (regrouped := identity.regroup(session, origin.given_name)):
        rescore.rescore_all(session, regrouped)
        after = versions.find(session, after.name)
    return TruthUpdate(
        after.name,
        after.version,
        after.examples,
        **counts,
        new_version=True,
        rescored=moves,
        notes=tuple(notes),
        kept=changes.kept,
    )


def _source_name(path: str | None, reading: IngestOptions, known: StoredTestSet | None) -> str | None:
    """Another query, sheet or column of one file is another source."""
    usual = known.settings.truth_column if known else None
    column = reading.truth if usual and reading.truth and plain_name(reading.truth) != plain_name(usual) else None
    parts = [reading.query, reading.sheet, reading.records, column]
    return f"{path} ({hashlib.sha256(repr(parts).encode()).hexdigest()[:8]})" if path and any(parts) else path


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
    known_as: str | None = None,
    guard: Callable[[Session, StoredTestSet], None] = lambda session, test_set: None,
) -> TruthUpdate:
    """Create or update a test set. Of the `keywords` of an ingest, only those that read a truth are used.

    Inside its transaction, `guard` sees the test set before the update and `vet` sees the update. Either stops it by
    raising an error. The source is remembered by its absolute path, unless it is `known_as` something else.
    """
    _require_name(name)
    database.check_writable()
    known, purged = None, set[str]()
    if database.exists():
        with database.reading(session):
            known = versions.lookup(session, name)
            purged = set(map(plain_name, purge.purged_from(session, name))) if known and known_as else set()
    given = {key: value for key, value in with_class_ids(keywords).items() if key in READING and value is not None}
    # New classes can be named for any task, although only some read a list of them.
    classes = texts(given.pop("classes", None))
    reading = replace(checked_options(({"task": known.task} if known else {}) | given), classes=classes)
    # A batch file that still names a purged column would bring it back unseen.
    reading = ColumnUses.of(reading).only(lambda column: plain_name(column) not in purged).put_in(reading)
    if known:
        truth_update.require_task(known, reading.task, "The file")
    log.info("Reading the truth")
    # A batch job's options describe its predictions too, and need not all fit its truth file.
    beside = replace(reading, truth_file=keywords.get("truth_file"))
    if known:
        # The test set's own columns are read without being named again, and may be paths.
        held = (known.settings.id_column, known.settings.truth_column, *known.settings.columns)
        beside = replace(beside, keep=(*reading.keep, *filter(None, held)))
    beside = replace(beside, keep=(*beside.keep, *filter(None, [options.rater_from])))
    opened = sources.open_source(session, source, beside, "the truth", as_truth=True)
    file = read_labels(session, opened.table, reading, known, options)
    file = replace(file, source=_source_name(known_as or opened.path, reading, known), label_map=dict(reading.map))
    file = replace(file, followed_path=known_as and _source_name(opened.path, reading, known))
    refuse_misreadings(file.name, file.warnings, insist=reading.insist)
    with database.writing(session, create=True):
        test_set = versions.lookup(session, name) or truth_update.create(session, name, file.task, has_ids=file.has_ids)
        guard(session, test_set)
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
) -> Rows[TruthSummary] | TruthHistory | TruthUpdate | VersionChanges:
    options, reading = TruthOptions.split(keywords)
    if file is None:
        columns, reading = inline.as_table(reading)
        file = columns or None
    action = next((key for key in ("adopt", "delete", "purge", "changes", "output") if options.is_set(key)), None)
    if name is None and (file is not None or action):
        raise EvalstoreError("Name the test set.")
    if file is not None and action:
        raise EvalstoreError(f"Give a file or {options.flag(action)}, and not both.")
    of_updates = ("replace", "overwrite", "rater", "rater_from", "judge", *(() if action == "adopt" else ("note",)))
    if file is None and (misplaced := [*reading, *filter(options.is_set, of_updates)]):
        raise EvalstoreError(f"{options.flag(misplaced[0])} is for an update. Name the file that holds the truth.")
    if name is None:
        return _list_test_sets(database)
    if file is not None:
        with database.session() as session:
            return update(database, session, name, file, reading, options)
    if options.purge is not None:
        return purge.purge(database, name, options.purge)
    with database.writing() if action in ("adopt", "delete") else database.reading() as session:
        if options.adopt is not None:
            return adopt(session, name, catalog.find_run(session, options.adopt, options.experiment), options)
        if options.delete:
            return delete(session, name)
        if options.changes is not None:
            return changes_in(session, name, options.changes)
        return describe(session, name, options.output and output_path(database, session, options.output))
