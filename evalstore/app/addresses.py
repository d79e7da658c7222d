"""A view's address, and the command that asks the same. An address's keys are the names of the command's options."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from evalstore.interface.commands import COMMANDS
from evalstore.interface.options import Option
from evalstore.interface.runs import Run
from evalstore.reports.pages.report_examples import shell_word


def words(value: Any) -> list[str]:
    """None, False and empty text are left out."""
    several = value if isinstance(value, list | tuple) else [value]
    return [
        f"@{it.id}" if isinstance(it, Run) else str(it) for it in several if it not in (None, "") and it is not False
    ]


def address(path: str, /, **parameters: Any) -> str:
    pairs = [(key, word) for key, value in parameters.items() for word in words(value)]
    return f"{path}?{urlencode(pairs, safe='@,:', errors='replace', quote_via=quote)}" if pairs else path


def declared(command: str) -> Mapping[str, Option]:
    return next(it.options for it in COMMANDS if it.method.__name__ == command).declared()


def command_line(command: str, arguments: Iterable[Any], options: Mapping[str, Any], store: str | None) -> str:
    known, flags, given = declared(command), [], words(list(arguments))
    for name, value in options.items():
        flag = known[name].flags[-1] if name in known else f"--{name}"
        for word in words(value):
            flags += [flag] if value is True else [f"{flag}={word}"] if word.startswith("-") else [flag, word]
    flags += ["--store", store] if store else []
    rest = [*flags, "--", *given] if any(word.startswith("-") for word in given) else [*given, *flags]
    return " ".join(["evalstore", command, *map(shell_word, rest)])
