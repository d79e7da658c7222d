"""What saving a review stores, and what stops it."""

import json
from pathlib import Path

import pytest

from evalstore.review.queues import QueueRequest
from evalstore.review.saving import conflicts
from tests.helpers import labels_file, refused, truth_of


@pytest.fixture
def doubted(store):
    """Both runs doubt the examples 0 and 1."""
    store.truth("t", labels_file("gold.csv", "abababab"), keep=[])
    for name in "xy":
        store.ingest(id=range(8), prediction=list("baababab"), test_set="t", name=name, keep={"text": ["secret"] * 8})
    return store


def reviewed(store, reviewer, labels, kind="suspects", **options):
    """Gives a function that saves."""
    reviews = store.reviews()
    draft = reviews.start(QueueRequest(kind, reviewer, store.find(), "t", **options))
    for example, label in labels.items():
        reviews.label(draft.id, example, label, was=None)
    return lambda: reviews.save(draft.id, reviews.draft(draft.id).revision)


def test_rulings_are_credited_and_outlast_the_old_file(doubted):
    save = reviewed(doubted, "ann", {"0": "b", "1": "b"})
    assert "secret" not in "".join(file.read_text() for file in Path().glob("*.reviews/*"))
    assert (save().changed, doubted.truth("t").versions[-1].source) == (1, "review by ann")
    assert doubted.truth("t", "gold.csv").kept == 1
    assert [(it.kind, it.by) for it in doubted.example(1, test_set="t").labels][:1] == [
        ("confirmation", "review by ann")
    ]
    assert list(Path().glob("*.reviews/*")) == []


def test_a_confirmed_suspect_is_not_asked_about_again(doubted):
    assert not reviewed(doubted, "ann", {"0": "a"})().new_version
    assert [item.id for item in doubted.reviews().start(QueueRequest("suspects", "bob", ["x", "y"])).items] == ["1"]


@pytest.mark.parametrize("first", ["a", "c"])
def test_a_confirmation_or_a_correction_meanwhile_is_a_conflict(doubted, first):
    save = reviewed(doubted, "bob", {"0": "b", "1": "a"})
    reviewed(doubted, "ann", {"0": first})()
    before = truth_of(doubted)
    with refused("1 example got another label"):
        save()
    assert truth_of(doubted) == before and before["0"] == first


def test_the_same_label_meanwhile_is_none_so_saving_twice_is_harmless(doubted):
    save, (file,) = reviewed(doubted, "ann", {"0": "b"}), Path().glob("*.reviews/*.json")
    left_by_a_kill = file.read_text()
    save()
    file.write_text(left_by_a_kill)
    assert (save().new_version, doubted.truth("t").version) == (False, 2)


def test_a_reviewer_who_has_seen_the_conflict_may_overrule(doubted):
    save, reviews = reviewed(doubted, "ann", {"0": "b"}), doubted.reviews()
    doubted.truth("t", id=[0], truth=["c"], classes=["c"])
    (draft,) = reviews.every()
    content = reviews.content(draft)
    (found,) = conflicts(content.task, draft, {name: it.known for name, it in content.examples.items()})
    reviews.settle(draft.id, draft.revision, "0", found.mark, keep_mine=True)
    assert (found.theirs, save().changed, truth_of(doubted)["0"]) == ("c", 1, "b")


def test_raters_don_t_conflict_and_override_no_ruling(doubted):
    saves = [reviewed(doubted, name, {"0": label}, as_rater=True) for name, label in (("ann", "b"), ("bob", "a"))]
    assert [save().raters for save in saves] == [("ann",), ("bob",)]
    assert truth_of(doubted)["0"] == "a"


def test_two_samples_of_one_pending_example_conflict(store):
    store.ingest(id=[1, 2], prediction=["a", "b"], test_set="t", partial=True, name="x")
    first, second = (reviewed(store, name, {"1": name[0]}, "sample") for name in ("ann", "bob"))
    first()
    with refused("another label"):
        second()


def test_a_stale_page_saves_undoes_and_discards_nothing(doubted):
    reviewed(doubted, "ann", {"0": "b"})
    reviews = doubted.reviews()
    (draft,) = reviews.every()
    for change in (reviews.save, reviews.undo, reviews.discard):
        with refused("Another tab"):
            change(draft.id, draft.revision - 1)
    assert reviews.draft(draft.id) == draft


@pytest.mark.parametrize(
    ("task", "rows", "label", "metric"),
    [
        ("multi-label", {"prediction": [["a", "b"]]}, '["a"]', ("micro_precision", 1 / 2)),
        ("multi-label", {"prediction": [["a", "b"]]}, "[]", ("micro_precision", 0)),
        ("segmentation", {"prediction": ["ab c d"]}, "ab cd", ("micro_recall", 1 / 2)),
        ("ranking", {"prediction": [["p", "q"]]}, '{"q": 2}', ("mrr", 1 / 2)),
        ("ranking", {"prediction": [["p", "q"]]}, "{}", ("mrr", 0)),
        (
            "spans",
            {"prediction": [["B-X", "O"]], "tokens": [["p", "q"]]},
            '[[0, 1, "X"], [1, 2, "X"]]',
            ("micro_recall", 1 / 2),
        ),
        (
            "spans",
            {"prediction": ['[[0, 3, "X"]]'], "text": ["Ann Lee"]},
            '[[0, 3, "X"], [4, 7, "Y"]]',
            ("micro_recall", 1 / 2),
        ),
    ],
)
def test_a_sample_of_any_task_is_blind_and_gives_its_truth(store, task, rows, label, metric):
    store.ingest({"id": ["e"]} | rows, task=task, test_set="t", partial=True, name="x")
    save = reviewed(store, "ann", {"e": label}, "sample")
    shown = store.reviews().content(store.reviews().every()[0]).examples["e"]
    assert (shown.answers, shown.start) == ([], "abcd" if task == "segmentation" else "")
    assert save().added == 1
    assert store.metrics("x").metrics[metric[0]] == metric[1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("scheme", "tags"),
    [("iob2", "B-X I-X B-X O"), ("iob1", "I-X I-X B-X O"), ("ioe", "I-X E-X E-X O"), ("bioes", "B-X E-X S-X O")],
)
def test_spans_are_written_in_the_run_s_scheme(store, scheme, tags):
    store.ingest(
        {"id": ["e"], "prediction": [tags.split()]}, task="spans", scheme=scheme, test_set="t", partial=True, name="x"
    )
    reviewed(store, "ann", {"e": '[[0, 2, "X"], [2, 3, "X"]]'}, "sample")()
    assert (json.loads(truth_of(store)["e"]), store.metrics("x").metrics.micro_f1) == (tags.split(), 1)
