"""Finding nothing is no pass: cut files, early labels, examples left out, and test sets that change."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks import mishaps
from tests.helpers import cli, noisy, refused, write

JOB = '[[job]]\nfiles = "in/{name}/{date}.csv"\n'
LATE = 'truth_file = "labels/{date}.csv"\ntest_set = "live"\npartial = true\n'
CHECK = '[job.check]\nbaseline = "last-pass"\n'
TRUTH = np.tile(["ok"] * 9 + ["fraud"], 100)


def guesses(missed):
    """The model misses this many of every ten frauds, spread evenly over the file."""
    return np.where((TRUTH == "fraud") & (np.arange(1000) // 10 % 10 < missed), "ok", TRUTH)


def deliver(day, missed=1, rows=1000, labels=None):
    ids, name = [f"{day}-{row}" for row in range(rows)], f"2026-03-{day:02}.csv"
    write(f"in/prod/{name}", "id,prediction\n" + "".join(map("{},{}\n".format, ids, guesses(missed))))
    if labels != 0:
        write(f"labels/{name}", "id,truth\n" + "".join(map("{},{}\n".format, ids[:labels], TRUTH)))


@pytest.fixture
def batch(store):
    def run(rules=""):
        result = store.batch(write("batch.toml", JOB + LATE + CHECK + rules))
        assert result.errors == ()
        status = result.series[0].status
        return status.health, status.reason, status.last_good and status.last_good.evaluated_at.day

    return run


@pytest.mark.long
@pytest.mark.parametrize(
    ("small", "reason"),
    [({"rows": 40}, "incomplete"), ({"rows": 200}, "regression"), ({"labels": 20}, "regression")],
    ids=["a sliver", "a fifth", "twenty labels"],
)
def test_a_small_night_clears_no_failure_and_is_no_baseline(store, batch, small, reason):
    deliver(1)
    deliver(2, missed=5)
    deliver(3, missed=0, **small)
    assert batch() == ("failing", reason, 1)
    deliver(4, missed=5)
    assert batch() == ("failing", "regression", 1)
    (series,) = store.history().series
    assert (series.status.since.evaluated_at.day, series.test_set_changes) == (2, ())
    assert series.checks[-1].baseline_id == series.points[0].run.id


@pytest.mark.long
def test_the_site_shows_and_compares_the_newest_decided_run(store):
    deliver(1)
    deliver(2, missed=5)
    deliver(3, missed=0, labels=20)
    store.batch(write("batch.toml", 'site = "site"\n' + JOB + LATE + CHECK))
    newest = re.search("<dt>Newest run</dt>(.*?)</dd>", Path("site/index.html").read_text(), re.S)[1]
    assert "20 of 1,000 labelled" in newest and "f1" not in newest
    comparison = Path("site/default/comparison.html").read_text()
    assert "prod@2026-03-02" in comparison and "prod@2026-03-03" not in comparison


@pytest.mark.long
def test_a_short_night_ends_a_failure_only_by_showing_that_it_is_over(store, batch):
    deliver(1)
    deliver(2, missed=5)
    deliver(3, missed=2, rows=400)
    assert batch() == ("failing", "regression", 1)
    assert store.history().series[0].points[-1].verdict == "undecided"
    deliver(4, missed=0, rows=600)
    assert batch() == ("healthy", None, 4)
    deliver(5)
    batch()
    assert store.history().series[0].checks[-1].baseline_id == 1


@pytest.mark.long
def test_a_quiet_day_passes_and_a_series_that_is_always_small_is_decided(store, batch):
    deliver(1)
    deliver(2, rows=350)
    assert batch() == ("healthy", None, 2)
    for day in (1, 2):
        small = store.ingest(name="small", at=f"2026-03-0{day}", truth=list("aabb"), prediction=list("aabb"))
    assert store.check(small, baseline="small~1")


@pytest.mark.slow
def test_an_undecided_check_exits_1_and_says_how_many_labels_it_needs(store, batch):
    deliver(1)
    deliver(2, labels=8)
    assert batch('min = { "recall[fraud]" = 0.7 }') == ("healthy", "awaiting_truth", 1)
    done = cli("check", "prod", "--baseline", "last-pass", "--format", "json", "--junit", "gate.xml")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["passed"], found["decided"]) == (1, False, False)
    assert [(rule["kind"], rule["labels_needed"]) for rule in found["rules"]] == [("undecided", 492)]
    assert "UNDECIDED" in cli("check", "prod", "--baseline", "last-pass").stdout
    deliver(2, missed=1)
    assert batch('min = { "recall[fraud]" = 0.7 }') == ("healthy", None, 2)


@pytest.mark.long
def test_the_first_few_labels_fail_a_limit_only_if_they_show_it(store, batch):
    deliver(1, labels=8)
    assert batch('min = { "recall[fraud]" = 0.7 }')[:2] == ("healthy", "awaiting_truth")
    deliver(1, labels=10)
    assert batch("min = { accuracy = 0.95 }")[:2] == ("healthy", "awaiting_truth")
    deliver(1, missed=10, labels=200)
    assert batch('min = { "recall[fraud]" = 0.7 }')[:2] == ("failing", "limit")


@pytest.mark.long
def test_accepting_a_sliver_makes_its_size_usual_and_pardons_no_drop(store, batch):
    deliver(1)
    deliver(2, missed=10, rows=90, labels=0)
    assert batch() == ("failing", "incomplete", 1)
    store.accept("prod", note="One region only.")
    assert batch()[:2] == ("healthy", "awaiting_truth")
    deliver(2, missed=10, rows=90)
    assert batch() == ("failing", "regression", 1)
    store.accept("prod", note="And other rules.")
    deliver(3, missed=10, rows=90)
    assert batch()[0] == "healthy"


def fixed(store, name, kept=slice(None), *, ids=True, **options):
    columns = {"truth": TRUTH[kept], "prediction": guesses(1)[kept]} | ({"id": np.arange(1000)[kept]} if ids else {})
    return store.ingest(name=name, **columns, **options)


HALF_THE_FRAUDS = (TRUTH == "ok") | (np.arange(1000) < 500)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kept", "ids", "words"),
    [
        (HALF_THE_FRAUDS, True, "50 of the 100 of the class 'fraud'"),
        (HALF_THE_FRAUDS, False, "50 of the 100 of the class 'fraud'"),
        (guesses(1) == TRUTH, True, "10 of the 10 that the baseline got wrong"),
        (np.arange(1000) < 60, True, "940 of the 1,000"),
        (np.arange(1000) < 800, True, None),
        (TRUTH == "ok", True, None),
    ],
    ids=["frauds", "frauds, with no ids", "mistakes", "nearly all", "evenly", "a whole class"],
)
def test_a_run_that_leaves_examples_out(store, kept, ids, words):
    main, run = fixed(store, "main", ids=ids), fixed(store, "pr", kept, ids=ids)
    result = store.check(run, baseline=main, max_drop="accuracy=0.01")
    reasons = [rule.reason for rule in result.rules if rule.kind == "incomplete"]
    assert [words in reason for reason in reasons] == [True] * bool(words)
    if words:
        assert store.history(name="pr").series[0].status.reason == "incomplete"
        store.accept(run, note="They were duplicates.")
        assert store.check(run, baseline=main)


@pytest.mark.slow
def test_examples_that_were_retired_or_still_wait_are_not_left_out(store):
    main, ids = fixed(store, "main"), np.arange(1000)
    store.truth("gold", id=ids, truth=TRUTH)
    part = {"id": ids[HALF_THE_FRAUDS], "prediction": guesses(1)[HALF_THE_FRAUDS]}
    run = store.ingest(name="pr", test_set="gold", partial=True, **part)
    assert not store.check(run, baseline=main)
    store.truth("gold", id=ids[HALF_THE_FRAUDS], truth=TRUTH[HALF_THE_FRAUDS], replace=True)
    assert store.check(run, baseline=main)
    early = {"id": ids, "truth": np.where(HALF_THE_FRAUDS, TRUTH, None), "prediction": guesses(1)}
    assert store.check(store.ingest(name="early", partial=True, **early), baseline=main)


@pytest.mark.slow
def test_harder_examples_are_not_held_against_a_model_that_answers_the_shared_ones_alike(store):
    truth = np.tile(list("abcd"), 400)
    guess = np.concatenate([noisy(truth[:1000], 0.95, 0), noisy(truth[1000:], 0.6, 1)])
    for day, rows in enumerate((np.arange(1000), np.arange(600, 1600)), 1):
        store.ingest(name="prod", at=f"2026-03-0{day}", id=rows, truth=truth[rows], prediction=guess[rows])
    assert store.check("prod", baseline="prod~1", max_drop="accuracy=0")
    assert store.history().series[0].status.reason == "test_set_changed"
    assert store.compare("prod~1", "prod").comparisons[0].delta == 0
    worse = store.ingest(name="other", id=rows, truth=truth[rows], prediction=noisy(truth[rows], 0.7, 2))
    assert not store.check(worse, baseline="prod~1")


def test_a_rolling_window_is_judged_on_its_new_examples_too(store):
    truth = np.tile(list("abcd"), 800)
    guess = np.concatenate([noisy(truth[:1700], 0.95, 0), noisy(truth[1700:], 0.6, 1)])
    for day in range(3):
        rows = np.arange(700 * day, 700 * day + 1000)
        store.ingest(name="prod", at=f"2026-03-0{day + 1}", id=rows, truth=truth[rows], prediction=guess[rows])
    assert not store.check("prod", baseline="prod~1")


@pytest.mark.long
@pytest.mark.parametrize("fresh", [False, True], ids=["marked in the old examples", "in fresh examples"])
@pytest.mark.parametrize("task", ["multi-label", "spans"])
def test_a_new_class_is_not_held_against_a_model(store, task, fresh):
    def written(*labels):
        return [*filter(None, labels)] if task == "multi-label" else " ".join(f"B-{it}" if it else "O" for it in labels)

    def run(day, new, recall=0.9):
        old = np.tile(["a", "b"], 300)
        truth = [written(label, "c" if new and row % 5 < 2 else "") for row, label in enumerate(old)]
        guess = [written(label, "") for label in noisy(old, recall, day * fresh)]
        return store.ingest(
            name="prod", task=task, id=np.arange(600) + 600 * day * fresh, truth=truth, prediction=guess
        )

    first = run(0, new=False)
    assert store.check(run(1, new=True), baseline=first, max_drop="micro_f1=0.05")
    assert not store.check(run(2, new=True, recall=0.7), baseline=first)


@pytest.mark.slow
def test_a_mistyped_class_is_still_an_error_once_a_series_has_its_labels(store, batch):
    deliver(1)
    deliver(2, labels=8)
    batch()
    with refused("no class 'fruad'"):
        store.check("prod", min="recall[fruad]=0.5")


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_simulated_mishaps(seed):
    assert Counter(blamed=1) <= (broken := mishaps.outcome(seed, breaks=True)) and not broken["recovered"]
    assert not mishaps.outcome(seed, breaks=False)["blamed"]
