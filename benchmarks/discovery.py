"""How often `slices --discover` finds a planted weakness, how often it finds one that isn't there, and how fast.

python -m benchmarks.discovery [--trials 200] [--search-trials 1000] [store] [search] [speed]

All data is simulated. `store` ingests every trial and asks the store. `search` runs the search alone, on harder worlds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from evalstore import Store
from evalstore.stats.search import Feature, Search
from evalstore.stats.subgroups import Losses

ROWS = 20_000
# The first two columns cross in 0.3 x 0.2 = 6% of the rows.
SHARES = {
    "os": [0.3, 0.45, 0.25],
    "region": [0.2, 0.3, 0.25, 0.15, 0.1],
    "plan": [0.7, 0.3],
    "language": [0.4, 0.2, 0.15, 0.1, 0.05, 0.05, 0.03, 0.02],
    "channel": [0.25] * 4,
}
PLANTED = {"os": "os0", "region": "region0"}


def _run(rng, weak_accuracy):
    frame = pd.DataFrame(
        {name: rng.choice([f"{name}{i}" for i in range(len(p))], ROWS, p=p) for name, p in SHARES.items()}
    )
    frame["amount"] = rng.lognormal(4, 1, ROWS).round(2)
    inside = np.logical_and.reduce([frame[name] == value for name, value in PLANTED.items()])
    frame["truth"] = truth = rng.choice(5, ROWS, p=[0.5, 0.3, 0.12, 0.06, 0.02])
    right = rng.random(ROWS) < np.where(inside, weak_accuracy, 0.9)
    return frame.assign(prediction=np.where(right, truth, (truth + rng.integers(1, 5, ROWS)) % 5))


def through_the_store(trials, folder):
    for world, accuracy, count in (("0.90 to 0.75 in one crossing", 0.75, trials // 4), ("healthy", 0.9, trials)):
        rng, found = np.random.default_rng(round(100 * accuracy)), {"accuracy": [], "macro_f1": []}
        for trial in range(count):
            store = Store(folder / f"{accuracy}-{trial // 20}.duckdb")
            run = store.ingest(_run(rng, accuracy), name=f"run{trial}", keep=[*SHARES, "amount"])
            for metric, results in found.items():
                results.append([dict(row.where) for row in store.slices(run, discover=True, metric=metric).slices])
        for metric, results in found.items():
            first, some, several = np.mean([(it[:1] == [PLANTED], len(it) > 0, len(it) > 1) for it in results], axis=0)
            print(
                f"{world}, {metric}, {count} trials: planted first {first:.1%}, any {some:.1%}, several {several:.1%}"
            )


def _features(rng, units):
    """Each row has the values of its unit."""
    count = units.max() + 1
    found = [Feature(name, rng.choice(len(p), count, p=p)[units], len(p)) for name, p in SHARES.items()]
    return [*found, Feature("amount", rng.integers(0, 20, count)[units], 20, ordered=True)]


def _independent(rng, rows, loss, weight=None):
    features = _features(rng, np.arange(rows))
    weights = np.ones(rows) if weight is None else weight(features)
    return features, Losses(loss(features).astype(float), weights, np.ones(rows))


def _clustered(rng, clusters, *, respected=True, drop=0.0):
    """Clusters of very unequal size and accuracy. Half of the columns describe the cluster, and half the row."""
    cluster = np.repeat(np.arange(clusters), 1 + rng.lognormal(2.5, 1, clusters).astype(int))
    features = _features(rng, cluster)[:3] + _features(rng, np.arange(len(cluster)))[3:]
    failed = rng.random(len(cluster)) < rng.beta(0.7, 6.3, clusters)[cluster] + drop * (features[0].codes == 0)
    return features, Losses(failed.astype(float), *np.ones((2, len(cluster))), cluster if respected else None)


def _sentences(rng):
    """Every span is as likely to be missed, but the numeric column is the sentence's length."""

    def loss(features):
        spans = 1 + rng.poisson(features[-1].codes / 2)
        return rng.binomial(spans, 0.15) - 0.15 * spans

    return _independent(rng, 2000, loss)


def _changes(rng):
    """Against a baseline that is as good everywhere, but that disagrees ten times as often in one region."""

    def loss(features):
        return rng.choice([-1, 1], 5000) * (rng.random(5000) < np.where(features[1].codes == 4, 0.3, 0.03))

    return _independent(rng, 5000, loss)


WORLDS = {
    "healthy, 20,000 rows": lambda rng: _independent(rng, ROWS, lambda _: rng.random(ROWS) < 0.1),
    "healthy, 200 rows": lambda rng: _independent(rng, 200, lambda _: rng.random(200) < 0.1),
    "healthy, accuracy 0.1": lambda rng: _independent(rng, 2000, lambda _: rng.random(2000) < 0.9),
    "healthy, heavy-tailed loss": lambda rng: _independent(rng, 2000, lambda _: rng.lognormal(0, 1.5, 2000)),
    "healthy, one region weighs 20 times": lambda rng: _independent(
        rng, 5000, lambda _: rng.random(5000) < 0.1, lambda it: np.where(it[1].codes == 4, 20.0, 1.0)
    ),
    "healthy, sentences of unequal length": _sentences,
    "healthy, against a baseline": _changes,
    "healthy, 40 clusters": lambda rng: _clustered(rng, 40),
    "healthy, 300 clusters": lambda rng: _clustered(rng, 300),
    "healthy, 300 clusters, not declared": lambda rng: _clustered(rng, 300, respected=False),
    "0.90 to 0.75 in 30% of 300 clusters": lambda rng: _clustered(rng, 300, drop=0.15),
    "0.90 to 0.75 in 6% of 2,000 rows": lambda rng: _independent(
        rng, 2000, lambda it: rng.random(2000) < np.where((it[0].codes == 0) & (it[1].codes == 0), 0.25, 0.1)
    ),
}


def search_alone(trials):
    for name, world in WORLDS.items():
        rng = np.random.default_rng(0)
        worlds = (world(rng) for _ in range(trials))
        found = np.mean([bool(Search(features, [losses]).findings(1)) for features, losses in worlds])
        print(f"{name}, {trials} trials: any finding {found:.1%}")


def _timed(*words):
    """Wall and CPU seconds of one whole command."""
    import resource

    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "evalstore", *map(str, words)], check=True, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def planted_file(path, rows):
    """Writes a run with eight categories, a number and a text, and gives the flags that keep them."""
    columns = {f"c{n}": f"'v' || hash(i, {n}) % {size}" for n, size in enumerate((3, 5, 2, 8, 4, 12, 30, 50))}
    columns |= {"amount": "hash(i, 20) % 100000 / 100", "text": "repeat('word ', (hash(i, 21) % 12)::INT + 1) || i"}
    duckdb.execute(
        f"""COPY (SELECT *, CASE WHEN hash(id, 30) % 100 < CASE WHEN c0 = 'v0' AND c1 = 'v0' THEN 75 ELSE 90 END
                THEN truth ELSE (truth + 1 + hash(id, 31) % 19) % 20 END AS prediction
            FROM (SELECT i AS id, hash(i, 32) % 20 AS truth, {", ".join(f"{v} AS {k}" for k, v in columns.items())}
                FROM range({rows}) AS t(i))) TO '{path}'"""
    )
    return [f"--keep={name}" for name in columns]


def speed(folder, rows=1_000_000):
    path, store = folder / "million.csv", folder / "million.duckdb"
    ingest = _timed("ingest", path, "--store", store, *planted_file(path, rows))
    search = _timed("slices", "million", "--discover", "--store", store)
    assert "1. c0 = v0 and c1 = v0" in search[2], search[2]
    for index, clock in enumerate(("wall", "CPU")):
        ratio = search[index] / ingest[index]
        print(
            f"{rows:,} rows, {clock}: ingest {ingest[index]:.1f} s, discovery {search[index]:.1f} s, {ratio:.2f} times"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["store", "search", "speed"])
    parser.add_argument("--trials", type=int, default=200, help="healthy runs; a quarter as many have a weakness")
    parser.add_argument("--search-trials", type=int, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "store" in given.parts:
            through_the_store(given.trials, Path(folder))
        if "search" in given.parts:
            search_alone(given.search_trials)
        if "speed" in given.parts:
            speed(Path(folder))


if __name__ == "__main__":
    main()
