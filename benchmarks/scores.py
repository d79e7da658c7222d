"""Scores, beside scikit-learn in the same process, on simulated data and with the answers checked equal.

python -m benchmarks.scores [--repeats 3] [--scale 1] [matrix] [compare]
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas
from sklearn import metrics as sk

from benchmarks.speed import spread
from evalstore import Store


def race(repeats, ours, theirs):
    """The wall and CPU seconds of each, by round. They take turns, so that a busy moment falls on both alike."""
    times = {ours: [], theirs: []}
    for _ in range(repeats):
        answers = []
        for work, found in times.items():
            wall, cpu = time.perf_counter(), time.process_time()
            answers.append(work())
            found.append((time.perf_counter() - wall, time.process_time() - cpu))
        np.testing.assert_allclose(*answers, rtol=1e-6)
    return [np.array(found).T for found in times.values()]


def matrix(store, repeats, scale):
    rng, rows, classes = np.random.default_rng(0), max(round(5000 * scale), 1000), 1000
    truth = np.arange(rows) % classes
    logits = rng.normal(size=(rows, classes)) + 3 * np.eye(classes)[truth]
    for kind in ("float64", "float32"):
        scores = (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).astype(kind)

        def ours(scores=scores):
            # A new name each time, or the run would be taken for a retry and not stored.
            found = store.metrics(store.ingest(truth=truth, score=scores, name=f"run{time.time_ns()}")).metrics
            return found.macro_roc_auc, found.macro_average_precision, found.log_loss

        def theirs(scores=scores):
            area = sk.roc_auc_score(truth, scores, multi_class="ovr")
            return area, sk.average_precision_score(truth, scores), sk.log_loss(truth, scores)

        yield f"`ingest` then `metrics`, {rows:,} by {classes:,} {kind} scores", race(repeats, ours, theirs), 0.7


def compare(store, repeats, scale):
    rng, rows = np.random.default_rng(0), round(3_000_000 * scale)
    truth, shared = (rng.random(rows) < 0.3).astype(int), rng.normal(size=rows)
    scores = [1 / (1 + np.exp(-shared - rng.normal(0, 0.5, rows) - gap * (truth - 0.5))) for gap in (1.5, 1.51)]
    ids = "ex" + pandas.Series(np.arange(rows)).astype(str).str.zfill(8)
    runs = [
        store.ingest(pandas.DataFrame({"id": ids, "truth": truth, "score": score}), score="score", name=name)
        for name, score in zip("ab", scores, strict=True)
    ]

    def ours():
        (found,) = store.compare(*runs, metric="roc_auc").comparisons
        return found.baseline_value, found.value

    def theirs():
        return [sk.roc_auc_score(truth, score) for score in scores]

    yield f"`compare --metric roc_auc`, two runs of {rows:,} scores", race(repeats, ours, theirs), 2


PARTS = {part.__name__: part for part in (matrix, compare)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="the share of the usual number of rows")
    arguments = parser.parse_args()
    logging.getLogger("evalstore").setLevel(logging.ERROR)
    print("| work | evalstore | scikit-learn | ratio | ratio of CPU time | target |\n|---|---|---|---|---|---|")
    for name in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder, "store.duckdb"))
            store.metrics(store.ingest(truth=[0, 1], score=[0.2, 0.7], name="first"))
            for work, (ours, theirs), most in PARTS[name](store, arguments.repeats, arguments.scale):
                wall, cpu = (own / other for own, other in zip(ours, theirs, strict=True))
                verdict = "met" if np.median(wall) <= most else "**missed**"
                seconds = " | ".join(f"{np.median(it[0]):.2f} s" for it in (ours, theirs))
                print(f"| {work} | {seconds} | {spread(wall)} | {spread(cpu)} | {most}: {verdict} |")


if __name__ == "__main__":
    main()
