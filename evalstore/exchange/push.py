"""`push`: bundle what a remote lacks, and upload it."""

import json
import logging
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.database import Database
from evalstore.db.session import Row, Session
from evalstore.db.sql import Select, among, constant, f, identifier
from evalstore.exchange import bundles
from evalstore.exchange.bundles import File, Key, Manifest, RunManifest, RunRecord, TruthManifest, utc
from evalstore.exchange.changes import ChangeManifest, RunChange, Superseded, changes_in
from evalstore.exchange.inventory import Inventory, Scope
from evalstore.exchange.options import PushOptions
from evalstore.exchange.remote import Remote
from evalstore.exchange.results import MovedRun, MovedVersion, Transfer
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.testsets.truth_update import values_in
from evalstore.text.output import PathLike

log = logging.getLogger("evalstore")


def _run_manifest(held: Inventory, row: Row) -> RunManifest:
    record = RunRecord(**{name: getattr(row, name) for name in RunRecord.__struct_fields__})
    times = utc(row.evaluated_at), utc(row.ingested_at)
    return RunManifest(row.uuid, *times, json.loads(row.tags), held.truth_of(row), record, row.author)


def missing(session: Session, held: Inventory, scope: Scope, present: Collection[Key]) -> list[Manifest]:
    """The manifests, as yet without files, of what is selected and not `present`. Each follows what it rests on."""
    whole = (run.run for run in catalog.select_runs(session, superseded=True))
    runs = {run.uuid: held.runs[run.uuid] for run in whole if scope.has_run(run.uuid, run.experiment)}
    names = set(map(held.given_name, {row.truth_name for row in runs.values()} | set(scope.test_sets)))
    versions = sorted(held.versions.values(), key=lambda row: (row.created_at, row.uuid))
    # A run that is sent by itself must not come to stand beside an earlier form of it that the remote has.
    place = operator.attrgetter("experiment", "name", "evaluated_at")
    places = set(map(place, runs.values()))
    forerunners = {row.uuid for row in held.runs.values() if place(row) in places and held.key_of(row) in present}

    def is_selected(change: ChangeManifest) -> bool:
        if not isinstance(change, RunChange):
            return scope.has_jobs_of(change.subject)
        return change.run in runs or (isinstance(change, Superseded) and change.run in forerunners)

    found: list[Manifest] = [
        *(held.truth_manifest(row) for row in versions if scope.is_everything or row.given_name in names),
        *(_run_manifest(held, row) for row in runs.values()),
        *filter(is_selected, changes_in(session, held)),
    ]
    return list({key: manifest for manifest in found if (key := manifest.key) not in present}.values())


def _with_ids(rows: sa.Table, test_set: str, *columns: str) -> Select:
    """Rows of a test set's examples. Their numbers are local, and travel only as an order."""
    ids = tables.truth_ids
    query = sa.select(rows.c.number.label("position"), ids.c.example_id, *(rows.c[name] for name in columns))
    return query.join_from(rows, ids, ids.c.number == rows.c.number).where(ids.c.test_set == test_set)


def _queries(held: Inventory, manifest: Manifest, filled: Collection[tuple[str, int]]) -> dict[str, Select]:
    if isinstance(manifest, TruthManifest):
        version = held.versions[manifest.uuid]
        place, *values = (rows := values_in(version.test_set, version.version).subquery()).c
        return {bundles.VALUES: sa.select(place.label("position"), *values).order_by(rows.c.field, place)}
    if not isinstance(manifest, RunManifest):
        return {}
    run_id, answers = held.ids[manifest.uuid], tables.predictions
    if manifest.truth:
        query = _with_ids(answers, held.runs[manifest.uuid].truth_name, *bundles.PREDICTION_COLUMNS)
        return {bundles.PREDICTIONS: query.where(answers.c.run_id == run_id).order_by(answers.c.number, "repeat")}
    queries = {
        name: sa.select(*(column for column in table.c if column.name != "run_id")).where(table.c.run_id == run_id)
        for name, table in bundles.OWN_TABLES.items()
        if (name, run_id) in filled
    }
    if manifest.run.prediction_layout is not None:
        position = (f.row_number().over() - constant(1)).label("position")
        columns = (answers.c[name] for name in ("example_id", *bundles.PREDICTION_COLUMNS))
        queries[bundles.PREDICTIONS] = sa.select(position, *columns).where(answers.c.run_id == run_id)
    return queries


def _write(session: Session, manifest: Manifest, queries: Mapping[str, Select], folder: Path) -> None:
    folder.mkdir(parents=True)
    files, draft = {}, session.scratch_file()
    for table, query in queries.items():
        names = [identifier(name) for name in query.selected_columns.keys()]  # noqa: SIM118 (it is no dict)
        session.copy_to(query, draft, "FORMAT parquet, COMPRESSION zstd", names)
        files[table] = File.of(draft)
        draft.replace(folder / files[table].name(table))
    (folder / bundles.MANIFEST).write_bytes(bundles.encode(msgspec.structs.replace(manifest, files=files)))


def pack(session: Session, held: Inventory, manifests: Sequence[Manifest], *, with_rows: bool = True) -> Path:
    """Lay the bundles out as a remote, in a folder that lasts as long as the session.

    Runs may be laid out without their rows.
    """
    folder = session.scratch_file()
    folder.mkdir()
    ids = [held.ids[manifest.uuid] for manifest in manifests if isinstance(manifest, RunManifest)]
    parts = (
        sa.select(sa.literal(name), table.c.run_id).where(among(table.c.run_id, ids)).distinct()
        for name, table in bundles.OWN_TABLES.items()
    )
    filled = {(name, run_id) for name, run_id in session.rows(sa.union_all(*parts))} if ids else set()
    for done, manifest in enumerate(manifests, 1):
        log.info("Bundling %s of %s", f"{done:,}", f"{len(manifests):,}")
        queries = _queries(held, manifest, filled)
        queries = (
            queries
            if with_rows or isinstance(manifest, TruthManifest)
            else {name: query.limit(0) for name, query in queries.items()}
        )
        _write(session, manifest, queries, folder / str(manifest.key))
    return folder


def transfer_of(remote: Remote, manifests: Iterable[Manifest], ids: Mapping[str, int], action: str) -> Transfer:
    # A run that two stores adopted may have come in both forms.
    found = {it.uuid if isinstance(it, RunManifest) else it.key: it for it in manifests}.values()
    runs = (
        MovedRun(ids.get(it.uuid), it.run.name, it.run.experiment, it.evaluated_at, Record(it.tags), it.uuid)
        for it in found
        if isinstance(it, RunManifest)
    )
    versions = (
        MovedVersion(it.test_set, it.created_at, it.note, it.uuid) for it in found if isinstance(it, TruthManifest)
    )
    return Transfer(
        action, remote.name, Rows(runs), Rows(versions), sum(isinstance(it, ChangeManifest) for it in found)
    )


def push(database: Database, remote: Remote, scope: Scope, dry_run: bool) -> Transfer:
    """The store is locked while bundles are made, and never while the remote is waited for."""
    present = remote.keys()
    with database.session() as session:
        with database.reading(session):
            held = Inventory.of(session)
            manifests = missing(session, held, scope, present)
            folder = pack(session, held, [] if dry_run else manifests)
        for kind, what in ((TruthManifest, "truth version"), (RunManifest, "run"), (ChangeManifest, "change")):
            keys = [manifest.key for manifest in manifests if isinstance(manifest, kind) and not dry_run]
            # A version rests on earlier ones, and must not be seen before them.
            in_order = kind is TruthManifest
            remote.each(lambda key: remote.upload(key, folder / str(key)), keys, f"Pushing {what}", in_order=in_order)
    return replace(transfer_of(remote, manifests, held.ids, "push"), dry_run=dry_run)


def push_runs(database: Database, url: PathLike, names: Sequence[RunRef], options: PushOptions) -> Transfer:
    with database.reading() as session:
        named = [catalog.find_run(session, name, options.experiment).run.uuid for name in names]
        if options.experiment is not None:
            catalog.require_runs(session, options.experiment, (), None)
    experiments = None if options.experiment is None or names else [options.experiment]
    return push(database, Remote(url), Scope(experiments, named or None), options.dry_run)
