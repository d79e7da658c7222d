"""The fixed cost of a call, on simulated runs of 1,000 rows and 10 classes.

python -m benchmarks.overhead [--repeats 5] [python] [files]
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import spread
from evalstore import Store

ROWS, CLASSES = 1000, 10


def labels(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, CLASSES, ROWS)
    return truth, np.where(rng.random(ROWS) < 0.8, truth, rng.integers(0, CLASSES, ROWS))


def timed(work, *arguments):
    start = time.perf_counter()
    answer = work(*arguments)
    return time.perf_counter() - start, answer


def report(what, ours, theirs):
    ratios = spread([own / other for own, other in zip(ours, theirs, strict=True)])
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(f"{what}: {ours * 1000:,.0f} ms over {theirs * 1000:,.1f} ms = {ours / theirs:.1f}, by round {ratios}")


def from_python(folder, repeats):
    from sklearn.metrics import classification_report

    store = Store(folder / "python.duckdb")

    def score(truth, prediction, name):
        return store.metrics(store.ingest(truth=truth, prediction=prediction, name=name)).metrics.macro_f1

    def peer(truth, prediction):
        return classification_report(truth, prediction, output_dict=True)["macro avg"]["f1-score"]

    ours, theirs = [], []
    for seed in range(12 + 3 * repeats):
        data = labels(seed)
        (own, found), (other, expected) = timed(score, *data, f"run{seed}"), timed(peer, *data)
        assert abs(found - expected) < 1e-12
        ours.append(own), theirs.append(other)
    report(
        "ingest then metrics into a store of a dozen runs or more, over classification_report", ours[12:], theirs[12:]
    )

    ours, theirs = [], []
    for turn in range(repeats):
        data = [labels(seed) for seed in range(100)]
        runs = [{"truth": truth, "prediction": given, "name": f"{turn}-{n}"} for n, (truth, given) in enumerate(data)]
        ours.append(
            timed(
                lambda runs=runs, name=str(turn): (
                    store.ingest_all(it | {"experiment": name} for it in runs) and store.runs(experiment=name)
                )
            )[0]
        )
        theirs.append(timed(lambda data=data: [peer(*it) for it in data])[0])
    report("ingest_all of 100 runs and then runs, over classification_report on each", ours, theirs)


def many_files(folder, repeats):
    files = [folder / f"run{seed}.csv" for seed in range(100)]
    for seed, path in enumerate(files):
        rows = np.column_stack([np.arange(ROWS), *labels(seed)])
        np.savetxt(path, rows, fmt="%d", delimiter=",", header="id,truth,prediction", comments="")

    alone = shutil.copy(files[0], folder / "alone.csv")

    def ingest(paths, store):
        command = [sys.executable, "-m", "evalstore", "ingest", *paths, "--store", store]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    many, one = [], []
    for turn in range(repeats):
        # Creating a store would add the same time to both, and flatter the ratio.
        store = Store(folder / f"files{turn}.duckdb")
        store.ingest(files[0], name="first")
        one.append(timed(ingest, [alone], store.path)[0])
        many.append(timed(ingest, files, store.path)[0])
        assert len(store.runs()) == 102
    report("100 files in one ingest, over one such file", many, one)


if __name__ == "__main__":
    parts = {"python": from_python, "files": many_files}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            parts[part](Path(scratch), given.repeats)
