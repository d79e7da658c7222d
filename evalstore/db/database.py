"""The store file: its lock, what it is, and one short transaction at a time."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import sqlalchemy as sa

from evalstore.db import formats
from evalstore.db.attach import READING, REPLAYING, WRITING, attached
from evalstore.db.info import write_info
from evalstore.db.locks import DOOR, READERS, store_locked
from evalstore.db.session import QueryError, Session, open_session
from evalstore.db.sql import Relation
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Written
from evalstore.text.flags import flag
from evalstore.text.output import replacing

log = logging.getLogger("evalstore")


@dataclass(frozen=True)
class Database:
    path: Path
    # Brings the SQL views up to date: in a transaction or, if the second argument is true, for one session.
    refresh_views: Callable[[Session, bool], None]
    lock_timeout: float
    memory_limit: str | None = None
    # Whether the user gave the path, and it is not the default.
    is_named: bool = False
    # Whether it is somebody else's, which is left as it is. An older format is then upgraded in a passing copy.
    is_foreign: bool = False
    # Scores again, after an upgrade, the runs whose stored summaries an earlier release worked out otherwise.
    after_upgrade: Callable[[Session], None] = lambda session: None
    # The state in which we last wrote or checked the file, and its revision. It then needs no looking over.
    _checked: dict[tuple[int, ...], str] = field(default_factory=dict, init=False, compare=False)

    @property
    def file(self) -> Path:
        """Links are followed, so that every name for one store takes the same lock."""
        return self.path.resolve()

    def foreign(self, path: Path) -> "Database":
        return replace(self, path=path, is_foreign=True)

    def beside(self, suffix: str) -> Path:
        return Path(f"{self.file}{suffix}")

    def exists(self) -> bool:
        return self.path.exists() and (self.path.is_dir() or self.path.stat().st_size > 0)

    def session(self, *, own_engine: bool = False, small: bool = False) -> AbstractContextManager[Session]:
        """One that the store is not attached to yet, for work that shouldn't hold the lock."""
        return open_session(self.memory_limit, own_engine=own_engine, small=small)

    def _locked(self, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[None]:
        if self.is_foreign and not self.beside(DOOR).exists():
            return nullcontext()
        return store_locked(self.file, self.lock_timeout if wait else 0, str(self.path), shared=shared)

    @contextmanager
    def reading(self, within: Session | None = None) -> Iterator[Session]:
        """A new session, or the one given, with the store attached. Other readers may have it too."""
        self._require()
        with self.session() if within is None else nullcontext(within) as session:
            session.to_keep.clear()
            with self._locked(shared=True):
                with self._attached(session, self.file, READING):
                    state = self.state()
                    revision = self._checked.get(state) or formats.identify(session, self.path, self.file)
                    if revision == formats.current():
                        self._remember(state)
                        yield session
                if revision != formats.current() and not self.is_writable():
                    with self._attached(session, self._upgraded(session, revision), READING):
                        yield session
                    return
            if revision == formats.current():
                self._keep(session, state)
                return
            with self._owning(session, create=False), self._attached(session, self.file, READING):
                yield session

    def _keep(self, session: Session, state: tuple[int, ...]) -> None:
        """Store what a reader worked out, if the store is free and still in the `state` that it was read in."""
        offered, session.to_keep = session.to_keep, []
        if offered and session.caching and self.is_writable():
            # The answer stands without the cache, as when others are reading or the disk is full.
            with suppress(EvalstoreError), self._locked(wait=False):
                if self.state() == state:
                    self._store_summaries(session, offered)

    def _store_summaries(self, session: Session, offered: Sequence[tuple[sa.Table, Relation]]) -> None:
        with self._transaction(session, self.file):
            for table, rows in offered:
                # Whatever isn't a measurement says what was measured.
                keys = (
                    it.is_not_distinct_from(rows.c[it.name]) for it in table.c if not isinstance(it.type, sa.Double)
                )
                session.insert(table, sa.select(rows).where(~sa.exists().where(*keys)))

    @contextmanager
    def writing(self, within: Session | None = None, *, create: bool = False) -> Iterator[Session]:
        """All that is done inside is stored, or none of it, whenever the process is killed."""
        with self.session() if within is None else nullcontext(within) as session, self._owning(session, create):
            with self._transaction(session, self.file):
                self.refresh_views(session, False)
                yield session
            self._remember(self.state())

    def _remember(self, state: tuple[int, ...]) -> None:
        self._checked.clear()
        self._checked[state] = formats.current()

    def state(self) -> tuple[int, ...]:
        """Differs after any write."""
        found = self.file.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns, self.beside(".wal").exists()

    def check_writable(self) -> None:
        """Fail before a long read, where it is plain already that nothing could be stored."""
        if self.exists():
            self._require()
            if not self.is_writable():
                raise formats.read_only(self.path)

    def is_writable(self) -> bool:
        return not self.is_foreign and os.access(self.file, os.W_OK) and os.access(self.file.parent, os.W_OK)

    def owns(self, path: Path) -> bool:
        """Whether `path` is this store under any name, or its log or lock."""
        ours = (self.file, *map(self.beside, (".wal", DOOR, READERS)))
        return path.resolve() in ours or (path.exists() and path.samefile(self.file))

    def copy(self, session: Session, target: Path) -> None:
        """Write the attached store to another file."""
        with replacing(target) as draft:
            self._copy_contents(session, draft)
            draft.chmod(self.file.stat().st_mode & 0o777 | 0o600)  # It is as private as the store.
            Path(f"{target}.wal").unlink(missing_ok=True)  # It belongs to the file that is being replaced.

    def compact(self) -> Written:
        """Deleting never shrinks a DuckDB file; copying its contents does."""
        with self.session() as session, self._owning(session, create=False):
            self._fold_log(self.file)  # Left behind, it would be replayed onto the copy.
            with replacing(self.file) as draft:
                with self._attached(session, self.file, READING):
                    self._copy_contents(session, draft)
                draft.chmod(self.file.stat().st_mode)
        return Written(str(self.path), self.path.stat().st_size)

    def _require(self) -> None:
        if not self.exists():
            raise EvalstoreError(
                f"There is no store at {self.path}. Ingest a run first, or name one with {flag('--store')}."
            )
        formats.require_file(self.path)

    @contextmanager
    def _owning(self, session: Session, create: bool) -> Iterator[None]:
        """Hold the lock on a store that is known to be ours and in today's format."""
        if not create:
            self._require()
        self.check_writable()
        with self._locked():
            if self.exists() and self._checked.get(self.state()) != formats.current():
                # Opening a database for writing can change its bytes, so look first.
                with self._attached(session, self.file, READING):
                    revision = formats.identify(session, self.path, self.file)
                if revision != formats.current():
                    self._upgraded(session, revision)
            elif not self.exists():
                self.beside(".wal").unlink(missing_ok=True)  # It belongs to a store that was removed.
                with replacing(self.file) as draft:
                    self._create(session, draft)
            yield

    def _create(self, session: Session, file: Path) -> None:
        with self._transaction(session, file):
            self._migrate(session, None)
            write_info(session, "store_id", uuid.uuid4())

    def _migrate(self, session: Session, revision: str | None) -> None:
        formats.migrate(session)  # First, as DuckDB can't alter a table that the transaction has already changed.
        if revision is not None:
            from evalstore.db.upgrade_0001 import mend

            mend(session, revision)
            self.after_upgrade(session)
        self.refresh_views(session, False)

    def _upgraded(self, session: Session, revision: str) -> Path:
        """The file that holds the store in today's format: its own, or a passing copy if it is read-only."""
        copy = session.scratch_file()
        if in_place := self.is_writable():
            copy = self.beside(f".format-{revision}.bak")
            self._fold_log(self.file)
        with self._attached(session, self.file, READING):
            self.copy(session, copy)
        if in_place:
            log.warning("Upgrading %s to a newer format. The store as it was is in %s.", self.path, copy)
        file = self.file if in_place else copy
        with self._transaction(session, file):
            self._migrate(session, revision)
        return file

    @staticmethod
    def _copy_contents(session: Session, draft: Path) -> None:
        with attached(session, draft, "copy", WRITING):
            session.run("COPY FROM DATABASE store TO copy; CHECKPOINT copy")

    def _fold_log(self, file: Path) -> None:
        """We write no log, but another DuckDB client or an earlier release may have left a commit in one.

        No log may be left either, as DuckDB can crash when it checkpoints beside a torn one that it doesn't write to.
        """
        if not Path(f"{file}.wal").exists():
            return
        with open_session(own_engine=True) as session:
            # What a replay brings back of a transaction that was cut short must never reach the file. A write cuts the
            # log back to its last commit, and only the replay after that is kept.
            session.run("PRAGMA disable_checkpoint_on_shutdown; SET wal_autocheckpoint = '1TB'")
            write = "BEGIN; CREATE TABLE evalstore_probe (x INTEGER); DROP TABLE evalstore_probe; COMMIT"
            for statement in (write, "CHECKPOINT store"):
                with self._attached(session, file, REPLAYING):
                    session.run(statement)

    @contextmanager
    def _transaction(self, session: Session, file: Path) -> Iterator[None]:
        """The one way in which a store is changed. Nothing is stored until the checkpoint, and then all of it is."""
        self._fold_log(file)
        with self._attached(session, file, WRITING):
            session.run("BEGIN")
            session.in_transaction = True
            try:
                yield
                session.run("COMMIT")
            except BaseException:
                with suppress(EvalstoreError):
                    session.run("ROLLBACK")
                raise
            finally:
                session.in_transaction = False
            session.run("CHECKPOINT store")

    @contextmanager
    def _attached(self, session: Session, file: Path, options: str) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(attached(session, file, "store", options))
            except QueryError as error:
                raise formats.explain(self.path, error) from error
            try:
                session.run("USE store")
                yield
            except QueryError as error:
                if formats.is_damage(error):
                    raise formats.explain(self.path, error) from error
                raise
            finally:
                with suppress(EvalstoreError):
                    session.run("USE memory")
