import math

import numpy as np
import pytest
from scipy.stats import hypergeom

from evalstore.stats.search import CodeRange, Feature, Search
from evalstore.stats.subgroups import Losses


def losses(loss, cluster=None):
    return Losses(np.asarray(loss, dtype=float), np.ones(len(loss)), np.ones(len(loss)), cluster)


@pytest.mark.parametrize(("size", "failed"), [(30, 12), (200, 45), (1000, 160)])
def test_the_saddlepoint_tail_is_near_the_exact_one_where_the_normal_is_far_off(size, failed):
    found = losses(np.arange(5000) < 500).screen(np.array([size], dtype=float), np.array([failed - size / 10]))
    assert found[0] == pytest.approx(hypergeom.logsf(failed - 1, 5000, 500, size), rel=0.2)


def test_a_noisy_subgroup_is_not_a_weak_one():
    rng, inside = np.random.default_rng(0), np.arange(2000) < 100
    p_values = [losses(rng.normal(0, np.where(inside, 5, 1))).log_p(inside) for _ in range(200)]
    assert np.mean(np.array(p_values) < math.log(0.025)) <= 0.05


def test_a_subgroup_of_one_cluster_shows_nothing_however_large():
    cluster = np.repeat(np.arange(20), 500)
    assert losses(cluster == 0, cluster).log_p(cluster == 0) > math.log(0.1)


def test_a_slope_is_one_range_and_a_weak_value_is_not_split_by_other_columns():
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(0, [[5], [5], [20]], (3, 20_000))
    features = [Feature("a", a, 5), Feature("b", b, 5), Feature("x", x, 20, ordered=True)]
    slope = Search(features, [losses(rng.random(20_000) < 0.1 + np.maximum(x - 9, 0) ** 2 / 200)]).findings(5)
    assert [(it.parts[0].feature, it.parts[0].last, len(it.parts)) for it in slope] == [(2, 19, 1)]
    value = Search(features, [losses(rng.random(20_000) < np.where(a == 3, 0.2, 0.1))]).findings(5)
    assert [it.parts for it in value] == [(CodeRange(0, 3, 3),)]
