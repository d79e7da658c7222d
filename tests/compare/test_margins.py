import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from evalstore import Store
from tests.helpers import close, refused

# Each run's size, and the examples that it gets wrong.
RUNS = {
    "big": (20_000, range(2000)),
    "nearly": (20_000, range(2040)),
    "poor": (20_000, range(2600)),
    "other": (20_000, range(1000, 3000)),
    "few": (60, range(6)),
    "same": (60, range(6)),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("margins") / "store.duckdb")
    for name, (size, wrong) in RUNS.items():
        truth = np.arange(size) % 2
        store.ingest(truth=truth, prediction=truth ^ np.isin(np.arange(size), wrong), name=name)
    return store


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["accuracy", "micro_fnr"])
def test_a_margin_is_answered_from_the_interval_whichever_way_is_better(runs, metric):
    found = runs.compare("big", "nearly", "poor", "other", metric=metric, margin=0.003).comparisons
    assert [(item.verdict, item.within_margin) for item in found] == [
        ("worse", "yes"),
        ("worse", "no"),
        ("inconclusive", "unknown"),
    ]


def test_agreeing_on_sixty_examples_does_not_show_a_narrow_margin(runs):
    (found,) = runs.compare("few", "same", metric="accuracy", margin=0.01).comparisons
    assert (found.p_value, found.within_margin) == (1, "unknown")
    assert found.high == close(stats.binomtest(0, 60).proportion_ci(method="wilson").high)
    check = runs.check("same", baseline="few", metric="accuracy", margin=0.01)
    assert (check.passed, "can't show" in check.rules[0].reason) == (False, True)


def test_the_margin_is_also_the_tolerance_of_the_gate_s_other_tests(runs):
    assert not runs.check("nearly", baseline="big", metric="accuracy")
    assert runs.check("nearly", baseline="big", metric="accuracy", margin=0.01)
    with refused("--margin", "--baseline"):
        runs.check("nearly", min="accuracy=0.5", margin=0.01)


def test_a_tolerance_claims_only_what_was_shown(runs):
    check = runs.check("same", baseline="few", metric="accuracy", tolerance=0.01)
    assert (check.passed, check.rules[0].rule) == (True, "accuracy is not shown to be over 0.01 worse")
    assert "could be up to 0.0602 worse" in check.rules[0].reason


def test_the_examples_needed_follow_from_how_often_the_runs_disagree(runs):
    factor = (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) ** 2
    (often,) = runs.compare("big", "other", metric="accuracy", detect=0.01).comparisons
    assert often.examples_needed == pytest.approx(factor * 0.1 / 0.01**2, rel=0.08)
    # Runs that are a point apart disagree on at least one example in a hundred.
    (never,) = runs.compare("few", "same", metric="accuracy", detect=0.01).comparisons
    assert never.examples_needed == pytest.approx(factor / 0.01, abs=1)


def test_all_pairs_are_corrected_together(runs):
    result = runs.compare("big", "nearly", "other", metric="accuracy", all_pairs=True)
    assert [(pair.baseline, pair.run) for pair in result.pairs] == [
        ("big", "nearly"),
        ("big", "other"),
        ("nearly", "other"),
    ]
    p_values = [2.0**-39, 1, stats.binomtest(960, 1960).pvalue]
    assert [pair.p_adjusted for pair in result.pairs] == pytest.approx(
        multipletests(p_values, method="holm")[1], rel=1e-9, abs=0
    )
    assert result.comparisons[0].p_adjusted == result.pairs[0].p_adjusted
    assert [row["run"] for row in result.to_rows()] == ["nearly", "other", "other"]
