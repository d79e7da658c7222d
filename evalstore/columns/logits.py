"""Logits as probabilities. A class's raw logit ranks nothing, as each example's logits have an offset of their own."""

from dataclasses import replace

import scipy
import sqlalchemy as sa

from evalstore.columns import answers, lists
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.db.sql import Expr, constant, divide, each, f, when
from evalstore.text.flags import flag

# Beyond this, `exp` leaves the range of a double.
_LARGEST = 700.0


def look_like(aligned: Aligned) -> bool:
    """Whether a score for each class leaves 0 to 1. Percentages and votes do too, but are already shares of a whole."""
    scores = aligned.rows.c.scores
    total = f.list_sum(scores)
    query = sa.select(f.min(f.list_min(scores)), f.max(f.list_max(scores)), f.min(total), f.max(total))
    low, high, least, most = aligned.engine.one(query)
    return low is not None and (low < 0 or (high > 1 and least < 0.95 * most))


def _sigmoid(logit: Expr) -> Expr:
    return divide(constant(1.0), constant(1.0) + f.exp(f.least(-logit, constant(_LARGEST))))


def as_probabilities(
    aligned: Aligned, options: IngestOptions, *, exclusive: bool, width: int
) -> tuple[Aligned, IngestOptions]:
    """By softmax where the classes exclude each other. A threshold that can't be a probability is a logit too."""
    rows = aligned.rows
    if exclusive:
        # Named inside a lambda, a list's maximum or sum would be worked out again for each of its items.
        tops = sa.select(rows, f.list_max(rows.c.scores).label("top")).subquery()
        odds = answers.with_columns(tops, scores=each(tops.c.scores, lambda it: f.exp(it - tops.c.top))).subquery()
        rows = sa.select(odds, f.list_sum(odds.c.scores).label("all_odds")).subquery()
        scores = each(rows.c.scores, lambda it: it / rows.c.all_odds)
    elif width == 1:  # Spark, which takes one score, has other lambdas.
        scores = when(rows.c.scores.is_not(None), f.list_value(_sigmoid(lists.item(rows.c.scores, 1))))
    else:
        scores = each(rows.c.scores, _sigmoid)
    why = (
        None if options.logits else f"the scores leave [0, 1]. If they are logits, ingest them with {flag('--logits')}"
    )
    schema = replace(aligned.schema, not_probabilities=why)
    if options.threshold is not None and not 0 < options.threshold < 1:
        options = replace(options, threshold=float(scipy.special.expit(options.threshold)))
    return replace(aligned, rows=answers.with_columns(rows, scores=scores).subquery(), schema=schema), options
