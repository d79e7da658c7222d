"""A run on a test set has the numbers that it would have with that truth as a file, whatever came between."""

import gzip

import pytest

from evalstore import Store
from tests.db.frozen import FOLDER, RUNS, answers, stored_answers
from tests.helpers import close, write

IDS = list("wxyz")
# For each task: the truth, a correction of its last example, and a run.
CASES = {
    "single-label": (list("aabb"), "c", {"prediction": ["a", "b", "b", None]}),
    "binary": ([1, 0, 1, 0], 1, {"score": [0.9, 0.6, 0.3, 0.1]}),
    "multi-label": ([["a"], [], ["a", "b"], ["b"]], ["a", "b"], {"prediction": [["a"], [], ["b"], None]}),
    "spans": (["B-X I-X", "O B-Y", "O O", "B-X O"], "B-X I-X", {"prediction": ["B-X O", "O B-Y", "O O", "B-X I-X"]}),
    "segmentation": (["ab c", "a bc", "abc", "a b c"], "ab c", {"prediction": ["ab c"] * 4}),
    "ranking": ([{"a": 2}, {"b": 1, "c": 3}, {"a": 0}, {"c": 1}], {"a": 1}, {"prediction": [["c", "a"]] * 4}),
}


def numbers(result):
    slices = {f"{part.value} {name}": value for part in result.slices for name, value in part.metrics.items()}
    run = result.run
    return {**result.metrics, **slices, "examples": run.examples, "unanswered": run.unanswered, "mark": run.test_set}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_a_corrected_test_set_scores_as_the_corrected_file(store, case):
    truth, corrected, run = CASES[case]
    task = "single-label" if case == "binary" else case
    columns = {"weight": [1, 2, 0.5, 1], "slice": {"part": list("ppqq")}, "keep": {"note": list("WXYZ")}}
    store.truth("t", task=task, id=IDS, truth=truth, **columns)
    backwards = {name: values[::-1] for name, values in run.items()}
    store.ingest(name="on", test_set="t", id=IDS[::-1], **backwards)
    for name, values in (("first", truth), ("second", [*truth[:3], corrected])):
        store.ingest(name=name, task=task, id=IDS, truth=values, **run, **columns)

    update = store.truth("t", id=["y", "z"], truth=[truth[2], corrected])
    assert (update.version, update.added, update.changed) == (2, 0, 1)
    first, second = (store.metrics(name, by="part") for name in ("first", "second"))
    assert numbers(store.metrics("on", by="part")) == close(numbers(second))
    assert numbers(store.metrics("on", by="part", truth_version=1)) == close(numbers(first))
    assert numbers(first) != numbers(second)
    (compared,) = store.compare("second", "on", resamples=100).comparisons
    assert (compared.pairing, compared.delta, compared.fixed, compared.broken) == ("full", 0, 0, 0)
    assert store.examples("on", search="X").examples[0].columns.note == "X"


@pytest.mark.slow
def test_a_released_store_is_adopted_with_every_number_and_example():
    store = Store(write("old.duckdb", gzip.decompress((FOLDER / "0001.duckdb.gz").read_bytes())))
    for task in RUNS:
        update = store.truth(task, adopt=task)
        assert [run.before for run in update.rescored] == close([run.after for run in update.rescored])
        assert len(update.rescored) == 2
    expected, found = stored_answers("0001"), answers(store)
    exact = [key for key in expected if not key.endswith(" low")]
    assert {key: found[key] for key in exact} == close({key: expected[key] for key in exact})


def test_adoption_leaves_each_run_the_columns_that_differ(store):
    shared = {"id": [1, 2], "truth": ["a", "b"], "slice": {"region": ["east", "west"]}}
    store.ingest(name="x", prediction=["a", "a"], keep={"why": ["one", "two"]}, **shared)
    store.ingest(name="y", prediction=["a", "b"], keep={"why": ["uno", "dos"]}, **shared)
    store.ingest(name="other", id=[1, 2], truth=["a", "a"], prediction=["a", "b"])
    assert [run.name for run in store.truth("t", adopt="x").rescored] == ["x", "y"]
    assert (store.truth("t").slices, store.truth("t").kept) == (("region",), ())
    assert store.examples("y", search="dos").examples[0].columns == {"region": "west", "why": "dos"}


def test_a_class_that_the_scores_lack_has_probability_0(store):
    store.truth("t", id=[1, 2, 3], truth=list("abc"))
    scores = {"a": [0.8, 0.1, 0.1], "b": [0.1, 0.8, 0.1], "c": [0.1, 0.1, 0.8]}
    store.ingest(name="x", test_set="t", id=[1, 2, 3], score=scores)
    store.truth("t", id=[3], truth=["d"], classes="d")
    metrics = store.metrics("x").metrics
    assert (metrics.accuracy, metrics.brier) == close((2 / 3, (0.06 + 0.06 + 1.66) / 3))


@pytest.mark.slow
def test_added_examples_are_left_out_and_retired_ones_leave(store):
    store.truth("t", id=[1, 2, 3], truth=list("aab"))
    store.ingest(name="old", test_set="t", id=[1, 2], prediction=list("aa"))
    update = store.truth("t", id=[2, 3, 4], truth=list("abb"), replace=True)
    assert (update.examples, update.added, update.changed, update.retired) == (3, 1, 0, 1)
    result = store.metrics("old")
    assert (result.run.examples, result.run.unanswered, result.metrics.accuracy) == (2, 1, 0.5)
    assert {"examples_added_later", "examples_retired"} <= {note.code for note in result.notes}
    store.ingest(name="new", test_set="t", id=[1, 2, 3, 4], prediction=list("aabb"))
    (compared,) = store.compare("old", "new", metric="accuracy", resamples=100).comparisons
    assert (compared.pairing, compared.shared, compared.fixed) == ("shared", 2, 1)


@pytest.mark.long
def test_late_truth_fills_in_the_same_run(store):
    run = store.ingest(
        name="x", test_set="live", partial=True, id=[1, 2, 3, 4], score=[0.9, 0.8, 0.3, 0.1], positive="fraud"
    )
    assert (run.examples, run.pending, run.truth.version) == (0, 4, 0)
    assert set(store.metrics("x", intervals=True).metrics.values()) == {None}
    assert not store.check("x", max={"fpr": 1})
    assert store.sql("SELECT count(*) AS n FROM checks")[0].n == 0

    store.truth("live", id=[2, 9], truth=["ok", "ok"])
    result = store.metrics("x")
    assert (result.metrics.accuracy, result.labelled_metrics.accuracy) == (None, 0)
    assert result.run.scored_on == "live version 1, estimated from 1 of 4"
    (rescored,) = store.truth("live", id=[1, 3, 4], truth=["fraud", "ok", "ok"]).rescored
    assert (rescored.id, rescored.pending, rescored.before, rescored.after) == (run.id, 0, 0, close(2 / 3))
    assert store.truth("live", id=[10], truth=["ok"]).rescored == []
    assert store.metrics("x").run.truth.version == 3


def test_pending_predictions_outlast_a_truth_file(store):
    write("all.csv", "id,truth\n1,a\n2,b\n7,a\n")
    run = store.ingest(write("x.csv", "id,prediction\n1,a\n2,a\n3,b\n"), truth_file="all.csv", partial=True)
    assert (run.examples, run.pending, run.truth) == (2, 1, None)
    store.truth("t", adopt="x")
    (rescored,) = store.truth("t", id=[3], truth=["b"]).rescored
    assert (rescored.pending, store.metrics("x").metrics.accuracy) == (0, close(2 / 3))


@pytest.mark.slow
def test_repeats_clusters_free_text_and_measures(store):
    store.truth("t", id=["q1", "q2"], truth=["yes", "no"], cluster=["c1", "c1"])
    rows = "id,sample,prediction,cost\nq1,0,Yes.,1\nq1,1,no!,2\nq2,0,I say no,3\nq2,1,,\n"
    store.ingest(write("x.csv", rows), test_set="t", repeat="sample", find_label=True, measure="cost")
    store.truth("t", id=["q1"], truth=["no"])
    result = store.metrics("x")
    # As with a truth file, "Yes." names no label once no truth is yes.
    assert (result.run.examples, result.run.unanswered, result.metrics.accuracy) == (4, 2, 0.5)
    assert result.measures.cost["total"] == 6


def test_a_test_set_without_ids_is_corrected_by_row_number(store):
    store.truth("t", write("gold.txt", "a\na\nb\n"))
    store.ingest(write("x.txt", "a\nb\nb\n"), test_set="t")
    (wrong,) = store.examples("x", only="wrong").examples
    assert store.truth("t", id=[wrong.id], truth=["b"]).rescored[0].after == 1


def test_files_keep_their_own_column_names(store):
    store.truth(
        "t",
        write("gold.csv", "PassengerId,Survived,sex\n1,1,f\n2,0,m\n"),
        id="PassengerId",
        truth="Survived",
        slice="sex",
    )
    store.ingest(write("x.csv", "PassengerId,Survived\n2,1\n1,1\n"), test_set="t")
    update = store.truth("t", write("fix.csv", "PassengerId,Survived,sex\n1,1.0,m\n2,1,m\n"))
    assert (update.changed, update.changed_columns, update.rescored[0].after) == (1, 1, 1)
    assert [(part.value, part.examples) for part in store.metrics("x", by="sex").slices] == [("m", 2)]
