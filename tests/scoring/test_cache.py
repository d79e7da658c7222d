"""Dear summaries are made when they are first asked for, and kept where that is safe."""

import os

import duckdb
import numpy as np
import pytest

from evalstore.db import catalog
from evalstore.db.database import Database
from evalstore.db.session import open_session
from evalstore.metrics import names
from evalstore.scoring import spreads
from tests.helpers import close, pairs

SCORED = {"truth": [1, 0, 1, 0, 1, 0], "score": [0.9, 0.2, 0.4, 0.6, 0.7, 0.1], "slice": {"half": list("aaabbb")}}


def kept(store, table="spreads"):
    return sorted((row.run_id, row.metric) for row in store.sql(f"select run_id, metric from {table}"))


def change(store, statement):
    with duckdb.connect(store.path) as connection:
        connection.execute(statement)


def band(store, **options):
    (point,) = store.history(**options).series[0].points
    return point.low, point.high


@pytest.fixture
def run(store):
    return store.ingest(**pairs("aa aa ab bb bb ba cc cc ca cb"), name="run")


def test_a_spread_is_made_once_and_not_at_ingest(store, run, monkeypatch):
    assert kept(store) == []
    first = band(store)
    assert first[0] < first[1]
    assert kept(store) == [(run.id, "macro_f1")]
    monkeypatch.setattr(spreads, "_resampled", None)
    assert band(store) == first


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX permissions")
def test_a_read_only_store_gives_the_same_band_and_keeps_nothing(store, run, monkeypatch):
    before = store.path.read_bytes()
    with monkeypatch.context() as patched:
        store.path.chmod(0o444)
        if os.geteuid() == 0:  # Permissions don't bind root.
            patched.setattr(Database, "is_writable", lambda self: False)
        first = band(store)
    assert store.path.read_bytes() == before
    store.path.chmod(0o644)
    assert band(store) == first


def test_a_session_that_keeps_nothing_uses_no_kept_spread_either(store, run):
    band(store)
    change(store, "update spreads set deviation = 99")
    with store._database.reading() as session:
        session.shadow()
        runs = [catalog.find_run(session, run)]
        assert spreads.spreads_of(session, runs, names.parse("macro_f1"), {run.id: 0.5})[run.id].deviation < 1
        spreads.spreads_of(session, runs, names.parse("kappa"), {run.id: 0.5})
    assert kept(store) == [(run.id, "macro_f1")]


def test_what_a_failed_or_finished_reading_worked_out_is_never_stored_later(store, run):
    with store._database.reading() as session:
        runs = [catalog.find_run(session, run)]

    with open_session() as session:
        with pytest.raises(KeyError), store._database.reading(session):
            spreads.spreads_of(session, runs, names.parse("macro_f1"), {run.id: 0.5})
            raise KeyError
        store.delete(run)
        with store._database.reading(session):
            pass
    assert kept(store) == []


@pytest.mark.slow
def test_values_that_an_old_run_lacks_are_worked_out_and_kept_once(store):
    run = store.ingest(**SCORED, name="run")
    expected, rows = store.metrics(run, by=["half"]), kept(store, "stored_values")
    change(store, "delete from stored_values where metric in ('brier', 'roc_auc')")
    found = store.metrics(run, by=["half"])
    assert dict(found.metrics) == close(dict(expected.metrics))
    assert [part.metrics.roc_auc for part in found.slices] == [1, 1]
    assert kept(store, "stored_values") == rows
    assert store.sql("select roc_auc from run_metrics")[0].roc_auc == close(8 / 9)


@pytest.mark.slow
def test_a_corrected_truth_drops_what_was_kept(store):
    ids, scores = list(range(6)), [[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]] * 2
    store.truth("set", {"id": ids, "truth": [0, 1, 2, 0, 1, 2]})
    run = store.ingest(id=ids, score=scores, measure={"cost": ids}, test_set="set", name="run")
    before = band(store)
    assert store.metrics(run, k=2).metrics.accuracy_at_2 == 1
    store.truth("set", {"id": [0, 1], "truth": [2, 0]})
    assert kept(store) == []
    found = store.metrics(run, k=2)
    assert (found.metrics.accuracy_at_2, found.measures.cost.total) == close((4 / 6, 15))
    assert band(store) != before


def test_an_area_has_one_interval_by_either_name(store):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 5000)
    run = store.ingest(truth=truth, score=1 / (1 + np.exp(0.6 - 1.2 * truth - rng.normal(size=5000))), name="m")
    found = store.metrics(run, intervals=True, resamples=200).intervals
    assert found["average_precision[1]"] == pytest.approx(found["average_precision"], abs=1e-9)
