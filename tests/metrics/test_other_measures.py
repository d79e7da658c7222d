"""Background classes, quadratic kappa, overlapping spans and graded relevance, against other tools."""

import logging
import shlex

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from nervaluate import Evaluator
from sklearn.metrics import cohen_kappa_score, f1_score, precision_score

from tests.helpers import cli, close, noisy, refused

TRUTH = np.random.default_rng(0).choice(["no_relation", "a", "b"], 400, p=[0.7, 0.2, 0.1])


def test_a_background_class_is_left_out_as_by_scikit_learn_s_labels(store):
    prediction = noisy(TRUTH, 0.8, 1)
    store.ingest(truth=TRUTH, prediction=prediction, background="no_relation", name="own")
    store.truth("t", truth=TRUTH, background="no_relation")
    store.ingest(prediction=prediction, test_set="t", name="on a test set")
    store.push("remote")
    again = shlex.split(store.export("own", "own.csv").ingest)[1:]
    assert (
        cli(*again, "--store", "other.duckdb").exit_code
        == cli("pull", "remote", "--store", "other.duckdb").exit_code
        == 0
    )
    store.truth("adopted", adopt="own")
    for run in [*store.runs(), *type(store)("other.duckdb").runs()]:
        for average in ("micro", "macro", "weighted"):
            assert run.metrics[f"{average}_f1"] == close(
                f1_score(TRUTH, prediction, labels=["a", "b"], average=average)
            )
        assert run.metrics.accuracy == close((prediction == TRUTH).mean())
    found = store.metrics("own", intervals=True)
    assert found.metrics.micro_precision == close(
        precision_score(TRUTH, prediction, labels=["a", "b"], average="micro")
    )
    assert all(
        low < found.metrics[it] < high for it in ("macro_f1", "micro_recall") for low, high in [found.intervals[it]]
    )
    assert store.sql("select micro_f1 from run_metrics")[0].micro_f1 == close(found.metrics.micro_f1)


@pytest.mark.parametrize("metric", ["micro_recall", "weighted_recall", "macro_recall"])
def test_a_gain_on_the_background_alone_is_no_evidence(store, metric):
    truth = ["no"] * 200 + ["a", "b"] * 20
    store.ingest(truth=truth, prediction=["a"] * 200 + ["b", *truth[201:]], background="no", name="old")
    store.ingest(truth=truth, prediction=truth, background="no", name="new")
    assert store.compare("old", "new", metric=metric).comparisons[0].p_value > 0.5


def test_a_background_is_suggested_and_must_be_shared(store, caplog):
    with caplog.at_level(logging.WARNING):
        store.ingest(truth=TRUTH, prediction=TRUTH, name="plain")
        store.ingest(truth=TRUTH, prediction=TRUTH, name="dropped", ignore_label="no_relation")
    assert [it.code for it in caplog.records].count("background_class") == 2
    store.ingest(truth=TRUTH, prediction=TRUTH, name="with", background="no_relation")
    with refused("differ in --background"):
        store.compare("plain", "with")
    with refused("occurs nowhere", "'no_relation'"):
        store.ingest(truth=TRUTH, prediction=TRUTH, name="slip", background="no_relations")


@given(st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 4), st.integers(1, 3)), max_size=20))
def test_quadratic_kappa(scored, rows):
    truth, prediction, weight = zip(*rows, (1, 2, 1), (3, 3, 1), strict=True)
    expected = cohen_kappa_score(truth, prediction, labels=range(-1, 5), weights="quadratic", sample_weight=weight)
    assert scored(
        truth=truth, prediction=prediction, weight=weight, insist=True
    ).metrics.quadratic_kappa == pytest.approx(expected)


@pytest.mark.long
def test_quadratic_kappa_is_tested_and_never_rewards_a_missing_answer(store):
    rng = np.random.default_rng(0)
    truth, region = rng.integers(1, 6, 600), rng.choice(["near", "far"], 600)
    for name, size in (("near", 1), ("far", np.where(region == "far", 3, 1))):
        prediction = np.where(np.arange(600) % 3, truth, np.where(truth > 3, truth - size, truth + size).clip(1, 5))
        store.ingest(truth=truth, prediction=prediction, name=name, keep={"region": region})
    (found,) = store.compare("near", "far", metric="quadratic_kappa").comparisons
    assert (found.verdict, store.compare("near", "far", metric="accuracy").comparisons[0].delta) == ("worse", 0)
    assert found.low < found.delta < found.high
    assert store.slices("far", metric="quadratic_kappa", discover=True).slices[0].name == "region = far"
    assert "near is better" in store.report(metric="quadratic_kappa", output="report.html").decision.headline
    for name, answer in (("none", None), ("worst", 3)):
        store.ingest(truth=[1, 2, 3, 1], prediction=[1, 2, 3, answer], name=name)
    assert store.metrics("none").metrics.quadratic_kappa == store.metrics("worst").metrics.quadratic_kappa
    store.ingest(truth=["a", "b"], prediction=["a", "b"], name="words")
    with refused("labels that are numbers"):
        store.check("words", min={"quadratic_kappa": 0})


def test_overlapping_spans_are_nervaluate_s_where_no_span_meets_two(scored):
    rng, sides = np.random.default_rng(0), ([], [])
    for _ in range(30):
        for side in sides:
            starts = [
                (10 * slot + int(rng.integers(0, 5)), str(rng.choice(["X", "Y"])))
                for slot in range(4)
                if rng.random() < 0.7
            ]
            side.append(
                [{"start": start, "end": start + int(rng.integers(1, 5)), "label": label} for start, label in starts]
            )
    inclusive = ([[it | {"end": it["end"] - 1} for it in spans] for spans in side] for side in sides)
    theirs = Evaluator(*inclusive, tags=["X", "Y"], loader="dict").evaluate()["overall"]["ent_type"]
    ours = scored(truth=sides[0], prediction=sides[1], task="spans", match="overlap").metrics
    assert (ours.micro_precision, ours.micro_recall) == pytest.approx((theirs.precision, theirs.recall))


def test_a_span_matches_once_and_a_match_is_no_mistake(store):
    truth = [[[0, 9, "X"]], [[0, 3, "X"], [4, 7, "X"]], [[0, 9, "X"], [0, 2, "X"]]]
    prediction = [[[0, 2, "X"], [5, 6, "X"]], [[0, 1, "X"], [2, 5, "X"]], [[1, 3, "X"], [7, 8, "X"]]]
    store.ingest(truth=truth, prediction=prediction, task="spans", match="overlap", name="run")
    assert [(it.tp, it.fp, it.fn) for it in store.metrics("run").classes] == [(5, 1, 0)]
    assert [it.id for it in store.examples("run", mistake="spurious").examples] == ["1"]
    assert store.examples("run", mistake="wrong boundary").total == 0


@pytest.mark.parametrize("least", [1, 2, 3])
def test_graded_relevance_is_trec_eval_s(store, least):
    rng = np.random.default_rng(least)
    truth = [{f"d{n}": int(rng.integers(0, 4)) for n in rng.choice(12, 4, replace=False)} for _ in range(30)]
    ranked = [{f"d{n}": float(rng.random()) for n in rng.choice(12, 8, replace=False)} for _ in truth]
    names = {
        "map": "map",
        "mrr": "recip_rank",
        "ndcg_at_5": "ndcg_cut_5",
        "precision_at_5": "P_5",
        "recall_at_5": "recall_5",
    }
    names |= {"hit_rate_at_5": "success_5", "map_at_5": "map_cut_5", "macro_f1": "set_F"}
    by_query = [dict(zip(map(str, range(30)), side, strict=True)) for side in (truth, ranked)]
    theirs = pytrec_eval.RelevanceEvaluator(by_query[0], set(names.values()), relevance_level=least).evaluate(
        by_query[1]
    )
    store.ingest(truth=truth, prediction=ranked, task="ranking", relevant_from=least, name="run")
    ours = store.metrics("run").metrics
    for name, other in names.items():
        assert ours[name] == pytest.approx(np.mean([it[other] for it in theirs.values()])), name
    assert store.examples("run", only="right").total == sum(
        it["map"] == 1 or max(truth[int(q)].values()) < least for q, it in theirs.items()
    )


def test_capped_map_divides_by_the_places_there_are(scored):
    found = scored(truth=[list("abcd"), ["a"]], prediction=[list("axb"), list("xa")], task="ranking", show={"k": 3})
    assert found.metrics.capped_map_at_3 == close(((1 + 2 / 3) / 3 + 1 / 2) / 2)
