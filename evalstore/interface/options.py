"""How an option is declared: once, as a field of its command's options class."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.wording import nearest, quoted

# The group of options that --help lists first.
COMMON = "Most used"


@dataclass(frozen=True)
class ValueType:
    # The annotation that Python callers see, and the type that the command line parses.
    accepts: str
    shell: Any
    # Checks a value from any of the three, and gives it in the field's type. The second argument names the option.
    read: Callable[[Any, str], Any]


@dataclass(frozen=True)
class Option:
    name: str
    type: ValueType
    metavar: str
    help: str
    # The heading that `--help` lists it under.
    group: str
    flags: tuple[str, ...]
    default: Any


def option(
    type: ValueType, metavar: str, help: str, default: Any = None, *, group: str = "Options", flags: str = ""
) -> Any:
    """A field of an options class. `flags` are needed only where they don't follow from its name."""
    declared = {"type": type, "metavar": metavar, "help": help, "group": group, "flags": tuple(flags.split())}
    return dataclasses.field(default_factory=lambda: default, metadata=declared | {"default": default})


@functools.cache
def _declared(options: type) -> dict[str, Option]:
    found = {}
    for field in dataclasses.fields(options):
        flags = field.metadata["flags"] or ("--" + field.name.replace("_", "-"),)
        found[field.name] = Option(field.name, **{**field.metadata, "flags": flags})
    return found


@dataclass(frozen=True)
class Options:
    """The checked options of one command."""

    command: ClassVar[str]

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return dict(_declared(cls))  # type: ignore[arg-type]

    @classmethod
    def flag(cls, name: str) -> str:
        return flag(cls.declared()[name].flags[-1])

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """None stands for an option's default."""
        known, values = cls.declared(), {}
        for key, value in given.items():
            if key not in known:
                raise EvalstoreError(f"{cls.command} has no option {quoted(key)}.{nearest(key, known)}")
            if value is not None:
                values[key] = known[key].type.read(value, cls.flag(key))
        options = cls(**values)
        options.check()
        return options

    def check(self) -> None:
        """Refuse options that don't go together."""

    def is_set(self, name: str) -> bool:
        """Whether an option differs from its default."""
        value, default = getattr(self, name), self.declared()[name].default
        return value is not None if default is None else bool(value != default)
