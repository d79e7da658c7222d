"""One example's history, and pages of examples."""

from tests.helpers import cli, labels_file, refused


def test_every_label_and_answer_is_listed_newest_first(store):
    store.truth("t", labels_file("ann.csv", "ab"), rater="ann")
    store.truth("t", id=[0, 1], truth=["b", "b"], judge="gpt")
    for day, answers in enumerate(("ab", "ab", "bb"), 1):
        store.ingest(id=[0, 1], prediction=list(answers), test_set="t", name="prod", at=f"2026-03-0{day}")
    store.truth("t", id=[0], truth=["a"])
    store.truth("t", id=[0], truth=["b"])
    found = store.example(0, run="prod~2")
    assert [(it.kind, it.label, it.version, it.holds) for it in found.labels] == [
        ("ruling", "b", 4, True),
        ("ruling", "a", 3, False),
        ("judge", "b", 2, True),
        ("rater", "a", 1, True),
    ]
    answers = [(it.run.id, it.prediction, it.right, it.changed) for it in found.answers]
    assert (found.truth, answers) == ("b", [(3, "b", True, True), (2, "a", False, False), (1, "a", False, False)])
    assert [it.changed for it in store.example(0, test_set="t", limit=1).answers] == [True]
    assert "right, changed" in cli("example", "0", "--test-set", "t").stdout
    assert store.truth("t", changes=4).to_rows() == [{"id": "0", "before": "a", "after": "b"}]
    assert "changed 2 truths" in cli("truth", "t", "--changes", "1").stdout


def test_runs_with_their_own_truth_share_an_example_only_if_they_share_them_all(store):
    for name, truth in (("x", "ab"), ("y", "ab"), ("another night", "bb")):
        store.ingest(id=[1, 2], truth=list(truth), prediction=["a", "a"], name=name)
    assert [it.run.name for it in store.example(1, run="x").answers] == ["y", "x"]
    with refused("no example '3'"):
        store.example(3, run="x")
    with refused("--run", "--test-set"):
        store.example(1)


def test_a_pending_example_and_repeated_answers(store):
    store.truth("t", id=["a"], truth=["x"])
    rows = {"id": ["a", "a", "b", "b"], "try": [1, 2, 1, 2], "prediction": list("xyyy")}
    store.ingest(rows, repeat="try", test_set="t", partial=True, name="run")
    (wrong,) = store.examples("run", only="wrong").examples
    assert [it.right for it in store.example(wrong.id, run="run").answers] == [True, False]
    pending = store.example("b", run="run")
    assert (pending.truth, [(it.prediction, it.right) for it in pending.answers]) == (None, [("y", None)] * 2)


def test_pages_of_examples_leave_none_out(store):
    store.ingest(truth=list("ab" * 5), prediction=list("a" * 10), name="run")
    pages = [it.id for offset in (0, 4, 8) for it in store.examples("run", limit=4, offset=offset).examples]
    assert pages == [it.id for it in store.examples("run").examples] and len(set(pages)) == 10


def test_label_sets_are_listed_as_a_threshold_decides_them(store):
    store.ingest(truth=[["a"], ["b"]], score={"b": [0.4, 0.9], "a": [0.8, 0.1]}, task="multi-label", name="run")
    (wrong,) = store.examples("run", threshold=0.3, only="wrong").examples
    assert (wrong.id, wrong.prediction, store.examples("run", only="wrong").total) == ("1", "a, b", 0)


def test_a_pending_example_keeps_the_text_and_slice_that_its_test_set_lacks(store):
    store.truth("t", id=[1], truth=["a"], keep={"text": ["gold"]}, slice={"region": ["east"]})
    own = {"keep": {"Text": ["other", "new"]}, "slice": {"region": ["north", "west"]}}
    store.ingest(id=[1, 2], prediction=["a", "b"], test_set="t", partial=True, name="run", **own)
    assert [dict(store.example(it, run="run").columns) for it in (1, 2)] == [
        {"region": "east", "text": "gold"},
        {"region": "west", "text": "new"},
    ]
    store.truth("t", id=[2], truth=["b"])
    assert [it.value for it in store.metrics("run", by="region").slices] == ["east", "west"]
    store.truth("t", purge="text")
    assert dict(store.example(2, run="run").columns) == {"region": "west"}
