"""Writes evalstore/options/keywords.py, which shows each command's options to editors and type checkers."""

import importlib
import pkgutil
import textwrap
from pathlib import Path

import evalstore.options
from evalstore.options.base import Options

TARGET = Path(evalstore.options.__file__).with_name("keywords.py")
HEAD = '''"""Each command's options as keyword arguments. `make generate` writes this file from their declarations."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from evalstore.options.values import Label, Pairs, Replacements, RunRef, Texts, Values
from evalstore.text.output import PathLike
from evalstore.text.times import Moment
'''


def commands() -> list[type[Options]]:
    """The classes named like `CompareOptions`."""
    names = (found.name for found in pkgutil.iter_modules(evalstore.options.__path__) if found.name != TARGET.stem)
    modules = [importlib.import_module(f"evalstore.options.{name}") for name in names]
    found = {value for module in modules for name, value in vars(module).items() if name.endswith("Options")}
    return sorted(found - {Options}, key=lambda options: options.__name__)


def source() -> str:
    lines = [HEAD]
    for options in commands():
        lines.append(f"class {options.__name__.replace('Options', 'Keywords')}(TypedDict, total=False):")
        for option in options.declared().values():
            lines.append(f"    {option.name}: {option.type.accepts} | None")
            lines += textwrap.wrap(f'"""{option.help}"""', 116, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
