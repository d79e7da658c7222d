"""Whether the labelled examples of a run that can't be estimated look like the rest, going by their predictions."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.columns.staging import Aligned
from evalstore.db.sql import f, hashed, trimmed
from evalstore.text.wording import plural, quoted

_MOST_ROWS, _MOST_WORDS, _P_VALUE = 3000, 30, 0.01


def _deviations(first: Sequence[float], second: Sequence[float]) -> float:
    """How far apart two means are, in standard errors of a random split."""
    spread = statistics.pstdev([*first, *second]) * math.sqrt(1 / len(first) + 1 / len(second))
    return (statistics.fmean(first) - statistics.fmean(second)) / spread if spread else 0.0


def how_labelled_differ(matched: Aligned, unit: str) -> str | None:
    """By the lengths of the predictions, and by the commonest words in them, such as a span's type."""
    rows = matched.rows
    if "prediction" not in rows.c:
        return None
    waits = trimmed(rows.c.truth).is_(None)
    queries = (sa.select(f.coalesce(rows.c.prediction, "")).where(side) for side in (~waits, waits))
    sides = [
        [row[0] for row in matched.engine.rows(it.order_by(hashed(rows.c.example_id)).limit(_MOST_ROWS))]
        for it in queries
    ]
    words = [[set(re.findall(r"[\w-]+", text)) for text in side] for side in sides]
    common = Counter(word for side in words for found in side for word in sorted(found)).most_common(_MOST_WORDS)
    gaps = {
        (f"hold {quoted(word)}", "often"): _deviations(*([float(word in it) for it in side] for side in words))
        for word, _ in common
    }
    gaps["are", "often long"] = _deviations(*([math.log1p(len(text)) for text in side] for side in sides))
    (head, tail), gap = max(gaps.items(), key=lambda item: round(abs(item[1]), 6))
    if abs(gap) < statistics.NormalDist().inv_cdf(1 - _P_VALUE / 2 / len(gaps)):
        return None
    return (
        f"The labelled {plural(2, unit).partition(' ')[2]} are no fair sample of the run: their predictions "
        f"{head} {'more' if gap > 0 else 'less'} {tail} than the others'. Label the rest, or a random part of them."
    )
