"""Naming, tagging, deleting, copying and querying runs."""

import subprocess

import duckdb
import numpy as np
import pytest

from evalstore import Store
from evalstore.db import formats
from evalstore.db.session import QueryError
from tests.helpers import cli, pairs, refused, write


@pytest.mark.slow
def test_runs_are_found_by_series_day_and_id(store):
    times = ["2026-03-02", "2026-03-01T23:30-02:00", "2026-03-01"]
    ids = [store.ingest(name="prod", at=at, **pairs("aa " * (n + 1))).id for n, at in enumerate(times)]
    found = {name: store.metrics(name).run.id for name in ("prod", "prod~1", "prod~2", "prod@2026-03-02", "@3")}
    assert found == {"prod": ids[1], "prod~1": ids[0], "prod~2": ids[2], "prod@2026-03-02": ids[1], "@3": 3}
    for name, words in {"prod~3": "only 3 runs", "prod@2026-04-01": "no run on", "prd": "'prod'", "3": "@3"}.items():
        with refused(words):
            store.metrics(name)
    store.ingest(name="prod", experiment="other", **pairs("aa"))
    with refused("--experiment"):
        store.metrics("prod")
    assert store.metrics("prod", experiment="other").run.id == 4


def test_runs_are_filtered_sorted_and_grouped(store):
    for name, text, at in (("a1", "aa bb", "2026-01-01"), ("a2", "aa ba", "2026-02-01"), ("b1", "ab ba", "2026-03-01")):
        store.ingest(name=name, at=at, tag={"model": name[0]}, **pairs(text))
    assert [run.name for run in store.runs(tag="model=a", since="2026-01-15")] == ["a2"]
    assert [run.name for run in store.runs(sort="fnr[b]")] == ["a1", "a2", "b1"]
    assert store.runs(experiment="none") == []
    first, second = store.runs(group_by="model", sort="accuracy")
    assert (first.value, first.runs, first.metrics.accuracy, second.spread.accuracy) == ("a", 2, 0.75, None)
    assert first.spread.accuracy == pytest.approx(np.std([1, 0.5], ddof=1))
    assert store.tag("b1", {"stage": "prod"}, remove="model").tags == {"stage": "prod"}
    assert store.runs(tag={"stage": "prod"}).to_pandas()["tags.stage"].tolist() == ["prod"]


def test_the_git_commit_is_recorded(store):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert store.ingest(name="a", **pairs("aa")).git_commit == head


def test_deleting_asks_never_reuses_an_id_and_compact_gives_back_the_space(store):
    store.ingest(name="kept", **pairs("aa ba"))
    size = 300_000
    store.ingest(
        name="big", truth=np.ones(size), prediction=np.ones(size), weight=np.random.default_rng(0).random(size)
    )
    assert cli("delete", "big", input="n\n").exit_code == 2
    assert cli("delete", "big", "missing", "--yes").exit_code == 2
    before = store.backup("copy.duckdb").bytes
    assert cli("delete", "big", input="y\n").exit_code == 0
    assert store.compact().bytes < before - 1_500_000
    assert store.ingest(name="next", **pairs("aa")).id == 3
    assert [(run.name, run.metrics.accuracy) for run in store.runs()] == [("kept", 0.5), ("next", 1)]
    assert [run.examples for run in Store("copy.duckdb").runs()] == [2, size]


def test_a_backup_replaces_only_an_earlier_backup(store):
    other = Store("other.duckdb")
    for name in "ab":
        for found in (store, other):
            found.ingest(name=name, **pairs("aa"))
        store.backup("copy.duckdb")
    store.ingest(name="c", **pairs("aa"))
    for source, target in ((store, other), (Store("copy.duckdb"), store)):
        with refused("overwritten"):
            source.backup(target.path)
    assert [len(found.runs()) for found in (Store("copy.duckdb"), other, store)] == [2, 2, 3]


def test_a_query_keeps_every_column(store):
    store.ingest(name="r", **pairs("aa"))
    assert list(store.sql("SELECT 1 AS a, 2 AS a_2, 3 AS a")[0].values()) == [1, 2, 3]
    assert cli("sql", "SELECT name FROM run_metrics WHERE false", "--format", "csv").stdout == "name\n"


@pytest.mark.slow
def test_output_never_replaces_the_store_or_an_input(store, tmp_path):
    store.ingest(write("p.csv", "prediction\na\n"), truth_file=write("gold.csv", "truth\na\n"))
    (tmp_path / "link.html").symlink_to(store.path)
    for path in ("p.csv", "gold.csv", "evalstore.duckdb", "link.html", "evalstore.duckdb.wal"):
        for command in (["report"], ["history"], ["export", "p"], ["backup"]):
            result = cli(*command, "-o", path)
            assert (result.exit_code, "overwritten" in result.stderr) == (2, True)
    assert store.ingest("p.csv", truth_file="gold.csv").retry


@pytest.mark.parametrize(
    "query",
    [
        *("DELETE FROM runs", "COPY runs TO 'x.csv'", "SELECT 1; DROP TABLE runs", "ATTACH 'x.db'", ""),
        "select * from enable_logging(storage='file', storage_path='logs')",
        """SELECT 'é日' FROM\xa0system.main."Enable_Logging" /* ' */ (storage='file', storage_path='logs')""",
        "FROM enable_profiling(format='json', save_location='p.json')",
        "FROM query('FROM enable_' || 'logging(storage=''file'', storage_path=''logs'')')",
        "FROM query('FROM query($$FROM enable_logging(storage=''file'', storage_path=''logs'')$$)')",
        "FROM query(concat('FROM enable_', 'logging(storage=''file'', storage_path=''logs'')'))",
        "PIVOT enable_logging(storage='file', storage_path='logs') ON Success",
        "COPY (PIVOT runs ON name) TO 'x.csv'",
        "CREATE TEMP TABLE t AS SELECT 1; PIVOT runs ON name",
        "WITH p AS (PIVOT runs ON name) INSERT INTO runs SELECT * FROM p",
    ],
)
def test_sql_only_reads(empty_store, tmp_path, query):
    with refused("read-only"):
        Store(empty_store).sql(query)
    assert not list(tmp_path.iterdir())


def test_sql_pivots_reads_files_and_reaches_tags(store):
    store.ingest(name="r", tag={"checkpoint": "query(1)", "a.b/c": "é"}, **pairs("aa ba"))
    store.ingest(name="untagged", **pairs("aa"))
    pivot = "PIVOT (SELECT label, recall FROM class_metrics WHERE run_id = 1) ON label USING max(recall);"
    assert store.sql(pivot) == [{"a": 1, "b": 0}]
    assert store.sql(f"FROM '{write('x.csv', 'checkpoint' + chr(10) + '7')}' SELECT checkpoint") == [{"checkpoint": 7}]
    assert store.sql("SELECT name FROM run_metrics WHERE tags['checkpoint'] = 'query(1)'") == [{"name": "r"}]
    inner = "'SELECT name FROM run_metrics ' || /* ) */ 'WHERE name IN (''r'', ''é'')'"
    assert store.sql(f"SELECT * FROM query({inner})") == [{"name": "r"}]
    with duckdb.connect(store.path, read_only=True) as connection:
        assert connection.sql("FROM run_tags").fetchall() == [(1, "a.b/c", "é"), (1, "checkpoint", "query(1)")]


def test_only_a_write_creates_a_store(store, tmp_path):
    assert store.runs() == []
    for call in (store.report, store.history, store.compact, lambda: store.sql("SELECT 1"), lambda: store.delete("a")):
        with refused("no store"):
            call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "work",
    [
        lambda store: store.truth("gold", id=[1], truth=["b"]),
        lambda store: store.check("r", min="accuracy=0"),
        lambda store: store.accept("r", note="Fine."),
        lambda store: store.tag("r", "stage=prod"),
        lambda store: store.delete("r"),
        lambda store: store.truth("gold", delete=True),
        lambda store: (store.ingest(name="s", **pairs("aa")), Store("old.duckdb").ingest(name="t", **pairs("aa"))),
    ],
    ids=["a correction", "a check", "an acceptance", "a tag", "a deletion", "a test set deleted", "other runs"],
)
def test_an_old_copy_never_overwrites_work_that_it_lacks(store, work):
    store.truth("gold", id=[1], truth=["a"])
    store.ingest(name="r", **pairs("aa"))
    for name in ("old.duckdb", "weekly.duckdb"):
        store.backup(name)
    work(store)
    with refused("work that old.duckdb lacks"):
        Store("old.duckdb").backup(store.path)
    store.backup("weekly.duckdb")


def test_a_store_that_windows_holds_open_is_busy_in_any_language(store):
    store.ingest(name="r", **pairs("aa"))
    german = "Der Prozess kann nicht auf die Datei zugreifen, da sie von einem anderen Prozess verwendet wird."
    error = formats.explain(store.path, QueryError(f'IO Error: Cannot open file "{store.path}": {german}'))
    assert "Another program holds" in str(error)


def test_a_copy_is_as_private_as_its_store(store, tmp_path):
    store.ingest(**pairs("aa"), name="m")
    store.path.chmod(0o600)
    store.backup(tmp_path / "copy.duckdb")
    assert (tmp_path / "copy.duckdb").stat().st_mode & 0o777 == 0o600
