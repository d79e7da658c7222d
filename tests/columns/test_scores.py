import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.helpers import cli, close, refused, write

WIDE = "truth,p_cat,p_dog,p_owl\ncat,0.6,0.3,0.1\ndog,0.5,0.4,0.1\nowl,0.1,0.2,0.7\n"


def test_a_score_for_each_class_by_name_prefix_or_list(scored):
    write("list.jsonl", "".join(f'{{"truth": "{line[:3]}", "p": [{line[4:]}]}}\n' for line in WIDE.splitlines()[1:]))
    results = [
        scored(write("p.csv", WIDE), score="p_*"),
        scored("p.csv", score=["p_owl", "p_cat", "p_dog"]),
        scored("list.jsonl", score="p", classes=["cat", "dog", "owl"]),
    ]
    for result in results:
        assert (result.metrics.accuracy, result.metrics.macro_roc_auc) == close((2 / 3, 1))
        assert (result.metrics.log_loss, result.metrics.ece) == close((-np.log(0.6 * 0.4 * 0.7) / 3, 1.2 / 3))


def test_margins_give_curves_but_no_probability_metrics(scored):
    result = scored(truth=[1, 1, 0, 0], score=[2.0, -0.5, 0.0, -3.0], threshold=0)
    assert (result.metrics.roc_auc, result.metrics.accuracy, result.metrics.log_loss, result.metrics.ece) == (
        0.75,
        0.5,
        None,
        None,
    )
    assert "leave [0, 1]" in result.notes[-1]


def test_a_single_precision_score_reaches_its_own_threshold(scored):
    assert scored(truth=[1, 0], score=np.array([0.7, 0.1], dtype=np.float32), threshold=0.7).metrics.recall == 1


def test_an_example_that_the_run_lacks_ranks_last(scored):
    gold = write("gold.csv", "id,truth\n1,1\n2,0\n3,1\n")
    result = scored(write("p.csv", "id,s\n1,0.9\n2,0.2\n"), truth_file=gold, score="s")
    assert (result.metrics.roc_auc, result.metrics.brier, result.run.unanswered) == (0.5, None, 1)


def test_the_winner_s_confidence_gives_calibration_only(scored):
    result = scored(truth=list("aabb"), prediction=list("abbb"), confidence=[0.9, 0.9, 0.6, 0.55])
    assert result.metrics.ece == close((0.8 + 0.85) / 4)
    assert "roc_auc" not in result.metrics


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("truth,s\n1,0.9\n0,inf\n", {"score": "s"}, ["line 3", "'inf'"]),
        ("truth,s\n1,0.9\n0,\n", {"score": "s"}, ["line 3", "finite"]),
        ("truth,s\n1,2.5\n0,-1\n", {"score": "s"}, ["line 2", "--threshold"]),
        ("truth,s\nok,0.1\nbad,0.9\n", {"score": "s"}, ["--positive"]),
        ("truth,s\na,0.1\nb,0.9\nc,0.2\n", {"score": "s", "positive": "a"}, ["'b' and 'c'"]),
        ("truth,prediction,s\na,a,91\n", {"confidence": "s"}, ["line 2", "0 to 1"]),
        (WIDE, {"score": ["p_cat", "p_dog"]}, ["'owl'", "--class"]),
        ('truth,s\n0,"[0.5, 0.5]"\n1,[1]\n', {"score": "s"}, ["line 3", "1 score"]),
    ],
)
def test_unusable_scores_are_refused(store, text, options, words):
    with refused(*words):
        store.ingest(write("p.csv", text), **options)


def test_an_unused_column_of_scores_gets_a_hint():
    result = cli("ingest", write("p.csv", "truth,prediction,x\na,a,0.25\n"))
    assert (result.exit_code, "'x'" in result.stderr, "--score" in result.stderr) == (0, True, True)


def test_single_precision_scores_in_lists_are_read_as_they_print(store):
    rows = np.array([[0.3, 0.7], [0.7, 0.3]], dtype=np.float32)
    table = pa.table({"truth": [1, 0], "p": pa.array(list(rows), pa.list_(pa.float32()))})
    runs = [
        store.ingest(table, score="p", name="list"),
        store.ingest(table, score="p.1", name="item"),
        store.ingest(truth=[1, 0], score=list(rows), name="arrays"),
    ]
    assert [store.thresholds(run).best.threshold for run in runs] == [0.7] * 3


@pytest.mark.slow
def test_thresholds_and_rescoring(store):
    run = store.ingest(
        truth=[1, 0, 1, 1, 0, 0], score=[0.9, 0.8, 0.6, 0.4, 0.3, 0.1], slice={"s": list("xxxyyy")}, name="r"
    )
    assert store.thresholds(run).best.threshold == 0.4
    assert store.thresholds(run, min_precision=0.8).best.threshold == 0.9
    assert store.thresholds(run, min_recall=0.6).best.precision == 0.75
    assert "flatters" in store.thresholds(run).notes[0]
    nothing = store.thresholds(run, min_precision=0.9, min_recall=0.9)
    assert (nothing.best, "No threshold" in nothing.notes[0]) == (None, True)
    rescored = store.metrics(run, threshold=0.4, by="s", intervals=True, resamples=100)
    assert (rescored.metrics.f1, rescored.slices[1].metrics.accuracy, rescored.intervals.recall[1]) == (
        close(6 / 7),
        1,
        1,
    )
    wide = store.ingest(write("p.csv", WIDE), score="p_*")
    assert store.thresholds(wide, label="dog").best.threshold == 0.4
    with refused("--label"):
        store.thresholds(wide)
    with refused("No threshold decides"):
        store.metrics(wide, threshold=0.5)


@pytest.mark.slow
def test_score_columns_keep_their_classes_in_any_order(scored):
    names = [f"class {letter}" for letter in "abcdefghijkl"]
    frame = pd.DataFrame(np.eye(12), columns=[f"p_{index}" for index in range(12)]).assign(truth=names)
    frame.to_json("p.jsonl", orient="records", lines=True)
    assert scored("p.jsonl", score="p_*", classes=names).metrics.accuracy == 1
    assert scored(truth=[0, 1], score=pd.DataFrame({1: [0.1, 0.9], 0: [0.9, 0.1]})).metrics.roc_auc == 1
    pets = write("p.csv", "truth,dog,cat\ncat,0.1,0.9\n")
    assert scored(pets, score=["dog", "cat"], classes=["cat", "dog"]).metrics.accuracy == 1
    assert "'prob_0'" in scored(write("p.csv", "truth,prob_0\n0,0.9\n1,0.2\n"), score="prob_0").run.warnings[0]
