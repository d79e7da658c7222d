"""How well a model is watched before its labels come: drift in seeded simulations, and estimates on real nights.

python -m benchmarks.watch [--trials 300] [--census FILE]

FILE has nights in the columns id, day, truth, prediction and score. docs/appendix/simulations.md credits the one used.
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import f1_score

from evalstore import Store
from evalstore.stats.drift import Observation, find_drift

START, NIGHTS, LABELLED = datetime(2026, 3, 2, tzinfo=UTC), 90, 13


def flagged(rng, logits, sizes, spread):
    """The nights that drift. `logits` has a row for each night, and a column for each predicted class."""
    shares = special.softmax(logits + rng.normal(0, spread / 2**0.5, logits.shape), axis=1)
    series = [
        Observation(START + timedelta(night), size, rng.multinomial(size, row) / size)
        for night, (row, size) in enumerate(zip(shares, np.broadcast_to(sizes, len(logits)), strict=True))
    ]
    found = find_drift(series, np.full(logits.shape[1], 0.002), np.ones(logits.shape[1], bool))
    return np.array([it is not None for it in found])


def steady(shares, nights=NIGHTS):
    return np.tile(np.log(shares), (nights, 1))


def drift(rng, trials):
    rare, weekend = steady([0.9, 0.1]), (np.arange(NIGHTS) % 7 >= 5)[:, None] * [0, 0.7]
    quiet = np.where(rng.random(NIGHTS) < 0.1, 300, 10_000)
    print(f"Healthy for {NIGHTS} nights, {trials} trials: nights flagged, series ever flagged")
    for name, logits, sizes, spread in (
        ("1,000 examples, sampling noise alone", rare, 1000, 0),
        ("a million examples, odds that vary by 5%", rare, 10**6, 0.05),
        ("10,000 examples, odds that vary by 20%", rare, 10_000, 0.2),
        ("twice the odds at weekends", rare + weekend, 10_000, 0.05),
        ("one night in ten has 3% of the examples", rare, quiet, 0.05),
        ("20 classes", steady(1 / np.arange(3, 23)), 10_000, 0.05),
    ):
        found = np.array([flagged(rng, logits, sizes, spread) for _ in range(trials)])
        print(f"  {name:44} {found.mean():6.2%} {found.any(axis=1).mean():6.1%}", flush=True)
    print(
        "A class with 10% of 10,000 examples, whose odds vary by 5%, found on the night that it goes to 12, 15 and 20%"
    )
    for before in (3, 14, 30):
        moved = [np.vstack([steady([0.9, 0.1], before), steady([1 - to, to], 1)]) for to in (0.12, 0.15, 0.2)]
        shares = (np.mean([flagged(rng, it, 10_000, 0.05)[-1] for _ in range(trials)]) for it in moved)
        print(f"  after {before:2} nights", *(f"{share:6.1%}" for share in shares), flush=True)


def census(path):
    rows = pd.read_parquet(path)
    rows["day"] = pd.factorize(rows.day, sort=True)[0] + 1
    with tempfile.TemporaryDirectory() as folder:
        store, known = Store(Path(folder, "store.duckdb")), rows[rows.day <= LABELLED]
        store.truth("live", known[["id", "truth"]])
        for day, night in rows.groupby("day"):
            options = {"name": "m", "test_set": "live", "partial": True, "at": START + timedelta(day - 1)}
            store.ingest(night[["id", "prediction", "score"]], score="score", **options)
        points = store.history(metric="f1").series[0].points
    true = np.array([f1_score(night.truth, night.prediction) for _, night in rows.groupby("day")])
    value, low, high = np.array([[*it.estimate.to_dict().values()] for it in points[LABELLED:]]).T
    later = true[LABELLED:]
    print(
        f"F1 of {len(later)} nights with no labels: off by {np.abs(value - later).mean():.4f} on average, inside its "
        f"band on {np.sum((low <= later) & (later <= high))}; the labelled nights' mean is off by "
        f"{np.abs(true[:LABELLED].mean() - later).mean():.4f}"
    )
    for day, point in enumerate(points, 1):
        if point.drift:
            print(f"  day {day}: {point.drift.summary}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--census", type=Path)
    given = parser.parse_args()
    if given.census:
        census(given.census)
    drift(np.random.default_rng(0), given.trials)
