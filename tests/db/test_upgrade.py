"""Stores that release 0.1.0 wrote: sound ones, read-only ones, and ones that hold the rows of a killed ingest."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from evalstore import Store
from tests.db import released
from tests.helpers import differences, finish, pairs, refused, start


@pytest.fixture
def old():
    return Store(released.thaw("evalstore.duckdb"))


@pytest.mark.slow
def test_it_opens_with_the_same_ids_tags_metrics_rows_checks_and_batch_memory(old):
    expected, found = released.expected(), released.answers(old)
    for check in (*expected["checks"], *found["checks"]):
        check["rules"] = json.loads(check["rules"])
    assert differences(expected, found) == []
    assert {rule["kind"] for check in found["checks"] for rule in check["rules"]} >= {"baseline", "limit"}
    assert old.ingest(name="new", **pairs("aa")).id == 15  # @8, @12 and @14 were deleted.


def test_its_batch_goes_on_where_it_left_off(old):
    result = old.batch(released.nightly_files())
    assert [file.action for file in result.files] == ["unchanged"] * 3
    assert not result.passed
    (series,) = old.history(experiment="prod").series
    assert [(point.run.id, point.passed) for point in series.points] == [(11, True), (13, False)]


def test_its_runs_pair_with_new_ones_and_its_spark_run_compares(old):
    old.ingest(name="new", id=list("vwxyz"), truth=list("aabbc"), prediction=list("aabbc"))
    (compared,) = old.compare("@1", "new").comparisons
    assert (compared.paired, compared.fixed, compared.broken) == (True, 2, 0)
    assert old.compare("spark", "new", metric="accuracy").comparisons[0].delta == pytest.approx(2 / 3)


@pytest.mark.slow
def test_a_read_only_one_is_read_and_left_as_it_is(tmp_path):
    (folder := tmp_path / "archive").mkdir()
    path = released.thaw(folder / "old.duckdb")
    before = path.read_bytes()
    path.chmod(0o444)
    folder.chmod(0o555)
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    query = "SELECT accuracy FROM run_metrics WHERE run_id = 1"
    assert finish(start("sql", query, "--format", "csv", "--store", path, prefix=prefix)) == (0, "accuracy\n0.6\n", "")
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], before)


def test_a_log_that_was_cut_short_gives_its_commits_and_no_more(old):
    script = """
import duckdb, os
connection = duckdb.connect("evalstore.duckdb")
connection.execute("SET debug_skip_checkpoint_on_commit = true; UPDATE runs SET name = 'renamed' WHERE run_id = 1")
connection.execute("INSERT INTO plain_examples SELECT 15, i, i, 1 FROM range(400000) AS t(i)")
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    log = Path("evalstore.duckdb.wal")
    log.write_bytes(log.read_bytes()[:-1])
    assert len(rows_of(old, old.ingest(name="new", **pairs("aa")))) == 1
    assert not log.exists()
    with duckdb.connect("evalstore.duckdb.format-0001.bak", read_only=True) as backup:
        assert backup.sql("SELECT count(*) FROM plain_examples WHERE run_id = 15").fetchall() == [(0,)]
    assert old.metrics("renamed").run.id == 1


def rows_of(store, run):
    store.export(run, "rows.csv")
    with Path("rows.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def add_dead_rows(path, table, run_id, source_id, *, first=True):
    """Give a run copies of another's rows, stored before its own as a killed ingest's are."""
    with duckdb.connect(path) as connection:
        connection.execute(f"""
            CREATE TEMP TABLE dead AS SELECT * REPLACE ({run_id} AS run_id) FROM {table} WHERE run_id = {source_id};
            CREATE TEMP TABLE own AS FROM {table} WHERE run_id = {run_id};
            DELETE FROM {table} WHERE run_id = {run_id};
            INSERT INTO {table} FROM {"dead" if first else "own"};
            INSERT INTO {table} FROM {"own" if first else "dead"};
        """)


def test_dead_rows_are_taken_out_wherever_they_are(old, caplog):
    for table, run_id, source_id in [
        ("plain_examples", 1, 13),
        ("label_examples", 2, 3),
        ("item_examples", 5, 4),
        ("plain_examples", 10, 13),  # a run that was counted on Spark
        ("plain_examples", 15, 13),  # the id that the next run will get
    ]:
        add_dead_rows(old.path, table, run_id, source_id)
    for run in ("@1", "@2", "@5"):
        assert differences(released.expected()["runs"][run]["rows"], rows_of(old, run)) == []
    assert [record.args[1] for record in caplog.records if getattr(record, "code", "") == "repaired_run"] == [1, 2, 5]
    assert len(rows_of(old, old.ingest(name="new", **pairs("aa")))) == 1
    assert old.sql("FROM plain_examples WHERE run_id = 10") == []


@pytest.mark.slow
@pytest.mark.parametrize(("table", "first"), [("plain_examples", False), ("confusion", True)])
def test_a_run_whose_rows_cannot_be_told_apart_is_named_and_refused(old, caplog, table, first):
    add_dead_rows(old.path, table, 13, 11, first=first)
    for call in (old.metrics, lambda run: old.export(run, "rows.csv"), lambda run: old.compare("@11", run)):
        with refused("nightly @13", "killed", "delete @13"):
            call("nightly")
    caplog.clear()
    assert [run.id for run in old.runs(experiment="prod")] == [11]
    assert "nightly @13" in caplog.text
    assert [file.action for file in old.batch(released.nightly_files()).files][-1] == "ingested"
    assert [run.id for run in old.delete("@13")] == [13]
    assert old.metrics("nightly").metrics.accuracy == 0.2


def test_a_released_store_s_signed_classes_take_today_s_keys():
    path = released.thaw("old.duckdb")
    with duckdb.connect(path) as connection:
        query = (
            "SELECT run_id FROM runs JOIN classes USING (run_id) WHERE task = 'single-label' AND code = 1 ORDER BY 1"
        )
        (signed,), (both,), *_ = connection.sql(query).fetchall()
        connection.execute(
            f"UPDATE classes SET label = '+1', key = '+1' WHERE code = 1 AND run_id IN ({signed}, {both})"
        )
        connection.execute(f"UPDATE classes SET label = '-1', key = '-1' WHERE code = 0 AND run_id = {signed}")
        connection.execute(f"UPDATE classes SET label = '1', key = '1' WHERE code = 0 AND run_id = {both}")
    store = Store(path)
    assert [run.id for run in store.runs() if any(it.code == "signed_labels" for it in run.warnings)] == [both]
    assert store.sql(f"SELECT key FROM classes WHERE run_id = {signed} AND label = '+1'")[0].key == "1"
