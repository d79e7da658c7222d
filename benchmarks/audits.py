"""Do the intervals of a weighted audit hold the truth? A seeded simulation.

python -m benchmarks.audits [--trials N]

A model flags 3,000 of 93,000 examples, and is right in 80% of those. The audit labels 300 flagged ones and 300 others.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from evalstore import Store

METRICS = ("recall", "f1", "macro_f1", "mcc", "accuracy")
CELLS = {"truth": [1, 0, 1, 0], "prediction": [1, 1, 0, 0]}


def coverage(store, missed, trials):
    """`missed` is the share of the unflagged examples that should have been flagged."""
    weights = [2400, 600, 90_000 * missed, 90_000 * (1 - missed)]
    true = store.metrics(store.ingest(name="all", weight=weights, **CELLS)).metrics
    rng, held, width = np.random.default_rng(0), Counter(), 0.0
    for trial in range(trials):
        hits, misses = rng.binomial(300, [0.8, missed])
        counts = [hits, 300 - hits, misses, 300 - misses]
        run = store.ingest(name="audit", count=counts, weight=[10, 10, 300, 300], **CELLS)
        found = store.metrics(run, intervals=True, seed=trial).intervals
        held.update(name for name in METRICS if found[name][0] <= true[name] <= found[name][1])
        width += found["recall"][1] - found["recall"][0]
    return {name: held[name] / trials for name in METRICS} | {"recall's width": width / trials}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    for share in (0.001, 0.003, 0.01, 0.03):
        with tempfile.TemporaryDirectory() as folder:
            found = coverage(Store(Path(folder, "store.duckdb")), share, trials)
        print(f"{share:.1%} missed:", ", ".join(f"{name} {value:.3f}" for name, value in found.items()), flush=True)
