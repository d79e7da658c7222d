"""How often tests of a measure give a false alarm at a nominal 5%, on simulated latencies.

python -m benchmarks.measures [--trials 200] [SIZE...]

Two runs have log-normal latencies from one distribution, correlated by 0.7 on the log scale. Each trial is a slice.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from evalstore import Store

_SIGMA = 0.6
_AT_ONCE = 100


def trials(store, rng, size, count):
    """For each metric, whether each trial's test gave a false alarm."""
    shared, runs = rng.normal(size=size * count), []
    for _ in range(2):
        latency = np.exp(_SIGMA * (0.7**0.5 * shared + 0.3**0.5 * rng.normal(size=len(shared))))
        labels, trial = np.zeros(len(shared), dtype=int), np.arange(len(shared)) // size
        given = {"truth": labels, "prediction": labels, "measure": {"latency": latency}, "slice": {"trial": trial}}
        runs.append(store.ingest(**given, name="run"))
    return {
        name: [part.p_value < 0.05 for part in store.compare(*runs, metric=f"{name}[latency]").comparisons[0].slices]
        for name in ("mean", "p50", "p95")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[30, 200, 2000], metavar="SIZE")
    parser.add_argument("--trials", type=int, default=200)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    print("| examples | trials | `mean` | `p50` | `p95` |\n|---|---|---|---|---|")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder, "store.duckdb"))
            found = [trials(store, rng, size, _AT_ONCE) for _ in range(max(arguments.trials // _AT_ONCE, 1))]
        alarms = [np.concatenate([batch[name] for batch in found]) for name in found[0]]
        print(
            f"| {size:,} | {len(alarms[0]):,} |", " | ".join(f"{side.mean():.1%}" for side in alarms), "|", flush=True
        )


if __name__ == "__main__":
    main()
