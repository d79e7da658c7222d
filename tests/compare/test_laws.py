"""What holds of every comparison. The runs are arrays and not stored, so that a law can afford the whole registry."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import worlds
from evalstore.db.session import open_session
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import all_specs, parse
from evalstore.stats.cells import Population, class_keys
from evalstore.stats.scorers import CountScorer, scorers_for
from evalstore.stats.significance import GapTest
from tests.helpers import noisy

SEEDS, SIZES = st.integers(0, 10**6), st.integers(12, 150)
# One example is a test of every metric, so there are fewer than usual.
ROUNDS = max(settings().max_examples // 8, 1)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def session():
    with open_session(own_engine=True) as found:
        found.run("SET threads = 1")
        yield found


@cache
def cells_of(session, name):
    return worlds.Cells.of(session, 4, 2, parse(name))


def two_runs(session, seed, size):
    rng = np.random.default_rng(seed)
    truth = np.concatenate([[0, 1], (rng.random(size) < rng.uniform(0.1, 0.6)).astype(int)])
    scores = [1 / (1 + np.exp(-rng.normal((truth - 0.5) * rng.uniform(0, 4)))) for _ in range(2)]
    return worlds.datasets(session, 2, truth, [(score > 0.5).astype(int) for score in scores], scores)


def every_test(session, runs, *, paired=True, share=1, offset=0):
    """By name, the test of each metric that the runs have, or of one in every `share`."""
    specs = [spec for spec in all_specs() if spec.applies(runs[0].capabilities) and not spec.metric.takes_beta]
    found, counted = {}, None
    for spec in specs[offset % share :: share]:
        (scorer,) = scorers_for([spec], runs[0].capabilities, ACROSS_RUNS)
        # Every metric of counts has the same cells.
        samples = counted if isinstance(scorer, CountScorer) else None
        if samples is None:
            groups = [runs] if paired else [[run] for run in runs]
            samples = [Population(session, scorer, group, keys=class_keys(runs)).sample() for group in groups]
            counted = samples if isinstance(scorer, CountScorer) else counted
        found[spec.name] = GapTest(session, [replace(it, scorer=scorer) for it in samples], 100, 0).of_metric()
    assert len(found) > 60 // share
    return found


@pytest.mark.long
@pytest.mark.parametrize("paired", [True, False], ids=["paired", "unpaired"])
@pytest.mark.parametrize("third", range(3))
@settings(max_examples=ROUNDS)
@given(SEEDS.map(lambda seed: seed + 7), SIZES.map(lambda size: size + 30))
def test_swapping_the_runs_mirrors_the_result_and_the_interval_agrees_with_the_test(session, paired, third, seed, size):
    runs = two_runs(session, seed + third, size)
    forth, back = (every_test(session, both, paired=paired, share=3, offset=third) for both in (runs, runs[::-1]))
    for name, test in forth.items():
        other = back[name]
        assert (test.p_value is None) == (other.p_value is None), name
        if test.p_value is not None:
            mirrored = (-other.delta, -other.high, -other.low, other.p_value)
            assert (test.delta, test.low, test.high, test.p_value) == pytest.approx(mirrored, abs=1e-9), name
            assert (test.p_value < 0.05) == (test.low > 0 or test.high < 0), name
            assert test.low <= test.delta <= test.high, name


@pytest.mark.long
@settings(max_examples=2 * ROUNDS)
@given(SEEDS, SIZES, st.booleans())
def test_identical_runs_give_a_p_of_one(session, seed, size, paired):
    run = two_runs(session, seed, size)[0]
    tests = every_test(session, [run, run], paired=paired, share=2, offset=seed).values()
    assert {(test.delta, test.p_value) for test in tests} - {(None, None)} == {(0, 1)}


@settings(max_examples=2 * ROUNDS)
@given(SEEDS, SIZES)
def test_clusters_of_one_row_equal_no_clusters(session, seed, size):
    def alone(run):
        rows = sa.select(run.rows, sa.cast(run.rows.c.position, sa.String).label("cluster")).subquery()
        return replace(run, rows=rows, schema=replace(run.schema, cluster="row"))

    runs = two_runs(session, seed, size)
    plain, clustered = (every_test(session, both, share=8, offset=seed) for both in (runs, [*map(alone, runs)]))
    assert plain == clustered


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["macro_f1", "balanced_accuracy", "macro_precision", "macro_jaccard", "mcc", "accuracy"]
)
@given(st.integers(15, 80), st.integers(1, 6), st.integers(1, 6), st.integers(0, 3), SEEDS)
@example(broken=75, tiny=3, lost=1, intruders=0, seed=0)
@example(broken=20, tiny=3, lost=1, intruders=0, seed=0)
def test_breaking_further_examples_leaves_a_clear_regression_clear(session, name, broken, tiny, lost, intruders, seed):
    """The further examples are `lost` from a tiny class, and `intruders` that are wrongly put in it."""
    truth = np.array([*[0, 1, 2] * 500, *[3] * tiny])
    good = np.where(truth < 3, noisy(np.minimum(truth, 2), 0.9, seed), 3)
    right, bad = np.flatnonzero(good == truth), good.copy()
    bad[right[:broken]] = (truth[right[:broken]] + 1) % 3
    worse = bad.copy()
    worse[1500:][:lost], worse[right[broken:][:intruders]] = 0, 3
    cells = cells_of(session, name)
    before, after = (
        GapTest(session, [cells.filled(np.bincount(truth * 16 + good * 4 + run, minlength=64))], 500, 0).of_metric()
        for run in (bad, worse)
    )
    assert before.p_value < 0.002
    assert after.verdict == "worse"
