"""Options that may come as one value or several, from a shell, a TOML file or Python."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.wording import quoted

Texts = str | Iterable[str]
Pairs = str | Iterable[str] | Mapping[str, Any]


def texts(value: object) -> tuple[str, ...]:
    """One value or several, as distinct texts in their order."""
    if value is None:
        return ()
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(dict.fromkeys(str(item) for item in several))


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


def finite(value: Any, flag: str, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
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


def beta(value: Any) -> float | None:
    return None if value is None else finite(value, "--beta", 1e-6, 1e6)


def zero_division(value: object) -> float | None:
    """What an undefined value counts as, or None to leave it out."""
    choices = {"0": 0.0, "0.0": 0.0, "1": 1.0, "1.0": 1.0, "skip": None}
    if str(value) not in choices:
        raise EvalstoreError(f"--zero-division can't be {quoted(value)}. The choices are 0, 1 and skip.")
    return choices[str(value)]


def draws(resamples: Any, seed: Any) -> tuple[int, int]:
    return whole(resamples, "--resamples", 100, 1_000_000), whole(seed, "--seed", 0, 2**53)


def flat(values: Iterable[Any]) -> list[Any]:
    """Arguments that may be given one by one or as a list."""
    return [
        item
        for value in values
        for item in (value if isinstance(value, Sequence) and not isinstance(value, str) else [value])
    ]
