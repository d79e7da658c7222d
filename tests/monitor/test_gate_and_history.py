from datetime import date, timedelta
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import numpy as np
import pytest

from tests.helpers import cli, noisy, pairs, refused

TRUTH = np.repeat(["billing", "fraud", "returns"], [1200, 80, 720])


def night(store, day, *, broken=False, fresh=False):
    prediction = noisy(TRUTH, np.where(broken & (TRUTH == "fraud"), 0.45, 0.95), day)
    ids = np.arange(len(TRUTH)) + fresh * day * len(TRUTH)
    return store.ingest(truth=TRUTH, prediction=prediction, id=ids, name="prod", at=date(2026, 3, 1) + timedelta(day))


@pytest.mark.slow
def test_a_broken_night_never_becomes_the_baseline(store):
    first = night(store, 0)
    with refused("last-pass"):
        store.check("prod", baseline="last-pass")
    assert store.check(first, min="accuracy=0.9")
    good = night(store, 1)
    assert store.check(good, baseline="last-pass")
    for day in (2, 3):
        result = store.check(night(store, day, broken=True), baseline="last-pass", junit="gate.xml", markdown="gate.md")
        assert (result.passed, result.baseline.id) == (False, good.id)
    assert store.check("prod", min="accuracy=0.5")
    assert "recall[fraud] fell from" in repr(result)
    assert "fraud" in Path("gate.md").read_text()
    failures = [
        case.get("name") for case in ElementTree.parse("gate.xml").iter("testcase") if case.find("failure") is not None
    ]
    assert failures == [rule.rule for rule in result.rules if not rule.passed]
    status = store.history().series[0].status
    assert (status.health, status.since.evaluated_at.day, status.last_good.id) == ("failing", 3, good.id)
    assert store.check("prod", baseline="prod~1")
    assert store.check("prod", baseline=good, tolerance=0.7)
    assert cli("check", "prod", "--baseline", f"@{good.id}").exit_code == 1


@pytest.mark.slow
def test_limits(store):
    store.ingest(name="old", **pairs("aa aa bb bb cc"))
    store.ingest(name="new", **pairs("aa ab bb bb ca"))
    outcomes = [
        ({"min": {"accuracy": 0.6}, "max": "fnr[a]=0.5"}, True),
        ({"min": {"accuracy": 0.61}}, False),
        ({"max": "precision[c]=1"}, False),
        ({"baseline": "old", "max_drop": "accuracy=0.4"}, True),
        ({"baseline": "old", "max_drop": "fnr[a]=0.4"}, False),
    ]
    assert [store.check("new", **rules).passed for rules, _ in outcomes] == [passed for _, passed in outcomes]
    for rules in (
        [],
        ["--min", "acuracy=1"],
        ["--min", "recall[z]=0"],
        ["--min", "accuracy=nan"],
        ["--baseline", "new"],
    ):
        assert cli("check", "new", *rules).exit_code == 2


def test_a_limit_on_a_class_that_has_vanished_fails(store):
    for text in ("aa bb", "aa aa"):
        store.ingest(name="prod", **pairs(text))
    assert "recall[b] is undefined" in repr(store.check("prod", min="recall[b]=0.5"))


def test_a_history_never_joins_two_positive_classes(store):
    for positive in "ab":
        store.ingest(name="prod", positive=positive, **pairs("aa aa ab bb"))
    history = store.history()
    assert (history.metric, len({point.value for point in history.series[0].points})) == ("macro_f1", 1)
    with refused("no positive class in common"):
        store.history(metric="f1")


@pytest.mark.long
@pytest.mark.parametrize("fresh", [False, True], ids=["one test set", "fresh examples"])
def test_history_finds_the_night_and_the_class(store, fresh):
    runs = [night(store, day, broken=day >= 12, fresh=fresh) for day in (*range(6), *range(9, 17))]
    (series,) = store.history().series
    (change,) = series.changes
    assert (change.run.id, change.classes[0].label, change.classes[0].metric) == (runs[9].id, "fraud", "recall")
    assert (series.status.health, series.status.last_good.id) == ("degraded", runs[8].id)
    assert [point.run.id for point in series.points if point.after_gap] == [runs[6].id]
    assert any(point.new_test_set for point in series.points) == fresh
    assert store.history(since="2026-03-14", metric="recall[fraud]").series[0].changes == ()


@pytest.mark.slow
def test_metrics_runs_and_history_read_no_rows(store):
    for day in (1, 2):
        store.ingest(
            truth=[1, 0, 1], score=[0.9, 0.2, 0.4 * day], slice={"s": list("xxy")}, name="m", at=f"2026-03-0{day}"
        )

    def answers():
        return store.metrics("m", by="s"), store.runs(sort="ece"), store.history(), store.history(metric="roc_auc")

    before = answers()
    with duckdb.connect(store.path) as connection:
        connection.execute("DROP TABLE label_examples; DROP TABLE label_cells")
    assert answers() == before


@pytest.mark.parametrize("inside", [[1] * 8 + [0] * 52, [0, 1, 2] * 50 + [3]], ids=["few positives", "a class of one"])
def test_a_small_slice_that_broke_fails_although_the_rest_makes_up_for_it(store, inside):
    size, classes = len(inside), len(set(inside))
    truth = np.array([*inside, *np.arange(6000) % classes])
    part = np.where(np.arange(len(truth)) < size, "small", "rest")
    wrong, rows = (truth + 1) % min(classes, 3), np.arange(len(truth))
    hurt = (rows < size) & ((classes == 2) | (rows % 2 == 0))
    store.ingest(truth=truth, prediction=np.where(rows >= 5800, wrong, truth), slice={"part": part}, name="before")
    store.ingest(truth=truth, prediction=np.where(hurt, wrong, truth), slice={"part": part}, name="after")
    failed = [rule.rule for rule in store.check("after", baseline="before").rules if not rule.passed]
    assert failed == [f"{'f1' if classes == 2 else 'macro_f1'} where part = small is no worse"]
