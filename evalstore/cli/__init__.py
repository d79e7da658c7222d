"""The command line: parse, make one library call, print. Importing it loads neither DuckDB nor SQLAlchemy."""

import atexit
import gc
import io
import sys

from evalstore.cli import ingest, compare, scoring, report, monitor, housekeeping  # isort: skip (--help lists commands in this order)
from evalstore.cli.shell import app

__all__ = ["app", "compare", "housekeeping", "ingest", "main", "monitor", "report", "scoring"]


def main() -> None:
    # Most of a short command's time goes on imports, which leave no garbage to look for.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="evalstore")
