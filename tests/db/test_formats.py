"""Stores of every format, and files that are no store."""

import gzip
import shutil
from importlib import resources

import duckdb
import numpy as np
import pytest
from alembic.config import Config
from alembic.script import ScriptDirectory

from evalstore import Store
from evalstore.db import dialect, formats, tables
from tests.db.frozen import FOLDER, answers, stored_answers
from tests.helpers import close, pairs, refused, write


def test_the_list_of_revisions_is_that_of_the_migrations():
    config = Config()
    config.set_main_option("script_location", formats.SCRIPT_LOCATION)
    assert [found.revision for found in ScriptDirectory.from_config(config).walk_revisions()] == formats.REVISIONS[::-1]


def test_the_migrations_build_the_tables_that_queries_expect(empty_store):
    with duckdb.connect(empty_store, read_only=True) as connection:
        for table in tables.metadata.tables.values():
            expected = [(c.name, str(duckdb.dtype(c.type.compile(dialect._DIALECT)))) for c in table.c]
            assert {row[:2] for row in connection.sql(f"DESCRIBE {table.name}").fetchall()} == set(expected)


@pytest.mark.slow
@pytest.mark.parametrize("revision", sorted(path.stem for path in FOLDER.glob("*.json")))
def test_a_frozen_store_of_each_format_opens_whole(revision):
    store = Store(write("old.duckdb", gzip.decompress((FOLDER / f"{revision}.duckdb.gz").read_bytes())))
    expected, found = stored_answers(revision), answers(store)
    assert {key: found[key] for key in expected} == close(expected)
    assert store.ingest(name="new", **pairs("aa")).id == max(run.id for run in store.runs())


def test_an_older_store_is_backed_up_and_then_migrated(store, tmp_path, monkeypatch):
    store.ingest(name="a", **pairs("aa ba"))
    scripts = shutil.copytree(str(resources.files("evalstore.migrations")), tmp_path / "scripts")
    script = f"from alembic import op\nrevision, down_revision = 'next', {formats.current()!r}\ndef upgrade():\n"
    script += "    op.execute('ALTER TABLE runs ADD COLUMN extra INTEGER DEFAULT 7')\n"
    backup = tmp_path / f"evalstore.duckdb.format-{formats.current()}.bak"
    with monkeypatch.context() as later:
        later.setattr(formats, "REVISIONS", [*formats.REVISIONS, "next"])
        later.setattr(formats, "SCRIPT_LOCATION", str(scripts))
        write(scripts / "versions/next.py", script + "    op.execute('SELECT missing')\n")
        with refused("missing"):
            store.runs()
        write(scripts / "versions/next.py", script)
        assert store.sql("SELECT extra, accuracy FROM runs JOIN run_metrics USING (run_id)") == [
            {"extra": 7, "accuracy": 0.5}
        ]
    assert Store(backup).metrics("a").metrics.accuracy == 0.5
    before = store.path.read_bytes()
    with refused("newer evalstore"):
        store.ingest(name="b", **pairs("aa"))
    assert store.path.read_bytes() == before


def foreign(path, _):
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE runs (mine INTEGER)")


def scrambled(path, whole):
    path.write_bytes(whole[:12288] + bytes(byte ^ 85 for byte in whole[12288:]))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (foreign, "another program's"),
        (lambda path, whole: path.write_text("truth,prediction\na,a\n"), "not an evalstore store"),
        (lambda path, whole: path.write_bytes(whole[:20000]), "damaged"),
        (scrambled, "damaged"),
    ],
)
def test_what_is_no_sound_store_is_refused_untouched(store, empty_store, make, words):
    make(store.path, empty_store.read_bytes())
    before = store.path.read_bytes()
    for call in (store.runs, store.compact, lambda: store.ingest(name="a", **pairs("aa"))):
        with refused(words):
            call()
    assert store.path.read_bytes() == before


@pytest.mark.slow
def test_a_store_that_is_cut_short_anywhere_is_refused_untouched(store):
    for seed in range(2):
        store.ingest(
            name="a",
            truth=np.ones(150_000),
            prediction=np.ones(150_000),
            weight=np.random.default_rng(seed).random(150_000),
        )
    store.compact()  # Now the last block is in use.
    whole = store.path.read_bytes()
    for size in (100, 5000, *range(12288, len(whole), 2**18), len(whole) - 1):
        store.path.write_bytes(whole[:size])
        for call in (store.runs, lambda: store.tag("a", {"k": "v"})):
            with refused("damaged"):
                call()
        assert store.path.read_bytes() == whole[:size]


def test_views_from_another_registry_are_rebuilt(store):
    store.ingest(name="a", **pairs("aa ba"))
    with duckdb.connect(store.path) as connection:
        connection.execute("CREATE OR REPLACE VIEW run_metrics AS SELECT 0 AS accuracy")
        connection.execute("UPDATE evalstore_info SET value = 'other' WHERE key = 'views'")
    assert store.sql("SELECT accuracy FROM run_metrics") == [{"accuracy": 0.5}]
    store.tag("a", {"k": "v"})
    with duckdb.connect(store.path, read_only=True) as connection:
        assert connection.sql("SELECT accuracy FROM run_metrics").fetchall() == [(0.5,)]
