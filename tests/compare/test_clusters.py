import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from evalstore import Store
from tests.helpers import cli

CUSTOMERS, RNG = 60, np.random.default_rng(0)
CUSTOMER = np.repeat(np.arange(CUSTOMERS), RNG.integers(10, 30, CUSTOMERS))
TRUTH = RNG.choice(["a", "b", "c"], len(CUSTOMER))
# Each model is good for some customers and poor for others.
RIGHT = [RNG.random(len(TRUTH)) < RNG.beta(3, 1, CUSTOMERS)[CUSTOMER] for _ in range(2)]


def frame(right):
    wrong = np.where(TRUTH == "a", "b", "a")
    columns = {"id": np.arange(len(TRUTH)), "customer": CUSTOMER, "half": CUSTOMER % 2, "truth": TRUTH}
    return pd.DataFrame(columns | {"prediction": np.where(right, TRUTH, wrong)})


def robust_error(values):
    fit = sm.OLS(values.astype(float), np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": CUSTOMER})
    return fit.bse[0]


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("clusters") / "store.duckdb")
    for name, right in zip("ab", RIGHT, strict=True):
        store.ingest(frame(right), name=name, cluster="customer", slice="half")
        store.ingest(frame(right), name=f"plain_{name}", slice="half")
    return store


@pytest.mark.slow
def test_a_gap_is_tested_by_swapping_whole_clusters(customers):
    gain = RIGHT[1].astype(int) - RIGHT[0]
    sums = np.bincount(CUSTOMER, gain)
    flips = stats.permutation_test([sums], np.sum, permutation_type="samples", rng=np.random.default_rng(0))
    (found,) = customers.compare("a", "b", metric="accuracy").comparisons
    assert (found.test, found.clusters) == ("paired permutation", CUSTOMERS)
    assert found.p_value == pytest.approx(flips.pvalue, abs=0.04)
    assert found.standard_error == pytest.approx(robust_error(gain), rel=0.06)
    assert (
        customers.compare("plain_a", "plain_b", metric="accuracy").comparisons[0].standard_error
        < 0.6 * found.standard_error
    )


@pytest.mark.slow
def test_clusters_of_either_run_serve_for_both(customers):
    both, first, second = (
        customers.compare(*runs).comparisons[0] for runs in ("ab", ["a", "plain_b"], ["plain_a", "b"])
    )
    assert (both.low, both.p_value) == (first.low, first.p_value) == (second.low, second.p_value)


def test_one_run_s_intervals_are_over_clusters_in_metrics_slices_and_history(customers):
    width = 2 * stats.t.ppf(0.975, CUSTOMERS - 1) * robust_error(RIGHT[0])
    found, plain = (customers.metrics(name, intervals=True, by="half") for name in ("a", "plain_a"))
    assert (found.clusters, plain.clusters) == (CUSTOMERS, None)
    assert np.ptp(found.intervals.accuracy) == pytest.approx(width, rel=0.06)
    for name in ("macro_f1", "recall[a]", "f1[b]"):
        assert np.ptp(found.intervals[name]) > 1.15 * np.ptp(plain.intervals[name])
    assert np.ptp(found.slices[0].intervals.accuracy) > 1.4 * np.ptp(plain.slices[0].intervals.accuracy)
    for _ in ("worked out", "kept"):
        (point,) = customers.history(name="a", metric="accuracy").series[0].points
        assert point.high - point.low == pytest.approx(width, rel=0.15)


def test_a_slice_s_proportion_gets_wilson_s_interval(customers):
    right = RIGHT[0][CUSTOMER % 2 == 1]
    found = customers.metrics("plain_a", intervals=True, by="half")
    wilson = stats.binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    assert found.slices[1].intervals.accuracy == pytest.approx(tuple(wilson))
    low, high = found.slices[1].intervals.macro_f1
    assert low < found.slices[1].metrics.macro_f1 < high < low + 0.1
    assert found.to_rows()[1]["accuracy.low"] == pytest.approx(wilson.low)


def test_output_gives_the_number_of_clusters(customers):
    for command in (["metrics", "a", "--intervals"], ["compare", "a", "b"], ["check", "b", "--baseline", "a"]):
        assert "60 clusters" in " ".join(cli(*command, "--store", customers.path).stdout.split())


# For each task, a truth and a wrong answer to it.
ANSWERS = {
    "single-label": ("a", "b"),
    "multi-label": (["a"], ["b"]),
    "spans": (["B-X", "O"], ["O", "B-X"]),
    "segmentation": ("ab cd", "a bcd"),
    "ranking": (["x"], ["y", "z"]),
}


@pytest.mark.long
@pytest.mark.parametrize("task", ANSWERS)
@pytest.mark.parametrize("option", ["cluster", "repeat"])
def test_thirty_mistakes_in_three_units_are_three_observations_in_every_task(store, task, option):
    (truth, wrong), row = ANSWERS[task], np.arange(120)
    columns = {"id": row, "unit": row // 10} if option == "cluster" else {"id": row // 10, "unit": row % 10}
    for name, mistakes in (("good", 0), ("bad", 30)):
        answers = {"truth": [truth] * 120, "prediction": [wrong] * mistakes + [truth] * (120 - mistakes)}
        store.ingest(pd.DataFrame(columns | answers), name=name, task=task, **{option: "unit"})
    result = store.compare("good", "bad", resamples=500)
    (found,) = result.comparisons
    assert (found.clusters, found.paired, found.broken, found.delta < 0) == (12, True, 30, True)
    assert found.p_value == pytest.approx(2 / 2**3, abs=0.05)
    assert "few_clusters" in [note.code for note in result.notes]


def test_one_answer_is_not_matched_to_several_and_the_note_says_why(store):
    store.ingest(id=[1, 2], truth=["a", "b"], prediction=["a", "a"], name="greedy")
    store.ingest(id=[1, 1, 2, 2], repeat=[0, 1, 0, 1], truth=[*"aabb"], prediction=[*"abbb"], name="sampled")
    result = store.compare("greedy", "sampled", metric="accuracy", resamples=100)
    assert result.comparisons[0].pairing == "none"
    assert result.notes[0].with_flags.startswith("greedy and sampled are compared unpaired: only one of them was")
