"""The same queries on a real cluster: two executors on loopback."""

import importlib.util
import os
import shutil
import socket
import sys
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalstore import Store
from evalstore.spark.sessions import spark_session
from tests.helpers import close, differences, finish, need, noisy, refused, start, write

URL = "local-cluster[2,1,1024]"
LABELS = np.array(["50%", "${env:HOME}", "it's", 'a "b" \\n', ":x", "日本", " padded\u00a0", "1.0", "True"])

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]


def need_spark():
    need(importlib.util.find_spec("pyspark") and shutil.which("java"), "Spark needs the extra `spark`, and Java")


@pytest.fixture(scope="module")
def session():
    """A user's own session, which every test borrows. It serves Spark Connect too."""
    need_spark()
    from pyspark.sql import SparkSession

    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
    settings = dict.fromkeys(["driver.bindAddress", "driver.host", "connect.grpc.binding.address"], "127.0.0.1")
    settings |= {"plugins": "org.apache.spark.sql.connect.SparkConnectPlugin", "connect.grpc.binding.port": port}
    settings |= {"ui.enabled": "false", "sql.shuffle.partitions": 2, "sql.session.timeZone": "Asia/Tokyo"}
    settings |= {"sql.codegen.wholeStage": "false", "sql.adaptive.enabled": "false"}  # Neither pays on so few rows.
    settings |= dict.fromkeys(["driver.extraJavaOptions", "executor.extraJavaOptions"], "-XX:TieredStopAtLevel=1")
    settings |= {"ui.showConsoleProgress": "false"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = SparkSession.builder.master(URL).config(map={f"spark.{key}": it for key, it in settings.items()})
        with builder.getOrCreate() as started:
            yield started


@pytest.fixture
def spark(session):
    return URL


@pytest.fixture
def connect(session):
    return f"sc://127.0.0.1:{session.conf.get('spark.connect.grpc.binding.port')}"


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


@pytest.mark.long
def test_a_new_class_among_fresh_examples_is_not_held_against_the_model(spark, store):
    def night(day, missed, extra):
        truth = ["a"] * 200 + ["b"] * 200 + ["refund"] * extra
        data = {"truth": truth, "prediction": ["a"] * (200 + missed) + ["b"] * (200 - missed) + ["a"] * extra}
        pd.DataFrame(data).assign(shop=np.arange(len(truth)) % 2, id=np.arange(len(truth)) + 1000 * day).to_parquet(
            path := f"{day}.parquet"
        )
        for name, url in {"local": None, "spark": spark}.items():
            store.ingest(path, name=name, at=f"2026-03-0{day}", slice="shop", spark=url)

    def checked(name):
        found = store.check(name, baseline=f"{name}@2026-03-01", max_drop="macro_f1=0.01")
        return found.passed, [rule.reason.replace(f"{name} @{found.baseline.id}", "") for rule in found.rules]

    night(1, missed=10, extra=0)
    night(2, missed=10, extra=60)
    assert checked("spark")[0]
    (series,) = store.history(name="spark").series
    assert "On the shared classes, macro_f1 stayed at 0.9750." in str(series.to_dict())
    night(3, missed=70, extra=60)
    assert "macro_f1 where shop = 1 fell from 0.9750 to 0.8195" in str(checked("spark"))
    assert checked("spark") == (False, checked("local")[1])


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


@pytest.mark.long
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


def test_what_to_install_is_named(store, monkeypatch):
    need_spark()
    code, _, err = finish(start("ingest", "run", "--spark", URL, env={"PATH": ""}))
    assert (code, "Java" in err) == (2, True)
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with refused("[spark]"):
        store.ingest("run", spark=URL)


@pytest.mark.long
def test_a_session_that_we_did_not_start_is_left_as_it_is_in_any_thread(session, spark, connect, store):
    parts("run", pd.DataFrame({"truth": ["50%", "${x}", "a"], "pred": ["50%", "${x}", None]}))
    importlib.import_module("scipy.special")  # It adds a warning filter of its own.

    def state():
        return session.conf.getAll, list(warnings.filters), dict(os.environ), session.sql("SHOW VIEWS").collect()

    before = state()
    with ThreadPoolExecutor(1) as pool:
        for name, url in {"classic": spark, "connect": connect}.items():
            run = pool.submit(store.ingest, "run", name=name, spark=url).result()
            assert [(row.label, row.recall) for row in store.metrics(run).classes] == [
                ("${x}", 1),
                ("50%", 1),
                ("a", 0),
            ]
    assert state() == before


def test_a_running_connect_session_is_used_only_if_the_url_names_no_other(connect):
    from pyspark.sql.connect.session import SparkSession

    running = SparkSession.builder.remote(f"{connect}/;user_id=ann").create()
    try:
        running.sql("CREATE TEMP VIEW mine AS SELECT 1").collect()
        named = {"": True, "/;user_id=ann": True, "/;user_id=bob": False, f"/;session_id={uuid.uuid4()}": False}
        for ending, is_used in named.items():
            with spark_session(connect + ending) as found:
                assert (found is running, found.catalog.tableExists("mine")) == (is_used, is_used)
    finally:
        running.client.close()
        SparkSession._default_session = SparkSession._active_session.session = None


def test_a_connect_server_that_is_not_there_is_named(store, monkeypatch):
    need_spark()
    monkeypatch.setattr("evalstore.spark.sessions._PATIENCE", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with refused("No Spark Connect server"):
            store.ingest("run", spark=f"sc://127.0.0.1:{reserved.getsockname()[1]}")


def test_partitions_stay_text_and_times_are_utc(spark, store):
    frame = pd.DataFrame({"truth": ["a"], "prediction": ["a"], "at": pd.to_datetime(["2026-03-01 23:30:00.5Z"])})
    for shop in ("007", "7", "1.50"):
        frame.to_parquet(write(f"truth=x/run/shop={shop}/part.parquet", ""))
    ours, theirs = (
        [part.value for part in store.metrics(run, by=["shop", "at"]).slices]
        for run in (
            store.ingest("truth=x/run", slice=["shop", "at"], name=str(url), spark=url) for url in (None, spark)
        )
    )
    assert theirs == ours
    assert {"007", "7", "1.50"} < set(theirs)


@pytest.mark.long
def test_parts_with_different_schemas_are_not_read_by_the_first(spark, store):
    def write_parts(*frames):
        for number, frame in enumerate(frames):
            pd.DataFrame(frame).to_parquet(write(f"run/part {number}.parquet", ""))

    write_parts({"truth": ["a"], "prediction": ["a"]}, {"truth": ["b"], "guess": ["b"]})
    with refused("part 1.parquet", "lacks the column 'prediction'"):
        store.ingest("run", spark=spark)
    write_parts({"truth": [1], "prediction": [1]}, {"truth": ["b"], "prediction": ["b"]})
    with refused("different types"):
        store.ingest("run", spark=spark)
    write_parts({"truth": ["a"], "prediction": ["a"]}, {"prediction": pd.array([None], "string"), "truth": ["b"]})
    assert store.ingest("run", spark=spark).unanswered == 1


SCORED = {"score": "p", "positive": "fraud", "slice": "region", "cluster": "user"}


def scored_rows(seed, size=600):
    """Every seed has the same examples and truth. Scores are single precision, and some are tied."""
    rng, noise = np.random.default_rng(0), np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.arange(size), "region": rng.choice(["a", "b"], size), "user": np.arange(size) // 6})
    is_fraud = rng.random(size) < 0.3
    chance = 1 / (1 + np.exp(1 - seed * is_fraud - noise.normal(size=size)))
    return frame.assign(truth=np.where(is_fraud, "fraud", "ok"), p=chance.round(3).astype(np.float32))


def numbers(compared):
    """All that a comparison concludes, without the runs themselves and their examples."""
    return {key: value for key, value in compared.to_dict().items() if key not in ("run", "examples")}


@pytest.mark.long
def test_paired_runs_give_what_duckdb_gives_and_stay_paired_without_the_cluster(spark, store):
    for seed in (1, 2):
        scored_rows(seed).sample(frac=1, random_state=seed).to_parquet(f"{seed}.parquet", index=False)
        store.ingest(f"{seed}.parquet", name=f"local{seed}", **SCORED)
        store.ingest(f"{seed}.parquet", name=f"spark{seed}", spark=spark, **SCORED)
    ours, theirs = (store.metrics(name, by="region", intervals=True, resamples=100) for name in ("local1", "spark1"))
    assert theirs.metrics == close(dict(ours.metrics))
    assert theirs.slices[0].metrics == close(dict(ours.slices[0].metrics))
    assert theirs.intervals.f1 == close(ours.intervals.f1)
    assert store.thresholds("spark1").best == store.thresholds("local1").best
    (colleague := Store("colleague.duckdb")).pull(store.path)
    pulled = colleague.metrics("spark1", by="region", intervals=True, resamples=100)
    assert differences(theirs.to_dict(), pulled.to_dict()) == [("/run/pulled", False, True)]

    ours, theirs = (store.slices(name, metric="log_loss", resamples=100).slices for name in ("local1", "spark1"))
    assert differences([part | {"command": None} for part in ours.to_dict()], theirs.to_dict()) == []

    unpaired = store.compare("spark1", "spark2", resamples=100)
    assert (unpaired.comparisons[0].paired, "--spark" in unpaired.notes[0]) == (False, True)
    assert not store.check("spark1", baseline="spark2", spark=spark)
    for seed in (1, 2):
        os.remove(f"{seed}.parquet")  # noqa: PTH107
    for metric, order in (("f1", "12"), ("roc_auc", "21"), ("log_loss", "12")):
        local, remote = (
            store.compare(*(kind + number for number in order), metric=metric, resamples=200).comparisons[0]
            for kind in ("local", "spark")
        )
        assert remote.paired
        assert differences(numbers(local), numbers(remote)) == []
    assert store.report("spark1", "spark2", output="report.html", resamples=100).output
    store.delete("spark1")
    assert store.sql("FROM joint_cells") == []


@pytest.mark.long
def test_partly_shared_runs_and_sources_that_have_changed_or_gone(spark, connect, store):
    first = pd.DataFrame({"id": range(200), "truth": ["1", "0"] * 100, "prediction": ["1", "1", "0", "0"] * 50})
    second = first.assign(truth=[0] + [0, 1] * 99 + [0], prediction=[1.0, 0.0] * 100)[:180]
    for name, frame in {"a": first, "b": second}.items():
        frame.to_parquet(f"{name}.parquet", index=False)
        store.ingest(f"{name}.parquet", name=f"local {name}")
        store.ingest(f"{name}.parquet", spark=spark)

    os.rename("a.parquet", "kept.parquet")  # noqa: PTH104
    with refused("a @2", "a.parquet is gone"):
        store.compare("a", "b", spark=spark)
    # The same counts, from other examples.
    first.assign(prediction=["0", "0", "1", "1"] * 50).to_parquet("a.parquet", index=False)
    with refused("a @2", "has changed since it was ingested"):
        store.compare("a", "b", spark=spark)
    os.replace("kept.parquet", "a.parquet")  # noqa: PTH105
    (local,), (remote,) = (
        store.compare("local a", "local b").comparisons,
        store.compare("a", "b", spark=connect).comparisons,
    )
    assert (remote.pairing, remote.shared, remote.changed_truths) == ("shared", 180, 1)
    assert differences(numbers(local), numbers(remote)) == []


def test_the_probability_vector_of_spark_ml(session, spark, store):
    from pyspark.ml.functions import array_to_vector

    rows = session.sql("SELECT * FROM VALUES (1, array(0.3D, 0.7D)), (0, array(0.4D, 0.6D)) AS t(label, chances)")
    rows.select("label", array_to_vector("chances").alias("probability")).coalesce(1).write.parquet(
        str(Path("run").absolute())
    )
    with refused("--score probability.1"):
        store.ingest("run", spark=spark, score="probability")
    found = store.metrics(store.ingest("run", spark=spark, score="probability.1")).metrics
    assert (found.roc_auc, found.brier) == close((1, (0.3**2 + 0.6**2) / 2))


@pytest.mark.long
def test_areas_are_exact_where_scores_and_clusters_are_too_many_to_bring_back(spark, store, monkeypatch):
    from evalstore.spark import cells

    monkeypatch.setattr(cells, "FEW_CELLS", 10)
    monkeypatch.setattr(cells, "_RESOLUTIONS", (cells.Resolution(), cells.Resolution(20, 10)))
    frame = scored_rows(1).assign(weight=np.random.default_rng(3).random(600))
    frame.loc[:9, "p"] = [0, 1] * 5
    frame.assign(chances=[[1 - p, p] for p in frame.p.astype(str).astype(float)]).to_parquet("run.parquet", index=False)
    store.ingest("run.parquet", name="local", weight="weight", **SCORED)
    run = store.ingest("run.parquet", spark=spark, weight="weight", **SCORED | {"score": "chances.1"})
    assert [warning.code for warning in run.warnings] == ["merged_scores"]
    assert store.sql("SELECT count(DISTINCT cluster) AS n FROM merged_examples")[0].n <= 20
    ours, theirs = (store.metrics(name, by="region") for name in ("local", "run"))
    for local, remote in zip((ours, *ours.slices), (theirs, *theirs.slices), strict=True):
        for name in ("roc_auc", "average_precision", "f1", "ece"):
            assert remote.metrics[name] == close(local.metrics[name])
        assert remote.metrics.log_loss == pytest.approx(local.metrics.log_loss, abs=1e-3)
    assert store.compare("run", "local", resamples=100).comparisons[0].clusters in (100, 200)


@pytest.mark.long
@pytest.mark.parametrize("form", ["{}", "file://{}"], ids=["a path", "a URL"])
def test_a_delta_table_gives_its_current_rows(spark, store, form):
    from deltalake import write_deltalake

    for guesses in ("bbbb", "aaab"):
        rows = pd.DataFrame({"truth": list("aaaa"), "prediction": list(guesses), "shop": ["007", "a b"] * 2})
        write_deltalake("table", rows, mode="overwrite", partition_by="shop")
    run = store.ingest(form.format(Path("table").absolute()), name="run", spark=spark, slice="shop")
    found = store.metrics(run, by="shop")
    assert (found.run.examples, found.metrics.accuracy) == (4, 0.75)
    assert [part.value for part in found.slices] == ["007", "a b"]
    with refused("Name the table itself"):
        store.ingest(form.format(Path("table/shop=007").absolute()), name="run", spark=spark)
    write("other/metadata/v1.metadata.json", "{}")
    with refused("Iceberg"):
        store.ingest(form.format(Path("other").absolute()), name="run", spark=spark)


@pytest.mark.long
def test_a_logit_is_a_probability_on_spark_too(spark, store):
    source = parts("logits", pd.DataFrame({"truth": [1, 0, 1, 0], "s": [2.0, 0.3, -1.0, -2.0]}))
    near, far = (
        store.metrics(store.ingest(source, score="s", logits=True, spark=url)).metrics for url in (None, spark)
    )
    assert (far.accuracy, far.roc_auc, far.log_loss) == pytest.approx((0.5, 0.75, near.log_loss))
