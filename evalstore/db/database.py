"""The store file: its lock, what it is, and one short transaction at a time."""

import errno
import logging
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from evalstore.db import dialect, formats, tables
from evalstore.db.attach import READING, REPLAYING, WRITING, attached
from evalstore.db.session import QueryError, Session, open_session
from evalstore.db.sql import Query
from evalstore.errors import EvalstoreError
from evalstore.text.output import replacing

log = logging.getLogger("evalstore")

_PATIENCE = 2.0  # seconds before a wait for the lock is announced


@contextmanager
def locked(path: Path, timeout: float, what: str, *, optional: bool = False) -> Iterator[None]:
    """Hold the lock file at `path`. An `optional` lock is done without where the folder can't be written."""
    lock = FileLock(path)
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=min(_PATIENCE, timeout))
        except Timeout:
            log.warning("Waiting up to %g s for another evalstore process to finish with %s.", timeout, what)
            lock.acquire(timeout=max(timeout - _PATIENCE, 0))
    except Timeout:
        raise EvalstoreError(
            f"Another evalstore process has held {what} for over {timeout:g} s. Try again, or raise --lock-timeout."
        ) from None
    except OSError as error:
        if not (optional and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)):
            raise EvalstoreError(f"Can't write beside {what}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def read_info(session: Session, key: str) -> str | None:
    row = session.first(sa.select(tables.info.c.value).where(tables.info.c.key == key))
    return None if row is None else str(row.value)


def write_info(session: Session, key: str, value: object) -> None:
    session.run(sa.delete(tables.info).where(tables.info.c.key == key))
    session.insert_row(tables.info, key=key, value=str(value))


@dataclass(frozen=True)
class Database:
    path: Path
    lock_timeout: float
    views: Callable[[], Mapping[str, Query]]
    views_digest: Callable[[], str]
    # The state that our last write left the file in, and its revision. While it is the same, it needs no looking over.
    _written: dict[tuple[int, ...], str] = field(default_factory=dict, init=False, compare=False)

    @property
    def file(self) -> Path:
        """Links are followed, so that every name for one store takes the same lock."""
        return self.path.resolve()

    def beside(self, suffix: str) -> Path:
        return Path(f"{self.file}{suffix}")

    def exists(self) -> bool:
        return self.path.exists() and (self.path.is_dir() or self.path.stat().st_size > 0)

    @contextmanager
    def reading(self, session: Session) -> Iterator[None]:
        self._require()
        session.to_keep.clear()
        with locked(self.beside(".lock"), self.lock_timeout, str(self.path), optional=True):
            with self._attached(session, self.file, READING):
                revision = self._written.get(self._state()) or formats.identify(session, self.path, self.file)
                if revision == formats.current():
                    yield
            if revision != formats.current():
                with self._attached(session, self._upgraded(session, revision), READING):
                    yield
            self._keep(session)

    def _keep(self, session: Session) -> None:
        """Store what a reader worked out. The lock is still the one that it read under, so no run has changed since."""
        offered, session.to_keep = session.to_keep, []
        if not (offered and session.caching and self.is_writable()):
            return
        # The answer stands without the cache, as when the disk is full or another program is reading the store.
        with suppress(EvalstoreError), self._transaction(session, self.file):
            for table, rows in offered:
                # Whatever isn't a measurement says what was measured.
                keys = (
                    it.is_not_distinct_from(rows.c[it.name]) for it in table.c if not isinstance(it.type, sa.Double)
                )
                session.insert(table, sa.select(rows).where(~sa.exists().where(*keys)))

    @contextmanager
    def writing(self, session: Session, *, create: bool = False) -> Iterator[None]:
        """All that is done inside is stored, or none of it, whenever the process is killed."""
        with self._owning(session, create):
            with self._transaction(session, self.file):
                self.refresh_views(session)
                yield
            self._written.clear()
            self._written[self._state()] = formats.current()

    def _state(self) -> tuple[int, ...]:
        found = self.file.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns, self.beside(".wal").exists()

    def check_writable(self) -> None:
        """Fail before a long read, where it is plain already that nothing could be stored."""
        if self.exists():
            self._require()
            if not self.is_writable():
                raise formats.read_only(self.path)

    def is_writable(self) -> bool:
        return os.access(self.file, os.W_OK) and os.access(self.file.parent, os.W_OK)

    def owns(self, path: Path) -> bool:
        """Whether `path` is this store under any name, or its log or lock."""
        ours = (self.file, self.beside(".wal"), self.beside(".lock"))
        return path.resolve() in ours or (path.exists() and path.samefile(self.file))

    def copy(self, session: Session, target: Path) -> None:
        """Write the attached store to another file."""
        with replacing(target) as draft:
            self._copy_contents(session, draft)
            Path(f"{target}.wal").unlink(missing_ok=True)  # It belongs to the file that is being replaced.

    def compact(self, session: Session) -> None:
        """Deleting never shrinks a DuckDB file; copying its contents does."""
        with self._owning(session, create=False):
            self._fold_log(self.file)  # Left behind, it would be replayed onto the copy.
            with replacing(self.file) as draft:
                with self._attached(session, self.file, READING):
                    self._copy_contents(session, draft)
                draft.chmod(self.file.stat().st_mode)

    def refresh_views(self, session: Session, *, temporary: bool = False) -> None:
        """Rebuild the views if the registry has changed. Temporary ones stand in on a store opened for reading."""
        digest = self.views_digest()
        if read_info(session, "views") != digest:
            for name, query in self.views().items():
                text = dialect.as_text(query)
                session.run(f"CREATE OR REPLACE {'TEMP' if temporary else ''} VIEW {name} AS {text}")
            if not temporary:
                write_info(session, "views", digest)

    def _require(self) -> None:
        if not self.exists():
            raise EvalstoreError(f"There is no store at {self.path}. Ingest a run first, or name one with --store.")
        formats.require_file(self.path)

    @contextmanager
    def _owning(self, session: Session, create: bool) -> Iterator[None]:
        """Hold the lock on a store that is known to be ours and in today's format."""
        if not create:
            self._require()
        self.check_writable()
        with locked(self.beside(".lock"), self.lock_timeout, str(self.path)):
            if self.exists() and self._state() not in self._written:
                # Opening a database for writing can change its bytes, so look first.
                with self._attached(session, self.file, READING):
                    revision = formats.identify(session, self.path, self.file)
                if revision != formats.current():
                    self._upgraded(session, revision)
            elif not self.exists():
                self.beside(".wal").unlink(missing_ok=True)  # It belongs to a store that was removed.
                with replacing(self.file) as draft, self._transaction(session, draft):
                    self._migrate(session, None)
                    write_info(session, "store_id", uuid.uuid4())
            yield

    def _migrate(self, session: Session, revision: str | None) -> None:
        formats.migrate(session)  # First, as DuckDB can't alter a table that the transaction has already changed.
        if revision == "0001":
            from evalstore.db.repair import remove_dead_rows

            remove_dead_rows(session)
        self.refresh_views(session)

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
            try:
                yield
                session.run("COMMIT")
            except BaseException:
                with suppress(EvalstoreError):
                    session.run("ROLLBACK")
                raise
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
