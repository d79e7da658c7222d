"""An update changes only what its source changed."""

import gzip

import numpy as np
import pytest

from tests.db import frozen
from tests.helpers import labels_file, refused, truth_of, write

GOLD = "ab" * 10


@pytest.fixture
def corrected(store):
    store.truth("t", labels_file("gold.csv", GOLD))
    store.truth("t", labels_file("fix.csv", "b"))
    return store


@pytest.mark.parametrize("name", ["gold.csv", "gold (1).csv", None])
def test_a_grown_file_or_a_copy_of_it_adds_its_news_and_keeps_the_correction(corrected, name):
    labels = [*GOLD[:-1], "a", "b"]
    given = labels_file(name, labels) if name else {"id": range(21), "truth": labels}
    made = corrected.truth("t", given)
    assert (made.added, made.changed, made.kept) == (1, 1, 1)
    assert [truth_of(corrected)[it] for it in ("0", "19", "20")] == ["b", "a", "b"]
    assert "Kept 1 correction, such as that of '0'" in made.notes[0]
    assert corrected.truth("t", given, overwrite=True).changed == 1


def test_a_stale_copy_of_a_file_that_grew_after_the_correction_keeps_it(corrected):
    corrected.truth("t", labels_file("gold.csv", GOLD * 3))
    made = corrected.truth("t", labels_file("elsewhere/gold.csv", GOLD * 3))
    assert (made.new_version, made.kept) == (False, 1)


def test_a_source_can_change_its_mind_and_change_it_back(store):
    for label in "aba":
        store.truth("t", labels_file("gold.csv", label + GOLD))
        assert truth_of(store)["0"] == label


def test_a_file_that_only_agreed_is_remembered_and_that_travels(corrected, new_store):
    assert not corrected.truth("t", labels_file("gold.csv", "b" + GOLD[1:])).new_version
    corrected.truth("t", labels_file("back.csv", "a"))
    (other := new_store()).pull(corrected.path)
    for store in (corrected, other):
        assert (store.truth("t", "gold.csv").kept, store.truth("t", "fix.csv").kept) == (1, 1)
        assert truth_of(store)["0"] == "a"


def test_columns_and_retirements_are_corrections_too(store):
    store.truth("t", write("gold.csv", "id,truth,region\n1,a,east\n2,b,\n3,b,west\n"), slice="region")
    store.truth("t", write("regions.csv", "id,region\n1,west\n2,east\n"))
    store.truth("t", id=[1, 2], truth=["a", "b"], replace=True)
    again = store.truth("t", "gold.csv")
    assert (again.new_version, again.kept) == (False, 3)
    followed = store.truth("t", "gold.csv", replace=True)
    assert (followed.added, followed.changed_columns, followed.kept) == (1, 0, 2)


def test_an_old_review_file_undoes_nothing(corrected):
    write("review.csv", "id,truth,evalstore_original_truth\n2,b,a\n")
    corrected.truth("t", "review.csv")
    for label in "ac":
        corrected.truth("t", id=[2], truth=[label], classes=[label])
        assert (corrected.truth("t", "review.csv").kept, truth_of(corrected)["2"]) == (1, label)


def test_a_file_that_was_mapped_is_not_read_unmapped(store):
    store.truth("t", labels_file("gold.csv", "0112"), map={"0": "1", "1": "0"})
    with refused("would change 3 labels", "last read with --map 0=1 and --map 1=0"):
        store.truth("t", "gold.csv")
    assert store.truth("t", labels_file("gold.csv", "01122"), map={"0": "1", "1": "0"}).added == 1


def drawn(seed, size=400, labels="abc"):
    return np.random.default_rng(seed).choice(list(labels), size)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (drawn(1), "start again each night"),
        ([{"a": "b", "b": "a"}.get(it, it) for it in drawn(0)], "'b' where the test set has 'a'"),
        ([*drawn(1, 200), *drawn(0)[200:]], "--rater or --judge"),
    ],
)
def test_a_wholesale_contradiction_stops_and_names_its_cause(store, labels, cause):
    store.truth("t", labels_file("gold.csv", drawn(0)))
    changed = sum(np.array(labels) != drawn(0))
    with refused(f"would change {changed} labels of the 400", cause, "--overwrite"):
        store.truth("t", labels_file("new.csv", labels))
    assert store.truth("t").version == 1
    assert store.truth("t", "new.csv", overwrite=True).changed == changed


def test_one_night_of_many_can_be_contradicted_but_many_corrections_are_no_contradiction(store):
    for night in range(3):
        store.truth("t", labels_file(f"{night}.csv", drawn(night, 200), 200 * night))
    with refused("no better than chance"):
        store.truth("t", labels_file("3.csv", drawn(3, 200)))
    wrong = np.flatnonzero(np.concatenate([drawn(night, 200) for night in range(3)]) == "a")[::2]
    assert store.truth("t", id=wrong, truth=["b"] * len(wrong)).changed == len(wrong) > 50


def test_a_correction_that_an_earlier_release_stored_outlives_the_first_file(store):
    store.path.write_bytes(gzip.decompress((frozen.FOLDER / "0002.duckdb.gz").read_bytes()))
    corrected = truth_of(store, "late")
    made = store.truth("late", id=list("wxy"), truth=[1, 0, 0])
    assert (made.kept, truth_of(store, "late")) == (1, corrected)


def test_a_purged_column_is_in_no_version_and_no_byte_of_the_store(store, new_store):
    secret = "Q7#zebra!"
    store.truth("t", id=[1, 2], truth=list("ab"), keep={"note": [secret, "x"], "text": ["one", "two"]})
    store.ingest(name="m", test_set="t", id=[1, 2], prediction=list("bb"))
    (other := new_store()).pull(store.path)
    other.truth("t", write("more.csv", f"id,note\n2,{secret}\n"))
    store.ingest(name="own", truth=["a"], prediction=["a"], keep={"note": ["harmless"]})
    assert secret.encode() in store.path.read_bytes()
    assert "also in the run own" in store.truth("t", purge="Note").notes[1]
    store.pull(other.path)
    assert secret.encode() not in store.path.read_bytes()
    for version in (1, 2):
        (example,) = store.examples("m", only="wrong", truth_version=version).examples
        assert dict(example.columns) == {"text": "one"}
    with refused("no kept or slice column 'note'"):
        store.truth("t", purge="note")


def test_a_copy_of_a_rater_s_file_or_of_a_review_file_undoes_nothing(store):
    store.truth("t", write("ann.csv", "id,truth,region\n0,a,east\n1,b,east\n"), rater="ann", slice="region")
    store.truth("t", labels_file("fix.csv", "b"), rater="ann")
    assert store.truth("t", labels_file("copy.csv", "ab"), rater="ann").kept == 1
    store.truth("t", write("regions.csv", "id,region\n0,west\n"))
    assert store.truth("t", write("bo.csv", "id,truth,region\n0,a,east\n"), rater="bo").changed_columns == 0
    review = "id,truth,evalstore_original_truth\n0,b,\n"
    store.truth("t", write("review.csv", review))
    store.truth("t", id=[0], truth=["a"])
    assert store.truth("t", write("review (1).csv", review)).kept == 1


def test_a_judge_s_file_is_not_taken_for_people_s_by_a_slip(store):
    store.truth("t", labels_file("judge.csv", drawn(0)), judge="model")
    for name in ("judge.csv", "copy.csv"):
        with refused("labels of the judge 'model'", "--judge model"):
            store.truth("t", labels_file(name, drawn(0)))


def test_a_batch_s_one_file_leaves_what_others_added_and_retired(store):
    write("nightly.toml", '[[job]]\nfiles = "in/*.csv"\ntruth_file = "gold.csv"\ntest_set = "t"\n')
    labels_file("gold.csv", GOLD)
    store.batch("nightly.toml")
    store.truth("t", id=[*range(1, 20), 99], truth=[*GOLD[1:], "a"], replace=True)
    labels_file("gold.csv", GOLD + "a")
    store.batch("nightly.toml")
    assert set(truth_of(store)) == {*map(str, range(1, 21)), "99"}


def test_a_purge_spares_the_runs_that_named_the_column_and_cleans_those_that_are_pulled(store, new_store):
    kept = {"id": [1, 2], "keep": {"note": ["Q7#zebra!", "x"]}}
    store.truth("t", truth=list("ab"), **kept)
    store.ingest(name="own", test_set="t", prediction=list("bb"), **kept)
    (other := new_store()).pull(store.path)
    store.truth("t", purge="note")
    other.ingest(name="partial", test_set="t", prediction=list("ab"), partial=True, **kept)
    store.pull(other.path)
    assert {run.name: run.metrics.accuracy for run in store.runs(metric="accuracy")} == {"own": 0.5, "partial": 1}
    assert "zebra" not in str([row.texts for row in store.sql("SELECT texts FROM predictions")])
