"""Random counts for many cells at once.

Most cells hold a few units. For those, looking sixteen random bits up in a table is many times quicker than NumPy's
general methods.
"""

import math
from functools import cache

import numpy as np

from evalstore.estimates.arrays import Floats, Ints

_BITS = 16
# Below this many cells, drawing takes no time.
_MANY_CELLS = 30
# From this many units, it makes no difference that a replicate holds a few more or fewer.
_MANY_UNITS = 500


@cache
def _poisson_table() -> np.ndarray:
    """For each mean from 0 to 16, the quantiles of Poisson's distribution."""
    counts = np.arange(60, dtype=np.uint8)
    factorials = np.array([math.factorial(count) for count in counts], dtype=float)
    chances = (float(mean) ** counts * math.exp(-mean) / factorials for mean in range(_BITS + 1))
    shares = (np.diff(np.rint(np.cumsum(row) * 2**_BITS), prepend=0).astype(np.int64) for row in chances)
    return np.concatenate([np.repeat(counts, row) for row in shares])


def _bits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.integers(2**_BITS, size=shape, dtype=np.uint16)


def redraw(rng: np.random.Generator, units: Floats, size: int, count: int) -> Floats:
    """For each of `count` replicates, how many of about `size` units drawn with replacement fall in each cell.

    With many units and cells, each cell has its own Poisson draw. That varies the size a little, and nothing else.
    """
    cells, total = len(units), units.sum()
    if cells >= _MANY_CELLS and size >= _MANY_UNITS:
        return _poisson(rng, units * (size / total), count)
    if cells >= _MANY_CELLS and total < _MANY_UNITS and not (units % 1).any():
        taken = np.repeat(np.arange(cells), units.astype(np.int64)).take(rng.integers(total, size=(count, size)))
        taken += cells * np.arange(count)[:, None]
        return np.bincount(taken.ravel(), minlength=count * cells).reshape(count, cells).astype(np.float64)
    return rng.multinomial(size, units / total, size=count).astype(np.float64)


def _poisson(rng: np.random.Generator, means: Floats, count: int) -> Floats:
    rest = np.flatnonzero((means > _BITS) | (means % 1 > 0))
    rows = np.minimum(means, _BITS).astype(np.int32) << _BITS
    drawn: Floats = _poisson_table().take(rows + _bits(rng, (count, len(means)))).astype(np.float64)
    drawn[:, rest] = rng.poisson(means[rest], (count, len(rest)))
    return drawn


def half_of(rng: np.random.Generator, units: Ints, count: int) -> Floats:
    """Binomial(units, 1/2), where `units` is one row for all `count` replicates or has a row for each."""
    shape = (count, units.shape[-1])
    masks = ((1 << np.minimum(units, _BITS)) - 1).astype(np.uint16)
    half: Floats = np.bitwise_count(_bits(rng, shape) & masks).astype(np.float64)
    rest = np.flatnonzero(np.atleast_2d(units).max(axis=0) > _BITS)
    half[:, rest] = rng.binomial(units[..., rest], 0.5, (count, len(rest)))
    return half
