"""Nightly files, a clock and an inbox, for tests that run a batch night after night."""

import itertools
import json
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

from evalstore.text import times
from tests.helpers import write


def night_file(*, missed=10, refunds=0, noise=0):
    """200 examples each of a and b. `missed` of the b's are wrong, and so is every example of the class refund."""
    rows = [("a", "b" if index < 10 + noise else "a") for index in range(200)]
    rows += [("b", "a" if index < missed else "b") for index in range(200)] + [("refund", "a")] * refunds
    return "id,truth,prediction\n" + "".join(f"{index},{truth},{guess}\n" for index, (truth, guess) in enumerate(rows))


def deliver(name, day, text=None, **shape):
    return write(f"in/{name}/2026-03-{day:02}.csv", night_file(**shape) if text is None else text)


class Clock:
    """Stands at half past five on a morning in March 2026, and moves on by a second whenever it is read."""

    def __init__(self, monkeypatch):
        import evalstore.batch.runner
        import evalstore.monitor.acceptance  # noqa: F401

        self.day, ticks, real = 1, itertools.count(), times.now

        def now():
            return datetime(2026, 3, self.day, 5, 30, tzinfo=UTC) + timedelta(seconds=next(ticks))

        for name, module in list(sys.modules.items()):
            if name.startswith("evalstore.") and getattr(module, "now", None) is real:
                monkeypatch.setattr(module, "now", now)


@contextmanager
def inbox():
    """A server on loopback for Apprise's json:// URLs. It keeps the `messages` while its `status` is 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.messages += [message | {"path": self.path}] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status, server.url = [], 200, f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
