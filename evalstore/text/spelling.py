"""When two spellings are one label, and the order that labels sort in."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

# Everything that str.strip removes, and the zero-width characters that come along with pasted text.
SPACES = (
    " \t\n\r\x0b\x0c\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\u200b\ufeff"
)
AS_DIGIT = {"true": "1", "false": "0"}

FORMULA = re.compile(r"^(?:[=@\t\r]|[+-][\s\S])")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
# A whole number as a float prints: 1.0, or 1.000e+00 from numpy.savetxt; or with a sign, as libsvm's +1.
# Not 007.0 or 1e3, which may be codes.
_FLOAT = re.compile(r"[+-]?(0|[1-9]\d*)\.0+|[+-]?\d\.\d+[eE][+-]\d\d|\+(0|[1-9]\d{0,17})", re.ASCII)


def clean(text: str | None) -> str:
    return unicodedata.normalize("NFC", (text or "").strip(SPACES))


def key_of(label: str) -> str:
    """The form in which spellings of one label are equal."""
    if label.lower() in AS_DIGIT:
        return label.lower()
    if _FLOAT.fullmatch(label) and (value := Decimal(label)) == value.to_integral_value():
        return str(int(value))
    return label


def sort_key(label: str) -> tuple[int, Decimal, str, str]:
    """Numbers first, by value; then text, whatever its case."""
    if NUMBER.fullmatch(label):
        return (0, Decimal(label), "", label)
    return (1, Decimal(0), label.casefold(), label)


def find_key(text: object, classes: Iterable[tuple[str, str]]) -> str | None:
    """The key of the class that a user means by `text`, among (label, key) pairs."""
    keys = dict(classes)
    label = clean(str(text))
    if label in keys:
        return keys[label]
    key = key_of(label)
    known = set(keys.values())
    return next((guess for guess in (key, AS_DIGIT.get(key)) if guess in known), None)


def as_spreadsheet_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running `=1+1` as a formula. Numbers and lone signs need none."""
    return "'" + text if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def digit_key(text: str) -> str:
    """A label's key, with true as 1 and false as 0."""
    key = key_of(clean(text))
    return AS_DIGIT.get(key, key)
