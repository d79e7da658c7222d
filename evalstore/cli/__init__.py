"""The command line: parse, make one library call, print. `commands` makes the commands from `Store`'s methods."""

import atexit
import gc
import io
import os
import sys

from evalstore.cli import interrupts


def main() -> None:
    interrupts.leave_at_once()
    # Most of a short command's time goes on imports, which leave no garbage to look for.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Our matrices are small, and OpenBLAS's idle threads would spin on the cores that the engine and the draws use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write to a pipe or a file in its legacy code page.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")

    # Nothing slow is imported before Ctrl-C has been taken over.
    from evalstore.cli.commands import app
    from evalstore.cli.output import report_os_error

    try:
        # On Windows Typer would take every argument, such as --score 'p_*', for a pattern of files.
        app(prog_name="evalstore", windows_expand_args=False)
    except OSError as error:  # from printing --help
        report_os_error(error)
        sys.exit(interrupts.STOPPED)
