"""`ingest` then `metrics` on a large simulated CSV file, beside pandas with scikit-learn on factorised codes.

python -m benchmarks.large_csv [--repeats 3] [--millions 10]
"""

import argparse
import compileall
import os
import statistics
from pathlib import Path

import evalstore
from benchmarks import speed

_TARGET = 0.75


def timed(commands):
    """The timing of whole commands on a new store, and their CPU seconds."""
    before = os.times()
    timing = speed.once(commands, None)
    after = os.times()
    return timing, after.children_user + after.children_system - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--millions", type=int, default=10, help="of rows")
    arguments = parser.parse_args()
    # pip compiles what it installs, as it did the peer's libraries. A checkout may never have been.
    compileall.compile_dir(Path(evalstore.__file__).parent, quiet=1)
    speed.WORK.mkdir(exist_ok=True)
    path = speed.rows_file(arguments.millions * speed.MILLION)
    contestants = speed.ingest_and_score(path), [speed.peer("scikit_learn", path)]
    ours, theirs = zip(*([timed(commands) for commands in contestants] for _ in range(arguments.repeats)), strict=True)
    speed.same(ours[0][0].answer["metrics"]["macro_f1"], theirs[0][0].answer)
    wall = [statistics.median(timing.seconds for timing, _ in side) for side in (ours, theirs)]
    cpu = [statistics.median(seconds for _, seconds in side) for side in (ours, theirs)]
    verdict = "met" if wall[0] <= _TARGET * wall[1] else "**missed**"
    print(
        "| work | evalstore | pandas and scikit-learn | ratio | ratio of CPU time | target |\n|---|---|---|---|---|---|"
    )
    print(
        f"| `ingest` then `metrics`, {arguments.millions} million rows of CSV | {wall[0]:.2f} s | {wall[1]:.2f} s "
        f"| {wall[0] / wall[1]:.2f} | {cpu[0] / cpu[1]:.2f} | {_TARGET}: {verdict} |"
    )


if __name__ == "__main__":
    main()
