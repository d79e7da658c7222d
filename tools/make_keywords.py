"""Writes evalstore/keywords.py, which shows each command's options to editors and type checkers."""

import textwrap
from pathlib import Path

import evalstore.store
from evalstore.compare.options import GroupsOptions, RunsOptions
from evalstore.interface.commands import COMMANDS

TARGET = Path(evalstore.store.__file__).with_name("keywords.py")
HEAD = '''"""Each command's options as keyword arguments. `make generate` writes this file from their declarations."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from evalstore.interface.values import Label, Pairs, Replacements, RunRef, Texts, Values
from evalstore.text.output import PathLike
from evalstore.text.times import Moment
'''


def source() -> str:
    lines = [HEAD]
    for command in COMMANDS:
        # The overloads of `runs` name the options of groups themselves.
        if declared := (RunsOptions if command.options is GroupsOptions else command.options).declared():
            lines.append(f"class {command.method.__name__.title().replace('_', '')}(TypedDict, total=False):")
        for option in declared.values():
            lines.append(f"    {option.name}: {option.type.accepts} | None")
            lines += textwrap.wrap(f'"""{option.help}"""', 116, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
