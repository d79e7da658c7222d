"""What `truth` says, and what it refuses."""

import shutil

import pandas
import pytest

from evalstore import Store
from tests.helpers import cli, refused, write


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("sets") / "store.duckdb")
    store.truth("tickets", id=[1, 2, 3], truth=list("aab"), weight=[1, 1, 2])
    store.truth("lines", truth=list("aab"))
    store.truth("tags", task="spans", id=[1], truth=["B-X O"])
    store.ingest(name="x", test_set="tickets", id=[1, 2, 3], prediction=list("abb"))
    store.ingest(name="tagger", test_set="tags", id=[1], prediction=["B-X O"])
    return store.path


@pytest.fixture
def store(made):
    return Store(shutil.copy(made, "evalstore.duckdb"))


@pytest.mark.parametrize(
    ("name", "text", "options", "words"),
    [
        ("tickets", "id,truth\n1,a\n1,b\n", {}, "line 3, repeats the id '1'"),
        ("tickets", "id,truth\n1,a\n", {"task": "ranking"}, "--task single-label"),
        ("tickets", "id,truth\n1,east\n2,west\n", {}, "has none of them"),
        ("tickets", "truth\na\na\nb\n", {}, "has no ids"),
        ("tickets", "id,truth\n1,\n2,a\n", {}, "line 2, has an empty truth"),
        ("tickets", "id,truth\n4,a\n", {}, "no value in 'weight'"),
        ("tickets", "id,truth,weight\n1,a,-1\n", {}, "line 2, has the weight"),
        ("tickets", "id,region\n8,east\n", {"slice": "region"}, "lacks"),
        ("tickets", "id,region\n1,east\n", {"slice": "region", "replace": True}, "retire every example"),
        ("lines", "truth\na\nb\n", {}, "no ids and 2 rows"),
        ("lines", "id,truth\nq7,a\n", {}, "number from 1"),
        ("tags", "id,truth\n1,B-X I-X O\n", {}, "tagger"),
    ],
)
def test_a_bad_update_changes_nothing(store, name, text, options, words):
    before = store.truth(name), store.sql("SELECT count(*) FROM truth_ids")
    with refused(words):
        store.truth(name, write("fix.csv", text), **options)
    assert (store.truth(name), store.sql("SELECT count(*) FROM truth_ids")) == before


def test_a_run_must_fit_its_test_set(store):
    with refused("Did you mean 'tickets'"):
        store.ingest(name="y", test_set="ticket", id=[1], prediction=["a"])
    with refused("line 3", "'9'", "--partial"):
        store.ingest(write("y.csv", "id,prediction\n1,a\n9,a\n"), test_set="tickets")
    with refused("line 2", "'oops'"):
        store.ingest(write("y.csv", "id,p\n9,oops\n"), test_set="tickets", partial=True, score="p", positive="a")
    with refused("no version 5", "newest is 1"):
        store.metrics("x", truth_version=5)
    assert len(store.runs()) == 2


def test_a_test_set_is_deleted_only_once_no_run_uses_it(store):
    with refused("x @1"):
        store.truth("tickets", delete=True)
    store.delete("x")
    store.truth("tickets", delete=True)
    assert [found.name for found in store.truth()] == ["lines", "tags"]
    assert store.truth("tickets", id=[1], truth=["z"]).examples == 1


def test_rows_in_an_order_that_no_later_run_could_know_are_not_adopted(store):
    store.ingest(pandas.DataFrame({"truth": list("ab"), "prediction": list("aa")}, index=[7, 3]), name="shuffled")
    with refused("out of order"):
        store.truth("t", adopt="shuffled")


def test_pending_examples_show_in_sql_and_in_an_export(store):
    store.ingest(name="y", test_set="tickets", partial=True, id=[1, 8], prediction=list("aa"))
    (row,) = store.sql("SELECT truth_name, truth_version, pending, superseded FROM run_metrics WHERE name = 'y'")
    assert list(row.values()) == ["tickets", 1, 1, False]
    assert "--partial" in store.export("y", "y.csv").ingest
    assert pandas.read_csv("y.csv", keep_default_na=False).truth.tolist() == ["a", ""]


def test_the_same_predictions_again_are_a_retry(store):
    assert store.ingest(name="x", test_set="tickets", id=[3, 2, 1], prediction=list("bba")).retry
    assert not store.ingest(name="x", test_set="tickets", id=[1, 2, 3], prediction=list("bba")).retry


@pytest.mark.long
def test_every_output_names_the_version(store):
    store.ingest(name="y", test_set="tickets", id=[1, 2, 3], prediction=list("aab"))
    printed = " ".join(cli("truth", "tickets", write("fix.csv", "id,truth\n2,b\n"), "--note", "review").stdout.split())
    assert "tickets version 2 has 3 examples: 1 corrected." in printed
    assert "macro_f1 0.7333 1.0000 +0.2667" in printed
    assert "review" in cli("truth", "tickets").stdout
    assert "at version 2" in " ".join(cli("history", "--name", "x").stdout.split())
    assert "tickets v2" in cli("runs").stdout
    for words in ("metrics x", "compare x y", "report x y", "check x --min accuracy=0"):
        assert "tickets version 2" in " ".join(cli(*words.split()).stdout.split()), words
    for words in ("compare x y", "report x y", "history --name x"):
        printed = " ".join(cli(*words.split(), "--truth-version", 1).stdout.split())
        assert "version 1" in printed and "0.7333" in printed, words
    assert store.sql("SELECT accuracy FROM run_metrics WHERE name = 'x'") == [{"accuracy": 1}]


def test_a_label_in_another_case_is_a_slip_unless_it_is_declared(store):
    store.truth("t", id=[1, 2], truth=["major", "minor"])
    with refused("'Major'", "'major'", "--class"):
        store.truth("t", id=[1, 2], truth=["Major", "minor"])
    assert store.truth("t", id=[1], truth=["Major"], classes=["Major"]).changed == 1
