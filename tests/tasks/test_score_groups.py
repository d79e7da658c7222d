"""Large runs' areas come from merged score groups, and equal those from sorting every score."""

import numpy as np
import pytest
from sklearn import metrics as sk

from evalstore.tasks import score_groups, summaries
from tests.helpers import close

SIZE = 150


def binary(rng):
    truth = rng.integers(2, size=SIZE)
    score = [None, *(rng.normal(truth, 1)).round(1)[1:]]
    return {"truth": truth, "prediction": [None, *truth[1:]], "score": score}


def classes(rng):
    # The last class never occurs.
    return {"truth": rng.integers(4, size=SIZE), "score": rng.random((SIZE, 5)).round(2)}


def label_sets(rng):
    truth = [list(np.flatnonzero(row)) for row in rng.random((SIZE, 3)) < 0.3]
    return {"truth": truth, "score": rng.random((SIZE, 3)).round(2), "classes": [0, 1, 2], "task": "multi-label"}


@pytest.mark.long
@pytest.mark.parametrize("make", [binary, classes, label_sets])
def test_merging_loses_nothing_with_ties_weights_and_slices(scored, monkeypatch, make):
    rng = np.random.default_rng(0)
    given = make(rng) | {"weight": rng.random(SIZE), "slice": {"part": rng.integers(3, size=SIZE)}}
    sorted_ = scored(**given, show={"by": "part"})
    monkeypatch.setattr(summaries, "MANY_SCORES", 0)
    monkeypatch.setattr(score_groups, "_CHUNK", 400)
    monkeypatch.setattr(summaries, "score_groups", None)
    merged = scored(**given, show={"by": "part"})
    for ours, theirs in zip((merged, *merged.slices), (sorted_, *sorted_.slices), strict=True):
        assert dict(ours.metrics) == close(dict(theirs.metrics))
    assert [dict(row) for row in merged.classes] == [close(dict(row)) for row in sorted_.classes]


def test_many_distinct_positives(scored):
    rng = np.random.default_rng(0)
    truth = rng.random(summaries.MANY_SCORES) < 0.6
    score = rng.beta(2 + truth, 2)
    found = scored(truth=truth, score=score).metrics
    expected = [sk.roc_auc_score(truth, score), sk.average_precision_score(truth, score)]
    assert [found.roc_auc, found.average_precision] == close(expected)


def test_a_single_precision_matrix_is_read_as_it_prints(store):
    scores = np.random.default_rng(0).lognormal(-4, 3, (50, 4)).clip(0, 1).astype(np.float32)
    scores[0] = [0.7, 0, 1, 0.3]
    store.ingest(truth=np.arange(50) % 4, score=scores, name="run")
    stored = [row.scores for row in store.sql("select scores from label_examples order by position")]
    assert [list(row) for row in stored] == [[float(str(score)) for score in row] for row in scores]
