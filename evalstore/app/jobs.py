"""Work on threads of its own, so that a slow page can show its progress, and holds up no other."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from starlette.responses import Response

from evalstore.text.notes import logged_with_flags

# A finished page that its browser hasn't fetched by then is out of date.
_FRESH_SECONDS = 10
# A change's outcome is kept for longer, since it can't be made again.
_OUTCOME_SECONDS = 3600


class PageJob:
    def __init__(self) -> None:
        self.outcome = Future[Response]()
        self.stage, self.warnings = "", list[str]()
        self.started, self.expires = time.monotonic(), float("inf")


CURRENT = contextvars.ContextVar[PageJob]("job")


class Jobs(logging.Handler):
    """The library logs its stages at INFO and its warnings at WARNING."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: dict[str, PageJob] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if (job := CURRENT.get(None)) is None:
            return
        text = logged_with_flags(record)
        if record.levelno >= logging.WARNING and hasattr(record, "code"):
            job.warnings.append(text)
        else:
            job.stage = text

    @contextmanager
    def listening(self) -> Iterator[None]:
        log = logging.getLogger("evalstore")
        level = log.level
        log.addHandler(self)
        log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
        try:
            yield
        finally:
            log.removeHandler(self)
            log.setLevel(level)

    def find(self, key: str) -> PageJob | None:
        self._jobs = {name: job for name, job in self._jobs.items() if job.expires > time.monotonic()}
        return self._jobs.get(key)

    def start(self, key: str, work: Callable[[], Response], *, is_change: bool) -> PageJob:
        job = self._jobs[key] = PageJob()
        job.outcome.set_running_or_notify_cancel()

        def run() -> None:
            CURRENT.set(job)
            try:
                job.outcome.set_result(work())
            except Exception as error:
                job.outcome.set_exception(error)
            job.expires = time.monotonic() + (_OUTCOME_SECONDS if is_change else _FRESH_SECONDS)

        threading.Thread(target=run, daemon=True).start()
        return job

    def forget(self, key: str) -> None:
        self._jobs.pop(key, None)
