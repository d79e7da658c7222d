"""What every command shares: store and output options, and the one place where errors become exit codes."""

import errno
import functools
import glob
import inspect
import json
import operator
import os
import sys
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer.core import TyperCommand

import evalstore
from evalstore.cli import interrupts
from evalstore.cli.progress import reporting, say
from evalstore.errors import EvalstoreError
from evalstore.options.base import Option, Options

if TYPE_CHECKING:
    from evalstore.results.base import Result

FAILED, STOPPED = 1, interrupts.STOPPED
_EVERYWHERE = "Store and output"

app = typer.Typer(
    help="Which run is best, is the difference real, and when did it get worse?",
    epilog="New here? `evalstore demo` writes a store, a report and a site to look around in.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def option(metavar: str, help: str, *names: str) -> Any:
    # The library says why a file can't be read, in one line.
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, readable=False)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A name, NAME~1, NAME@2026-03-01 or @ID.")]
_Store = Annotated[str | None, option("PATH", "Default: $EVALSTORE_STORE, or evalstore.duckdb.", "--store")]
_Memory = Annotated[str | None, option("SIZE", "Past this, such as 2GB, the engine spills to disk.")]
_Timeout = Annotated[float | None, option("SECONDS", "How long to wait for another process. Default: 600.")]
_Format = Annotated[Format | None, typer.Option(help="Default: table.", show_default=False)]
_All = Annotated[bool, switch("--all", "Show what a table usually leaves out.")]
_SHARED = {"store_path": _Store, "memory_limit": _Memory, "lock_timeout": _Timeout, "format": _Format}


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"evalstore {evalstore.__version__}")
        raise typer.Exit


@app.callback()
def _before(
    context: typer.Context,
    store_path: _Store = None,
    memory_limit: _Memory = None,
    lock_timeout: _Timeout = None,
    format: _Format = None,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """These options may stand before the command or after it."""


def _print(result: "Result", format: Format, everything: bool) -> None:
    from evalstore.reports import markdown, spreadsheet

    if format is Format.json:
        typer.echo(json.dumps(result.to_dict(), indent=2))
    elif format is Format.table:
        from rich.console import Console

        from evalstore.reports.terminal import print_result

        print_result(Console(highlight=False), result, everything)
    elif format is Format.latex:
        from evalstore.reports import latex

        typer.echo(latex.render(result, everything), nl=False)
    else:
        typer.echo(
            spreadsheet.render(result) if format is Format.csv else markdown.render(result, everything), nl=False
        )
    for note in getattr(result, "notes", ()):
        say("note", note)
    for error in getattr(result, "errors", ()):
        say("error", error)


def matching_files(names: list[str]) -> list[str]:
    """Windows' shells leave it to the program to expand `runs/*.csv`."""
    if sys.platform != "win32":
        return names
    return [path for name in names for path in sorted(glob.glob(name.replace("[", "[[]"))) or [name]]  # noqa: PTH207


def report_os_error(error: OSError) -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # So that Python's last flush is quiet.
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        say("error", f"The disk is full{f' at {error.filename}' if error.filename else ''}. Free some space.")
    elif not isinstance(error, BrokenPipeError):
        say("error", f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")


def _run(call: Callable[[], "Result"], format: Format, everything: bool) -> int:
    try:
        with reporting():
            result = call()
        _print(result, format, everything)
        sys.stdout.flush()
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


class _GroupedHelp(TyperCommand):
    """Lists options under their headings, which Typer does only in its boxed style."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else _EVERYWHERE
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _parameter(declared: Option) -> inspect.Parameter:
    """Only what the user typed is passed on, so defaults stay where they are declared."""
    details = typer.Option(
        *declared.flags,
        metavar=declared.metavar or None,
        help=declared.help,
        show_default=False,
        rich_help_panel=declared.group,
    )
    annotation = operator.getitem(cast(Any, Annotated), (declared.type.shell | None, details))
    return inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=None)


def command(takes: type[Options], *examples: str, shortens: bool = False) -> Callable[[Callable[..., "Result"]], None]:
    """Register a function that takes a `Store`, its arguments and the options `takes`, and returns what to print."""

    def register(function: Callable[..., "Result"]) -> None:
        @functools.wraps(function)
        def wrapper(context: typer.Context, everything: bool = False, **options: Any) -> None:
            before = context.parent.params if context.parent else {}
            after = {name: options.pop(name) for name in _SHARED}
            shared = {name: before.get(name) if value is None else value for name, value in after.items()}
            settings: dict[str, Any] = {
                name: shared[name] for name in ("memory_limit", "lock_timeout") if shared[name] is not None
            }

            def call() -> "Result":
                store = evalstore.Store(shared["store_path"], **settings)
                store._names_flags = True
                with interrupts.unwinding():
                    return function(store, **options)

            raise typer.Exit(_run(call, Format(shared["format"] or Format.table), everything))

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [
            parameter.replace(kind=keyword)
            for parameter in list(inspect.signature(function).parameters.values())[1:]
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        own += map(_parameter, takes.declared().values())
        own += [inspect.Parameter("everything", keyword, annotation=_All, default=False)] if shortens else []
        own += [inspect.Parameter(name, keyword, annotation=kind, default=None) for name, kind in _SHARED.items()]
        own.insert(0, inspect.Parameter("context", keyword, annotation=typer.Context))
        wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        app.command(cls=_GroupedHelp, epilog="\b\nExamples:\n" + "\n".join(f"  evalstore {line}" for line in examples))(
            wrapper
        )

    return register
