"""What the status says when checks, acceptances and changes of test set meet."""

import numpy as np
import pytest

from tests.helpers import cli, noisy, refused


def night(store, day, *, missed=10, wrong=10, extra=0, first_id=0, name="prod"):
    truth = ["a"] * 200 + ["b"] * 200 + ["refund"] * extra
    prediction = ["b"] * wrong + ["a"] * (200 - wrong + missed) + ["b"] * (200 - missed) + ["a"] * extra
    ids = list(range(first_id, first_id + len(truth)))
    return store.ingest(truth=truth, prediction=prediction, id=ids, name=name, at=f"2026-03-{day:02}")


def status(store, **options):
    found = store.history(**options).series[0].status
    return found.health, found.reason, *(run and run.evaluated_at.day for run in (found.since, found.last_good))


@pytest.mark.slow
def test_an_acceptance_lifts_no_limit_and_covers_no_new_rival(store):
    rival = night(store, 1, name="rival")
    store.check(night(store, 1), min="accuracy=0.9")
    worse = night(store, 2, missed=80)
    assert not store.check(worse, baseline="last-pass", min="accuracy=0.9", max_drop="accuracy=0.01")
    with refused("--note"):
        store.accept(worse, note=" ")
    assert [note.code for note in store.accept(worse, note="agreed").notes] == ["limit_still_fails"]
    assert status(store) == ("failing", "limit", 2, 1)

    again = store.check(worse, baseline="last-pass", min="accuracy=0.7", max_drop="accuracy=0.01")
    assert (again.passed, again.rules[0].kind, "agreed" in again.rules[0].reason) == (True, "accepted", True)
    assert status(store) == ("healthy", "accepted", 2, 2)
    assert store.check(night(store, 3, missed=80), baseline="last-pass").baseline.id == worse.id
    assert not store.check(worse, baseline=rival)
    assert "@" not in " ".join(rule.reason for entry in store.history().series[0].checks for rule in entry.rules)


@pytest.mark.long
def test_a_new_class_hides_no_fall_and_causes_none(store):
    for day in range(1, 7):
        night(store, day, wrong=10 + day % 3)
    night(store, 7, extra=40)
    (series,) = store.history().series
    (change,) = series.test_set_changes
    assert (series.status.reason, series.changes) == ("test_set_changed", ())
    assert (change.shared, change.added, change.removed, change.added_classes) == (400, 40, 0, ("refund",))
    assert (change.value, series.status.value) == (pytest.approx(0.95), pytest.approx((38 / 44 + 0.95) / 3))
    assert store.check("prod", baseline="prod~1", max_drop="macro_f1=0.01")

    store.delete("prod")
    night(store, 7, extra=40, missed=120)
    assert status(store) == ("degraded", "shift", 7, 6)
    night(store, 8, missed=120)
    assert status(store) == ("degraded", "shift", 7, 6)
    store.accept("prod", note="so be it")
    assert status(store) == ("healthy", "accepted", 8, 8)


@pytest.mark.slow
def test_fresh_examples_are_no_change_but_a_replaced_test_set_is(store):
    for day in (1, 2, 3):
        night(store, day, first_id=1000 * day, name="fresh")
        night(store, day, first_id=100 * day, name="rolling")
        night(store, day, first_id=1000 * (day == 3), name="swapped")
    reasons = {series.name: series.status.reason for series in store.history().series}
    assert reasons == {"fresh": "too_few_runs", "rolling": "too_few_runs", "swapped": "test_set_changed"}


@pytest.mark.slow
def test_a_failure_stands_until_an_unchecked_run_makes_it_up(store):
    night(store, 1)
    store.check(night(store, 2, missed=90), baseline="prod~1")
    night(store, 3, missed=85)
    assert status(store) == ("failing", "regression", 2, 1)
    assert "no later run has been checked" in store.history().series[0].status.summary
    night(store, 4)
    assert status(store)[0] == "healthy"


def test_a_series_is_judged_on_its_own_metric_whatever_stands_beside_it(store):
    truth = np.arange(60) % 2
    store.ingest(truth=truth, prediction=noisy(truth, 0.9, 0), name="binary")
    night(store, 1)
    assert store.history().series[0].status == store.history(name="binary").series[0].status
    assert "binary (default): not enough to tell" in cli("history").stdout


def test_a_class_that_takes_the_place_of_examples_is_named_without_the_unchanged_size(store):
    for day, truth in enumerate((["a", "b"] * 150, ["a", "b"] * 150, ["a", "b", "c"] * 100), 1):
        store.ingest(name="prod", at=f"2026-03-0{day}", id=np.arange(300) + 300 * day, truth=truth, prediction=truth)
    assert "The test set changed: the class 'c' added." in str(store.history().to_dict())


@pytest.mark.slow
def test_a_new_class_among_fresh_examples_is_named_and_the_model_is_judged_without_it(store):
    def fresh(day, missed=10, extra=0):
        truth = ["a"] * 200 + ["b"] * 200 + ["refund"] * extra
        data = {"truth": truth, "prediction": ["a"] * (200 + missed) + ["b"] * (200 - missed) + ["a"] * extra}
        data |= {"id": [f"{day}-{n}" for n in range(len(truth))], "slice": {"new": [it == "refund" for it in truth]}}
        return store.ingest(name="prod", at=f"2026-03-0{day}", **data)

    for day in (1, 2, 3):
        baseline = fresh(day)
    check = store.check(fresh(4, extra=60), baseline=baseline, max_drop="macro_f1=0.01")
    assert (check.passed, check.notes[0].code) == (True, "common_classes")
    found = store.history().series[0].status
    assert found.reason == "test_set_changed"
    assert "the class 'refund' added. On the shared classes, macro_f1 stayed at 0.9750." in found.summary
    worse = store.check(fresh(5, missed=70, extra=60), baseline=baseline)
    assert "macro_f1 where new = false fell from 0.9750 to 0.8195" in repr(worse)


def test_a_check_without_limits_clears_no_broken_limit(store):
    first, second = night(store, 1), night(store, 2)
    assert not store.check(second, baseline=first, min="accuracy=0.99")
    assert store.check(second, baseline=first)
    assert status(store)[:2] == ("failing", "limit")
    assert store.check(second, baseline=first, min="accuracy=0.9")
    assert status(store)[0] == "healthy"


@pytest.mark.slow
def test_a_tolerance_in_milliseconds_excuses_no_fall_in_recall(store):
    truth, gate = np.arange(400) % 2, {"metric": "mean[latency]", "tolerance": 5}
    for day in range(1, 10):
        prediction = truth ^ (np.arange(400) < (40 + day % 2 if day < 7 else 200))
        columns = {"truth": truth, "prediction": prediction, "latency": 100 + np.arange(400) % 7}
        store.ingest(columns, measure="latency", name="prod", at=f"2026-03-{day:02}")
    assert store.check(2, baseline=1, **gate)
    assert status(store, metric="accuracy")[:2] == ("degraded", "shift")
    assert not store.check(9, baseline=6, **gate)
    assert store.check(9, baseline=6, metric="Accuracy", tolerance=0.5)
    assert status(store, metric="accuracy")[0] == "healthy"


def test_a_band_knows_how_few_positives_there_are(store):
    truth = (np.arange(1000) < 3).astype(int)
    run = store.ingest(truth=truth, score=np.where(truth, 0.9, 0.1) + np.arange(1000) / 1e5, name="prod")
    (point,) = store.history(metric="roc_auc").series[0].points
    assert point.low == pytest.approx(store.metrics(run, intervals=True).intervals["roc_auc"][0])
    assert point.low < 0.5
