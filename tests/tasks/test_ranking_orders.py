"""Ranks, ties, distances, padding and repeats."""

import numpy as np
import pyarrow.parquet
import pytest

from tests.helpers import close, refused, write


@pytest.fixture
def mrr(scored):
    def score(text, **options):
        found = scored(
            write("r.csv", text), truth_file=write("g.csv", "user,item\nu,a\nu,a\n"), task="ranking", **options
        )
        return found.metrics.mrr, [note.code for note in found.run.warnings]

    return score


@pytest.mark.long
def test_a_table_s_own_ranks(mrr):
    assert mrr("user,item,rank,score\nu,b,2,4\nu,a,1,4\nu,c,3,4\n") == (1, [])
    assert mrr("user,item,score\nu,b,4\nu,a,4\nu,c,4\n") == (close(1 / 3), ["tied_scores"])
    distances = "user,item,rank,score\nu,a,1,0.1\nu,b,2,0.5\n"
    assert mrr(distances) == (1, ["scores_rise_with_rank"])
    assert mrr(distances, score="score") == (0.5, ["scores_rise_with_rank"])
    reranked = "user,item,rank,score\nu,b,1,0.5\nu,a,2,0.9\nu,c,3,0.1\n"
    with refused("different orders", "--score score", "--rank rank"):
        mrr(reranked)
    assert (mrr(reranked, score="score"), mrr(reranked, rank="rank")) == ((1, []), (0.5, []))


def test_distances(mrr, scored):
    text = "user,item,distance\nu,a,0.1\nu,b,0.5\n"
    assert mrr(text) == (1, [])
    with refused("--rank distance"):
        mrr(text, score="distance")
    given = {"truth": [["a"]] * 40, "prediction": [{"a": 0.1, "b": 0.5, "c": 0.7}] * 40, "task": "ranking"}
    assert [note.code for note in scored(**given).run.warnings] == ["worse_than_chance"]
    assert scored(**given, rank="prediction").metrics.mrr == 1


def test_a_trec_run_follows_trec_eval_unless_its_ranks_are_asked_for(scored):
    run, truth = write("r.run", "q Q0 a 1 1 x\nq Q0 b 2 1 x\n"), write("g.qrels", "q 0 a 1\n")
    assert [scored(run, truth_file=truth, task="ranking", rank=it).metrics.mrr for it in (None, "rank")] == [0.5, 1]


def test_a_guesser_gets_no_warning(scored):
    rng = np.random.default_rng(0)
    prediction = [dict(zip("abcde", rng.random(5), strict=True)) for _ in range(300)]
    assert scored(truth=[["a"]] * 300, prediction=prediction, task="ranking").run.warnings == ()


@pytest.mark.parametrize(("pad", "options"), [(-1, {}), (None, {}), (0, {"ignore_label": 0})])
def test_padding_is_no_item(scored, pad, options):
    found = scored(truth=[[4, pad], [2, 3]], prediction=[[7, 4, pad, pad], [2, 3, 5, 9]], task="ranking", **options)
    assert (found.metrics.map, found.metrics.macro_precision) == (0.75, 0.5)


def test_minus_one_among_items_is_an_item(scored):
    assert scored(truth=[[-1]], prediction=[[-1, 3]], task="ranking").metrics.map == 1


def test_an_item_counts_once_and_its_repeat_wastes_a_place(scored):
    found = scored(truth=[["a", "b", "a"]], prediction=[["a", "a", "b"]], task="ranking")
    assert (found.metrics.map, found.run.warnings[0].code) == (close((1 + 2 / 3) / 2), "repeated_items")
    with refused("another grade"):
        scored(write("r.run", "q Q0 a 1 1 x\n"), truth_file=write("g.qrels", "q 0 a 1\nq 0 a 2\n"), task="ranking")


@pytest.mark.parametrize(("name", "options"), [("score", {}), ("pred", {"score": "pred"})])
def test_a_table_with_no_items(scored, name, options):
    file = write("r.csv", f"qid,label,{name}\nq,0,0.9\nr,2,0.8\nq,1,0.5\nr,0,0.1\n")
    assert scored(file, task="ranking", **options).metrics.map == 0.75


def test_an_item_with_a_null_score_was_not_retrieved(scored):
    pyarrow.parquet.write_table(
        pyarrow.table({"truth": [["a"], ["c"]], "prediction": [{"a": 0.9, "b": 0.1}, {"b": 0.1, "c": 0.9}]}),
        "p.parquet",
    )
    found = scored("p.parquet", task="ranking").metrics
    assert (found.mrr, found.macro_precision) == (1, 0.5)


def test_a_distance_beside_a_score_orders_nothing_and_a_blank_rank_comes_last(mrr):
    assert mrr("user,item,score,distance\nu,a,0.9,5\nu,b,0.5,1\nu,c,0.1,9\n") == (1, [])
    assert mrr("user,item,score,rank\nu,a,0.5,1\nu,b,0.5,\n")[0] == 1
    with refused("score or rank"):
        mrr("user,item,prediction,distance\nu,a,0.9,5\nu,b,0.5,1\n")


def test_an_item_may_have_a_column_s_name(scored):
    run = write("r.json", '{"q1": {"gold": 0.9, "oil": 0.1}, "q2": {"tin": 0.9, "oil": 0.1}}')
    assert scored(run, truth_file=write("g.qrels", "q1 0 gold 1\nq2 0 tin 1\n"), task="ranking").metrics.mrr == 1
