"""Speed and memory: whole commands, side by side in one run, with their answers checked equal.

python -m benchmarks.speed [--repeats 3] [PART...]
"""

import argparse
import compileall
import inspect
import json
import logging
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import duckdb

from benchmarks import data
from evalstore import Store

WORK = Path(__file__).with_name("work")
SCRATCH = WORK / "scratch.duckdb"
MILLION = 1_000_000


@dataclass
class Timing:
    seconds: float
    megabytes: float
    answer: Any
    # The seconds of each round.
    rounds: Sequence[float] = ()

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def evalstore(*words, store=SCRATCH):
    return [sys.executable, "-m", "evalstore", *words, "--store", store, "--format", "json"]


def peer(*words):
    return [sys.executable, Path(__file__).with_name("peers.py"), *words]


def once(commands, start_from):
    """Run commands in turn on a new scratch store, or on a copy of `start_from`."""
    SCRATCH.unlink(missing_ok=True)
    if start_from:
        shutil.copy(start_from, SCRATCH)
    os.sync()
    peak, start = 0, time.perf_counter()
    for command in commands:
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            # GNU time starts the command, so that its peak doesn't begin at this process's size.
            code = subprocess.call(["time", "-f", "%M", *map(str, command)], stdout=out, stderr=err)
            out.seek(0), err.seek(0)
            output, said = out.read(), err.read().decode()
        if code:
            sys.exit(f"{command} failed: {said}")
        peak = max(peak, int(said.split()[-1]) * 1024 / MILLION)
    return Timing(time.perf_counter() - start, peak, json.loads(output or "null"))


def race(repeats, *contestants, start_from=()):
    """Each contestant's median and highest peak. They take turns, so that a busy moment falls on all alike."""
    starts = start_from or [None] * len(contestants)
    rounds = [[once(*pair) for pair in zip(contestants, starts, strict=True)] for _ in range(repeats)]
    return [
        Timing(
            statistics.median(t.seconds for t in found),
            max(t.megabytes for t in found),
            found[-1].answer,
            [t.seconds for t in found],
        )
        for found in zip(*rounds, strict=True)
    ]


def same(*answers):
    assert all(math.isclose(answer, answers[0], rel_tol=1e-9) for answer in answers), answers


def ratio(work, ours, name, theirs, most=None):
    found = [own / other for own, other in zip(ours.rounds, theirs.rounds, strict=True)]
    return work, ours, f"{name}: {theirs}", spread(found), most and statistics.median(found) <= most


def spread(ratios):
    """The range over the rounds."""
    return " to ".join(
        dict.fromkeys(f"{it:.2f}" if it > 0.1 else f"1/{1 / it:,.0f}" for it in (min(ratios), max(ratios)))
    )


def rows_file(rows, suffix=".csv"):
    return data.predictions(WORK / f"rows{rows}{suffix}", rows)


def ingest_and_score(path, *options):
    return [
        evalstore("ingest", path, "--name", "run", "--slice", "region", *options),
        evalstore("metrics", "run", *options),
    ]


def stored(name, files, /, **options):
    """A store with a run for each file, made anew so that it is in today's format."""
    (path := WORK / f"{name}.duckdb").unlink(missing_ok=True)
    Store(path).ingest(files, **options)
    return path


def large_csv(repeats):
    csv = rows_file(10 * MILLION)
    ours, theirs = race(repeats, ingest_and_score(csv), [peer("scikit_learn", csv)])
    same(ours.answer["metrics"]["macro_f1"], theirs.answer)
    yield ratio("`ingest` then `metrics`, 10 million rows of CSV", ours, "pandas and scikit-learn", theirs, 0.6)


def ingest(repeats):
    csv, parquet = rows_file(10 * MILLION), rows_file(10 * MILLION, ".parquet")
    peers = [[peer(name, csv)] for name in ("pycm", "scikit_learn", "bare_scan")]
    shuffled = data.predictions(WORK / "shuffled.csv", 10 * MILLION, shuffled=True)
    pycm, sklearn, scan, frame, scored, unordered, typed, ours = race(
        repeats,
        *peers,
        [peer("from_frame", parquet, SCRATCH)],
        [[*ingest_and_score(csv)[0], "--confidence", "score"], evalstore("metrics", "run")],
        *map(ingest_and_score, (shuffled, parquet, csv)),
    )
    share = SCRATCH.stat().st_size / csv.stat().st_size
    frame.answer, frame.seconds = frame.answer
    frame.rounds = [frame.seconds] * repeats
    same(
        *(t.answer["metrics"]["macro_f1"] for t in (ours, typed, unordered, scored)),
        *(t.answer for t in (pycm, sklearn, scan, frame)),
    )
    work = "`ingest` then `metrics`, 10 million rows of CSV"
    yield ratio(work, ours, "pandas with PyCM", pycm, 1)
    yield ratio("the same", ours, "a bare DuckDB scan", scan)
    yield ratio("the same with ids in no order", unordered, "pandas, `factorize`, scikit-learn", sklearn, 1)
    yield ratio("the same with `--confidence`", scored, "without", ours)
    yield ratio("the same from Parquet", typed, "from CSV", ours, 1)
    yield ratio("the same from a pandas frame", frame, "from CSV", ours, 1)
    sizes = [f"{path.stat().st_size / MILLION:.0f} MB" for path in (SCRATCH, csv)]
    yield "that run on disk", sizes[0], f"its CSV: {sizes[1]}", f"{share:.2f}", share < 0.25


def reading(repeats):
    stores = [stored(f"rows{rows}", [rows_file(rows)], name="run", slice="region") for rows in (10 * MILLION, 10_000)]
    for words in (["metrics", "run"], ["runs"], ["history"]):
        large, small = race(3 * repeats, *([evalstore(*words, store=store)] for store in stores))
        yield ratio(f"`{words[0]}` on 10 million stored rows", large, "on 10,000", small, 1.2)
    ours, theirs = race(
        3 * repeats, [evalstore("metrics", "run", store=stores[1])], [[sys.executable, "-c", "import sklearn.metrics"]]
    )
    yield ratio("`metrics` on a small run", ours, "`import sklearn.metrics`", theirs, 1)


def many_runs(repeats):
    nights = [data.predictions(WORK / f"night{seed}.csv", 2000, seed=seed) for seed in range(50)]
    store, copies = Store(stored("nights", nights[:1])), {}
    store.delete(1)
    for night in range(1001):
        if night in (0, 100, 1000):
            copies[night] = shutil.copy(store.path, WORK / f"nights{night}.duckdb")
        store.ingest(nights[night % 50], name="prod", slice="region", at=date(2024, 1, 1) + timedelta(night))
    one_more = [evalstore("ingest", nights[1], "--name", "prod", "--slice", "region")]
    full, empty = race(3 * repeats, one_more, one_more, start_from=[copies[1000], copies[0]])
    yield ratio("`ingest` into a store of 1,000 runs", full, "into an empty one", empty, 1.3)
    pages = ([evalstore("history", "-o", WORK / f"history{n}.html")] for n in (1000, 100))
    long, short = race(repeats, *pages, start_from=[copies[1000], copies[100]])
    yield ratio("the first `history -o` of 1,000 runs", long, "of 100", short, 12)
    size = (WORK / "history1000.html").stat().st_size / MILLION
    yield "that page", f"{size:.2f} MB", "", "", size < 2


def report(repeats):
    files = [
        data.predictions(WORK / f"model{seed}.csv", 50_000, seed=seed, recall=0.8 + seed / 300) for seed in range(5)
    ]
    pages = WORK / "report.html", WORK / "evidently.html"
    render = [evalstore("report", "-o", pages[0])]
    ours, whole, theirs = race(
        repeats,
        render,
        [evalstore("ingest", *files), *render],
        [peer("evidently", *files[:2], pages[1])],
        start_from=[stored("models", files), None, None],
    )
    same(next(row["value"] for row in ours.answer["leaderboard"] if row["run"] == "model1"), theirs.answer)
    yield ratio("`report` on five runs of 50,000 rows", ours, "Evidently on two", theirs, 1)
    yield ratio("the same with their `ingest`", whole, "Evidently on two", theirs)
    sizes = [page.stat().st_size / MILLION for page in pages]
    yield (
        "that page",
        f"{sizes[0]:.2f} MB",
        f"Evidently's: {sizes[1]:.1f} MB",
        f"{sizes[0] / sizes[1]:.2f}",
        sizes[0] < 1.5,
    )


def compare(repeats):
    files = [data.predictions(WORK / f"million{seed}.csv", MILLION, seed=seed) for seed in (0, 1)]
    command = [evalstore("compare", "@1", "@2", store=stored("millions", files))]
    rounds = [race(1, command, [peer("bootstrap_loop", *files, 10)]) for _ in range(repeats)]
    ours, loop = rounds[-1]
    same(ours.answer["comparisons"][0]["delta"], loop.answer[0])
    ours.rounds, loop.rounds = [it.seconds for it, _ in rounds], [it.answer[1] * 2000 for _, it in rounds]
    ours.seconds, loop.seconds = statistics.median(ours.rounds), statistics.median(loop.rounds)
    yield ratio(
        "`compare`, two runs of 1 million rows", ours, "scikit-learn loop, scaled from 10 resamples", loop, 1 / 500
    )
    wide = stored("wide", [data.many_classes(WORK / f"wide{seed}.csv", seed) for seed in (1, 2, 3)])
    (ours,) = race(1, [evalstore("compare", "@1", "@2", "@3", store=wide)])
    yield "`compare`, three runs of 1,000 classes", ours, "", "", ours.megabytes < 2000


def spans(repeats):
    path = data.tagged(WORK / "tagged.txt", MILLION)
    ours, theirs = race(
        repeats, [evalstore("ingest", path, "--task", "spans"), evalstore("metrics", "tagged")], [peer("seqeval", path)]
    )
    same(ours.answer["metrics"]["micro_f1"], theirs.answer)
    yield ratio("`ingest` then `metrics`, 1 million tokens", ours, "seqeval", theirs, 1)


def ranking(repeats):
    run, judgements = data.trec(WORK / "run.txt", WORK / "qrels.txt")
    ours, theirs = race(
        repeats,
        [evalstore("ingest", run, "--truth-file", judgements, "--task", "ranking"), evalstore("metrics", "run")],
        [peer("ranx", run, judgements)],
    )
    same(ours.answer["metrics"]["map"], theirs.answer)
    yield ratio("`ingest` then `metrics`, 2,000 queries of 1,000 items", ours, "ranx", theirs, 1)


def monitoring(repeats):
    """A night's work: the metrics of the new run, set against the last."""
    before, night = (data.predictions(WORK / f"day{seed}.csv", 100_000, seed=seed) for seed in (0, 1))
    commands = [
        evalstore("ingest", night, "--name", "prod"),
        evalstore("check", "prod", "--baseline", "prod~1"),
        evalstore("history", "-o", WORK / "history.html"),
    ]
    first = stored("days", [before], name="prod", at="2026-03-01")
    ours, theirs = race(
        repeats, commands, [peer("evidently", before, night, WORK / "evidently.html")], start_from=[first, None]
    )
    same(ours.answer["series"][0]["points"][-1]["value"], theirs.answer)
    yield ratio("`ingest`, `check` and `history -o` of a night of 100,000 rows", ours, "Evidently's page", theirs, 1)


def late_labels(repeats):
    stores, night = [], data.predictions(WORK / "night.csv", 1000)
    labels = WORK / "late.csv"
    duckdb.sql(f"COPY (SELECT id, truth FROM '{night}') TO '{labels}'")
    for rows in (3 * MILLION, 300_000):
        (path := WORK / f"late{rows}.duckdb").unlink(missing_ok=True)
        earlier = duckdb.sql(f"SELECT 'old' || id AS id, truth FROM '{rows_file(rows)}'").df()
        Store(path).truth("t", earlier)
        Store(path).ingest(night, test_set="t", partial=True)
        stores.append(path)
    many, few = race(2 * repeats, *[[evalstore("truth", "t", labels)]] * 2, start_from=stores)
    yield ratio("`truth`, 1,000 late labels after 3 million", many, "after 300,000", few, 1.5)


def breadth(repeats):
    files = [data.predictions(WORK / f"sweep{n}.csv", 5000, seed=n, recall=0.8 + n / 1000) for n in range(50)]
    stores = [stored(f"sweep{count}", files[:count], slice="region") for count in (50, 5)]
    many, few = race(repeats, *[[evalstore("report", "-o", WORK / "sweep.html")]] * 2, start_from=stores)
    yield ratio("`report` on 50 runs of 5,000 rows", many, "on 5", few, 10)
    stores = [
        stored(f"classes{n}", [data.many_classes(WORK / f"classes{n}-{seed}.csv", seed, n, 20) for seed in (1, 2)])
        for n in (10_000, 1000)
    ]
    many, few = race(repeats, *([evalstore("compare", "@1", "@2", store=it)] for it in stores))
    yield ratio("`compare` on 10,000 classes", many, "on 1,000", few, 10)
    stores = [
        stored(f"kept{n}", [data.kept_columns(WORK / f"kept{n}.csv", n)], keep=[f"c{i}" for i in range(n)])
        for n in (100, 10)
    ]
    many, few = race(repeats, *([evalstore("slices", "@1", "--discover", store=it)] for it in stores))
    yield ratio("`slices --discover`, 5,000 rows with 100 kept columns", many, "with 10", few)


def scale(repeats):
    files = [rows_file(rows * MILLION) for rows in (100, 10)]
    large, small = race(repeats, *(ingest_and_score(path, "--memory-limit", "2GB") for path in files))
    same(large.answer["metrics"]["macro_f1"], once([peer("bare_scan", files[0])], None).answer)
    *row, met = ratio("100 million rows with `--memory-limit 2GB`", large, "10 million", small, 13)
    yield *row, met and large.megabytes < 3000


PARTS = {part.__name__: part for part in (large_csv, ingest, reading, report, compare, spans, ranking, monitoring)}
PARTS |= {part.__name__: part for part in (late_labels, breadth, many_runs, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--repeats", type=int, default=3, help="rounds of each race; quick commands get three times as many"
    )
    arguments = parser.parse_args()
    if not shutil.which("time"):
        sys.exit("The benchmarks measure memory with GNU time. Install it first.")
    WORK.mkdir(exist_ok=True)
    # pip compiles what it installs, as it did the peers' libraries. A checkout may never have been.
    compileall.compile_dir(Path(inspect.getfile(Store)).parent, quiet=1)
    logging.getLogger("evalstore").setLevel(logging.ERROR)
    os.environ["DO_NOT_TRACK"] = "1"  # Evidently would otherwise report its use.
    print("| work | evalstore | beside | ratio | target |\n|---|---|---|---|---|")
    for name in arguments.parts or PARTS:
        for *cells, met in PARTS[name](arguments.repeats):
            print(
                "|", " | ".join(map(str, [*cells, {True: "met", False: "**missed**", None: ""}[met]])), "|", flush=True
            )


if __name__ == "__main__":
    main()
