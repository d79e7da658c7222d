"""Downloaded bundles into a store, inside one transaction."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Relation, among, constant, f, raw
from evalstore.exchange import bundles
from evalstore.exchange.bundles import BundleError, Manifest, RunManifest, TruthManifest, damaged, utc
from evalstore.exchange.changes import ChangeManifest, RunChange, changes_in, news_among
from evalstore.exchange.inventory import Inventory
from evalstore.tasks import TASKS
from evalstore.testsets import identity, purge, rescore, truth_update, versions
from evalstore.testsets.examples import column_field, register_ids
from evalstore.testsets.predictions import store_predictions
from evalstore.testsets.truth_update import Origin
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.spelling import find_key, key_of
from evalstore.text.wording import quoted

_EXAMPLE = {"position": sa.BigInteger(), "example_id": sa.String()}


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: Mapping[str, Path]


@dataclass(frozen=True)
class ArrivingVersions:
    """What only all of a remote's truth versions together show. Both go by UUID."""

    roots: Mapping[str, str] = field(default_factory=dict)
    # Those of test sets that were deleted here. Another version may rest on them and still belong elsewhere.
    deleted: Collection[str] = ()


@dataclass
class Unpacked:
    # Those that changed the store. Another pull may have brought the rest in the meantime.
    stored: list[Manifest] = field(default_factory=list)
    ids: dict[str, int] = field(default_factory=dict)
    # The runs that were here already, and were scored again.
    rescored: set[str] = field(default_factory=set)


def _read(path: Path, types: Mapping[str, Any]) -> Relation:
    """The columns that the format gives a table, in their types, whatever else the file holds."""
    file = f.read_parquet(str(path), raw("hive_partitioning = false")).table_valued(*types)
    return sa.select(*(sa.cast(file.c[name], kind).label(name) for name, kind in types.items())).subquery()


def _examples(session: Session, path: Path, types: Mapping[str, Any], *unique: str) -> Relation:
    rows = _read(path, _EXAMPLE | dict(types))
    staged = session.stage(sa.select(rows.c.position.label("place"), *list(rows.c)[1:]))
    keys = [staged.c[name] for name in ("example_id", *unique)]
    wrong = sa.select(*keys).group_by(*keys).having((f.count() > constant(1)) | staged.c.example_id.is_(None))
    if session.first(wrong):
        raise damaged("an example has no id, or occurs twice")
    return staged


def replaces(held: Inventory, manifest: RunManifest) -> bool:
    """Whether a bundle is a later form of a stored run: of two adoptions, as of two corrections, the later holds."""
    ours, theirs = held.truth_of(held.runs[manifest.uuid]), manifest.truth
    if not (theirs and theirs.adopted) or (ours and not ours.adopted):
        return False
    if ours is None or theirs.version not in held.versions:
        return True
    earlier, later = ((utc(held.versions[it.version or ""].created_at), it.version) for it in (ours, theirs))
    return earlier < later


def _values(session: Session, manifest: TruthManifest, path: Path, purged: Collection[str]) -> Relation:
    types = {name: tables.truth_values.c[name].type for name in truth_update.VALUE_COLUMNS}
    if manifest.root is None:  # In format 1, every value has the same depth.
        rows = _examples(session, path, {name: types[name] for name in ("field", "value")}, "field")
        query = sa.select(rows, sa.cast(sa.null(), sa.String).label("source"), constant(0).label("depth"))
    else:
        query = sa.select(rows := _examples(session, path, types, "field", "source"))
    return query.where(rows.c.field.not_in(list(map(column_field, purged)))).subquery()


class _Unpacker:
    def __init__(self, session: Session, lineage: ArrivingVersions) -> None:
        self.session, self.held, self.done, self.lineage = session, Inventory.of(session), Unpacked(), lineage
        # Each test set that is touched, as it was at the start, and the runs that have yet to be scored on it.
        self.before: dict[str, StoredTestSet] = {}
        self.unscored: set[int] = set()
        # The test sets that were merged, parted or renamed.
        self.regrouped: set[str] = set()

    def _opened(self, name: str) -> StoredTestSet:
        found = versions.find(self.session, name)
        self.before.setdefault(name, found)
        return found

    def _holding(self, version: str, name: str, task: str, has_ids: bool) -> StoredTestSet:
        """The test set that a version is in, whatever it is called here."""
        if (row := self.held.versions.get(version)) is None or row.given_name != name:
            raise BundleError(f"rests on {bundles.TRUTH}/{version}, a version of {quoted(name)} that isn't here.")
        found = self._opened(row.test_set)
        if (found.task, found.has_ids) != (task, has_ids):
            raise damaged(f"it is for another task than {found}, or differs from it in having ids")
        return found

    def _named(self, name: str, task: str, has_ids: bool, *, is_apart: bool = False) -> StoredTestSet:
        """The test set of this name if it fits, and otherwise a new one."""
        found = versions.lookup(self.session, name)
        if found is None or (found.task, found.has_ids) != (task, has_ids) or is_apart:
            found = truth_update.create(self.session, identity.free_name(self.session, name), task, has_ids=has_ids)
        return self._opened(found.name)

    def _home_of(self, root: TruthManifest) -> StoredTestSet:
        """A first version joins runs that wait under its name, unless they predict other classes altogether."""
        session, labels, answers = self.session, Settings.from_json(root.settings).labels, tables.predictions.c
        found = versions.lookup(session, root.test_set)
        is_apart = bool(found and found.version)
        if found and not is_apart and TASKS[found.task].has_confusion and labels[1:]:
            runs = [run for run in rescore.runs_on(session, found.name) if run.run.uuid not in root.awaited]
            predicted = sa.select(answers.prediction).where(among(answers.run_id, (run.id for run in runs))).distinct()
            known = [(label, key_of(label)) for label in labels]
            keys = [find_key(row[0], known) for row in session.rows(predicted.limit(1000)) if row[0]]
            is_apart = 1 < len(keys) < 1000 and not any(keys)
        test_set = self._named(root.test_set, root.task, root.has_ids, is_apart=is_apart)
        purge.set_purged(session, test_set.name, purge.purged_under(session, root.test_set))
        return test_set

    def truth(self, manifest: TruthManifest, files: Mapping[str, Path]) -> None:
        if manifest.uuid in self.held.versions:
            return
        session, kind = self.session, (manifest.test_set, manifest.task, manifest.has_ids)
        bases = {self._holding(it, *kind).name for it in manifest.parents if it not in self.lineage.deleted}
        root = self.lineage.roots[manifest.uuid]
        test_set = self._home_of(manifest) if root == manifest.uuid else self._holding(root, *kind)
        purged = purge.purged_from(session, test_set.name)
        values = _values(session, manifest, files[bundles.VALUES], purged)
        alike = {name: getattr(manifest, name) for name in bundles.AS_STORED}
        origin = Origin(given_name=manifest.test_set, created_at=catalog.naive(manifest.created_at), **alike)
        settings = purge.without(Settings.from_json(manifest.settings), purged)
        register_ids(session, test_set, values)
        truth_update.add_version(session, test_set, values, settings, origin)
        table = tables.truth_versions
        self.held.versions[manifest.uuid] = session.one(sa.select(table).where(table.c.uuid == manifest.uuid))
        if bases != {test_set.name} and (names := identity.regroup(session, manifest.test_set)):
            self.regrouped |= names
            self.held = Inventory.of(session)
        self.done.stored.append(manifest)

    def run(self, manifest: RunManifest, files: Mapping[str, Path]) -> None:
        session, held, truth = self.session, self.held, manifest.truth
        is_here = manifest.uuid in held.runs
        if manifest.uuid in held.deleted or (is_here and not replaces(held, manifest)):
            return
        run_id, test_set = held.id_for(session, manifest.uuid), None
        record = msgspec.structs.asdict(manifest.run)
        if truth:
            kind, version = (truth.name, manifest.run.task, truth.has_ids), truth.version or truth.first_version
            test_set = self._holding(version, *kind) if version else self._named(*kind)
            first = held.versions[truth.version].version if truth.version else 0
            record |= {"truth_name": test_set.name, "truth_version": test_set.version, "first_truth_version": first}
            self.unscored.add(run_id)
        if is_here:
            for table in (*tables.OWN_ROWS, tables.predictions):
                session.run(sa.delete(table).where(table.c.run_id == run_id))
            session.run(sa.update(tables.runs).where(tables.runs.c.run_id == run_id).values(record))
        else:
            record |= {name: catalog.naive(getattr(manifest, name)) for name in ("evaluated_at", "ingested_at")}
            tags = json.dumps(manifest.tags, sort_keys=True)
            session.insert_row(
                tables.runs, run_id=run_id, uuid=manifest.uuid, tags=tags, author=manifest.author, pulled=True, **record
            )
            session.run(sa.delete(tables.absent_runs).where(tables.absent_runs.c.uuid == manifest.uuid))
        for name, path in files.items():
            if name == bundles.PREDICTIONS:
                types = {name: tables.predictions.c[name].type for name in bundles.PREDICTION_COLUMNS}
                store_predictions(session, run_id, _examples(session, path, types, "repeat"), test_set)
            else:
                table = bundles.OWN_TABLES[name]
                # Bundles of the first format have neither column.
                layout, newer = json.loads(manifest.run.layout), {"content": "has_content", "background": "background"}
                lacking = ("run_id", *(column for column, key in newer.items() if not layout.get(key)))
                rows = _read(path, {column.name: column.type for column in table.c if column.name not in lacking})
                session.insert(table, sa.select(sa.literal(run_id).label("run_id"), rows))
        for column in purge.purged_from(session, test_set.name) if test_set else ():
            purge.remove_from_run(session, catalog.find_any_run(session, run_id), column)
        slices = tables.slices.c
        whole = sa.select(slices.n).where(slices.run_id == run_id, slices.slice_id == tables.WHOLE_RUN)
        if not truth and [row.n for row in session.rows(whole)] != [manifest.run.examples]:
            raise damaged("its tables and its manifest disagree on the number of examples")
        self.done.stored.append(manifest)
        self.done.ids[manifest.uuid] = run_id
        if truth and truth.adopted:  # Another store's adoption of it may be next.
            self.held = Inventory.of(session)

    def score(self) -> None:
        rescore.rescore_all(self.session, self.regrouped)
        self.done.rescored |= {run.run.uuid for name in self.regrouped for run in rescore.runs_on(self.session, name)}
        for name, before in self.before.items():
            if name in self.regrouped:
                continue
            after = versions.find(self.session, name)
            followed = rescore.follow(self.session, before, after) if after.version != before.version else []
            self.done.rescored |= {run.run.uuid for run in followed if run.id not in self.unscored}
            rest = self.unscored - {run.id for run in followed}
            rescore.rescore(self.session, after, [run for run in rescore.runs_on(self.session, name) if run.id in rest])
            if rest:
                rescore.after_new_runs(self.session, name)

    def changes(self, arriving: Sequence[ChangeManifest]) -> None:
        held = Inventory.of(self.session)
        usable = (change for change in arriving if not isinstance(change, RunChange) or change.run in held.runs)
        for change in news_among(usable, changes_in(self.session, held)):
            change.apply(self.session, held)
            self.done.stored.append(change)


@contextmanager
def _blaming_bundles() -> Iterator[None]:
    """The store would take a file that isn't Parquet for damage to itself."""
    try:
        yield
    except QueryError as error:
        raise damaged(f"its tables can't be read ({str(error).splitlines()[0]})") from error


def unpack(session: Session, arriving: Sequence[Bundle], lineage: ArrivingVersions) -> Unpacked:
    """Store all the bundles, or raise BundleError. Truth versions come first among them, oldest first."""
    unpacker = _Unpacker(session, lineage)
    with _blaming_bundles():
        for bundle in arriving:
            if isinstance(bundle.manifest, TruthManifest):
                unpacker.truth(bundle.manifest, bundle.files)
            elif isinstance(bundle.manifest, RunManifest):
                unpacker.run(bundle.manifest, bundle.files)
        unpacker.score()
        if changes := [bundle.manifest for bundle in arriving if isinstance(bundle.manifest, ChangeManifest)]:
            unpacker.changes(changes)
    return unpacker.done
