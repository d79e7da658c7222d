"""Whether a run's probabilities come true as often as they say, in words and bin by bin."""

from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db.session import Session
from evalstore.db.sql import divide, double, f
from evalstore.metrics.averages import calibration_bin
from evalstore.metrics.registry import Capability
from evalstore.reports.results import Bin, Calibration
from evalstore.stats.inference import ALPHA, holm
from evalstore.tasks.base import RunDataset
from evalstore.text.wording import amount, number, plural

# A gap under this is of no practical weight, however many examples show it.
_SLIGHT = 0.02
# A direction is named where it holds this share of the error.
_MOSTLY = 0.8
_FEW = 200


def _p_value(stated: float, rate: float, size: float) -> float:
    """The exact binomial test, two-sided. The beta function takes an effective size that is not whole."""
    from scipy.special import betainc

    hits, stated = min(max(rate, 0), 1) * size, min(max(stated, 0), 1)
    at_most = betainc(size - hits, hits + 1, 1 - stated) if hits < size else 1
    at_least = betainc(hits, size - hits + 1, stated) if hits > 0 else 1
    return min(1.0, 2 * float(min(at_most, at_least)))


def _direction(off: Sequence[tuple[Bin, float]], of_winner: bool) -> str:
    """`off` holds each bin that is off, with its share of the error."""
    too_high = sum(share for found, share in off if found.stated > found.rate)
    too_sure = sum(share for found, share in off if (found.stated > found.rate) == (found.stated > 0.5))
    # The confidence in the top class is overconfident wherever it is too high.
    directions = [(too_high if of_winner else too_sure, "It is overconfident", "It is underconfident")]
    if not of_winner:
        directions.insert(0, (too_high, "Its probabilities are too high", "Its probabilities are too low"))
    for share, mostly, seldom in directions:
        if max(share, 1 - share) >= _MOSTLY:
            return mostly if share > 0.5 else seldom
    return "Its probabilities are off in both directions"


def _verdict(bins: Sequence[Bin], weights: Sequence[float], sizes: Sequence[float], of_winner: bool) -> str:
    errors = [(b, weight * abs(b.stated - b.rate)) for b, weight in zip(bins, weights, strict=True) if b.off]
    if errors:
        total, worst = sum(error for _, error in errors), max(errors, key=lambda item: item[1])[0]
        extent = f" in {len(errors)} of {plural(len(bins), 'bin')}"
        return (
            f"{_direction([(found, error / total) for found, error in errors], of_winner)}{extent}: where it says "
            f"about {number(worst.stated, 2)}, that comes true {number(worst.rate, 2)} of the time "
            f"({amount(worst.cases)} cases)."
        )
    if sum(sizes) < _FEW:
        return "There are too few examples to tell whether it is calibrated."
    if sum(weight * abs(b.stated - b.rate) for b, weight in zip(bins, weights, strict=True)) < _SLIGHT * sum(weights):
        return "It is well calibrated: no bin is significantly off by 0.02 or more."
    return "No bin is significantly off, but the bins hold too few examples to show that it is well calibrated."


def calibration_of(session: Session, dataset: RunDataset) -> Calibration | None:
    if Capability.CONFIDENCE not in dataset.capabilities:
        return None
    schema, one_label = dataset.schema, Capability.ONE_LABEL in dataset.capabilities
    # Forecasts of one cluster, or of one example's labels, go together, so a bin counts each of those once.
    unit = ["cluster"] if schema.cluster else [] if one_label or schema.counted else ["position"]
    rows = dataset.task.forecasts(dataset, dataset.rows, ["n", "w", "w2", *unit]).subquery()
    weight, place = f.sum(rows.c.w), calibration_bin(rows.c.score).label("bin")
    effective = divide(weight * weight, f.sum(rows.c.w2))
    query = sa.select(
        place,
        f.sum(rows.c.n).label("cases"),
        weight.label("weight"),
        divide(f.sum(rows.c.w * rows.c.score), weight).label("stated"),
        divide(f.sum(rows.c.w * double(rows.c.hit)), weight).label("rate"),
        f.least(effective, *(f.count(rows.c[name].distinct()) for name in unit)).label("size"),
    )
    found = [row for row in session.rows(query.group_by(place).order_by(place)) if row.weight and 0 <= row.bin < 10]
    if not found:
        return None
    adjusted = holm([_p_value(row.stated, row.rate, row.size) for row in found])
    bins = tuple(
        Bin(
            low=row.bin / 10,
            high=(row.bin + 1) / 10,
            cases=int(row.cases),
            stated=row.stated,
            rate=row.rate,
            off=p is not None and p < ALPHA and abs(row.stated - row.rate) >= _SLIGHT,
        )
        for row, p in zip(found, adjusted, strict=True)
    )
    of_winner = one_label and len(schema.score_codes) != 1
    return Calibration(
        _verdict(bins, [row.weight for row in found], [row.size for row in found], of_winner), of_winner, bins
    )
