"""Signs that a single-label run's scores are not those of the classes that they were taken for."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.label_checks import Misreading
from evalstore.columns.labels import Labels
from evalstore.columns.scores import Scores
from evalstore.columns.staging import Aligned
from evalstore.columns.table import Column
from evalstore.db.catalog import Class
from evalstore.db.sql import Relation, constant, f
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

# At most this many rows are checked, and a class needs at least this many to show anything.
_MOST_ROWS, _FEWEST_ROWS = 200_000, 5
_NEARLY_ALL = 0.9


def _named_after(column: Column, classes: Sequence[Class]) -> int | None:
    """The code of the class that a column such as `ham`, `p_ham` or `p0` is named after."""
    name = roles.plain_name(column.name)
    for found in sorted(classes, key=lambda found: -len(found.label)):
        if re.search(rf"(^|_|(?<=[a-z])(?=\d)){re.escape(roles.plain_name(found.label))}$", name):
            return found.code
    return None


class _ScoreStats(NamedTuple):
    """The mean and range of the lone score over some rows."""

    mean: float
    low: float
    high: float


def _score_stats(
    aligned: Aligned, rows: Relation, by: str, labels: Labels, code: int
) -> tuple[_ScoreStats, _ScoreStats] | None:
    """Where the column `by` is the class, and where it is another. None if either has too few rows to show anything."""
    score = lists.item(rows.c.scores, 1)
    query = sa.select(rows.c[by], f.count(), f.sum(score), f.min(score), f.max(score)).group_by(rows.c[by])
    found, sides = [row for row in aligned.engine.rows(query) if row[0] in labels.codes], []
    for wanted in (True, False):
        own = [row for row in found if (labels.codes[row[0]] == code) == wanted]
        if (size := sum(row[1] for row in own)) < _FEWEST_ROWS:
            return None
        mean = sum(row[2] for row in own) / size
        sides.append(_ScoreStats(mean, low=min(row[3] for row in own), high=max(row[4] for row in own)))
    return sides[0], sides[1]


def _against_one(aligned: Aligned, rows: Relation, labels: Labels, code: int) -> list[Note]:
    if (sides := _score_stats(aligned, rows, "prediction", labels, code)) is None:
        return []
    (chosen, others), label = sides, quoted(labels.classes[code].label)
    taken = f"The score is taken as that of {label}"
    # A winner has at least an even share. A strict threshold explains high scores too, but not an overlap.
    is_high = 1 / len(labels.classes) <= min(chosen.low, others.low) and max(chosen.high, others.high) <= 1
    if is_high and others.mean >= max(chosen.low, 0.5) and min(chosen.low, others.low) < max(chosen.high, others.high):
        text = f"{taken}, but is high whichever class is predicted. If it is the winner's, use {flag('--confidence')}."
        return [Misreading("scores_contradict", text)]
    if chosen.mean >= others.mean:
        return []
    text = (
        f"{taken}, but is lower where {label} is predicted than elsewhere. If it is another class's, name that with "
        f"{flag('--positive')}; if it is the winner's, use {flag('--confidence')}."
    )
    return [(Misreading if chosen.high <= others.low else Note)("scores_contradict", text)]


def _against_several(aligned: Aligned, rows: Relation, labels: Labels, codes: Sequence[int]) -> list[Note]:
    top = f.list_max(rows.c.scores)
    place = f.list_position(rows.c.scores, top)
    is_alone = place + f.list_position(f.list_reverse(rows.c.scores), top) == constant(len(codes) + 1)
    tops: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for text, index, size in aligned.engine.rows(
        sa.select(rows.c.prediction, place, f.count()).where(is_alone).group_by(rows.c.prediction, place)
    ):
        if text in labels.codes:
            tops[labels.codes[text]][codes[index - 1]] += size
    usual = {code: found.most_common(1)[0][0] for code, found in tops.items() if found[code] * 2 < found.total()}
    against = sum(found.total() - found[code] for code, found in tops.items())
    size = sum(found.total() for found in tops.values())
    # Thresholds can favour rare classes over a common one, but they don't make two classes change places.
    swapped = [
        code for code, other in usual.items() if other != code and other in usual and tops[code].total() >= _FEWEST_ROWS
    ]
    if not (swapped or against * 2 > size > 1):
        return []
    code = max(swapped or usual, key=lambda code: tops[code].total())
    predicted, highest = (quoted(labels.classes[found].label) for found in (code, usual[code]))
    # It is a certain mix-up if, for two classes, one other class has the highest score in nearly all their rows.
    is_plain = sum(tops[code][usual[code]] >= _NEARLY_ALL * tops[code].total() for code in swapped) > 1
    text = (
        f"The highest score is not the predicted class's in {against:,} of {plural(size, 'row')}: where "
        f"{predicted} is predicted, it is mostly that of {highest}. If the scores are in another order, list "
        f"their classes with {flag('--class')}."
    )
    return [(Misreading if is_plain else Note)("scores_contradict", text)]


def _of_name(aligned: Aligned, rows: Relation, column: Column, labels: Labels, code: int) -> list[Note]:
    if _named_after(column, labels.classes) in (None, code):
        return []
    text = (
        f"The score column is named {quoted(column.name)}, but is taken as the score of the positive class, "
        f"{quoted(labels.classes[code].label)}. Name that class's column with {flag('--score')}, or the other with "
        f"{flag('--positive')}."
    )
    sides = _score_stats(aligned, rows, "truth", labels, code)
    return [(Misreading if sides and sides[0].mean < sides[1].mean else Note)("score_of_other_class", text)]


def of(aligned: Aligned, scores: Scores, labels: Labels, codes: Sequence[int], *, predicted: bool) -> list[Note]:
    """Warnings where scores disagree with their column's name, or with the predictions as no threshold explains."""
    given = sa.select(*(aligned.rows.c[name] for name in ("truth", "prediction", "scores")))
    rows = given.where(aligned.rows.c.scores.is_not(None)).limit(_MOST_ROWS).subquery()
    if len(codes) != 1:
        return _against_several(aligned, rows, labels, codes) if predicted and codes else []
    against = _against_one(aligned, rows, labels, codes[0]) if predicted else []
    return [*against, *_of_name(aligned, rows, scores.columns[0], labels, codes[0])]
