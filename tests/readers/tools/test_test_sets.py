"""Other tools' truth files make test sets, and their runs are scored against those."""

import json
from pathlib import Path

import pytest

from tests.helpers import close, write

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.long
@pytest.mark.parametrize(
    ("truth", "run", "task", "metric", "value"),
    [
        ("fasttext/single_test.txt", "fasttext/single_all.txt", "single-label", "accuracy", 27 / 31),
        ("ranx/qrels.json", "ranx/run.json", "ranking", "mrr", 0.28004329004329004),
        ("spacy/textcat_truth.jsonl", "spacy/textcat.jsonl", "single-label", "accuracy", 0.8),
        ("lm_eval/text_target.jsonl", "lm_eval/text_target.jsonl", "single-label", "accuracy", 3 / 16),
        ("inspect/choice.eval", "inspect/choice.eval", "single-label", "accuracy", 0.5),
    ],
)
def test_the_figure_is_the_tool_s(store, truth, run, task, metric, value):
    store.truth("set", FIXTURES / truth, task=task)
    found = store.metrics(store.ingest(FIXTURES / run, test_set="set", task=task))
    assert found.metrics[metric] == close(value)


def test_a_run_may_answer_what_prodigy_rejected(store):
    asked = [(1, "accept", "a"), (2, "accept", "b"), (3, "reject", "a")]
    lines = (
        json.dumps({"id": number, "text": "t", "answer": answer, "label": label}) for number, answer, label in asked
    )
    store.truth("set", write("gold.jsonl", "\n".join(lines)))
    run = store.ingest(write("run.csv", "id,prediction\n1,a\n2,a\n3,a\n"), test_set="set", partial=True)
    assert (run.examples, run.pending, store.metrics(run).metrics["accuracy"]) == (2, 1, 0.5)
