"""Warnings and progress, on standard error. Progress shows only on a terminal, and only once the work is slow."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from evalstore.text.notes import logged_with_flags
from evalstore.text.wording import inert

_QUIET_SECONDS = 1.5


def say(kind: str, message: str) -> None:
    print(f"{kind}: {inert(message)}", file=sys.stderr)


class _Reporter(logging.Handler):
    """The library logs its stages at INFO and its warnings at WARNING."""

    def __init__(self) -> None:
        super().__init__()
        self.stage = ""
        self.done = threading.Event()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say("hint" if hasattr(record, "hint") else "warning", logged_with_flags(record))
        else:
            self.stage = inert(record.getMessage())

    def spin(self) -> None:
        start = time.monotonic()
        # A command that names no stage may be asking a question, which a spinner would write over.
        while not self.done.wait(_QUIET_SECONDS) and not self.stage:
            pass
        if self.done.is_set():
            return
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(self.stage)) as status:
            while not self.done.wait(0.2):
                status.update(Text(f"{self.stage} ({time.monotonic() - start:.0f} s)"))


@contextmanager
def reporting() -> Iterator[None]:
    log, reporter = logging.getLogger("evalstore"), _Reporter()
    spinner = threading.Thread(target=reporter.spin, daemon=True) if sys.stderr.isatty() else None
    level = log.level
    log.addHandler(reporter)
    log.setLevel(logging.INFO)
    if spinner:
        spinner.start()
    try:
        yield
    finally:
        reporter.done.set()
        if spinner:
            spinner.join()
        log.removeHandler(reporter)
        log.setLevel(level)
