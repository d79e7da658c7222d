"""DeLong's variance, against its definition over all pairs of a positive and a negative."""

import numpy as np
import pytest

from evalstore.stats import delong
from tests.helpers import close


@pytest.mark.parametrize("in_memory", [True, False])
def test_with_ties_counts_and_rows_in_another_order(store, monkeypatch, in_memory):
    rng = np.random.default_rng(0)
    truth, copies = rng.integers(2, size=80), rng.integers(1, 4, 80)
    scores = rng.beta(2 + truth, 2, (2, 80)).round(1)
    for name, score, order in zip("ab", scores, (np.arange(80), rng.permutation(80)), strict=True):
        store.ingest(id=order, truth=truth[order], score=score[order], count=copies[order], name=name)
    monkeypatch.setattr(delong, "_MOST_IN_MEMORY", 80 if in_memory else 0)
    (found,) = store.compare("a", "b", metric="roc_auc").comparisons

    hit, scores = np.repeat(truth, copies) == 1, np.repeat(scores, copies, axis=1)
    before, after = (np.sign(score[hit, None] - score[~hit]) / 2 for score in scores)
    gaps = [(after - before).mean(axis=axis) for axis in (0, 1)]
    assert found.test == "DeLong"
    assert found.standard_error**2 == close(sum(gap.var(ddof=1) / len(gap) for gap in gaps))
