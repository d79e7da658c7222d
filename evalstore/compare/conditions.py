"""Conditions on a run's metrics and tags, such as `macro_f1>0.8`."""

import operator
import re
from typing import Any, NamedTuple

from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.spelling import NUMBER
from evalstore.text.wording import quoted

_SIGNS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "=": operator.eq}
# A class's label, in brackets, may hold any sign.
_CONDITION = re.compile(r"([^<>=!~\[]+(?:\[.*\])?)\s*(<=|>=|!=|[<>=~])(.*)", re.DOTALL)


def as_number(value: str | float | None) -> float | None:
    return float(value) if isinstance(value, float | int) or (value and NUMBER.fullmatch(value)) else None


class Condition(NamedTuple):
    key: str
    sign: str
    wanted: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if (parts := _CONDITION.fullmatch(text)) is None:
            raise EvalstoreError(
                f"{flag('--where')} {quoted(text)} needs a metric or a tag, a sign and a value. The signs are =, !=, "
                "<, <=, >, >= and ~ for 'holds this text'."
            )
        return cls(parts[1].strip(), parts[2], parts[3].strip())

    def holds(self, value: str | float | None) -> bool:
        """Numbers compare by value, so 1e-3 is 0.001. A missing value only differs."""
        if self.sign == "~":
            return value is not None and self.wanted.casefold() in str(value).casefold()
        sides: tuple[Any, Any] = value, self.wanted
        if (wanted := as_number(self.wanted)) is not None:
            sides = as_number(value), wanted
        return self.sign == "!=" if sides[0] is None else bool(_SIGNS[self.sign](*sides))
