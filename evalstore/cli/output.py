"""Printing a result, and the one place where errors become exit codes."""

import errno
import importlib
import json
import os
import sys
from collections.abc import Callable
from enum import StrEnum

import typer

from evalstore.app.results import Serving
from evalstore.cli import interrupts
from evalstore.cli.progress import reporting, say
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Result

FAILED, STOPPED = 1, interrupts.STOPPED


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def _print(result: Result, format: Format, everything: bool) -> None:
    if format is Format.json:
        # A program that starts the app reads one line, since the output doesn't end.
        typer.echo(json.dumps(result.to_dict(), indent=None if isinstance(result, Serving) else 2))
    elif format is Format.table:
        from rich.console import Console

        from evalstore.interface.terminal import print_result

        print_result(Console(highlight=False), result, everything)
    elif format is Format.csv:
        from evalstore.reports import spreadsheet

        typer.echo(spreadsheet.render(result), nl=False)
    else:
        typer.echo(importlib.import_module(f"evalstore.reports.{format}").render(result, everything), nl=False)
    for note in getattr(result, "notes", ()):
        say("note", note)
    for error in getattr(result, "errors", ()):
        say("error", error)


def report_os_error(error: OSError) -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # So that Python's last flush is quiet.
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        say("error", f"The disk is full{f' at {error.filename}' if error.filename else ''}. Free some space.")
    elif not isinstance(error, BrokenPipeError):
        say("error", f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")


def run_and_print(work: Callable[[], Result], format: Format, everything: bool) -> int:
    """Returns the exit code."""
    try:
        with reporting():
            result = work()
        _print(result, format, everything)
        sys.stdout.flush()
        if isinstance(result, Serving):
            interrupts.wait_then_leave(result.wait)
        return STOPPED if getattr(result, "errors", ()) else 0 if getattr(result, "passed", True) else FAILED
    except EvalstoreError as error:
        say("error", error.with_flags)
    except (KeyboardInterrupt, typer.Abort):
        say("error", interrupts.MESSAGE)
    except OSError as error:
        report_os_error(error)
    except Exception as error:
        # Exit 1 would read as a failed check.
        if os.environ.get("EVALSTORE_DEBUG"):
            raise
        say("error", f"This is a fault in evalstore: {type(error).__name__}: {error}. EVALSTORE_DEBUG=1 shows where.")
    return STOPPED
