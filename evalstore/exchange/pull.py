"""`pull`: choose the bundles that a store lacks, download and check them, and store them a few at a time."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalstore.db.database import Database
from evalstore.errors import EvalstoreError
from evalstore.exchange import bundles
from evalstore.exchange.bundles import BundleError, Key, Manifest, RunManifest, TruthManifest
from evalstore.exchange.changes import ANY_CHANGE, ChangeManifest, RunChange, changes_in, news_among
from evalstore.exchange.inventory import Inventory, Scope
from evalstore.exchange.options import PullOptions
from evalstore.exchange.push import missing, pack, transfer_of
from evalstore.exchange.remote import Remote, is_url
from evalstore.exchange.results import Transfer
from evalstore.exchange.truth_news import TruthBefore, TruthNews, truth_news
from evalstore.exchange.unpack import ArrivingVersions, Bundle, Unpacked, replaces, unpack
from evalstore.interface.results import Rows
from evalstore.testsets.versions import roots_of
from evalstore.text.notes import Note
from evalstore.text.output import PathLike
from evalstore.text.wording import quoted, quoted_listing

log = logging.getLogger("evalstore")

# One transaction takes this much, so an interrupted pull keeps most of its work and others wait little for the lock.
_RUNS_AT_ONCE, _BYTES_AT_ONCE = 50, 2**28


class _Pull:
    def __init__(self, database: Database, scope: Scope) -> None:
        self.database, self.scope = database, scope
        self.held, self.known = Inventory(), list[ChangeManifest]()
        if database.exists():
            with database.reading() as session:
                self.held = Inventory.of(session)
                self.known = changes_in(session, self.held)
        self.keys = self.held.keys() | {change.key for change in self.known}
        self.errors: list[str] = []
        self.notes: list[Note] = []
        self.done, self.lineage = Unpacked(), ArrivingVersions()

    def _skip(self, remote: Remote, key: Key, error: BundleError, manifest: Manifest | None = None) -> None:
        name = f" (the run {quoted(manifest.run.name)})" if isinstance(manifest, RunManifest) else ""
        self.errors.append(f"Skipped {key}{name} in {remote.name}, which {error.with_flags}")

    def _manifests(self, remote: Remote, keys: Iterable[Key], kind: Any) -> list[Any]:
        def read(key: Key) -> Any:
            try:
                return remote.manifest(key, kind)
            except BundleError as error:
                self._skip(remote, key, error)

        return [found for found in remote.each(read, sorted(keys, key=str), "Reading manifest") if found]

    def _choose_runs(self, remote: Remote, new: Collection[Key]) -> list[RunManifest]:
        held, adopted = self.held, {key.subject for key in new if key.kind == bundles.ADOPTED}
        keys = [key for key in new if key.kind == bundles.ADOPTED and key.subject not in held.deleted]
        passed_over = held.deleted | held.runs.keys() | adopted
        keys += [key for key in new if key.kind == bundles.RUNS and key.uuid not in passed_over]
        found: list[RunManifest] = self._manifests(remote, keys, RunManifest)
        chosen = [run for run in found if self.scope.has_run(run.uuid, run.run.experiment)]
        experiments = {run.run.experiment for run in found} | {row.experiment for row in held.runs.values()}
        for name in set(self.scope.experiments or ()) - experiments:
            others = sorted({run.run.experiment for run in found})
            hint = f" It has {quoted_listing(others)}." if others else ""
            self.notes.append(Note("no_such_experiment", f"{remote.name} has no run of {quoted(name)}.{hint}"))
        wanted = (run for run in chosen if run.uuid not in held.runs or replaces(held, run))
        return sorted(wanted, key=lambda run: (run.ingested_at, run.uuid))

    def _choose_versions(
        self, remote: Remote, new: Collection[Key], runs: Sequence[RunManifest]
    ) -> list[TruthManifest]:
        held, scope = self.held, self.scope
        names = {run.truth.name for run in runs if run.truth} | set(map(held.given_name, scope.test_sets))
        names |= {
            held.given_name(row.truth_name) for row in held.runs.values() if scope.has_run(row.uuid, row.experiment)
        }
        found = self._manifests(remote, (key for key in new if key.kind == bundles.TRUTH), TruthManifest)
        roots = roots_of([*found, *map(held.truth_manifest, held.versions.values())])
        # A test set that was deleted here stays away, with its later versions, until a new run or a batch needs it.
        needed = {roots.get(run.truth.version or run.truth.first_version or "") for run in runs if run.truth}
        absent = set(scope.test_sets) - held.test_sets.keys()
        needed |= {roots[it.uuid] for it in found if it.test_set in absent}
        deleted = {it.uuid for it in found if roots[it.uuid] in held.deleted - needed}
        self.lineage = ArrivingVersions(roots, deleted | (held.deleted - roots.keys()))
        chosen = (it for it in found if it.uuid not in deleted and (scope.is_everything or it.test_set in names))
        return sorted(chosen, key=lambda version: (version.created_at, version.uuid))

    def choose(self, remote: Remote, present: Collection[Key]) -> list[Manifest]:
        """What is new, in the order in which it is stored. A run's changes go with it, so it never lacks its checks."""
        new = set(present) - self.keys
        runs = self._choose_runs(remote, new)
        versions = self._choose_versions(remote, new, runs)
        here = (row.uuid for row in self.held.runs.values() if self.scope.has_run(row.uuid, row.experiment))
        subjects = {*here, *(run.uuid for run in runs)}
        others = {key.subject or key.uuid for key in present if key.kind != bundles.CHANGES} | self.held.ids.keys()
        keys = [
            key
            for key in new
            if key.kind == bundles.CHANGES
            and (key.subject in subjects or (key.subject not in others and self.scope.has_jobs_of(key.subject or "")))
        ]
        changes: defaultdict[str, list[ChangeManifest]] = defaultdict(list)
        for change in news_among(self._manifests(remote, keys, ANY_CHANGE), self.known):
            if not isinstance(change, RunChange) or change.run in subjects:
                changes[change.subject].append(change)
        with_changes = [manifest for run in runs for manifest in (run, *changes.pop(run.uuid, ()))]
        return [*versions, *with_changes, *(change for group in changes.values() for change in group)]

    def _store(self, remote: Remote, arriving: Sequence[Bundle]) -> None:
        """DuckDB has no savepoints, so a bundle that fails is found by halving."""
        try:
            with self.database.writing(create=True) as session:
                session.expect_bytes(16 * sum(file.bytes for it in arriving for file in it.manifest.files.values()))
                done = unpack(session, arriving, self.lineage)
        except BundleError as error:
            if len(arriving) == 1:
                self._skip(remote, arriving[0].manifest.key, error, arriving[0].manifest)
            else:
                self._store(remote, arriving[: len(arriving) // 2])
                self._store(remote, arriving[len(arriving) // 2 :])
            return
        self.done.stored += done.stored
        self.done.ids |= done.ids
        self.done.rescored |= done.rescored

    def fetch(self, remote: Remote, manifests: Sequence[Manifest], progress: str) -> None:
        with tempfile.TemporaryDirectory(prefix="evalstore-") as folder:

            def download(manifest: Manifest) -> Bundle | None:
                try:
                    return Bundle(manifest, remote.download(manifest, Path(folder)))
                except BundleError as error:
                    self._skip(remote, manifest.key, error, manifest)
                    return None

            if arriving := [found for found in remote.each(download, manifests, f"{progress}: bundle") if found]:
                log.info("%s: storing", progress)
                self._store(remote, arriving)

    def _take(self, remote: Remote, manifests: Sequence[Manifest]) -> TruthNews:
        """Store the bundles, and say what their truth has done to the store."""
        before = TruthBefore.of(self.database, manifests)
        parts = list(_parts(manifests))
        for number, part in enumerate(parts, 1):
            self.fetch(remote, part, f"Pulling part {number:,} of {len(parts):,}")
        arrived = [manifest for manifest in self.done.stored if isinstance(manifest, TruthManifest)]
        if not arrived:
            return TruthNews()
        with self.database.reading() as session:
            return truth_news(session, before, arrived, self.done.rescored - self.done.ids.keys())

    def _rehearse(self, remote: Remote, manifests: Sequence[Manifest]) -> TruthNews:
        """Take the truth into a passing copy of the store."""
        truths, store = [it for it in manifests if isinstance(it, TruthManifest)], self.database
        if not truths:
            return TruthNews()
        with store.session() as session:
            self.database = replace(store, path=session.scratch_file(), is_foreign=False)
            if store.exists():
                with store.reading(session):
                    store.copy(session, self.database.path)
            return self._take(remote, truths)

    def run(self, remote: Remote, present: Collection[Key], dry_run: bool) -> Transfer:
        chosen = self.choose(remote, present)
        news = self._rehearse(remote, chosen) if dry_run else self._take(remote, chosen)
        moved = transfer_of(remote, chosen if dry_run else self.done.stored, self.done.ids, "pull")
        return replace(
            moved,
            dry_run=dry_run,
            rescored=len(news.runs),
            rescored_runs=Rows(news.runs),
            changed=news.changed,
            changed_labels=Rows(news.labels),
            kept=news.kept,
            conflicts=Rows(news.conflicts),
            errors=tuple(sorted(self.errors)),
            notes=(*self.notes, *news.notes),
        )


def _parts(manifests: Sequence[Manifest]) -> Iterator[list[Manifest]]:
    part, runs, size = list[Manifest](), 0, 0
    for manifest in manifests:
        if manifest.files and (runs >= _RUNS_AT_ONCE or size >= _BYTES_AT_ONCE):
            yield part
            part, runs, size = [], 0, 0
        part.append(manifest)
        runs += isinstance(manifest, RunManifest)
        size += sum(file.bytes for file in manifest.files.values())
    if part:
        yield part


def pull(
    database: Database,
    remote: Remote,
    scope: Scope,
    dry_run: bool,
    *,
    new: bool = False,
) -> Transfer:
    """A remote that may be `new` need not exist yet."""
    if not dry_run:
        database.check_writable()
    present = remote.keys()
    if not (present or new or remote.exists()):
        raise EvalstoreError(f"There is no remote or store at {remote.name}. `evalstore push` creates a remote.")
    work = _Pull(database, scope)
    if not present:
        empty = Note("empty_remote", f"Nothing has been pushed to {remote.name} yet.")
        return replace(transfer_of(remote, [], {}, "pull"), dry_run=dry_run, notes=(empty,))
    return work.run(remote, present, dry_run)


def _pull_store(database: Database, path: Path, scope: Scope, dry_run: bool) -> Transfer:
    """The other store is bundled first and then let go, so two that pull each other can't wait for each other."""
    if database.exists() and database.owns(path):
        raise EvalstoreError(f"{path} is the store that is being pulled into. Name the other one.")
    if not path.stat().st_size:
        raise EvalstoreError(f"{path} is an empty file, and not an evalstore store.")
    if not dry_run:
        database.check_writable()
    work, other = (_Pull(database, scope), database.foreign(path))
    with database.session() as session:
        with other.reading(session):
            theirs = Inventory.of(session)
            deleted = {theirs.key_of(row) for row in theirs.runs.values() if row.uuid in work.held.deleted}
            manifests = missing(session, theirs, scope, work.keys | deleted)
            folder = pack(session, theirs, manifests, with_rows=not dry_run)
        return work.run(Remote(folder, str(path)), [manifest.key for manifest in manifests], dry_run)


def pull_from(database: Database, url: PathLike, options: PullOptions) -> Transfer:
    scope = Scope(None if options.experiment is None else [options.experiment])
    if not is_url(url) and (path := Path(url).expanduser()).is_file():
        return _pull_store(database, path, scope, options.dry_run)
    return pull(database, Remote(url), scope, options.dry_run)
