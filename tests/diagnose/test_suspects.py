from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import close, refused, write


def ranked(result):
    return [(it.id, it.suggested, round(it.score, 6)) for it in result.suspects]


def test_the_score_sets_the_best_other_class_against_the_given_one_over_all_runs(store):
    write("a.csv", "id,truth,p_x,p_y,p_z\n1,x,.8,.1,.1\n2,x,.1,.2,.7\n3,y,.5,.4,.1\n4,z,.05,.9,.05\n")
    write("b.csv", "id,truth,p_z,p_y,p_x\n1,x,.1,.5,.4\n2,x,.6,.3,.1\n3,y,0,.9,.1\n4,z,.3,.3,.4\n")
    store.ingest(["a.csv", "b.csv"], score="p_*")
    alone = store.suspects("a", limit=2)
    assert (ranked(alone), alone.total, alone.evidence) == (
        [("4", "y", round(17 / 19, 6)), ("2", "z", 0.75)],
        3,
        "scores",
    )
    assert "not trained on these examples" in alone.notes[0]
    assert ranked(store.suspects("a", "b")) == [("2", "z", round(11 / 15, 6)), ("4", "y", round(17 / 31, 6))]


def test_logits_are_ranked_by_their_margin(store):
    store.ingest(truth=[1, 1, 0, 0, 1], score=[-0.2, -4, -1, 0.3, 3], threshold=0, name="one")
    assert [(it.id, it.suggested) for it in store.suspects("one").suspects] == [("2", "0"), ("4", "1"), ("1", "0")]
    write("many.csv", "truth,s_a,s_b\na,-1,2\nb,5,4.5\na,9,-9\n")
    store.ingest("many.csv", score="s_*")
    assert [it.score for it in store.suspects("many").suspects] == close([np.tanh(1.5), np.tanh(0.25)])


def test_without_scores_several_runs_must_agree(store):
    for name, answers in (("a", "bbbba"), ("b", "bbcab"), ("c", "bacaa")):
        store.ingest(truth=list("aaaab"), prediction=list(answers), name=name)
    found = store.suspects("a", "b", "c")
    assert ranked(found) == [("1", "b", 1), ("3", "c", 0.666667), ("2", "b", 0.333333), ("5", "a", 0.333333)]
    assert found.evidence == "agreement"
    with refused("has no scores", "several runs"):
        store.suspects("a", "a")


def test_repeated_answers_vote_on_their_example_s_one_label(store):
    answers = {"id": list("pppqqq"), "try": [1, 2, 3] * 2, "truth": ["a"] * 6, "prediction": list("babaab")}
    store.ingest(pd.DataFrame(answers), repeat="try", name="run")
    assert ranked(store.suspects("run")) == [("p", "b", 0.333333)]
    assert [it.id for it in store.examples("run", where="id=q", limit=2).examples] == ["q #3", "q #1"]


def test_each_label_of_a_set_is_doubted_by_itself(store):
    write("sets.csv", 'id,truth,p_a,p_b,p_c\n1,"a,b",.9,.05,.6\n2,c,.1,.2,.9\n3,a,.3,.1,.1\n')
    store.ingest("sets.csv", task="multi-label", score="p_*")
    assert ranked(store.suspects("sets")) == [("1", "a, c", 0.9), ("3", "(no labels)", 0.4)]


# The truth, what every run says of the second example, and how that is suggested.
TASKS = {
    "single-label": (["=a", "=a", "b"], "b", "b"),
    "multi-label": ([["a"], ["a"], ["b"]], ["a", "b"], "a, b"),
    "spans": ([["B-P", "O"], ["O", "O"], ["O", "B-P"]], ["B-P", "I-P"], "0–2 (P)"),
    "segmentation": (["a b", "cd e", "f"], "c d e", "c | d | e"),
    "ranking": ([["x"], ["y"], ["z"]], ["w", "y"], "add w"),
}


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_a_review_file_relabels_only_what_a_reviewer_changed(store, task):
    truth, answer, suggested = TASKS[task]
    ids = ["p", "q", "r"]
    store.truth(
        "gold", pd.DataFrame({"id": ids, "truth": truth, "label": "note"}), task=task, truth="truth", keep="label"
    )
    for name in ("one", "two"):
        frame = pd.DataFrame({"id": ids, "prediction": [truth[0], answer, truth[2]]})
        store.ingest(frame, name=name, task=task, test_set="gold")
    assert ranked(store.suspects("one", "two", output="review.csv")) == [("q", suggested, 1)]

    unreviewed = store.truth("gold", "review.csv")
    assert (unreviewed.version, [note.code for note in unreviewed.notes]) == (1, ["review_unedited"])
    review = pd.read_csv("review.csv", dtype=str, keep_default_na=False)
    review.assign(truth=review.suggested).to_csv("reviewed.csv", index=False)
    reviewed = store.truth("gold", "reviewed.csv")
    assert (reviewed.version, reviewed.changed, reviewed.added, reviewed.examples) == (2, 1, 0, 3)
    assert store.examples("one", only="wrong").total == store.suspects("one", "two").total == 0


@pytest.mark.slow
def test_a_review_file_leaves_the_test_set_s_columns_alone_whatever_they_are_called(store):
    write("gold.csv", 'ticket,intent,score,text\n007,a,5," =two,\nlines "\n8,b,,-\n')
    store.truth("gold", "gold.csv", id="ticket", truth="intent", slice=["intent", "text"], keep=["score", "text"])
    store.ingest(write("run.csv", "id,p_a,p_b\n007,.1,.9\n8,.8,.2\n"), score="p_*", test_set="gold")
    assert "evalstore truth gold review.csv" in store.suspects("run", output="review.csv").notes[-1]
    assert store.truth("gold", "review.csv").version == 1
    write("review.csv", Path("review.csv").read_text().replace("007,a,", "007,b,"))
    assert store.truth("gold", "review.csv").changed == 1
    assert store.metrics("run").metrics.accuracy == 0.5


@pytest.mark.slow
def test_a_run_with_its_own_truth_and_no_ids_is_adopted_and_then_corrected(store):
    store.ingest(truth=[1, 0, 1], score=[0.9, 0.2, 0.01], name="run")
    store.suspects("run", output="review.csv")
    store.truth("gold", adopt="run")
    assert store.truth("gold", "review.csv").changed == 0
    write("review.csv", Path("review.csv").read_text().replace("3,1,0,", "3,0,0,"))
    assert store.truth("gold", "review.csv").changed == 1
    assert store.metrics("run").metrics.accuracy == 1
