"""Updates as they come over time: misspelt, late, incomplete, or saved from a spreadsheet."""

from pathlib import Path

import pytest

from tests.helpers import close, refused, write


def codes(result):
    return [note.code for note in result.notes]


@pytest.mark.long
@pytest.mark.parametrize(
    ("task", "run"),
    [
        ("multi-label", {"score": {"a": [0.8, 0.6], "b": [0.2, 0.6]}}),
        ("single-label", {"prediction": ["z or a", "b"], "find_label": True, "partial": True}),
    ],
)
def test_a_label_that_a_run_s_examples_lack_does_not_move_its_scores(store, task, run):
    store.truth("t", task=task, id=[1, 2], truth=["a", "b"])
    store.ingest(name="x", test_set="t", id=[1, 2], **run)
    before = close(dict(store.metrics("x").metrics))
    (note,) = store.truth("t", id=[1, 3], truth=["a", "z"]).notes
    assert note.code == "new_labels" and "'z'" in note
    if run.get("partial"):  # Such a run looks for all the test set's labels, for as long as it has them.
        store.truth("t", id=[3], truth=["a"])
    assert store.metrics("x").metrics == before


def test_another_spelling_is_no_correction_however_often_it_comes(store):
    store.truth("t", id=[1, 2, 3], truth=[0, 1, 0])
    for example in (1, 3):
        assert store.truth("t", write("fix.csv", f"id,truth\n2,TRUE\n{example},TRUE\n")).changed == 1


@pytest.mark.long
def test_late_labels_may_come_one_class_at_a_time(store):
    store.ingest(name="x", test_set="t", partial=True, id=list("pqrs"), prediction=["fraud", "ok", "ok", "held"])
    for example, label in (("p", "fraud"), ("q", "chargeback"), ("r", "ok")):
        assert store.truth("t", id=[example], truth=[label]).added == 1
    with refused("has none of them"):
        store.truth("t", id=["s"], truth=["east"])
    assert codes(store.truth("t", id=["S"], truth=["ok"])) == ["no_pending_matched"]


def test_ids_that_were_read_as_numbers_add_no_examples(store):
    store.truth("t", id=["007", "8"], truth=list("ab"))
    for spelt, meant in (("7", "007"), ("8.0", "8")):
        with refused(f"'{spelt}' where", f"has '{meant}'"):
            store.truth("t", write("fix.csv", f"id,truth\n{spelt},b\n"))
    assert store.truth("t", id=["7", "007"], truth=list("ba")).added == 1


def test_a_correction_that_drops_a_query_s_other_judgements_says_so(store):
    store.truth("t", write("all.qrels", "q1 0 a 1\nq1 0 b 2\nq2 0 a 0\n"), task="ranking")
    assert codes(store.truth("t", write("fix.qrels", "q1 0 a 0\nq1 0 b 2\nq2 0 c 1\n"))) == []
    assert codes(store.truth("t", write("fix.qrels", "q1 0 c 1\n"))) == ["judgements_dropped"]


@pytest.mark.slow
def test_a_review_file_changes_only_the_truths_that_were_edited_in_it(store):
    store.truth("t", id=list("pqr"), truth=["01", "01", "02"], keep={"day": ["2026-03-01"] * 3})
    store.ingest(name="x", test_set="t", id=list("pqr"), score={"01": [0.1, 0.2, 0.7], "02": [0.9, 0.8, 0.3]})
    store.suspects("x", output="review.csv")
    written = Path("review.csv").read_text().replace("2026-03-01", "3/1/26")
    store.truth("t", id=["p"], truth=["03"], classes="03")

    unedited = store.truth("t", write("review.csv", written))
    assert (unedited.version, codes(unedited)) == (2, ["review_unedited", "stale_review"])
    with refused("'p' from '01' to '02'", "since been corrected to '03'"):
        store.truth("t", write("review.csv", written.replace("p,01,", "p,02,")))
    with refused("'s'", "lacks"):
        store.truth("t", write("review.csv", written.replace("q,01,", "s,02,")))
    with refused("is a review file"):
        store.truth("t", write("review.csv", written.replace("q,01,", "q,02,")), replace=True)
    update = store.truth("t", "review.csv")
    assert (update.changed, update.changed_columns) == (1, 0)
    # A spreadsheet drops the leading zeros of both truths in a row.
    assert store.truth("t", write("review.csv", written.replace(",0", ","))).version == 3
    assert {it.id: it.truth for it in store.examples("x").examples} == {"p": "03", "q": "02", "r": "02"}


@pytest.mark.long
def test_every_question_can_be_put_to_an_earlier_version(store):
    store.truth("t", id=[1, 2, 3], truth=[1, 0, 0], slice={"part": list("ppq")})
    store.ingest(name="x", test_set="t", id=[1, 2, 3], score=[0.9, 0.8, 0.1])
    store.truth("t", id=[2], truth=[1])
    old = {"truth_version": 1}
    assert store.runs(sort="accuracy", **old)[0].value == close(2 / 3)
    assert store.examples("x", only="wrong", **old).total == store.suspects("x", **old).total == 1
    weakest = store.slices("x", metric="accuracy", resamples=100, **old).slices[0]
    assert weakest.value == 0.5 and "--truth-version 1" in weakest.command
    assert store.thresholds("x", **old).best.threshold == 0.9
    store.export("x", "x.csv", **old)
    assert "2,0,1," in Path("x.csv").read_text()
    assert store.examples("x", only="wrong").total == 0


def test_an_update_reads_the_first_truth_column_and_columns_however_they_are_spelt(store):
    store.truth("t", write("gold.csv", "id,label,floor,vip\n1,a,1,true\n2,b,2,false\n"), slice=["floor", "vip"])
    write("fix.csv", "id,label,floor,vip,second\n1,a,1.0,TRUE,b\n")
    unchanged = store.truth("t", "fix.csv")
    assert (unchanged.version, codes(unchanged)) == (1, ["unused_columns"])
    assert store.truth("t", "fix.csv", truth="second").changed == store.truth("t", "fix.csv").kept == 1
    assert store.truth("t", "fix.csv", overwrite=True).changed == 1


def test_a_correction_in_label_columns_needs_all_of_them(store):
    store.truth("t", write("gold.csv", "id,a,b\n1,0,1\n2,1,0\n"), task="multi-label")
    with refused("none for 'b'"):
        store.truth("t", write("fix.csv", "id,a\n1,1\n"))


def test_queries_get_a_column_by_their_own_id_column(store):
    store.truth("t", write("all.qrels", "q1 0 a 1\n"), task="ranking")
    assert store.truth("t", write("kinds.csv", "query_id,kind\nq1,short\n"), slice="kind").changed_columns == 1
