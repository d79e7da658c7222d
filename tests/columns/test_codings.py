"""Files that would be scored wrongly without a word, the options that settle them, and models that are merely bad."""

import json
import shlex

import numpy as np
import pandas
import pytest

from evalstore import EvalstoreError
from tests.helpers import cli, close, refused, write


def table(*rows):
    """Each row is a number of times, a truth and a prediction."""
    cells = [row[1:] for row in rows for _ in range(row[0])]
    return {"truth": [it[0] for it in cells], "prediction": [it[1] for it in cells]}


@pytest.mark.long
@pytest.mark.parametrize(
    ("rows", "accuracy"),
    [
        ([(20, 1, 0), (18, 2, 1), (2, 2, 2), (20, 3, 2)], 58 / 60),
        ([(4, 0, 1), (4, 1, 2)], 1),
        ([(9, -1, 0), (1, -1, 1), (10, 1, 1)], 0.95),
        ([(9, "negative", "neg"), (10, "neutral", "neutral"), (1, "neutral", "neg")], 0.95),
        ([(5, t, p) for t in (1, 2, 3) for p in (0, 1, 2)], 1 / 3),
        ([(30, 0, 0), (30, 1, 1), (30, 2, 2), (10, -1, 1)], 1),
        ([(5, "cat", "cat"), (5, "dog", "dog"), (2, "-1", "dog")], 1),
    ],
)
def test_the_option_that_a_refusal_names_settles_it(store, rows, accuracy):
    pandas.DataFrame(table(*rows)).to_csv("p.csv", index=False)
    done = cli("ingest", "p.csv", "--store", store.path)
    assert done.exit_code == 2
    advice = " ".join(done.stderr.split()).partition(" give ")[2].partition(". If it is meant")[0]
    assert cli("ingest", "p.csv", *shlex.split(advice), "--store", store.path).exit_code == 0
    assert store.metrics("p").metrics.accuracy == close(accuracy)


def test_renamed_predictions_keep_their_scores_and_their_test_set(store):
    store.truth("t", id=range(3), truth=[1, 2, 3])
    store.ingest(id=range(3), score=np.eye(3), map_prediction={0: 1, 1: 2, 2: 3}, test_set="t", name="r")
    store.truth("t", id=[0], truth=[2])
    assert store.metrics("r").metrics.accuracy == close(2 / 3)


@pytest.mark.long
@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], [-1, 0, 1], [1, 2, 3, 4, 5], list(range(40)), ["a", "b", "a b"]])
def test_no_guesser_is_stopped(store, labels):
    rng, runs = np.random.default_rng(0), []
    for size in (3, 10, 40, 300):
        truth = rng.choice(labels, size)
        for prediction in (rng.choice(labels, size), rng.choice(labels[1:], size), np.full(size, labels[-1])):
            runs.append({"truth": truth, "prediction": prediction, "name": str(len(runs))})
    assert len(store.ingest_all(runs)) == 12


def test_a_model_that_abstains_or_hedges_is_scored(scored):
    assert scored(**table((20, 0, 0), (20, 1, 1), (8, 2, -1), (12, 2, 1), (9, 0, -1))).run.examples == 69
    assert scored(**table((9, "yes", "yes/no"), (9, "no", "yes/no"), (9, "no", "no"))).metrics.accuracy == close(1 / 3)


@pytest.mark.long
@pytest.mark.parametrize("mark", ["#", "+", " ", "/", "&"])
def test_joined_labels(scored, mark):
    given = table((3, f"a{mark}b", "a"), (3, "b", f"b{mark}c"), (3, "c", "c"), (3, "a", "a"))
    with refused("--task multi-label", f"--separator {shlex.quote(mark)}"):
        scored(**given)
    with refused(f"--separator {shlex.quote(mark)}"):
        scored(**given, task="multi-label")
    assert scored(**given, task="multi-label", separator=mark).metrics.micro_f1 == close(0.8)


@pytest.mark.parametrize(
    "labels",
    [
        ["FOOD#PRICE", "FOOD#TASTE", "DRINK#PRICE"],
        ["Billing|Refund", "Billing|Other", "Login|Other", "Other|Other"],
        ["C#", "C++", "C", "F#"],
        ["1", "1,5", "2,5", "2", "5"],
        ["sport", "sport/tennis", "sport/golf"],
        ["dog sled", "sled dog", "tiger cat", "tiger", "cat"],
    ],
)
def test_names_with_marks_are_labels(scored, labels):
    assert scored(truth=labels, prediction=labels).metrics.accuracy == 1


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", ["index", "idx"])
def test_an_index_out_of_order(scored, first, name):
    rows = "".join(f"{n + first},{'aabbcc'[n]}\n" for n in (0, 2, 4, 1, 3, 5))
    run, truth = write("p.csv", f"{name},prediction\n{rows}"), write("g.txt", "a\na\nb\nb\nc\nc\n")
    with refused("out of order", f"--id {name}"):
        scored(run, truth_file=truth)
    assert scored(run, truth_file=truth, id=name).metrics.accuracy == 1


def test_an_index_of_classes_or_in_the_truth_s_order_stops_nothing(scored):
    truth = write("g.csv", "index,label\n7,b\n3,a\n5,b\n")
    for text in ("index,prediction\n7,b\n3,a\n5,b\n", "prediction\nb\na\nb\n"):
        assert scored(write("p.csv", text), truth_file=truth).metrics.accuracy == 1
    run = write("p.csv", "index,prediction\n1,b\n0,a\n1,b\n")
    assert scored(run, truth_file=write("g.txt", "b\na\nb\n")).metrics.accuracy == 1


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("truth,prediction\nspam,spam\nham,ham\nspam,spam", {}),
        ("truth,prediction\nspam,spam\nham,ham|spam", {"task": "multi-label"}),
        ("Kia B-CORP B-CORP\n\nKia B-CORP B-CORP", {"task": "spans"}),
    ],
)
def test_a_file_cut_inside_its_last_label(scored, text, options):
    assert scored(write("whole.csv" if "," in text else "whole.txt", text), **options).run.warnings == ()
    with refused("cut short"):
        scored(write("cut.csv" if "," in text else "cut.txt", text[:-2]), **options)


def test_a_cut_truth_or_a_cut_run_on_a_test_set(store):
    with refused("cut short"):
        store.truth("t", write("g.csv", "id,label\n1,spam\n2,ham\n3,sp"))
    store.truth("t", write("g.csv", "id,label\n1,spam\n2,ham\n3,spam"))
    with refused("cut short"):
        store.ingest(write("p.csv", "id,prediction\n1,spam\n2,ham\n3,sp"), test_set="t")


@pytest.mark.long
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("task", "true", "predicted", "metric", "value"),
    [
        ("single-label", {"x": "a", "y": "b"}, {"y": "a", "x": "a"}, "accuracy", 0.5),
        ("single-label", {"x": 1, "y": 0}, {"y": None, "x": 1}, "accuracy", 0.5),
        (
            "single-label",
            {"x": {"label": "a"}, "y": {"label": "b"}},
            {"y": {"pred": "b"}, "x": {"pred": "a"}},
            "accuracy",
            1,
        ),
        ("multi-label", {"x": ["a", "b"], "y": ["b", "c"]}, {"y": ["b"], "x": []}, "micro_recall", 0.25),
        ("ranking", {"x": ["a"], "y": ["b"]}, {"y": ["a", "b"], "x": ["a", "b"]}, "map", 0.75),
        ("fields", {"x": {"a": 1}, "y": {"a": 2}}, {"y": {"a": 2}, "x": {"a": 3}}, "micro_f1", 0.5),
    ],
)
def test_json_keyed_by_id(scored, task, true, predicted, metric, value, indent):
    run, truth = (write(name, json.dumps(it, indent=indent)) for name, it in (("p.json", predicted), ("g.json", true)))
    assert scored(run, truth_file=truth, task=task).metrics[metric] == value


def test_json_keyed_by_id_further_in_and_as_pandas_writes_it(scored):
    examples = {"7": {"gold": "a", "pred": "a"}, "8": {"gold": "a", "pred": "b"}}
    assert scored(write("p.json", json.dumps({"n": 2, "details": examples})), records="details").metrics.accuracy == 0.5
    pandas.DataFrame(table((1, "a", "a"), (3, "a", "b"))).to_json("frame.json")
    assert scored("frame.json").metrics.accuracy == 0.25
    with pytest.raises(EvalstoreError, match="repeats the id"):
        scored(write("p.json", '{"x": "a", "y": "a", "x": "b"}'), truth_file=write("g.json", '{"x": "a", "y": "a"}'))


@pytest.mark.long
@pytest.mark.parametrize(("uncertain", "f1"), [("1", 4 / 5), ("0", 6 / 9), ("", 6 / 8)])
def test_flags_with_blanks_and_uncertain_ones(store, uncertain, f1):
    truth = write("g.csv", "id,one,two\n1,1.0,\n2,-1.0,1.0\n3,0.0,1.0\n4,1.0,0.0\n5,,\n")
    run, how = write("p.csv", "id,one,two\n1,1,0\n2,1,1\n3,0,0\n4,1,1\n5,0,0\n"), {"task": "multi-label"}
    with refused("reads blanks as 0"):
        store.ingest(run, truth_file=truth, skip_unlabelled=True, **how)
    how["map"] = {"": 0, -1: uncertain}
    store.truth("t", truth, **how)
    for stored in (store.ingest(run, truth_file=truth, **how), store.ingest(run, test_set="t")):
        assert (stored.examples, store.metrics(stored).metrics.micro_f1) == (5, close(f1))


def test_a_blank_is_mapped_but_a_missing_or_pending_example_is_not(store):
    store.truth("t", write("g.csv", "id,label\n1,a\n2,\n3,\n"), map={"": "none"})
    whole = store.ingest(write("p.csv", "id,prediction\n1,a\n2,\n"), test_set="t", map={"": "none"})
    assert (whole.unanswered, store.metrics(whole).metrics.accuracy) == (1, close(2 / 3))
    assert (
        store.ingest(id=[1, 9], prediction=["a", "a"], test_set="t", partial=True, map={"": "none"}, name="r").pending
        == 1
    )
