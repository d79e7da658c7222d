"""What `metrics` gives beyond the plain counts, and what it says about it."""

import math

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.helpers import close, pairs, refused


def note(result, code):
    return next(found for found in result.notes if found.code == code)


def test_a_chosen_class_that_never_occurs_is_scored_as_in_scikit_learn(store):
    given = pairs("aa ab bb ba aa")
    run = store.ingest(**given, slice={"part": list("xxxyy")}, name="run")
    found = store.metrics(run, label=["a", "b", "c"], by="part", intervals=True, resamples=100)
    for rows, values in zip((slice(5), slice(3), slice(3, 5)), (found, *found.slices), strict=True):
        for average in ("macro", "micro", "weighted"):
            sides = (side[rows] for side in given.values())
            expected = sk.f1_score(*sides, labels=list("abc"), average=average, zero_division=0)
            assert values.metrics[f"{average}_f1"] == close(expected)
    assert [(row.label, row.support, row.tn) for row in found.classes][-1] == ("c", 0, 5)
    assert "no example of 'c'" in note(found, "absent_class")
    assert found.intervals["macro_f1"][0] < found.metrics.macro_f1 < found.intervals["macro_f1"][1]


def test_so_is_one_of_a_multi_label_run(scored):
    found = scored(truth=[["a"], ["a", "b"]], prediction=[["a"], ["b"]], task="multi-label", show={"label": ["a", "z"]})
    assert (found.metrics.macro_recall, found.metrics.hamming_loss) == close((1 / 4, 1 / 6))


def test_log_loss_says_how_many_examples_reach_its_clip(scored):
    found = scored(truth=[1, 0, 1, 0], score=[0.0, 1.0, 0.5, 0.0], weight=[1, 1, 1, 5])
    assert found.metrics.log_loss == close((2 * 52 + 1) * math.log(2) / 8)
    assert note(found, "clipped_probabilities").startswith("In 2 examples the truth has a probability under 2.2e-16")


@pytest.mark.parametrize("decimals", [1, 9])
def test_top_k_accuracy_is_scikit_learn_s_with_and_without_ties(scored, decimals):
    rng = np.random.default_rng(0)
    truth, scores, weight = rng.integers(5, size=80), rng.random((80, 5)).round(decimals), rng.random(80)
    order = [3, 0, 4, 1, 2]
    found = scored(truth=truth, score=scores[:, order], classes=order, weight=weight, show={"k": [1, 2, 3]})
    for k in (1, 2, 3):
        expected = sk.top_k_accuracy_score(truth, scores, k=k, sample_weight=weight)
        assert found.metrics[f"accuracy_at_{k}"] == close(expected)
    assert "accuracy_at_2" in found.headline
    assert any(note.code == "tied_scores" for note in found.notes) == (decimals == 1)


def test_k_needs_something_to_cut(scored):
    with refused("--k is for ranking runs", "a score for every class"):
        scored(**pairs("aa bb"), show={"k": 2})


def test_the_unanswered_rate_counts_weights_and_slices(scored):
    found = scored(**pairs("aa a- bb b-"), weight=[1, 2, 3, 4], slice={"part": list("xxxy")}, show={"by": "part"})
    assert [part.metrics.unanswered_rate for part in (found, *found.slices)] == close([6 / 10, 2 / 6, 1])
    assert "unanswered_rate" in found.headline
