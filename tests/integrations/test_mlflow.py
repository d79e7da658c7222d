"""Against a real `mlflow server` on loopback."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime

import pytest

from evalstore.integrations.mlflow import server
from evalstore.integrations.mlflow.export import _tags, metric_name, tag_name
from tests.helpers import cli, pairs, refused, write

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mlflow")]

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
START = 1_772_323_200_000  # 2026-03-01


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        patch.delenv("PYTHONPATH", raising=False)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        try:
            from mlflow import MlflowClient

            deadline = time.monotonic() + 400
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.3)
            patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            yield MlflowClient(f"http://127.0.0.1:{port}")
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def experiment():
    return f"sweep {uuid.uuid4().hex[:6]}"


def logged(client, experiment, name, text, *, finished=True, **params):
    found = client.get_experiment_by_name(experiment)
    number = found.experiment_id if found else client.create_experiment(experiment)
    run_id = client.create_run(number, START, {"mlflow.source.git.commit": "abc123"}, name).info.run_id
    for key, value in params.items():
        client.log_param(run_id, key, value)
    if text is not None:
        client.log_text(run_id, text, "eval/predictions.csv")
    if finished:
        client.set_terminated(run_id)
    return run_id


def rows(right):
    return "id,truth,prediction\n" + "".join(f"{n},a,{'a' if n < right else 'b'}\n" for n in range(10))


def test_an_export_is_updated_and_never_doubled(client, experiment, new_store):
    store, colleague = new_store(), new_store()
    store.truth("t", id=[1, 2, 3], truth=["C++", "C#", "go"])
    options = {"experiment": experiment, "at": "2026-03-01", "tag": {"lr (max)": "0.1", "old": "x"}}
    store.ingest(name="m", test_set="t", id=[1, 2, 3], prediction=["C++", "C++", "go"], **options)
    (made,) = json.loads(cli("mlflow-export", "--store", store.path, "--format", "json").stdout)["runs"]
    run = client.get_run(run_id := made["mlflow_run_id"])
    low, high = store.metrics("m", intervals=True).intervals.accuracy
    assert (run.info.run_name, run.info.start_time, run.info.status) == ("m", START, "FINISHED")
    wanted = {"accuracy": 2 / 3, "accuracy.low": low, "accuracy.high": high, "recall.go": 1}
    wanted |= {metric_name("recall[C++]"): 1, metric_name("recall[C#]"): 0}
    assert wanted.items() <= run.data.metrics.items()
    assert "recall.go.low" in run.data.metrics
    assert run.data.tags[tag_name("lr (max)")] == "0.1"
    assert [file.path for file in client.list_artifacts(run_id)] == ["report.html"]
    assert [it.action for it in store.mlflow_export().runs] == ["unchanged"]

    client.set_tag(run_id, "theirs", "stays")
    colleague.pull(store.path)
    colleague.tag("m", {"new": "y"}, remove="old")
    colleague.truth("t", id=[2], truth=["C++"])
    assert [it.action for it in colleague.mlflow_export("m", no_report=True).runs] == ["updated"]
    (run,) = client.search_runs([run.info.experiment_id])
    assert [run.data.tags.get(key) for key in ("new", "old", "theirs")] == ["y", None, "stays"]
    assert (run.data.metrics["accuracy"], math.isnan(run.data.metrics[metric_name("recall[C#]")])) == (1, True)


def test_more_metrics_and_tags_than_one_request_takes(client, experiment, new_store):
    store, labels = new_store(), [f"c{number}" for number in range(110)]
    tags = {f"t{number}": "é" * 9000 for number in range(40)} | {"mlflow.runName": "other", "": "x"}
    store.ingest(name="m", experiment=experiment, truth=labels, prediction=labels, tag=tags)
    moved = store.mlflow_export(no_report=True)
    run = client.get_run(moved.runs[0].mlflow_run_id)
    assert (len(run.data.metrics) > 1000, run.data.metrics["recall.c109"], run.info.run_name) == (True, 1, "m")
    assert (len(run.data.tags["t39"]), moved.notes[0].code) == (5000, "names_mapped")


def test_names_are_ones_that_mlflow_takes_and_stay_apart(client):
    from mlflow.utils.validation import _validate_metric_name, _validate_tag_name

    texts = ["a", "a.low", "a/", "../a", "/a", "a//b", ".", "", "a+", "a?", "日本", "a\n", "x" * 300, "x" * 301]
    metrics, tags = [metric_name(f"recall[{text}]") for text in texts], [tag_name(text) for text in texts]
    for metric, tag in zip(metrics, tags, strict=True):
        _validate_metric_name(metric)
        _validate_tag_name(tag)
    assert len({*metrics, "recall.a.low"}) - 1 == len(set(tags)) == len(texts)
    assert max(map(len, metrics)) + len(".high") <= 250


def test_a_sweep_is_imported_page_by_page_and_once(client, experiment, new_store, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 2)
    store = new_store()
    for model, seed, right in (("big", 1, 9), ("big", 2, 10), ("small", 1, 4), ("small", 2, 5)):
        logged(client, experiment, model, rows(right), model=model, seed=seed)
    logged(client, experiment, "crashed", None)
    logged(client, experiment, "garbled", "id,truth,prediction\n1,a\n")
    shown = cli("mlflow-import", experiment, "--artifact", "eval/predictions.csv", "--store", store.path)
    assert shown.exit_code == 2
    assert "is missing from 1 run: 'crashed'" in shown.stderr
    assert "'garbled'" in shown.stderr and "evalstore-" not in shown.stderr
    runs = store.runs(experiment=experiment)
    assert sorted((run.name, run.tags.seed, run.metrics.accuracy) for run in runs) == [
        ("big", "1", 0.9),
        ("big", "2", 1),
        ("small", "1", 0.4),
        ("small", "2", 0.5),
    ]
    assert {(run.evaluated_at, run.git_commit) for run in runs} == {(datetime(2026, 3, 1, tzinfo=UTC), "abc123")}
    assert [len(group.members) for group in store.report(group_by="model", metric="accuracy").groups] == [2, 2]

    (colleague := new_store()).mlflow_import(experiment, artifact="eval/predictions.csv")
    assert colleague.pull(store.path).runs == ()

    store.mlflow_export(runs[0], no_report=True)
    again = store.mlflow_import(experiment, artifact="eval/predictions.csv")
    assert sorted(run.action for run in again.runs) == ["failed", "no artifact", *["unchanged"] * 4]
    assert "They have 'eval/predictions.csv'" in store.mlflow_import(experiment, artifact="eval/preds.csv").errors[0]
    with refused("no experiment", experiment):
        store.mlflow_import(experiment + "x", artifact="x.csv")


def test_a_table_that_has_grown_replaces_its_run(client, experiment, new_store):
    store, run_id = new_store(), logged(client, experiment, "live", None, finished=False)
    options = {"artifact": "table.json", "truth_file": write("gold.csv", "id,truth\n1,a\n2,b\n"), "experiment": "e"}
    client.log_table(run_id, {"id": [1], "prediction": ["a"]}, "table.json")
    assert [note.code for note in store.mlflow_import(experiment, **options).notes] == ["unfinished_runs"]
    assert [run.action for run in store.mlflow_import(experiment, **options).runs] == ["unchanged"]
    client.log_table(run_id, {"id": [2], "prediction": ["b"]}, "table.json")
    client.set_terminated(run_id)
    store.mlflow_import(experiment, **options)
    assert [(run.experiment, run.metrics.accuracy) for run in store.runs() if not run.superseded] == [("e", 1)]


def test_an_export_goes_to_the_experiment_that_is_named(client, experiment, new_store):
    (store := new_store()).ingest(name="m", **pairs("aa"))
    (made,) = store.mlflow_export(to_experiment=experiment, no_report=True).runs
    assert client.get_experiment(client.get_run(made.mlflow_run_id).info.experiment_id).name == experiment
    assert [run.action for run in store.mlflow_export(to_experiment=experiment, no_report=True).runs] == ["unchanged"]


def test_mlflow_s_message_is_whole(client):
    with refused("failed: " + "word " * 200 + "the cause."), server.TrackingServer(None).asking():
        raise RuntimeError("word\n" * 200 + "the cause")


def test_without_the_extra_the_message_says_what_to_install(new_store, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    (store := new_store()).ingest(name="m", **pairs("aa"))
    with refused("pip install 'evalstore[mlflow]'"):
        store.mlflow_export()
    with refused("pip install 'evalstore[mlflow]'"):
        store.mlflow_import("sweep", artifact="x.csv")


def test_without_the_report_no_warning_quotes_an_example(store):
    run = store.ingest(truth=["my secret", "a b"], prediction=["my secrte", "a b"], task="segmentation", name="m")
    assert "secret" in _tags(run, with_text=True)["evalstore.warnings"]
    assert _tags(run, with_text=False)["evalstore.warnings"] == run.warnings[0].code
