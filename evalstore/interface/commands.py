"""How a method of `Store` is declared as a command. The command line is made from these declarations."""

import functools
import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from evalstore.interface.options import Options
from evalstore.interface.results import with_keywords
from evalstore.text.notes import Note

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Argument:
    """`usage` is how `--help` shows it: RUN is one value, RUN... several, and in brackets it may be left out."""

    usage: str
    help: str | None = None
    # Flags that may give it in its place, as `-o FILE` does.
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Command:
    """`method` takes the store, then each of the `arguments`, and then the `options` as keywords."""

    method: Callable[..., Any]
    options: type[Options]
    arguments: Sequence[Argument]
    examples: Sequence[str]


COMMANDS: list[Command] = []

RUN = Argument("RUN", "A name, NAME~1, NAME@2026-03-01, NAME@step=3 or @ID.")
RUNS = Argument("RUN...")
ANY_RUNS = Argument("[RUN...]", "Default: every run.")


def command(options: type[Options], *arguments: Argument, examples: Sequence[str]) -> Callable[[F], F]:
    """Make a method a command, whose help is its docstring's first paragraph.

    For Python's users, the options are spelt out in its signature and docstring, and its notes name them as keywords.
    """

    def declare(method: F) -> F:
        COMMANDS.append(Command(method, options, arguments, examples))

        @functools.wraps(method)
        def call(*given: Any, **keywords: Any) -> Any:
            return with_keywords(method(*given, **keywords))

        if declared := options.declared().values():
            signature, kind = inspect.signature(method), inspect.Parameter.KEYWORD_ONLY
            *own, _ = signature.parameters.values()
            named = (inspect.Parameter(o.name, kind, default=o.default, annotation=o.type.accepts) for o in declared)
            call.__signature__ = signature.replace(parameters=[*own, *named])  # type: ignore[attr-defined]
            lines = "".join(f"\n    {option.name}: {option.help}" for option in declared)
            call.__doc__ = f"{inspect.getdoc(method)}\n\nOptions:{lines}"
        return cast(F, call)

    return declare


def _name_keywords(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(part.with_keywords() if isinstance(part, Note) else part for part in record.args)
    return True


logging.getLogger("evalstore").addFilter(_name_keywords)
