"""Checkpoints, carried thresholds and provenance."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import cli, refused, write

TRUTH = list("ab" * 5)


def checkpoint(store, step, wrong, **options):
    return store.ingest(
        truth=TRUTH, prediction=list("ba" * 5)[:wrong] + TRUTH[wrong:], **{"name": "bert", "step": step} | options
    )


def test_a_name_is_its_last_step_and_a_leaderboard_has_it_once(store):
    ids = {step: checkpoint(store, step, wrong).id for step, wrong in ((10, 2), (0, 5), (2, 0))}
    checkpoint(store, None, 1, name="svm")
    store.tag("bert", "stage=prod")
    assert [store.metrics(it).run.id for it in ("bert", "bert@step=0")] == [ids[10], ids[0]]
    assert [(run.name, run.step) for run in store.runs(sort="accuracy")] == [("svm", None), ("bert", 10)]
    assert len(store.runs()) == 4 and checkpoint(store, 2, 0).retry
    report = store.report(output="report.html")
    assert [row.run for row in report.leaderboard] == ["svm", "bert"]
    assert report.learning_curves[0].best_step == 2 and "likely too good" in Path("report.html").read_text()
    assert not store.check("bert@step=0", baseline="bert@step=2", max_drop={"accuracy": 0.1})
    with refused("Its steps are 0, 2 and 10"):
        store.metrics("bert@step=3")

    history = store.history(name="bert", output="history.html")
    assert ([it.run.step for it in history.series[0].points], history.series[0].best_step) == ([0, 2, 10], 2)
    assert "bert is best at step 2" in str(history) and history.notes[0].code == "best_step_on_same_data"
    assert "bert is best at step 2" in Path("history.html").read_text()


def test_seeds_are_training_runs_of_their_own(store):
    for step in (1, 2):
        for name, seed in ("a1", "a2", "b1", "b2"):
            checkpoint(store, step, int(seed) * step + (name == "b"), name=name, tag={"seed": seed})
    assert [(it.value, it.runs, it.mean) for it in store.runs(group_by="name", sort="accuracy")] == [
        ("a", 2, pytest.approx(0.7)),
        ("b", 2, pytest.approx(0.6)),
    ]
    assert [it.name for it in store.history(name="a", output="h.html").series[0].learning_curves] == [
        "a seed=1",
        "a seed=2",
    ]


def test_a_step_that_comes_again_begins_another_training_run(store):
    first = [checkpoint(store, step, 1) for step in (1, 2, 3)]
    second = [checkpoint(store, step, 2) for step in (1, 2)]
    named = [store.metrics(it).run.id for it in ("bert", "bert~1", "bert~1@step=1")]
    assert named == [second[1].id, first[2].id, first[0].id]
    store.push("remote")
    assert len(type(store)("other.duckdb").pull("remote").runs) == 5


def test_a_step_is_a_whole_number(store):
    with refused("row 1", "'epoch'", "whole number"):
        store.ingest({"epoch": [0.5], "truth": ["a"], "prediction": ["a"]}, step_from="epoch", name="bert")


@pytest.mark.long
@pytest.mark.parametrize("where", ["own", "test set", "pending"])
def test_a_threshold_is_carried_to_another_run(store, where):
    store.ingest(truth=["y", "y", "n", "y", "n"], score=[0.9, 0.8, 0.7, 0.6, 0.2], positive="y", name="val")
    truth, test = (
        {"id": range(4), "truth": list("ynyn")},
        {"score": [0.8, 0.78, 0.75, 0.1], "keep": {"text": list("pqrs")}},
    )
    test |= {"id": range(4), "positive": "y", "name": "test", "tag": {"model": "m"}}
    if where != "own":
        store.truth("t", **(truth if where == "test set" else {"id": [8, 9], "truth": ["y", "n"]}))
    store.ingest(**test | (truth if where == "own" else {"test_set": "t", "partial": where == "pending"}))
    found = store.thresholds("val", min_precision=1, apply="test", name="shipped")
    assert store.thresholds("val", min_precision=1, apply="test", name="shipped").applied.id == found.applied.id
    assert found.applied.source is None
    if where == "pending":
        store.truth("t", **truth)
    shipped = store.metrics("shipped")
    assert (shipped.metrics.precision, shipped.metrics.recall, shipped.metrics.roc_auc) == (1, 0.5, 0.75)
    assert dict(shipped.run.tags) == {
        "model": "m",
        "threshold": "0.8",
        "threshold_from": f"val @1 of {found.run.evaluated_at:%Y-%m-%d}",
    }
    assert [note.code for note in found.notes] == ["threshold_applied"]
    assert store.compare("test", "shipped").comparisons[0].paired
    assert store.examples("shipped", only="wrong").examples[0].columns == {"text": "r"}


def test_a_threshold_that_can_t_be_carried_stores_nothing(store):
    store.ingest(truth=[1, 0], score=[0.2, 0.9], name="val")
    store.ingest(truth=[1, 0], prediction=[1, 0], name="bare")
    with refused("Nothing was stored", "No threshold reaches"):
        store.thresholds("val", min_precision=1, apply="val")
    with refused("a score for '1'"):
        store.thresholds("val", apply="bare")
    assert len(store.runs()) == 2


@pytest.mark.slow
def test_provenance_has_the_tree_and_the_script_and_no_secret(store):
    script = "import sys, evalstore\n"
    script += "evalstore.Store().ingest(truth=['a'], prediction=['a'], name='r', tag={'n': len(sys.argv)})\n"
    write("jobs/train.py", script)
    for words in (
        "init",
        "remote add origin https://me:hunter2@example.org/x",
        "add jobs",
        "-c user.name=a -c user.email=a@example.org commit -m a",
    ):
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    subprocess.run([sys.executable, "jobs/train.py"], check=True)
    write("jobs/train.py", script + "\n")
    subprocess.run([sys.executable, "jobs/train.py", "--key=hunter2"], check=True)
    clean, dirty = store.runs()
    assert (clean.provenance.dirty, clean.provenance.script, clean.provenance.python) == (
        False,
        "jobs/train.py",
        sys.version.split()[0],
    )
    assert "hunter2" not in json.dumps(dirty.to_dict()) and "torch" not in dirty.provenance
    found = store.compare("r~1", "r")
    assert found.comparisons[0].differences == {"dirty": ("false", "true"), "n": ("1", "2")}
    assert "differs in dirty (false → true) and n (1 → 2)" in " ".join(str(found).split())
    store.push("remote")
    (other := type(store)("other.duckdb")).pull("remote")
    assert other.runs()[1].provenance == dirty.provenance


def test_print_shows_what_the_terminal_does(store):
    checkpoint(store, None, 2)
    for name, *runs in (["runs"], ["metrics", "bert"], ["examples", "bert"], ["history"]):
        assert str(getattr(store, name)(*runs)).partition("\nnote: ")[0] == cli(name, *runs).stdout.rstrip()
    assert "delta" in str(store.compare("bert", "bert").comparisons[0])


def test_an_option_with_one_value_may_not_be_given_twice(store):
    write("p.csv", "truth,prediction,a,b\nx,x,1,2\n")
    for words in ("ingest p.csv --name a --name=b", "report -o a.html --output b.html", "--store a runs --store b"):
        done = cli(*words.split())
        assert done.exit_code == 2 and "given" in done.stderr
    assert not store.path.exists()
    assert cli("ingest", "p.csv", "--keep", "a", "--keep", "b", "--insist", "--insist").exit_code == 0
