import numpy as np
import pytest
from scipy import stats

from evalstore.stats.tails import permutation_p

RNG = np.random.default_rng(0)


def test_draws_are_counted_with_their_ties():
    null = np.repeat([-2.0, -1, 0, 1, 2], [100, 400, 600, 400, 100])
    assert permutation_p(null, -2, 1, symmetric=True) == 2 * 201 / 3201
    assert permutation_p(null, 2, 0.5, symmetric=False) == 2 * 501 / 1601


@pytest.mark.parametrize("clumps", [0, 50], ids=["one clump", "two clumps"])
def test_beyond_the_draws_the_tail_of_the_last_clump_goes_on(clumps):
    null = RNG.normal(size=2000) + RNG.choice([-clumps, clumps], 2000)
    z = stats.norm.isf(permutation_p(null, clumps + 6, 1, symmetric=True) / 2)
    assert z == pytest.approx(6, abs=0.7)
