"""A job with no disk of its own: each night has a new store and a new checkout."""

import itertools
from pathlib import Path

import pytest

from evalstore import Store
from tests.helpers import refused, write

CONFIG = """remote = "../shelf"
[[job]]
files = "in/{date}.csv"
name = "prod"
test_set = "t"
truth_file = "gold.csv"
[job.check]
baseline = "last-pass"
"""
GOLD = "id,truth\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(40))
GOOD = GOLD.replace("truth", "prediction")
BAD = GOOD.replace(",b", ",a")


@pytest.fixture
def night():
    numbers = itertools.count()

    def run(files, config=CONFIG):
        folder = Path(f"runner{next(numbers)}")
        for name, content in {"gold.csv": GOLD, **{f"in/2026-03-0{day}.csv": it for day, it in files.items()}}.items():
            write(folder / name, content)
        return Store(folder / "evalstore.duckdb").batch(write(folder / "nightly.toml", config))

    return run


def actions(batch):
    return [file.action for file in batch.files]


@pytest.mark.long
def test_nights_build_on_each_other_and_on_what_people_push(night, store):
    assert night({1: GOOD}).passed
    second = night({1: GOOD, 2: BAD})
    assert (second.passed, second.errors, actions(second)) == (False, (), ["unchanged", "ingested"])

    store.pull("shelf")
    assert store.history().series[0].status.health == "failing"
    store.accept("prod", note="Known.")
    store.push("shelf")
    before = sorted(Path("shelf").rglob("*"))
    assert night({1: GOOD, 2: BAD}).passed
    assert sorted(Path("shelf").rglob("*")) == before

    # The job's truth file has not changed, so it doesn't undo a correction. A rewritten file replaces its run.
    store.truth("t", id=[0], truth=["b"])
    store.push("shelf")
    assert actions(night({2: GOOD})) == ["ingested"]
    store.pull("shelf")
    assert [run.metrics.accuracy for run in store.runs() if not run.superseded] == [39 / 40, 39 / 40]


@pytest.mark.slow
def test_an_unreadable_file_shows_in_other_stores_until_it_is_mended(night, store):
    for content, health in (("id,other\n", "failing"), (GOOD, "ok")):
        night({1: GOOD, 2: content})
        store.pull("shelf")
        assert (store.history().series[0].status.health == "failing") == (health == "failing")


def test_a_remote_that_cannot_be_read_stops_the_batch(night):
    write("shelf", "a file")
    with refused("is a file"):
        night({1: GOOD})
