"""How often the alarm behind `degraded` is wrong, and how soon it finds a drop. All series are simulated.

python -m benchmarks.alarm [TRIALS]
"""

import sys

import numpy as np

from evalstore.stats.alarm import Reading, find_shifts

NIGHTS, SOON = 90, 5


def shifts(series):
    """One pass gives what a reader sees on every night, since no later value takes an alarm back."""
    return [find_shifts([Reading(value) for value in values]) for values in series.tolist()]


def correlated(rng, trials, correlation):
    series = rng.normal(size=(trials, NIGHTS))
    for night in range(1, NIGHTS):
        series[:, night] += correlation * series[:, night - 1]
    return series


def false_alarms(series):
    """The shares of series that are ever degraded, and that ever report a shift either way."""
    found = shifts(series)
    return np.mean([any(shift.fell for shift in one) for one in found]), np.mean([bool(one) for one in found])


def found_soon(rng, trials, before, drop):
    """Among the series with no false alarm before the drop."""
    series = rng.normal(size=(trials, before + SOON)) - drop * (np.arange(before + SOON) >= before)
    quiet = [one for one in shifts(series) if all(shift.noticed >= before for shift in one)]
    return np.mean([any(shift.fell for shift in one) for one in quiet])


def recovery(rng, trials, drop, before=30, lasting=20):
    """Of the drops that were found: the shares called over too early, and over on the first and third good night."""
    fix, nights = before + lasting, np.arange(before + lasting + 3)
    series = rng.normal(size=(trials, len(nights))) - drop * ((nights >= before) & (nights < fix))
    first, third = ([one[0] for one in shifts(series[:, :end]) if one and one[0].fell] for end in (fix + 1, fix + 3))
    first, third = ([shift.end for shift in found if before <= shift.noticed < fix] for found in (first, third))
    early = np.mean([end is not None and end < fix - 1 for end in first])
    return early, *(np.mean([end is not None for end in ends]) for ends in (first, third))


def main(trials):
    rng, size = np.random.default_rng(18), (trials, NIGHTS)
    healthy = {
        "normal": rng.normal(size=size),
        "accuracy 0.9 on 500 fresh examples": rng.binomial(500, 0.9, size) / 500,
        "heavy tails (Student, 5 degrees)": rng.standard_t(5, size),
        **{f"each night correlated {it} with the last": correlated(rng, trials, it) for it in (0.3, 0.5)},
    }
    print(f"Healthy for {NIGHTS} nights, {trials:,} trials: ever degraded, ever any shift")
    for name, series in healthy.items():
        print("  {:42} {:6.1%} {:6.1%}".format(name, *false_alarms(series)))
    print(f"A drop of 2, 3, 5 and 20 deviations found within {SOON} nights, {trials // 4:,} trials")
    for before in (5, 10, 15, 20, 30):
        shares = (found_soon(rng, trials // 4, before, drop) for drop in (2, 3, 5, 20))
        print(f"  after {before:2} healthy nights", *(f"{share:6.1%}" for share in shares))
    print(f"A drop of 20 nights, {trials // 4:,} trials: called over early, on the first good night, by the third")
    for drop in (3, 5, 20):
        print(f"  {drop:2} deviations", *(f"{share:6.1%}" for share in recovery(rng, trials // 4, drop)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
