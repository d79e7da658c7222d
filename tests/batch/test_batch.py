import os
import re
from pathlib import Path

import pytest

from evalstore import Store
from tests.helpers import cli, finish, refused, start, write

GOOD, BAD = ("truth,prediction\n" + "a,a\n" * 60 + f"b,{label}\n" * 30 for label in "ba")
JOB = '[[job]]\nexperiment = "a/b #1"\nfiles = "in/{name}/{date}.csv"\n'
CONFIG = f'store = "runs.duckdb"\nsite = "site"\n{JOB}[job.check]\nbaseline = "last-pass"\n'


@pytest.mark.slow
def test_nights_come_break_repeat_and_are_mended():
    config, store = write("project/batch.toml", CONFIG), Store("project/runs.duckdb")
    for day, text in ((1, GOOD), (2, BAD)):
        write(f"project/in/prod/2026-03-0{day}.csv", text)
    assert [file.action for file in store.batch(config, dry_run=True).files] == ["to ingest"] * 2
    assert not store.path.exists()
    assert cli("batch", config).exit_code == 1
    pages = {path: path.stat().st_mtime_ns for path in Path("project/site/runs").iterdir()}
    assert (cli("batch", config).exit_code, len(store.runs()), len(pages)) == (1, 2, 2)
    assert pages == {path: path.stat().st_mtime_ns for path in pages}
    assert "failing" in Path("project/site/index.html").read_text()

    write("project/in/prod/2026-03-02.csv", GOOD)
    write("project/in/other/2026-03-01.csv", "truth,prediction\n,a\n")
    result = cli("batch", config)
    assert (result.exit_code, "other/2026-03-01.csv, line 2" in result.stderr) == (2, True)
    assert [run.metrics.accuracy for run in store.runs()] == [1, 2 / 3, 1]
    Path("project/in/other/2026-03-01.csv").unlink()
    store.delete("@2")
    assert cli("batch", config).exit_code == 0
    assert sorted(path.name[0] for path in Path("project/site/runs").iterdir()) == ["1", "3"]

    reached, waiting = set(), [Path("project/site/index.html").resolve()]
    while waiting:
        reached.add(page := waiting.pop())
        links = re.findall(r'href="([^"#]+)"', page.read_text())
        waiting += {(page.parent / link).resolve() for link in links if not link.startswith("data:")} - reached
    assert sorted(page.name for page in reached if page.parent.name != "runs") == [
        "comparison.html",
        "history.html",
        "index.html",
        "runs.html",
    ]
    assert len(reached) == 6


@pytest.mark.long
def test_overlapping_batches_ingest_and_check_each_file_once(store):
    write("batch.toml", JOB + "[job.check]\nmin = { accuracy = 0.5 }\n")
    for day in (1, 2, 3):
        write(f"in/prod/2026-03-0{day}.csv", GOOD)
    assert [finish(process)[0] for process in [start("batch", "batch.toml") for _ in range(2)]] == [0, 0]
    (series,) = store.history().series
    assert (len(series.points), len(series.checks)) == (3, 3)


def test_a_series_whose_files_have_stopped_fails(store):
    config = write("batch.toml", '[[job]]\nfiles = "in/*.csv"\nmax_age = "36h"\n')
    os.utime(write("in/old.csv", GOOD), (1e9, 1e9))
    write("in/new.csv", GOOD)
    result = store.batch(config)
    assert {series.name: series.passed for series in result.series} == {"new": True, "old": False}
    assert "9 September 2001" in result.series[1].reason
    store.delete("old", "new")
    assert "max_age" in store.batch(config).errors[0]


@pytest.mark.slow
def test_each_night_meets_the_one_before_and_a_new_pattern_repeats_nothing(store):
    for hour, text in ((1, GOOD), (2, BAD), (3, GOOD)):
        write(f"in/prod/2026-03-01T0{hour}00.csv", text)
    check = '[job.check]\nbaseline = "{name}~1"\n'
    for job in (JOB, JOB.replace("in/", "./i*/")):
        assert store.batch(write("batch.toml", job + check)).passed
    log = [(entry.run_id, entry.baseline_id, entry.passed) for entry in store.history().series[0].checks]
    assert log == [(1, None, True), (2, 1, False), (3, 2, True)]


def test_a_run_that_could_not_be_checked_is_not_shown_as_healthy(store):
    write("in/prod/2026-03-02.csv", GOOD)
    result = store.batch(write("batch.toml", f'site = "site"\n{JOB}[job.check]\nbaseline = "{{name}}@2026-03-01"\n'))
    assert (result.series[0].passed, "no run on 2026-03-01" in result.errors[0]) == (False, True)
    assert all("✓ healthy" not in page.read_text() for page in Path("site").rglob("*.html"))


def test_a_run_that_is_its_own_baseline_is_skipped_and_said_to_be(store):
    write("in/prod/2026-03-01.csv", GOOD)
    result = store.batch(write("batch.toml", JOB + '[job.check]\nbaseline = "{name}@2026-03-01"\n'))
    assert (result.passed, "its own baseline" in result.notes[0]) == (True, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('sight = "x"\n' + JOB, "'site'"),
        (JOB + 'slices = ["x"]', "'slice'"),
        (JOB + '[job.check]\nbasline = "x"', "'baseline'"),
        (JOB + "[job.check]\nmin = { macro_f = 0.5 }", "'macro_f1'"),
        (JOB + "[job.check]\n", "nothing to check"),
        (JOB + "name = ", "line 4"),
        ("", "[[job]]"),
    ],
)
def test_a_mistake_in_the_file_stops_everything(store, text, words):
    write("in/prod/2026-03-01.csv", GOOD)
    with refused("batch.toml", words):
        store.batch(write("batch.toml", text + "\n"))
    assert not store.path.exists()


def test_files_with_one_stem_are_not_merged_into_one_series(store):
    for model in ("large", "small"):
        write(f"jobs/{model}/eval/preds.csv", GOOD)

    def planned(lines):
        return [
            (file.name, file.error) for file in store.batch(write("b.toml", f"[[job]]\n{lines}"), dry_run=True).files
        ]

    assert planned('files = "jobs/*/eval/preds.csv"') == [("large", None), ("small", None)]
    assert planned('files = "jobs/**/preds.csv"') == [("large/eval", None), ("small/eval", None)]
    assert planned('files = "jobs/**/*.csv"\nname = "prod"') == [("prod", None)] * 2
    assert ["Put {name} in files" in error for _, error in planned('files = "jobs/**/*.csv"')] == [True] * 2
