"""Which earlier run a file's new content takes the place of."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.helpers import write

JOB = '[[job]]\nfiles = "in/{name}/{date}.csv"\n'


def current(store):
    return [run.examples for run in store.runs() if not run.superseded]


def deliver(store, folder, size):
    write(f"{folder}/in/prod/2026-03-01.csv", "truth,prediction\n" + "a,a\n" * size)
    store.batch(write(f"{folder}/nightly.toml", JOB))


def test_two_batch_files_replace_only_their_own_runs_wherever_they_move(store):
    for folder, size in (("east", 1), ("west", 2), ("east", 1), ("west", 3)):
        deliver(store, folder, size)
    assert sorted(current(store)) == [1, 3]
    shutil.move("east", "moved")
    deliver(store, "moved", 4)
    assert sorted(current(store)) == [3, 4]


def log(ids):
    with closing(sqlite3.connect("log.db")) as database, database:
        database.execute("create table if not exists scored (day, id, truth, prediction)")
        database.executemany("insert into scored values ('2026-03-01', ?, 'a', 'a')", [(it,) for it in ids])


@pytest.mark.parametrize("way", ["batch", "dated batch", "ingest"])
def test_a_day_that_is_read_half_finished_and_then_whole_counts_once(store, way):
    job = '[[job]]\nfiles = "log.db"\nquery = "select * from scored"\n' + 'at_from = "day"\n' * (way != "batch")
    for ids in (range(4), range(4, 9)):
        log(ids)
        if way == "ingest":
            store.ingest("log.db", query="select * from scored", at_from="day")
        else:
            store.batch(write("nightly.toml", job))
    assert (current(store), len(store.runs())) == ([9], 2)


def test_other_rows_of_the_same_day_are_another_run(store):
    write("nightly.toml", '[[job]]\nfiles = "log.db"\nquery = "select * from scored order by id desc limit 5"\n')
    for ids in (range(4), range(4, 9)):
        log(ids)
        store.batch("nightly.toml")
    assert current(store) == [4, 5]
