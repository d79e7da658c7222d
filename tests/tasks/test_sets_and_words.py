import numpy as np
import pandas as pd
import pytest

from tests.helpers import close, refused, write

TRUTH, PREDICTION = [["a", "b"], [], ["c"]], [["a"], [], ["b", "c"]]
COUNTS = [("a", 1, 0, 0, 2), ("b", 0, 1, 1, 1), ("c", 1, 0, 0, 2)]


def counts(result):
    return [(row.label, row.tp, row.fp, row.fn, row.tn) for row in result.classes]


@pytest.mark.long
@pytest.mark.parametrize(
    "text",
    [
        "truth,prediction\na|b,a\n,\nc,c|b|b\n",
        'truth,prediction\n"a, b",a\n,\nc,"b, c"\n',
        "truth,prediction\n\"['a', 'b']\",['a']\n[],[]\n\"('c',)\",['b' 'c']\n",
        "id,truth,prediction\n1,a;b,a\n,,\n2,,\n3,c,b;c\n",
    ],
)
def test_label_sets_in_cells(scored, text):
    result = scored(write("p.csv", text), task="multi-label")
    assert counts(result) == COUNTS
    assert (result.metrics.exact_match, result.metrics.samples_f1) == close((1 / 3, 4 / 9))
    assert "1 of 3 examples rightly have no label" in result.notes[0]


@pytest.mark.slow
def test_lists_wide_tables_matrices_and_scores_agree(scored):
    pd.DataFrame({"truth": TRUTH, "prediction": PREDICTION}).to_parquet("p.parquet")
    gold = write("gold.csv", "a,b,c\n1,1,0\n0,0,0\n0,0,1\n")
    np.save("flags.npy", np.array([[1, 0, 0], [0, 0, 0], [0, 1, 1]], dtype=bool))
    np.save("scores.npy", np.array([[0.9, 0.4, 0.1], [0.2, 0.1, 0.3], [0.1, 0.5, 0.8]]))
    write("wide.csv", ",C,B,A\n0,0,0,1.0\n1,0,0,0\n2,TRUE,1,0\n")
    write("scores.csv", "a,b,c\n0.9,0.4,0.1\n0.2,0.1,0.3\n0.1,0.5,0.8\n")
    write("one.csv", "y_a,y_b,y_c,p_a,p_b,p_c\n1,1,0,1,0,0\n0,0,0,0,0,0\n0,0,1,0,1,1\n")
    assert counts(scored("p.parquet", task="multi-label")) == COUNTS
    assert counts(scored("one.csv", truth="y_*", prediction="p_*", task="multi-label")) == COUNTS
    for name in ("flags.npy", "scores.npy", "wide.csv"):
        assert counts(scored(name, truth_file=gold, task="multi-label")) == COUNTS, name
    rescored = scored("scores.csv", truth_file=gold, score="*", task="multi-label", show={"threshold": 0.35})
    assert (rescored.metrics.micro_recall, rescored.metrics.exact_match) == close((1, 2 / 3))
    assert rescored.classes[1].roc_auc == 0.5


def test_ambiguous_label_sets_are_refused(store):
    gold = write("gold.csv", "a,b\n1,0\n")
    with refused("--separator"):
        store.ingest(write("p.csv", 'truth,prediction\na|b,"a,b"\n'), task="multi-label")
    with refused("line 2", "'0.7'", "--score"):
        store.ingest(write("p.csv", "a,b\n0.7,0\n"), truth_file=gold, task="multi-label")
    with refused("'c'", "label columns"):
        store.ingest(write("p.csv", "a,c\n1,0\n"), truth_file=gold, task="multi-label")
    with refused("--task multi-label"):
        store.ingest(truth=TRUTH, prediction=PREDICTION, name="sets")
    with refused("row 1", "only 0 and 1"):
        store.ingest(truth=[[1, -1], [-1, 1]], prediction=[[-1, 1], [1, -1]], task="multi-label", name="signs")


@pytest.mark.long
def test_two_flags_are_a_vector_unless_the_other_side_shows_sets(scored):
    def matches(truth, **options):
        return scored(truth=truth, task="multi-label", **options).metrics.exact_match

    eye = np.eye(2, dtype=int)
    assert matches(eye, prediction=1 - eye) == 0
    assert matches(eye, prediction=[[1, 1], [0, 1]]) == 0.5
    assert matches(eye, score=eye * 0.8 + 0.1) == 1
    assert matches([[0, 1]] * 2, prediction=[[0], [1, 0]], classes=[0, 1]) == 0.5
    assert matches(["[ True False  True]"] * 2, prediction=["tensor([1, 0, 1])", "array([1., 0., 0.])"]) == 0.5
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1], "gold": [0, 1]})
    assert matches(frame, prediction=frame[["b", "gold", "a"]]) == 1
    frame.to_csv("wide.csv", index=False)
    assert scored("wide.csv", truth_file="wide.csv", task="multi-label").metrics.macro_f1 == 1


@pytest.mark.parametrize("stray", [[[1, 0, 1], [0, np.nan, 0]], [[1, 0, 1], [0, 1, -100]], [[1, 0, 1], [0, 1]]])
def test_a_stray_cell_does_not_turn_vectors_into_sets(store, stray):
    with refused("vectors"):
        store.ingest(truth=[[1, 0, 1], [0, 1, 0]], prediction=stray, task="multi-label", name="r")


def test_no_answer_is_no_exact_match_and_survives_a_csv(store):
    run = store.ingest(truth=[["a"], [], []], prediction=[["a"], [], None], task="multi-label", name="r")
    again = store.ingest(store.export(run, "r.csv").path, task="multi-label", name="again")
    for found in (run, again):
        assert (found.unanswered, store.metrics(found).metrics.exact_match) == (1, close(2 / 3))


def test_words_match_by_offsets(scored):
    gold = write("gold.txt", "今天 天气 好\n\nab a b\nx y\nlast one\n")
    result = scored(write("p.txt", "今天\u3000天\t气  好\n\na b ab\nx z\n\n"), truth_file=gold, task="segmentation")
    assert counts(result) == [("word", 4, 5, 6, None)]
    assert (result.run.examples, result.run.unanswered) == (4, 1)
    assert "line 4" in result.run.warnings[0]


def test_a_bad_cell_in_a_wide_table_is_named_with_its_own_line(store):
    gold = write("gold.csv", "a,b\n1,0\n0,1\n1,1\n")
    with refused("p.csv, line 4: 'b' is '2'"):
        store.ingest(write("p.csv", "a,b\n1,0\n0,1\n1,2\n"), truth_file=gold, task="multi-label")
    with refused("gold.csv, line 3: 'a' is ''"):
        store.ingest("gold.csv", truth_file=write("x/gold.csv", "a,b\n1,0\n,1\n1,1\n"), task="multi-label")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("truth,prediction\n['a'],['a']\n,['b']\n['b'],\n", {}),
        ('truth,prediction\n"[1, 0]","[1, 0]"\n,"[1, 1]"\n"[0, 1]",\n', {"classes": ["a", "b"]}),
        ("y_a,y_b,p_a,p_b\nyes,no,1,0\n,,0,1\nNo,Yes,,\n", {"truth": "y_*", "prediction": "p_*"}),
    ],
    ids=["lists", "vectors", "columns"],
)
def test_a_blank_among_lists_or_flags_is_missing_and_no_empty_set(scored, text, options):
    with refused("line 3", "empty truth", "--skip-unlabelled"):
        scored(write("p.csv", text), task="multi-label", **options)
    result = scored("p.csv", task="multi-label", skip_unlabelled=True, **options)
    assert (counts(result), result.run.unanswered) == ([("a", 1, 0, 0, 1), ("b", 0, 0, 1, 1)], 1)


@pytest.mark.slow
def test_lists_that_may_be_vectors_are_not_quietly_taken_as_sets(scored):
    truth, prediction = np.array([[1, 0, 0], [0, 1, 1]]), np.array([[0, 1, 0], [0, 1, 1]])

    def spelled(yes, no):
        sides = {"truth": truth, "prediction": prediction}
        return scored(task="multi-label", **{key: np.where(flags, yes, no).tolist() for key, flags in sides.items()})

    assert (spelled("yes", "no").metrics.exact_match, spelled("yes", "no").run.warnings) == (0.5, ())
    assert "write 0 and 1" in spelled("on", "off").run.warnings[0]
    narrow = {"truth": truth[:, :1], "prediction": prediction[:, :1], "task": "multi-label"}
    assert "classes=" in scored(**narrow).run.warnings[0]
    assert counts(scored(**narrow, classes=["a"])) == [("a", 0, 0, 1, 1)]
