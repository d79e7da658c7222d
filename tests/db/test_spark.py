"""The same queries on a real cluster: two executors on loopback."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import close, finish, need, noisy, refused, start, write

URL = "local-cluster[2,1,1024]"
LABELS = np.array(["50%", "${env:HOME}", "it's", 'a "b" \\n', ":x", "日本", " padded\u00a0", "1.0", "True"])

pytestmark = pytest.mark.xdist_group("spark")


def need_spark():
    need(importlib.util.find_spec("pyspark") and shutil.which("java"), "Spark needs the extra `spark`, and Java")


@pytest.fixture(scope="module")
def spark():
    need_spark()
    from evalstore.db.spark import connect

    # Ingest borrows a session that is running, so the tests start one cluster between them.
    with connect(URL):
        yield URL


def parts(name, frame):
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        frame.iloc[rows].to_parquet(write(f"{name}/part-{number}.parquet", ""), index=False)
    return name


def test_spark_counts_what_duckdb_does(spark, store):
    rng, size = np.random.default_rng(0), 3000
    truth = pd.DataFrame(
        {"id": np.arange(size), "truth": rng.choice(LABELS, size), "my `w`": rng.integers(0, 4, size) / 2}
    )
    truth["region"] = rng.choice(["${x}", "b", ""], size)
    run = pd.DataFrame({"id": truth.id, "Pred": noisy(truth.truth.to_numpy(), 0.8, 1)}).sample(
        frac=0.95, random_state=0
    )
    run.loc[run.id < 20, "Pred"] = None
    options = {"truth_file": parts("gold", truth), "weight": "my `w`", "slice": "region", "name": "prod"}
    local = store.ingest(parts("run[1]", run), at="2026-03-01", **options)
    remote = store.ingest("run[1]", at="2026-03-02", spark=spark, **options)
    ours, theirs = (store.metrics(found, by="region", intervals=True, resamples=200) for found in (local, remote))
    assert (theirs.classes, theirs.confusion, theirs.metrics) == (
        ours.classes,
        ours.confusion,
        close(dict(ours.metrics)),
    )
    assert [(part.value, part.examples) for part in theirs.slices] == [
        (part.value, part.examples) for part in ours.slices
    ]
    assert theirs.slices[0].metrics == close(dict(ours.slices[0].metrics))
    assert theirs.intervals.macro_f1 == close(ours.intervals.macro_f1)
    assert (remote.examples, remote.unanswered, remote.warnings) == (local.examples, local.unanswered, local.warnings)
    assert store.sql(f"SELECT count(*) AS n FROM label_cells WHERE run_id = {remote.id}")[0].n == 0

    compared = store.compare(local, remote)
    assert (compared.comparisons[0].paired, compared.comparisons[0].delta, len(compared.comparisons[0].slices)) == (
        False,
        0,
        3,
    )
    assert "Spark" in compared.notes[0]
    assert store.check(remote, baseline=local)
    assert len(store.history(output="history.html").series[0].points) == 2
    assert store.report(output="report.html").output
    with refused("Spark", "run[1]"):
        store.export(remote, "rows.csv")


def test_typed_labels_a_retry_and_a_batch(spark, store):
    parts("in/model", pd.DataFrame({"y_true": [True, False, True, True], "y_pred": [1.0, 0.0, np.nan, 0.0]}))
    config = write(
        "b.toml",
        f'[[job]]\nfiles = "in/{{name}}"\nspark = "{spark}"\nat = 2026-03-01\n[job.check]\nmin = {{ recall = 0.3 }}',
    )
    assert store.batch(config).passed
    result = store.metrics("model")
    assert (result.metrics.recall, result.metrics.precision, result.run.unanswered) == close((1 / 3, 1, 1))
    assert store.ingest("in/model", spark=spark, at="2026-03-01").retry


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"id": ["x", "y", "x"]}, {}, "repeats the id 'x'"),
        ({"truth": ["a", " ", "b"]}, {}, "empty truth"),
        ({"w": [1, -2, 1]}, {"weight": "w"}, "weight '-2"),
        ({}, {"keep": "truth"}, "--keep"),
    ],
)
def test_the_same_checks_run_on_the_cluster(spark, store, columns, options, words):
    frame = pd.DataFrame({"truth": list("aab"), "prediction": list("abb")} | columns)
    with refused(words):
        store.ingest(parts("run", frame), spark=spark, **options)
    assert not store.path.exists()


def test_a_missing_folder_is_named(spark, store):
    with refused("nowhere"):
        store.ingest("nowhere", spark=spark)


def test_what_to_install_is_named(spark, store, monkeypatch):
    code, _, err = finish(start("ingest", "run", "--spark", URL, env={"PATH": ""}))
    assert (code, "Java" in err) == (2, True)
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with refused("[spark]"):
        store.ingest("run", spark=URL)


def test_spark_connect(store):
    need_spark()
    parts("run", pd.DataFrame({"truth": ["50%", "${x}", "a"], "pred": ["50%", "${x}", None]}))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        code, _, error = finish(start("ingest", "run", "--spark", url := f"sc://127.0.0.1:{port}"))
    assert (code, "No Spark Connect server" in error) == (2, True)

    settings = [f"connect.grpc.binding.port={port}", "connect.grpc.binding.address=127.0.0.1", "ui.enabled=false"]
    home = Path(importlib.util.find_spec("pyspark").origin).parent
    command = [home / "bin/spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += ["--master", "local[1]", *(f"--conf=spark.{setting}" for setting in settings)]
    environment = os.environ | {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Connect server started" in line for line in server.stderr)
            server.stderr.close()
            assert finish(start("ingest", "run", "--spark", url))[0] == 0
        finally:
            server.kill()
    assert [(row.label, row.recall) for row in store.metrics("run").classes] == [("${x}", 1), ("50%", 1), ("a", 0)]
