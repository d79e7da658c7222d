"""The runs at which a series' level shifted.

Binomial noise is the wrong yardstick for a history: on a fixed test set it overstates the noise, and on fresh data
it misses the variation from day to day. So the series is its own yardstick: a CUSUM statistic is compared with what
shuffling the runs' order gives, and the search is repeated on each side of a shift.
"""

from collections.abc import Sequence

import numpy as np

from evalstore.stats.arrays import Floats, Ints

# False alarms for a whole series: most goes to a lasting shift, the rest to a dip or a rise that ends again.
_LASTING, _PASSING = 0.04, 0.01
_SHUFFLES = 1999
_LEAST_RUNS = 2


def _scores(sums: Floats, starts: Ints, width: Ints | int) -> Floats:
    """How far the runs from each start on, for `width`, stand from the rest. `sums` are cumulative and centred."""
    size = sums.shape[-1] - 1
    scores: Floats = np.abs(sums[..., starts + width] - sums[..., starts]) / np.sqrt(width * (size - width) / size)
    return scores


def _stands_out(values: Floats, start: int, end: int) -> bool:
    """One wild run must not pass for a shift, taking a sound neighbour with it."""
    inside, outside = values[start:end], np.concatenate([values[:start], values[end:]])
    middle = (inside.mean() + outside.mean()) / 2
    return all(
        np.count_nonzero((part > middle) == (part.mean() > middle)) >= max(_LEAST_RUNS, len(part) / 2)
        for part in (inside, outside)
    )


def _split(values: Floats, level: float) -> tuple[list[int], float] | None:
    size = len(values)
    if size < 2 * _LEAST_RUNS or np.ptp(values) < 1e-12:
        return None
    centred = values - values.mean()
    orders = np.vstack([centred, np.random.default_rng(0).permuted(np.tile(centred, (_SHUFFLES, 1)), axis=1)])
    sums = np.pad(orders.cumsum(axis=1), ((0, 0), (1, 0)))

    def p_value(best: Floats) -> float:
        return float(np.mean(best >= best[0] * (1 - 1e-9)))

    cuts = np.arange(_LEAST_RUNS, size - _LEAST_RUNS + 1)
    lasting = _scores(sums, np.zeros_like(cuts), cuts)
    cut = int(cuts[lasting[0].argmax()])
    if (p := p_value(lasting.max(axis=1))) <= _LASTING * level and _stands_out(values, cut, size):
        return [cut], p

    def starts(width: int) -> Ints:
        return np.arange(_LEAST_RUNS, size - width - _LEAST_RUNS + 1)

    widths = range(_LEAST_RUNS, size - 2 * _LEAST_RUNS + 1)
    tried = sorted({round(_LEAST_RUNS * 1.4**step) for step in range(40)} & set(widths))
    if (
        tried
        and (p := p_value(np.max([_scores(sums, starts(w), w).max(axis=1) for w in tried], axis=0))) <= _PASSING * level
    ):
        width = max(widths, key=lambda w: _scores(sums[0], starts(w), w).max())
        start = int(starts(width)[_scores(sums[0], starts(width), width).argmax()])
        if _stands_out(values, start, start + width):
            return [start, start + width], p
    return None


def find_shifts(values: Sequence[float], level: float = 1.0) -> list[tuple[int, float]]:
    """The index of the first run at each new level, with its p-value."""
    found = _split(np.array(values, dtype=np.float64), level)
    if found is None:
        return []
    cuts, p_value = found
    shifts = [(cut, p_value) for cut in cuts]
    for start, end in zip([0, *cuts], [*cuts, len(values)], strict=True):
        # Each part gets half the allowance, so that a real shift brings no more false ones than a healthy series has.
        shifts += [(start + index, p) for index, p in find_shifts(values[start:end], 0.5)]
    return sorted(shifts)
