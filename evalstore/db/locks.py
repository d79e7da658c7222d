"""Lock files. Readers share a store, a writer has it alone, and a writer that waits keeps new readers out."""

import errno
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, ReadWriteLock, Timeout

from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag

log = logging.getLogger("evalstore")
_PATIENCE = 2.0  # seconds before a wait is announced
# What follows a store's name in the names of its two lock files.
DOOR, READERS = ".lock", ".readers.lock"


def _wait(acquire: Callable[[float], object], timeout: float, what: str) -> None:
    try:
        try:
            acquire(min(_PATIENCE, timeout))
        except Timeout:
            if timeout <= _PATIENCE:
                raise
            log.warning("Waiting up to %g s for another evalstore process to finish with %s.", timeout, what)
            acquire(timeout - _PATIENCE)
    except Timeout:
        raise EvalstoreError(
            f"Another evalstore process has held {what} for over {timeout:g} s. Try again, or raise "
            f"{flag('--lock-timeout')}."
        ) from None


@contextmanager
def locked(path: Path, timeout: float, what: str, *, optional: bool = False) -> Iterator[bool]:
    """Hold a lock file alone. An `optional` one is done without, and gives False, where it can't be written."""
    lock = FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _wait(partial(lock.acquire, poll_interval=0.01), timeout, what)
    except OSError as error:
        if not (optional and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)):
            raise EvalstoreError(f"Can't write beside {what}: {error.strerror}.") from error
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def store_locked(file: Path, timeout: float, what: str, *, shared: bool) -> Iterator[None]:
    """A reader holds the door only to come in. A writer holds it while the readers leave, and while it writes."""
    with ExitStack() as door, ExitStack() as inside:
        if door.enter_context(locked(Path(f"{file}{DOOR}"), timeout, what, optional=shared)):
            try:
                readers = inside.enter_context(closing(ReadWriteLock(f"{file}{READERS}", is_singleton=False)))
                _wait(readers.acquire_read if shared else readers.acquire_write, timeout, what)
            except (OSError, sqlite3.Error) as error:
                raise EvalstoreError(f"Can't write beside {what}: {error}.") from error
        if shared:
            door.close()
        yield
