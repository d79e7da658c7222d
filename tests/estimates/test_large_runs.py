"""A large run's examples are merged into entries, and the estimates are those that single examples give."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from evalstore.estimates import entries
from evalstore.stats import cells
from tests.helpers import close, noisy

RNG = np.random.default_rng(0)
SIZE = 20_000
IDS, SCORES, LOTS = np.arange(SIZE), RNG.beta(0.6, 2.5, SIZE), RNG.random(SIZE)
TRUTH, FLAGGED = (RNG.random(SIZE) < SCORES).astype(int), (SCORES >= 0.4).astype(int)
PLAIN = pytest.param({}, id="plain")
WEIGHTED = pytest.param({"weight": 1 + LOTS[::-1]}, id="weighted", marks=pytest.mark.long)
CLUSTERED = pytest.param({"cluster": IDS // 10}, id="clustered", marks=pytest.mark.long)


@pytest.fixture
def merged(monkeypatch):
    monkeypatch.setattr(entries, "_MOST_ENTRIES", 4000)


def ingest(store, labelled, name="m", prediction=FLAGGED, **data):
    truth = [int(it) if has else None for it, has in zip(TRUTH, labelled, strict=True)]
    store.ingest(name=name, id=IDS, truth=truth, prediction=prediction, partial=True, **data)
    return store


def weights(strata, labelled):
    return (np.bincount(strata) / np.bincount(strata, labelled))[strata][labelled]


@pytest.mark.usefixtures("merged")
@pytest.mark.parametrize("rates", [(0.02, 0.3), (0.6, 0.95)])
def test_strata_of_answers_keep_their_exact_sizes_and_every_label_its_own_count(store, rates):
    labelled, count, west = np.array(rates)[FLAGGED] > LOTS, 1 + IDS % 3, IDS % 5 == 0
    found = ingest(store, labelled, count=count, slice={"west": west}).metrics("m", by="west")
    factor = (np.bincount(FLAGGED, count) / np.bincount(FLAGGED, count * labelled))[FLAGGED]
    assert found.run.examples == count[labelled].sum()
    for metrics, rows in ((found.metrics, labelled), (found.slices[0].metrics, labelled & ~west)):
        assert metrics.f1 == close(f1_score(TRUTH[rows], FLAGGED[rows], sample_weight=(count * factor)[rows]))


@pytest.mark.slow
@pytest.mark.parametrize("more", [PLAIN, WEIGHTED, CLUSTERED])
def test_labels_that_favour_high_scores_give_the_same_estimate_and_interval(new_store, monkeypatch, more):
    labelled = (SCORES > 0.25) | (LOTS < 0.05)
    apart = ingest(new_store(), labelled, score=SCORES, **more).metrics("m")
    monkeypatch.setattr(entries, "_MOST_ENTRIES", 4000)
    together = ingest(new_store(), labelled, score=SCORES, **more).metrics("m")
    low, high = apart.intervals.recall
    assert together.labelled_metrics.recall > high
    for name in ("recall", "roc_auc", "accuracy"):
        near = (apart.intervals[name][1] - apart.intervals[name][0]) / 8
        assert together.metrics[name] == pytest.approx(apart.metrics[name], abs=near)
        assert together.intervals[name] == pytest.approx(apart.intervals[name], abs=near)
    assert low < FLAGGED[TRUTH == 1].mean() < high


@pytest.mark.usefixtures("merged")
def test_labels_that_favour_the_second_run_s_scores_are_noticed(store):
    other = np.clip(SCORES + RNG.normal(0, 0.15, SIZE), 0, 1)
    labelled, second = (other > 0.2) | (LOTS < 0.1), (other >= 0.4).astype(int)
    ingest(ingest(store, labelled, "a", score=SCORES), labelled, "b", second, score=other)
    (gap,) = store.compare("a", "b", metric="recall").comparisons
    gained = (second - FLAGGED)[TRUTH == 1]
    assert gap.low < gained.mean() < gap.high < gained[labelled[TRUTH == 1]].mean()


@pytest.mark.usefixtures("merged")
def test_examples_that_no_label_speaks_for_are_counted_exactly(store):
    found = ingest(store, FLAGGED == 1).metrics("m")
    assert found.metrics.recall is None
    assert f"{(FLAGGED == 0).sum():,} where the run predicts '0'" in found.run.needs_labels


@pytest.mark.usefixtures("merged")
def test_a_sample_has_distinct_pending_examples_even_where_it_takes_several_of_an_entry(store):
    guess = noisy(TRUTH, 0.8, 1)
    store.ingest(name="m", test_set="t", partial=True, id=IDS, prediction=guess)
    store.truth("t", id=IDS[:100], truth=TRUTH[:100])
    store.sample("m", size=3000, output="todo.csv")
    chosen = pd.read_csv("todo.csv").id.to_numpy()
    assert len(set(chosen)) == len(chosen) == 3000 and chosen.min() >= 100
    store.truth("t", id=chosen, truth=TRUTH[chosen])
    labelled = np.isin(IDS, chosen) | (IDS < 100)
    assert store.metrics("m").metrics.f1 == close(
        f1_score(TRUTH[labelled], guess[labelled], sample_weight=weights(guess, labelled))
    )


@pytest.mark.slow
@pytest.mark.parametrize("more", [PLAIN, CLUSTERED])
def test_many_distinct_scores_are_drawn_in_blocks_with_the_same_intervals(store, monkeypatch, more):
    labelled, other = np.where(FLAGGED, 0.9, 0.4) > LOTS, np.clip(SCORES + LOTS[::-1] / 10, 0, 1)
    ingest(store, labelled, score=SCORES, slice={"west": IDS % 5 == 0}, **more)
    ingest(store, labelled, "other", score=other, **more)

    def found():
        own, (gap,) = store.metrics("m", by="west"), store.compare("m", "other", metric="log_loss").comparisons
        intervals = own.intervals.roc_auc, own.intervals.log_loss, own.slices[1].intervals.roc_auc
        return gap.delta, np.array([*intervals, (gap.low, gap.high)])

    delta, intervals = found()
    monkeypatch.setattr(cells, "_MOST_CELLS_A_BLOCK", 1)
    dealt_delta, dealt = found()
    assert dealt_delta == close(delta) and not np.array_equal(dealt, intervals)
    assert (np.abs(dealt - intervals) < 0.12 * np.diff(intervals)).all()


@pytest.mark.long
def test_a_sample_expects_the_same_width_where_the_labelled_scores_are_in_blocks(store, monkeypatch):
    store.ingest(name="m", test_set="t", partial=True, id=IDS, prediction=FLAGGED, score=SCORES)
    store.truth("t", id=IDS[LOTS < 0.5], truth=TRUTH[LOTS < 0.5])
    apart = store.sample("m", size=2000, metric="roc_auc", output="apart.csv").expected_width
    monkeypatch.setattr(cells, "_MOST_CELLS_A_BLOCK", 1)
    dealt = store.sample("m", size=2000, metric="roc_auc", output="dealt.csv").expected_width
    assert dealt != apart and dealt == pytest.approx(apart, rel=0.15)
