"""Whole commands at a usual size and at ten times that, on simulated data. None should take over ten times as long.

python -m benchmarks.growth [--scale 1] [PART...]
"""

import argparse
import tempfile
from pathlib import Path

import duckdb

from benchmarks import data, discovery, truth
from benchmarks.speed import MILLION, WORK, evalstore, once


def timed(folder, *words, store="store"):
    return once([evalstore(*words, store=folder / f"{store}.duckdb")], None)


def test_sets(folder, rows):
    files = truth.write_files(folder, rows, 5)
    yield "`truth`, a new test set with kept text", timed(folder, "truth", "t", folder / "gold.csv", "--keep", "text")
    yield "`ingest` of five runs on it", timed(folder, "ingest", *files, "--test-set", "t")
    yield "`truth`, correcting 100 labels", timed(folder, "truth", "t", folder / "fix.csv")
    yield "`compare` of two of them", timed(folder, "compare", "run0", "run1")


def clusters(folder, rows):
    for run in (0, 1):
        guess = f"if(hash(i, {run}, 1) % 10 = 0, hash(i, {run}, 2) % 10, truth)"
        columns = f"i AS id, hash(i, 3) % {rows // 20} AS user, hash(i) % 10 AS truth, {guess} AS prediction"
        duckdb.sql(f"COPY (SELECT {columns} FROM range({rows}) AS t(i)) TO '{folder}/run{run}.csv'")
    files = sorted(folder.glob("run*.csv"))
    yield "`ingest` of two runs in clusters of 20", timed(folder, "ingest", *files, "--cluster", "user")
    yield "`compare` of those", timed(folder, "compare", "run0", "run1")


def discover(folder, rows):
    timed(folder, "ingest", folder / "run.csv", *discovery.planted_file(folder / "run.csv", rows))
    found = timed(folder, "slices", "run", "--discover")
    assert found.answer["slices"][0]["where"] == {"c0": "v0", "c1": "v0"}
    yield "`slices --discover`, ten kept columns", found


def pull(folder, rows):
    timed(folder, "ingest", data.predictions(folder / "run.parquet", rows), "--slice", "region")
    yield "`push` of a run to a folder", timed(folder, "push", folder / "remote")
    yield "`pull` of it", timed(folder, "pull", folder / "remote", store="other")


USUAL_ROWS = {test_sets: 200_000, clusters: MILLION, discover: MILLION, pull: MILLION}


def measured(part, rows):
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        return dict(part(Path(folder), rows))


def main():
    parts = {part.__name__: part for part in USUAL_ROWS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--scale", type=float, default=1, help="the share of the usual number of rows")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    print("| work | rows | at that size | at ten times | ratio | target |\n|---|---|---|---|---|---|")
    for part in (parts[name] for name in arguments.parts or parts):
        rows = round(USUAL_ROWS[part] * arguments.scale)
        usual, large = measured(part, rows), measured(part, 10 * rows)
        for work, small in usual.items():
            ratio = large[work].seconds / small.seconds
            verdict = "met" if ratio <= 10 else "**missed**"
            print(f"| {work} | {rows:,} | {small} | {large[work]} | {ratio:.1f} | 10: {verdict} |", flush=True)


if __name__ == "__main__":
    main()
