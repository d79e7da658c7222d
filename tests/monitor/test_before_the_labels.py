"""Drift, estimates and disagreement, of runs that have no labels yet."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from evalstore.tasks import TASKS
from tests.helpers import cli, refused
from tests.tasks.test_every_task import RIGHT

pytestmark = pytest.mark.slow

SIZE = 3000


def night(store, day, *, sharpness=2.0, is_labelled=False, noise=0.0, change=dict):
    """A calibrated model, which is surer of a night with a higher `sharpness`. Returns its truth and scores."""
    rng, ids = np.random.default_rng(day), [f"{day}-{n}" for n in range(SIZE)]
    score = 1 / (1 + np.exp(-sharpness * rng.normal(size=SIZE)))
    truth = ((rng.random(SIZE) < score) ^ (rng.random(SIZE) < noise)) * 1
    columns = {"id": ids, "prediction": (score >= 0.5) * 1, "score": score, "region": rng.choice(["n", "s"], SIZE)}
    options = {"test_set": "live", "partial": True, "score": "score", "slice": "region", "at": f"2026-03-{day:02}"}
    store.ingest(columns | change(), name="prod", **options)
    if is_labelled:
        store.truth("live", {"id": ids, "truth": truth})
    return truth, score


@pytest.mark.parametrize(
    ("change", "health", "words"),
    [
        ({"prediction": [0] * SIZE}, "failing", "predicted as '1' went from the usual"),
        ({"score": [0.45, 0.55] * 1500, "prediction": [0, 1] * 1500}, "degraded", "scores under"),
        (
            {"prediction": [0, 1] * 1400 + [None] * 200},
            "degraded",
            "unanswered examples went from the usual 0% to 6.7%",
        ),
        ({"region": ["n"] * 2400 + ["s"] * 600}, "degraded", "where region is"),
    ],
)
@pytest.mark.long
def test_each_kind_of_drift_says_what_moved_and_can_be_accepted(store, change, health, words):
    for day in (2, 3, 4):
        night(store, day, is_labelled=day == 2)
    night(store, 5, change=lambda: change)
    status = store.history().series[0].status
    assert (status.health, status.reason, status.since.id, words in status.summary) == (health, "drift", 4, True)
    store.accept("prod", note="meant")
    night(store, 6, change=lambda: change)
    status = store.history().series[0].status
    assert (status.health, status.reason, status.waiting_examples) == ("healthy", "awaiting_truth", 4 * SIZE)


@pytest.mark.long
def test_an_estimate_follows_the_scores_and_ignores_the_run_s_own_labels(store):
    for day in (2, 3, 4):
        night(store, day, is_labelled=True)
    truth, score = night(store, 5, sharpness=1.2)
    estimates = {}
    for metric, true in (("f1", f1_score(truth, score >= 0.5)), ("roc_auc", roc_auc_score(truth, score))):
        *_, before, point = store.history(metric=metric).series[0].points
        estimates[metric] = point.estimate
        assert point.value is None
        assert point.estimate.low < true < point.estimate.high < before.value - 0.02
    store.truth("live", {"id": [f"5-{n}" for n in range(SIZE)], "truth": truth})
    assert store.history(metric="f1").series[0].points[-1].estimate == estimates["f1"]


@pytest.mark.long
def test_once_labels_show_a_change_estimates_start_from_it(store):
    for day in (2, 3, 4, 5):
        night(store, day, is_labelled=True, noise=0.3 * (day == 5))
    truth, score = night(store, 6, noise=0.3)
    *_, surprise, point = store.history(metric="accuracy").series[0].points
    assert surprise.value < surprise.estimate.low
    assert point.estimate.value == pytest.approx(np.mean(truth == (score >= 0.5)), abs=0.03)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.long
def test_a_shadow_model_is_compared_and_browsed(store, task):
    kinds, ids = np.arange(120) % 3, [f"e{n}" for n in range(120)]
    store.truth("live", {"id": ["old"], "truth": RIGHT[task][:1]}, task=task)
    for name, moved in (("live", 0), ("shadow", 10)):
        answers = [RIGHT[task][(kind + (n < moved)) % 3] for n, kind in enumerate(kinds)]
        table = {"id": ids, "prediction": answers, "half": np.arange(120) // 60}
        store.ingest(table, name=name, task=task, test_set="live", partial=True, slice="half")
    (found,) = store.compare("live", "shadow").comparisons
    assert (found.verdict, found.delta, found.disagreement.changed) == ("inconclusive", None, 10)
    assert [(it.value, it.changed) for it in found.disagreement.slices] == [("0", 10), ("1", 0)]
    listed = store.examples("shadow", baseline="live", only="changed")
    assert sorted(it.id for it in listed.examples) == ids[:10]
    assert store.examples("shadow", where={"half": "1"}).total == 60
    assert "disagrees with live on 10 of 120" in cli("compare", "live", "shadow").output
    with refused("nothing is fixed or broken"):
        store.compare("live", "shadow", export="changed.csv")
