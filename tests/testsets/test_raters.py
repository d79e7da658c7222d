"""Several raters, and judges."""

import itertools
import json
from collections import Counter
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, f1_score

from tests.helpers import cli, close, labels_file, noisy, refused, truth_of, write

TRUE = np.random.default_rng(0).choice(list("abc"), 120, p=[0.6, 0.3, 0.1])


@pytest.fixture
def ratings():
    """Four raters, who each skip a fifth of the examples."""
    wide = pd.DataFrame({f"r{seed}": noisy(TRUE, 0.75, seed) for seed in range(1, 5)})
    return wide.mask(np.random.default_rng(9).random(wide.shape) < 0.2).dropna(how="all")


def long(wide):
    return wide.reset_index(names="id").melt("id", var_name="who", value_name="truth")


def test_agreement_is_that_of_krippendorff_and_scikit_learn(store, ratings):
    store.truth("t", long(ratings), rater_from="who")
    found = store.truth("t").agreement
    codes = ratings.map(lambda label: "abc".index(label), na_action="ignore").to_numpy(float).T
    assert found.alpha == close(krippendorff.alpha(codes, level_of_measurement="nominal"))
    assert [pair.raters for pair in found.pairs] == list(itertools.combinations(ratings, 2))
    for pair in found.pairs:
        first, second = ratings[list(pair.raters)].dropna().to_numpy().T
        assert (pair.examples, pair.kappa) == (len(first), close(cohen_kappa_score(first, second)))
        for row in pair.classes:
            sides = first == row.label, second == row.label
            assert (row.kappa, row.f1) == close((cohen_kappa_score(*sides), f1_score(*sides)))
    votes = {str(place): Counter(row.dropna()) for place, row in ratings.iterrows()}
    most = {key: [label for label in seen if seen[label] == max(seen.values())] for key, seen in votes.items()}
    assert all(label in most[key] for key, label in truth_of(store).items())
    assert [it.id for it in found.disputes] == [key for key in most if most[key][1:]]


def test_a_row_counts_as_often_in_agreement_as_in_metrics(store):
    for name, labels in (("ann", "abab"), ("bo", "abba")):
        store.truth("t", id=range(4), truth=list(labels), count=[50, 30, 2, 1], rater=name)
    sides, found = [np.repeat(it, [50, 30, 2, 1]) for it in ([0, 1, 0, 1], [0, 1, 1, 0])], store.truth("t").agreement
    expected = cohen_kappa_score(*sides), krippendorff.alpha(sides, level_of_measurement="nominal")
    assert (found.pairs[0].kappa, found.alpha) == close(expected)


def test_a_tie_favours_no_rater_and_no_order_of_loading(new_store):
    stores, files = (
        [new_store(), new_store()],
        {"ann": labels_file("a.csv", "a" * 400), "bo": labels_file("b.csv", "b" * 400)},
    )
    for store, order in zip(stores, (["ann", "bo"], ["bo", "ann"]), strict=True):
        for name in order:
            store.truth("t", files[name], rater=name)
    assert truth_of(stores[0]) == truth_of(stores[1])
    assert 160 < Counter(truth_of(stores[0]).values())["a"] < 240


@pytest.mark.long
def test_label_sets_are_voted_on_label_by_label(store):
    marks = np.random.default_rng(1).random((3, 60, 3)) < [0.5, 0.3, 0.2]
    for name, rows in zip("xyz", marks, strict=True):
        store.truth("t", pd.DataFrame(rows.astype(int), columns=["b", "a", "C"]), task="multi-label", rater=name)
    wanted = [sorted(np.array(["b", "a", "C"])[row], key=str.lower) for row in marks.sum(0) >= 2]
    assert [json.loads(truth_of(store)[str(n)]) for n in range(1, 61)] == wanted
    found = store.truth("t").agreement
    assert found.alpha == close(krippendorff.alpha(marks.reshape(3, -1).astype(int), level_of_measurement="nominal"))
    assert (found.disputed, found.pairs[0].kappa) == (0, close(cohen_kappa_score(marks[0].ravel(), marks[1].ravel())))
    assert found.pairs[0].classes[0].kappa == close(cohen_kappa_score(marks[0, :, 1], marks[1, :, 1]))
    ruled = store.truth("t", id=range(1, 61), truth=wanted)
    assert (ruled.changed, ruled.labelled) == (0, 60)


@pytest.mark.long
@pytest.mark.parametrize(
    ("task", "first", "second", "f1"),
    [
        ("spans", ["B-X I-X O B-Y", "B-X O"], ["B-X O O B-Y", "B-X O"], 2 / 3),
        ("segmentation", ["ab c d", "e"], ["a b c d", "e"], 6 / 9),
        ("ranking", [["p", "q"], ["r"]], [["p"], ["r"]], 4 / 5),
    ],
)
def test_raters_of_items_agree_by_f1_and_a_dispute_can_be_ruled_on(store, task, first, second, f1):
    store.truth("t", {"id": [1, 2] * 2, "who": list("aabb"), "truth": first + second}, task=task, rater_from="who")
    store.ingest(name="m", test_set="t", id=[1, 2], prediction=first)
    found = store.truth("t", output="todo.csv").agreement
    assert (found.pairs[0].f1, found.pairs[0].kappa, found.disputed) == (close(f1), None, 1)
    assert not store.truth("t", "todo.csv").new_version
    todo = pd.read_csv("todo.csv", dtype=str)
    todo.assign(truth=found.disputes[0].labels.a).to_csv("todo.csv", index=False)
    store.truth("t", "todo.csv")
    assert (store.truth("t").agreement.disputed, store.examples("m", only="wrong").total) == (0, 0)


def test_judgements_with_a_row_for_each_item_can_name_their_raters(store):
    rows = "query,item,relevance,who\nq,p,1,ann\nq,r,1,ann\nq,p,1,bo\nq,r,0,bo\n"
    store.truth("t", write("qrels.csv", rows), task="ranking", rater_from="who")
    assert store.truth("t").agreement.pairs[0].f1 == close(2 / 3)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("id,who,truth\n1,ann,a\n1,ann,b\n", "line 3, repeats the id '1 by ann'"),
        ("id,who,truth\n1,ann,a\n2,,b\n", "label for '2' with nothing in 'who'"),
        ("who,truth\nann,a\n", "needs the examples' ids"),
    ],
)
def test_a_bad_table_of_ratings(store, rows, words):
    with refused(words):
        store.truth("t", write("votes.csv", rows), rater_from="who")


def test_a_rater_corrects_and_withdraws_only_their_own_labels(store):
    for name in ("ann", "bo"):
        store.truth("t", labels_file(f"{name}.csv", "aab"), rater=name)
    store.ingest(name="m", test_set="t", id=[0, 1, 2], prediction=list("bab"))
    store.truth("t", labels_file("fix.csv", "b"), rater="ann")
    assert store.truth("t", "ann.csv", rater="ann").kept == 1
    assert store.truth("t", labels_file("bo.csv", "aa"), rater="bo", replace=True).retired == 0
    ann, bo = (store.metrics("m", rater=name) for name in ("ann", "bo"))
    assert (ann.metrics.accuracy, bo.metrics.accuracy, bo.run.examples) == (1, 1 / 2, 2)
    assert "labelled by bo alone" in bo.run.scored_on
    with refused("no rater or judge 'anne'", "'ann'"):
        store.metrics("m", rater="anne")


def test_a_report_gives_the_ceiling_and_the_leader_under_each_rater(store):
    raters = {"ann": noisy(TRUE, 0.85, 1), "bo": noisy(TRUE, 0.85, 2)}
    for name, labels in raters.items():
        store.truth("t", id=range(120), truth=labels, rater=name)
        store.ingest(name=f"like {name}", test_set="t", id=range(120), prediction=noisy(labels, 0.95, 3))
    report = store.report(output="report.html")
    between = f1_score(raters["ann"], raters["bo"], average="macro")
    for found in report.raters:
        assert (found.others, found.leader) == (close(between), f"like {found.rater}")
        assert found.scores["like bo"] == close(store.metrics("like bo", rater=found.rater).metrics.macro_f1)
    assert "Which run scores highest depends on the rater" in Path("report.html").read_text()


@pytest.fixture
def judged(store):
    store.truth("t", id=range(120), truth=noisy(TRUE, 0.7, 1), judge="big-model")
    for day in (1, 2):
        store.ingest(name="m", at=f"2026-03-0{day}", test_set="t", id=range(120), prediction=noisy(TRUE, 0.8, 4 + day))
    return store


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        *("truth t", "runs", "metrics m", "compare m~1 m", "history", "examples m", "suspects m m~1"),
        *(
            "check m --baseline m~1 --markdown out.md",
            "check m --min accuracy=0.1 --junit out.xml",
            "export m -o rows.csv",
        ),
        *(f"report -o out.{ending}" for ending in ("html", "md", "tex")),
        *(f"history -o out.{ending}" for ending in ("html", "md")),
    ],
)
def test_every_output_that_rests_on_a_judge_says_so(judged, command):
    done = cli(*command.split())
    written = [path.read_text() for path in Path().glob("out.*")]
    assert "model-labelled" in "".join(written or done.stdout.split())


def test_a_judge_stands_in_only_until_a_person_labels(judged):
    assert judged.sql("select model_labelled from run_metrics")[0].model_labelled
    judged.truth("t", id=range(40), truth=TRUE[:40])
    run, (pair,) = judged.metrics("m").run, judged.truth("t").agreement.judges
    assert (run.judge, run.examples, run.pending) == (None, 40, 80)
    assert pair.kappa == close(cohen_kappa_score(noisy(TRUE, 0.7, 1)[:40], TRUE[:40]))
    alone = judged.metrics("m", rater="big-model")
    assert (alone.run.judge, alone.metrics) == ("big-model", judged.metrics("m", truth_version=1).metrics)
    with refused("both a rater and a judge"):
        judged.truth("t", id=[1], truth=["a"], rater="big-model")


def test_a_judge_s_night_is_not_checked_against_people_s(store):
    for day, who in ((1, {}), (2, {"judge": "lenient"})):
        ids, answers = [f"{day}-{n}" for n in range(120)], noisy(TRUE, 0.7, day)
        store.truth("t", id=ids, truth=answers if who else TRUE, **who)
        store.ingest(name="m", at=f"2026-03-0{day}", test_set="t", partial=True, id=ids, prediction=answers)
    assert store.check("m", baseline="m~1").decided is False
    assert store.history().series[0].status.reason == "awaiting_truth"
