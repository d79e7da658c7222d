import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from evalstore.stats import inference

COUNT = st.integers(0, 40) | st.integers(0, 30_000)
pytestmark = pytest.mark.filterwarnings("error")


@settings(max_examples=100)
@given(COUNT, COUNT)
def test_wilson_and_mcnemar_equal_scipy_s(hits, misses):
    test = stats.binomtest(hits, hits + misses + 1)
    assert inference.wilson(test.statistic, test.n) == pytest.approx(
        tuple(test.proportion_ci(method="wilson")), abs=1e-12
    )
    assert inference.mcnemar(hits, misses + 1) == pytest.approx(test.pvalue, rel=1e-8, abs=1e-250)


@settings(max_examples=100)
@given(COUNT, COUNT, COUNT, COUNT)
def test_fisher_is_twice_scipy_s_smaller_tail(a, b, c, d):
    tail = min(stats.fisher_exact([[a, b + 1], [c, d + 1]], alternative=side).pvalue for side in ("less", "greater"))
    assert inference.fisher(a, a + b + 1, c, c + d + 1) == pytest.approx(min(2 * tail, 1), rel=1e-7, abs=1e-250)


def test_holm_steps_down_and_never_falls():
    assert inference.holm([0.04, None, 0.01, 0.03]) == pytest.approx([0.06, None, 0.03, 0.06])
    assert inference.holm([0.01, 0.5], tests=6) == pytest.approx([0.06, 1])
