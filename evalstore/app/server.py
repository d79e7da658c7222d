"""Starting and stopping the web server."""

import errno
import os
import socket
import threading
import webbrowser

import uvicorn

import evalstore
from evalstore.app.guard import Guard
from evalstore.app.jobs import Jobs
from evalstore.app.media import Media
from evalstore.app.options import USUAL_PORT, ServeOptions
from evalstore.app.results import Serving
from evalstore.app.routes import application
from evalstore.app.visit import Site
from evalstore.errors import EvalstoreError


def _listen(options: ServeOptions, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        return socket.create_server((options.host, port), family=family)
    except OSError as error:
        if options.port is None and port and error.errno == errno.EADDRINUSE:
            return _listen(options, 0)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such host"
        raise EvalstoreError(
            f"Can't listen on port {port} of {options.host}: {cause}. Choose another {options.flag('port')} or "
            f"{options.flag('host')}."
        ) from error


def serve(store: "evalstore.Store", options: ServeOptions) -> Serving:
    store.find()  # A file that is no store is refused here, and not on every page.
    listener, jobs = _listen(options, USUAL_PORT if options.port is None else options.port), Jobs()
    site = Site(store, jobs, Media(options.media), options.read_only)
    guard = Guard(application(site), options.host, read_only=options.read_only)
    config = uvicorn.Config(
        guard, log_config=None, access_log=False, lifespan="off", proxy_headers=False, timeout_graceful_shutdown=1
    )
    server, stopped = uvicorn.Server(config), threading.Event()

    def run() -> None:
        try:
            with listener, jobs.listening():
                server.run([listener])
        finally:
            stopped.set()

    def wait() -> None:
        while not stopped.wait(0.5):  # On Windows, Ctrl-C doesn't end a wait that has no limit.
            pass

    def stop() -> None:
        server.should_exit = True
        wait()

    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/?token="
    threading.Thread(target=run, daemon=True).start()
    if not options.no_open:
        # Other users can read a browser's command line, so that gets a token which works once.
        threading.Thread(target=webbrowser.open, args=[address + guard.ticket()], daemon=True).start()
    return Serving(address + guard.token, stop, wait)
