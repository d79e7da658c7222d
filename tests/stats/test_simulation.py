"""A quick version of benchmarks/simulate.py. The bounds allow for its few trials."""

import pytest

from benchmarks import simulate, simulated_gate, simulated_units
from benchmarks.worlds import SHARES, binary, joint, model
from evalstore.db.session import open_session


@pytest.fixture
def session():
    with open_session(own_engine=True) as found:
        found.run("SET threads = 1")
        yield found


@pytest.mark.slow
def test_equal_models_rarely_differ_and_intervals_cover(session):
    chances = joint(SHARES["skewed"], model([0.65] * 4), model([0.65] * 4))
    found = simulate.comparison(session, "macro_f1", chances, 2000, 200, own=True)
    assert 0.015 <= found["significant"] <= 0.085
    assert 0.91 <= found["coverage"] <= 0.985
    assert 0.91 <= found["own coverage"] <= 0.985


@pytest.mark.slow
def test_unlike_models_with_equal_precision_rarely_differ(session):
    chances = joint([0.6, 0.4], binary(0.9, 0.3), binary(0.12, 0.04))
    assert 0.01 <= simulate.comparison(session, "precision", chances, 2000, 150)["significant"] <= 0.1


def test_a_model_that_is_worse_by_the_margin_is_rarely_within_it(session):
    chances = joint(SHARES["balanced"], model([0.9] * 4), model([0.89] * 4), alike=1)
    assert simulate.comparison(session, "accuracy", chances, 200, 100)["within margin"] <= 0.07


@pytest.mark.slow
def test_a_sweep_finds_its_winner_and_names_none_among_equals():
    assert simulated_units.swept(40, lead=0.04)["leads alone"] >= 0.8
    assert max(simulated_units.swept(60, noisy=5).values()) <= 0.1


@pytest.mark.slow
def test_clusters_seeds_and_folds_hold_their_false_alarms(session):
    assert simulated_units.clustered(session, "accuracy", 40, 100)["significant"] <= 0.1
    seeds = simulated_units.seeded(3, (0.08, 0.08), 300)
    assert seeds["significant"] <= 0.08 < 0.25 < seeds["significant on one seed"]
    assert simulated_units.cross_validated(5, 300)["significant"] <= 0.08


@pytest.mark.slow
def test_the_gate_is_quiet_on_healthy_nights_and_sees_a_rare_class_break(session):
    assert simulated_gate.gate_failures(session, [0.9] * 5, 40, fresh=False, slices=[2000])["failed"] <= 0.05
    assert simulated_gate.gate_failures(session, [0.9] * 4 + [0.45], 20, fresh=False, slices=[2000])["failed"] >= 0.9


@pytest.mark.slow
def test_the_gate_is_quiet_on_slices_with_a_few_positives(session):
    world = simulated_gate.RARE_POSITIVE
    found = simulated_gate.gate_failures(session, world[2], 15, fresh=True, slices=[100] * 10, world=world)
    assert found["failed"] == 0
