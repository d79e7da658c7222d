"""A pull from a folder, beside ingesting the same run from Parquet; and a pull that finds nothing new. Simulated data.

python -m benchmarks.pull [--repeats 5] [--runs 1000]
"""

import argparse
import logging
import shutil
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from unittest import mock

import msgspec

from benchmarks import data
from evalstore import Store
from evalstore.exchange import bundles
from evalstore.exchange.remote import Remote


def seconds(call):
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu


def against_ingest(folder, empty, rows, repeats):
    file, remote = folder / f"{rows}.parquet", folder / f"remote{rows}"
    data.predictions(file, rows)
    sender = Store(shutil.copy(empty, folder / "sender.duckdb"))
    sender.ingest(file)
    sender.push(remote)

    def timed(method, source):
        store = Store(shutil.copy(empty, folder / "receiver.duckdb"))
        return seconds(lambda: method(store, source))

    sides = zip(*((timed(Store.pull, remote), timed(Store.ingest, file)) for _ in range(repeats)), strict=True)
    (pull, pull_cpu), (ingest, ingest_cpu) = (map(statistics.median, zip(*side, strict=True)) for side in sides)
    verdict = "met" if pull <= ingest else "**missed**"
    print(
        f"| {rows:,} | {pull:.2f} s | {ingest:.2f} s | {pull / ingest:.2f} | {pull_cpu / ingest_cpu:.2f} | 1: "
        f"{verdict} |"
    )


def nothing_new(folder, empty, runs):
    """The remote holds copies of one small run, each under a UUID of its own."""
    remote, store = folder / "many", Store(shutil.copy(empty, folder / "many.duckdb"))
    store.ingest(name="run", truth=list("ab") * 50, prediction=list("aabb") * 25)
    store.push(remote)
    (key,) = Remote(remote).keys()
    manifest = Remote(remote).manifest(key, bundles.RunManifest)
    for _ in range(runs - 1):
        copy = msgspec.structs.replace(manifest, uuid=str(uuid.uuid4()))
        shutil.copytree(remote / str(key), remote / str(copy.key))
        (remote / str(copy.key) / bundles.MANIFEST).write_bytes(bundles.encode(copy))
    first, _ = seconds(lambda: store.pull(remote))
    assert store.sql("select count(*) as n from runs")[0].n == runs
    with mock.patch.object(Remote, "manifest") as manifests, mock.patch.object(Remote, "download") as downloads:
        again, _ = seconds(lambda: store.pull(remote))
    print(
        f"\nPulling {runs:,} small runs took {first:.1f} s. Pulling again took {again:.2f} s, and read "
        f"{manifests.call_count} manifests and the rows of {downloads.call_count} bundles."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    logging.getLogger("evalstore").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        empty = Store(folder / "empty.duckdb")
        empty.delete(empty.ingest(name="first", truth=["a"], prediction=["a"]))
        print("| rows | pull | ingest | ratio | ratio of CPU time | target |\n|---|---|---|---|---|---|")
        for rows in (10_000, 100_000, 1_000_000):
            against_ingest(folder, empty.path, rows, arguments.repeats)
        nothing_new(folder, empty.path, arguments.runs)


if __name__ == "__main__":
    main()
