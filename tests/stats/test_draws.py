import numpy as np
import pytest

from evalstore.stats.draws import half_of, redraw

KINDS = np.array([1, 2, 7, 16, 17, 400])
UNITS = np.tile(KINDS, 100)


def by_kind(drawn):
    kinds = drawn.reshape(-1, len(KINDS))
    return kinds.mean(axis=0), kinds.var(axis=0)


@pytest.mark.parametrize("extra", [0, 0.5], ids=["whole units", "effective sizes"])
def test_a_cell_is_drawn_as_often_as_it_has_units(extra):
    units = UNITS + extra
    mean, variance = by_kind(redraw(np.random.default_rng(0), units, round(units.sum()), 500))
    assert (mean, variance) == (pytest.approx(KINDS + extra, rel=0.02), pytest.approx(KINDS + extra, rel=0.03))


@pytest.mark.parametrize("cells", [6, 60], ids=["few cells", "many cells"])
def test_a_small_test_set_is_drawn_at_exactly_its_size(cells):
    units = np.resize([1.0, 2.0, 7.0], cells)
    size, drawn = round(units.sum()), redraw(np.random.default_rng(0), units, round(units.sum()), 20_000)
    assert (drawn.sum(axis=1) == size).all()
    assert drawn.mean(axis=0) == pytest.approx(units, rel=0.03)
    assert drawn.var(axis=0) == pytest.approx(units * (1 - units / size), rel=0.06)


@pytest.mark.parametrize("units", [UNITS, np.tile(UNITS, (500, 1))], ids=["one row", "a row each"])
def test_half_of_a_cell_is_binomial(units):
    drawn = half_of(np.random.default_rng(0), units, 500)
    assert by_kind(drawn) == (pytest.approx(KINDS / 2, rel=0.02), pytest.approx(KINDS / 4, rel=0.03))
    assert (drawn <= UNITS).all()
