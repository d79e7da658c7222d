import numpy as np
import pandas as pd
import pytest

from evalstore.columns import limits
from tests.helpers import close, pairs, refused, write


@pytest.mark.parametrize(
    ("truth", "prediction", "labels", "accuracy"),
    [
        (["1", "2", "10"], ["1.0", "2.000000000000000000e+00", "10.00"], ["1", "2", "10"], 1),
        (["1.0", "2.0"], ["1", "2"], ["1.0", "2.0"], 1),
        (["007", "7", "3.1", "3.10"], ["7", "7", "3.1", "3.1"], ["3.1", "3.10", "007", "7"], 0.5),
        (["1", "0"], ["True", "FALSE"], ["0", "1"], 1),
        (["True", "False"], ["true", "0"], ["0", "False", "True"], 0.5),
        (["true", "1", "x"], ["1", "true", "x"], ["1", "true", "x"], 1 / 3),
        (["café", "NA"], ["\xa0cafe\u0301 ", "NA"], ["café", "NA"], 1),
    ],
)
def test_which_spellings_are_one_label(scored, truth, prediction, labels, accuracy):
    result = scored(truth=truth, prediction=prediction)
    assert ([row.label for row in result.classes], result.metrics.accuracy) == (labels, close(accuracy))


@pytest.mark.parametrize(
    ("prediction", "warning"),
    [
        (["Cat", "hot dog"], "differs only in case"),
        (["cat.", "hot_dog"], "punctuation"),
        (["\uff43at", "hot dog"], "punctuation"),
        (["0", "1"], "share no label"),
        (["None", "cat"], "'None'"),
    ],
)
def test_labels_that_were_probably_meant_to_match_are_warned_of(store, prediction, warning):
    store.ingest(truth=["cat", "hot dog"], prediction=prediction, name="r", insist=True)
    assert warning in " ".join(store.runs()[0].warnings)


def test_a_slip_in_the_truth_is_warned_of_but_not_labels_that_are_merely_alike(store):
    (warning,) = store.ingest(truth=["dog", "dog.", "C", "C#", "C++"], prediction=["dog"] * 5, name="r").warnings
    assert warning.endswith(": 'dog' / 'dog.'.")


def test_ignoring_case_keeps_the_truth_s_spelling(scored):
    result = scored(truth=["Cat", "dog"], prediction=["CAT", "Dog"], ignore_case=True, positive="cat")
    assert ([row.label for row in result.classes], result.metrics.f1, result.run.positive) == (["Cat", "dog"], 1, "Cat")


def test_runs_that_spell_the_truth_differently_are_paired(store):
    runs = [
        store.ingest(truth=truth, prediction=[1, 1], name=name)
        for name, truth in (("a", [True, False]), ("b", ["1.0", "0.0"]))
    ]
    assert store.compare(*runs, metric="recall[true]").comparisons[0].paired


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"truth": [1, 0, 1], "prediction": [1, 0, 0.5]}, ["--score"]),
        (pairs("aa bb") | {"positive": "c"}, ["'c'", "nowhere"]),
        (pairs("aa bb") | {"weight": [1, -2]}, ["row 2", "'-2"]),
        (pairs("aa bb") | {"weight": [1, float("nan")]}, ["row 2", "weight"]),
        (pairs("aa bb") | {"weight": [0, 0]}, ["weight above 0"]),
        (pairs("aa bb") | {"count": [1, 1.5]}, ["row 2", "whole number"]),
        (pairs("aa bb") | {"id": ["x", " x"]}, ["row 2", "'x'", "row 1"]),
        (pairs("aa bb") | {"id": ["x", None]}, ["row 2", "empty id"]),
        (pairs("aa bb") | {"scheme": "iob2"}, ["--task spans"]),
        (pairs("aa bb") | {"tags": "a=b"}, ["'tag'"]),
        ({"truth": ["a", "b"], "prediction": ["a"]}, ["truth has 2", "prediction has 1"]),
        (
            {"truth": np.arange(limits.CLASSES + 1), "prediction": np.zeros(limits.CLASSES + 1)},
            ["200,000 classes", "--truth"],
        ),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(store, options, words):
    with refused(*words):
        store.ingest(name="r", **options)


def test_weights_with_a_decimal_comma_but_no_thousands(scored, store):
    assert scored(write("p.csv", "truth;prediction;w\na;a;1,5\nb;a;0,5\n"), weight="w").metrics.accuracy == 0.75
    with refused("line 2", "thousands"):
        store.ingest(write("p.csv", "truth;prediction;n\na;a;1.000\n"), count="n")
    with refused("line 3", "'1,000'", "thousands"):
        store.ingest(write("p.tsv", "truth\tprediction\tw\na\ta\t250\nb\ta\t1,000\n"), weight="w")


def test_unlabelled_and_weightless_rows_are_absent(scored):
    result = scored(truth=["a", None, "c", "b"], prediction=list("aacb"), weight=[1, 1, 0, 1], skip_unlabelled=True)
    assert (result.run.examples, [row.label for row in result.classes]) == (2, ["a", "b"])


def test_matching_by_id(scored, store):
    gold = write("gold.csv", "id,label,region\n1,a,x\n2,b,x\n3,b,\n")
    result = scored(write("p.csv", "id,label\n2,b\n1,b\n"), truth_file=gold, slice="region", show={"by": "region"})
    assert (result.metrics.accuracy, result.run.unanswered) == (close(1 / 3), 1)
    assert [(part.value, part.examples, part.small) for part in result.slices] == [("x", 2, True), ("", 1, True)]
    for text, words in [
        ("id,label\n1,a\n9,a\n", ["line 3", "'9'"]),
        ("label\na\nb\nb\n", ["id column"]),
        ("id,label,guess\n1,a,a\n", ["--prediction"]),
    ]:
        with refused(*words):
            store.ingest(write("p.csv", text), truth_file=gold)


def test_matching_by_position(scored, store):
    gold = write("gold.labels", "gold\nsilver\ngold\nsilver\n")
    result = scored(write("p.txt", "\nsilver\ngold\n\n"), truth_file=gold)
    assert (result.run.examples, result.run.unanswered, result.metrics.accuracy) == (4, 2, 0.5)
    for text in (
        "pred\ngold\n\ngold\nsilver\n",
        "pred\ngold\n\ngold\nsilver\n\n\n",
        "pred,x\ngold,1\n,\ngold,1\ngold,1\nsilver,1\n",
    ):
        assert scored(write("p.csv", text), truth_file=gold).metrics.accuracy == 0.75
    with refused("has 5 examples", "has 4"):
        store.ingest(write("p.txt", "a\na\na\na\n\n"), truth_file=gold)


def test_an_id_under_another_name_is_not_matched_by_position(scored, store):
    gold, run = write("gold.csv", "ImageId,Label\n1,0\n2,1\n"), write("p.csv", "ImageId,Label\n2,1\n1,0\n")
    with refused("--id"):
        store.ingest(run, truth_file=gold)
    with refused("line 2", "'ImageId'", "another order"):
        store.ingest(run, truth_file=gold, prediction="Label")
    assert scored(run, truth_file=gold, id="ImageId").metrics.accuracy == 1
    assert scored(gold, truth_file=gold, prediction="Label").run.warnings == ()
    assert "'8'" in scored(write("p.csv", "ImageId,pred\n8,0\n9,1\n"), truth_file=gold).run.warnings[0]


def test_a_slice_may_share_an_option_s_name(scored):
    result = scored(
        **pairs("aa ba"), weight=[9, 1], slice={"weight": ["x", "x"], "truth": ["p", "q"]}, show={"by": "truth"}
    )
    assert (result.metrics.accuracy, [part.value for part in result.slices]) == (0.9, ["p", "q"])


def test_a_shuffled_index_is_not_matched_by_position(store):
    frame = pd.DataFrame(pairs("aa ab aa"))
    shuffled = frame.iloc[[2, 0, 1]]
    shuffled[["prediction"]].to_csv("p.csv")
    with refused("out of order", "--id index"):
        store.ingest("p.csv", truth_file=write("gold.txt", "a\na\na\n"))
    result = store.compare(store.ingest(frame, name="a"), store.ingest(shuffled, name="b"))
    assert not result.comparisons[0].paired
    assert "different orders" in result.notes[0]


def test_a_slice_column_with_many_values_is_capped(scored):
    users = np.concatenate([np.arange(2000), np.arange(50)])
    result = scored(truth=["a"] * len(users), prediction=["a"] * len(users), slice={"user": users}, show={"by": "user"})
    assert len(result.slices) == limits.SLICE_VALUES
    assert sum(part.examples == 2 for part in result.slices) == 50
    assert "2,000 values" in result.run.warnings[0]


def test_only_the_same_run_on_the_same_day_is_a_retry(store):
    first, second = write("one.csv", "truth,prediction\na,a\n"), write("two.csv", "truth,prediction\na,b\n")
    calls = [
        (first, "01"),
        (first, "01T23:00"),
        (first, "02"),
        (second, "02T01:00"),
        (first, "02T02:00"),
        (first, "03T00:30+01:00"),
    ]
    assert [store.ingest(file, name="m", at=f"2026-03-{at}").id for file, at in calls] == [1, 1, 2, 3, 4, 4]
    assert [store.ingest(**pairs(text), name="frame").retry for text in ("aa ab", "aa ab", "ab aa")] == [
        False,
        True,
        False,
    ]


def test_every_column_like_an_id_is_held_against_the_order(scored):
    gold = write("gold.csv", "set_name,ImageId,truth\ns,1,a\ns,2,b\ns,3,c\ns,3,c\n")
    with refused("'ImageId'", "another order"):
        scored(write("p.csv", "set_name,ImageId,pred\ns,2,b\ns,1,a\ns,3,c\ns,3,c\n"), truth_file=gold)
    other = write("p.csv", "set_name,ImageId,pred\ns,7,b\ns,1,a\ns,3,c\ns,3,c\n")
    assert "'7' in 'ImageId'" in scored(other, truth_file=gold).run.warnings[0]


def test_series_with_one_index_in_two_orders_are_refused(scored):
    truth = pd.Series(["a", "b", "c"], index=[7, 5, 9])
    with refused("different orders", ".to_numpy()"):
        scored(truth=truth, prediction=truth.sort_index())
    assert scored(truth=truth, prediction=truth.reset_index(drop=True)).metrics.accuracy == 1


def test_a_lone_score_from_a_frame_keeps_its_name(scored):
    chances = pd.DataFrame({"ham": [0.9, 0.2]})
    for score in (chances, chances.ham):
        assert (
            "score of the positive class" in scored(truth=["ham", "spam"], score=score, positive="spam").run.warnings[0]
        )
