"""Ordinary inputs that would give a wrong number: logits, mappings of classes, labels that look misread, and Delta."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

from evalstore.columns import limits
from evalstore.readers import sources
from tests.helpers import close, pairs, refused, write

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=60)
LOGITS = RNG.normal(size=(60, 3)) + 2 * np.eye(3)[TRUTH] + RNG.normal(0, 10, (60, 1))


@pytest.mark.long
@pytest.mark.parametrize("on_test_set", [False, True])
def test_logits_rank_as_their_probabilities_and_give_a_loss_only_when_declared(store, on_test_set):
    store.truth("gold", id=range(60), truth=TRUTH)
    given = {"id": range(60), "score": LOGITS} | ({"test_set": "gold"} if on_test_set else {"truth": TRUTH})
    plain, declared = (store.metrics(store.ingest(name="r", logits=it, **given)).metrics for it in (False, True))
    chances = softmax(LOGITS, axis=1)
    assert plain.macro_roc_auc == declared.macro_roc_auc == close(roc_auc_score(TRUTH, chances, multi_class="ovr"))
    assert (plain.get("log_loss"), declared.log_loss) == (None, close(log_loss(TRUTH, chances)))


@pytest.mark.long
@pytest.mark.parametrize("threshold", [None, 0, 0.5])
def test_a_lone_logit_and_those_of_label_sets_go_through_the_sigmoid(scored, threshold):
    truth, logit = np.array([1, 0, 1, 0]), np.array([2.0, 0.3, -1.0, -900.0])
    found = scored(truth=truth, score=logit, logits=True, threshold=threshold).metrics
    assert (found.accuracy, found.log_loss) == (0.5, close(log_loss(truth, expit(logit))))
    both = {"truth": np.column_stack([truth, truth]), "score": np.column_stack([logit, logit])}
    found = scored(**both, task="multi-label", logits=True, threshold=threshold).metrics
    assert (found.exact_match, found.log_loss) == (0.5, close(log_loss(truth, expit(logit))))


def test_percentages_are_no_logits(scored):
    chances = softmax(LOGITS, axis=1)
    found = scored(truth=TRUTH, score=100 * chances).metrics
    assert found.macro_roc_auc == close(roc_auc_score(TRUTH, chances, multi_class="ovr"))


LABEL2ID = {"neutral": 1, "positive": 2, "negative": 0}
ID2LABEL = {number: name for name, number in LABEL2ID.items()}


@pytest.mark.long
@pytest.mark.parametrize("classes", [LABEL2ID, ID2LABEL, {str(key): name for key, name in ID2LABEL.items()}])
@pytest.mark.parametrize("truth", [[0, 1, 2, 2], ["negative", "neutral", "positive", "positive"]])
def test_a_mapping_of_classes_goes_by_its_ids_and_keeps_its_names(scored, classes, truth):
    found = scored(truth=truth, score=np.eye(3)[[0, 1, 2, 2]], classes=classes, positive=2)
    assert (found.metrics.accuracy, found.run.positive) == (1, "positive")
    assert [(row.label, row.support) for row in found.classes] == [("negative", 1), ("neutral", 1), ("positive", 2)]


def test_a_mapping_with_a_gap_in_its_ids_is_refused(scored):
    with refused("each id from 0 to 1"):
        scored(truth=["a"], score=[[1, 0]], classes={"a": 1, "b": 3})


BINARY = {"truth": [1, 0] * 10, "prediction": [1, 0] * 10}
MISREAD = {
    "--ignore-label=-100": {"truth": [0, 1, -100], "prediction": [0, 1, 1]},
    "--class": {"truth": TRUTH, "prediction": TRUTH, "score": np.eye(3)[(TRUTH + 1) % 3]},
    "--confidence": BINARY | {"score": [0.91, 0.92, 0.99, 0.98] * 5},
    "--positive": BINARY | {"score": [0.1, 0.9] * 10},
    "--map": {"truth": ["cat", "dog"], "prediction": ["LABEL_0", "LABEL_1"]},
    "'#N/A'": {"truth": ["a", "#N/A"], "prediction": ["a", "a"]},
}


@pytest.mark.parametrize("remedy", MISREAD)
def test_what_is_all_but_certainly_misread_stops_unless_the_user_insists(store, remedy):
    with refused(remedy, "--insist"):
        store.ingest(name="r", **MISREAD[remedy])
    assert not store.path.exists()
    assert any(remedy in note.with_flags for note in store.ingest(name="r", insist=True, **MISREAD[remedy]).warnings)


def test_a_truth_of_minus_100_makes_no_test_set(store):
    with refused("--ignore-label=-100"):
        store.truth("gold", id=[1, 2], truth=[0, -100])
    assert store.truth("gold", id=[1, 2], truth=[0, -100], ignore_label=-100).examples == 1


@pytest.mark.parametrize(
    "given",
    [
        pairs("ab ba ab ba"),
        pairs("ac bc ac bc"),
        pairs("ax by cz"),
        BINARY | {"score": [0.97, 0.7, 0.95, 0.8] * 5},
        {"truth": [1, 0] * 10, "score": [0.1, 0.9] * 10},
        {"truth": [-100, -50, 0], "prediction": [-100, 0, 0]},
        {"id": range(6), "truth": [*"abab", None, None], "prediction": list("cdcdab"), "partial": True},
    ],
    ids=["always wrong", "constant", "three misses", "a strict threshold", "bad scores", "a scale", "first labels"],
)
def test_a_bad_model_and_a_first_few_labels_are_never_stopped(store, given):
    assert store.ingest(name="r", **given).examples


@pytest.mark.slow
def test_a_prediction_in_another_case_is_that_label_unless_case_tells_labels_apart(store, scored):
    found = scored(truth=["cat", "dog"], prediction=["Cat", "DOG"])
    assert (found.metrics.accuracy, [note.code for note in found.run.warnings]) == (1, ["case_matched"])
    assert scored(truth=["cat", "a", "A"], prediction=["Cat", "a", "A"]).metrics.accuracy == 2 / 3
    assert scored(truth=["us", "x"], prediction=["US", "x"], classes=["us", "US", "x"]).metrics.accuracy == 0.5
    assert scored(truth=[["cat"]], prediction=[["Cat"]], task="multi-label").metrics.exact_match == 1
    store.truth("gold", id=[1, 2], truth=["us", "US"])
    assert (
        store.metrics(store.ingest(name="r", test_set="gold", partial=True, id=[1], prediction=["US"])).metrics.accuracy
        == 0
    )


def frame(wrong):
    return pd.DataFrame(
        {
            "id": range(10),
            "truth": ["a"] * 10,
            "prediction": ["b"] * wrong + ["a"] * (10 - wrong),
            "day": ["1", "2"] * 5,
        }
    )


def test_a_delta_table_gives_its_current_rows_and_a_batch_sees_each_change(store):
    write_deltalake("in/table", frame(8), partition_by="day")
    write_deltalake("in/table", frame(2), mode="overwrite", partition_by="day")
    found = store.metrics(store.ingest("in/table", slice="day", experiment="by hand"), by="day")
    assert (found.run.examples, found.metrics.accuracy, len(found.slices)) == (10, 0.8, 2)
    config = write("batch.toml", '[[job]]\nfiles = "in/*"\n')
    store.batch(config)
    DeltaTable("in/table").delete("day = '1'")  # This changes only the log.
    assert store.metrics(store.batch(config).files[0].run_id).run.examples == 5
    for part in ("in/table/day=2", "in"):
        with refused("Delta table", "Name the table itself"):
            store.ingest(part)


def test_a_delta_table_of_several_files_is_not_matched_by_position(store):
    write_deltalake("table", frame(2)[["prediction", "day"]], partition_by="day")
    with refused("no order"):
        store.ingest("table", truth_file=write("gold.txt", "a\n" * 10))


@pytest.mark.parametrize(
    ("kind", "mark"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_other_tables_with_a_log_are_refused_by_name(store, kind, mark):
    write(f"table/{mark}", "{}")
    write("table/data/part.parquet", frame(0).to_parquet())
    for folder in ("table", "table/data"):
        with refused(kind):
            store.ingest(folder)


@pytest.mark.parametrize(
    ("name", "start"), [("p.csv.gz", b"truth,prediction\n"), ("p.jsonl.gz", b""), ("p.json.gz", b'[{"a": "')]
)
def test_one_endless_line_is_refused_before_it_is_unpacked(store, monkeypatch, name, start):
    member = gzip.compress(b"a" * limits.LINE_BYTES)
    Path(name).write_bytes(gzip.compress(start) + member * 600)
    read, real = [], gzip.GzipFile.read
    monkeypatch.setattr(sources.gzip.GzipFile, "read", lambda file, size: read.append(size) or real(file, size))
    with refused(name, "limit of 8 MB"):
        store.ingest(name)
    assert sum(read) < 5 * limits.LINE_BYTES


def test_a_filtered_frame_keeps_its_index(scored):
    whole = pd.DataFrame({"truth": TRUTH})
    whole.reset_index().to_csv("t.csv", index=False)
    part = whole.rename(columns={"truth": "prediction"})[20:]
    assert scored(part, truth_file="t.csv", id="index", partial=True).metrics.accuracy == 1


@pytest.mark.parametrize("end", ["\n", "\r\n", "\u3000"])
def test_an_answer_is_mapped_whatever_space_ends_it(scored, end):
    found = scored(truth=["pos", "neg"], prediction=[f"yes{end}", "no"], map={"yes": "pos", "no": "neg"})
    assert found.metrics.accuracy == 1


def test_a_folder_s_counts_are_checked_as_a_file_s_are(scored):
    write("parts/a.tsv", "truth\tprediction\tn\na\ta\t1,000\nb\ta\t20\nb\tb\t30\n")
    with refused("1,000"):
        scored("parts", count="n")


def test_a_series_of_single_precision_reaches_its_threshold(scored):
    scores = pd.Series([0.7, 0.7, 0.1, 0.9], dtype="float32")
    assert scored(truth=[1, 1, 0, 1], score=scores, threshold=0.7).metrics.recall == 1


def test_an_array_that_numpy_printed_in_part_is_refused(scored):
    pd.DataFrame({"truth": ["[5]", "[1]"], "prediction": [np.arange(1, 1200)] * 2}).to_csv("p.csv", index=False)
    with refused("is no list"):
        scored("p.csv", task="ranking")
