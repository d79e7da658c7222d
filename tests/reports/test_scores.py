"""A report's thresholds and calibration verdicts."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from tests.helpers import close

RNG = np.random.default_rng(0)
CHANCE = RNG.beta(1.2, 1.2, 4000)
TRUTH = RNG.random(4000) < CHANCE


def entry_of(store, **data):
    return store.report(store.ingest(name="run", **data), output="report.html").entries[0]


def test_a_target_s_threshold_gives_its_values_as_typed(store):
    targets = dict(entry_of(store, truth=TRUTH, score=CHANCE).curves.targets)
    asked = {
        "Best F1": {},
        "Precision ≥ 0.9": {"min_precision": 0.9},
        "Recall ≥ 0.95": {"min_recall": 0.95},
    }
    for goal, options in asked.items():
        point, best = targets[goal], store.thresholds("run", **options).best
        hits = TRUTH[point.threshold <= CHANCE]
        assert (point.precision, point.recall) == (best.precision, best.recall)
        assert (hits.mean(), hits.sum() / TRUTH.sum()) == close((point.precision, point.recall))
        assert len(str(point.threshold)) < 9


def test_curves_do_not_grow_with_the_rows(store):
    assert 60 < len(entry_of(store, truth=TRUTH, score=CHANCE).curves.points) < 200


def sharpened(power):
    return CHANCE**power / (CHANCE**power + (1 - CHANCE) ** power)


@pytest.mark.long
@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        (CHANCE, "well calibrated"),
        (sharpened(3), "overconfident"),
        (sharpened(0.4), "underconfident"),
        (CHANCE**0.5, "too high"),
        (np.where(CHANCE < 0.1, 0.19, CHANCE), "off in places"),
        (CHANCE[:40], "too little to tell"),
    ],
)
def test_calibration_in_words(store, scores, verdict):
    found = entry_of(store, truth=TRUTH[: len(scores)], score=scores).calibration
    assert found.verdict == verdict
    assert sum(part.cases for part in found.bins) == len(scores)


def test_a_rare_class_is_judged_on_its_odds_and_the_slope_is_the_logistic_regression_s(store):
    rng = np.random.default_rng(1)
    logits = rng.normal(-5.6, 1.5, 5000)
    truth = rng.random(5000) < special.expit(logits)
    for name, scores in {"tripled": special.expit(3 * logits), "rounded": special.expit(logits).round(2)}.items():
        store.ingest(truth=truth, score=scores, name=name)
    found = {it.run: it for it in store.report(metric="roc_auc", resamples=100).calibration}
    assert (found["tripled"].verdict, found["rounded"].verdict) == ("overconfident", "too little to tell")
    fitted = LogisticRegression(C=1e9).fit(3 * logits[:, None], truth)
    assert found["tripled"].slope == pytest.approx(fitted.coef_[0, 0], abs=0.005)


def test_a_cluster_counts_once_towards_miscalibration(store):
    # Six customers, each wholly right or wrong.
    customer = np.arange(600) % 6
    data = {"truth": np.where(customer < 4, "a", "b"), "prediction": ["a"] * 600, "confidence": [0.85] * 600}
    assert entry_of(store, **data).calibration.verdict == "overconfident"
    assert entry_of(store, **data, cluster=customer).calibration.verdict == "too little to tell"


def test_a_lone_run_with_one_class_s_score_of_three_has_a_report_and_no_suspects(store):
    run = store.ingest(
        truth=list("abcabc"), prediction=list("abcbca"), score=[0.9, 0.2, 0.1, 0.4, 0.3, 0.6], positive="a", name="run"
    )
    assert store.report(run, output="report.html").suspects is None
