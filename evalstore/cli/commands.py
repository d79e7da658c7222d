"""The Typer app, with a command for each of `Store`'s. Importing it loads neither DuckDB nor SQLAlchemy."""

import glob
import inspect
import operator
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer.core import TyperCommand, TyperGroup

import evalstore
from evalstore.cli import interrupts
from evalstore.cli.output import Format, run_and_print
from evalstore.cli.progress import say
from evalstore.errors import EvalstoreError
from evalstore.interface.commands import COMMANDS, Argument, Command
from evalstore.interface.options import COMMON, Option, Options
from evalstore.store import Store
from evalstore.text.wording import inert, listing, plural

JOBS = {
    "Store predictions and labels": ("demo", "ingest", "truth"),
    "Find the best run": ("runs", "metrics", "compare", "thresholds", "report", "serve"),
    "Look into mistakes and labels": ("examples", "example", "slices", "suspects", "sample"),
    "Watch a model over time": ("check", "history", "batch", "accept"),
    "Share": ("push", "pull", "export", "mlflow-export", "mlflow-import"),
    "Look after the store": ("sql", "tag", "delete", "backup", "compact"),
}


class _Jobs(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=_Jobs,
    help="Which run is best, is the difference real, and when did it get worse?",
    epilog="New here? `evalstore demo` writes a store, a report and a site to look around in.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _option(metavar: str, help: str | None, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar or None, help=help, show_default=False, **more)


_Store = Annotated[str | None, _option("PATH", "Default: $EVALSTORE_STORE, or evalstore.duckdb.", "--store")]
_Memory = Annotated[str | None, _option("SIZE", "Past this, such as 2GB, the engine spills to disk.")]
_Timeout = Annotated[float | None, _option("SECONDS", "How long to wait for another process. Default: 600.")]
_Format = Annotated[Format | None, _option("", "Default: table.")]
# These may stand before the command or after it.
_SHARED = {"path": _Store, "memory_limit": _Memory, "lock_timeout": _Timeout, "format": _Format}


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"evalstore {evalstore.__version__}")
        raise typer.Exit


@app.callback()
def _before(
    path: _Store = None,
    memory_limit: _Memory = None,
    lock_timeout: _Timeout = None,
    format: _Format = None,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


class _Command(TyperCommand):
    """Lists options under their headings, which Typer does only in its boxed style."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would take the last of an option's two values without a word."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                raise typer.BadParameter(
                    f"it takes one value, and was given {times} times.", ctx, param_hint=parameter.opts[-1:]
                )
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Store and output"
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in sorted(sections.items(), key=lambda it: (it[0] != "Arguments", it[0] != COMMON)):
            with formatter.section(heading):
                formatter.write_dl(records)


def _parameter(name: str, kind: Any, details: Any = None, default: Any = None) -> inspect.Parameter:
    annotation = kind if details is None else operator.getitem(cast(Any, Annotated), (kind | None, details))
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _of_option(option: Option) -> inspect.Parameter:
    """What the user didn't type is None, so defaults stay where they are declared."""
    details = _option(option.metavar, option.help, *option.flags, rich_help_panel=option.group)
    return _parameter(option.name, option.type.shell, details)


def _of_argument(name: str, argument: Argument) -> list[inspect.Parameter]:
    usage = f"[{argument.usage}]" if argument.flags else argument.usage
    details = typer.Argument(metavar=usage, help=argument.help, show_default=False)
    default = None if usage.startswith("[") else inspect.Parameter.empty
    flagged = _option(argument.usage, "The same as the argument.", *argument.flags, rich_help_panel="Options")
    own = _parameter(name, list[str] if "..." in usage else str, details, default)
    return [own, _parameter(f"{name}_flagged", str, flagged)] if argument.flags else [own]


def matching_files(names: list[str]) -> list[str]:
    """Windows' shells leave it to the program to expand `runs/*.csv`."""
    if sys.platform != "win32":
        return names
    return [path for name in names for path in sorted(glob.glob(name.replace("[", "[[]"))) or [name]]  # noqa: PTH207


def _value(argument: Argument, given: Any, flagged: str | None) -> Any:
    if argument.flags and (given is None) == (flagged is None):
        raise EvalstoreError(f"Name one file to write, with {argument.flags[0]} {argument.usage}.")
    if argument.usage == "FILE...":
        return matching_files(given)
    return given or [] if "..." in argument.usage else flagged or given


def _add(command: Command, call: Callable[..., Any], *extra: inspect.Parameter) -> None:
    arguments = {f"argument{number}": argument for number, argument in enumerate(command.arguments)}

    def run(context: typer.Context, everything: bool | None, **typed: Any) -> None:
        before = context.parent.params if context.parent else {}
        for name in _SHARED:
            if None not in (before.get(name), typed[name]) and before[name] != typed[name]:
                parameter = next(it for it in context.command.params if it.name == name)
                raise typer.BadParameter(
                    "it was also given before the command, with another value.", context, param_hint=parameter.opts[-1:]
                )
        shared = {name: before.get(name) if (after := typed.pop(name)) is None else after for name in _SHARED}
        format = Format(shared.pop("format") or Format.table)

        def work() -> Any:
            values = [_value(it, typed.pop(name), typed.pop(f"{name}_flagged", None)) for name, it in arguments.items()]
            store = Store(**{name: value for name, value in shared.items() if value is not None})
            with interrupts.unwinding():
                return call(store, *values, **typed)

        raise typer.Exit(run_and_print(work, format, bool(everything)))

    parameters = [
        _parameter("context", typer.Context),
        *(parameter for name, argument in arguments.items() for parameter in _of_argument(name, argument)),
        *map(_of_option, command.options.declared().values()),
        *extra,
        _parameter("everything", bool, _option("", "Show what a table usually leaves out.", "--all")),
        *(_parameter(name, kind) for name, kind in _SHARED.items()),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(
        command.method.__name__.replace("_", "-"),
        cls=_Command,
        help=str(inspect.getdoc(command.method)).partition("\n\n")[0],
        epilog="\b\nExamples:\n" + "\n".join(f"  evalstore {line}" for line in command.examples),
    )(run)


def demo(store: Store, folder: str | None) -> Any:
    """Write a demo store, report and site into a folder."""
    from evalstore.demo import run_demo

    return run_demo(Path(folder or "evalstore-demo"))


def _delete_if_confirmed(store: Store, runs: list[str], yes: bool | None, **options: Any) -> Any:
    found = store.delete(runs, experiment=options["experiment"], dry_run=True)
    if options["dry_run"]:
        return found
    if not yes:
        names = listing((f"{run.name} (@{run.id}, {run.evaluated_at:%Y-%m-%d})" for run in found), 20)
        print(f"Delete {inert(names)} for good? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise EvalstoreError("Nothing was deleted. Answer y, or give --yes.")
    deleted = store.delete(found)
    say("note", f"Deleted {plural(len(deleted), 'run')}. `evalstore compact` gives back the disk space.")
    return deleted


_add(Command(demo, Options, [Argument("[DIR]", "Default: evalstore-demo.")], ["demo", "demo my-folder"]), demo)
for _command in COMMANDS:
    if _command.method is inspect.unwrap(Store.delete):
        yes = _option("", "Don't ask.", "--yes", "-y", rich_help_panel="Options")
        _add(_command, _delete_if_confirmed, _parameter("yes", bool, yes))
    else:
        _add(_command, _command.method)
