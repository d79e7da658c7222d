"""What a search can use of each column: its values, ranges of its numbers or dates, or the length of its text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, constant, double, f
from evalstore.diagnose import selection
from evalstore.diagnose.example_table import ExampleTable
from evalstore.estimates.arrays import Floats
from evalstore.stats.search import SMALLEST, Feature

_MOST_VALUES = 1000
# A column with an id's name may still be a category, such as a dozen store ids.
_MOST_NAMED_IDS = 100
_NAMED_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|idx|index|uuid|guid|key|hash))$|[a-z](Id|ID)$")
# Values that are often longer than this are text even where they repeat, as a question that is asked again does.
_LONGEST_NAME = 40
# Ranges start and end near these shares of the examples.
_CUTS = np.array([0.01, *np.arange(0.05, 0.96, 0.05), 0.99])


@dataclass(frozen=True)
class Dimension:
    """A feature, with the name and the values that `--where` knows it by."""

    name: str
    feature: Feature
    # Each code's text or, for ranges, the two numbers that it lies between.
    values: Sequence[Any]
    # Whether those numbers are days.
    dated: bool = False

    def value(self, first: int, last: int) -> str:
        if not self.feature.ordered:
            return str(self.values[first])
        ends = (self.values[first][0], self.values[last][1])
        low, high = (str(date.fromordinal(int(end))) if self.dated else f"{end:f}" for end in ends)
        return low if low == high else f"{low} to {high}"

    def condition(self, column: Expr, first: int, last: int) -> Expr:
        if not self.feature.ordered:
            return selection.equals(column, self.values[first])
        number = selection.as_day(column) if self.dated else selection.finite_number(column)
        return selection.between(number, float(self.values[first][0]), float(self.values[last][1]))


def _roundest(start: float, limit: float) -> Decimal:
    """The roundest number from `start` towards `limit`, which it may not reach."""
    exact, rising = Decimal(repr(float(start))), limit > start
    if start == 0 or (start * limit < 0 and math.isfinite(limit)):
        return Decimal(0)
    exponents = range(exact.adjusted() + 1, exact.adjusted() - 17, -1)
    for step in (Decimal(digit).scaleb(exponent) for exponent in exponents for digit in (5, 1)):
        found = ((exact / step).to_integral_value(ROUND_CEILING if rising else ROUND_FLOOR) * step).normalize()
        if float(found) < limit if rising else float(found) > limit:
            return found
    return exact


def _ranges(name: str, column: str, numbers: Floats, *, dated: bool = False) -> Dimension | None:
    """Bins that start at round numbers. A range includes both its ends, so its text selects exactly its examples."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered
    if len(distinct) < 2:
        return None
    firsts = np.arange(len(distinct))
    if len(distinct) > len(_CUTS) + 1:
        slack = np.minimum(0.025, np.minimum(_CUTS, 1 - _CUTS) / 2)
        lows, highs = (ordered[((_CUTS + side * slack) * (len(ordered) - 1)).astype(np.intp)] for side in (-1, 1))
        cuts = [float(_roundest(high, low)) if low < high else low for low, high in zip(lows, highs, strict=True)]
        # A value that holds many examples, such as 0, gets a bin to itself.
        after = np.searchsorted(distinct, lows[lows == highs], side="right")
        firsts = np.unique(np.concatenate([[0], np.searchsorted(distinct, cuts), after]))
        firsts = firsts[firsts < len(distinct)]
    # The outer ends are rounded outwards, by less than a bin.
    slack = (distinct[-1] - distinct[0]) / 50 if len(distinct) > len(_CUTS) + 1 and not dated else 0.0
    padded = np.concatenate([[distinct[0] - slack], distinct, [distinct[-1] + slack]])
    ends = np.append(firsts[1:], len(distinct))
    is_own_bin = len(firsts) == len(distinct)

    def bound(inner: float, outer: float) -> Decimal:
        return Decimal(repr(float(inner))).normalize() if is_own_bin or inner == outer else _roundest(inner, outer)

    bounds = [
        (bound(padded[a + 1], padded[a]), bound(padded[b], padded[b + 1])) for a, b in zip(firsts, ends, strict=True)
    ]
    codes = np.where(np.isnan(numbers), len(firsts), np.searchsorted(distinct[firsts], numbers, side="right") - 1)
    return Dimension(name, Feature(column, codes.astype(np.int16), len(firsts), ordered=True), bounds, dated)


def _profile(session: Session, values: Relation) -> Row:
    """Facts about a column, from each `text` in it and its number `n` of examples. Blanks count in no share."""
    text, number = values.c.text, selection.finite_number(values.c.text)
    filled = text != ""

    def share(condition: Expr) -> Any:
        return f.coalesce(double(f.sum(values.c.n).filter(condition)) / f.sum(values.c.n).filter(filled), constant(0))

    facts = {
        "distinct": f.count().filter(filled),
        "blank": f.count().filter(~filled),
        "examples": f.coalesce(f.sum(values.c.n).filter(filled), constant(0)),
        "numbers": share(number.is_not(None)),
        "whole_numbers": share(number == f.round(number)),
        "codes": share(sa.and_(f.regexp_matches(text, r"\d"), f.regexp_full_match(text, r"[!-~]+"))),
        "long_texts": share(f.length(text) > constant(_LONGEST_NAME)),
        "dates": share(selection.as_day(text).is_not(None)),
        "longest": f.max(f.length(text)),
        "low": f.min(number),
        "high": f.max(number),
    }
    return session.one(sa.select(*(value.label(name) for name, value in facts.items())))


def _is_id(name: str, profile: Row) -> bool:
    is_unique = profile.distinct > 0.9 * profile.examples
    if _NAMED_LIKE_AN_ID.search(name) and (is_unique or profile.distinct > _MOST_NAMED_IDS):
        return True
    # Whole numbers that all differ and leave few gaps are row numbers.
    return bool(is_unique and profile.whole_numbers == 1 and profile.high - profile.low < 2 * profile.distinct)


def dimensions(examples: ExampleTable, name: str, *, declared: bool) -> list[Dimension]:
    """A `declared` slice is never taken for an id."""
    session, column = examples.session, examples.columns[name]
    text = selection.as_text(column).label("text")
    values = session.stage(sa.select(text, f.sum(examples.table.c.s0_n).label("n")).group_by(text))
    common = sa.select(values.c.text).where(values.c.n >= constant(SMALLEST)).order_by(values.c.n.desc(), values.c.text)
    profile, texts = _profile(session, values), [row.text for row in session.rows(common.limit(_MOST_VALUES))]
    session.drop(values)
    if not declared and _is_id(name, profile):
        return []

    is_numeric, is_dated = profile.numbers >= 0.9, profile.dates >= 0.9 and profile.long_texts <= 0.2
    is_free_text = profile.codes < 0.5 and (profile.distinct * SMALLEST > profile.examples or profile.long_texts > 0.2)
    # Among times, a bare date is midnight, and `--where` would take it for the day.
    if is_dated and profile.longest > len("2026-03-01"):
        texts = [text for text in texts if not text]
    by_value = by_range = None
    if texts and profile.distinct + profile.blank > 1:
        by_value = Dimension(name, Feature(name, examples.codes(column, texts), len(texts)), texts)
    if is_numeric and not _NAMED_LIKE_AN_ID.search(name) and profile.distinct > 2:
        by_range = _ranges(name, name, examples.array(selection.finite_number(column)))
    elif is_dated:
        by_range = _ranges(name, name, examples.array(selection.as_day(column)), dated=True)
    elif is_free_text and not is_numeric and not declared:
        length = double(f.coalesce(f.length(column), constant(0)))
        by_range = _ranges(selection.length_name(name), name, examples.array(length))
    return [found for found in (by_value, by_range) if found]
