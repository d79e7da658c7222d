"""Jobs whose truth is a stored test set."""

from pathlib import Path

import pytest

from tests.batch.nights import deliver
from tests.helpers import cli, write

JOB = '[[job]]\nfiles = "in/{name}/{date}.csv"\n'
CHECK = '[job.check]\nbaseline = "last-pass"\nmin = { accuracy = 0.9 }\n'


@pytest.mark.long
def test_a_corrected_truth_file_makes_a_version_and_a_new_check(store):
    config = write(
        "batch.toml", f'{JOB}truth_file = "gold.csv"\ntest_set = "gold"\nslice = ["region", "host"]\n{CHECK}'
    )
    gold = "id,truth,region\n1,a,x\n2,{},x\n3,b,y\n4,b,y\n"
    answers = "id,prediction,host\n1,a,p\n2,a,q\n3,b,p\n4,b,q\n"
    write("gold.csv", gold.format("b"))
    deliver("prod", 1, answers)
    assert store.batch(config).series[0].status.reason == "limit"

    write("gold.csv", gold.format("a") + "4,a,y\n")
    assert store.batch(config).series[0].status.reason == "unreadable"
    write("gold.csv", gold.format("a"))
    assert store.batch(config, dry_run=True).notes[0].code == "truth_to_update"
    result = store.batch(config)
    assert (result.passed, "1 corrected" in result.notes[0]) == (True, True)
    assert "The truth changed" in cli("history").stdout

    deliver("prod", 2, answers)
    assert store.batch(config).passed
    (series,) = store.history(output="history.html").series
    assert [(it.run.id, it.value, it.new_truth) for it in series.points] == [(1, 1, False), (2, 1, True)]
    assert [(it.run_id, it.truth_version, it.passed) for it in series.checks] == [
        (1, 1, False),
        (1, 2, True),
        (2, 2, True),
    ]
    assert "1 label corrected" in Path("history.html").read_text()
    assert len(store.metrics("prod", by=["region", "host"]).slices) == 4


def late_night(day):
    deliver("prod", day, "id,prediction\n" + "".join(f"{day}{n},{label}\n" for n, label in enumerate("aabb")))


def labels(day, text):
    write(
        f"labels/2026-03-0{day}.csv",
        "id,truth,region\n" + "".join(f"{day}{n},{label},x\n" for n, label in enumerate(text)),
    )


@pytest.mark.long
def test_late_labels_fill_in_the_same_runs(store):
    late = 'truth_file = "labels/{date}.csv"\ntest_set = "live"\npartial = true\nslice = "region"\n'
    config = write("batch.toml", f'site = "site"\n{JOB}{late}{CHECK}')

    def batch():
        (series,) = store.batch(config).series
        assert series.status == store.history().series[0].status
        return series.passed, series.status.health, series.status.reason

    late_night(1)
    assert batch() == (None, "healthy", "awaiting_truth")
    assert "awaiting its truth" in next(Path("site/runs").iterdir()).read_text()
    assert (store.check("prod", min="accuracy=0").passed, store.history().series[0].checks) == (False, ())

    # The one label that is still to come could break the limit.
    labels(1, "aab")
    assert batch() == (None, "healthy", "awaiting_truth")
    assert "3 of 4 labelled" in Path("site/index.html").read_text()
    late_night(2)
    assert batch() == (None, "healthy", "awaiting_truth")

    # The rest of the first night's labels show that it was bad, and a newer run that waits doesn't hide that.
    labels(1, "aaba")
    assert batch() == (False, "failing", "limit")
    labels(2, "aabb")
    assert batch() == (True, "healthy", None)
    assert [run.id for run in store.runs()] == [1, 2]


def test_a_run_waits_for_a_truth_file_of_its_own(store):
    config = write("batch.toml", f'{JOB}truth_file = "labels/{{date}}.csv"\npartial = true\n')
    late_night(1)
    assert store.batch(config).series[0].status.reason == "awaiting_truth"
    labels(1, "aaba")
    assert store.batch(config).passed
    assert [point.value for point in store.history(metric="accuracy").series[0].points] == [0.75]


@pytest.mark.long
def test_a_bad_night_is_named_when_its_labels_come_with_a_good_one_s(store):
    config = write("batch.toml", f'{JOB}test_set = "live"\npartial = true\n{CHECK}')
    for night, answer in enumerate("baa", 1):
        deliver("prod", night, f"id,prediction\n{night},{answer}\n")
    store.batch(config)
    store.truth("live", id=[1, 2], truth=["a", "a"])
    batch = store.batch(config)
    (note,) = (note for note in batch.notes if note.code == "earlier_run_failed")
    assert "on 1 March" in note
    assert "It passed its check" in batch.series[0].reason
    assert "accept @2" in cli("accept", "prod", "--note", "fine").stderr
