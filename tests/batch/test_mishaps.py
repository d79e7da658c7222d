"""Series that stop, labels that stop, and files whose path misleads."""

from pathlib import Path

import pytest

from tests.batch.nights import Clock, deliver
from tests.helpers import cli, refused, write

JOB = '[[job]]\nfiles = "in/{name}/{date}.csv"\n'
TINY = "id,truth,prediction\n1,a,a\n2,b,b\n"


@pytest.mark.slow
def test_labels_that_stop_make_a_series_overdue_in_every_store(store, monkeypatch):
    clock = Clock(monkeypatch)
    late = 'test_set = "live"\npartial = true\nmax_wait = "3d"\n[job.check]\nmin = { accuracy = 0.5 }\n'
    config = write("batch.toml", f'remote = "shelf"\n{JOB}{late}')
    for day in (1, 2):
        deliver("prod", day, f"id,prediction\n{day},a\n")
    clock.day = 2
    status = store.batch(config).series[0].status
    assert (status.reason, status.is_judged, status.metric) == ("awaiting_truth", False, "macro_f1")
    store.truth("live", id=[1], truth=["a"])
    clock.day = 4
    assert "healthy (awaiting truth)" in cli("batch", config).stdout
    clock.day = 5
    status = (other := type(store)("other.duckdb")).pull("shelf") and other.history().series[0].status
    assert (status.health, status.reason, status.since_time.day, status.last_good.id) == ("failing", "overdue", 5, 1)
    assert "No truth has come for the runs since 2 March" in status.summary


def test_a_retired_series_keeps_its_history_and_is_never_overdue(store, monkeypatch):
    Clock(monkeypatch).day = 3
    deliver("old", 1, TINY)
    deliver("prod", 3, TINY)
    assert not store.batch(write("batch.toml", f'{JOB}max_age = "29h"\n')).passed
    assert store.batch(write("batch.toml", f'{JOB}max_age = "29h"\nretired = ["old"]\n')).passed
    assert [(it.name, it.status.health) for it in store.history().series] == [("old", "healthy"), ("prod", "healthy")]


def test_a_run_dated_in_the_future_does_not_hide_the_real_ones(store):
    config = write("batch.toml", JOB)
    write("in/prod/2206-03-01.csv", TINY)
    assert store.batch(config).passed
    deliver("prod", 2, TINY)
    (series,) = store.batch(config).series
    assert (series.passed, "`evalstore delete @1`" in series.reason) == (False, True)


def test_history_names_an_old_bad_file_until_it_is_gone_even_if_its_job_was_renamed(store):
    deliver("prod", 1, "id,other\n1,a\n")
    deliver("prod", 2, TINY)
    assert "Name it with `truth`" in store.batch(write("batch.toml", JOB)).errors[0]
    assert "could not use in/prod/2026-03-01.csv" in cli("history").stdout
    Path("in/prod/2026-03-01.csv").unlink()
    assert store.batch(write("batch.toml", f'{JOB}name = "prod"\n')).passed
    assert store.history().series[0].unreadable == ()
    with refused("`max_drop` needs a run to drop from. Give `baseline`."):
        store.batch(write("batch.toml", f"{JOB}[job.check]\nmax_drop = {{ accuracy = 0.1 }}\n"))


@pytest.mark.slow
def test_two_stores_that_ran_one_batch_hold_each_night_once(store):
    other, config = type(store)("other.duckdb"), write("batch.toml", JOB.replace(".csv", ".*"))
    path = deliver("prod", 1, TINY)
    for each in (store, other):
        each.batch(config)
        each.push("shelf")
    assert store.pull("shelf").runs == ()

    # A corrected night that is pushed by itself takes the place of the wrong one there too.
    path.write_text(TINY + "3,b,a\n")
    assert store.batch(config).notes == ()
    store.push("shelf", "prod")
    other.pull("shelf")
    assert [point.run.examples for point in other.history().series[0].points] == [3]

    write("in/prod/2026-03-01.tsv", TINY.replace(",", "\t"))
    assert [note.code for note in store.batch(config).notes] == ["same_time"]
