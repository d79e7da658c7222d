"""The types of value that options take, from a shell, a TOML file or Python."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec

from evalstore.errors import EvalstoreError
from evalstore.interface.options import ValueType
from evalstore.interface.runs import Run
from evalstore.text.times import parse_since, parse_time
from evalstore.text.wording import listing, quoted

Texts = str | Iterable[str]
Pairs = str | Iterable[str] | Mapping[str, Any]
Replacements = str | Iterable[str] | Mapping[Any, Any]
Label = str | int | float | bool
RunRef = str | int | Run


class Values(Protocol):
    """A list, an array, a series or a data frame."""

    def __len__(self) -> int: ...


def _several(value: object) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def texts(value: object) -> tuple[str, ...]:
    """One value or several, as distinct texts in their order."""
    return () if value is None else tuple(dict.fromkeys(map(str, _several(value))))


def pairs(value: Pairs | None, flag: str, *, split_last: bool = False) -> list[tuple[str, str]]:
    """A mapping, or texts of the form KEY=VALUE. `split_last` lets the key hold `=`, as a label may."""
    if isinstance(value, Mapping):
        return [(str(key), str(item)) for key, item in value.items()]
    found = []
    for text in texts(value):
        key, sign, item = text.rpartition("=") if split_last else text.partition("=")
        if not (sign and key.strip()):
            raise EvalstoreError(f"{flag} {quoted(text)} is not of the form KEY=VALUE.")
        found.append((key.strip(), item.strip()))
    return found


def flat(values: Iterable[Any]) -> list[Any]:
    """Arguments that may be given one by one or as a list."""
    return [
        item
        for value in values
        for item in (value if isinstance(value, Sequence) and not isinstance(value, str) else [value])
    ]


def finite(value: Any, flag: str, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)  # Unlike JSON, this reads .5 and NumPy's types.
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise EvalstoreError(f"{flag} needs a number, not {quoted(value)}.")
    if not low <= number <= high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise EvalstoreError(f"{flag} must be {span}, not {number:g}.")
    return number


def whole(value: Any, flag: str, low: int, high: int = 10**9 - 1) -> int:
    number = finite(value, flag, low, high)
    if not number.is_integer():
        raise EvalstoreError(f"{flag} must be a whole number, not {number:g}.")
    return int(number)


def _text(value: Any, flag: str) -> str:
    if isinstance(value, list | tuple | Mapping):
        raise EvalstoreError(f"{flag} takes one value, not {quoted(value)}.")
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _switch(value: Any, flag: str) -> bool:
    try:
        return msgspec.convert(value, bool, strict=False)
    except msgspec.ValidationError:
        raise EvalstoreError(f"{flag} must be true or false, not {quoted(value)}.") from None


def number(low: float = -math.inf, high: float = math.inf) -> ValueType:
    return ValueType("float", float, lambda value, flag: finite(value, flag, low, high))


def integer(low: int, high: int = 10**9 - 1) -> ValueType:
    return ValueType("int", int, lambda value, flag: whole(value, flag, low, high))


def integers(low: int) -> ValueType:
    return ValueType("int | Iterable[int]", list[int], lambda v, flag: tuple(whole(x, flag, low) for x in texts(v)))


def limits(low: float = -math.inf) -> ValueType:
    """Numbers by metric, as in `recall[fraud]=0.8`."""

    def read(value: Any, flag: str) -> tuple[tuple[str, float], ...]:
        return tuple((key, finite(text, f"{flag} {key}", low)) for key, text in pairs(value, flag, split_last=True))

    return ValueType("Pairs", list[str], read)


def choice(choices: Mapping[str, Any], accepts: str = "", **aliases: str) -> ValueType:
    """One of the keys of `choices`, in any case, which stands for its value."""

    def read(value: Any, flag: str) -> Any:
        word = _text(value, flag).lower()
        if (word := aliases.get(word, word)) not in choices:
            raise EvalstoreError(f"{flag} can't be {quoted(value)}. The choices are {listing(choices, 10)}.")
        return choices[word]

    return ValueType(accepts or f"Literal{[*choices, *aliases]}", str, read)


TEXT = ValueType("str", str, _text)
TEXTS = ValueType("Texts", list[str], lambda value, flag: texts(value))
LABEL = ValueType("Label", str, _text)
LABELS = ValueType("Label | Iterable[Label]", list[str], TEXTS.read)
# With no file, `ingest` takes a column's values in the place of its name.
COLUMN = ValueType("str | Values", str, _text)
COLUMNS = ValueType("Texts | Values", list[str], TEXTS.read)
SWITCH = ValueType("bool", bool, _switch)
PAIRS = ValueType("Pairs", list[str], lambda value, flag: dict(sorted(pairs(value, flag))))
TIME = ValueType("Moment", str, lambda value, flag: parse_time(value))
SINCE = ValueType("Moment", str, lambda value, flag: parse_since(value))
PATH = ValueType("PathLike", str, lambda value, flag: Path(_text(value, flag)))
SOURCE = ValueType("PathLike | Values", str, lambda value, flag: value)
RUN = ValueType("RunRef", str, lambda value, flag: value if isinstance(value, Run | int) else _text(value, flag))
