"""Kills aimed at the commit, the checkpoint and the middle of an upgrade."""

import os
import signal
import subprocess
import sys

import duckdb
import pytest

from evalstore import Store
from tests.db import released
from tests.helpers import pairs

pytestmark = pytest.mark.slow
# DuckDB writes this many rows straight into the file, and it was such rows that a replay brought back.
ROWS = 250_000
# Runs the command line, and kills it at the first statement that holds the given words.
VICTIM = """
import os, signal, sys
from evalstore.cli import main
from evalstore.db.dialect import _Adapter
from evalstore.db.session import Session

words, how = sys.argv.pop(1), sys.argv.pop(1)

def aimed(execute):
    def run(self, statement):
        if isinstance(statement, str) and words in statement:
            try:
                if how != "before":
                    if how != "after":  # DuckDB's own switch stops a checkpoint part of the way through.
                        execute(self, f"SET debug_checkpoint_abort = '{how}'")
                    execute(self, statement)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)
        return execute(self, statement)
    return run

Session.run = aimed(Session.run)
_Adapter.execute = aimed(lambda self, statement: self._connection.execute(statement))
main()
"""


def kill(words, how, *command):
    environment = os.environ | {"TMPDIR": os.getcwd()}  # noqa: PTH109
    done = subprocess.run([sys.executable, "-c", VICTIM, words, how, *command], env=environment, capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def contents(path):
    """A sum over the rows of every table, as any DuckDB client finds them."""
    with duckdb.connect(path, read_only=True) as connection:
        names = [name for (name,) in connection.sql("SELECT table_name FROM duckdb_tables()").fetchall()]
        return {name: connection.sql(f"SELECT count(*), sum(hash(t)) FROM {name} AS t").fetchall()[0] for name in names}


def large(name, rows):
    duckdb.sql(f"SELECT i % 5 AS truth, i % 10 AS prediction FROM range({rows}) AS t(i)").write_parquet(name)
    return name


@pytest.mark.parametrize(
    ("words", "how", "is_stored"),
    [
        ("COMMIT", "after", False),
        ("CHECKPOINT", "before_header", False),
        ("CHECKPOINT", "after_free_list_write", False),
        ("CHECKPOINT", "after", True),
    ],
)
def test_a_killed_ingest_is_whole_or_absent_and_leaves_nothing_to_replay(store, tmp_path, words, how, is_stored):
    store.ingest(name="earlier", **pairs("aa ba"))
    before = contents(store.path)
    kill(words, how, "ingest", large("dead.parquet", ROWS))
    assert sum(log.stat().st_size for log in tmp_path.glob("*.wal*")) < 100  # at most a mark that a checkpoint began
    assert (contents(store.path) != before) == is_stored
    store.ingest(large("next.parquet", 1000))
    rows = store.sql("SELECT count(*) AS n FROM plain_examples GROUP BY run_id ORDER BY run_id")
    assert [row.n for row in rows] == [run.examples for run in store.runs()] == [2, *[ROWS] * is_stored, 1000]


def test_a_killed_delete_changes_nothing(store):
    store.ingest(large("run.parquet", ROWS))
    before = contents(store.path)
    kill("CHECKPOINT", "before_header", "delete", "run", "--yes")
    assert contents(store.path) == before


def test_a_killed_update_of_a_test_set_changes_nothing(store):
    store.truth("t", id=[1, 2], truth=[0, 1])
    store.ingest(name="x", test_set="t", id=[1, 2], prediction=[0, 0])
    before = contents(store.path)
    duckdb.sql(f"SELECT i AS id, i % 2 AS truth FROM range({ROWS}) AS t(i)").write_parquet("gold.parquet")
    kill("CHECKPOINT", "before_header", "truth", "t", "gold.parquet")
    assert contents(store.path) == before
    assert store.truth("t", id=[2], truth=[0]).version == 2


def test_a_killed_upgrade_leaves_the_old_store_and_the_next_one_finishes():
    store = Store(released.thaw("evalstore.duckdb"))
    before = contents(store.path)
    for words, how in (("CHECKPOINT copy", "before"), ("ALTER TABLE", "after"), ("CHECKPOINT store", "before_header")):
        kill(words, how, "runs")
        assert contents(store.path) == before
    assert [f"@{run.id}" for run in store.runs()] == list(released.expected()["runs"])
    assert contents(f"{store.path}.format-0001.bak") == before


def test_a_commit_that_another_client_left_in_its_log_is_kept(store):
    store.ingest(name="a", **pairs("aa"))
    script = "import duckdb, os; c = duckdb.connect('evalstore.duckdb')\n"
    script += "c.execute('CREATE TABLE mine AS SELECT 7 AS x'); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert store.path.with_suffix(".duckdb.wal").exists()
    store.ingest(name="b", **pairs("aa"))
    assert store.sql("FROM mine") == [{"x": 7}]
    assert not store.path.with_suffix(".duckdb.wal").exists()
