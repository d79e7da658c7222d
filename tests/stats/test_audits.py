"""Weighted audits, in which a few rows stand for most of the data."""

import pytest

from benchmarks import audits

AUDIT = {"truth": [1, 0, 0], "prediction": [1, 1, 0], "count": [240, 60, 300], "weight": [10, 10, 300]}


def test_no_miss_among_the_heavy_rows_leaves_room_for_about_three(store):
    run = store.ingest(name="audit", **AUDIT)
    found = store.metrics(run, intervals=True).intervals
    assert found["recall"] == pytest.approx((2400 / (2400 + 3 * 300), 1), abs=0.02)
    assert found["recall[1]"] == found["recall"]
    assert found["macro_recall"][0] < 0.9 and found["mcc"][0] < 0.8
    assert store.history(metric="recall").series[0].points[0].low == pytest.approx(found["recall"][0], abs=0.05)


def test_equal_weights_change_no_interval(store):
    plain, weighted = (store.ingest(name="r", **AUDIT | {"weight": weight}) for weight in (None, [7, 7, 7]))
    first, second = (store.metrics(run, intervals=True).intervals for run in (plain, weighted))
    for name in ("recall", "precision[0]", "accuracy"):
        assert second[name] == pytest.approx(first[name])


@pytest.mark.long
def test_simulated_audits_hold_the_true_recall(store):
    assert audits.coverage(store, missed=0.003, trials=60)["recall"] >= 0.93
