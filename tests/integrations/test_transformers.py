"""A real Trainer and real pipelines. `make test-transformers` installs them."""

import subprocess
import sys

import numpy as np
import pytest
from seqeval.metrics import f1_score
from sklearn.metrics import log_loss

from tests.helpers import ROOT, write

transformers = pytest.importorskip("transformers", reason="`make test-transformers` runs these")
pytestmark = pytest.mark.slow


def trainer_for(kind, names, **settings):
    """A tiny BERT, for which a token's id gives its tag, and the first token's the sentence's class."""
    transformers.set_seed(0)
    rng, size = np.random.default_rng(0), {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    model = getattr(transformers, f"BertFor{kind}Classification")(
        transformers.BertConfig(vocab_size=12, num_attention_heads=2, id2label=dict(enumerate(names)), **size)
    )

    def examples(count):
        for _ in range(count):
            tokens = [*rng.integers(1, 12, rng.integers(3, 8)).tolist(), *[0] * 8][:8]
            tags = [token % len(names) if token else -100 for token in tokens]
            yield {
                "input_ids": tokens,
                "attention_mask": [int(it > 0) for it in tokens],
                "labels": tags if kind == "Token" else tags[0],
            }

    arguments = transformers.TrainingArguments(
        "out/tiny",
        eval_strategy="epoch",
        learning_rate=3e-3,
        num_train_epochs=3,
        report_to=[],
        use_cpu=True,
        **{"save_strategy": "no"} | settings,
    )
    return transformers.Trainer(model, arguments, train_dataset=[*examples(64)], eval_dataset=[*examples(41)])


def logged(store, trainer, **options):
    from evalstore.transformers import EvalstoreCallback

    trainer.add_callback(EvalstoreCallback(store, trainer, **options))
    trainer.train()
    return trainer


def test_each_evaluation_of_sequences_is_a_checkpoint(store):
    best = {
        "load_best_model_at_end": True,
        "save_strategy": "epoch",
        "metric_for_best_model": "loss",
        "greater_is_better": True,
    }
    trainer = logged(store, trainer_for("Sequence", ["neg", "mid", "pos"], **best))
    losses = [it["eval_loss"] for it in trainer.state.log_history if "eval_loss" in it]
    trainer.evaluate()
    assert [(run.name, run.step, run.metrics.log_loss) for run in store.runs()] == [
        ("tiny", step, pytest.approx(loss, rel=1e-4)) for step, loss in zip((8, 16, 24), losses, strict=True)
    ]
    assert [row.label for row in store.metrics("tiny").classes] == ["mid", "neg", "pos"]
    trainer.evaluate(trainer.train_dataset)
    found = trainer.predict(trainer.train_dataset[:20])
    chances = np.exp(found.predictions) / np.exp(found.predictions).sum(axis=1, keepdims=True)
    assert store.metrics("tiny/test").metrics.log_loss == pytest.approx(log_loss(found.label_ids, chances), rel=1e-4)
    assert (store.metrics("tiny").run.examples, store.metrics("tiny/2").run.examples) == (41, 64)
    assert "transformers" in store.runs()[0].provenance


def test_two_sets_with_the_same_labels_keep_their_own_runs(store):
    trainer = logged(store, trainer_for("Sequence", ["neg", "mid", "pos"]))
    blank = [it | {"input_ids": [1] * 8} for it in trainer.eval_dataset]
    losses = [trainer.evaluate(it)["eval_loss"] for it in (blank, trainer.eval_dataset, blank)]
    assert [(run.name, run.step) for run in store.runs()][2:] == [("tiny", 24), ("tiny/2", 24)]
    assert [store.metrics(name).metrics.log_loss for name in ("tiny/2", "tiny")] == pytest.approx(losses[:2], rel=1e-4)


@pytest.mark.parametrize("names", [["O", "B-PER", "I-PER"], ["NOUN", "VERB", "ADJ"]])
def test_tokens_are_scored_without_their_padding(store, names):
    trainer = logged(store, trainer_for("Token", names), name="tagger")
    found = trainer.predict(trainer.eval_dataset)
    real, ours = found.label_ids != -100, store.metrics("tagger")
    sides = [
        [[names[n] for n in row[kept]] for row, kept in zip(side, real, strict=True)]
        for side in (found.label_ids, found.predictions.argmax(-1))
    ]
    if "O" in names:
        assert (ours.run.examples, ours.metrics.micro_f1) == (41, pytest.approx(f1_score(*sides)))
    else:
        assert (ours.run.examples, ours.metrics.accuracy) == (
            real.sum(),
            pytest.approx((found.label_ids == found.predictions.argmax(-1))[real].mean()),
        )


def test_of_two_processes_one_stores_every_example(store):
    script = f"""import sys; sys.path.append({str(ROOT)!r})
from evalstore import Store
from tests.integrations.test_transformers import logged, trainer_for
logged(Store(), trainer_for("Sequence", ["a", "b"], ddp_backend="gloo"))"""
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    subprocess.run([*command, write("train.py", script)], check=True)
    assert [(run.step, run.examples) for run in store.runs()] == [(4, 41), (8, 41), (12, 41)]


def test_pretrained_pipelines_are_read_as_they_come(scored):
    texts, truth = ["I loved it.", "It's dull.", "Not good."], ["POSITIVE", "NEGATIVE", "NEGATIVE"]
    sentiment = transformers.pipeline(
        "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    assert scored(truth=truth, prediction=sentiment(texts)).metrics.accuracy == 1
    assert scored(truth=truth, prediction=sentiment(texts, top_k=None), positive="POSITIVE").metrics.roc_auc == 1
    text, ner = "Wolfgang Schmidhuber flew to Kyrgyzstan.", transformers.pipeline("ner", "dslim/bert-base-NER")
    for strategy in ("none", "simple", "first"):
        rows = {
            "text": [text],
            "truth": [[[0, 20, "PER"], [29, 39, "LOC"]]],
            "prediction": [ner(text, aggregation_strategy=strategy)],
        }
        assert scored(rows, task="spans").metrics.micro_f1 == 1
