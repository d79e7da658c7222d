"""What the site and the exit code say once a trouble is old."""

import pytest

from tests.batch.nights import Clock, deliver, night_file
from tests.batch.test_night_after_night import words
from tests.helpers import cli, write

pytestmark = pytest.mark.slow


def job(experiment="x", least=0.9, more=""):
    files = f'[[job]]\nexperiment = "{experiment}"\nfiles = "in/{{name}}/{{date}}.csv"\n{more}\n'
    return files + f'[job.check]\nbaseline = "last-pass"\nmin = {{ accuracy = {least} }}\nmax_age = "29h"\n'


@pytest.fixture
def batch(monkeypatch):
    clock = Clock(monkeypatch)

    def run(day, *jobs):
        clock.day = day
        return cli("batch", write("nightly.toml", 'site = "site"\n' + "".join(jobs or [job()]))).exit_code

    return run


@pytest.mark.long
def test_a_regression_keeps_its_date_through_an_outage(batch, store):
    deliver("prod", 1), deliver("prod", 2, missed=90)
    assert (batch(2), batch(3)) == (1, 1)
    deliver("prod", 4, "id,truth\n1,a,a\n")
    assert batch(4) == 2
    assert "Failing since 2 March 2026" in words("site/index.html")


@pytest.mark.long
def test_an_accepted_run_is_the_baseline_once_its_limit_is_lowered(batch, store):
    deliver("prod", 1), deliver("prod", 2, missed=90)
    assert batch(2) == 1
    store.accept("prod", note="meant")
    for day in (3, 4):
        deliver("prod", day, missed=90)
        assert batch(day, job(least=0.7)) == 0


@pytest.mark.long
def test_a_retired_model_and_an_old_bad_file_hide_nothing(batch, store):
    deliver("old", 1, missed=90), deliver("prod", 1), deliver("prod", 2, "id,truth\n1,a,a\n"), deliver("prod", 3)
    retired = job(more='retired = ["old"]')
    assert (batch(3, retired), batch(3, retired)) == (2, 0)
    index = words("site/index.html")
    assert index.index("prod ✓ healthy") < index.index("old retired")
    assert [it.reason for it in store.history(name="prod").series[0].outages] == ["unreadable"]


def test_namesakes_come_with_their_experiments(batch):
    deliver("prod", 1)
    assert batch(1, job("lax"), job("strict", least=0.99)) == 1
    assert "strict/prod is failing" in words("site/index.html")


@pytest.mark.long
def test_a_test_set_that_changes_twice_in_a_row_is_reported_twice(batch, store):
    header, *rows = night_file().splitlines(keepends=True)
    for day, replaced in enumerate([0, 0, 0, 40, 80, 80], 1):
        deliver("prod", day, header + "".join("new" * (n % 200 < replaced / 2) + row for n, row in enumerate(rows)))
    batch(6)
    assert [change.run.id for change in store.history().series[0].test_set_changes] == [4, 5]
