"""Comparing partly labelled runs, and choosing what to label."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import close, noisy, refused

SIZE = 2000
IDS, TRUTH = np.arange(SIZE), np.random.default_rng(0).integers(0, 2, SIZE)
OLD = noisy(TRUTH, 0.85, 1)
NEW = np.where(IDS < 600, noisy(TRUTH, 0.95, 2), OLD)
DIFFER = OLD != NEW


def codes(result):
    return [note.code for note in result.notes]


@pytest.fixture
def pool(store):
    for name, prediction in (("old", OLD), ("new", NEW)):
        store.ingest(name=name, test_set="t", partial=True, id=IDS, prediction=prediction, keep={"text": IDS * 7})
    return store


def label(store, path, rows=None):
    file = pd.read_csv(path)
    file.loc[:rows, "truth"] = TRUTH[file.id][: None if rows is None else rows + 1]
    file.astype({"truth": "Int64"}).to_csv(path, index=False)
    return store.truth("t", path)


@pytest.mark.long
def test_labels_where_two_runs_differ_settle_their_gap_and_neither_s_own_value(pool):
    pool.truth("t", id=IDS[DIFFER], truth=TRUTH[DIFFER])
    (gap,) = pool.compare("old", "new", metric="accuracy").comparisons
    assert (gap.delta, gap.verdict, gap.value) == (close((NEW == TRUTH).mean() - (OLD == TRUTH).mean()), "better", None)
    assert pool.metrics("new").metrics.accuracy is None
    by_recall = pool.compare("old", "new", metric="recall")
    assert by_recall.comparisons[0].delta is None and "where old and new predict '0'" in " ".join(by_recall.notes)
    assert pool.check("old", baseline="new", metric="accuracy").rules[0].verdict == "fail"
    assert pool.check("new", baseline="old", metric="accuracy").passed
    assert not pool.check("new", baseline="old", metric="recall").decided
    assert "new" in pool.report(metric="accuracy", output="report.html").answer[0]


@pytest.mark.long
def test_runs_that_come_after_such_labels_show_how_they_were_chosen(store):
    labelled = DIFFER | (IDS % 10 == 0)
    store.truth("t", id=IDS[labelled], truth=TRUTH[labelled])
    for name, prediction in (("old", OLD), ("new", NEW)):
        store.ingest(name=name, test_set="t", partial=True, id=IDS, prediction=prediction)
    found = store.metrics("old")
    assert found.intervals.accuracy[0] < (OLD == TRUTH).mean() < found.intervals.accuracy[1]
    assert found.labelled_metrics.accuracy < found.intervals.accuracy[0]


@pytest.mark.long
def test_a_sample_is_remembered_and_may_come_back_in_part_and_in_another_store(pool, new_store):
    drawn = pool.sample("old", "new", size=120, metric="accuracy", output="todo.csv")
    file = pd.read_csv("todo.csv")
    assert (drawn.size, DIFFER[file.id].mean() > 0.7, list(file.text)) == (120, True, list(file.id * 7))
    pool.sample("old", "new", size=120, metric="accuracy", output="again.csv")
    assert pool.truth("t").version == 1 and file.equals(pd.read_csv("again.csv"))
    (other := new_store()).pull(pool.path)
    assert label(other, "todo.csv", 59).added == 60
    label(other, "todo.csv")
    pool.pull(other.path)
    (gap,) = pool.compare("old", "new", metric="accuracy").comparisons
    assert gap.verdict == "better" and gap.high - gap.low == pytest.approx(drawn.expected_width, rel=0.3)
    low, high = pool.metrics("old").intervals.accuracy
    assert low < (OLD == TRUTH).mean() < high


@pytest.mark.long
def test_a_second_round_asks_for_other_examples_and_pays_for_the_second_look(pool, new_store):
    for name in ("first.csv", "second.csv"):
        pool.sample("old", "new", size=30, metric="accuracy", output=name)
        label(pool, name)
    ids = pd.concat(map(pd.read_csv, ("first.csv", "second.csv"))).id
    at_once = new_store()
    for name, prediction in (("old", OLD), ("new", NEW)):
        at_once.ingest(name=name, test_set="t", partial=True, id=IDS, prediction=prediction)
    at_once.truth("t", id=ids, truth=TRUTH[ids])
    twice, once = (it.compare("old", "new", metric="accuracy").comparisons[0] for it in (pool, at_once))
    assert ids.is_unique and (twice.delta, twice.p_value) == close((once.delta, 4 * once.p_value))


def test_a_sample_for_a_rare_class_goes_where_its_scores_are_in_doubt(store):
    scores = np.random.default_rng(3).beta(0.2, 6, SIZE)
    store.ingest(name="m", test_set="t", partial=True, id=IDS, score=scores, threshold=0.3, positive="fraud")
    store.sample("m", size=200, metric="recall", output="todo.csv")
    assert (scores[pd.read_csv("todo.csv").id] > np.quantile(scores, 0.75)).mean() > 0.5


def test_other_tasks_get_a_random_sample_and_a_run_with_nothing_pending_none(store):
    store.ingest(name="m", test_set="t", partial=True, task="spans", id=range(9), prediction=["B-X O"] * 9)
    assert (store.sample("m", size=20, output="todo.csv").size, len(pd.read_csv("todo.csv"))) == (9, 9)
    store.truth("t", id=range(9), truth=["B-X O"] * 9)
    with refused("No example waits"):
        store.sample("m", output="todo.csv")


@pytest.mark.long
def test_corrections_of_one_model_s_mistakes_alone_win_it_nothing(store):
    first, second, gold = noisy(TRUTH, 0.75, 5), noisy(TRUTH, 0.75, 6), noisy(TRUTH, 0.8, 7)
    store.truth("t", id=IDS, truth=gold)
    for name, prediction in (("a", first), ("b", second)):
        store.ingest(name=name, test_set="t", id=IDS, prediction=prediction)
    store.truth("t", id=IDS[second != gold], truth=TRUTH[second != gold], overwrite=True)
    found = store.compare("a", "b", metric="accuracy")
    assert found.comparisons[0].delta > 0.05 and found.comparisons[0].verdict == "inconclusive"
    assert "one_sided_corrections" in codes(found) and store.check("a", baseline="b").passed
    store.examples("a", baseline="b", only="broken", output="check.csv")
    file = pd.read_csv("check.csv")
    file.assign(truth=TRUTH[file.id]).to_csv("check.csv", index=False)
    store.truth("t", "check.csv")
    assert "one_sided_corrections" not in codes(store.compare("a", "b", metric="accuracy"))
