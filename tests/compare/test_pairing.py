import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.helpers import close, noisy

SIZE, RNG = 600, np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, SIZE)


def run(seed, strength):
    score = 1 / (1 + np.exp(-np.random.default_rng(seed).normal((TRUTH - 0.5) * strength)))
    return pd.DataFrame({"id": np.arange(SIZE), "truth": TRUTH, "score": score, "part": np.arange(SIZE) % 3})


def outline(item):
    """What must not depend on examples that are left out."""
    tests = [item, *item.classes, *item.slices]
    numbers = [getattr(test, key) for test in tests for key in ("baseline_value", "delta", "low", "high", "p_value")]
    return [
        *numbers,
        item.fixed,
        item.broken,
        *(row.delta for row in item.confusions),
        *(s.examples for s in item.slices),
    ]


@pytest.mark.long
def test_partly_shared_runs_get_the_result_of_their_shared_examples(store):
    before, after = run(1, 1.0)[:550], run(2, 1.6)[30:].copy()
    after.loc[40:44, "truth"] ^= 1
    shared = [index for index in range(30, 550) if not 40 <= index <= 44]
    for name, rows in {"a": before, "b": after, "cut_a": before.loc[shared], "cut_b": after.loc[shared]}.items():
        store.ingest(rows, name=name, score="score", slice="part" if name.endswith("a") else None)
    for metric in ("f1", "roc_auc", "log_loss"):
        result = store.compare("a", "b", metric=metric, resamples=200)
        (found,), (cut,) = result.comparisons, store.compare("cut_a", "cut_b", metric=metric, resamples=200).comparisons
        assert (found.pairing, found.paired, found.shared, found.changed_truths) == ("shared", False, 520, 5)
        np.testing.assert_allclose(np.array(outline(found), float), np.array(outline(cut), float), atol=1e-9)
    assert (found.whole.baseline_value, found.whole.value) == close(
        (metrics.log_loss(before.truth, before.score), metrics.log_loss(after.truth, after.score))
    )
    assert (result.notes[0].code, "515" in result.notes[0], cut.pairing) == ("shared_examples", True, "full")


RARE = [(RNG.random(SIZE) < 0.02).astype(int) for _ in range(2)]
RELABELLED = np.where(np.arange(SIZE) == 7, 1 - TRUTH, TRUTH)


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"id": range(SIZE), "truth": RARE[0]}, {"id": range(SIZE), "truth": RARE[1]}, "none"),
        ({"id": range(400), "truth": TRUTH[:400]}, {"id": range(375, SIZE), "truth": TRUTH[375:]}, "none"),
        ({"id": range(400), "truth": TRUTH[:400]}, {"id": range(360, SIZE), "truth": TRUTH[360:]}, "shared"),
        ({"truth": TRUTH}, {"truth": RELABELLED}, "shared"),
        ({"truth": np.sort(TRUTH)}, {"truth": np.sort(TRUTH)[1:]}, "none"),
        ({"truth": [0, 0, 1, 1], "count": [90, 10, 5, 5]}, {"truth": [0, 0, 1, 1], "count": [90, 10, 8, 2]}, "none"),
    ],
    ids=["fresh examples under old ids", "a few", "over a tenth", "no ids", "no ids and a row less", "other counts"],
)
def test_runs_are_paired_only_where_they_plainly_share_examples(store, first, second, expected):
    runs = [
        store.ingest(**columns, prediction=noisy(np.array(columns["truth"]), 0.8, seed), name=f"r{seed}")
        for seed, columns in enumerate((first, second))
    ]
    assert store.compare(*runs, resamples=100).comparisons[0].pairing == expected
