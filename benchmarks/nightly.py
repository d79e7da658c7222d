"""One more night's batch on a store of 1,000 runs, against the same on a store of 30. The nights are simulated.

python -m benchmarks.nightly [REPEATS] [FOLDER]

Ten nights are ingested and checked. The rest of each history is copies of those, made in SQL, and their pages are
placeholders. The nights that are timed are real: each is ingested and checked, and the site rebuilt.
"""

import logging
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

import duckdb

from benchmarks import data
from evalstore import Store
from evalstore.db import tables

REAL, FIRST = 10, date(2023, 1, 1)
BATCH = """store = "store.duckdb"
site = "site"
[[job]]
files = "in/{name}/{date}.csv"
slice = ["region"]
[job.check]
baseline = "last-pass"
min = { accuracy = 0.5 }
"""


def night(folder, number):
    return folder / "in" / "prod" / f"{FIRST + timedelta(number)}.csv"


def copy_runs(store, runs):
    shifts = f"(SELECT range::INTEGER AS later FROM range({REAL}, {runs}, {REAL}))"
    with duckdb.connect(store) as connection:
        for table in tables.PER_RUN:
            more = ", uuid()::VARCHAR AS uuid, evaluated_at + to_days(later) AS evaluated_at" * (table is tables.runs)
            if table is not tables.checks:
                copies = f"SELECT t.* REPLACE (run_id + later AS run_id{more}) FROM {table.name} t, {shifts}"
                connection.execute(f"INSERT INTO {table.name} {copies} ORDER BY 1")
        connection.execute(
            f"""INSERT INTO checks SELECT c.* REPLACE (range AS check_id, range AS run_id, range - 1 AS baseline_id)
                FROM checks c, range({REAL + 1}, {runs + 1}) WHERE run_id = {REAL};
            INSERT INTO batch_files SELECT f.* REPLACE (ingested_as + later AS ingested_as,
                'in/prod/' || (DATE '{FIRST}' + (ingested_as + later - 1)) || '.csv' AS path)
                FROM batch_files f, {shifts};
            UPDATE evalstore_info SET value = '{runs}' WHERE key = 'last_run_id'"""
        )


def build(folder, runs):
    night(folder, 0).parent.mkdir(parents=True)
    (config := folder / "batch.toml").write_text(BATCH)
    store = Store(folder / "store.duckdb")
    with mock.patch("evalstore.batch.site._Site._report", return_value="<!doctype html>\n"):
        for number in range(REAL):
            data.predictions(night(folder, number), 2000, seed=number)
        assert store.batch(config).passed
        copy_runs(store.path, runs)
        for number in range(REAL, runs):
            os.link(night(folder, number % REAL), night(folder, number))
        assert {file.action for file in store.batch(config).files} == {"unchanged"}


def one_more(folder, number):
    """Seconds on the clock and of CPU."""
    data.predictions(night(folder, number), 2000, seed=number % REAL)
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "evalstore", "batch", folder / "batch.toml"], check=True, capture_output=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main(repeats, root):
    logging.getLogger("evalstore").setLevel(logging.ERROR)
    sizes = (30, 1000)
    for runs in sizes:
        build(root / str(runs), runs)
    times = [[one_more(root / str(runs), runs + repeat) for runs in sizes] for repeat in range(repeats)]
    for kind, what in enumerate(("on the clock", "of CPU")):
        small, large = (statistics.median(pair[size][kind] for pair in times) for size in (0, 1))
        print(f"A night {what}: {large:.2f} s on 1,000 runs, {small:.2f} s on 30, ratio {large / small:.2f} (target 2)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 5, Path(sys.argv[2] if sys.argv[2:] else scratch))
