import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn import metrics as sk

from tests.helpers import close

pytestmark = pytest.mark.filterwarnings("ignore")
WEIGHTS = st.sampled_from([1.0, 1.0, 0.1, 2.5, 7.0, 1e-3])
TIED = st.sampled_from([0.0, 0.1, 0.25, 0.3, 0.5, 0.7, 1.0]) | st.floats(0.001, 0.999)


def columns(rows):
    return map(np.array, zip(*rows, strict=True))


def check_averages(found, truth, prediction, weight, averages, fill, **more):
    settings = {"sample_weight": weight, **more}
    for average in averages:
        settings |= {"average": average, "zero_division": np.nan if fill == "skip" else fill}
        expected = {
            "precision": sk.precision_score(truth, prediction, **settings),
            "recall": sk.recall_score(truth, prediction, **settings),
        }
        for name, beta in {"f1": 1, "f2": 2, "f0_5": 0.5, "fbeta": 3}.items():
            expected[name] = sk.fbeta_score(truth, prediction, beta=beta, **settings)
        if fill != "skip":
            expected["jaccard"] = sk.jaccard_score(truth, prediction, **settings)
        for name, value in expected.items():
            assert found[f"{average}_{name}"] == (None if np.isnan(value) else close(value)), (average, name)


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.integers(2, 5), st.integers(2, 6), WEIGHTS), min_size=2, max_size=40), st.sampled_from([0, 1])
)
@example([(2, 2, 1.0), (3, 2, 0.1), (3, 6, 2.5), (4, 4, 7.0), (4, 3, 0.1), (5, 4, 1.0)], "skip")
def test_single_label(scored, rows, fill):
    truth, prediction, weight = columns(rows)
    result = scored(truth=truth, prediction=prediction, weight=weight, show={"beta": 3, "zero_division": fill})
    found = result.metrics
    check_averages(found, truth, prediction, weight, ("macro", "micro", "weighted"), fill)
    assert found.accuracy == close(sk.accuracy_score(truth, prediction, sample_weight=weight))
    assert found.balanced_accuracy == close(sk.balanced_accuracy_score(truth, prediction, sample_weight=weight))
    if len(set(truth)) > 1 and len(set(prediction)) > 1:
        assert found.mcc == close(sk.matthews_corrcoef(truth, prediction, sample_weight=weight))
        assert found.kappa == close(sk.cohen_kappa_score(truth, prediction, sample_weight=weight))
    matrices = sk.multilabel_confusion_matrix(truth, prediction, sample_weight=weight)
    assert np.allclose(
        [[row.tn, row.fp, row.fn, row.tp] for row in result.classes], matrices.reshape(-1, 4), atol=1e-12
    )


FLAGS = st.lists(st.integers(0, 1), min_size=4, max_size=4)


@pytest.mark.slow
@given(st.lists(st.tuples(FLAGS, FLAGS, WEIGHTS), min_size=1, max_size=25), st.sampled_from([0, 1]), st.booleans())
def test_multi_label(scored, rows, fill, some):
    truth, prediction, weight = columns([([1, 1, 0, 0], [1, 0, 1, 0], 1.0), *rows])
    show = {"beta": 3, "zero_division": fill, "label": [0, 2] if some else ()}
    found = scored(truth=truth, prediction=prediction, weight=weight, task="multi-label", show=show).metrics
    labels = [0, 2] if some else None
    check_averages(found, truth, prediction, weight, ("macro", "micro", "weighted", "samples"), fill, labels=labels)
    assert found.exact_match == close(sk.accuracy_score(truth, prediction, sample_weight=weight))
    assert found.hamming_loss == close(sk.hamming_loss(truth, prediction, sample_weight=weight))


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 1), TIED, WEIGHTS), max_size=40))
def test_binary_scores(scored, rows):
    truth, score, weight = columns([(0, 0.3, 1.0), (1, 0.3, 2.5), *rows])
    found = scored(truth=truth, score=score, weight=weight).metrics
    assert found.roc_auc == close(sk.roc_auc_score(truth, score, sample_weight=weight))
    assert found.average_precision == close(sk.average_precision_score(truth, score, sample_weight=weight))
    assert found.log_loss == close(sk.log_loss(truth, score, sample_weight=weight))
    assert found.brier == close(sk.brier_score_loss(truth, score, sample_weight=weight))
    assert found.f1 == close(sk.f1_score(truth, score >= 0.5, sample_weight=weight))
    bins = np.searchsorted(np.arange(1, 10) / 10, score)
    assert found.ece == close(np.abs(np.bincount(bins, weight * (truth - score))).sum() / weight.sum())


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(1, 4), min_size=3, max_size=3), WEIGHTS), max_size=30)
)
def test_a_score_for_each_class(scored, rows):
    truth, raw, weight = columns([(0, [2, 1, 1], 1.0), (1, [1, 1, 2], 1.0), (2, [1, 1, 2], 1.0), *rows])
    scores = raw / raw.sum(axis=1, keepdims=True)
    found, flags = scored(truth=truth, score=scores, weight=weight).metrics, np.eye(3)[truth]
    for average in ("macro", "weighted", "micro"):
        settings = {"average": average, "sample_weight": weight}
        assert found[f"{average}_roc_auc"] == close(sk.roc_auc_score(flags, scores, **settings))
        assert found[f"{average}_average_precision"] == close(sk.average_precision_score(flags, scores, **settings))
    assert found.log_loss == close(sk.log_loss(truth, scores, sample_weight=weight))
    assert found.brier == close(sk.brier_score_loss(truth, scores, sample_weight=weight))
    assert found.accuracy == close(sk.accuracy_score(truth, scores.argmax(axis=1), sample_weight=weight))


@given(st.lists(st.tuples(st.integers(0, 1), TIED, WEIGHTS), max_size=30))
def test_the_precision_recall_curve(store, rows):
    truth, score, weight = columns([(0, 0.3, 1.0), (1, 0.5, 2.5), *rows])
    found = store.thresholds(store.ingest(truth=truth, score=score, weight=weight, name="r"), beta=2)
    precision, recall, thresholds = sk.precision_recall_curve(truth, score, sample_weight=weight)
    assert [point.threshold for point in found.curve] == list(thresholds)
    assert [point.precision for point in found.curve] == close(list(precision[:-1]))
    assert [point.recall for point in found.curve] == close(list(recall[:-1]))
    assert found.best.fbeta == close(
        max(sk.fbeta_score(truth, score >= t, beta=2, sample_weight=weight) for t in thresholds)
    )
