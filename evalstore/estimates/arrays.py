"""The array types that estimates and statistics work on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


Flags = NDArray[np.bool_]


def numbered(*columns: NDArray[Any]) -> Ints:
    """A number from 0 for each distinct row, in the order of the columns' values."""
    numbers = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        if len(column) and (low := int(column.min())) < (high := int(column.max())):
            numbers = np.unique(numbers * (high - low + 1) + (column.astype(np.int64) - low), return_inverse=True)[1]
    return numbers


def owners(members: Ints, places: NDArray[Any]) -> Ints:
    """Which entry holds each of these places, in a line where every entry has as many as its `members`."""
    return np.asarray(np.searchsorted(np.cumsum(members), places.astype(np.int64), side="right"))
