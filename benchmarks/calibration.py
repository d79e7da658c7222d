"""How often a report's calibration verdict is right, in seeded simulations.

python -m benchmarks.calibration [--trials 200]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import special

from evalstore import Store
from evalstore.db import catalog
from evalstore.reports.content.calibration import calibration_of
from evalstore.scoring.datasets import dataset_of

# The mean of the true log odds that gives so many positives.
CENTRES = {"1%": -5.6, "50%": 0.0}


def verdicts(rng, trials, size, centre, factor):
    """Of models that state `factor` times the true log odds."""
    logits = rng.normal(centre, 1.5, trials * size)
    table = {"truth": (rng.random(len(logits)) < special.expit(logits)) * 1, "score": special.expit(factor * logits)}
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store.duckdb"))
        store.ingest(table | {"run": np.repeat(np.arange(trials), size)}, name_from="run", score="score", insist=True)
        with store._database.reading() as session:
            runs = catalog.select_runs(session, None)
            return Counter(calibration_of(session, dataset_of(session, run), "").verdict for run in runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    for positives, size in (("1%", 1000), ("1%", 10_000), ("50%", 100), ("50%", 2000)):
        for factor in (1, 3):
            found = verdicts(rng, trials, size, CENTRES[positives], factor).most_common()
            shares = ", ".join(f"{verdict} {count / trials:.1%}" for verdict, count in found)
            print(f"{size:,} examples, {positives} positive, log odds times {factor}: {shares}", flush=True)
