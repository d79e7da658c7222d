"""Does the status hold when nights are cut, missing, late or partly labelled? A seeded simulation through `batch`.

python -m benchmarks.mishaps [--series N]
"""

import argparse
import contextlib
import logging
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from evalstore import Store

CLASSES, SHARES = np.array(["billing", "fraud", "login"]), [0.5, 0.08, 0.42]
ROWS, NIGHTS, FIRST_BROKEN = 2000, 12, 4
MISHAPS = {"none": 0.3, "cut": 0.2, "missing": 0.1, "late": 0.2, "partly labelled": 0.2}
JOB = """[[job]]
files = "in/{name}/{date}.csv"
truth_file = "labels/{date}.csv"
test_set = "live"
partial = true
[job.check]
baseline = "last-pass"
min = { accuracy = 0.8 }
"""


def _write(path, column, ids, labels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"id,{column}\n" + "".join(f"{i},{label}\n" for i, label in zip(ids, labels, strict=False)))


def _night(rng, day, broken):
    """The model is right 88% of the time. A broken one finds 45% of the frauds."""
    truth = rng.choice(3, ROWS, p=SHARES)
    right = rng.random(ROWS) < np.where((truth == 1) & broken, 0.45, 0.88)
    guess = np.where(right, truth, (truth + rng.integers(1, 3, ROWS)) % 3)
    return [f"{day}-{row}" for row in range(ROWS)], CLASSES[truth], CLASSES[guess]


def statuses(seed, breaks):
    """Each night's mishap, and the status after its batch. The first two nights are whole."""
    rng, store, late = np.random.default_rng([seed, breaks]), Store("evalstore.duckdb"), {}
    Path("batch.toml").write_text(JOB)
    for day in range(1, NIGHTS + 1):
        name = f"2026-03-{day:02}.csv"
        ids, truth, guess = _night(rng, day, breaks and day >= FIRST_BROKEN)
        mishap = rng.choice(list(MISHAPS), p=list(MISHAPS.values())) if day > 2 else "none"
        part = round(ROWS * 10 ** rng.uniform(-2.3, 0))
        if mishap != "missing":
            _write(f"in/prod/{name}", "prediction", ids[: part if mishap == "cut" else ROWS], guess)
            labelled = {"late": part * rng.integers(2), "partly labelled": part}.get(mishap, ROWS)
            if labelled:
                _write(f"labels/{name}", "truth", ids[:labelled], truth)
        if mishap == "late":
            late.setdefault(day + rng.integers(1, 4), []).append((f"labels/{name}", "truth", ids, truth))
        for labels in late.pop(day, ()):
            _write(*labels)
        result = store.batch("batch.toml")
        assert not result.errors, result.errors
        yield mishap, result.series[0].status


def outcome(seed, breaks):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        nights = [status for _, status in statuses(seed, breaks)]
        points = Store("evalstore.duckdb").history().series[0].points
    blamed = [status.reason in ("regression", "limit") for status in nights]
    # A false alarm on a night before the model broke is rightly cleared.
    since = next(
        (night for night, status in enumerate(nights) if blamed[night] and status.since_time.day >= FIRST_BROKEN),
        NIGHTS,
    )
    return Counter(
        series=1,
        blamed=any(blamed),
        recovered=any(status.health != "failing" for status in nights[since:]),
        runs=len(points),
        failed_runs=sum(
            point.passed is False and 10 * (point.run.examples + point.run.pending) >= ROWS for point in points
        ),
        undecided_runs=sum(point.verdict == "undecided" for point in points),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=60)
    count = parser.parse_args().series
    logging.getLogger("evalstore").setLevel(logging.ERROR)
    for breaks in (True, False):
        total = sum((outcome(seed, breaks) for seed in range(count)), Counter())
        print("broken" if breaks else "healthy", dict(total), flush=True)
