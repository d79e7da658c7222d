import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

from evalstore import EvalstoreError
from tests.helpers import cli, need, refused, write

ROWS = [("test", "007", "007", 0.9), ("test", "7", "007", 0.6), ("test", "7", "7", 0.1), ("train", "7", "7", 0.9)]
FRAME = pd.DataFrame(ROWS, columns=["split", "code", "guess", "p"])
CHOICE = "select code as truth, guess as prediction from {} where split like 'te%' and {} > 0.5;"
TABLE = f"create table preds (split text, code text, guess text, p float); insert into preds values {str(ROWS)[1:-1]}"
PASSWORD = "s3cr@t/pw"


def database(name):
    with closing(duckdb.connect(name) if "duck" in name else sqlite3.connect(name, isolation_level=None)) as connection:
        for statement in TABLE.split(";"):
            connection.execute(statement)
    return name


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "frame"])
def test_a_query_on_a_file_keeps_text_as_text(scored, kind):
    (
        FRAME.to_csv("r.csv", index=False),
        FRAME.to_parquet("r.parquet"),
        FRAME.to_json("r.jsonl", orient="records", lines=True),
    )
    query = CHOICE.format("source", "p::double" if kind == "csv" else "p")
    result = scored(FRAME if kind == "frame" else f"r.{kind}", query=query)
    assert (result.run.examples, result.metrics.accuracy) == (2, 0.5)


def test_a_query_reaches_into_json_and_leaves_the_truth_file_alone(scored):
    source = write("r.jsonl", "\n".join(json.dumps({"n": n, "out": {"label": "a"}}) for n in (1, 2, 3)))
    gold = write("gold.csv", "id,label\n1,a\n2,b\n")
    result = scored(source, query="select n as id, out.label as prediction from source where n < 3", truth_file=gold)
    assert result.metrics.accuracy == 0.5


@pytest.mark.parametrize("source", ["duck.db", "lite.db", "sqlite:///lite.db", "duckdb:///duck.db"])
def test_a_query_on_a_database_file(scored, store, source):
    file = Path(database(source.rpartition("/")[2]))
    before = file.read_bytes()
    assert scored(source, query=CHOICE.format("preds", "p")).metrics.accuracy == 0.5
    with refused("--query", "'preds'"):
        store.ingest(source, name="r")
    with refused("absent", "'preds'"):
        store.ingest(source, name="r", query="select * from absent")
    for query in ("delete from preds", "select 1; drop table preds", "with x as (select 1) delete from preds"):
        with refused("read"):
            store.ingest(source, name="r", query=query)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("copy source to 'out.csv'", ["only reads"]),
        ("select * from enable_logging(storage='file', storage_path='out')", ["only reads"]),
        ("select code truth, guess prediction from 'r.csv'", ["would guess"]),
        ("select code truth, guess prediction from source where p > 0.5", ["score::double"]),
        ("select code truth, guess prediction from source where false", ["no examples"]),
        ("select cod from source", ["'split', 'code'"]),
        ("selec 1", ["syntax error"]),
    ],
)
def test_a_query_that_writes_guesses_or_fails_is_refused(store, query, words):
    FRAME.to_csv("r.csv", index=False)
    with refused(*words):
        store.ingest("r.csv", query=query)
    assert [path.name for path in Path().iterdir()] == ["r.csv"]


def test_a_database_that_has_not_changed_is_a_retry_and_one_that_has_is_not(store):
    query = "select code as truth, guess as prediction from preds"
    assert [store.ingest(database("lite.db") if n == 0 else "lite.db", query=query).retry for n in (0, 1)] == [
        False,
        True,
    ]
    with closing(sqlite3.connect("lite.db", isolation_level=None)) as connection:
        connection.execute("update preds set guess = code")
    assert not store.ingest("lite.db", query=query).retry


def test_a_missing_database_is_not_created_and_an_open_one_is_named(store):
    with refused("no DuckDB or SQLite database"):
        store.ingest("sqlite:///none.db", name="r", query="select 1")
    assert not Path("none.db").exists()
    with duckdb.connect(database("duck.db")), refused("Another DuckDB connection"):
        store.ingest("duck.db", query="select 1")


@pytest.mark.parametrize(
    "url",
    [
        "nosuch://ann:hunter2@host/db",
        "nosuch://host/db?user=ann&password=hunter2",
        "nosuch://ann:x@hunter2@host/db",
        "nosuch://ann:hunter2?x@host/db",
        "nosuch://ann:hunter2/x?y@host/db",
        "nosuch://ann:hunter2@host:port/db",
        "nosuch://ann:hunter2",
    ],
)
def test_no_error_shows_a_password(store, url):
    for options in ({}, {"name": "r"}, {"name": "r", "query": "select 1"}):
        with pytest.raises(EvalstoreError) as caught:
            store.ingest(url, **options)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.fixture(scope="module")
def postgres():
    """The URL of a server of our own, with the table `preds`."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin")) or [Path(shutil.which("initdb") or "none").parent]
    need((programs[-1] / "initdb").exists(), "PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
        write(f"{folder}/password", PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs[-1] / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("initdb", "-U", "ann", "-A", "scram-sha-256", "--pwfile", f"{folder}/password", "--no-sync")
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
        try:
            url = sa.URL.create("postgresql+psycopg", "ann", PASSWORD, "127.0.0.1", port, "postgres")
            with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
                connection.exec_driver_sql(f"{TABLE}; create sequence counter")
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.slow
def test_a_query_on_postgresql_stores_no_password(store, postgres):
    url = postgres.render_as_string(hide_password=False)
    query = """select code::text as truth, jsonb_build_object('label', guess) as out, split,
        timestamptz '2026-03-01 01:00+01' as day from preds where split like 't%' -- every split; both"""
    done = cli("ingest", url, "--query", query, "--prediction", "out.label", "--name-from", "split", "--at-from", "day")
    assert done.exit_code == 0, done.output
    assert [(run.name, run.examples, run.evaluated_at.hour) for run in store.runs()] == [
        ("test", 3, 0),
        ("train", 1, 0),
    ]
    assert store.runs()[0].source == f"postgresql+psycopg://ann@127.0.0.1:{postgres.port}/postgres"
    assert "s3cr" not in done.output + store.path.read_text(errors="replace")


@pytest.mark.slow
def test_postgresql_is_only_read(store, postgres):
    for query in (
        "select nextval('counter') as truth, 1 as prediction",
        "with gone as (delete from preds returning *) select code as truth, guess as prediction from gone",
        "select * into other from preds",
    ):
        with refused("--query"):
            store.ingest(postgres, name="r", query=query)
    assert store.ingest(postgres, name="r", query="select code as truth, guess as prediction from preds").examples == 4
    with pytest.raises(EvalstoreError, match="authentication failed") as caught:
        store.ingest(postgres.set(password="hunter" + "2"), name="r", query="select 1")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
