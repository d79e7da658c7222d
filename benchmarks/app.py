"""The app on a simulated store of 1,000 runs: the time of its pages, its memory, and its list of runs beside MLflow's.

python -m benchmarks.app [--folder DIR] [--runs 1000] [--rows 1000000] [--pages 200]
"""

import argparse
import html
import json
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import numpy as np

from evalstore import Store

LARGE_RUNS, NIGHTS = 6, 190


def fill(store, runs, rows):
    """A few large runs, a nightly series, and sweeps of 100 runs each."""
    rng = np.random.default_rng(0)

    def guess(truth, skill):
        return np.where(rng.random(len(truth)) < skill, truth, rng.integers(0, 10, len(truth)))

    truth, region = rng.integers(0, 10, rows), rng.choice(["east", "west", "north"], rows)
    for run in range(LARGE_RUNS):
        prediction = guess(truth, 0.8 + run / 100)
        store.ingest(
            truth=truth, prediction=prediction, slice={"region": region}, name=f"large{run}", experiment="large"
        )
    truth, days = truth[:2000], np.datetime64("2026-01-01") + np.arange(NIGHTS)
    nights = {"day": np.repeat(days.astype(str), 2000), "truth": np.tile(truth, NIGHTS)}
    store.ingest(nights | {"prediction": guess(nights["truth"], 0.9)}, at_from="day", name="prod", experiment="nightly")
    left = runs - LARGE_RUNS - NIGHTS
    for start in range(0, left, 100):
        run = np.repeat(np.arange(min(100, left - start)), 2000)
        sweep = {"model": np.char.add("model", (run // 20).astype(str)), "lr": 10.0 ** -(run // 5 % 4), "seed": run % 5}
        sweep |= {
            "truth": np.resize(truth, len(run)),
            "text": np.resize([f"example {n}" for n in range(2000)], len(run)),
        }
        sweep["prediction"] = guess(sweep["truth"], 0.7 + run // 5 / 100)
        store.ingest(sweep, name_from="model", tag_from=["lr", "seed"], keep="text", experiment=f"sweep{start // 100}")


@contextmanager
def running(*command):
    process = subprocess.Popen(
        [sys.executable, "-m", *map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def browse(url, pages):
    """The pages of the large runs, and then a random walk that now and then starts again. No address counts twice."""
    large = "report?run=@1 report?run=@1&run=@2 examples?run=@1 examples?run=@2&baseline=@1&only=broken"
    large += " examples?run=@3&page=9000 examples?run=@4&where=region%3Deast example?run=@1&id=777777"
    first = [urljoin(url, path) for path in large.split()]
    opener, chance = urllib.request.build_opener(urllib.request.HTTPCookieProcessor()), random.Random(0)
    links, times, here = {}, defaultdict(list), url
    while len(links) < pages:
        if here not in links:
            start = time.perf_counter()
            text = opener.open(here).read().decode()
            times[urlsplit(here).path + " (large)" * (0 < len(links) <= large.count("?"))].append(
                time.perf_counter() - start
            )
            links[here] = defaultdict(list)
            for href in re.findall(r'<a [^>]*href="(/[^"#]*)"', text.partition("<main")[2]):
                links[here][urlsplit(href).path].append(urljoin(url, html.unescape(href)))
        kinds = list(links[here].values())
        if first:
            here = first.pop()
            continue
        here = chance.choice(chance.choice(kinds)) if kinds and chance.random() < 0.85 else url
    return times


def until_shown(page, url, selector):
    start = time.perf_counter()
    page.goto(url)
    page.wait_for_selector(selector, timeout=120_000)
    return time.perf_counter() - start


def beside_mlflow(folder, store, url):
    """In a browser, until the first rows show. The store changes before each round, so the app has nothing kept."""
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param
    from playwright.sync_api import sync_playwright

    uri = f"sqlite:///{folder / 'mlflow.db'}"
    if not (folder / "mlflow.db").exists():
        client = MlflowClient(uri)
        for run in store.runs():
            made = client.create_run("0", run_name=run.name).info.run_id
            metrics = [Metric(name, value, 0, 0) for name, value in run.metrics.items() if value is not None]
            client.log_batch(made, metrics, [Param(*tag) for tag in run.tags.items()])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    theirs, ratios = f"http://127.0.0.1:{port}", []
    with (
        running("mlflow", "server", "--backend-store-uri", uri, "--port", port, "--workers", 1),
        sync_playwright() as playwright,
    ):
        for _ in range(240):
            with suppress(OSError):
                if urllib.request.urlopen(f"{theirs}/health"):
                    break
            time.sleep(0.5)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number in range(6):
            store.tag(1, {"round": time.time()})
            ours = until_shown(page, url.replace("/?", "/runs?"), "#runs tbody tr")
            peer = until_shown(page, f"{theirs}/#/experiments/0/runs", ".ag-row a[href*='/runs/']")
            ratios += [(ours / peer, ours, peer)] * (number > 0)  # The first round fills the browser's cache.
    print(
        "the list of runs over MLflow's: "
        + ", ".join("{:.2f} ({:.2f} s over {:.2f} s)".format(*it) for it in sorted(ratios))
    )


def summary(seconds):
    ordered = sorted(seconds)
    most = ordered[min(int(0.95 * len(ordered)), len(ordered) - 1)]
    median, longest = statistics.median(ordered), ordered[-1]
    return f"{len(ordered):4} pages, median {median:.2f} s, 95% {most:.2f} s, longest {longest:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the stores for another time")
    for name, default in (("runs", 1000), ("rows", 1_000_000), ("pages", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-peer", action="store_true")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = Store((folder := asked.folder or Path(scratch)) / "app.duckdb")
        if not store.path.exists():
            fill(store, asked.runs, asked.rows)
        with running("evalstore", "serve", "--store", store.path, "--port", 0, "--no-open", "--format", "json") as app:
            times = browse(url := json.loads(app.stdout.readline())["url"], asked.pages)
            for path, seconds in sorted(times.items()):
                print(f"{path:20}{summary(seconds)}")
            print(f"{'all':20}{summary([it for seconds in times.values() for it in seconds])}")
            print("peak memory:", re.findall(r"VmHWM:\s*(.*)", Path(f"/proc/{app.pid}/status").read_text())[0])
            if not asked.no_peer:
                beside_mlflow(folder, store, url)


if __name__ == "__main__":
    main()
