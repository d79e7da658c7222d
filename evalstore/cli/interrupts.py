"""Ctrl-C, from the first moment of a command."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

STOPPED = 2
MESSAGE = "Interrupted. Each run is whole in the store or absent from it."


def _leave(*_: object) -> None:
    # An exception raised in the middle of an import is swallowed, or comes out as another error.
    os.write(2, f"error: {MESSAGE}\n".encode())
    os._exit(STOPPED)


def leave_at_once() -> None:
    """Until a command's work begins there is nothing to undo. A job that ignores Ctrl-C goes on ignoring it."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)


@contextmanager
def unwinding() -> Iterator[None]:
    """While there is work to undo, Ctrl-C raises KeyboardInterrupt, whatever a library turns that into."""
    if signal.getsignal(signal.SIGINT) is not _leave:
        yield
        return
    presses = []

    def interrupt(*_: object) -> None:
        presses.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception as error:
        if presses:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, _leave)


def wait_then_leave(wait: Callable[[], None]) -> None:
    """For the app, which Ctrl-C is the normal end of. It doesn't wait for a page that is still being worked out."""
    with suppress(KeyboardInterrupt), unwinding():
        wait()
    os._exit(0)
