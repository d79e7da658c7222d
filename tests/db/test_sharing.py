"""Readers share a store, and a writer has it alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalstore import Store
from evalstore.db import catalog
from evalstore.metrics.names import parse
from evalstore.scoring.spreads import spreads_of
from tests.helpers import finish, pairs, refused, start


def kept_spreads(store):
    return store.sql("SELECT count(*) AS n FROM spreads")[0].n


@pytest.mark.slow
def test_a_reader_answers_beside_another_and_leaves_the_cache_for_later(store):
    store.ingest(name="a", **pairs("aa ab bb bb"))
    impatient = Store(store.path, lock_timeout=0.1)
    with store._database.reading():
        band = impatient.history().series[0].points[0].low
        assert kept_spreads(impatient) == 0
        assert finish(start("runs", "--lock-timeout", 0.1))[0] == 0
        with refused("has held"):
            impatient.tag("a", {"k": "v"})
    assert store.history().series[0].points[0].low == band
    assert kept_spreads(store) == 1


def test_what_was_worked_out_before_a_write_is_not_kept(store, monkeypatch):
    run = store.ingest(name="a", **pairs("aa ab bb bb"))
    keep = type(store._database)._keep

    def after_a_write(*arguments):
        monkeypatch.undo()
        store.delete(run)
        keep(*arguments)

    with store._database.reading() as session:
        monkeypatch.setattr(type(store._database), "_keep", after_a_write)
        assert spreads_of(session, [catalog.find_run(session, run)], parse("macro_f1"), {run.id: 0.5})
    assert kept_spreads(store) == 0


@pytest.mark.slow
def test_readers_that_always_overlap_starve_no_writer(store):
    store.ingest(name="a", **pairs("aa ab"))
    done, reading = threading.Event(), threading.Semaphore(0)

    def read(pause):
        while not done.is_set():
            with store._database.reading():
                reading.release()
                done.wait(pause)

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read, pause) for pause in (0.7, 0.9, 1.1, 1.3)]
        try:
            assert all(reading.acquire(timeout=60) for _ in readers)
            assert finish(start("tag", "a", "k=v", "--lock-timeout", 30))[0] == 0
            assert Store(store.path, lock_timeout=30).tag("a", {"l": "w"}).tags == {"k": "v", "l": "w"}
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None] * 4
