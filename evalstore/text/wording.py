"""Numbers, lists and users' text as they appear in messages and pages."""

import difflib
import math
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import ROUND_FLOOR, Decimal

_CONTROLS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"
)


def inert(text: str, keep: str = "") -> str:
    """Spell out control characters, so that text can't steer a terminal or break an XML document."""
    return _CONTROLS.sub(
        lambda found: found[0] if found[0] in keep else found[0].encode("unicode_escape").decode(), text
    )


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quoted(value: object) -> str:
    return f"'{inert(shorten(str(value), 80))}'"


def listing(items: Iterable[str], most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = list(items)
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted_listing(items: Iterable[object], most: int = 5) -> str:
    return listing(map(quoted, items), most)


def plural(count: float, noun: str) -> str:
    if count != 1:
        noun = noun[:-1] + "ies" if noun.endswith("ry") else noun + ("es" if noun.endswith("s") else "s")
    return f"{amount(count)} {noun}"


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choices, or nothing where none is close."""
    close = difflib.get_close_matches(word, list(choices), n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(map(quoted, close))}?" if close else ""


def _decimals(value: float, digits: int) -> int:
    """A latency or a total trades its decimals for its whole digits."""
    return max(digits - sum(abs(value) >= power for power in (10, 100, 1000, 10_000)), 0)


def _needs_more(value: float, digits: int) -> bool:
    """A rate or a cost per request can be millionths, and needs two significant digits all the same."""
    return 1e-12 < abs(value) < 10.0 ** (1 - digits) * (1 - 1e-9)


def _digits_for(value: float, digits: int) -> int:
    while _needs_more(value, digits) or (1 - 10.0**-digits / 2 <= abs(value) < 1 - 1e-12):
        digits += 1
    return digits


def number(value: float | None, digits: int = 4) -> str:
    """A metric's value. An imperfect one takes the digits that tell it from a perfect 0 or 1."""
    if value is None:
        return "–"
    if abs(value) >= 10:
        return f"{value:,.{_decimals(value, digits)}f}".replace("-", "−")
    return f"{value:z.{_digits_for(value, digits)}f}".replace("-", "−")


def threshold(value: float) -> str:
    """Six significant digits, of its distance from 1 too. It is rounded down, so that the score at it stays in."""
    exact = Decimal(repr(value))
    nearest_end = min(abs(exact), abs(1 - exact)) or Decimal(1)
    short = exact.quantize(Decimal(1).scaleb(nearest_end.adjusted() - 5), ROUND_FLOOR)
    return repr(float(short)).removesuffix(".0")


def signed(value: float | None, digits: int = 4) -> str:
    """A difference, with as many digits as it takes to show that it is not zero."""
    if value is None:
        return "–"
    if abs(value) < 1e-12:
        return f"{0:.{digits}f}"
    if abs(value) >= 10:
        return f"{value:+,.{_decimals(value, digits)}f}".replace("-", "−")
    while not round(value, digits) or (digits >= 4 and _needs_more(value, digits)):
        digits += 1
    return f"{value:+.{digits}f}".replace("-", "−")


def amount(value: float | None) -> str:
    """A count, which weights can make fractional."""
    if value is None:
        return "–"
    if float(value).is_integer():
        return f"{value:,.0f}"
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def percent(share: float) -> str:
    """One that is near 0% or 100% has the digits that tell it from those."""
    nearest_end = 100 * min(share, 1 - share)
    digits = 0 if nearest_end < 1e-9 else max(1, 1 - math.floor(math.log10(nearest_end)))
    return f"{100 * share:z.{digits}f}%"


def p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return "<0.0001" if value < 1e-4 else f"{value:.4f}" if value < 0.01 else f"{value:.3f}"


def p_clause(value: float | None) -> str:
    text = p_value(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%B %Y}"
