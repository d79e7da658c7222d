"""Runs other tools on a small simulated task, and keeps what they write beside the figures that they report.

    unshare --map-root-user --net python tests/readers/tools/make_fixtures.py [TOOL...]

Each tool must be installed: lm-eval, inspect-ai, mlflow, ranx, beir and spacy for Python, and the programs promptfoo,
fasttext and svm-train. None needs the network, and `unshare` takes it away, since promptfoo sends an event even with
its telemetry off. The tests read only the files that this writes.
"""

import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent / "fixtures"
WORDS = {
    "billing": ["invoice", "charge", "refund", "fee"],
    "fraud": ["stolen", "scam", "hacked", "unknown"],
    "tech": ["crash", "login", "error", "slow"],
}
LABELS = list(WORDS)
QUIET = dict.fromkeys(["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"], "1")
QUIET |= dict.fromkeys(["PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE", "PROMPTFOO_DISABLE_SHARING"], "1")
QUIET |= {"MLFLOW_DISABLE_TELEMETRY": "true"}


def tickets(count, seed, most=1):
    """Simulated support tickets. `label` is the first of up to `most` labels, and `guess` beats chance."""
    rng = random.Random(seed)
    for number in range(count):
        labels = rng.sample(LABELS, rng.randint(1, most))
        words = [rng.choice(WORDS[rng.choice(labels if rng.random() < 0.5 else LABELS)]) for _ in range(4)]
        guess = labels[0] if rng.random() < 0.5 else rng.choice(LABELS)
        region = rng.choice(["asia", "europe"])
        yield {"id": f"t{number}", "text": " ".join(words), "label": labels[0], "labels": labels, "guess": guess,
               "region": region}  # fmt: skip


def write_lines(path, lines):
    path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))


def run(*words, allowed=(0,)):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    assert done.returncode in allowed, done.stdout + done.stderr
    return done.stdout


def lm_eval(out):
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.models.dummy import DummyLM
    from lm_eval.tasks import TaskManager

    class Guesser(DummyLM):
        """The dummy model has one answer to everything, which no filter would tell from another."""

        def generate_until(self, requests, disable_tqdm=False):
            forms = ["Answer: {}", "Answer: {}", "It must be {}, I think.", "No idea."]
            return [random.choice(forms).format(request.doc["guess"]) for request in requests]

    docs = [doc | {"index": LABELS.index(doc["label"]), "digit": str(LABELS.index(doc["label"]) + 1)}
            for doc in tickets(16, 1, most=2)]  # fmt: skip
    for number, doc in enumerate(docs):
        doc["indexes"] = [LABELS.index(label) for label in doc["labels"]]
        doc["options"] = [f"{word} {number}" for word in [*LABELS, "something else"][: 3 + number % 2]]
        doc["contexts"] = [f"{label}: {doc['text']}" for label in LABELS]
    write_lines(Path("docs.jsonl"), docs)

    def metrics(*names):
        return {"metric_list": [{"metric": name} for name in names]}

    def pattern(name, regex):
        return {"name": name, "filter": [{"function": "regex", "regex_pattern": regex}, {"function": "take_first"}]}

    choice = {"output_type": "multiple_choice", "doc_to_choice": LABELS, "doc_to_target": "index", **metrics("acc")}
    generate = {"output_type": "generate_until", "doc_to_target": "label", **metrics("exact_match")}
    tasks = {
        "choice": choice | metrics("acc", "acc_norm", "acc_mutual_info", "mcc"),
        "text_target": choice | {"doc_to_target": "label"},
        "digit_target": choice | {"doc_to_target": "digit", "doc_to_choice": ["1", "2", "3"]},
        "own_options": choice | {"doc_to_choice": "options"} | metrics("acc", "acc_norm"),
        "several_targets": choice | {"doc_to_target": "indexes"},
        "contexts": choice | {"doc_to_text": "index", "doc_to_choice": "contexts", "doc_to_target": "region"},
        "generated": generate
        | {"filter_list": [pattern("strict", r"Answer: (\w+)"), pattern("loose", f"({'|'.join(LABELS)})")]},
        "unfiltered": generate
        | {"metric_list": [{"metric": "exact_match", "regexes_to_ignore": ["Answer: "], "ignore_punctuation": True}]},
    }
    figures = {}
    for name, task in tasks.items():
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "docs.jsonl"}}, "test_split": "test"}
        config = {"task": name, "doc_to_text": "{{text}}", **data, **task}
        tracker = EvaluationTracker(output_path=name)
        manager = TaskManager(include_defaults=False)
        found = simple_evaluate(Guesser(), tasks=[config], task_manager=manager, bootstrap_iters=0, random_seed=3,
                                torch_random_seed=None, evaluation_tracker=tracker)  # fmt: skip
        tracker.date_id = "latest"
        tracker.save_results_samples(name, found["samples"][name])
        shutil.copy(next(Path(name).rglob("samples_*.jsonl")), out / f"{name}.jsonl")
        figures[name] = {key: value for key, value in found["results"][name].items() if isinstance(value, float)}
    return version("lm_eval"), figures


def inspect(out):
    import inspect_ai
    from inspect_ai import Epochs, Task
    from inspect_ai.dataset import Sample
    from inspect_ai.log import write_eval_log
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import Score, accuracy, choice, includes, match, scorer
    from inspect_ai.solver import generate, multiple_choice, solver

    docs = list(tickets(8, 2))

    def model(form, seed):
        rng = random.Random(seed)

        def answer(messages, *settings):
            doc = next(doc for doc in docs if doc["text"] in messages[-1].text)
            label = doc["label"] if rng.random() < 0.5 else rng.choice(LABELS)
            output = ModelOutput.from_content("mockllm", form.format(label=label, letter="ABC"[LABELS.index(label)]))
            output.usage = ModelUsage(input_tokens=20, output_tokens=len(label), total_tokens=20 + len(label))
            return output

        return get_model("mockllm/model", custom_outputs=answer, memoize=False)

    def samples(lettered=False):
        return [
            Sample(doc["text"], LABELS if lettered else None, "ABC"[LABELS.index(doc["label"])] if lettered else
                   doc["label"], doc["id"], metadata={"region": doc["region"]})
            for doc in docs
        ]  # fmt: skip

    @solver
    def failing():
        async def solve(state, generate):
            if state.sample_id == "t3":
                raise RuntimeError("The model did not answer.")
            return await generate(state)

        return solve

    @scorer(metrics=[accuracy()])
    def judge():
        async def score(state, target):
            return Score(
                value="P" if state.sample_id == "t0" else "C" if target.text in state.output.completion else "I"
            )

        return score

    sentence = "This is about {label}, I think."
    tasks = {
        "choice": (Task(samples(True), solver=multiple_choice(), scorer=choice(), epochs=2), "ANSWER: {letter}"),
        "includes": (Task(samples(), solver=generate(), scorer=[includes(), match(), judge()]), sentence),
        "errored": (Task(samples(), solver=failing(), scorer=match(), fail_on_error=False), "{label}"),
        "best_of": (Task(samples(), solver=generate(), scorer=match(), epochs=Epochs(2, "max")), "{label}"),
    }
    figures = {}
    for seed, (name, (task, form)) in enumerate(tasks.items()):
        (log,) = inspect_ai.eval(task, model=model(form, seed), display="none", max_samples=1, log_dir="logs")
        log = inspect_ai.log.read_eval_log(log.location)
        assert log.status == "success", log.error
        # Tracebacks name the folders of whoever ran this.
        for sample in log.samples:
            if sample.error:
                sample.error.traceback = sample.error.traceback_ansi = ""
                sample.events = []
        write_eval_log(log, str(out / f"{name}.eval"))
        if name in ("includes", "errored"):
            write_eval_log(log, str(out / f"{name}.json"))
        figures[name] = {score.name: score.metrics["accuracy"].value for score in log.results.scores}
    shuffled_logs(out)
    # Earlier versions wrote the same members with Deflate.
    with zipfile.ZipFile(out / "choice.eval") as new, zipfile.ZipFile(out / "deflate.eval", "w", 8) as old:
        for name in new.namelist():
            old.writestr(name, new.read(name))
    return version("inspect_ai"), figures


def lm_eval_group(out):
    """The folder that an evaluation of a group leaves, whose tasks differ in size and count alike."""
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.models.dummy import DummyLM
    from lm_eval.tasks import TaskManager

    for name, size in (("few", 3), ("many", 9)):
        write_lines(Path(f"{name}.jsonl"), tickets(size, size))
        data = {
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}},
            "test_split": "test",
        }
        task = {"output_type": "multiple_choice", "doc_to_choice": LABELS, "doc_to_target": "label", **data}
        task |= {"task": name, "doc_to_text": "{{text}}", "metric_list": [{"metric": "acc"}]}
        Path(f"{name}.yaml").write_text(json.dumps(task))
    mean = [{"metric": "acc", "weight_by_size": False}]
    Path("both.yaml").write_text(json.dumps({"group": "both", "task": ["few", "many"], "aggregate_metric_list": mean}))
    tracker, manager = EvaluationTracker(output_path="out"), TaskManager(include_path=".", include_defaults=False)
    found = simple_evaluate(DummyLM(), tasks=["both"], task_manager=manager, bootstrap_iters=0, random_seed=3,
                            torch_random_seed=None, evaluation_tracker=tracker)  # fmt: skip
    samples = found.pop("samples")
    # The rest describes the machine.
    tracker.save_results_aggregated({key: found[key] for key in ("results", "groups", "group_subtasks")}, samples)
    for name, own in samples.items():
        tracker.save_results_samples(name, own)
    shutil.copytree(next(Path("out").iterdir()), out / "logs")
    return version("lm_eval"), {"both": found["results"]["both"]["acc,none"]}


def inspect_grouped(out):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import accuracy, grouped, includes

    # The mock model always says the same, which holds the word "output".
    samples = [
        Sample("?", target="output" if number in (0, 1, 2) else "other", metadata={"region": "ab"[number > 1]})
        for number in range(8)
    ]
    task = inspect_ai.Task(samples, scorer=includes(), metrics=[grouped(accuracy(), "region", all="groups")])
    answer = inspect_ai.model.ModelOutput.from_content("mockllm", "Some output.")
    answer.usage = inspect_ai.model.ModelUsage(input_tokens=1, output_tokens=2, total_tokens=3)
    model = inspect_ai.model.get_model("mockllm/model", custom_outputs=lambda *given: answer)
    (log,) = inspect_ai.eval(task, model=model, display="none", log_dir="logs")
    shutil.copy(log.location, out / "grouped.eval")
    return version("inspect_ai"), {"all": log.results.scores[0].metrics["all"].value}


def shuffled_logs(out):
    """Forty samples with no ids. The new model breaks ten answers that the old one got right, and fixes none."""
    import inspect_ai
    from inspect_ai.dataset import MemoryDataset, Sample
    from inspect_ai.log import read_eval_log, write_eval_log
    from inspect_ai.model import ChatMessageUser, ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import choice
    from inspect_ai.solver import multiple_choice

    def model(right):
        def answer(messages, *settings):
            number = int(re.search(r"ticket (\d+)", messages[-1].text)[1])
            label = LABELS[(number + (number >= right)) % 3]
            output = ModelOutput.from_content(
                "mockllm", "ANSWER: " + re.search(rf"(\w)\) {label}", messages[-1].text)[1]
            )
            output.usage = ModelUsage(input_tokens=20, output_tokens=2, total_tokens=22)
            return output

        return get_model("mockllm/model", custom_outputs=answer, memoize=False)

    logs = {"in_order": (34, None, None), "shuffled": (34, 1, None), "worse": (24, 2, None), "relettered": (24, 3, 4)}
    for name, (right, seed, choice_seed) in logs.items():
        chats = [[ChatMessageUser(content=f"ticket {number}")] for number in range(40)]
        dataset = MemoryDataset([Sample(chat, list(LABELS), "ABC"[n % 3]) for n, chat in enumerate(chats)])
        if seed:
            dataset.shuffle(seed)
        if choice_seed:
            dataset.shuffle_choices(choice_seed)
        task = inspect_ai.Task(dataset, solver=multiple_choice(), scorer=choice())
        (log,) = inspect_ai.eval(task, model=model(right), display="none", log_dir="logs")
        log = read_eval_log(log.location)
        for sample in log.samples:
            sample.events, sample.messages = [], []
        write_eval_log(log, str(out / f"{name}.eval"))


def promptfoo(out):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("promptfoo would send an event. Run this without a network, as shown at the top of the script.")
    os.environ["PROMPTFOO_CONFIG_DIR"] = "config"
    Path("model.js").write_text(
        "module.exports = class { id() { return 'model'; } async callApi(prompt, context) {"
        " return context.vars.ticket === 't3' ? {error: 'The model did not answer.'} :"
        " {output: context.vars.guess, cost: 0.002, tokenUsage: {total: 9, prompt: 7, completion: 2}}; } };"
    )

    def tests(check, count):
        return [
            {"vars": {"ticket": doc["id"], **{key: doc[key] for key in ("text", "label", "guess")}},
             "metadata": {"region": doc["region"]}, "assert": [{"type": check, "value": "{{label}}"}]}
            for doc in tickets(count, 4)
        ]  # fmt: skip

    model, echo = {"id": "file://model.js", "label": "guesser"}, {"id": "echo", "label": "parrot"}
    prompts = [{"raw": "{{guess}}", "label": "short"}, {"raw": "{{text}}: billing or {{guess}}?", "label": "long"}]
    configs = {
        "one": ({"providers": [model], "prompts": ["{{text}}"], "tests": tests("equals", 8)}, []),
        "grid": ({"providers": [model, echo], "prompts": prompts, "tests": tests("contains", 5)}, []),
        "repeated": ({"providers": [model], "prompts": ["{{text}}"], "tests": tests("equals", 3)}, ["--repeat", 2]),
    }
    figures = {}
    for name, (config, more) in configs.items():
        Path("config.json").write_text(json.dumps(config))
        outputs = [f"{name}.json", *([f"{name}.jsonl"] if name == "one" else [])]
        run("promptfoo", "eval", "-c", "config.json", "--no-cache", *more, "-o", *outputs, allowed=(0, 100))
        for output in outputs:
            (out / output).write_text(Path(output).read_text().replace(str(Path.cwd()), "."))
        kinds = ("testPassCount", "testFailCount", "testErrorCount")
        figures[name] = {
            f"{prompt['provider']}/{prompt['label']}": [prompt["metrics"][kind] for kind in kinds]
            for prompt in json.loads(Path(outputs[0]).read_text())["results"]["prompts"]
        }
    return run("promptfoo", "--version").strip(), figures


def mlflow(out):
    import mlflow
    import pandas as pd

    frame = pd.DataFrame(tickets(20, 5))[["id", "label", "guess", "region"]].rename(columns={"guess": "prediction"})
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run() as active:
        # A second call adds its rows to the table.
        for part in (frame[:12], frame[12:]):
            mlflow.log_table(part, "table.json")
        coded = frame[["label", "prediction"]].map(LABELS.index)
        result = mlflow.models.evaluate(data=coded, targets="label", predictions="prediction", model_type="classifier")
        shutil.copy(mlflow.artifacts.download_artifacts(run_id=active.info.run_id, artifact_path="table.json"), out)
    return version("mlflow"), {name: result.metrics[name] for name in ("accuracy_score", "f1_score")}


def fasttext(out):
    figures = {}
    for name, most, loss in (("single", 1, "softmax"), ("multi", 2, "ova")):
        for path, count, seed in ((Path("train.txt"), 200, 6), (out / f"{name}_test.txt", 30, 7)):
            lines = [" ".join([*(f"__label__{label}" for label in doc["labels"]), doc["text"]])
                     for doc in tickets(count, seed, most)]  # fmt: skip
            write_lines(path, [*lines, "a line with no label", "stolen scam, with its label last __label__fraud"])
        run("fasttext", "supervised", "-input", "train.txt", "-output", "model", "-loss", loss, "-epoch", 30,
            "-lr", 0.5, "-dim", 10, "-thread", 1)  # fmt: skip
        ways = {"top": ("predict", 1, 0), "all": ("predict-prob", -1, 0), "two": ("predict", 2, 0)}
        for way, (command, k, threshold) in (ways | {"sure": ("predict-prob", -1, 0.7)}).items():
            arguments = ("model.bin", out / f"{name}_test.txt", k, threshold)
            (out / f"{name}_{way}.txt").write_text(run("fasttext", command, *arguments))
            printed = [float(line.split()[1]) for line in run("fasttext", "test", *arguments).splitlines()]
            figures[f"{name}_{way}"] = dict(zip(("examples", "precision", "recall"), printed, strict=True))
    return "0.9.2", figures


def libsvm(out):
    vocabulary, figures = [word for words in WORDS.values() for word in words], {}
    for name, codes in (("binary", ["+1", "-1", "-1"]), ("three", ["3", "1", "2"])):
        for path, count, seed in ((Path("train"), 150, 8), (out / f"{name}.t", 30, 9)):
            write_lines(path, (
                " ".join([codes[LABELS.index(doc["label"])], *(f"{index}:{doc['text'].count(word)}" for index, word in
                                                               enumerate(vocabulary, 1) if word in doc["text"])])
                for doc in tickets(count, seed)
            ))  # fmt: skip
        run("svm-train", "-b", 1, "train", "model")
        for way, flag in (("labels", 0), ("probabilities", 1)):
            printed = run("svm-predict", "-b", flag, out / f"{name}.t", "model", out / f"{name}_{way}.out")
            right, examples = re.search(r"\((\d+)/(\d+)\)", printed).groups()
            figures[f"{name}_{way}"] = int(right) / int(examples)
    return "3.24", figures


def _rankings():
    rng = random.Random(10)
    items = [f"d{number}" for number in range(20)]
    judged = {f"q{number}": {item: rng.randint(1, 2) for item in rng.sample(items, 2)} for number in range(10)}
    return judged, {query: {item: round(rng.random(), 6) for item in rng.sample(items, 15)} for query in judged}


def ranx(out):
    from ranx import Qrels, Run, evaluate

    judged, found = _rankings()
    qrels, ranking = Qrels(judged), Run(found)
    for suffix in ("json", "parquet"):
        qrels.save(str(out / f"qrels.{suffix}"))
        ranking.save(str(out / f"run.{suffix}"))
    return version("ranx"), evaluate(qrels, ranking, ["mrr", "mrr@10", "map", "ndcg@10", "recall@10", "precision@10"])


def beir(out):
    from beir.retrieval.evaluation import EvaluateRetrieval

    judged, found = _rankings()
    # Equal scores, and a query that finds itself, as in ArguAna and Quora.
    found = {query: {item: round(score, 1) for item, score in items.items()} for query, items in found.items()}
    found["q0"]["q0"] = 1.5
    lines = (f"{query}\t{item}\t{grade}" for query, items in judged.items() for item, grade in items.items())
    write_lines(out / "test.tsv", ["query-id\tcorpus-id\tscore", *lines])
    (out / "results.json").write_text(json.dumps(found))
    figures = {}
    for name, ignored in (("kept", False), ("ignored", True)):
        parts = EvaluateRetrieval.evaluate(judged, found, [10], ignore_identical_ids=ignored)
        figures[name] = {key: value for part in parts for key, value in part.items()}
    return version("beir"), figures


def spacy(out):
    import spacy
    from spacy.training import Example

    def examples(nlp, count, seed, most):
        return [
            Example.from_dict(nlp.make_doc(doc["text"]), {"cats": {x: float(x in doc["labels"]) for x in LABELS}})
            for doc in tickets(count, seed, most)
        ]

    figures = {}
    for name, most in (("textcat", 1), ("textcat_multilabel", 2)):
        spacy.util.fix_random_seed(0)
        nlp = spacy.blank("en")
        model = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": most == 1, "ngram_size": 1,
                 "no_output_layer": False}  # fmt: skip
        nlp.add_pipe(name, config={"model": model})
        train, test = examples(nlp, 100, 11, most), examples(nlp, 20, 12, most)
        nlp.initialize(lambda train=train: train)
        for _ in range(30):
            nlp.update(train)
        write_lines(out / f"{name}_truth.jsonl", (example.reference.to_json() for example in test))
        write_lines(out / f"{name}.jsonl", (nlp(example.text).to_json() for example in test))
        scores = nlp.evaluate(test)
        figures[name] = {key: scores[f"cats_{key}"] for key in ("micro_f", "macro_f", "macro_auc")}
    return version("spacy"), figures


def spacy_partial(out):
    """A truth that leaves labels out, which the scorer then skips."""
    import spacy
    from spacy.scorer import Scorer
    from spacy.training import Example

    nlp, rng, examples = spacy.blank("en"), random.Random(0), []
    for doc in tickets(40, 13, 2):
        cats = {x: float(x in doc["labels"]) for x in LABELS if x == LABELS[0] or rng.random() < 0.6}
        examples.append(Example.from_dict(nlp.make_doc(doc["text"]), {"cats": cats}))
        examples[-1].predicted.cats = {x: round(0.25 * (x in doc["labels"]) + 0.75 * rng.random(), 3) for x in LABELS}
    write_lines(out / "truth.jsonl", (example.reference.to_json() for example in examples))
    write_lines(out / "run.jsonl", (example.predicted.to_json() for example in examples))
    scores = Scorer.score_cats(examples, "cats", labels=LABELS, multi_label=True)
    return version("spacy"), {key: scores[f"cats_{key}"] for key in ("micro_f", "macro_f", "macro_auc")}


TOOLS = {make.__name__: make for make in (lm_eval, inspect, promptfoo, mlflow, fasttext, libsvm, ranx, beir, spacy)}
TOOLS |= {make.__name__: make for make in (lm_eval_group, inspect_grouped, spacy_partial)}

if __name__ == "__main__":
    for tool in sys.argv[1:] or TOOLS:
        shutil.rmtree(FIXTURES / tool, ignore_errors=True)
        (FIXTURES / tool).mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.environ |= QUIET | {"HF_HOME": scratch, "IR_DATASETS_HOME": scratch, "XDG_DATA_HOME": scratch}
            used, figures = TOOLS[tool](FIXTURES / tool)
            os.chdir(FIXTURES)
        (FIXTURES / tool / "reported.json").write_text(json.dumps({"version": used, **figures}, indent=1) + "\n")
