import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.helpers import close, refused, write

ITEMS = st.sampled_from([f"d{number}" for number in range(12)])
QUERIES = st.sampled_from(["q1", "q2", "q3", "q4"])
NAMES = {
    "map": "map",
    "mrr": "recip_rank",
    "macro_precision": "set_P",
    "macro_recall": "set_recall",
    "macro_f1": "set_F",
    "precision_at_5": "P_5",
    "recall_at_3": "recall_3",
    "ndcg_at_3": "ndcg_cut_3",
    "ndcg_at_10": "ndcg_cut_10",
}


@pytest.mark.slow
@given(
    st.dictionaries(QUERIES, st.dictionaries(ITEMS, st.integers(0, 3), min_size=1), min_size=2),
    st.dictionaries(QUERIES, st.dictionaries(ITEMS, st.sampled_from([0.5, 1.0, 2.0, -1.0]), min_size=1), min_size=3),
)
def test_rankings_equal_trec_eval_s(scored, judgements, run):
    write(
        "qrels",
        "".join(f"{query} 0 {item} {grade}\n" for query, items in judgements.items() for item, grade in items.items()),
    )
    write(
        "run",
        "".join(f"{query} Q0 {item} 0 {score} x\n" for query, items in run.items() for item, score in items.items()),
    )
    found = scored("run", truth_file="qrels", task="ranking", show={"k": [3]})
    expected = pytrec_eval.RelevanceEvaluator(judgements, set(NAMES.values())).evaluate(run)
    for ours, theirs in NAMES.items():
        assert found.metrics[ours] == close(sum(values[theirs] for values in expected.values()) / len(judgements)), ours
    assert found.run.unanswered == len(judgements.keys() - run.keys())
    assert found.classes == ()


@pytest.mark.slow
def test_tables_and_lists_give_the_same_values(scored):
    write("clicks.csv", "user,item\nu1,b\nu1,z\nu2,a\n")
    write("by_score.csv", "user,item,score\nu1,a,0.9\nu1,b,0.5\nu2,a,0.7\nu2,c,0.1\n")
    write("by_rank.csv", "user,item,rank\nu2,c,2\nu1,b,2\nu1,a,1\nu2,a,1\n")
    write("both.csv", "query,doc,score,relevance\nu1,a,0.9,0\nu1,b,0.5,1\nu1,z,,1\nu2,a,0.7,1\nu2,c,0.1,\n")
    results = [scored(name, truth_file="clicks.csv", task="ranking") for name in ("by_score.csv", "by_rank.csv")]
    results.append(scored("both.csv", task="ranking"))
    results.append(
        scored(id=["u1", "u2"], truth=[["b", "z"], ["a"]], prediction=[["a", "b"], ["a", "c"]], task="ranking")
    )
    for result in results:
        found = result.metrics
        assert (found.map, found.mrr, found.f1_at_1, found.micro_recall) == close((5 / 8, 3 / 4, 1 / 2, 2 / 3))
    assert len({result.run.test_set for result in results}) == 1


@pytest.mark.parametrize(
    ("truth", "prediction", "options"),
    [
        ({"a": 0, "b": 1}, {"b": 0.1, "a": 0.9}, {}),
        ("{'a': 0, 'b': 2}", "['a', 'b']", {}),
        ([2], [1.0, 2.0], {}),
        ("b", ["a", "b"], {}),
        ("b", "a  b", {"separator": " "}),
    ],
)
def test_each_way_to_write_a_query_s_items(scored, truth, prediction, options):
    assert scored(truth=[truth], prediction=[prediction], task="ranking", **options).metrics.map == 0.5


@pytest.mark.parametrize(("truth", "prediction"), [(["a"], [("a", 0.9)]), ({"a": "high"}, ["a"]), ("a b", ["a"])])
def test_unreadable_items_are_refused(store, truth, prediction):
    with refused("row 1", "no list of items"):
        store.ingest(truth=[truth], prediction=[prediction], task="ranking", name="r")


@pytest.mark.slow
def test_grades_are_not_overlooked_or_made_up(scored, store):
    run = write("run.csv", "user,item,score\nu,a,0.9\nu,b,0.8\n")
    with refused("'clicked'", "--truth"):
        store.ingest(run, truth_file=write("t.csv", "user,item,clicked\nu,a,0\nu,b,1\n"), task="ranking")
    assert scored(run, truth_file="t.csv", truth="clicked", task="ranking").metrics.map == 0.5
    timed = scored(run, truth_file=write("t.csv", "user,item,time\nu,b,1772000000\n"), task="ranking")
    assert (timed.metrics.map, timed.run.warnings) == (0.5, ())
    unjudged = scored(write("both.csv", "qid,doc,score,rel\nq,a,0.9,1\nr,a,0.9,\n"), task="ranking")
    assert (unjudged.metrics.map, "'r'" in unjudged.run.warnings[0]) == (1, True)
    assert "spell items alike" in scored(truth=[["a"]], prediction=[["A"]], task="ranking").run.warnings[0]


def test_bad_input_is_named(store):
    qrels = write("qrels", "q 0 a 1\n")
    with refused("line 2", "'a'"):
        store.ingest(write("twice", "q Q0 a 1 2 x\nq Q0 a 2 1 x\n"), truth_file=qrels, task="ranking")
    with refused("line 1", "'high'"):
        store.ingest(write("wordy", "q Q0 a 1 high x\n"), truth_file=qrels, task="ranking")
    with refused("line 1", "six"):
        store.ingest(write("short", "q Q0 a 1 2\n"), truth_file=qrels, task="ranking")
    run = store.ingest(write("more", "q Q0 a 1 2 x\nr Q0 a 1 2 x\n"), truth_file=qrels, task="ranking")
    assert "'r'" in run.warnings[0]
    with refused("ranking"):
        store.check(run, min="recall[relevant]=0.5")


@pytest.mark.long
def test_a_few_queries_get_student_s_interval_and_claim_no_power(store):
    places = np.array([[1, 2, 4, 1, 5, 2, 3, 1], [2, 2, 5, 3, 4, 3, 5, 2]])
    for size in (8, 3):
        runs = [
            store.ingest(truth=[[str(p)] for p in found], prediction=[list("12345")] * size, name="r", task="ranking")
            for found in places[:, :size]
        ]
        low, high = store.metrics(runs[0], intervals=True, resamples=20_000).intervals["mrr"]
        expected = stats.ttest_1samp(1 / places[0, :size], 0).confidence_interval()
        assert (low, high) == pytest.approx((max(expected.low, 0), min(expected.high, 1)), abs=0.01)

    def ranked(place):
        return [*"abcd"[: place - 1], "hit"]

    runs = [
        store.ingest(truth=[["hit"]] * 3, prediction=list(map(ranked, found)), name="r", task="ranking")
        for found in ([2, 3, 2], [3, 4, 4])
    ]
    result = store.compare(*runs, metric="mrr", resamples=20_000)
    (found,), expected = result.comparisons, stats.ttest_rel([1 / 3, 1 / 4, 1 / 4], [1 / 2, 1 / 3, 1 / 2])
    # The interval is Student's, widened for changes that three queries could not have shown.
    assert found.low < expected.confidence_interval().low < expected.confidence_interval().high < found.high
    assert found.p_value == pytest.approx(1 / 4, abs=0.01)
    assert (found.verdict, found.detectable) == ("inconclusive", None)
    assert (found.examples[0].baseline_prediction, found.examples[0].prediction) == (
        "MRR 0.5000: a and hit",
        "MRR 0.2500: a, b, c and 1 more",
    )
    assert "With 3 queries, intervals are rough and no gap could be significant." in result.notes


def test_judgements_in_words_are_not_all_taken_as_relevant(scored):
    run, text = write("run.csv", "qid,doc_id,score\nq,a,2\nq,b,1\n"), "qid,doc_id,verdict\nq,a,{}\nq,b,Exact\n"
    with refused("'verdict'", "numbers"):
        scored(run, truth_file=write("gold.csv", text.format("Irrelevant")), task="ranking")
    gold = write("gold.csv", text.format("Partial"))
    assert "'verdict'" in scored(run, truth_file=gold, task="ranking").run.warnings[0]
    assert scored(run, truth_file=gold, task="ranking", keep="verdict").run.warnings == ()


def test_items_match_however_their_accents_are_encoded(scored):
    composed, apart = "caf\u00e9", "cafe\u0301"
    assert scored(truth=[[composed]], prediction=[["tea", apart]], task="ranking").metrics.mrr == 0.5
    run = write("run.txt", f"{apart} Q0 {apart} 1 1 x\n")
    assert scored(run, truth_file=write("q.txt", f"{composed} 0 {composed} 1\n"), task="ranking").metrics.mrr == 1
