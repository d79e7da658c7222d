"""Whether a run's probabilities come true as often as they say, in words and bin by bin."""

import itertools

import numpy as np
import sqlalchemy as sa
from scipy import special

from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, divide, double, f
from evalstore.estimates.arrays import Floats
from evalstore.metrics.registry import Capability
from evalstore.reports.results import Bin, Calibration
from evalstore.stats.calibration import Recalibration, binomial_p, recalibrate
from evalstore.stats.inference import Z, holm
from evalstore.tasks.base import RunDataset
from evalstore.text.wording import percent, plural

_EDGES = (0, 0.001, 0.01, *(tenth / 10 for tenth in range(1, 10)), 0.99, 0.999, 1)
# In log odds. An error under the first is of no practical weight, and one over the second must be ruled out.
_SLIGHT, _TOLERABLE = 0.1, 0.3
# A slope within this factor of 1 is not what matters most, where the odds are too high or too low all along.
_STRETCH = 1.4
# The chances of a false alarm, from the regression and from the bins.
_ALPHA, _BIN_ALPHA = 0.03, 0.01


def _logit(score: Expr, least: float) -> Expr:
    inside = f.least(f.greatest(score, constant(least)), constant(1 - least))
    return f.ln(divide(inside, constant(1) - inside))  # type: ignore[no-any-return]


def _design_effect(session: Session, rows: Relation, logit: Expr, unit: str | None) -> float:
    """The weight that is worth one independent forecast. Those of one cluster or example go together."""
    surprise, effects = double(rows.c.hit) - rows.c.score, []
    for term in (surprise, surprise * logit):
        own, plain = session.one(sa.select(f.sum(rows.c.w2 * term * term), f.sum(rows.c.w * term * term)))
        if unit:
            sums = sa.select(f.sum(rows.c.w * term).label("total")).group_by(rows.c[unit]).subquery().c.total
            own = max(own, session.one(sa.select(f.sum(sums * sums)))[0])
        effects += [own / plain] if plain > 1e-12 else []
    return float(max(effects, default=0) or session.one(sa.select(divide(f.sum(rows.c.w2), f.sum(rows.c.w))))[0])


def _verdict(fit: Recalibration, has_odd_bin: bool, of_winner: bool) -> str:
    if not (fit.p_value < _ALPHA and fit.distance >= _SLIGHT):
        is_close = fit.distance + Z * fit.error < _TOLERABLE
        return "off in places" if has_odd_bin else "well calibrated" if is_close else "too little to tell"
    is_shifted = abs(fit.shift) > max(Z * fit.error, _SLIGHT)
    is_stretched = abs(fit.slope - 1) > max(Z * fit.slope_error, _SLIGHT)
    # The confidence in the top class is overconfident wherever it is too high.
    if of_winner and is_shifted:
        return "overconfident" if fit.shift < 0 else "underconfident"
    if is_stretched and not (is_shifted and 1 / _STRETCH < fit.slope < _STRETCH):
        return "overconfident" if fit.slope < 1 else "underconfident"
    return "off in places" if not is_shifted else "too high" if fit.shift < 0 else "too low"


def _bins(groups: Floats, effect: float, least: float) -> list[tuple[float, Bin]]:
    """Each after its p-value."""
    place, *sums = groups.T
    cases, weight, stated, hits = (np.bincount(place.astype(int), it, len(_EDGES) - 1) for it in sums)
    found = [
        Bin(low, high, int(cases[n]), float(stated[n] / weight[n]), float(hits[n] / weight[n]), False)
        for n, (low, high) in enumerate(itertools.pairwise(_EDGES))
        if weight[n]
    ]
    inside = np.clip([(it.stated, it.rate) for it in found], least, 1 - least)
    tests = [
        binomial_p(s, it.rate, w / effect) for it, (s, _), w in zip(found, inside, weight[weight > 0], strict=True)
    ]
    gaps = np.abs(np.diff(special.logit(inside))).ravel()
    return [
        (p, it._replace(off=bool((adjusted or 0) < _BIN_ALPHA and gap >= _SLIGHT)))
        for it, p, adjusted, gap in zip(found, tests, holm(tests), gaps, strict=True)
    ]


def calibration_of(session: Session, dataset: RunDataset, name: str) -> Calibration | None:
    if Capability.CONFIDENCE not in dataset.capabilities:
        return None
    schema, one_label = dataset.schema, Capability.ONE_LABEL in dataset.capabilities
    unit = "cluster" if schema.cluster else None if one_label or schema.counted else "position"
    every = dataset.task.forecasts(dataset, dataset.rows, ["n", "w", "w2", *filter(None, [unit])]).subquery()
    rows = session.stage(
        sa.select(every).where(every.c.score.between(constant(0), constant(1)), every.c.w > constant(0))
    )
    room = f.least(rows.c.score, constant(1) - rows.c.score)
    count, smallest = session.one(sa.select(f.count(), f.min(room).filter(room > constant(0))))
    if not count:
        return None
    # A stated 0 or 1 may have been rounded, by less than the smallest step that the scores show.
    least = min(max((smallest or 1) / 4, 1e-12), 0.0025)
    logit = _logit(rows.c.score, least)
    place = sum((double(rows.c.score > constant(edge)) for edge in _EDGES[1:-1]), constant(0))
    sums = (f.sum(it) for it in (rows.c.n, rows.c.w, rows.c.w * rows.c.score, rows.c.w * double(rows.c.hit)))
    keys = place, f.round(logit, constant(1))
    groups = np.array(session.rows(sa.select(place, *sums).group_by(*keys).order_by(*keys)), dtype=float)
    effect, (weight, stated, hits) = _design_effect(session, rows, logit, unit), groups.T[2:]
    fit = recalibrate(special.logit(np.clip(stated / weight, least, 1 - least)), hits / effect, weight / effect)
    bins, of_winner = _bins(groups, effect, least), one_label and len(schema.score_codes) != 1
    verdict, worst = _verdict(fit, any(it.off for _, it in bins), of_winner), min(bins)[1]
    example = (
        f"Where it says about {percent(worst.stated)}, that comes true {percent(worst.rate)} of the time "
        f"({plural(worst.cases, 'case')})."
    )
    reason = {
        "well calibrated": "Its odds are shown to be right to within about a third.",
        "too little to tell": "No error shows, but it would take more examples to rule a sizeable one out.",
    }.get(verdict, example)
    slope = fit.slope if fit.slope_error < 1 else None
    return Calibration(name, verdict, reason, slope, fit.p_value, of_winner, tuple(it for _, it in bins))
