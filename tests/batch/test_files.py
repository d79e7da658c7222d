"""Files that are rewritten, hold several runs, or get a new truth."""

import os
from pathlib import Path

import pytest

from tests.batch.nights import Clock, deliver
from tests.helpers import refused, write

JOB = '[[job]]\nfiles = "in/{name}/{date}.csv"\n'
CHECK = '[job.check]\nbaseline = "last-pass"\n'


def values(store):
    return {it.name: [point.value for point in it.points] for it in store.history(metric="accuracy").series}


def actions(batch):
    return [file.action for file in batch.files]


@pytest.mark.slow
def test_rewriting_a_baseline_checks_the_night_after_it_again(store):
    config = write("batch.toml", JOB + CHECK)
    first = deliver("prod", 1, missed=0, noise=-10)
    deliver("prod", 2)
    assert not store.batch(config).passed
    # Neither the size nor the time of modification gives this away.
    was = first.stat()
    os.utime(deliver("prod", 1), ns=(was.st_atime_ns, was.st_mtime_ns))
    result = store.batch(config)
    assert (result.passed, result.files[0].replaces) == (True, 1)
    assert store.check("prod", baseline="@1").baseline.id == 3
    assert [run.id for run in store.runs(sort="accuracy")] == [3, 2]
    with refused("was rewritten"):
        store.accept("@1", note="no")


@pytest.mark.slow
def test_accepting_an_earlier_night_clears_those_after_it(store):
    config = write("batch.toml", JOB + CHECK)
    for day, missed in ((1, 10), (2, 60), (3, 60)):
        deliver("prod", day, missed=missed)
    assert not store.batch(config).passed
    assert store.accept("prod~1", note="expected").notes[0].code == "later_runs_failed"
    assert store.batch(config).series[0].status.reason == "accepted"
    checks = store.history().series[0].checks
    assert store.batch(config).passed
    assert store.history().series[0].checks == checks


def test_a_file_with_no_date_is_a_new_night_each_time(store):
    config = write("batch.toml", '[[job]]\nfiles = "latest.csv"\n')
    for time, guess in ((1e9, "a"), (1e9 + 86_400, "b")):
        os.utime(write("latest.csv", f"truth,prediction\na,{guess}\nb,b\n"), (time, time))
        store.batch(config)
    assert values(store) == {"latest": [1, 0.5]}


@pytest.mark.slow
def test_a_log_that_grows_adds_only_its_new_runs(store):
    config = write("batch.toml", '[[job]]\nfiles = "log.csv"\nname_from = "model"\nat_from = "day"\n')

    def batch(*days):
        rows = (
            f"{model},2026-03-0{day},a,{guess}\n"
            for day, guesses in days
            for model, guess in zip("xy", guesses, strict=True)
        )
        write("log.csv", "model,day,truth,prediction\n" + "".join(row + row[:13] + "b,b\n" for row in rows))
        return store.batch(config)

    batch((1, "aa"))
    assert sorted(actions(batch((1, "aa"), (2, "ab")))) == ["ingested"] * 2 + ["unchanged"] * 2
    # The first day has left the log, and the second is corrected.
    assert [series.name for series in batch((2, "aa")).series] == ["x", "y"]
    assert (values(store), len(store.runs())) == ({"x": [1, 1], "y": [1, 1]}, 5)

    write("log.csv", "model,day,truth,prediction\n")
    assert [(it.name, it.status.reason) for it in store.batch(config).series] == [
        ("x", "unreadable"),
        ("y", "unreadable"),
    ]


def test_a_first_file_that_is_corrupt_fails_its_series_until_it_is_gone(store):
    config, file = write("batch.toml", f'site = "site"\n{JOB}'), deliver("prod", 1, "id,truth,prediction\n")
    assert store.batch(config).errors
    (series,) = store.history(name="prod", output="history.html").series
    assert (series.status.reason, series.points) == ("unreadable", ())
    assert "✕ failing" in Path("site/index.html").read_text()
    file.unlink()
    assert store.batch(config).passed
    assert [path.name for path in Path("site").rglob("*")] == ["index.html"]


def test_max_age_is_the_store_s_and_a_lax_one_is_pointed_out(store, monkeypatch):
    clock = Clock(monkeypatch)
    for clock.day in (1, 2, 3):
        deliver("prod", clock.day)
    notes = store.batch(write("batch.toml", JOB + 'max_age = "36h"\n')).notes
    assert ([note.code for note in notes], "29.5 hours" in notes[0]) == (["max_age_too_long"], True)
    clock.day = 9
    assert store.history().series[0].status.reason == "overdue"
    store.ingest(truth=["a"], prediction=["a"], name="other")
    assert store.history(since="2d").notes[-1].code == "failing_outside_window"
    assert store.batch(write("batch.toml", JOB)).passed


@pytest.mark.slow
def test_a_corrected_truth_file_rescores_in_place(store):
    config = write("batch.toml", JOB + 'truth_file = "gold.csv"\n[job.check]\nmin = { accuracy = 0.9 }\n')
    write("gold.csv", "id,truth\n1,a\n2,b\n3,b\n4,b\n")
    for day in (1, 2):
        deliver("prod", day, "id,prediction\n1,a\n2,a\n3,b\n4,b\n")
    assert not store.batch(config).passed
    store.delete(1)
    store.tag("prod", "owner=search")
    store.accept("prod", note="known")

    write("gold.csv", "id,truth\n1,a\n1,b\n")
    assert store.batch(config).series[0].status.reason == "unreadable"
    write("gold.csv", "id,truth\n1,a\n2,a\n3,b\n4,b\n")
    assert store.batch(config).passed
    (series,) = store.history().series
    assert [(it.value, dict(it.run.tags), it.accepted) for it in series.points] == [(1, {"owner": "search"}, True)]
    assert actions(store.batch(config)) == ["unchanged"] * 2


def test_a_rewritten_night_of_several_runs_replaces_only_what_changed(store):
    config = write("batch.toml", '[[job]]\nfiles = "in/{date}.csv"\nname_from = "model"\ntag_from = "seed"\n')
    header = "model,seed,truth,prediction\n"
    write("in/2026-03-01.csv", header + "x,1,a,a\nx,2,a,a\ny,1,a,a\n")
    store.batch(config)
    write("in/2026-03-01.csv", header + "x,1,a,a\nx,1,b,b\nx,2,a,a\n")
    assert [(file.run_id, file.replaces) for file in store.batch(config).files] == [(4, 1), (2, None)]
    assert [run.id for run in store.runs() if run.superseded] == [1, 3]


@pytest.mark.slow
@pytest.mark.parametrize("key", ['name_from = "part"', 'name = "m"\nstep_from = "part"'])
def test_each_run_of_a_rewritten_file_has_its_own_successor(store, key):
    config = write("batch.toml", f'[[job]]\nfiles = "in/{{date}}.csv"\n{key}\n')
    for answer in "ab":
        write("in/2026-03-01.csv", f"part,truth,prediction\n1,a,a\n1,b,{answer}\n2,a,{answer}\n2,b,b\n")
        store.batch(config)
    links = store.sql("SELECT a.run_id AS old, b.run_id AS new FROM runs a JOIN runs b ON a.superseded_by = b.uuid")
    assert {row.old: row.new for row in links} == {1: 3, 2: 4}
