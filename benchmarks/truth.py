"""What a stored test set saves: space for ten runs with kept text, and the time to correct labels under twenty.

Also what ten raters cost beside one.

python -m benchmarks.truth [--times 10] [--repeats 3]
"""

import argparse
import tempfile
from pathlib import Path

import duckdb

from benchmarks.speed import WORK, evalstore, race
from evalstore import Store


def write_files(folder, rows, runs):
    """Simulated: ten classes, a text of twenty words from 5,000, and runs that are right nine times in ten."""
    words = "array_to_string(list_transform(range(20), lambda w: substr(md5((hash(i, w) % 5000)::TEXT), 1, 6)), ' ')"
    duckdb.sql(f"CREATE OR REPLACE TABLE gold AS SELECT i, hash(i) % 10 AS class FROM range({rows}) AS t(i)")
    duckdb.sql(
        f"COPY (SELECT 'ex' || i AS id, 'c' || class AS truth, {words} AS text FROM gold) TO '{folder}/gold.csv'"
    )
    fixed = "'c' || ((class + 1) % 10)"
    duckdb.sql(f"COPY (SELECT 'ex' || i AS id, {fixed} AS truth FROM gold WHERE i < 100) TO '{folder}/fix.csv'")
    whole = f"SELECT 'ex' || i AS id, if(i < 100, {fixed}, 'c' || class) AS truth FROM gold"
    duckdb.sql(f"COPY ({whole}) TO '{folder}/fixed.csv'")
    for run in range(runs):
        guess = f"'c' || if(hash(i, {run}, 1) % 10 = 0, hash(i, {run}, 2) % 10, class)"
        duckdb.sql(f"COPY (SELECT 'ex' || i AS id, {guess} AS prediction FROM gold) TO '{folder}/run{run}.csv'")
    return [folder / f"run{run}.csv" for run in range(runs)]


def space(folder, rows):
    files, store = write_files(folder, rows, 10), Store(folder / "space.duckdb")
    store.truth("t", folder / "gold.csv", keep="text")
    sizes = []
    for file in files:
        store.ingest(file, test_set="t")
        sizes.append(store.path.stat().st_size / 1e6)
    print(f"Ten runs on {rows:,} examples: {sizes[-1]:.1f} MB, {sizes[-1] / sizes[0]:.2f} times one (target 1.5)")


def correction(folder, rows, repeats):
    files, store = write_files(folder, rows, 20), Store(folder / "correct.duckdb")
    store.truth("t", folder / "gold.csv")
    store.ingest(files, test_set="t")
    ours, again = race(
        repeats,
        [evalstore("truth", "t", folder / "fix.csv")],
        [evalstore("ingest", *files, "--truth-file", folder / "fixed.csv")],
        start_from=[store.path, None],
    )
    assert [run["test_set"] for run in ours.answer["rescored"]] == [run["test_set"] for run in again.answer]
    share = ours.seconds / again.seconds
    print(f"100 labels under 20 runs of {rows:,} rows: {ours}, {share:.2f} of ingesting again ({again}; target 0.25)")


def raters(folder, rows, repeats):
    """Loading the labels under one run, and then asking for their agreement."""
    (file,), store, jobs = write_files(folder, rows, 1), Store(folder / "raters.duckdb"), []
    store.ingest(file, test_set="t", partial=True)
    for count in (10, 1):
        label = "'c' || if(hash(i, who, 3) % 5 = 0, hash(i, who, 4) % 10, class)"
        votes = f"SELECT 'ex' || i AS id, who, {label} AS truth FROM gold, range({count}) AS t(who)"
        duckdb.sql(f"COPY ({votes}) TO '{folder}/votes{count}.csv'")
        jobs.append(
            [evalstore("truth", "t", folder / f"votes{count}.csv", "--rater-from", "who"), evalstore("truth", "t")]
        )
    ten, one = race(repeats, *jobs, start_from=[store.path] * 2)
    print(f"Ten raters of {rows:,} examples: {ten}, {ten.seconds / one.seconds:.1f} times one ({one}; target 10)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=1, help="How many times the usual size.")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        space(Path(scratch), 200_000 * arguments.times)
        correction(Path(scratch), 100_000 * arguments.times, arguments.repeats)
        raters(Path(scratch), 100_000 * arguments.times, arguments.repeats)
