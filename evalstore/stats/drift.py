"""Which runs of a series stand apart from its past, in shares such as that of a predicted class.

A run is held against the variation from run to run, and not against sampling noise alone, beside which any change in a
large run is significant. Shares are compared as angles, 2 asin √p, whose sampling variance is 1/n at any p.

A series may have several normal levels: weekdays and weekends, or before and after a change that someone vouched for.
A run drifts if it is far from all of them. It then joins none, so a lasting drift never becomes normal by itself.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from scipy import special

from evalstore.estimates.arrays import Flags, Floats

_FEWEST_RUNS, _MEMORY = 3, 35
# The chance of a false alarm at one run, over all its shares.
_ALPHA = 0.002
# Before a series has shown its own, a share's log odds are taken to vary by this much, on so many degrees of freedom.
# They are never taken to vary by under half of it.
_PRIOR, _PRIOR_FREEDOM = 0.08, 6
# A share that is so many times its usual one, or that fraction of it, is gross.
_GROSS = 5
_RHYTHMS, _PUNCTUALITY = (timedelta(days=1), timedelta(days=7)), timedelta(hours=3)


@dataclass(frozen=True)
class Observation:
    time: datetime
    size: float
    # NaN where the run lacks one.
    shares: Floats
    # Whether it is known to be fine, whatever its shares.
    is_vouched_for: bool = False

    @property
    def angles(self) -> Floats:
        return np.asarray(2 * np.arcsin(np.sqrt(np.clip(self.shares, 0, 1))))


class Departure(NamedTuple):
    """How a run differs from one level. The arrays are over the shares."""

    usual: Floats
    # In units of the distance that counts as drift, and 0 where a share has moved by too little to matter.
    distance: Floats
    is_gross: Flags

    @property
    def drifts(self) -> bool:
        return bool((self.distance > 1).any())


class _Mean(NamedTuple):
    """Of so many `runs`' angles, with the sampling variance of one of them."""

    angles: Floats
    noise: Floats | float
    runs: Floats | float


# A level's number, and whether it is that of weekends.
_Level = tuple[int, bool]


class _Past:
    """The latest normal runs, by level."""

    def __init__(self, normal: Sequence[tuple[_Level, Observation]], least: Floats, may_be_gross: Flags) -> None:
        self.least, self.may_be_gross, levels = least, may_be_gross, defaultdict[_Level, list[Observation]](list)
        for level, seen in normal[-_MEMORY:]:
            levels[level].append(seen)
        self.means: dict[_Level, _Mean] = {}
        self.excess, self.freedom = np.zeros((2, len(normal[0][1].shares)))
        for level, members in levels.items():
            angles, noise = np.array([it.angles for it in members]), np.array([[1 / it.size] for it in members])
            # A tiny run says little of the level.
            weights = ~np.isnan(angles) / np.maximum(noise, np.median(noise))
            count, total = np.count_nonzero(weights, axis=0), np.maximum(weights.sum(axis=0), 1e-300)
            mean = np.nansum(weights * angles, axis=0) / total
            freedom, scale = np.maximum(count - 1, 0), count / total
            squares = np.nansum(weights * (angles - mean) ** 2, axis=0) * scale
            mean_noise = (weights * noise).sum(axis=0) / total
            self.excess += squares - freedom * mean_noise
            self.freedom += freedom
            self.means[level] = _Mean(np.where(count > 0, mean, np.nan), mean_noise, np.maximum(count, 1))

    def departure(self, seen: Observation, level: _Mean) -> Departure:
        (mean, noise, count), freedom = level, self.freedom + _PRIOR_FREEDOM
        usual = np.sin(mean / 2) ** 2
        prior = _PRIOR**2 * np.maximum(usual * (1 - usual), seen.shares * (1 - seen.shares))
        between = np.maximum((_PRIOR_FREEDOM * prior + np.maximum(self.excess, 0)) / freedom, prior / 4)
        error = np.sqrt(between + 1 / seen.size + (between + noise) / count)
        tests = max(int(np.count_nonzero((usual > 0) | (seen.shares > 0))), 1)
        distance = np.nan_to_num(np.abs(seen.angles - mean) / error / special.stdtrit(freedom, 1 - _ALPHA / 2 / tests))
        is_gross = (
            self.may_be_gross & (distance > 1) & ((seen.shares > _GROSS * usual) | (usual > _GROSS * seen.shares))
        )
        return Departure(usual, distance * (is_gross | (np.abs(seen.shares - usual) >= self.least)), is_gross)


def _last_time(seen: Observation, ended: Sequence[Observation]) -> Observation | None:
    """The run of a day or a week before, if it drifted and that has since ended."""
    return next(
        (it for it in ended if any(abs(seen.time - it.time - period) <= _PUNCTUALITY for period in _RHYTHMS)), None
    )


def find_drift(series: Sequence[Observation], least: Floats, may_be_gross: Flags) -> list[Departure | None]:
    """For each run that drifts, how it differs from the nearest level. No later run changes an earlier one's verdict.

    `least` is the smallest change that matters in each share, short of a gross one.
    """
    normal, found = list[tuple[_Level, Observation]](), list[Departure | None]()
    spell, ended = list[Observation](), list[Observation]()

    for number, seen in enumerate(series):
        is_weekend = seen.time.weekday() >= 5
        level: _Level | None = 0, is_weekend
        departure = None
        if len(normal) >= _FEWEST_RUNS:
            past = _Past(normal, least, may_be_gross)
            gaps = {key: past.departure(seen, mean) for key, mean in past.means.items()}
            level = min(gaps, key=lambda key: (gaps[key].drifts, key[1] != is_weekend, gaps[key].distance.max()))
            departure, is_mild = gaps[level], not all(it.is_gross.any() for it in gaps.values())
            before = _last_time(seen, ended) if is_mild else None
            recurs = before and not past.departure(seen, _Mean(before.angles, 1 / before.size, 1)).drifts
            is_first_of_its_kind = is_mild and is_weekend not in {key[1] for key in gaps}
            if is_first_of_its_kind or (departure.drifts and (seen.is_vouched_for or recurs)):
                level = number, is_weekend
            elif departure.drifts:
                level, departure = None, departure._replace(is_gross=departure.is_gross & (not is_mild))
        if level is None:
            spell.append(seen)
        else:
            normal.append((level, seen))
            spell, ended = [], [*ended, *spell]
        found.append(departure if level is None else None)
    return found
