"""The store file: its lock, what it is, and one short transaction at a time."""

import errno
import logging
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from evalstore.db import formats, tables
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Query, text_literal
from evalstore.errors import EvalstoreError
from evalstore.text.output import replacing

log = logging.getLogger("evalstore")

_PATIENCE = 2.0  # seconds before a wait for the lock is announced
# Later versions compress text only through a dictionary, or by zstd, which makes a run half as large again.
_FOR_WRITING = "STORAGE_VERSION 'v1.2.0'"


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


@contextmanager
def _transaction(session: Session) -> Iterator[None]:
    session.run("BEGIN")
    try:
        yield
        session.run("COMMIT")
    except BaseException:
        with suppress(EvalstoreError):
            session.run("ROLLBACK")
        raise


@dataclass(frozen=True)
class Database:
    path: Path
    lock_timeout: float
    views: Callable[[], Mapping[str, Query]]
    views_digest: Callable[[], str]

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
            with self._attached(session, self.file, "READ_ONLY"):
                revision = formats.identify(session, self.path)
                if revision == formats.current():
                    yield
            if revision != formats.current():
                self._upgrade(session, revision)
                with self._attached(session, self.file, "READ_ONLY"):
                    yield
            self._keep(session)

    def _keep(self, session: Session) -> None:
        """Store what a reader worked out. The lock is still the one that it read under, so no run has changed since."""
        offered, session.to_keep = session.to_keep, []
        if not (offered and session.caching and self.is_writable()):
            return
        # The answer stands without the cache, as when the disk is full or another program is reading the store.
        with suppress(EvalstoreError), self._attached(session, self.file, _FOR_WRITING), _transaction(session):
            for table, rows in offered:
                keys = (table.c[name].is_not_distinct_from(rows.c[name]) for name in ("run_id", "metric", "code"))
                session.insert(table, sa.select(rows).where(~sa.exists().where(*keys)))

    @contextmanager
    def writing(self, session: Session, *, create: bool = False) -> Iterator[None]:
        with self._owning(session, create), self._attached(session, self.file, _FOR_WRITING), _transaction(session):
            self.refresh_views(session)
            yield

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

    def is_earlier_copy(self, session: Session, path: Path) -> bool:
        """Whether the database at `path` is a backup of the attached store, with no run that came later."""
        try:
            session.run(f"ATTACH {text_literal(path)} AS other (TYPE duckdb, READ_ONLY)")
            info = sa.table(tables.info.name, sa.column("key"), sa.column("value"), schema="other")
            theirs = {row.key: row.value for row in session.rows(sa.select(info))}
        except QueryError:
            return False
        finally:
            session.run("DETACH DATABASE IF EXISTS other")
        is_older = int(theirs.get("last_run_id", 0)) <= int(read_info(session, "last_run_id") or 0)
        return is_older and theirs.get("store_id") == read_info(session, "store_id")

    def copy(self, session: Session, target: Path) -> None:
        """Write the attached store to another file."""
        with replacing(target) as draft:
            self._copy_contents(session, draft)
            Path(f"{target}.wal").unlink(missing_ok=True)  # It belongs to the file that is being replaced.

    def compact(self, session: Session) -> None:
        """Deleting never shrinks a DuckDB file; copying its contents does."""
        with self._owning(session, create=False):
            with self._attached(session, self.file, _FOR_WRITING):
                session.run("CHECKPOINT store")  # A log left behind would be replayed onto the copy.
            with replacing(self.file) as draft:
                with self._attached(session, self.file, "READ_ONLY"):
                    self._copy_contents(session, draft)
                draft.chmod(self.file.stat().st_mode)

    def refresh_views(self, session: Session, *, temporary: bool = False) -> None:
        """Rebuild the views if the registry has changed. Temporary ones stand in on a store opened for reading."""
        digest = self.views_digest()
        if read_info(session, "views") != digest:
            for name, query in self.views().items():
                text = query.compile(session.connection, compile_kwargs={"literal_binds": True})
                session.run(f"CREATE OR REPLACE {'TEMP' if temporary else ''} VIEW {name} AS {text}")
            if not temporary:
                write_info(session, "views", digest)

    def _require(self) -> None:
        if not self.exists():
            raise EvalstoreError(f"There is no store at {self.path}. Ingest a run first, or name one with --store.")
        formats.check_header(self.path)

    @contextmanager
    def _owning(self, session: Session, create: bool) -> Iterator[None]:
        """Hold the lock on a store that is known to be ours and in today's format."""
        if not create:
            self._require()
        self.check_writable()
        with locked(self.beside(".lock"), self.lock_timeout, str(self.path)):
            if self.exists():
                # Opening a database for writing can change its bytes, so look first.
                with self._attached(session, self.file, "READ_ONLY"):
                    revision = formats.identify(session, self.path)
                if revision != formats.current():
                    self._upgrade(session, revision)
            else:
                self.beside(".wal").unlink(missing_ok=True)  # It belongs to a store that was removed.
                with replacing(self.file) as draft, self._attached(session, draft, _FOR_WRITING):
                    self._migrate(session)
                    write_info(session, "store_id", uuid.uuid4())
                    session.run("CHECKPOINT store")
            yield

    def _migrate(self, session: Session) -> None:
        with _transaction(session):
            formats.migrate(session)
            self.refresh_views(session)

    def _upgrade(self, session: Session, revision: str) -> None:
        if not self.is_writable():
            raise EvalstoreError(
                f"{self.path} is in an older format and is read-only, so it can't be upgraded. Use a writable copy."
            )
        backup = self.beside(f".format-{revision}.bak")
        with self._attached(session, self.file, "READ_ONLY"):
            self.copy(session, backup)
        log.warning("Upgrading %s to a newer format. The store as it was is in %s.", self.path, backup)
        with self._attached(session, self.file, _FOR_WRITING):
            self._migrate(session)

    @staticmethod
    def _copy_contents(session: Session, draft: Path) -> None:
        session.run(f"ATTACH {text_literal(draft)} AS copy (TYPE duckdb, {_FOR_WRITING})")
        try:
            session.run("COPY FROM DATABASE store TO copy; CHECKPOINT copy")
        finally:
            with suppress(EvalstoreError):
                session.run("DETACH copy")

    @contextmanager
    def _attached(self, session: Session, file: Path, options: str) -> Iterator[None]:
        try:
            session.run(f"ATTACH {text_literal(file)} AS store (TYPE duckdb, {options}); USE store")
        except QueryError as error:
            raise formats.explain(self.path, error) from error
        try:
            yield
        except QueryError as error:
            if formats.is_damage(error):
                raise formats.explain(self.path, error) from error
            raise
        finally:
            # Detaching folds the log into the file. If that fails, the log still holds what was committed.
            with suppress(EvalstoreError):
                session.run("USE memory; DETACH store")
