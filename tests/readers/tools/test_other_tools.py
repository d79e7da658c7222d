"""Other tools' files give the figures that those tools reported, or that their rules imply."""

import json
from pathlib import Path

import pytest
from seqeval.metrics import f1_score
from sklearn.metrics import log_loss

from evalstore.columns import limits
from tests.helpers import close, refused, write

FIXTURES = Path(__file__).parent / "fixtures"


def reported(tool):
    return json.loads((FIXTURES / tool / "reported.json").read_text())


def write_lines(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def codes(found):
    return [warning.code for warning in found.run.warnings]


def answer(identity, body, status=200):
    response = {"status_code": status, "request_id": "req", "body": body}
    return {"id": f"batch_req_{identity}", "custom_id": identity, "response": response, "error": None}


def chat(content):
    return {"choices": [{"message": {"role": "assistant", "content": content}}], "usage": {"total_tokens": 10}}


@pytest.mark.parametrize("identity", ["custom_id", "id"])
def test_an_openai_batch_s_failed_requests_are_unanswered(scored, identity):
    write("gold.csv", f"{identity},label\n" + "".join(f"t{number},yes\n" for number in range(8)))
    reasoning = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "no"}]}
    message = {"type": "message", "content": [{"type": "output_text", "text": "yes"}]}
    done = [answer("t1", chat("no")), answer("t0", chat("yes")), answer("t2", {"output": [reasoning, message]})]
    write_lines("batch/output.jsonl", [*done, answer("t3", {"choices": [{"text": " yes"}]}), answer("t4", chat(None))])
    expired = {"id": "batch_req", "custom_id": "t6", "response": None, "error": {"code": "batch_expired"}}
    write_lines("batch/errors.jsonl", [answer("t5", {"error": {"message": "Too long."}}, 400), expired])
    found = scored("batch", truth_file="gold.csv")
    assert (found.metrics["accuracy"], found.run.unanswered, found.measures["tokens"]["total"]) == (3 / 8, 4, 30)
    assert "2 requests failed" in str(found.run.warnings[0])


def test_a_path_reaches_into_a_structured_answer(scored):
    write("gold.csv", "custom_id,label\nt0,yes\nt1,no\n")
    write_lines("out.jsonl", [answer(identity, chat('{"label": "yes"}')) for identity in ("t0", "t1")])
    assert scored("out.jsonl", truth_file="gold.csv", prediction="output.label").metrics["accuracy"] == 0.5


def test_an_mlflow_table(scored):
    found, figures = scored(FIXTURES / "mlflow/table.json").metrics, reported("mlflow")
    assert (found["accuracy"], found["weighted_f1"]) == close([figures["accuracy_score"], figures["f1_score"]])
    write("evaluated.json", '{"columns": ["targets", "outputs"], "data": [[1, 1.0], [0, null]]}')
    assert scored("evaluated.json").run.unanswered == 1
    with refused("row 2", "1 value for 2 columns"):
        scored(write("short.json", '{"columns": ["truth", "prediction"], "data": [[1, 1], [0]]}'))


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "task"),
    [("single_top", "single-label"), ("single_sure", "single-label")]
    + [(name, "multi-label") for name in ("single_two", "multi_top", "multi_two", "multi_sure")],
)
def test_fasttext_s_precision_and_recall(scored, name, task):
    folder, figures = FIXTURES / "fasttext", reported("fasttext")[name]
    found = scored(folder / f"{name}.txt", truth_file=folder / f"{name.partition('_')[0]}_test.txt", task=task)
    assert found.run.examples == figures["examples"]
    for metric in ("precision", "recall"):
        assert found.metrics[f"micro_{metric}"] == pytest.approx(figures[metric], abs=5e-4)


def test_fasttext_s_probabilities_are_scores(scored):
    folder = FIXTURES / "fasttext"
    options = {"truth_file": folder / "multi_test.txt", "score": "p_*", "threshold": 0.7}
    found = scored(folder / "multi_all.txt", task="multi-label", **options)
    assert found.metrics["micro_precision"] == pytest.approx(reported("fasttext")["multi_sure"]["precision"], abs=5e-4)
    with refused("multi_test.txt, line", "2 labels", "--task multi-label"):
        scored(folder / "multi_all.txt", **options)


def test_a_truth_that_keeps_fasttext_s_prefix_still_matches(scored):
    write("p.txt", "__label__a\n__label__a\n")
    for name, truth in (("t.txt", "__label__a\n__label__b\n"), ("t.csv", "label\na\nb\n")):
        assert scored("p.txt", truth_file=write(name, truth)).metrics["accuracy"] == 0.5
    # A sentence may hold words that would mark a header.
    write("t.txt", "__label__a id, label, prediction\n__label__b gold\n")
    found = scored(write("sure.txt", "__label__a 1.00001\n__label__b 1.00001\n"), truth_file="t.txt")
    assert (found.metrics["accuracy"], found.metrics["ece"]) == (1, 0)


@pytest.mark.parametrize("name", ["binary_labels", "binary_probabilities", "three_labels", "three_probabilities"])
def test_libsvm_s_accuracy(scored, name):
    folder = FIXTURES / "libsvm"
    found = scored(folder / f"{name}.out", truth_file=folder / f"{name.partition('_')[0]}.t")
    assert (found.metrics["accuracy"], codes(found)) == (close(reported("libsvm")[name]), [])
    # The header's order of classes is that of the training file, and any other would rank at chance or below.
    assert "labels" in name or found.metrics["macro_roc_auc"] > 0.9


def test_libsvm_data_with_comments_and_label_sets(scored):
    write("data.svm", "# Made by scikit-learn\n0,2 0:1 3:2.5e-1\n1\n 2:1 # none\n")
    found = scored(write("p.txt", "0,2\n0\n\n"), truth_file="data.svm", task="multi-label")
    assert found.metrics["exact_match"] == close(2 / 3)
    with refused("data.svm, line 2", "--task multi-label"):
        scored("p.txt", truth_file="data.svm")


RANKED = {
    "mrr@10": "mrr_at_10",
    "ndcg@10": "ndcg_at_10",
    "recall@10": "recall_at_10",
    "precision@10": "precision_at_10",
}


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_ranx_s_figures(scored, suffix):
    folder = FIXTURES / "ranx"
    found = scored(folder / f"run.{suffix}", truth_file=folder / f"qrels.{suffix}", task="ranking", show={"k": 10})
    for theirs, ours in (RANKED | {"mrr": "mrr", "map": "map"}).items():
        assert found.metrics[ours] == close(reported("ranx")[theirs])


@pytest.mark.parametrize(("truth", "rule"), [("beir/test.tsv", "ignored"), ("ranx/qrels.json", "kept")])
def test_beside_beir_s_judgements_a_query_does_not_find_itself(scored, truth, rule):
    found = scored(FIXTURES / "beir/results.json", truth_file=FIXTURES / truth, task="ranking", show={"k": 10})
    for theirs, ours in {"NDCG": "ndcg", "MAP": "map", "Recall": "recall", "P": "precision"}.items():
        assert found.metrics[f"{ours}_at_10"] == pytest.approx(reported("beir")[rule][f"{theirs}@10"], abs=5e-6)
    assert codes(found) == ["query_as_item"] * (rule == "ignored") + ["tied_scores"]


def test_ms_marco_s_ranks(scored):
    write("qrels.tsv", "1\t0\t7\t1\n2\t0\t111\t1\n3\t0\t9\t1\n")
    write("run.tsv", "1\t7\t2\n1\t8\t1\n" + "".join(f"2\t{100 + rank}\t{rank}\n" for rank in range(1, 12)))
    found = scored("run.tsv", truth_file="qrels.tsv", task="ranking", show={"k": 10}).metrics
    assert (found["mrr_at_10"], found["mrr"]) == close([1 / 2 / 3, (1 / 2 + 1 / 11) / 3])
    with refused("line 1", "'12.5'", "--columns query,item,score"):
        scored(write("scores.tsv", "1\t7\t12.5\n1\t8\t3\n"), truth_file="qrels.tsv", task="ranking")


@pytest.mark.parametrize(
    "form", ['{"q1": {"d1": 1, "d2": %s}}', '{"columns": ["truth", "prediction"], "data": [[1, %s]]}']
)
def test_the_limits_hold_in_whole_documents(scored, form):
    write("qrels.txt", "q1 0 d1 1\n")
    for value, words in (("[" * 100 + "]" * 100, "nested deeper"), (f'"{"a" * limits.LINE_BYTES}a"', "longer than")):
        with refused(words):
            scored(write("run.json", form % value), truth_file="qrels.txt", task="ranking")


def test_a_one_hot_solution_gives_both_leaderboards(scored):
    write("solution.csv", "id,a,b,c,Usage\n1,1,0,0,Public\n2,0,1,0,Private\n3,0,0,1,Private\n4,1,0,0,Ignored\n")
    write("submission.csv", "id,c,a,b\n4,.1,.1,.8\n1,.3,.4,.3\n2,.1,.2,.7\n3,.4,.5,.1\n")
    found = scored("submission.csv", truth_file="solution.csv", show={"by": "Usage"})
    assert found.metrics["log_loss"] == close(
        log_loss(list("abc"), [[0.4, 0.3, 0.3], [0.2, 0.7, 0.1], [0.5, 0.1, 0.4]])
    )
    assert {row.value: row.metrics["accuracy"] for row in found.slices} == {"Public": 1, "Private": 0.5}
    for row, words in (("2,1,1", "--task multi-label"), ("2,0,0", "not one-hot")):
        with refused("line 3", words):
            scored("submission.csv", truth_file=write("wrong.csv", f"id,a,b\n1,1,0\n{row}\n"))


@pytest.mark.parametrize(("name", "task"), [("textcat", "single-label"), ("textcat_multilabel", "multi-label")])
def test_spacy_s_figures(scored, name, task):
    folder, figures = FIXTURES / "spacy", reported("spacy")[name]
    found = scored(folder / f"{name}.jsonl", truth_file=folder / f"{name}_truth.jsonl", task=task)
    ours = [found.metrics[metric] for metric in ("micro_f1", "macro_f1", "macro_roc_auc")]
    assert (ours, codes(found)) == (close(list(figures.values())), [])


@pytest.mark.parametrize(
    "options", [{}, {"truth": "cats", "score": "pred_cats"}, {"prediction": "pred_cats"}, {"score": "pred_cats.*"}]
)
def test_spacy_s_cats_are_matched_by_name(scored, options):
    rows = [
        {"cats": {"a": True, "b": False}, "pred_cats": {"a": 0.8, "b": 0.2}},
        {"cats": {"b": 1.0}, "pred_cats": {"b": 0.4, "a": 0.6}},
    ]
    found = scored(write_lines("docs.jsonl", rows), **options).metrics
    assert (found["accuracy"], found["log_loss"]) == (0.5, close(log_loss([0, 1], [0.2, 0.4])))


def test_a_prediction_beside_spacy_s_scores_stands_and_a_threshold_decides(scored):
    write_lines("docs.jsonl", [{"label": "b", "prediction": "b", "cats": {"a": 0.6, "b": 0.4}}])
    assert scored("docs.jsonl", score="cats").metrics["accuracy"] == 1
    write_lines("docs.jsonl", [{"cats": {"a": 1, "b": 1}, "pred_cats": {"a": 0.6, "b": 0.4}}])
    assert scored("docs.jsonl", task="multi-label", threshold=0.3).metrics["exact_match"] == 1


def test_spacy_s_cats_that_are_no_single_label_are_refused(scored):
    for cats in ({"a": 1, "b": 1}, {"a": 1}):
        with refused("--task multi-label"):
            scored(write_lines("docs.jsonl", [{"cats": cats, "pred_cats": cats}] * 2))


def test_tags_with_the_prefix_last(scored):
    truth = [["PER-B", "PER-I", "O", "E-MAIL-B"], ["LOC-B", "LOC-B", "O"]]
    prediction = [["PER-B", "PER-I", "O", "E-MAIL-B"], ["LOC-B", "LOC-I", "O"]]
    found = scored(truth=truth, prediction=prediction, task="spans")
    assert found.metrics["micro_f1"] == close(f1_score(truth, prediction, suffix=True))
    assert [row["label"] for row in found.classes] == ["E-MAIL", "LOC", "PER"]


def annotated(number, answer, **more):
    return {"text": f"text {number}", "_input_hash": number, "_task_hash": -number, "answer": answer, **more}


def test_only_what_prodigy_accepted_is_a_true_label(scored):
    asked = [(1, "reject", "b"), (1, "accept", "a"), (2, "accept", "b"), (3, "reject", "a"), (4, "ignore", "a")]
    write_lines("gold.jsonl", [annotated(number, answer, label=label) for number, answer, label in asked])
    write_lines("run.jsonl", [{"_input_hash": number, "prediction": "a"} for number in (4, 3, 2, 1)])
    for options in ({}, {"truth": "label", "id": "_input_hash"}):
        found = scored("run.jsonl", truth_file="gold.jsonl", **options)
        assert (found.run.examples, found.metrics["accuracy"], codes(found)) == (2, 0.5, ["unlabelled_rows"])
    write_lines("gold.jsonl", [annotated(1, "accept", label=label) for label in "ab"])
    with refused("line 1", "prodigy review"):
        scored("run.jsonl", truth_file="gold.jsonl")


def test_prodigy_s_choices_and_spans(scored):
    chosen = [("accept", ["a", "b"]), ("accept", []), ("reject", ["a"])]
    rows = [annotated(n, answer, accept=labels, prediction=["b", "a"]) for n, (answer, labels) in enumerate(chosen)]
    found = scored(write_lines("choices.jsonl", rows), task="multi-label")
    assert (found.run.examples, found.metrics["exact_match"]) == (2, 0.5)
    span = {"start": 0, "end": 4, "token_start": 0, "token_end": 0, "label": "X"}
    rows = [annotated(1, "accept", spans=[span]), annotated(2, "accept"), annotated(3, "ignore", spans=[span])]
    found = scored(write_lines("spans.jsonl", [row | {"prediction": [span]} for row in rows]), task="spans")
    assert (found.metrics["micro_precision"], found.metrics["micro_recall"]) == (0.5, 1)


def test_prodigy_s_yes_or_no_question_says_how_to_count_the_noes(scored):
    rows = [
        annotated(n, answer, label="SPAM", prediction="SPAM") for n, answer in enumerate(["accept", "reject", "ignore"])
    ]
    assert "only_accepted_label" in codes(scored(write_lines("spam.jsonl", rows)))
    found = scored("spam.jsonl", truth="answer", map={"accept": "SPAM", "reject": "HAM"}, ignore_label="ignore")
    assert found.metrics["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"text": "a paper", "label": "reject", "answer": "reject", "prediction": "reject"}, {}),
        ({"custom_id": "t1", "response": "yes", "label": "yes"}, {"prediction": "response"}),
        ({"cats": "two", "prediction": "two"}, {"truth": "cats"}),
        ({"version": 1, "eval": {"set": "dev"}, "truth": "a", "prediction": "a"}, {}),
        ({"columns": ["a"], "data": [[1]], "truth": "a", "prediction": "a"}, {}),
    ],
)
def test_an_ordinary_table_that_resembles_a_format_is_left_alone(scored, row, options):
    found = scored(write_lines("run.json", [row, row]), **options)
    assert (found.run.examples, found.metrics["accuracy"]) == (2, 1)
