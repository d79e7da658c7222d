"""The examples that a report's page carries."""

import random
from pathlib import Path

import numpy as np
import pytest

from evalstore.reports.content import limits
from evalstore.reports.results import Subset
from tests.helpers import noisy

SIZE = 40
FEW = {"resamples": 100, "output": "report.html"}


def sides(task, seed):
    """A truth, which is the same for every seed, and a prediction."""

    def draw(chance):
        if task == "single-label":
            return chance.choice("abc")
        if task == "multi-label":
            return chance.sample("abc", chance.randrange(3))
        if task == "spans":
            return chance.choices(["O", "B-X", "B-Y", "I-X"], k=4)
        if task == "ranking":
            return chance.sample("abcdef", 3)
        return "".join(letter + chance.choice(["", " "]) for letter in "abcd").strip()

    truths, chance = random.Random(0), random.Random(seed)
    truth = [draw(truths) for _ in range(SIZE)]
    return {"truth": truth, "prediction": [true if chance.random() < 0.5 else draw(chance) for true in truth]}


@pytest.mark.long
@pytest.mark.parametrize("task", ["single-label", "multi-label", "spans", "ranking", "segmentation"])
def test_totals_and_samples_are_those_of_the_examples_command(store, task):
    part = {"part": ["x", "y"] * (SIZE // 2)}
    for seed in (1, 2):
        store.ingest(**sides(task, seed), task=task, name=f"r{seed}", slice=part if seed == 1 else None)
    report = store.report(**FEW)
    # One subset of each form.
    forms = {
        (it.baseline_id, tuple(side for side, _ in it.classes), bool(it.slice), it.mistake, it.label): it
        for it in report.examples
    }
    assert len(forms) >= 6
    for subset in (it for it in forms.values() if it.finding is None):
        where = dict([*subset.classes, *([subset.slice] if subset.slice else [])])
        only = "worsened" if subset.baseline_id else "wrong"
        asked = {"where": where, "label": subset.label, "mistake": subset.mistake}
        if task != "single-label" and len(subset.classes) == 1:
            ((side, label),) = subset.classes
            kind = {"truth": "false-negative", "prediction": "false-positive"}[side]
            asked = {"label": label, "mistake": None if subset.baseline_id else kind}
        listed = store.examples(subset.run_id, baseline=subset.baseline_id, only=only, limit=SIZE, **asked)
        found, ids = report.examples[subset], [example.id for example in listed.examples]
        shown = [answers[-1].id for answers in found.examples]
        assert found.total == listed.total
        assert set(shown) <= set(ids)
        assert subset.classes or shown == ids[: len(shown)]
    (tested,), (item,) = store.compare("r1", "r2", resamples=100).comparisons, report.pairs.values()
    assert [getattr(item, name) for name in ("fixed", "broken", "improved", "worsened")] == [
        getattr(tested, name) for name in ("fixed", "broken", "improved", "worsened")
    ]


def marks(store, **data):
    report = store.report(store.ingest(name="run", **data), **FEW)
    ((example,),) = next(iter(report.examples.values())).examples
    return [
        "".join(it.text if it.label is None else f"[{it.text}:{it.mistake or it.label}]" for it in side)
        for side in (example.truth, example.prediction)
    ]


@pytest.mark.slow
def test_each_task_marks_what_differs(store):
    assert marks(store, truth=["ab c de"], prediction=["ab cd e"], task="segmentation") == [
        "ab | c [|:missed] de",
        "ab | cd [|:extra] e",
    ]
    assert marks(store, truth=[["a", "b"]], prediction=[["b", "c"]], task="multi-label") == [
        "[a:missed] [b:]",
        "[b:] [c:extra]",
    ]
    ranked = marks(store, truth=[["a", "b"]], prediction=[["x", "a"]], task="ranking")[1]
    assert ranked == "1. x[2. a:relevant]Not retrieved: 1 relevant item"
    judged = marks(store, truth=[{"a": 1, "x": 0}], prediction=[["x", "y", "a"]], task="ranking")[1]
    assert judged == "1. x2. y (not judged)[3. a:relevant]"


def test_a_label_s_examples_are_those_that_are_wrong_in_it(store):
    truth = [["a", "b"], ["a"], ["b"], ["a", "b"]]
    store.ingest(truth=truth, prediction=[["a", "b"], ["a"], ["b"], ["a"]], name="old", task="multi-label")
    store.ingest(truth=truth, prediction=[["a"], [], ["a", "b"], ["b"]], name="new", task="multi-label")

    def ids(**asked):
        return sorted(example.id for example in store.examples("new", label="a", **asked).examples)

    assert (ids(only="wrong"), ids(only="right"), ids(mistake="false-positive")) == (["2", "3", "4"], ["1"], ["3"])
    assert (ids(only="worsened", baseline="old"), ids(only="fixed", baseline="old")) == (["2", "3", "4"], [])
    missed = store.report(**FEW).examples[Subset(2, classes=(("truth", "a"),))]
    assert sorted(answer.id for (answer,) in missed.examples) == ["2", "4"]


@pytest.mark.slow
def test_no_examples_leaves_all_their_text_out(store):
    truth = np.arange(600) % 3
    template = np.where(np.arange(600) < 150, "SECRET template", "SECRET other")
    data = {"id": [f"SECRET{n}" for n in range(600)], "keep": {"text": template}, "truth": truth}
    for seed in (0, 1):
        store.ingest(prediction=np.where(np.arange(600) < 150, noisy(truth, 0.3, seed), truth), name=f"r{seed}", **data)
    assert "SECRET template" in " ".join(store.report(**FEW).answer)
    assert "SECRET1" in Path("report.html").read_text()
    assert store.report(examples=0, **FEW).discoveries[-1].slices
    assert "SECRET" not in Path("report.html").read_text()


def test_the_sample_shrinks_to_its_bytes_and_still_covers_everything(store, monkeypatch):
    truth = np.arange(2000) % 8
    text = [f"{n} " + "long words " * 40 for n in range(2000)]
    store.ingest(truth=truth, prediction=noisy(truth, 0.5, 0), keep={"text": text}, name="run")

    def depths(**options):
        examples = store.report(**FEW, **options).examples
        assert sum(len(it.classes) == 2 for it in examples) == 8 * 7
        return {len(found.examples) for it, found in examples.items() if it.classes}

    assert depths() == {5}
    monkeypatch.setattr(limits, "EXAMPLE_BYTES", 30_000)
    assert depths() == {1}
    assert depths(examples=3) == {3}
