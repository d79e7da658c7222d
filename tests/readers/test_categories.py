"""A large file's labels and slices are staged as categories, which must change nothing but the time."""

import pandas as pd
import pytest

from evalstore.readers import categories
from tests.helpers import refused, write

HEAD = "id,truth,prediction,region\n"
ROWS = ["cat,cat, north", "Dog ,cat,south", "Dog ,,", "cat,Dog,south", "é,é,north"] * 8


def text_of(*more):
    return HEAD + "".join(f"{number},{row}\n" for number, row in enumerate([*ROWS, *more]))


@pytest.fixture
def encoded(monkeypatch):
    """Takes every input for large, and gives the list of whether each was staged as categories."""
    outcomes = []

    def stage(*arguments):
        rows = categories.stage_with_categories(*arguments)
        outcomes.append(rows is not None)
        return rows

    def begin():
        monkeypatch.setattr(categories, "LARGE_BYTES", 0)
        monkeypatch.setattr(categories, "SAMPLE_ROWS", 20)
        monkeypatch.setattr("evalstore.readers.staging.stage_with_categories", stage)
        return outcomes

    return begin


def numbers(store, run):
    found = store.metrics(run, by="region").to_dict()
    listed = store.examples(run, limit=100).to_rows()
    return run.test_set, found["metrics"], found["classes"], found["slices"], listed


@pytest.mark.parametrize(
    ("more", "options", "is_encoded"),
    [
        ((), {}, True),
        ((), {"map": {"é": "cat"}, "ignore_label": "Dog"}, True),
        ((",cat,north",), {"skip_unlabelled": True}, True),
        (("bird,cat,north",), {}, False),
        (("cat,cat,west",), {}, False),
    ],
    ids=["plain", "mapped", "unlabelled", "a late class", "a late slice"],
)
def test_categories_give_the_numbers_that_text_does(store, encoded, more, options, is_encoded):
    path = write("run.csv", text_of(*more))
    plain = store.ingest(path, name="text", slice="region", **options)
    outcomes = encoded()
    assert numbers(store, store.ingest(path, name="categories", slice="region", **options)) == numbers(store, plain)
    assert outcomes == [is_encoded]


def test_a_truth_file_with_other_labels_is_matched_by_text(store, encoded):
    write("truth.csv", "id,truth,region\n" + "".join(f"{n},{'bc'[n % 2]},x\n" for n in range(40)))
    write("run.csv", "id,prediction\n" + "".join(f"{n},{'ab'[n % 4 // 2]}\n" for n in range(36)))
    outcomes = encoded()
    run = store.ingest("run.csv", truth_file="truth.csv", slice="region")
    assert (outcomes, run.unanswered, store.metrics(run).metrics.accuracy) == ([True, True], 4, 9 / 40)


def test_a_frame_with_renamed_labels_is_no_retry(store, encoded):
    outcomes = encoded()
    frames = [pd.DataFrame({"truth": [*labels] * 20, "prediction": [labels[0]] * 40}) for labels in ("ab", "xy")]
    assert [store.ingest(frame, name="run").retry for frame in [*frames, frames[1]]] == [False, False, True]
    assert outcomes == [True] * 3


@pytest.mark.parametrize(
    ("more", "words"),
    [("cat,cat", "line 42, has 3 values"), (",cat,north", "line 42, has an empty truth")],
)
def test_a_fault_in_a_large_file_is_still_named(store, encoded, more, words):
    encoded()
    with refused(words):
        store.ingest(write("run.csv", text_of(more)), slice="region")
