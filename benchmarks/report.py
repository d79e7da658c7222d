"""What a report costs, on simulated runs: its time over that of `metrics`, its size, and how quickly it answers.

python -m benchmarks.report [--repeats 3] [small] [pages]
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

from evalstore import Store

# Runs an action and waits until the browser has painted its result.
TIMED = """async (action) => {
  const start = performance.now();
  new Function(action)();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
CLICKS = {
    "swap the runs": "document.querySelector('#swap').click()",
    "sort the classes": "document.querySelector('#class-list thead button').click()",
    "open a class": "document.querySelector('#class-list tbody button').click()",
}


def stored(path, runs, rows, classes, **options):
    store, rng = Store(path), np.random.default_rng(0)
    truth = rng.integers(0, classes, rows)
    for run in range(runs):
        prediction = np.where(rng.random(rows) < 0.7 + run / 100, truth, rng.integers(0, classes, rows))
        store.ingest(truth=truth, prediction=prediction, name=f"run{run}", **options)
    return store


def small(folder, repeats):
    store = stored(folder / "small.duckdb", 11, 1000, 10)

    def seconds(*words):
        start = time.perf_counter()
        command = [sys.executable, "-m", "evalstore", *words, "--store", store.path]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    rounds = [(seconds("report", "-o", folder / "small.html"), seconds("metrics", "run0")) for _ in range(repeats)]
    ours, one = map(statistics.median, zip(*rounds, strict=True))
    print(f"report on 11 runs of 1,000 rows over metrics on one: {ours:.2f} s over {one:.2f} s = {ours / one:.1f}")


def pages(folder, repeats):
    from playwright.sync_api import sync_playwright

    rng = np.random.default_rng(1)
    texts = {"keep": {"text": [rng.bytes(150).hex(" ", 3) for _ in range(50_000)]}}
    cases = {"5 runs, 20 classes, kept text": (5, 20, texts), "3 runs, 1,000 classes": (3, 1000, {})}
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        for name, (runs, classes, options) in cases.items():
            store = stored(folder / f"{classes}.duckdb", runs, 50_000, classes, **options)
            path = Path(store.report(output=folder / f"{classes}.html", resamples=200).output)
            page = browser.new_page()
            page.goto(path.as_uri())
            print(f"{name}, 50,000 rows: {path.stat().st_size / 1e6:.2f} MB")
            for click, action in CLICKS.items():
                print(f"  {click}: {statistics.median(page.evaluate(TIMED, action) for _ in range(repeats)):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", default=["small", "pages"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in given.parts:
            {"small": small, "pages": pages}[part](Path(folder), given.repeats)


if __name__ == "__main__":
    main()
