"""A quick version of benchmarks/simulate.py. The bounds allow for its few trials."""

import pytest

from benchmarks import simulate
from benchmarks.worlds import joint, model
from evalstore.db.session import open_session


@pytest.fixture
def session():
    with open_session() as found:
        found.run("SET threads = 1")
        yield found


def test_equal_models_rarely_differ_and_intervals_cover(session):
    chances = joint(simulate.SHARES["skewed"], model([0.65] * 4), model([0.65] * 4))
    found = simulate.comparison(session, "macro_f1", chances, 2000, 250, own=True)
    assert 0.015 <= found["significant"] <= 0.085
    assert 0.91 <= found["coverage"] <= 0.985
    assert 0.91 <= found["own coverage"] <= 0.985


def test_unlike_models_with_equal_precision_rarely_differ(session):
    chances = joint([0.6, 0.4], simulate.binary(0.8, 0.3), simulate.binary(0.4, 0.15))
    assert 0.01 <= simulate.comparison(session, "precision", chances, 2000, 200)["significant"] <= 0.085


def test_the_gate_is_quiet_on_healthy_nights_and_sees_a_rare_class_break(session):
    assert simulate.gate_failures(session, [0.9] * 5, 80, fresh=False, slices=[2000])["failed"] <= 0.03
    assert simulate.gate_failures(session, [0.9] * 4 + [0.45], 40, fresh=False, slices=[2000])["failed"] >= 0.92


def test_the_gate_is_quiet_on_slices_with_a_few_positives(session):
    world = simulate.RARE_POSITIVE
    assert simulate.gate_failures(session, world[2], 30, fresh=True, slices=[100] * 10, world=world)["failed"] <= 0.04


def test_a_history_is_quiet_when_healthy_and_finds_a_shift(session):
    healthy, shifted, *_ = (found for _, _, found in simulate.history(session, 0.1))
    assert healthy["any shift"] <= 0.085
    assert shifted["within one run"] >= 0.9
